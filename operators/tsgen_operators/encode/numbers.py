"""The parts of a pattern that are numbers: one column, or many alike in a row."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import from_numpy, to_numpy
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import Picks, Piece, constants, in_groups, join

T = TypeVar("T")

_LOOK_UP_ROWS = 4096
_SHORTEST_RUN = 16
_CELLS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Number:
    """The numbers at `position` in the batch, with `null` for a missing one (None keeps nulls)."""

    position: int
    null: bytes | None
    point_zero: bool = False
    kind: pa.DataType | None = None

    @property
    def column(self) -> int:
        return self.position - 2

    def of(self, values: pa.Array) -> Piece:
        return text.number_piece(values, self.null, point_zero=self.point_zero)

    def pieces(self, chunk: Chunk) -> list[Piece]:
        return [self.of(chunk.batch.column(self.position))]

    def looked_up(self, chunk: Chunk, before: bytes, after: bytes) -> Picks | None:
        """Integers within a narrow range are formatted once each, along with the text around."""
        values = chunk.batch.column(self.position)
        if len(values) < _LOOK_UP_ROWS or values.null_count or pa.types.is_floating(values.type):
            return None
        numbers = to_numpy(values)
        low, high = int(numbers.min()), int(numbers.max())
        if high - low > len(values) // 8:
            return None
        every = from_numpy(np.arange(low, high + 1, dtype=numbers.dtype))
        # Unsigned, since the difference may not fit the signed type.
        places = (numbers - numbers.dtype.type(low)).view(f"u{numbers.itemsize}")
        return Picks(join([before, self.of(every), after], len(every)), places.astype(np.int32))


@dataclass(frozen=True)
class NumberRun:
    """Neighbouring columns of one type, each followed by a constant.

    A wide chunk has few rows, so its cells are formatted as one long column, row after row.
    """

    first: Number
    endings: tuple[bytes, ...]

    def pieces(self, chunk: Chunk) -> list[Piece]:
        rows, width = len(chunk), len(self.endings)
        columns = chunk.batch.columns[self.first.position :][:width]
        # An encoder may have widened a column.
        if not rows or len({column.type.id for column in columns}) > 1:
            pairs = zip(map(self.first.of, columns), self.endings, strict=True)
            return [piece for pair in pairs for piece in pair]
        values, at_once = pa.concat_arrays(columns), max(1, min(_CELLS_AT_ONCE // width, rows))
        own_rows, own_columns = np.divmod(np.arange(at_once * width, dtype=np.int32), width)
        by_row, endings, blocks = own_columns * rows + own_rows, constants(*self.endings), []
        for start in range(0, rows, at_once):
            cells = min(at_once, rows - start) * width
            numbers = self.first.of(values.take(from_numpy(by_row[:cells] + start)))
            blocks.append(
                in_groups(join([numbers, Picks(endings, own_columns[:cells])], cells), width)
            )
        return [pa.concat_arrays(blocks)]


def with_runs(parts: list[T]) -> list[T | NumberRun]:
    found: list[T | NumberRun] = []
    start = 0
    while start < len(parts):
        run = _run_at(parts, start)
        found.append(run or parts[start])
        start += 2 * len(run.endings) if run else 1
    return found


def _run_at(parts: list[T], start: int) -> NumberRun | None:
    first = parts[start]
    if not isinstance(first, Number) or first.null is None:
        return None
    endings: list[bytes] = []
    for number, ending in zip(parts[start::2], parts[start + 1 :: 2], strict=False):
        follows = number == replace(first, position=first.position + len(endings))
        if not follows or not isinstance(ending, bytes):
            break
        endings.append(ending)
    return NumberRun(first, tuple(endings)) if len(endings) >= _SHORTEST_RUN else None
