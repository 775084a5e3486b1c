"""`kafka/produce` against librdkafka's mock cluster."""

import json
import pickle
import re
import struct
from collections import defaultdict

import pytest
import yaml

import tsgen_flow
from tests.support.cli import ROOT, SHARED, needs_shared, one_step, wait_until
from tests.support.kafka import MockCluster
from tests.support.mosquitto import free_ports
from tsgen_flow.actions.registry import action_for
from tsgen_flow.config.connection import Overrides
from tsgen_flow.errors import ConfigError
from tsgen_flow.planner import load_plan

pytestmark = pytest.mark.xdist_group("kafka")

START = 1735660800000
SECRET = "hunter2-Zq"


def produce(block, options=None, **keys):
    return one_step("kafka/produce", {"acks": 1, **(options or {})}, kafka=block, **keys)


def times_by_table(records):
    times = defaultdict(list)
    for record in records:
        times[record["table"]].append(record["ts"] - START)
    return times


def in_order(tables, rows):
    return {f"d{table}": list(range(rows)) for table in range(tables)}


def mistakes(block=None, options=None, **keys):
    with pytest.raises(ConfigError) as caught:
        load_plan(produce(block or {}, options, **keys))
    return str(caught.value)


@pytest.mark.parametrize(
    "options, flags",
    [
        ({"acks": 0, "compression": "gzip"}, []),
        ({"acks": "all", "compression": "zstd", "concurrency": 3}, ["--processes", "2"]),
    ],
)
def test_every_row_arrives_once_in_order_under_its_table(cli, mock_kafka, options, flags):
    block = mock_kafka.block()
    generation = {"interlace": 1, "rows_per_batch": 70}
    config = produce(block, options, tables=50, rows=40, generation=generation)
    step = cli.succeed(config, *flags).step
    wait_until(lambda: mock_kafka.count(block["topic"]) >= 2000)
    messages = mock_kafka.read(block["topic"])
    records = [json.loads(message.value()) for message in messages]
    assert times_by_table(records) == in_order(50, 40)
    assert [m.key().decode() for m in messages] == [record["table"] for record in records]
    assert (step["rows_delivered"], step["messages"]) == (2000, 2000)
    assert step["bytes"] == sum(len(message.value()) for message in messages)


def test_a_tiny_queue_loses_nothing(cli, mock_kafka):
    block = mock_kafka.block(rdkafka_options={"queue.buffering.max.messages": 100})
    result = cli.succeed(produce(block, {"concurrency": 1}, tables=10, rows=1000))
    assert times_by_table(mock_kafka.records(block["topic"])) == in_order(10, 1000)
    assert result.step["rows_delivered"] == 10_000


def test_without_interlace_a_message_holds_one_key(mock_kafka):
    block = mock_kafka.block()
    tsgen_flow.run(produce(block, {"records_per_message": 3, "concurrency": 1}, tables=2, rows=4))
    found = [
        (message.key(), [record["table"] for record in json.loads(message.value())])
        for message in mock_kafka.read(block["topic"])
    ]
    expected = [(t.encode(), [t] * count) for t in ("d0", "d1") for count in (3, 1)]
    assert sorted(found) == sorted(expected)


def test_template_key_and_topic_of_a_step(cli, mock_kafka):
    block, topic = mock_kafka.block(), mock_kafka.block()["topic"]
    options = {
        "topic": topic,
        "key_pattern": "{site}/{table}",
        "template": '{"device":"{table}","m":{"note":"{note}"}}',
    }
    schema = {
        "columns": [{"name": "note", "type": "varchar(9)", "values": ['a"\\温']}],
        "tags": [{"name": "site", "type": "varchar(4)", "values": ["east"]}],
    }
    config = produce(block, options, tables=1, rows=1, schema=schema)
    tsgen_flow.run(config)
    (message,) = mock_kafka.read(topic)
    assert message.key() == b"east/d0"
    assert json.loads(message.value()) == {"device": "d0", "m": {"note": 'a"\\温'}}
    assert mock_kafka.count(block["topic"]) == 0
    assert cli.command("preview", config).stdout == f"east/d0 {message.value().decode()}\n"


