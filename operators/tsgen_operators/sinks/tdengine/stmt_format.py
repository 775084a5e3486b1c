"""Rows as binds of a prepared statement."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import Bools, Ints, from_numpy, lengths_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.pieces import join
from tsgen_operators.encode.style import separated
from tsgen_operators.layout import Tables
from tsgen_operators.sinks.tdengine.bind import Bound, Section, entry_blocks, payload
from tsgen_operators.sinks.tdengine.entries import Entries
from tsgen_operators.sinks.tdengine.names import (
    SQL,
    check_table_names,
    column_names,
    name_list,
    quoted,
    quoted_tables,
)
from tsgen_operators.sinks.tdengine.overwrites import RowKeys
from tsgen_operators.sinks.tdengine.session import Parts, Session, Statement
from tsgen_operators.sinks.tdengine.sql_format import SqlEncoder
from tsgen_operators.sinks.tdengine.wire_types import TIMESTAMP
from tsgen_operators.sinks.tdengine.writes import Encoder, Write

MAX_ENTRY_ROWS = 32_767
_MAX_BIND_BYTES = 16 << 20
# With more rows per entry than this, interlace mode gains nothing.
_MOST_INTERLACED_ROWS = 200
# It cuts a name off at 192 bytes, backticks included.
_LONGEST_INTERLACED_NAME = 190


@dataclass(kw_only=True)
class BoundWrite(Write):
    statement: Statement
    payload: Parts
    source: tuple[Chunk, int, bool]
    """For a preview: the chunk, this request's first row in it, and whether tags are bound."""

    def run(self, session: Session) -> int:
        return session.insert_bound(self.statement, self.payload, self.rows)

    def cautious(self) -> Write:
        return replace(self, statement=Statement(self.statement.sql))

    def preview(self) -> Iterable[bytes]:
        chunk, start, with_tags = self.source
        yield self.statement.sql.encode()
        tags = [b" TAGS (", *separated(SQL.tags(chunk.layout)), b")"] if with_tags else []
        values = separated(SQL.values(chunk.layout))
        row = Pattern([b"  ", SQL.table_name(), *tags, b" (", *values, b")"])
        yield from row.render(chunk.slice(start, start + self.rows)).to_pylist()


