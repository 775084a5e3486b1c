"""Whole runs against the stand-in, with one of its WebSocket replies damaged."""

import json

import pytest

from tests.fuzz.mutation import chances, damaged, damaged_json, outcome
from tests.support.adapter import Adapter
from tests.support.adapter.connection import Connection
from tests.support.tdengine import insert_config

SEND = Connection._send


def run_with(monkeypatch, change, form="stmt"):
    monkeypatch.setattr(Connection, "_send", lambda self, reply: SEND(self, change(reply)))
    with Adapter() as adapter:
        summary = outcome(insert_config(adapter.dsn("db"), {"format": form, "concurrency": 1}))
        if summary.rows_delivered:
            assert adapter.query("SELECT COUNT(*) FROM db.meters") == [(summary.rows_delivered,)]
    return summary


def test_any_one_reply(monkeypatch):
    for chance in chances(30):
        countdown = iter([None] * chance.randrange(50) + [True])

        def change(reply, chance=chance, countdown=countdown):
            if not next(countdown, None):
                return reply
            if isinstance(reply, str):
                return json.dumps(damaged_json(chance, json.loads(reply)))
            return damaged(chance, reply)

        summary = run_with(monkeypatch, change, chance.choice(["stmt", "sql"]))
        assert summary.rows_delivered == 12 * summary.ok


@pytest.mark.parametrize("key", ["code", "id", "completed", "stmt_id", "affected", "affected_rows"])
def test_a_null_for_a_number(monkeypatch, key):
    def change(reply):
        return json.dumps(json.loads(reply) | {key: None}) if isinstance(reply, str) else reply

    assert "not taosAdapter's" in run_with(monkeypatch, change).error
