"""The generator as a dataset."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import AnyArray, Floats, Ints, from_numpy
from tsgen_operators.chunk import Chunk, Distinct, Repeat, omit_mark, rows_per_chunk
from tsgen_operators.dataset import Dataset, Feed, Lane
from tsgen_operators.generate.column import Generated, Scope
from tsgen_operators.generate.grid import Grid, Walk
from tsgen_operators.hashing import key_of
from tsgen_operators.layout import Layout, Precision, Tables, rescale

_PACED_CHUNK_ROWS = 4096
_RECENT_BLOCKS = 3
_TAG_BYTES_AT_ONCE = 1 << 20
_CELLS_AT_ONCE = 1 << 15

_Block = tuple[Distinct, dict[int, float]]
"""Rows, and the `_last` of each column after them."""


@dataclass(frozen=True)
class Timeline:
    """Row k of every table is at `start + k * step`, in `precision`."""

    start: int
    step: int = 1
    precision: Precision = "ms"

    def at(self, rows: Any, precision: Precision) -> Any:
        return rescale(self.start + rows * self.step, self.precision, precision)


def with_generated_tags(tables: Tables, tags: Sequence[Generated], name: str, seed: int) -> Tables:
    """Give each table its tags, which are the same in every step of a run."""

    def values_of(tag: Generated) -> pa.Array:
        key, parts, last = key_of(seed, name, tag.field.name), [], np.zeros(1)
        at_once = max(1, _TAG_BYTES_AT_ONCE // tag.field.type.width)
        for first in range(0, max(len(tables), 1), at_once):
            width = min(at_once, len(tables) - first)
            grid = Grid(tables, first, width, first_row=0, rounds=1, turn=1, of_tags=True)
            last = np.full(max(width, 1), last[-1])
            parts.append(tag.make(grid, key, last)[0])
        return pa.concat_arrays(parts)

    return Tables(tables.names, [values_of(tag) for tag in tags])


class Generator(Dataset):
    """Rows for a fixed list of tables. Each lane has a contiguous run of the tables.

    `layout` lists the fields of `columns`, and `tables` holds the values of its tags.
    `rows_per_table` is None for an endless run. With `reuse`, random values depend on the row
    but not on the table. `batches_ahead` caps the batches in a chunk.
    """

    def __init__(
        self,
        layout: Layout,
        tables: Tables,
        columns: Sequence[Generated],
        timeline: Timeline,
        *,
        seed: int,
        rows_per_table: int | None,
        rows_per_batch: int = 10_000,
        interlace: int = 0,
        reuse: bool = False,
        batches_ahead: int | None = None,
    ) -> None:
        self.layout = layout
        self.columns = columns
        self.timeline = timeline
        self.rows_per_table = rows_per_table
        self.rows_per_batch = rows_per_batch
        self.turn = interlace or rows_per_table or rows_per_batch
        self.alike: dict[Scope, list[range]] = {"row": [], "table": [], "cell": []}
        """The columns of each scope, in runs with the same recipe."""
        for _, run in groupby(range(len(columns)), lambda index: columns[index].recipe):
            first, *others = run
            self.alike[columns[first].scope(reuse)].append(range(first, first + 1 + len(others)))
        self.recent_rows: dict[tuple[int, int], _Block] = {}
        """Values of the columns that all tables share, by first row and count, for other lanes."""
        self.batches_ahead = batches_ahead
        self.keys = np.array(
            [key_of(seed, layout.name, column.field.name) for column in columns], np.uint64
        )
        self._tables = tables
        self._seed = seed
        self._reuse = reuse

    def only(self, names: Container[str]) -> "Generator":
        """The same rows in the same batches, without the other columns."""
        columns = [column for column in self.columns if column.field.name in names]
        return Generator(
            replace(self.layout, columns=tuple(column.field for column in columns)),
            self._tables,
            columns,
            self.timeline,
            seed=self._seed,
            rows_per_table=self.rows_per_table,
            rows_per_batch=rows_per_chunk(self.layout, self.rows_per_batch, lanes=1)[0],
            interlace=self.turn,
            reuse=self._reuse,
            batches_ahead=self.batches_ahead,
        )

    def lane_count(self, writers: int) -> int:
        return min(writers, len(self._tables))

    def writers_per_lane(self, writers: int) -> int:
        return 1

    def _table_range(self, lane: Lane) -> tuple[int, int]:
        size, extra = divmod(len(self._tables), lane.count)
        start = lane.index * size + min(lane.index, extra)
        return start, start + size + (lane.index < extra)

    def ordinals(self, lane: Lane, rows: Ints) -> Ints:
        start, stop = self._table_range(lane)
        rounds, places = np.divmod(rows, stop - start)
        ordinals: Ints = rounds * len(self._tables) + places * lane.count + lane.index
        return ordinals

    def tables(self) -> Tables:
        return self._tables

    def lane_tables(self, lane: Lane) -> Tables:
        return self._tables.slice(*self._table_range(lane))

    def row_count(self) -> int | None:
        return self.rows_per_table and self.rows_per_table * len(self._tables)

    def time_range(self) -> tuple[int, int | None]:
        precision, rows = self.layout.precision, self.rows_per_table
        return self.timeline.at(0, precision), rows and self.timeline.at(rows - 1, precision)

    def feed(self, lane: Lane, position: Any = None) -> Feed:
        tables = self.lane_tables(lane)
        rows_per_batch, chunk_rows = rows_per_chunk(
            self.layout, self.rows_per_batch, lane.count, as_text=lane.as_text
        )
        if lane.paced:
            chunk_rows = min(chunk_rows, _PACED_CHUNK_ROWS)
        if self.batches_ahead:
            chunk_rows = min(chunk_rows, self.batches_ahead * rows_per_batch)
        walk = Walk(tables, self.rows_per_table, self.turn, rows_per_batch, chunk_rows)
        return _GeneratorFeed(self, walk, position)


class _GeneratorFeed(Feed):
    def __init__(self, generator: Generator, walk: Walk, position: Any) -> None:
        self._generator = generator
        self._walk = walk
        self._rows_done: int = position["rows"] if position else 0
        self._arrow_types = {column.type.arrow for column in generator.layout.columns}
        self._unused_last = np.zeros(len(walk.tables))
        self._lasts: dict[str, Floats] = {
            column.field.name: np.zeros(len(walk.tables))
            for column in generator.columns
            if column.values.uses_last
        }
        for name, saved in (position["last"] if position else {}).items():
            self._lasts[name] = np.frombuffer(saved, "<f8").copy()

    def position(self) -> Any:
        lasts = {name: last.tobytes() for name, last in self._lasts.items()}
        return {"rows": self._rows_done, "last": lasts}

    def read(self) -> list[Chunk]:
        step = self._walk.grid_at(self._rows_done)
        if step is None:
            raise StopIteration
        grid, cuts = step
        generator, codes = self._generator, grid.fill(grid.codes)
        arrays, marks = self._make("cell", grid)
        repeats = []
        if generator.alike["row"]:
            shared = self._shared_rows(grid)
            repeats.append(Repeat(shared, grid.fill(grid.places)))
            arrays |= {
                n: grid.expand(shared.chunk.column(n), repeats[-1].places) for n in shared.columns
            }
            marks |= {name: mark[repeats[-1].places] for name, mark in shared.chunk.marks.items()}
        if generator.alike["table"]:
            constants = self._table_constants
            repeats.append(Repeat(constants, codes))
            arrays |= {
                n: constants.chunk.column(n).take(from_numpy(codes)) for n in constants.columns
            }
        layout = generator.layout
        times = grid.fill(generator.timeline.at(grid.rows, layout.precision))
        columns = [arrays[index] for index in range(len(layout.columns))]
        self._rows_done += len(grid)
        return [
            Chunk.build(layout, grid.tables, codes, times, columns, cuts, marks).repeating(repeats)
        ]

    def _last_of(self, index: int, grid: Grid) -> Floats:
        last = self._lasts.get(self._generator.columns[index].field.name, self._unused_last)
        return last[grid.first_table : grid.first_table + grid.width]

    def _make(self, scope: Scope, grid: Grid) -> tuple[dict[int, pa.Array], dict[str, AnyArray]]:
        arrays: dict[int, pa.Array] = {}
        generator, marks = self._generator, {}
        size, at_once = len(grid), max(1, _CELLS_AT_ONCE // len(grid))
        for alike in generator.alike[scope]:
            for first in alike[::at_once]:
                indices = range(first, min(first + at_once, alike.stop))
                keys = generator.keys[first] if len(indices) == 1 else generator.keys[indices]
                values, omitted = generator.columns[first].make(
                    grid, keys, self._last_of(first, grid)
                )
                arrays |= {n: values.slice((n - first) * size, size) for n in indices}
                if omitted is not None:
                    marks[omit_mark(first)] = omitted
        return arrays, marks

    def _distinct(self, scope: Scope, grid: Grid) -> Distinct:
        layout, (arrays, marks) = self._generator.layout, self._make(scope, grid)
        # Only the columns of this scope are ever read.
        unused = {kind: pa.nulls(len(grid), kind) for kind in self._arrow_types}
        columns = [arrays.get(n, unused[c.type.arrow]) for n, c in enumerate(layout.columns)]
        codes = grid.fill(grid.codes)
        chunk = Chunk.build(layout, grid.tables, codes, codes, columns, marks=marks)
        return Distinct(chunk, frozenset(arrays))

    @cached_property
    def _table_constants(self) -> Distinct:
        tables = self._walk.tables
        return self._distinct("table", Grid(tables, 0, len(tables), first_row=0, rounds=1, turn=1))

    def _shared_rows(self, grid: Grid) -> Distinct:
        generator, one = self._generator, grid.one_table
        recent, key = generator.recent_rows, (grid.first_row, len(one))
        if (block := recent.get(key)) is None:
            distinct = self._distinct("row", one)
            carried = (n for n in distinct.columns if generator.columns[n].values.uses_last)
            block = distinct, {n: float(self._last_of(n, one)[0]) for n in carried}
            # Replaced whole, since lanes on other threads may be reading it.
            generator.recent_rows = dict([*recent.items(), (key, block)][-_RECENT_BLOCKS:])
        for index, last in block[1].items():
            self._last_of(index, grid)[:] = last
        return block[0]
