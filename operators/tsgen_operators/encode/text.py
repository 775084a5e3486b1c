"""Columns of values as columns of UTF-8 text. Every result is an Arrow binary array."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    AnyArray,
    data_of,
    from_numpy,
    from_offsets,
    missing_values,
    null_mask,
    offsets_of,
    to_numpy,
    with_nulls,
)
from tsgen_operators.encode.pieces import Picks, Piece, constants, join, replaced

_COMMA = ord(",")
_POINT_ZERO = int.from_bytes(b".0", "little")


def escape(texts: pa.Array, replacements: Mapping[bytes, bytes]) -> pa.Array:
    """Replace single bytes, in the mapping's order: put the escape character first."""
    texts = texts.view(pa.binary())
    present = bytes(data_of(texts)).translate(None, _bytes_except(b"".join(replacements)))
    for byte, replacement in replacements.items() if present else ():
        if byte in present:
            texts = pc.replace_substring(texts, byte, replacement)
    return texts


def first_containing(texts: pa.Array, characters: bytes) -> int | None:
    """Index of the first element that holds one of these bytes."""
    data = bytes(data_of(texts))
    if not any(byte in data for byte in characters):
        return None
    pattern = "[" + "".join(f"\\x{byte:02x}" for byte in characters) + "]"
    index: int = pc.index(pc.match_substring_regex(texts, pattern), True).as_py()
    return index if index >= 0 else None


@lru_cache
def _bytes_except(special: bytes) -> bytes:
    return bytes(byte for byte in range(256) if byte not in special)


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)
    )


def number_piece(values: pa.Array, null: bytes | None, *, point_zero: bool = True) -> Piece:
    """The shortest text that reads back at the column's width. NaN and infinity count as null.

    A null becomes `null`, unless that is None.
    """
    if not len(values):
        return pa.nulls(0, pa.binary())
    array, missing = to_numpy(values), missing_values(values)
    digits = _digits(array, drop_point_zero=array.dtype.kind == "f" and not point_zero)
    if missing is None:
        return digits
    return with_nulls(digits.array(), missing) if null is None else replaced(digits, missing, null)


def _digits(numbers: AnyArray, *, drop_point_zero: bool) -> Picks:
    """orjson writes `[1,2,3]` faster than any cast. Every second text is a separator."""
    dump = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    ends = np.append((np.frombuffer(dump, np.uint8) == _COMMA).nonzero()[0], len(dump) - 1)
    offsets = np.empty(2 * len(numbers) + 1, np.int32)
    offsets[0] = 1
    offsets[2::2] = ends + 1
    if drop_point_zero:
        # No float's text is shorter than `0.0`.
        pairs = np.ndarray(len(dump) - 1, "<u2", dump, strides=(1,))
        ends -= 2 * (pairs.take(ends - 2) == _POINT_ZERO)
    offsets[1::2] = ends
    return Picks(from_offsets(dump, offsets), np.arange(0, 2 * len(numbers), 2, dtype=np.int32))


def numbers(values: pa.Array, *, point_zero: bool = True) -> pa.Array:
    return join([number_piece(values, None, point_zero=point_zero)], len(values))


def hex_digits(values: pa.Array) -> pa.Array:
    offsets = offsets_of(values)
    texts = from_offsets(data_of(values).hex().encode(), (offsets - offsets[0]) * 2)
    return with_nulls(texts, null_mask(values))


def _decimals(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string())
    if b"E" in bytes(data_of(texts)):
        # Arrow gives very small decimals an exponent, which few parsers of decimals take.
        texts = pa.array([value if value is None else f"{value:f}" for value in values.to_pylist()])
    return texts.view(pa.binary())


_BOOLS = constants(b"false", b"true")


def plain(values: pa.Array, *, point_zero: bool = False) -> pa.Array:
    """Any column without quotes or escapes; bytes in hexadecimal. Nulls stay null."""
    if is_number(values.type):
        return numbers(values, point_zero=point_zero)
    if pa.types.is_boolean(values.type):
        texts = _BOOLS.take(from_numpy(to_numpy(values).view(np.uint8)))
        return with_nulls(texts, null_mask(values))
    if pa.types.is_decimal(values.type):
        return _decimals(values)
    if pa.types.is_binary(values.type):
        return hex_digits(values)
    return values.view(pa.binary())