def test_integer_keys_and_no_keys(mock_kafka):
    block = mock_kafka.block()
    tsgen_flow.run(produce(block, {"key_pattern": "{voltage}", "key_serializer": "uint16"}))
    for message in mock_kafka.read(block["topic"]):
        assert message.key() == struct.pack(">H", json.loads(message.value())["voltage"])
    block = mock_kafka.block()
    tsgen_flow.run(produce(block, {"key_pattern": ""}))
    assert [message.key() for message in mock_kafka.read(block["topic"])] == [None] * 12


def shape(value):
    return re.sub(r"-?\d[\d.e+]*|New\\? York|Los\\? Angeles|Chicago", "_", value)


@needs_shared
@pytest.mark.parametrize(
    "name", ["json", "json-rpm3", "influx", "influx-rpm3", "key-int32", "key-int64"]
)
def test_messages_have_taosgens_shape(mock_kafka, name):
    recorded = SHARED / "taosgen" / "output" / f"kafka-{name}.txt"
    config = yaml.safe_load(recorded.with_suffix(".yaml").read_text())
    config["kafka"] = mock_kafka.block()
    tsgen_flow.run(config)
    theirs = re.findall(r"key=b'(.*?)' headers=None value=(.*?)<END>", recorded.read_text(), re.S)
    ours = mock_kafka.read(config["kafka"]["topic"])
    assert sorted((len(m.key()), shape(m.value().decode())) for m in ours) == sorted(
        (len(key.encode().decode("unicode_escape")), shape(value)) for key, value in theirs
    )


@pytest.mark.parametrize(
    "path",
    [
        ROOT / "configs" / "kafka.yaml",
        pytest.param(SHARED / "taosgen" / "configs" / "kafka-gen.yaml", marks=needs_shared),
    ],
)
def test_example_configs(cli, mock_kafka, path):
    topic, (host, port) = mock_kafka.block()["topic"], mock_kafka.address.split(":")
    settings = [
        f"kafka.topic={topic}",
        "schema.tbname.count=30",
        "schema.generation.rows_per_table=5",
    ]
    cli.succeed(path, "-h", host, "-P", port, *(f"--set={setting}" for setting in settings))
    rows = {(record["table"], record["ts"]) for record in mock_kafka.records(topic)}
    assert len(rows) == mock_kafka.count(topic) == 150


def test_read_back_gives_every_value(mock_kafka):
    block = mock_kafka.block()
    config = produce(block, tables=20, rows=100)
    (step,) = load_plan(config).steps
    tsgen_flow.run(config)
    values = [v for array in action_for(step.uses).read_back(step) for v in array.to_pylist()]
    assert sorted(values) == sorted(m.value() for m in mock_kafka.read(block["topic"]))
    assert len(values) == 2000


def test_a_refused_connection_is_one_line(cli):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    result = cli.run(produce({"bootstrap_servers": address}, {"failure_handling": {"timeout": 2}}))
    assert f"Kafka at {address}" in result.error
    assert "Connection refused" in result.error
    assert len(result.error.splitlines()) == 1


@pytest.mark.parametrize("acks, on_failure", [(0, "exit"), (1, "skip")])
def test_a_broker_that_stays_dead_ends_the_run(cli, acks, on_failure):
    with MockCluster() as kafka:
        block = kafka.block()
        handling = {"timeout": 2, "on_failure": on_failure}
        options = {"acks": acks, "failure_handling": handling, "rate": {"rows_per_second": 2000}}
        started = cli.start(produce(block, options | {"concurrency": 2}, rows=-1))
        wait_until(lambda: kafka.count(block["topic"]))
    result = started.wait()
    (line,) = result.error.splitlines()
    assert f"Kafka at {kafka.address}" in line