class StmtEncoder(Encoder):
    """Names are bound in backticks: the server cuts a bare `ev-1` down to `ev`."""

    def encode(self, chunk: Chunk) -> Iterator[Write]:
        check_table_names(chunk.tables, chunk.codes)
        entries = Entries.of(chunk)
        entries = entries.with_longest_request(max(1, _MAX_BIND_BYTES // self.layout.row_bytes))
        if not entries.single_rows and np.diff(entries.bounds).max() > MAX_ENTRY_ROWS:
            entries = entries.with_longest_request(MAX_ENTRY_ROWS)
        chunk = entries.chunk
        columns = [Bound.of(chunk.batch.column(1), TIMESTAMP)]
        for index, column in enumerate(self.layout.columns):
            columns.append(Bound.of(chunk.column(index), column.type, chunk.omitted(index)))
        unbindable = self._unbindable_rows(entries, columns)
        if unbindable is None:
            yield from self._binds(entries, columns)
            return
        for start, stop in chunk.spans():
            request, refused = chunk.slice(start, stop), unbindable[start:stop]
            if not refused.all():
                yield from self.encode(request.take(np.flatnonzero(~refused)))
            if refused.any():
                yield from self._as_sql.encode(request.take(np.flatnonzero(refused)))

    def _unbindable_rows(self, entries: Entries, columns: list[Bound]) -> Bools | None:
        """The server refuses an NCHAR block whose values are all empty, so those go as SQL."""
        starts, refused = entries.bounds[:-1], np.zeros(len(entries.codes), np.bool_)
        for column, bound in zip(self.layout.columns, columns[1:], strict=True):
            if column.type.name == "nchar" and not (lengths := lengths_of(bound.data)).all():
                present = (
                    np.ones(len(lengths), np.bool_) if bound.flags is None else bound.flags == 0
                )
                has_text = np.logical_or.reduceat(lengths > 0, starts)
                refused |= np.logical_or.reduceat(present, starts) & ~has_text
        return np.repeat(refused, np.diff(entries.bounds)) if refused.any() else None

    def _binds(self, entries: Entries, columns: list[Bound]) -> Iterator[Write]:
        chunk, tag_count = entries.chunk, len(self.layout.tags) * self.creates_children
        ends = entries.bounds.searchsorted(chunk.cuts)
        firsts = np.append(0, ends[:-1])
        blocks = Section.of(entry_blocks(columns, entries.bounds))
        names, tags, places = self._table_sections(entries, firsts, ends)
        statement = Statement(self._sql, self._may_interlace(entries))
        keys = RowKeys.of(chunk, entries.ascending)
        runs = zip(
            chunk.spans(), firsts.tolist(), places.tolist(), (ends - firsts).tolist(), strict=True
        )
        for (start, stop), first, place, count in runs:
            own_tags = tags.run(place, count) if tags else None
            parts = payload(
                names.run(place, count), own_tags, blocks.run(first, count), tag_count, len(columns)
            )
            yield BoundWrite(
                rows=stop - start,
                messages=1,
                size=sum(map(len, parts)),
                keys=keys[start:stop],
                statement=statement,
                payload=parts,
                source=(chunk, start, self.creates_children),
            )

    def _table_sections(
        self, entries: Entries, firsts: Ints, ends: Ints
    ) -> tuple[Section, Section | None, Ints]:
        """Names, tags, and where each request's run of them starts."""
        tables, codes = entries.chunk.tables, entries.codes
        names = tables.derived("tdengine bound names", _bound_names)
        key = "tdengine tags", self.layout.tags
        tags = tables.derived(key, self._tag_blocks) if self.creates_children else None

        def sections(pick: Callable[[pa.Array], pa.Array]) -> tuple[Section, Section | None]:
            return Section.of_names(pick(names)), None if tags is None else Section.of(pick(tags))

        # Codes rise within a request, so their ends tell whether it has a run of the tables.
        if (codes[ends - 1] - codes[firsts] == ends - 1 - firsts).all():
            of_all = tables.derived(
                (key, self.creates_children), lambda _: sections(lambda each: each)
            )
            return *of_all, codes[firsts]
        return *sections(lambda each: each.take(from_numpy(codes))), firsts

    def _may_interlace(self, entries: Entries) -> bool:
        """That mode also mishandles repeated timestamps, column lists and the longest names."""
        destination = self.destination
        is_safe = destination.tables_exist and destination.by_position and entries.ascending
        applies = bool(self.layout.tags) and not self.creates_children
        pays = len(entries.chunk) <= _MOST_INTERLACED_ROWS * len(entries.codes)
        longest = entries.chunk.tables.derived("longest name", lambda t: lengths_of(t.names).max())
        return is_safe and applies and pays and bool(longest <= _LONGEST_INTERLACED_NAME)

    def _tag_blocks(self, tables: Tables) -> pa.Array:
        tags = zip(tables.tags, self.layout.tags, strict=True)
        return entry_blocks([Bound.of(v, tag.type) for v, tag in tags], np.arange(len(tables) + 1))

    @cached_property
    def _sql(self) -> str:
        def placeholders(keyword: str, names: list[str]) -> str:
            listed = "" if self.destination.by_position else f" {name_list(names)}"
            return f"{listed} {keyword} ({','.join('?' * len(names))})"

        using = ""
        if self.creates_children:
            tags = placeholders("TAGS", [tag.name for tag in self.layout.tags])
            using = f" USING {quoted(self.layout.name)}{tags}"
        return f"INSERT INTO ?{using}{placeholders('VALUES', column_names(self.layout))}"

    @cached_property
    def _as_sql(self) -> SqlEncoder:
        return SqlEncoder(self.layout, self.destination, self.creates_children)


def _bound_names(tables: Tables) -> pa.Array:
    return join([quoted_tables(tables), b"\0"], len(tables))
