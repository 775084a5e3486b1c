"""Reads a topic back, to compare it with what was sent."""

import time
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException

from tsgen_operators.blame import blaming
from tsgen_operators.sinks.kafka.cluster import Cluster
from tsgen_operators.sinks.kafka.consumer import TopicConsumer

_BATCH_BYTES = 4 << 20
_BATCH_MESSAGES = 10_000
_POLL_SECONDS = 0.05
_TUNING = {
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 50,
}


def read_values(cluster: Cluster, topic: str, timeout: float = 30.0) -> Iterator[pa.Array]:
    """Every message's value up to the topic's present end. A message without one is empty."""
    with (
        blaming(cluster.name_of(topic)),
        closing(TopicConsumer(cluster, topic, "reader", _TUNING)) as consumer,
    ):
        try:
            yield from _read(consumer, timeout)
        except KafkaException as error:
            raise consumer.failure(error.args[0]) from None


def _read(consumer: TopicConsumer, timeout: float) -> Iterator[pa.Array]:
    ends = {number: held.stop for number, held in consumer.extents(timeout).items() if held}
    consumer.start_at(dict.fromkeys(ends, OFFSET_BEGINNING))
    deadline, count, largest = time.monotonic() + timeout, 16, 1
    while ends:
        messages = consumer.handle.consume(count, _POLL_SECONDS)
        if not messages and time.monotonic() > deadline:
            raise consumer.silence(timeout)
        values = []
        for message in messages:
            number, offset, error = message.partition(), message.offset(), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise consumer.failure(error)
            if number is None or offset is None or number not in ends:
                continue
            if not error and offset < ends[number]:
                values.append(message.value() or b"")
            if error or offset + 1 >= ends[number]:
                del ends[number]
        if values:
            yield pa.array(values, pa.binary())
            largest = max(largest, *map(len, values))
            count = max(1, min(_BATCH_MESSAGES, _BATCH_BYTES // largest))
        if messages:
            deadline = time.monotonic() + timeout