def test_a_scheme_that_librdkafka_refuses_is_named(cli, mock_kafka):
    block = mock_kafka.block(bootstrap_servers=f"SSL://{mock_kafka.address}")
    assert "security.protocol" in cli.run(produce(block)).error


@pytest.mark.parametrize(
    "properties", [{"message.max.bytes": "2000KB"}, {"batch.size": "1_000"}, {"linger.ms": "5ms"}]
)
def test_a_number_with_more_behind_it_is_refused(cli, mock_kafka, properties):
    config = produce(mock_kafka.block(rdkafka_options=properties))
    assert "plain digits" in cli.command("check", config).error


def test_a_message_larger_than_the_queue_is_an_error(cli, mock_kafka):
    block = mock_kafka.block(rdkafka_options={"queue.buffering.max.kbytes": 1})
    result = cli.run(produce(block, {"records_per_message": 50}, tables=1, rows=50))
    assert "queue.buffering.max.kbytes" in result.error


def test_a_property_without_effect_is_pointed_out(cli, mock_kafka):
    result = cli.succeed(produce(mock_kafka.block(rdkafka_options={"fetch.min.bytes": 9})))
    assert result.stderr.count("fetch.min.bytes is a consumer property") == 1


def test_check_reports_every_bad_property_with_its_line(cli):
    config = f"""
kafka:
  bootstrap_servers: 127.0.0.1:{free_ports(1)[0]}
  rdkafka_options:
    sasl.pasword: {SECRET}
    linger.ms: soon
    transactional.id: t
    error_cb: print
    ssl.key.password:{SECRET}:
    batch.size: 1000
jobs: {{job: {{steps: [{{uses: kafka/produce}}]}}}}
"""
    stderr = cli.command("check", config).stderr
    assert re.search(r":5.*sasl\.pasword.*did you mean 'sasl\.password'", stderr)
    assert re.search(r":6.*linger\.ms", stderr)
    assert re.search(r":7.*transactions", stderr)
    assert re.search(r":8.*cannot be set from text", stderr)
    assert "with a colon and a space" in stderr
    assert "batch.size" not in stderr
    assert SECRET not in stderr


@pytest.mark.parametrize(
    "block, options, expected",
    [
        ({"topic": "a/b"}, {}, "a Kafka topic is"),
        ({}, {"topic": "{table}"}, "a Kafka topic is"),
        ({"bootstrap_servers": f"me:{SECRET}@host"}, {}, "write host:port"),
        ({"rdkafka_options": f"sasl.password={SECRET}"}, {}, "expected a mapping"),
        ({"rdkafka_options": {"sasl.password": [SECRET]}}, {}, "expected a single value"),
        ({"rdkafka_options": {"enable.idempotence": True}}, {}, "needs `acks: all`"),
        ({}, {"key_pattern": "{tabel}"}, "did you mean {table}"),
        ({}, {"key_pattern": "k{ts}", "key_serializer": "int64"}, "one placeholder alone"),
        ({}, {"value_serializer": "influx", "template": "x"}, "the template decides"),
        ({}, {"value_serializer": "influx", "tbname_key": "t"}, "measurement names the table"),
    ],
)
def test_mistakes(block, options, expected):
    found = mistakes(block, options)
    assert expected in found
    assert SECRET not in found


def test_flags_replace_only_their_part_and_secrets_stay_hidden():
    properties = {"sasl.oauthbearer.client.secret": SECRET}
    config = produce({"bootstrap_servers": "a:1, b:2", "rdkafka_options": properties})
    (step,) = load_plan(config, overrides=Overrides(host="::1", password=SECRET)).steps
    block = pickle.loads(pickle.dumps(step)).connection
    assert block.bootstrap_servers == "[::1]:1,b:2"
    assert block.rdkafka_options["sasl.password"].get_secret_value() == SECRET
    assert SECRET not in f"{step!r} {block.model_dump()} {block.model_dump_json()}"
