"""The shape of a row's text: constants, per-table text and per-row text, in sequence."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from tsgen_operators.chunk import Chunk, Repeat
from tsgen_operators.encode.numbers import Number, NumberRun, with_runs
from tsgen_operators.encode.pieces import Picks, Piece, join
from tsgen_operators.layout import Tables


@dataclass(frozen=True, eq=False)
class PerTable:
    """Text that depends on the table alone. It is made once and kept with the `Tables`."""

    pieces: Callable[[Tables], list[Piece]]

    def of(self, tables: Tables) -> pa.Array:
        return tables.derived(self, lambda _: join(self.pieces(tables), len(tables)))


@dataclass(frozen=True)
class PerRow:
    pieces: Callable[[Chunk], list[Piece]]
    column: int | None = None
    """The one column that it reads, if so."""


Part = bytes | PerTable | PerRow | Number

_Group = tuple[int | None, list[Part | NumberRun]]
"""Consecutive parts, and the repeat that covers all of their columns, if one does."""


class Pattern:
    """Renders each row with one join, of as few pieces as the parts allow."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = _merge_fixed_parts([part for part in parts if part != b""])
        self._groupings: dict[tuple[frozenset[int], ...], list[_Group]] = {}

    @property
    def per_table(self) -> bool:
        """Whether all rows of a table have the same text."""
        return all(isinstance(part, bytes | PerTable) for part in self._parts)

    def render_tables(self, tables: Tables) -> pa.Array:
        """One text per table, for a pattern that is `per_table`."""
        part = self._parts[0] if self._parts else b""
        if isinstance(part, PerTable):
            return part.of(tables)
        return tables.derived(self, lambda _: join([part], len(tables)))

    def pieces(self, chunk: Chunk) -> list[Piece]:
        covers = tuple(repeat.distinct.columns for repeat in chunk.repeats)
        if covers not in self._groupings:
            self._groupings[covers] = _grouped(self._parts, covers)
        pieces: list[Piece] = []
        for index, (cover, parts) in enumerate(self._groupings[covers]):
            if cover is None:
                pieces += _pieces(parts, chunk)
            else:
                pieces.append(_repeated((self, covers, index), parts, chunk.repeats[cover]))
        return pieces

    def render(self, chunk: Chunk) -> pa.Array:
        return join(self.pieces(chunk), len(chunk))


def _pieces(parts: Sequence[Part | NumberRun], chunk: Chunk) -> list[Piece]:
    pieces: list[Piece] = []
    queue = deque(parts)
    while queue:
        part = queue.popleft()
        if isinstance(part, bytes):
            pieces.append(part)
        elif isinstance(part, PerTable):
            pieces.append(Picks(part.of(chunk.tables), chunk.codes))
        elif isinstance(part, PerRow | NumberRun):
            pieces += part.pieces(chunk)
        else:
            before = pieces[-1] if pieces and isinstance(pieces[-1], bytes) else b""
            after = queue[0] if queue and isinstance(queue[0], bytes) else b""
            if (texts := part.looked_up(chunk, before, after)) is None:
                pieces += part.pieces(chunk)
                continue
            pieces[len(pieces) - bool(before) :] = [texts]
            if after:
                queue.popleft()
    return pieces


def _repeated(key: Hashable, parts: Sequence[Part | NumberRun], repeat: Repeat) -> Picks:
    texts, rows = repeat.distinct.texts, repeat.distinct.chunk
    if key not in texts:
        texts[key] = join(_pieces(parts, rows), len(rows))
    return Picks(texts[key], repeat.places)


def _grouped(parts: list[Part], covers: tuple[frozenset[int], ...]) -> list[_Group]:
    """A constant goes with a neighbour that repeats, since it then costs nothing."""

    def cover_of(part: Part) -> int | None:
        column = part.column if isinstance(part, PerRow | Number) else None
        return next((index for index, cover in enumerate(covers) if column in cover), None)

    found = [None, *map(cover_of, parts), None]
    chosen = [
        next((each for each in found[index : index + 3] if each is not None), None)
        if isinstance(part, bytes)
        else found[index + 1]
        for index, part in enumerate(parts)
    ]
    pairs = groupby(zip(chosen, parts, strict=True), lambda pair: pair[0])
    return [(cover, with_runs([part for _, part in group])) for cover, group in pairs]


def _merge_fixed_parts(parts: list[Part]) -> list[Part]:
    merged: list[Part] = []
    for fixed, group in groupby(parts, lambda part: isinstance(part, bytes | PerTable)):
        run = list(group)
        constants = [part for part in run if isinstance(part, bytes)]
        if not fixed:
            merged += run
        elif len(constants) == len(run):
            merged.append(b"".join(constants))
        else:
            merged.append(_as_one_per_table(run))
    return merged


def _as_one_per_table(run: list[Part]) -> PerTable:
    def pieces(tables: Tables) -> list[Piece]:
        return [
            piece
            for part in run
            for piece in (part.pieces(tables) if isinstance(part, PerTable) else [part])
        ]

    return PerTable(pieces)
