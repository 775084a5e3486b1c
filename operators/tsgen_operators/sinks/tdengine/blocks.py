"""Reads the blocks in which query results arrive.

header (28 bytes) | per column: type, width | per column: data length | each column:
    fixed width      a null bitmap, most significant bit first; the values
    variable length  an offset per row, -1 for null; the values, each after a u16 length
"""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    AnyArray,
    Bools,
    Ints,
    data_of,
    from_numpy,
    from_offsets,
    offsets_of,
    with_nulls,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.errors import TargetError
from tsgen_operators.sinks.tdengine.wire_types import DECIMAL64, TYPE_CODES

_HEADER_BYTES = 28
_TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()} | {DECIMAL64: "decimal"}
_VARIABLE = ("varchar", "nchar", "json", "varbinary", "geometry")


def block_size(header: bytes) -> int:
    return int(struct.unpack_from("<i", header, 4)[0])


def decode_block(block: memoryview) -> list[pa.Array]:
    """Timestamps come as integers, geometries as WKB, and decimals with a scale of 0."""
    _require(len(block) >= _HEADER_BYTES)
    rows, count = struct.unpack_from("<ii", block, 8)
    _require(rows >= 0 and count > 0 and _HEADER_BYTES + 9 * count <= len(block))
    codes = block[_HEADER_BYTES : _HEADER_BYTES + 5 * count : 5]
    sizes = struct.unpack_from(f"<{count}i", block, _HEADER_BYTES + 5 * count)
    rest = np.frombuffer(block, np.uint8, offset=_HEADER_BYTES + 9 * count)
    columns = []
    for code, size in zip(codes, sizes, strict=True):
        if code not in _TYPE_NAMES:
            raise TargetError(f"the result has a column of the unknown type {code}")
        name = _TYPE_NAMES[code]
        index_size = 4 * rows if name in _VARIABLE else (rows + 7) // 8
        _require(0 <= size <= len(rest) - index_size)
        index, data = rest[:index_size], rest[index_size : index_size + size]
        if name in _VARIABLE:
            columns.append(_variable(name, index.view("<i4"), data))
        else:
            columns.append(_fixed(code, np.unpackbits(index, count=rows).view(np.bool_), data))
        rest = rest[index_size + size :]
    return columns


def _require(condition: bool | np.bool_) -> None:
    """Arrow trusts the offsets and lengths that it is given, and would read outside the block."""
    if not condition:
        raise TargetError("the server sent a malformed block of results")


def _fixed(code: int, nulls: Bools, data: AnyArray) -> pa.Array:
    name = _TYPE_NAMES[code]
    kind = pa.decimal128(38) if name == "decimal" else ColumnType(name).arrow
    if not len(data):
        return pa.nulls(len(nulls), kind)
    width = 8 if code == DECIMAL64 else max(kind.bit_width // 8, 1)
    _require(len(data) >= width * len(nulls))
    data = data[: width * len(nulls)].copy()  # aligns it
    if name != "decimal":
        return with_nulls(from_numpy(data.view(ColumnType(name).dtype)), nulls)
    if code == DECIMAL64:
        data = np.stack([data.view("<i8"), data.view("<i8") >> 63], axis=1)
    values = pa.Array.from_buffers(kind, len(nulls), [None, pa.py_buffer(data)])
    return with_nulls(values, nulls)


def _variable(name: str, offsets: Ints, data: AnyArray) -> pa.Array:
    nulls = offsets < 0
    # Rows may share a value, as they do for a tag.
    starts, places = np.unique(offsets[~nulls].astype(np.int64), return_inverse=True)
    _require((starts + 2 <= len(data)).all())
    lengths = data[starts] | data[starts + 1].astype(np.int32) << 8
    bounds = np.stack([starts + 2, starts + 2 + lengths], axis=1).reshape(-1)
    bounds = np.append(bounds, len(data))
    _require((np.diff(bounds) >= 0).all())
    values = from_offsets(data, bounds).take(from_numpy(np.arange(0, 2 * len(starts), 2)))
    if name == "nchar":
        _require(not (lengths % 4).any())
        values = _from_utf32(values)
    if name not in ("varbinary", "geometry"):
        values = _as_text(values)
    indices = np.zeros(len(offsets), np.int64)
    indices[~nulls] = places
    return pc.take(values, with_nulls(from_numpy(indices), nulls))


def _as_text(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        # The server lets other clients store any bytes in a varchar.
        return pa.array([value.decode(errors="replace") for value in values.to_pylist()])


def _from_utf32(values: pa.Array) -> pa.Array:
    text = str(data_of(values), "utf-32-le", "replace").encode()
    is_first_byte = np.frombuffer(text, np.uint8) & 0xC0 != 0x80
    starts = np.append(np.flatnonzero(is_first_byte), len(text))
    return from_offsets(text, starts[offsets_of(values) // 4])
