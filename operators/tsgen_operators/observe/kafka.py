"""A Kafka consumer for observing."""

import time

from confluent_kafka import Message

from tsgen_operators.blame import blaming
from tsgen_operators.errors import TargetError
from tsgen_operators.observe.observer import Listener
from tsgen_operators.sinks.kafka.cluster import Cluster
from tsgen_operators.sinks.kafka.consumer import TopicConsumer

_MESSAGES_AT_ONCE = 10_000
_TUNING = {
    # The producer would create the topic a moment later.
    "allow.auto.create.topics": True,
    "queued.max.messages.kbytes": 8 << 10,
    "fetch.queue.backoff.ms": 5,
    "fetch.wait.max.ms": 10,
}


class KafkaListener(Listener):
    """Reads every partition from its present end."""

    def __init__(self, cluster: Cluster, topic: str, timeout: float, number: int) -> None:
        self._name = cluster.name_of(topic)
        with blaming(self._name):
            self._consumer = TopicConsumer(cluster, topic, f"observer-{number}", _TUNING)
            try:
                extents = self._consumer.extents(timeout)
            except TargetError:
                self.close()
                raise
        # Offsets as numbers: "latest" would be looked up later, after the first messages.
        self._consumer.start_at({partition: held.stop for partition, held in extents.items()})

    def receive(self, wait: float) -> list[bytes]:
        consume = self._consumer.handle.consume
        messages = consume(_MESSAGES_AT_ONCE, 0)
        if not messages:
            began = time.monotonic()
            messages = consume(1, wait)
            self.waited += time.monotonic() - began
        if error := next(filter(None, map(Message.error, messages)), None):
            with blaming(self._name):
                raise self._consumer.failure(error)
        return [value or b"" for value in map(Message.value, messages)]

    def close(self) -> None:
        self._consumer.close()
