"""Where a Kafka cluster is, and the librdkafka properties to reach it with."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

MAX_BYTES = 1_000_000
"""librdkafka's default for both message.max.bytes and batch.size."""

# librdkafka knows these properties by two names, and whichever is set last would win.
_ALIASES = {
    "request.required.acks": "acks",
    "compression.codec": "compression.type",
    "queue.buffering.max.ms": "linger.ms",
    "max.in.flight.requests.per.connection": "max.in.flight",
    "delivery.timeout.ms": "message.timeout.ms",
    "metadata.broker.list": "bootstrap.servers",
}
_SECRET_NAME = re.compile(r"password|passphrase|secret|\.pem$|\.config$|token$")
# What a writer may hold in librdkafka's queue. A longer one falls out of the processor's cache.
_QUEUED_MESSAGES = 10_000
_QUEUED_KBYTES = 4 << 10
# More writers than this share the room of so many.
_FULL_QUEUES = 8


def usual_name(name: str) -> str:
    return _ALIASES.get(name, name)


def is_true(value: str | None) -> bool:
    return (value or "").strip().lower() in ("true", "t", "1")


@dataclass(frozen=True)
class Cluster:
    bootstrap_servers: str = "localhost:9092"
    client_id: str = "taosgen"
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For librdkafka. They beat the presets."""

    def __str__(self) -> str:
        return f"Kafka at {self.bootstrap_servers}"

    def name_of(self, topic: str) -> str:
        return f"{self}, topic {topic}"

    def client_properties(self, name: str | int) -> dict[str, str]:
        own = {usual_name(name): value for name, value in self.properties.items()}
        client_id = f"{self.client_id}-{name}"
        return {"bootstrap.servers": self.bootstrap_servers, "client.id": client_id, **own}

    def producer_properties(self, writer: int, writers: int) -> dict[str, str]:
        own = self.client_properties(writer)
        largest_kbytes = int(own.get("message.max.bytes", MAX_BYTES)) >> 10
        sharing = -(-writers // _FULL_QUEUES)
        presets = {
            "partitioner": "murmur2_random",
            "linger.ms": 50,
            "queue.buffering.max.messages": max(_QUEUED_MESSAGES // sharing, 500),
            "queue.buffering.max.kbytes": max(_QUEUED_KBYTES // sharing, 2 * largest_kbytes),
            # The writer gives up on all messages at once; one at a time would leave gaps.
            "message.timeout.ms": 0,
        }
        if not is_true(own.get("enable.idempotence")):
            # With more, a batch that is sent again lands behind its successors.
            presets["max.in.flight"] = 1
        return {name: str(value) for name, value in presets.items()} | own

    def with_batches_within(self, limit: int) -> Self:
        """A broker refuses a batch above the topic's limit, however small its messages are."""
        size = min(int(self.properties.get("batch.size", MAX_BYTES)), limit)
        return replace(self, properties={**self.properties, "batch.size": str(size)})

    def without_secrets(self, message: str) -> str:
        for name, value in self.properties.items():
            if value and _SECRET_NAME.search(name):
                message = message.replace(value, "***")
        return message
