"""The payload of a stmt2 bind. An *entry* is one table's rows in one request.

header    seven u32: size, entries, tags, columns, and where the three sections start
names     a u16 size per entry, then each name with a NUL
tags      a u32 size per entry, then each entry's blocks, one per tag
columns   the same, with one block per column

block     u32 size, type, n | n flags | u8 has lengths | [n i32 lengths] | u32 size | data
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import (
    AnyArray,
    Bools,
    Ints,
    data_of,
    from_offsets,
    from_rows,
    lengths_of,
    missing_values,
    offsets_of,
    to_numpy,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import Piece, join, or_else
from tsgen_operators.encode.records import Records
from tsgen_operators.sinks.tdengine.geometry import to_wkb
from tsgen_operators.sinks.tdengine.session import Parts
from tsgen_operators.sinks.tdengine.wire_types import is_fixed_width, type_code

HEADER = struct.Struct("<7I")
_NULL, _KEEP_STORED = 1, 2
_BLOCK_OVERHEAD = 17

Run = tuple[memoryview, memoryview]
"""The sizes and the data of consecutive entries of a section."""


@dataclass(frozen=True)
class Bound:
    """A column or tag as a bind holds it."""

    code: int
    data: AnyArray | pa.Array
    """Numbers, or a binary array. A missing value is zero, or empty."""
    flags: AnyArray | None

    @classmethod
    def of(cls, values: pa.Array, kind: ColumnType, omitted: Bools | None = None) -> "Bound":
        # The server would store NaN and infinity, which then break queries over REST.
        missing = missing_values(values)
        if is_fixed_width(kind):
            data = to_numpy(values)
            if missing is not None:
                data = np.where(missing, data.dtype.type(0), data)
        else:
            values = to_wkb(values) if kind.name == "geometry" else values
            values = text.plain(values) if kind.kind == "decimal" else values.view(pa.binary())
            data = or_else(values, b"")
        if missing is None:
            return cls(type_code(kind), data, None)
        flags = missing.view(np.uint8) * np.uint8(_NULL)
        if omitted is not None:
            flags[omitted & missing] = _KEEP_STORED
        return cls(type_code(kind), data, flags)


def entry_blocks(columns: Sequence[Bound], bounds: Ints) -> pa.Array:
    """For each entry, its blocks back to back. Entry i has the rows from `bounds[i]` on."""
    entries, rows = len(bounds) - 1, int(bounds[-1])
    if entries != rows and (np.diff(bounds) != bounds[1]).any():
        return join([piece for column in columns for piece in _pieces(column, bounds)], entries)
    # All entries have one shape, so only the data of text varies in size.
    pieces: list[Piece] = []
    records, rows = Records(entries), rows // entries
    for column in columns:
        flags = bytes(rows) if column.flags is None else column.flags
        if isinstance(column.data, np.ndarray):
            size = rows * column.data.itemsize
            head = struct.pack("<3I", _BLOCK_OVERHEAD + rows + size, column.code, rows)
            records.append(head, flags, struct.pack("<BI", 0, size), column.data)
        else:
            data = _data_by_entry(column, bounds)
            sizes, head = lengths_of(data), struct.pack("<2I", column.code, rows)
            total = sizes + np.int32(_BLOCK_OVERHEAD + 5 * rows)
            records.append(total, head, flags, b"\1", lengths_of(column.data), sizes)
            pieces += [records.array(), data]
            records = Records(entries)
    return join([*pieces, records.array()] if records.width else pieces, entries)


def _data_by_entry(column: Bound, bounds: Ints) -> pa.Array:
    if isinstance(column.data, np.ndarray):
        return from_offsets(np.ascontiguousarray(column.data), bounds * column.data.itemsize)
    offsets = offsets_of(column.data)
    return from_offsets(data_of(column.data), offsets[bounds] - offsets[0])


def _pieces(column: Bound, bounds: Ints) -> list[Piece]:
    """Views each part of a block as a binary array with one element per entry."""
    rows, data = np.diff(bounds), _data_by_entry(column, bounds)
    flags = np.zeros(bounds[-1], np.uint8) if column.flags is None else column.flags
    lengths: list[Piece] = [b"\0"]
    overhead = _BLOCK_OVERHEAD + rows
    if not isinstance(column.data, np.ndarray):
        lengths = [b"\1", from_offsets(lengths_of(column.data), bounds * 4)]
        overhead += 4 * rows
    sizes = lengths_of(data)
    head = np.empty((len(rows), 3), "<u4")
    head[:, 0], head[:, 1], head[:, 2] = overhead + sizes, column.code, rows
    return [from_rows(head), from_offsets(flags, bounds), *lengths, from_rows(sizes), data]


@dataclass(frozen=True)
class Section:
    """Names, tags or columns for many entries, of which a request takes a run without a copy."""

    sizes: memoryview
    data: memoryview
    offsets: memoryview

    @classmethod
    def of(cls, entries: pa.Array, size_type: str = "<u4") -> "Section":
        offsets = offsets_of(entries)
        sizes = lengths_of(entries).astype(size_type)
        return cls(sizes.data, data_of(entries), (offsets - offsets[0]).data)

    @classmethod
    def of_names(cls, names: pa.Array) -> "Section":
        """Each name ends in a NUL."""
        return cls.of(names, "<u2")

    def run(self, start: int, count: int) -> Run:
        stop = start + count
        return self.sizes[start:stop], self.data[self.offsets[start] : self.offsets[stop]]


def payload(names: Run, tags: Run | None, columns: Run, tag_count: int, column_count: int) -> Parts:
    parts: list[memoryview] = []
    starts, size = [], HEADER.size
    for section in (names, tags, columns):
        starts.append(size if section else 0)
        if section:
            sizes, data = section
            parts += sizes.cast("B"), data
            size += sizes.nbytes + data.nbytes
    return [HEADER.pack(size, len(names[0]), tag_count, column_count, *starts), *parts]
