"""Rows as messages: one or several records each, with a topic or key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Ints, from_numpy, run_starts, to_numpy
from tsgen_operators.chunk import PAYLOAD, Chunk
from tsgen_operators.encode.json import json_records
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.pieces import join, scalar
from tsgen_operators.encode.template import is_json, payload_template
from tsgen_operators.layout import TABLE_FIELD, Layout


class Lines(Protocol):
    def lines(self, chunk: Chunk) -> tuple[Chunk, pa.Array]:
        """The rows that the format can hold, and the text of each."""


@dataclass(frozen=True)
class PatternLines:
    pattern: Pattern

    def lines(self, chunk: Chunk) -> tuple[Chunk, pa.Array]:
        return chunk, self.pattern.render(chunk)


def with_overrides(chunk: Chunk, texts: pa.Array, end: bytes = b"") -> pa.Array:
    """Put in the payloads that a fault has chosen."""
    if PAYLOAD not in chunk.marks:
        return texts
    overrides = join([pa.array(chunk.marks[PAYLOAD], pa.binary()), end], len(chunk))
    return pc.coalesce(overrides, texts)


@dataclass(frozen=True)
class Messages:
    payloads: pa.Array
    heads: Chunk
    """Each message's first row, which decides its topic or key. Its cuts count messages."""
    row_offsets: Ints
    """Rows before each message, then the total."""

    def rows_in(self, start: int, stop: int) -> int:
        return int(self.row_offsets[stop] - self.row_offsets[start])


@dataclass(frozen=True)
class MessageFormat:
    """Several JSON records in a message make an array; other records are lines."""

    records: Lines
    is_json: bool = True
    records_per_message: int = 1
    split_on: Sequence[Pattern] = ()
    """A message also ends where the text of one of these changes."""

    @classmethod
    def json(
        cls, layout: Layout, table_key: str = TABLE_FIELD, end: bytes = b""
    ) -> "MessageFormat":
        return cls(PatternLines(json_records(layout, table_key, end)))

    @classmethod
    def template(cls, layout: Layout, template: str, end: bytes = b"") -> "MessageFormat":
        return cls(PatternLines(payload_template(template, layout, end)), is_json(template))

    def encode(self, chunk: Chunk) -> Messages:
        chunk, records = self.records.lines(chunk)
        records = with_overrides(chunk, records)
        if self.records_per_message == 1 or not len(chunk):
            return Messages(records, chunk, np.arange(len(chunk) + 1))
        starts = self._message_starts(chunk)
        offsets = np.append(starts, len(chunk))
        groups = pa.ListArray.from_arrays(from_numpy(offsets.astype(np.int32)), records)
        payloads = pc.binary_join(groups, scalar(b"," if self.is_json else b"\n"))
        if self.is_json:
            payloads = join([b"[", payloads, b"]"], len(starts))
        return Messages(payloads, chunk.take(starts), offsets)

    def _message_starts(self, chunk: Chunk) -> Ints:
        forced = np.zeros(len(chunk), np.bool_)
        forced[0] = True
        forced[chunk.cuts[:-1]] = True
        for pattern in self.split_on:
            # Text that follows the table can only change where the table does.
            rows = run_starts(chunk.codes) if pattern.per_table else np.arange(len(chunk))
            texts = pattern.render(chunk.take(rows))
            forced[rows[1:][to_numpy(pc.not_equal(texts[1:], texts[:-1]))]] = True
        runs = np.flatnonzero(forced)
        messages = -(-np.diff(runs, append=len(chunk)) // self.records_per_message)
        within_run = np.arange(messages.sum()) - np.repeat(np.cumsum(messages) - messages, messages)
        starts: Ints = np.repeat(runs, messages) + within_run * self.records_per_message
        return starts
