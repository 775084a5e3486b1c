"""PUBLISH packets, a column at a time.

| type and flags | remaining length | topic length | topic | packet id | properties | payload |
|       1        |      1 to 4      |      2       |       | 2, QoS>0  |   MQTT 5   |         |
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import Ints, from_lengths, from_rows, lengths_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import join
from tsgen_operators.errors import DataError

NOT_IN_TOPICS = b"+#\x7f" + bytes(range(32))
"""Wildcards, and the control characters for which a broker may drop the connection."""
LONGEST_TOPIC = 65_535
_LONGEST_PAYLOAD = (1 << 28) - (1 << 17)


@dataclass(frozen=True)
class Framing:
    qos: int = 0
    retain: bool = False
    properties: bytes = b""
    """With their length in front, or empty for MQTT 3.1.1."""

    def packets(self, topics: pa.Array, payloads: pa.Array) -> pa.Array:
        """Packet ids are left zero, for the connection to fill in."""
        between = bytes(2 if self.qos else 0) + self.properties
        topic_lengths = lengths_of(topics)
        remaining = topic_lengths + lengths_of(payloads) + (2 + len(between))
        heads = _heads(0x30 | self.qos << 1 | self.retain, remaining, topic_lengths)
        return join([heads, topics, between, payloads], len(topics))

    def id_setbacks(self, payloads: pa.Array) -> Ints:
        """How far before its end each packet's id starts."""
        return lengths_of(payloads) + (2 + len(self.properties))


def _heads(first_byte: int, remaining: Ints, topic_lengths: Ints) -> pa.Array:
    """Everything before the topic. The remaining length has 7 bits a byte, lowest first."""
    digits = -(-int(remaining.max()).bit_length() // 7)
    heads = np.empty((len(remaining), digits + 3), np.uint8)
    heads[:, 0] = first_byte
    for digit in range(digits):
        rest = remaining >> 7 * digit
        heads[:, 1 + digit] = rest & 0x7F | (rest > 0x7F) << 7
    heads[:, -2] = topic_lengths >> 8
    heads[:, -1] = topic_lengths
    if remaining.min() >> 7 * (digits - 1):
        return from_rows(heads)
    needed = np.ones(heads.shape, np.bool_)
    lengths = np.full(len(remaining), 4, np.int32)
    for digit in range(1, digits):
        needed[:, 1 + digit] = has_digit = remaining >= 1 << 7 * digit
        lengths += has_digit
    return from_lengths(heads.reshape(-1)[needed.reshape(-1)], lengths)


def check_messages(topics: pa.Array, payloads: pa.Array, heads: Chunk) -> None:
    """Refuse what MQTT cannot carry. `heads` has a row for each message."""
    if (row := text.first_containing(topics, NOT_IN_TOPICS)) is not None:
        topic = topics[row].as_py().decode(errors="replace")[:200]
        raise DataError(
            f"{heads.describe_row(row)}: the topic {topic!r} has a +, a # or a control character, "
            "which MQTT forbids; keep that value out of the topic"
        )
    lengths = lengths_of(topics)
    for wrong, problem in (
        (lengths == 0, "the topic is empty"),
        (lengths > LONGEST_TOPIC, f"the topic is over {LONGEST_TOPIC:,} bytes"),
        (lengths_of(payloads) > _LONGEST_PAYLOAD, "the message is over MQTT's limit of 256 MB"),
    ):
        if wrong.any():
            raise DataError(f"{heads.describe_row(int(wrong.argmax()))}: {problem}")
