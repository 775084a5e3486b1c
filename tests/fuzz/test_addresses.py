"""A damaged address is refused or understood, and its secret stays hidden. Nothing connects."""

import json

import pytest

from tests.fuzz.mutation import chances
from tests.support.cli import one_step
from tsgen_flow.config.connection import Overrides
from tsgen_flow.errors import ConfigError
from tsgen_flow.planner import load_plan
from tsgen_operators.sinks.tdengine.dsn import Dsn

SECRET = "hunter"
ODD = [*":/@?#[]%&=,. \n\0\\-é９\udcff", "://", "%ff", "99999", "[::1]"]


def described(uses, key, address):
    """All that a run could show of a config, or of its mistakes."""
    try:
        plan = load_plan(one_step(uses, **{uses.partition("/")[0]: {key: address}}))
    except ConfigError as error:
        return str(error)
    return json.dumps(plan.describe()) + repr(plan.steps[0].connection)


@pytest.mark.parametrize(
    ("uses", "key", "pieces"),
    [
        ("tdengine/insert", "dsn", ["taos+ws", "://me:", SECRET, "@host:6041/db"]),
        ("tdengine/insert", "dsn", ["taos+wss", "://host:443/db?token=", SECRET, ""]),
        ("mqtt/publish", "uri", ["tcp", "://me:", SECRET, "@host:1883"]),
        ("mqtt/publish", "uri", ["wss", "://[::1]:443/mqtt?token=", SECRET, ""]),
        ("kafka/produce", "bootstrap_servers", ["a:1,SSL", "://me:", SECRET, "@[::1]:9092"]),
    ],
)
def test_odd_characters_anywhere(uses, key, pieces):
    def with_odd(chance, text):
        at = chance.randint(0, len(text))
        return text[:at] + chance.choice(ODD) + text[at:]

    for chance in chances(60):
        scheme, before, secret, after = pieces
        secret = f"{secret}{chance.choice(ODD)}{secret}"
        assert SECRET not in described(uses, key, scheme + before + secret + after)
        # With its delimiters damaged, nobody can tell what was meant to be secret.
        assert described(uses, key, with_odd(chance, with_odd(chance, "".join(pieces))))


def test_an_at_sign_in_a_token_does_not_start_the_host():
    with pytest.raises(ValueError, match="%40"):
        Dsn.parse("taos+wss://cloud.example/db?token=sec@ret")


def test_bootstrap_servers_may_end_with_a_line_break():
    (step,) = load_plan(one_step("kafka/produce", kafka={"bootstrap_servers": "a:1\nb:2\n"})).steps
    assert step.connection.bootstrap_servers == "a:1,b:2"


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("port", "000080x"),
        ("port", "000080999"),
        ("host", "two words"),
        ("host", f"me:{SECRET}@host"),
        ("password", f"{SECRET}\udcff"),
    ],
)
def test_a_bad_flag_is_named_but_not_quoted(flag, value):
    with pytest.raises(ConfigError, match=rf"^--{flag}: must be (?!.*{SECRET})"):
        Overrides.of(**{flag: value})
