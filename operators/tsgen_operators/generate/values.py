"""The ways of choosing a column's values, other than Lua."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    Floats,
    Hashes,
    Ints,
    from_lengths,
    from_numpy,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import join, scalar
from tsgen_operators.generate.grid import Grid, Keys
from tsgen_operators.hashing import below, mix, spread, unit_floats


class Values(ABC):
    """Makes one column's values for any grid."""

    random = True
    """Whether tables differ from each other, when they do not reuse data."""
    uses_table = False
    """Whether tables differ from each other even then."""
    uses_row = True
    uses_last = False
    """Whether `make` reads and updates `last`."""
    takes_several_keys = False
    """Whether `make` can give the values of several columns, one after the other."""

    @abstractmethod
    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        """`key` stands for seed and column. `last` has one number per table of the grid."""


class BadValueError(ValueError):
    def __init__(self, cell: int, cause: str) -> None:
        super().__init__(cause)
        self.cell = cell


def decimals(units: Ints, kind: ColumnType) -> pa.Array:
    """Decimals from counts of their last digit."""
    words = np.column_stack([units, units >> 63]).astype(np.int64, copy=False)
    return pa.Array.from_buffers(kind.arrow, len(units), [None, pa.py_buffer(words)])


@dataclass(frozen=True)
class Between(Values):
    """Numbers with `low <= x < high`. A normal distribution has six deviations between them."""

    kind: ColumnType
    low: int | float | Decimal
    high: int | float | Decimal
    distribution: Literal["uniform", "normal"] = "uniform"
    takes_several_keys = True

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        hashes = grid.hashes(key)
        if self.kind.kind == "float":
            return from_numpy(self._floats(hashes))
        low, high = (int(Decimal(end).scaleb(self.kind.scale)) for end in (self.low, self.high))
        if self.distribution == "normal":
            steps = (self._fractions(hashes) * float(high - low)).astype(np.uint64)
            np.minimum(steps, np.uint64(high - low - 1), out=steps)
        else:
            steps = below(hashes, high - low)
        steps += np.uint64(low % (1 << 64))
        if self.kind.kind == "decimal":
            return decimals(steps.view(np.int64), self.kind)
        return from_numpy(steps.astype(self.kind.dtype))

    def _fractions(self, hashes: Hashes) -> Floats:
        uniform = unit_floats(hashes)
        if self.distribution == "uniform":
            return uniform
        angles = 2 * np.pi * unit_floats(mix(hashes))
        bell = 0.5 + np.sqrt(-2 * np.log1p(-uniform)) * np.cos(angles) / 6
        return np.where((bell >= 0) & (bell < 1), bell, uniform)

    def _floats(self, hashes: Hashes) -> Floats:
        low, high = float(self.low), float(self.high)
        doubles = self._fractions(hashes)
        doubles *= high / 2 - low / 2
        doubles += low / 2
        doubles *= 2  # halved, so that the widest range does not overflow
        floats: Floats = doubles.astype(self.kind.dtype, copy=False)
        # Rounding may have reached the upper bound.
        width = floats.dtype.type
        np.minimum(floats, max(width(low), np.nextafter(width(high), width(low))), out=floats)
        return floats


class Pick(Values):
    """One of the given values, each as likely as the others."""

    takes_several_keys = True

    def __init__(self, kind: ColumnType, choices: Sequence[Any]) -> None:
        self._choices = pa.array(choices, kind.arrow)
        self.random = len(choices) > 1

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        return self._choices.take(from_numpy(below(grid.hashes(key), len(self._choices))))


@dataclass(frozen=True)
class Order(Values):
    """Counts from `low` up to `high - 1`, and starts again."""

    kind: ColumnType
    low: int
    high: int
    random = False

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        steps = (grid.counters % min(self.high - self.low, (1 << 63) - 1)).astype(np.uint64)
        steps += np.uint64(self.low % (1 << 64))
        return from_numpy(grid.fill(steps.astype(self.kind.dtype)))


LETTERS = "abcdefghijklmnopqrstuvwxyz"
CHINESE = "".join(map(chr, range(0x4E00, 0x9FA6)))
# The steps for this many stay within the processor's cache.
_CHARACTERS_AT_ONCE = 1 << 17


class RandomText(Values):
    """Strings of `shortest` to `longest` characters from an alphabet."""

    def __init__(self, kind: ColumnType, alphabet: str, shortest: int, longest: int) -> None:
        self._kind = kind
        self._shortest = shortest
        self._longest = longest
        points = np.frombuffer(alphabet.encode("utf-32-le"), np.uint32)
        data = np.frombuffer(alphabet.encode(), np.uint8)
        widths = 1 + (points >= 0x80).astype(np.int32) + (points >= 0x800) + (points >= 0x10000)
        self._alphabet = from_lengths(data, widths)
        self._width = int(widths[0]) if widths.min() == widths.max() else 0
        self._characters = data.view(f"V{self._width}") if self._width > 1 else data
        self._is_range = self._width == 1 and bool((np.diff(points) == 1).all())

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        hashes, at_once = grid.hashes(key), max(1, _CHARACTERS_AT_ONCE // max(self._longest, 1))
        parts = [self._texts(hashes[n : n + at_once]) for n in range(0, len(hashes) or 1, at_once)]
        return pa.concat_arrays(parts).view(self._kind.arrow)

    def _texts(self, hashes: Hashes) -> pa.Array:
        # Each further hash of a cell gives four characters.
        words = mix(hashes[:, None] + spread(np.arange(1, -(-self._longest // 4) + 1)))
        draws = words.view(np.uint16)[:, : self._longest]
        lengths = np.full(len(hashes), self._longest, np.int32)
        if self._shortest < self._longest:
            lengths = below(hashes, self._longest - self._shortest + 1).astype(np.int32)
            lengths += self._shortest
            draws = draws[np.arange(self._longest, dtype=np.int32) < lengths[:, None]]
        picks = draws.astype(np.uint32).reshape(-1)
        picks *= np.uint32(len(self._alphabet))
        picks >>= np.uint32(16)
        return self._spell(picks, lengths)

    def _spell(self, picks: Ints, lengths: Ints) -> pa.Array:
        if self._is_range:
            return from_lengths(picks.astype(np.uint8) + self._characters[0], lengths)
        if self._width:
            return from_lengths(self._characters.take(picks).view(np.uint8), lengths * self._width)
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        words = pa.ListArray.from_arrays(
            from_numpy(offsets), self._alphabet.take(from_numpy(picks))
        )
        return pc.binary_join(words, scalar(b""))


class RandomPoint(Values):
    """A longitude and latitude, as well-known text."""

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        hashes = grid.hashes(key)
        longitudes = text.plain(from_numpy(np.round(unit_floats(hashes) * 360 - 180, 3)))
        latitudes = text.plain(from_numpy(np.round(unit_floats(mix(hashes)) * 180 - 90, 3)))
        pieces = [b"POINT (", longitudes, b" ", latitudes, b")"]
        return join(pieces, len(grid)).view(pa.string())


class RandomJson(Values):
    """An object with one number in it."""

    def make(self, grid: Grid, key: Keys, last: Floats) -> pa.Array:
        numbers = text.plain(from_numpy(below(grid.hashes(key), 65536)))
        return join([b'{"value":', numbers, b"}"], len(grid)).view(pa.string())
