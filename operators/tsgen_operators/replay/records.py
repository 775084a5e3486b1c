"""A set of files as checked, typed rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Bools, lengths_of, null_mask
from tsgen_operators.errors import DataError
from tsgen_operators.layout import Field, Precision
from tsgen_operators.replay.cells import Converted, convert
from tsgen_operators.replay.dates import day_order_evidence
from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.matching import Match, Selection, Wanted
from tsgen_operators.replay.numerals import find_decimal_mark
from tsgen_operators.replay.reader import Block, Dialect
from tsgen_operators.replay.sheet import Sheet
from tsgen_operators.replay.texts import as_text
from tsgen_operators.replay.times import TimeReader, TimeStyle


@dataclass(frozen=True)
class Source:
    """Files that are read as one, and how to read them."""

    files: tuple[InputFile, ...]
    dialect: Dialect = field(default_factory=Dialect)
    selection: Selection = field(default_factory=Selection)
    times: TimeStyle = field(default_factory=TimeStyle)
    skip_bad_rows: bool = False
    read_now: Callable[[str], int] | None = None

    def __str__(self) -> str:
        more = len(self.files) - 1
        return str(self.files[0]) + f" (and {more} more)" * bool(more)


class Audit:
    """What one pass through the files came across."""

    def __init__(self, on_block: Callable[[], None] | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.first_bad_row: str | None = None
        self.on_block = on_block or (lambda: None)
        """May raise, to abandon a long read."""


class Records:
    """One block's values, and what is wrong with its rows."""

    def __init__(self, block: Block, sheet: Sheet) -> None:
        self._block = block
        self._sheet = sheet
        self._faults: list[tuple[Bools, Callable[[int], str]]] = []
        self._truncated: list[tuple[str, Bools]] = []
        self.good = np.ones(block.rows, np.bool_)
        self.names: pa.Array | None = None
        self.times: pa.Array | None = None
        self.fields: list[pa.Array] = []
        self.tags: dict[str, pa.Array] = {}

    def reject(self, rows: Bools, column: int | None, why: Callable[[int], str]) -> None:
        if (rows := rows & self.good).any():
            label = "" if column is None else f", column {self._sheet.header.label(column)}"
            self._faults.append((rows, lambda row: f"{self._block.place(row)}{label}: {why(row)}"))
            self.good &= ~rows

    def checked(self, converted: Converted, column: int, count_as: str) -> pa.Array:
        if converted.bad is not None:
            self.reject(converted.bad, column, converted.why)
        if converted.truncated is not None:
            self._truncated.append((count_as, converted.truncated))
        return converted.values

    def settle(self, audit: Audit, *, skip: bool) -> None:
        """Raise for the first bad row, or count them all."""
        broken = self._block.broken
        if (broken or self._faults) and not audit.first_bad_row:
            rows, why = min(self._faults, key=lambda fault: fault[0].argmax(), default=(None, str))
            audit.first_bad_row = (
                self._block.first_broken() if rows is None else why(int(rows.argmax()))
            )
            if not skip:
                raise BadRowError(audit.first_bad_row)
        bad = broken + sum(int(rows.sum()) for rows, _ in self._faults)
        audit.counts["bad_rows_skipped"] += bad
        for name, rows in self._truncated:
            audit.counts[name] += int(np.count_nonzero(rows & self.good))


class BadRowError(DataError):
    """A row cannot be read, though the others may."""


