"""An MQTT broker as a target."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tsgen_operators.arrays import lengths_of, offsets_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode import text
from tsgen_operators.encode.messages import MessageFormat
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.pieces import join
from tsgen_operators.encode.splitting import stream_spans
from tsgen_operators.encode.template import PLAIN
from tsgen_operators.errors import DataError
from tsgen_operators.mqtt.broker import Broker
from tsgen_operators.sinks.mqtt.client import Client
from tsgen_operators.sinks.mqtt.framing import Framing, check_messages
from tsgen_operators.sinks.mqtt.publishing import Publishing
from tsgen_operators.sinks.mqtt.request import Publishes
from tsgen_operators.sinks.mqtt.writer import MqttWriter
from tsgen_operators.sinks.target import Seat, Target, Writer


class MqttTarget(Target[Publishes]):
    """Each writer is one client, or serves one client for each of its tables.

    A message is delivered once the broker has read it (QoS 0), acknowledged it (QoS 1) or
    completed it (QoS 2).
    """

    def __init__(
        self,
        broker: Broker,
        topic: Pattern,
        messages: MessageFormat,
        publishing: Publishing | None = None,
    ) -> None:
        self.broker = broker
        self.publishing = publishing or Publishing()
        self._topic = topic
        if self.publishing.per_table:
            # A device sends only its own rows.
            by_table = Pattern([PLAIN.table_name()])
            messages = replace(messages, split_on=(*messages.split_on, by_table))
        self._messages = messages
        self._largest_packet: int | None = None
        self._framing = Framing(self.publishing.qos, self.publishing.retain, self._properties())

    def __str__(self) -> str:
        return str(self.broker)

    @property
    def expects_tables(self) -> bool:
        return self.publishing.per_table

    def _properties(self) -> bytes:
        if self.broker.version != "5":
            return b""
        properties = Properties(PacketTypes.PUBLISH)
        for label in self.publishing.packing.labels():
            properties.UserProperty = label
        return bytes(properties.pack())

    def encode(self, chunk: Chunk) -> Iterator[Publishes]:
        messages = self._messages.encode(chunk)
        heads = messages.heads
        topics = self._topic.render(heads)
        payloads = self.publishing.packing.pack(messages.payloads, heads)
        check_messages(topics, payloads, heads)
        packets = self._framing.packets(topics, payloads)
        # Here the row at fault can be singled out. A writer can only fail the step.
        if (
            chunk.on_refused
            and (limit := self._largest_packet)
            and lengths_of(packets).max() > limit
        ):
            raise DataError(f"the broker takes packets of at most {limit:,} bytes")
        id_setbacks = self._framing.id_setbacks(payloads)
        tables = heads.batch.column(0).dictionary_decode() if self.publishing.per_table else None
        offsets, row_counts = offsets_of(payloads), np.diff(messages.row_offsets)
        for start, stop in stream_spans(heads):
            yield Publishes(
                rows=messages.rows_in(start, stop),
                messages=stop - start,
                size=int(offsets[stop] - offsets[start]),
                addresses=topics.slice(start, stop - start),
                payloads=payloads.slice(start, stop - start),
                packets=packets.slice(start, stop - start),
                id_setbacks=id_setbacks[start:stop],
                row_counts=row_counts[start:stop],
                tables=None if tables is None else tables.slice(start, stop - start),
            )

    def writer(self, seat: Seat) -> Writer[Publishes]:
        return MqttWriter(self.broker, self.publishing, seat, self._note_limit)

    def _note_limit(self, client: Client) -> None:
        self._largest_packet = client.largest_packet

    def preview(self, request: Publishes) -> Iterable[bytes]:
        """The topic, a space and the payload; a compressed one in hexadecimal."""
        payloads = request.payloads
        if self.publishing.packing.compression:
            payloads = text.hex_digits(payloads)
        lines: list[bytes] = join([request.addresses, b" ", payloads], len(payloads)).to_pylist()
        return lines
