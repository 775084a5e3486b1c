"""What is asked about a topic before writing to it."""

import logging
import time
from typing import Any

from confluent_kafka import KafkaException, TopicPartition, admin

from tsgen_operators.blame import blaming
from tsgen_operators.errors import TransientError
from tsgen_operators.sinks.kafka.client import Client
from tsgen_operators.sinks.kafka.cluster import Cluster

log = logging.getLogger("tsgen_operators")


def largest_batch(cluster: Cluster, topic: str, timeout: float) -> int | None:
    """The topic's max.message.bytes, or None if the broker does not tell."""
    with blaming(cluster.name_of(topic)):
        client = _probe(cluster)
        client.partitions(topic, timeout)
    question = admin.ConfigResource(admin.ResourceType.TOPIC, topic)  # type: ignore[attr-defined]
    try:
        # Any broker knows. By default the client would wait for a controller, which may not show.
        broker = client.handle.list_topics(topic, timeout).orig_broker_id
        answers = client.handle.describe_configs([question], request_timeout=timeout, broker=broker)
        return int(answers[question].result()["max.message.bytes"].value)
    except (KafkaException, KeyError, TypeError, ValueError):
        risk = "cannot read its max.message.bytes, so only the client's limit is checked"
        log.warning("%s: %s", cluster.name_of(topic), risk)
        return None


def _probe(cluster: Cluster) -> Client[admin.AdminClient]:
    return Client(admin.AdminClient, cluster, cluster.client_properties("probe"))


def wait_for_leaders(cluster: Cluster, topic: str, partitions: list[int], timeout: float) -> None:
    """A new partition is announced before its leader serves it, and drops what comes between."""
    client = _probe(cluster)
    waiting = [TopicPartition(topic, partition) for partition in partitions]
    latest: Any = admin.OffsetSpec.latest()  # type: ignore[attr-defined, no-untyped-call]
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        questions = dict.fromkeys(waiting, latest)
        answers = client.handle.list_offsets(questions, request_timeout=left)
        waiting = [partition for partition, answer in answers.items() if answer.exception()]
        if not waiting:
            return
        time.sleep(0.05)
    raise TransientError(f"partition {waiting[0].partition} had no leader for {timeout:g} s")
