"""Moves between numpy and Arrow without copying."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

AnyArray: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Hashes: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = bytes | bytearray | memoryview

# glibc gives large freed blocks back to the kernel, so each chunk would fault its pages in anew.
# Freeing one block this large raises its thresholds above our arrays, and halves the CPU time.
np.empty(30 << 20, np.uint8)


def from_numpy(values: AnyArray, kind: pa.DataType | None = None) -> pa.Array:
    """Wrap fixed-width values. `pa.array` would import pandas wherever that is installed."""
    if values.dtype == np.bool_:
        data, kind = np.packbits(values, bitorder="little"), pa.bool_()
    else:
        data, kind = np.ascontiguousarray(values), kind or pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def to_numpy(array: pa.Array) -> AnyArray:
    """View fixed-width values; timestamps come as int64. A null's slot holds anything."""
    if pa.types.is_boolean(array.type):
        bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(np.bool_)
    kind = "f" if pa.types.is_floating(array.type) else "i"
    kind = "u" if pa.types.is_unsigned_integer(array.type) else kind
    width = array.type.byte_width
    data = array.buffers()[1] or b""
    return np.frombuffer(data, f"<{kind}{width}", len(array), array.offset * width)


def null_mask(array: pa.Array) -> Bools:
    return to_numpy(array.is_null())


def missing_values(array: pa.Array) -> Bools | None:
    """Nulls, NaN and infinities, or None if there are none."""
    nulls = null_mask(array) if array.null_count else None
    if not pa.types.is_floating(array.type) or (finite := np.isfinite(to_numpy(array))).all():
        return nulls
    return ~finite if nulls is None else nulls | ~finite


def with_nulls(array: pa.Array, nulls: Bools) -> pa.Array:
    """Return `array` with nulls wherever `nulls` is set, besides its own."""
    if not nulls.any():
        return array
    valid = ~(nulls | null_mask(array)) if array.null_count else ~nulls
    if array.offset:
        valid = np.concatenate([np.zeros(array.offset, np.bool_), valid])
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def from_offsets(data: Bytes | AnyArray, offsets: Ints) -> pa.Array:
    """A binary array whose element i is `data[offsets[i]:offsets[i + 1]]`."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_lengths(data: Bytes | AnyArray, lengths: Ints) -> pa.Array:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return from_offsets(data, offsets)


def from_rows(matrix: AnyArray) -> pa.Array:
    """A binary array with one element per row of `matrix`, or per value if it is flat."""
    data = np.ascontiguousarray(matrix).reshape(-1).view(np.uint8)
    width = len(data) // max(len(matrix), 1)
    return from_offsets(data, np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(width))


def offsets_of(array: pa.Array) -> Ints:
    """Where each element of a string or binary array starts, then where the last ends."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)


def lengths_of(array: pa.Array) -> Ints:
    offsets = offsets_of(array)
    return offsets[1:] - offsets[:-1]


def data_of(array: pa.Array) -> memoryview:
    """The elements of a string or binary array, back to back."""
    offsets = offsets_of(array)
    return memoryview(array.buffers()[2] or b"").cast("B")[offsets[0] : offsets[-1]]


def run_starts(values: AnyArray) -> Ints:
    """Index of the first element of every run of equal values."""
    changes = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def ranks_within(groups: Ints) -> Ints:
    """For each element, how many earlier ones are equal to it."""
    order = np.argsort(groups, kind="stable")
    starts = run_starts(groups[order])
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
    return ranks
