"""`schema.from_mqtt` into files, brokers and nothing."""

import pytest

import tsgen_flow
from tests.support.cli import wait_until
from tests.support.ingest import json_lines, publish, start_ingest, stop
from tsgen_flow.errors import ConfigError
from tsgen_flow.planner import load_plan

COLUMNS = [{"name": "ts", "type": "timestamp"}, {"name": "n", "type": "int"}]


def config(mqtt=None, uses="file/write", options=None, schema=None, **source):
    options = {"path": "out.jsonl"} if options is None and uses == "file/write" else options
    source = {"topic": "in/#", **source}
    return {
        "mqtt": mqtt or {},
        "schema": {"columns": COLUMNS, "tags": [], "from_mqtt": source, **(schema or {})},
        "jobs": {"job": {"steps": [{"uses": uses, "with": options or {}}]}},
    }


def rows(first, stop):
    return [{"ts": n, "n": n} for n in range(first, stop)]


def written(cli, name="out.jsonl"):
    return json_lines(cli.folder / f"{name}.partial")


@pytest.mark.parametrize(("listener", "version"), [("tcp", "3.1.1"), ("ssl", 5), ("wss", 5)])
def test_topic_levels_nested_fields_and_arrays_feed_columns(cli, mosquitto, listener, version):
    source = config(
        mosquitto.block(listener, version=version),
        schema={"tags": [{"name": "site", "type": "varchar(8)"}]},
        topic="plant/+/+",
        tbname="d_{topic.2}",
        fields={"site": "topic.1", "n": "payload.values.1"},
    )
    ingest = start_ingest(cli, source)
    array = [{"ts": n, "values": [0, n]} for n in range(50)]
    messages = [("plant/north/7", record) for record in array]
    publish(mosquitto, [*messages, ("plant/south/8", array), ("plant/west/9", {"ts": 1})])
    wait_until(lambda: len(written(cli)) == 101)
    step = stop(ingest).step
    assert json_lines(cli.folder / "out.jsonl") == [
        *({"table": "d_7", "ts": n, "n": n, "site": "north"} for n in range(50)),
        *({"table": "d_8", "ts": n, "n": n, "site": "south"} for n in range(50)),
        {"table": "d_9", "ts": 1, "n": None, "site": "west"},
    ]
    assert (step["messages_received"], step["messages_rejected"]) == (52, 0)
    assert not (cli.folder / "rejected.jsonl").exists()


def test_a_stopped_ingest_carries_on_without_repeats(cli, start_mosquitto):
    broker = start_mosquitto()
    publish(broker, rows(0, 1), retain=True)
    ingest = start_ingest(cli, config(broker.block()))
    publish(broker, rows(1, 100))
    wait_until(lambda: len(written(cli)) == 100)
    stop(ingest)
    publish(broker, rows(100, 200))
    ingest = start_ingest(cli, config(broker.block(), options={"path": "next.jsonl"}))
    publish(broker, rows(200, 201))
    wait_until(lambda: 200 in [row["n"] for row in written(cli, "next.jsonl")])
    stop(ingest)
    assert [row["n"] for row in json_lines(cli.folder / "next.jsonl")] == list(range(100, 201))


def test_a_killed_ingests_file_is_not_overwritten(cli, start_mosquitto):
    broker = start_mosquitto()
    ingest = start_ingest(cli, config(broker.block()))
    publish(broker, rows(0, 10))
    wait_until(lambda: len(written(cli)) == 10)
    ingest.process.kill()
    ingest.process.wait()
    assert "out.jsonl.partial" in cli.run(config(broker.block())).error
    assert len(written(cli)) == 10


def test_members_of_a_shared_subscription_split_the_messages(cli, start_mosquitto):
    broker, names = start_mosquitto(), ("a.jsonl", "b.jsonl")
    members = [
        start_ingest(
            cli, config(broker.block(), options={"path": n}, topic="$share/g/in/#", client_id=n)
        )
        for n in names
    ]
    publish(broker, rows(0, 200))
    wait_until(lambda: sum(len(written(cli, name)) for name in names) == 200)
    assert all(stop(member).step["rows_delivered"] for member in members)
    assert sorted(r["n"] for n in names for r in json_lines(cli.folder / n)) == list(range(200))


def test_a_tag_that_the_format_refuses_spoils_no_other_row(cli, start_mosquitto):
    broker, tags = start_mosquitto(), {"tags": [{"name": "site", "type": "varchar(8)"}]}
    options = {"path": "out.lp"}
    ingest = start_ingest(cli, config(broker.block(), options=options, schema=tags, tbname="d"))
    sites = ["a\nb", "x", "y", "a\nb", "x"]
    for first in (0, 5):
        publish(broker, [{"ts": n, "n": n, "site": s} for n, s in enumerate(sites, first)])
    output = cli.folder / "out.lp.partial"
    wait_until(lambda: output.exists() and output.read_text().count("\n") == 6)
    step = stop(ingest).step
    kept = [f"d,site={sites[n % 5]} n={n}i {n}" for n in (1, 2, 4, 6, 7, 9)]
    assert (cli.folder / "out.lp").read_text().splitlines() == kept
    assert (step["rows_generated"], step["rows_refused"], step["messages_rejected"]) == (10, 4, 4)


