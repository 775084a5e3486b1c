"""Gives codes to tables as they turn up in the data."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Bools, Hashes, Ints, data_of, from_numpy, offsets_of, to_numpy
from tsgen_operators.hashing import mix, spread
from tsgen_operators.layout import Layout, Tables

_PROBE = 16
_NAMES_AT_ONCE = 1 << 16
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Roster:
    """`tables` only grows, and stays the same object while no table is new."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._index = _Index()

    @classmethod
    def empty(cls, layout: Layout) -> "Roster":
        return cls(Tables.empty(layout))

    def find(self, names: pa.Array) -> Ints:
        """Each name's code, or -1. The cost follows the names asked for, not the tables known."""
        if len(names) > _PROBE:
            # Most data goes round its tables in one order, which only needs confirming.
            first = self._look_up(names[:_PROBE])
            if first[0] >= 0 and (first == self._round_from(first[0], _PROBE)).all():
                codes = self._round_from(first[0], len(names))
                if len(others := np.flatnonzero(self._differ(codes, names))):
                    codes[others] = self._look_up(names.take(from_numpy(others)))
                return codes
        return self._look_up(names)

    def enrol(self, names: pa.Array, tags_at: Callable[[Ints], Sequence[pa.Array]]) -> Ints:
        """Each name's code. `tags_at` gets the row at which each new table first appears."""
        codes = self.find(names)
        unknown = np.flatnonzero(codes < 0)
        if len(unknown):
            new = pc.dictionary_encode(names.take(from_numpy(unknown)))
            numbers = to_numpy(new.indices)
            first_rows = unknown[np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0]
            codes[unknown] = len(self.tables) + numbers
            self.tables = self.tables.extended(new.dictionary, tags_at(first_rows))
        return codes

    def _round_from(self, code: int, count: int) -> Ints:
        codes = np.arange(code, code + count, dtype=np.int32)
        return codes - codes // len(self.tables) * len(self.tables)

    def _differ(self, codes: Ints, names: pa.Array) -> Bools:
        return to_numpy(pc.not_equal(self.tables.names.take(from_numpy(codes)), names))

    def _look_up(self, names: pa.Array) -> Ints:
        if len(self.tables) <= len(names) // 4:
            return to_numpy(pc.index_in(names, self.tables.names).fill_null(-1)).copy()
        self._index.cover(self.tables.names)
        codes = self._index.find(_hashes(names))
        codes[self._differ(np.maximum(codes, 0), names)] = -1
        return codes


class _Index:
    """From hashes to codes, by linear probing. Arrow would build its table anew for each call."""

    def __init__(self) -> None:
        self._slots = np.zeros(0, np.int32)
        self._hashes = np.zeros(0, np.uint64)
        self._count = 0

    def cover(self, names: pa.Array) -> None:
        """Add the names beyond those that it has."""
        if 2 * len(names) > len(self._slots):
            self._slots = np.full(4 << len(names).bit_length() - 1, -1, np.int32)
            self._hashes = np.resize(self._hashes, len(self._slots) // 2)
            self._insert(0, self._count)
        for start in range(self._count, len(names), _NAMES_AT_ONCE):
            hashes = _hashes(names[start : start + _NAMES_AT_ONCE])
            self._count += len(hashes)
            self._hashes[start : self._count] = hashes
            self._insert(start, self._count)

    def _insert(self, start: int, stop: int) -> None:
        last = len(self._slots) - 1
        codes, places = np.arange(start, stop, dtype=np.int32), self._hashes[start:stop].view("i8")
        while len(codes):
            places = (places + 1) & last
            taken = self._slots.take(places)
            self._slots[places] = np.where(taken < 0, codes, taken)
            # Of those that wanted the same free slot, one got it.
            waiting = np.flatnonzero(self._slots.take(places) != codes)
            codes, places = codes.take(waiting), places.take(waiting)

    def find(self, hashes: Hashes) -> Ints:
        codes, last = np.empty(len(hashes), np.int32), len(self._slots) - 1
        rows, places = np.arange(len(hashes)), hashes.view("i8")
        while len(rows):
            places = (places + 1) & last
            codes[rows] = found = self._slots.take(places)
            waiting = np.flatnonzero((found >= 0) & (self._hashes.take(found) != hashes))
            rows, places, hashes = rows.take(waiting), places.take(waiting), hashes.take(waiting)
        return codes


def _hashes(names: pa.Array) -> Hashes:
    """Takes eight bytes at a time, where `hash_texts`, whose results are stored, takes one."""
    data, offsets = b"".join([data_of(names), bytes(8)]), offsets_of(names).astype(np.intp)
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    starts, left = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = spread(left)
    rows: Ints | slice = slice(None)
    while len(starts):
        words = word_at[starts] & _FIRST_BYTES.take(left, mode="clip")
        hashes[rows] = mix(hashes[rows] ^ words)
        starts, left = starts + 8, left - 8
        if left.min() <= 0:
            longer = np.flatnonzero(left > 0)
            rows = longer if isinstance(rows, slice) else rows[longer]
            starts, left = starts[longer], left[longer]
    return hashes
