"""Finds the messages that are too large, while the rows at fault can still be singled out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import lengths_of
from tsgen_operators.errors import DataError
from tsgen_operators.sinks.kafka.cluster import MAX_BYTES, Cluster
from tsgen_operators.sinks.kafka.request import KafkaRequest

# What librdkafka adds to a key and a value before it applies message.max.bytes.
_RECORD_FRAMING = 36
# The most that a batch of one record adds: a header of 61 bytes, three lengths and four bytes.
_BATCH_FRAMING = 80


@dataclass(frozen=True)
class SizeLimits:
    message: int
    queue: int
    batch: int | None
    """The topic's max.message.bytes, which applies after compression. None if unknown."""
    codec: str

    @classmethod
    def of(cls, cluster: Cluster, batch: int | None) -> Self:
        properties = cluster.producer_properties(0, 1)
        message = int(properties.get("message.max.bytes", MAX_BYTES))
        queue = int(properties["queue.buffering.max.kbytes"]) << 10
        return cls(message, queue, batch, properties.get("compression.type", "none").lower())

    def check(self, request: KafkaRequest) -> None:
        """Raises `DataError` if the client or the broker would refuse one of the messages."""
        keys, values = request.addresses, lengths_of(request.payloads)
        sizes = values + lengths_of(keys)
        if sizes.max() + _RECORD_FRAMING > self.message:
            raise _refusal(sizes.max(), "message.max.bytes in rdkafka_options", self.message)
        if values.max() > self.queue:
            raise _refusal(sizes.max(), "queue.buffering.max.kbytes", self.queue)
        if self.batch is None:
            return
        for index in np.flatnonzero(sizes + _BATCH_FRAMING > self.batch).tolist():
            data = (keys[index].as_py() or b"") + request.payloads[index].as_py()
            stored = pa.compress(data, self.codec) if self.codec != "none" else data
            if len(stored) + _BATCH_FRAMING > self.batch:
                raise _refusal(len(data), "the topic's max.message.bytes", self.batch)


def _refusal(size: int, setting: str, limit: int) -> DataError:
    return DataError(f"a Kafka message of {size:,} bytes does not fit {setting} ({limit:,} bytes)")