class RecordReader:
    """Reads `wanted` from each file of a source. The caller settles the `Records`."""

    def __init__(self, source: Source, wanted: Wanted, precision: Precision) -> None:
        self.source = source
        self._wanted = wanted
        reader = partial(TimeReader, precision=precision, read_now=source.read_now)
        self.times = reader(source.times, find_day_first=lambda: self._day_first)
        self._other_times = reader(
            replace(source.times, epochs_in=precision, format=None),
            find_day_first=lambda: self._day_first,
        )

    def _sheets(self) -> Iterator[Sheet]:
        source = self.source
        for file in source.files:
            if sheet := Sheet.open(file, source.dialect, source.selection, self._wanted):
                yield sheet

    @cached_property
    def match(self) -> Match:
        """That of the first file."""
        for sheet in self._sheets():
            return sheet.match
        raise DataError(f"{self.source} is empty")

    @cached_property
    def _day_first(self) -> bool:
        example = None
        for sheet in self._sheets():
            fields = zip(self._wanted.fields, sheet.match.fields, strict=True)
            columns = [*sheet.match.time, *(i for f, i in fields if f.type.name == "timestamp")]
            for block in sheet.blocks(columns):
                for index in columns:
                    verdict, date = day_order_evidence(as_text(block.cells[index], sheet.dialect))
                    if verdict is not None:
                        return verdict
                    example = example or date
        cause = f"no date shows whether '{example}' has the day or the month first"
        raise DataError(f"{self.source}: {cause}; set `day_first`, or `timestamp_format`")

    def read(self, audit: Audit) -> Iterator[Records]:
        def roles(match: Match) -> tuple[Any, ...]:
            return not match.table, not match.time, list(match.tags)

        for sheet in self._sheets():
            if roles(sheet.match) != roles(self.match):
                what = "the columns for the table's name, the timestamp or the tags"
                raise DataError(f"{sheet.header.file} differs from the first file in {what}")
            dialect = sheet.dialect
            with closing(sheet.blocks(sheet.match.columns)) as blocks:
                for number, block in enumerate(blocks):
                    audit.on_block()
                    if not number and not dialect.decimal_mark:
                        dialect = replace(dialect, decimal_mark=self._decimal_mark(block, sheet))
                    yield self._convert(block, sheet, dialect, audit)

    def _decimal_mark(self, block: Block, sheet: Sheet) -> str | None:
        fields = zip(self._wanted.fields, sheet.match.fields, strict=True)
        columns = [index for f, index in fields if f.type.kind in ("integer", "float", "decimal")]
        return find_decimal_mark((block.cells[index] for index in columns), sheet.dialect)

    def _convert(self, block: Block, sheet: Sheet, dialect: Dialect, audit: Audit) -> Records:
        records, match = Records(block, sheet), sheet.match
        for index in match.require:
            records.good &= ~_empty(block.cells[index], dialect)
        audit.counts["rows_filtered_out"] += block.rows - int(np.count_nonzero(records.good))
        for source, (pattern, unmatched) in sheet.unmatched(block).items():
            records.reject(unmatched, source, partial(_no_match, block.cells[source], pattern))
        if match.table:
            parts = [block.cells[index] for index in match.table]
            records.names = _joined(parts, "_", dialect)
            for old, new in self.source.selection.replace_in_names:
                records.names = pc.replace_substring(records.names, old, new)
            unnamed = null_mask(records.names) | (lengths_of(records.names) == 0)
            records.reject(unnamed, match.table[0], lambda _: "the table's name is empty")
        if match.time:
            times = self.times.read(
                time_cells([block.cells[i] for i in match.time], dialect), dialect
            )
            records.times = records.checked(times, match.time[0], "timestamps_truncated")
            records.reject(null_mask(records.times), match.time[0], lambda _: "the time is empty")

        def values(field: Field, index: int) -> pa.Array:
            try:
                if field.type.name == "timestamp":
                    converted = self._other_times.read(block.cells[index], dialect)
                else:
                    converted = convert(block.cells[index], field.type, dialect)
            except DataError as error:
                place = f"{sheet.header.file}, column {sheet.header.label(index)}"
                raise DataError(f"{place}: {error}") from None
            return records.checked(converted, index, "fractions_truncated")

        records.fields = list(map(values, self._wanted.fields, match.fields))
        tags = [tag for tag in self._wanted.tags if tag.name in match.tags]
        records.tags = {tag.name: values(tag, match.tags[tag.name]) for tag in tags}
        return records


def _no_match(cells: pa.Array, pattern: str, row: int) -> str:
    return f"{str(cells[row].as_py())[:80]!r} does not match `extract`'s {pattern}"


def _empty(cells: pa.Array, dialect: Dialect) -> Bools:
    if cells.type != pa.string():
        return null_mask(cells)
    texts = as_text(cells, dialect)
    empty: Bools = null_mask(texts) | (lengths_of(texts) == 0)
    return empty


def time_cells(columns: Sequence[pa.Array], dialect: Dialect) -> pa.Array:
    return columns[0] if len(columns) == 1 else _joined(columns, " ", dialect)


def _joined(columns: Sequence[pa.Array], separator: str, dialect: Dialect) -> pa.Array:
    texts = [as_text(cells, dialect) for cells in columns]
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, separator)
