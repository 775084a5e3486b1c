"""Rows as SQL: INSERT INTO `d0` VALUES (...)(...) `d1` VALUES (...)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import (
    Bools,
    Ints,
    data_of,
    lengths_of,
    missing_values,
    offsets_of,
)
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode import text
from tsgen_operators.encode.pattern import Pattern, PerTable
from tsgen_operators.encode.pieces import Picks, Piece, join, replaced_all
from tsgen_operators.encode.splitting import split_spans
from tsgen_operators.encode.style import separated
from tsgen_operators.hashing import mix
from tsgen_operators.layout import Tables
from tsgen_operators.sinks.tdengine.ddl import using_clauses
from tsgen_operators.sinks.tdengine.entries import Entries
from tsgen_operators.sinks.tdengine.names import (
    MAX_SQL_BYTES,
    SQL,
    check_table_names,
    column_names,
    name_list,
    quoted,
    quoted_tables,
)
from tsgen_operators.sinks.tdengine.overwrites import RowKeys
from tsgen_operators.sinks.tdengine.session import Parts, Session
from tsgen_operators.sinks.tdengine.text_values import fit_for_text
from tsgen_operators.sinks.tdengine.writes import Encoder, Write

_INSERT = b"INSERT INTO"


@dataclass(kw_only=True)
class SqlWrite(Write):
    sql: Parts

    def run(self, session: Session) -> int:
        return session.execute(self.sql)

    def preview(self) -> Iterable[bytes]:
        return [b"".join(self.sql)]


class SqlEncoder(Encoder):
    """A row's text is its *opening*, then its values and a closing bracket.

    The first row of an entry opens with the table and `VALUES (`, the others with `(` alone.
    The bracket that closes a row is written with the next one's opening, to save a piece.
    """

    def encode(self, chunk: Chunk) -> Iterator[Write]:
        check_table_names(chunk.tables, chunk.codes)
        chunk = fit_for_text(chunk, with_tags=self.creates_children)
        entries = Entries.of(chunk)
        if not entries.ascending:
            entries = entries.cut_before(_repeats_with_nulls(entries))
        chunk = entries.chunk
        omits = any(chunk.omitted(index) is not None for index in range(len(self.layout.columns)))
        firsts = np.ones(len(chunk), np.bool_) if omits else entries.firsts
        texts = self._rows_with_omissions(chunk) if omits else self._rows(chunk, firsts)
        openings = self._openings.of(chunk.tables)
        longest_opening = chunk.tables.derived((id(self), "longest"), lambda _: _longest(openings))
        room = MAX_SQL_BYTES - len(_INSERT) - longest_opening
        offsets, keys = offsets_of(texts), RowKeys.of(chunk, entries.ascending)
        for start, stop in split_spans(chunk.spans(), offsets, room):
            rows = data_of(texts[start:stop])
            if firsts[start]:
                sql: Parts = [_INSERT, rows[1:], b")"]
            else:
                sql = [_INSERT, openings[int(keys.codes[start])].as_py()[1:], rows[2:], b")"]
            size = sum(map(len, sql))
            yield SqlWrite(rows=stop - start, messages=1, size=size, keys=keys[start:stop], sql=sql)

    def _table_pieces(self, tables: Tables) -> list[Piece]:
        pieces = [b") ", quoted_tables(tables)]
        if self.creates_children:
            by_position = self.destination.by_position
            pieces.append(using_clauses(quoted(self.layout.name), self.layout, tables, by_position))
        return pieces

    @cached_property
    def _tables(self) -> PerTable:
        return PerTable(self._table_pieces)

    @cached_property
    def _openings(self) -> PerTable:
        names = "" if self.destination.by_position else f" {name_list(column_names(self.layout))}"
        return PerTable(lambda tables: [*self._table_pieces(tables), f"{names} VALUES (".encode()])

    @cached_property
    def _values(self) -> Pattern:
        return Pattern(separated(SQL.values(self.layout)))

    def _rows(self, chunk: Chunk, firsts: Bools) -> pa.Array:
        def with_later_opening(tables: Tables) -> pa.Array:
            return pa.concat_arrays([self._openings.of(tables), join([b")("], 1)])

        openings = chunk.tables.derived((id(self), "openings"), with_later_opening)
        choices = np.where(firsts, chunk.codes, np.int32(len(chunk.tables)))
        pieces = [Picks(openings, choices), *self._values.pieces(chunk)]
        return join(pieces, len(chunk))

    def _rows_with_omissions(self, chunk: Chunk) -> pa.Array:
        """SQL has no word for NONE, so each row lists the columns that it sets."""
        names: list[Piece] = [f" ({quoted(self.layout.timestamp)}".encode()]
        values: list[Piece] = [b") VALUES (", text.number_piece(chunk.batch.column(1), None)]
        for index, column in enumerate(self.layout.columns):
            name: list[Piece] = [f",{quoted(column.name)}".encode()]
            value = [b",", *SQL.pieces(chunk.column(index), column.type)]
            omitted = chunk.omitted(index)
            for pieces, own in ((names, name), (values, value)):
                pieces += own if omitted is None else replaced_all(own, omitted)
        tables = Picks(self._tables.of(chunk.tables), chunk.codes)
        return join([tables, *names, *values], len(chunk))


def _longest(texts: pa.Array) -> int:
    return int(lengths_of(texts).max())


def _repeats_with_nulls(entries: Entries) -> Ints:
    """Within one statement, the server would not let their NULLs replace the earlier values."""
    chunk = entries.chunk
    has_null = np.zeros(len(chunk), np.bool_)
    for index in range(len(chunk.layout.columns)):
        if (missing := missing_values(chunk.column(index))) is not None:
            has_null |= missing
    if has_null.any():
        keys = RowKeys.of(chunk, ascending=False).hashes() + mix(
            np.cumsum(entries.firsts, dtype=np.uint64)
        )
        has_null[np.unique(keys, return_index=True)[1]] = False
    return np.flatnonzero(has_null)
