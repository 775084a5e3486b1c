"""Rows of bytes, put together from constants, columns and picks."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import (
    Bools,
    Ints,
    from_lengths,
    from_numpy,
    null_mask,
    offsets_of,
    with_nulls,
)

# Reading from thousands of arrays in turn would miss the cache at every value.
_PIECES_AT_ONCE = 32
_ROWS_AT_ONCE = 1 << 16
_BINARY = pa.binary()


@dataclass(frozen=True)
class Picks:
    """For each row, one of `texts`. Unlike `texts.take(places)`, it copies nothing."""

    texts: pa.Array
    places: Ints

    def array(self) -> pa.Array:
        return self.texts.take(from_numpy(self.places))


Piece: TypeAlias = bytes | pa.Array | Picks


@lru_cache(maxsize=1 << 14)
def constants(*texts: bytes) -> pa.Array:
    return from_lengths(b"".join(texts), np.array([len(text) for text in texts]))


def scalar(text: bytes) -> pa.Scalar:
    return constants(text)[0]


def join(pieces: list[Piece], rows: int) -> pa.Array:
    """Concatenate pieces, row by row, into a binary array. A null piece makes its row null."""
    merged: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, bytes) and merged and isinstance(merged[-1], bytes):
            merged[-1] += piece
        elif not isinstance(piece, bytes) or piece:
            merged.append(piece)
    if len(merged) == 1 and not isinstance(merged[0], bytes):
        return merged[0].array() if isinstance(merged[0], Picks) else merged[0]
    if len(merged) > 2 * _PIECES_AT_ONCE:
        starts = range(0, len(merged), _PIECES_AT_ONCE)
        return join([join(merged[n : n + _PIECES_AT_ONCE], rows) for n in starts], rows)
    if rows > _ROWS_AT_ONCE:
        spans = ((n, min(n + _ROWS_AT_ONCE, rows)) for n in range(0, rows, _ROWS_AT_ONCE))
        blocks = [join([_rows_of(piece, a, b) for piece in merged], b - a) for a, b in spans]
        return pa.concat_arrays(blocks)
    return _interleaved([_as_picks(piece, rows) for piece in merged or [b""]], rows)


def _rows_of(piece: Piece, start: int, stop: int) -> Piece:
    if isinstance(piece, Picks):
        return Picks(piece.texts, piece.places[start:stop])
    return piece if isinstance(piece, bytes) else piece[start:stop]


def _as_picks(piece: Piece, rows: int) -> Picks:
    if isinstance(piece, bytes):
        return Picks(constants(piece), np.zeros(1, np.int32))
    if isinstance(piece, Picks):
        if len(piece.texts) <= 4 * rows and not piece.texts.null_count:
            return piece
        piece = piece.array()
    return Picks(piece, np.arange(rows, dtype=np.int32))


def _interleaved(pieces: list[Picks], rows: int) -> pa.Array:
    """One `take` lays all pieces out in order, three times as fast as Arrow's own join."""
    order, first = np.empty((rows, len(pieces)), np.int32), 0
    for index, piece in enumerate(pieces):
        np.add(piece.places, np.int32(first), out=order[:, index], casting="unsafe")
        first += len(piece.texts)
    texts = pa.concat_arrays([_without_nulls(piece.texts) for piece in pieces])
    joined = in_groups(Picks(texts, order.reshape(-1)).array(), len(pieces))
    nulls = [null_mask(piece.texts) for piece in pieces if piece.texts.null_count]
    return with_nulls(joined, np.any(nulls, axis=0)) if nulls else joined


def _without_nulls(texts: pa.Array) -> pa.Array:
    if not texts.null_count and texts.type == _BINARY:
        return texts
    buffers = [None, *texts.buffers()[1:]]
    return pa.Array.from_buffers(pa.binary(), len(texts), buffers, offset=texts.offset)


def in_groups(texts: pa.Array, size: int) -> pa.Array:
    """Every `size` consecutive texts as one."""
    offsets = pa.py_buffer(np.ascontiguousarray(offsets_of(texts)[::size]))
    return pa.Array.from_buffers(
        pa.binary(), len(texts) // size, [None, offsets, texts.buffers()[2]]
    )


def replaced(piece: Piece, rows: Bools, text: bytes) -> Picks:
    """The piece with `text` in the given rows, which must include any nulls."""
    picks = _as_picks(piece, len(rows))
    texts = pa.concat_arrays([constants(text), _without_nulls(picks.texts)])
    return Picks(texts, (picks.places + 1) * ~rows)


def or_else(texts: pa.Array, fallback: bytes) -> pa.Array:
    return replaced(texts, null_mask(texts), fallback).array() if texts.null_count else texts


def replaced_all(pieces: list[Piece], rows: Bools, text: bytes = b"") -> list[Piece]:
    """In the given rows, the pieces together make just `text`."""
    first, *others = [piece for piece in pieces if not isinstance(piece, bytes) or piece]
    return [replaced(first, rows, text), *(replaced(piece, rows, b"") for piece in others)]
