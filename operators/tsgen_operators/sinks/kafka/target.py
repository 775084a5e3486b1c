"""A Kafka topic as a target."""

import threading
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import offsets_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.messages import MessageFormat
from tsgen_operators.encode.splitting import split_spans, stream_spans
from tsgen_operators.sinks.kafka.cluster import Cluster
from tsgen_operators.sinks.kafka.keys import KeyFormat
from tsgen_operators.sinks.kafka.request import KafkaRequest
from tsgen_operators.sinks.kafka.sizes import SizeLimits
from tsgen_operators.sinks.target import Seat, Target, Writer

_REQUEST_BYTES = 1 << 20


class KafkaTarget(Target[KafkaRequest]):
    """Each writer is a producer. A row is delivered once its message has a good report.

    Without `keys`, messages are spread over the partitions and a table's order is not kept.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        values: MessageFormat,
        keys: KeyFormat | None = None,
        largest_batch: int | None = None,
    ) -> None:
        """`largest_batch` is the topic's max.message.bytes, if it is known."""
        self._cluster = cluster.with_batches_within(largest_batch) if largest_batch else cluster
        self._limits = SizeLimits.of(cluster, largest_batch)
        self._topic = topic
        self._values = values
        self._keys = keys
        self._ready = threading.Event()

    def __str__(self) -> str:
        return self._cluster.name_of(self._topic)

    def encode(self, chunk: Chunk) -> Iterator[KafkaRequest]:
        messages = self._values.encode(chunk)
        payloads, heads = messages.payloads, messages.heads
        if not len(payloads):
            return
        keys = self._keys.render(heads) if self._keys else pa.nulls(len(payloads))
        row_counts = np.diff(messages.row_offsets)
        for start, stop in split_spans(stream_spans(heads), offsets_of(payloads), _REQUEST_BYTES):
            request = KafkaRequest.of(
                payloads[start:stop], keys[start:stop], row_counts[start:stop]
            )
            if chunk.on_refused:
                self._limits.check(request)
            yield request

    def writer(self, seat: Seat) -> Writer[KafkaRequest]:
        from tsgen_operators.sinks.kafka.writer import KafkaWriter

        return KafkaWriter(self._cluster, self._topic, seat, self._ready)

    def preview(self, request: KafkaRequest) -> Iterable[bytes]:
        for key, value in zip(request.keys.to_pylist(), request.payloads.to_pylist(), strict=True):
            if self._keys and self._keys.serializer != "string-utf8":
                key = b"0x" + key.hex().encode()
            yield value if key is None else key + b" " + value