def test_it_bridges_to_kafka(cli, start_mosquitto, mock_kafka):
    broker, kafka = start_mosquitto(), mock_kafka.block()
    source = config(broker.block(), "kafka/produce", {"acks": "all", "concurrency": 2})
    ingest = start_ingest(cli, source | {"kafka": kafka})
    publish(broker, rows(0, 100))
    wait_until(lambda: mock_kafka.count(kafka["topic"]) == 100)
    stop(ingest)
    assert [record["n"] for record in mock_kafka.records(kafka["topic"])] == list(range(100))


def test_it_bridges_to_another_topic(cli, start_mosquitto):
    broker = start_mosquitto()
    witness, options = broker.subscribe("out/#"), {"topic": "out/{table}", "qos": 1}
    ingest = start_ingest(cli, config(broker.block(), "mqtt/publish", options))
    publish(broker, rows(0, 100))
    witness.wait_for(100)
    stop(ingest)
    assert [record["n"] for record in witness.records()] == list(range(100))


def test_duration_ends_it(start_mosquitto, tmp_path):
    broker, dead_letter = start_mosquitto(), str(tmp_path / "rejected.jsonl")
    source = config(broker.block(), "null/write", {"duration": 0.2}, dead_letter=dead_letter)
    (step,) = tsgen_flow.run(source).steps
    assert (step.status, step.counts["messages_received"]) == ("done", 0)


def test_failures_name_their_cause(cli, start_mosquitto):
    broker = start_mosquitto("max_qos 0")
    wrong = cli.run(config(broker.block(password="wr0ng-secret"), "null/write"))
    assert "check user and password" in wrong.error
    assert "wr0ng-secret" not in wrong.stderr
    assert "only QoS 0" in cli.run(config(broker.block(), "null/write")).error
    unwritable = config(broker.block(), "null/write", dead_letter="no/such/folder.jsonl")
    assert "dead-letter file" in cli.run(unwritable).error
    ingest = start_ingest(cli, config(broker.block(), "null/write", qos=0))
    broker.kill()
    assert "closed the connection" in ingest.wait().error


def test_check_and_preview_connect_to_nothing(cli, start_mosquitto):
    broker = start_mosquitto()
    assert cli.command("check", config(broker.block())).status == 0
    cli.command("preview", config(broker.block()))
    assert "New connection" not in broker.log


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"topic": "a/#/b"}, "# must come last"),
        ({"topic": "$share/group"}, "$share/group/filter"),
        ({"fields": {"m": "payload.x"}}, "no such column"),
        ({"fields": {"n": "body.x"}}, "not a part of a message"),
        ({"fields": {"n": "arrival"}}, "timestamp or bigint"),
        ({"topic": "a/+", "fields": {"n": "topic.2"}}, "topic.0 to topic.1"),
        ({"decode": "base64"}, "base64 reads no fields"),
        ({"tbname": "d_{n"}, "unmatched"),
        ({"qos": 0, "session_expiry": "1h"}, "keeps no session"),
        ({"schema": {"tags": [{"name": "id", "type": "int"}]}}, "meters_{id}"),
        ({"schema": {"tbname": {"count": 2}}}, "from_mqtt.tbname names"),
        ({"schema": {"generation": {"rows_per_table": 5}}}, "no effect"),
        ({"schema": {"columns": [{"name": "n", "type": "int", "max": 5}]}}, "no effect"),
        ({"options": {"path": "out.parquet"}}, "a crash would lose messages"),
        ({"uses": "kafka/produce"}, "acks: all"),
        ({"uses": "mqtt/publish"}, "qos: 1"),
        *(
            ({"uses": "null/write", "options": options}, words)
            for options, words in [
                ({"rate": {"rows_per_second": 5}}, "publishers set the pace"),
                ({"faults": [{"kind": "drop", "ratio": 0.5}]}, "inject faults where"),
                ({"restamp": True}, "arrival"),
                ({"checkpoint": {"enabled": True}}, "session already keeps"),
                ({"failure_handling": {"on_failure": "skip"}}, "acknowledged and lost"),
            ]
        ),
    ],
)
def test_mistakes_are_found_before_connecting(changes, words):
    with pytest.raises(ConfigError) as raised:
        load_plan(config(**changes))
    assert words in str(raised.value)


def test_qos_0_accepts_targets_without_receipts():
    (step,) = load_plan(config(uses="kafka/produce", qos=0)).steps
    assert step.schema.from_mqtt.qos == 0


def test_a_message_that_outgrows_the_brokers_packets_is_rejected_alone(cli, start_mosquitto):
    broker = start_mosquitto("max_packet_size 300")
    schema = {"name": "m", "columns": [{"name": "text", "type": "varchar(200)"}]}
    options = {"qos": 1, "topic": "out", "template": "{text}{text}", "concurrency": 1}
    witness = broker.subscribe("out")
    ingest = start_ingest(cli, config(broker.block(version=5), "mqtt/publish", options, schema))
    publish(broker, [{"text": text} for text in ("a", "x" * 200, "b")])
    witness.wait_for(2)
    step = stop(ingest).step
    assert [message.payload for message in witness.drain()] == [b"aa", b"bb"]
    assert (step["rows_delivered"], step["rows_refused"]) == (2, 1)
    assert "at most 300 bytes" in json_lines(cli.folder / "rejected.jsonl")[0]["reason"]
