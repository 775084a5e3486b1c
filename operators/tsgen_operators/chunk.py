"""The item that flows through a dataflow."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import AnyArray, Bools, Ints, from_numpy, to_numpy
from tsgen_operators.layout import Layout, Tables, rescale

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CHUNK_BYTES = 6 << 20
_BYTES_OF_ALL_LANES = 16 << 20
# Such rows need less memory, and so little work each that the cost of a chunk shows.
_CHUNK_FACTOR_WITHOUT_TEXT = 3
_BATCH_BYTES = 16 << 20
# With fewer rows than this, the calls made for each column cost more than its values.
_FEWEST_ROWS = 2048

DUE = "due"
"""Mark: when each row is scheduled to be sent, in seconds since the epoch."""
DEPARTURE = "departure"
"""Mark: when each row's request is to leave, on rows that reach the sink ahead of their time."""
RECORDED = "recorded"
"""Mark: each row's timestamp before it was restamped."""
PAYLOAD = "payload"
"""Mark: bytes to send instead of the row's message, or None."""


def omit_mark(column: int) -> str:
    """Mark: which nulls of a column mean NONE (leave the value out) rather than NULL."""
    return f"omit:{column}"


def rows_per_chunk(
    layout: Layout, rows_per_batch: int, lanes: int, *, as_text: bool = True
) -> tuple[int, int]:
    """The most rows that a batch may have, and the rows that a chunk should have."""
    budget = min(_CHUNK_BYTES, _BYTES_OF_ALL_LANES // lanes)
    budget *= 1 if as_text else _CHUNK_FACTOR_WITHOUT_TEXT
    rows = max(budget // layout.row_bytes, min(_FEWEST_ROWS, _BATCH_BYTES // layout.row_bytes), 1)
    return max(1, min(rows_per_batch, _BATCH_BYTES // layout.row_bytes)), rows


def even_cuts(rows: int, every: int) -> Ints:
    return np.append(np.arange(every, rows, every), rows)


@dataclass(frozen=True)
class Distinct:
    """A few rows whose values in `columns` come again and again, with the text made of them."""

    chunk: "Chunk"
    columns: frozenset[int]
    texts: dict[Hashable, pa.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Repeat:
    """Which row of `distinct` each row of a chunk repeats."""

    distinct: Distinct
    places: Ints


@dataclass(frozen=True)
class Chunk:
    """Rows as a plain Arrow record batch, with what is needed to send them.

    A chunk holds many of the config's batches, so that the cost of a Python call is spread
    over many rows. `cuts` says where each of those batches, and so each request, ends.
    """

    batch: pa.RecordBatch
    layout: Layout
    tables: Tables
    cuts: Ints
    marks: Mapping[str, AnyArray] = field(default_factory=dict)
    """Per-row notes that are not data."""
    on_settled: Callable[[int], None] | None = None
    """Called from a writer's thread with a number of these rows now stored or skipped."""
    on_refused: Callable[["Chunk", str], list["Chunk"]] | None = None
    """Takes rows that the target cannot encode, and why. Returns those to try again, in parts."""
    repeats: Sequence[Repeat] = field(default=(), init=False)
    """A hint that saves encoders work. `dataclasses.replace` drops it, so it is never stale."""

    @classmethod
    def build(
        cls,
        layout: Layout,
        tables: Tables,
        codes: Ints,
        timestamps: Ints,
        columns: Sequence[pa.Array],
        cuts: Ints | None = None,
        marks: Mapping[str, AnyArray] | None = None,
    ) -> Self:
        indices = from_numpy(codes.astype(np.int32, copy=False))
        names, *tags = (
            pa.DictionaryArray.from_arrays(indices, values, safe=False)
            for values in (tables.names, *tables.tags)
        )
        times = from_numpy(timestamps.astype(np.int64, copy=False), layout.schema.field(1).type)
        batch = pa.RecordBatch.from_arrays([names, times, *columns, *tags], schema=layout.schema)
        ends = np.array([len(codes)]) if cuts is None else cuts
        return cls(batch, layout, tables, ends, marks or {})

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        columns = [pa.nulls(0, column.type.arrow) for column in layout.columns]
        nothing = np.zeros(0, np.int32)
        return cls.build(layout, Tables.empty(layout), nothing, nothing, columns)

    @classmethod
    def concat(cls, chunks: Sequence["Chunk"]) -> Self:
        """Chunks of one lane as one request."""
        last = max(chunks, key=lambda chunk: len(chunk.tables))
        blanks = {name: values.dtype for chunk in chunks for name, values in chunk.marks.items()}

        def mark(chunk: Chunk, name: str) -> AnyArray:
            blank = None if name == PAYLOAD else 0
            return chunk.marks.get(name, np.full(len(chunk), blank, blanks[name]))

        return cls.build(
            last.layout,
            last.tables,
            np.concatenate([chunk.codes for chunk in chunks]),
            np.concatenate([chunk.timestamps for chunk in chunks]),
            [
                pa.concat_arrays([chunk.column(index) for chunk in chunks])
                for index in range(len(last.layout.columns))
            ],
            marks={name: np.concatenate([mark(c, name) for c in chunks]) for name in blanks},
        )

    def __len__(self) -> int:
        return int(self.batch.num_rows)

    @property
    def codes(self) -> Ints:
        """Each row's position in `tables`."""
        return to_numpy(self.batch.column(0).indices)

    @property
    def timestamps(self) -> Ints:
        return to_numpy(self.batch.column(1))

    def column(self, index: int) -> pa.Array:
        """The values of `layout.columns[index]`."""
        return self.batch.column(2 + index)

    def omitted(self, index: int) -> Bools | None:
        return self.marks.get(omit_mark(index))

    def plain_batch(self) -> pa.RecordBatch:
        """The rows with the table's name and tags written out in each."""
        arrays = [
            array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array
            for array in self.batch.columns
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self.layout.plain_schema)

    def dicts(self) -> list[dict[str, Any]]:
        """One dict a row, with the timestamp as a `datetime`, which ends at microseconds."""
        rows: list[dict[str, Any]] = self.plain_batch().remove_column(1).to_pylist()
        micros = rescale(self.timestamps, self.layout.precision, "us").tolist()
        for row, time in zip(rows, micros, strict=True):
            # Arrow's own datetimes have a time zone object that bytewax's windows refuse.
            row[self.layout.timestamp] = _EPOCH + timedelta(microseconds=time)
        return rows

    def describe_row(self, row: int) -> str:
        table = self.tables.names[int(self.codes[row])].as_py()
        return f"table {table}, timestamp {self.timestamps[row]}"

    def spans(self) -> Iterator[tuple[int, int]]:
        """Start and stop of each request's rows."""
        return pairwise([0, *self.cuts.tolist()])

    def slice(self, start: int, stop: int) -> Self:
        inner = self.cuts[np.searchsorted(self.cuts, start, "right") : self.cuts.searchsorted(stop)]
        return replace(
            self,
            batch=self.batch.slice(start, stop - start),
            cuts=np.append(inner, stop) - start,
            marks={name: values[start:stop] for name, values in self.marks.items()},
        ).repeating([Repeat(each.distinct, each.places[start:stop]) for each in self.repeats])

    def take(self, rows: Ints) -> Self:
        """The given rows, which must ascend and may repeat. Each stays in its request."""
        cuts = np.unique(np.searchsorted(rows, self.cuts))
        return self.reordered(rows, cuts[cuts > 0] if len(rows) else cuts)

    def reordered(self, rows: Ints, cuts: Ints) -> Self:
        marks = {name: values[rows] for name, values in self.marks.items()}
        return replace(self, batch=self.batch.take(from_numpy(rows)), cuts=cuts, marks=marks)

    def repeating(self, repeats: Sequence[Repeat]) -> Self:
        """For a chunk that has just been made."""
        object.__setattr__(self, "repeats", repeats)
        return self

    def marked(self, name: str, values: AnyArray) -> Self:
        return replace(self, marks={**self.marks, name: values}).repeating(self.repeats)

    def with_timestamps(self, timestamps: Ints) -> Self:
        time_field = self.layout.schema.field(1)
        times = from_numpy(timestamps, time_field.type)
        return replace(self, batch=self.batch.set_column(1, time_field, times)).repeating(
            self.repeats
        )
