"""`schema.from_mqtt` into Kafka, with messages that it would refuse for their size."""

import random

import pytest

from tests.flow.test_ingest import config
from tests.support.cli import wait_until
from tests.support.ingest import json_lines, publish, start_ingest, stop

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.timeout(400)]

SCHEMA = {"name": "k", "columns": [{"name": "text", "type": "varchar(9000)"}]}


def bridge(cli, broker, kafka, block, texts, **options):
    """The texts that reach the topic, and the reasons for the others."""
    options = {"acks": "all", "concurrency": 1, "template": "{text}", **options}
    source = config(broker.block(), "kafka/produce", options, SCHEMA) | {"kafka": block}
    ingest, dead = start_ingest(cli, source), cli.folder / "rejected.jsonl"
    publish(broker, [{"text": text} for text in texts])
    wait_until(
        lambda: (
            kafka.count(block["topic"]) + len(json_lines(dead)) == len(texts)
            or ingest.process.poll() is not None
        )
    )
    step = stop(ingest).step
    stored = [message.value().decode() for message in kafka.read(block["topic"])]
    assert (step["rows_delivered"], step["rows_refused"]) == (len(stored), len(json_lines(dead)))
    return stored, [entry["reason"] for entry in json_lines(dead)]


@pytest.mark.parametrize(
    ("setting", "value", "longest"),
    [("message.max.bytes", 1000, 1000 - 36 - len("k")), ("queue.buffering.max.kbytes", 1, 1024)],
)
def test_the_clients_limits(cli, start_mosquitto, mock_kafka, setting, value, longest):
    block = mock_kafka.block(rdkafka_options={setting: value})
    texts = ["a", "x" * longest, "x" * (longest + 1), "b"]
    stored, (reason,) = bridge(cli, start_mosquitto(), mock_kafka, block, texts)
    assert stored == ["a", "x" * longest, "b"]
    assert setting in reason


def test_messages_without_a_key(cli, start_mosquitto, mock_kafka):
    block = mock_kafka.block(rdkafka_options={"message.max.bytes": 1000})
    texts = ["x" * 965, "x" * 964]
    assert bridge(cli, start_mosquitto(), mock_kafka, block, texts, key_pattern="")[0] == texts[1:]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_the_topics_limit(cli, start_mosquitto, real_kafka, compression):
    block = real_kafka.block(topic=real_kafka.create_topic(settings={"max.message.bytes": 2000}))
    noise = random.Random(1).randbytes
    # Together, the small ones are above the limit too.
    fitting = [noise(100).hex() for _ in range(100)] + ["x" * (2000 - 80 - len("k"))]
    texts = [noise(4000).hex(), *fitting, "x" * 8000]
    broker = start_mosquitto()
    stored, reasons = bridge(cli, broker, real_kafka, block, texts, compression=compression)
    assert stored == (fitting if compression == "none" else texts[1:])
    assert all("the topic's max.message.bytes (2,000 bytes)" in reason for reason in reasons)
