"""Rows as InfluxDB line protocol: `measurement,tag=v field=v,field=v timestamp`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import lengths_of, missing_values, with_nulls
from tsgen_operators.chunk import Chunk
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode import text
from tsgen_operators.encode.numbers import Number
from tsgen_operators.encode.pattern import Part, Pattern, PerRow, PerTable
from tsgen_operators.encode.pieces import Picks, Piece, constants, join, or_else
from tsgen_operators.encode.style import NAME_TYPE, Style
from tsgen_operators.errors import DataError
from tsgen_operators.layout import Layout, Tables

_NAME = Style(null=None, escapes={b",": b"\\,", b" ": b"\\ ", b"=": b"\\="})
_MEASUREMENT = Style(null=None, escapes={b",": b"\\,", b" ": b"\\ "})
_FIELD = Style(null=None, quote=b'"', escapes={b"\\": b"\\\\", b'"': b'\\"'})
_LINE_BREAK = r"[\r\n]"
# Where a backslash has no escape, it shifts the special bytes if it precedes one or comes last.
_BARE_BACKSLASH = r"\\($|[, =])"

_Field = tuple[bytes, Number | PerRow, bytes]


@dataclass(frozen=True)
class Dialect:
    """How a receiver wants a field of each type: the text before and after the value."""

    affixes: Callable[[ColumnType], tuple[bytes, bytes]]
    field_style: Style = _FIELD
    name_style: Style = _NAME
    """For keys and tag values."""


TAOSGEN = Dialect(lambda kind: (b"", b"i" if kind.kind == "integer" else b""))
"""What taosgen sends to Kafka: every integer ends in `i`."""
INFLUXDB = Dialect(
    lambda kind: (b"", b"u") if kind.name.endswith("unsigned") else TAOSGEN.affixes(kind)
)


class LineProtocol:
    """Null fields and null or empty tags are left out.

    The measurement is the child table unless one is given. `table_key` names a leading tag
    that holds the child table.
    """

    def __init__(
        self,
        layout: Layout,
        dialect: Dialect = TAOSGEN,
        *,
        measurement: str | None = None,
        table_key: str = "",
        end: bytes = b"",
    ) -> None:
        if not layout.columns:
            raise ValueError("line protocol needs at least one column besides the timestamp")
        names = [measurement or "m", table_key, *(f.name for f in layout.columns + layout.tags)]
        self._names = dialect.name_style
        self._unwritable = "" if b"\\" in self._names.escapes else f"{_BARE_BACKSLASH}|"
        _check_names(pa.array(names), "a name", self._unwritable)
        if measurement and measurement.startswith("#"):
            raise DataError(f"line protocol would read the measurement {measurement} as a comment")
        self._layout = layout
        self._measurement = measurement
        self._table_key = table_key
        self._fields = [self._field(dialect, index) for index in range(len(layout.columns))]
        series: list[Part] = [PerTable(self._series), b" "]
        time: list[Part] = [b" ", Number(1, b""), end]
        listed = [part for field in self._fields for part in (b",", *field)][1:]
        self._dense = Pattern([*series, *listed, *time])
        self._sparse = Pattern([*series, PerRow(self._present_fields), *time])
        self._text_columns = [n for n, c in enumerate(layout.columns) if c.type.kind == "text"]

    def lines(self, chunk: Chunk) -> tuple[Chunk, pa.Array]:
        """The rows that have a field, and their lines."""
        for index in self._text_columns:
            self._check_field(chunk, index)
        columns = chunk.batch.columns[2:][: len(self._fields)]
        blanks = [blank for blank in map(missing_values, columns) if blank is not None]
        if not blanks:
            return chunk, self._dense.render(chunk)
        if len(blanks) == len(columns) and (empty := np.all(blanks, axis=0)).any():
            chunk = chunk.take(np.flatnonzero(~empty))
        return chunk, self._sparse.render(chunk)

    def _field(self, dialect: Dialect, index: int) -> _Field:
        column = self._layout.columns[index]
        before, after = dialect.affixes(column.type)
        key = self._names.constant(column.name) + b"=" + before
        return key, replace(dialect.field_style, null=b"").column(self._layout, index), after

    def _present_fields(self, chunk: Chunk) -> list[Piece]:
        pieces: list[Piece] = []
        begun = np.zeros(len(chunk), np.bool_)
        for index, (key, value, after) in enumerate(self._fields):
            blank = missing_values(chunk.column(index))
            present = np.ones(len(chunk), np.bool_) if blank is None else ~blank
            keys = Picks(constants(b"", key, b"," + key), present * (begun + np.int32(1)))
            ends = Picks(constants(b"", after), present.astype(np.int32)) if after else b""
            pieces += [keys, *value.pieces(chunk), ends]
            begun |= present
        return pieces

    def _check_field(self, chunk: Chunk, index: int) -> None:
        row = text.first_containing(chunk.column(index), b"\n")
        if row is not None:
            name = self._layout.columns[index].name
            place = f"column {name}, {chunk.describe_row(row)}"
            raise DataError(f"{place}: line protocol cannot hold a line break")

    def _series(self, tables: Tables) -> list[Piece]:
        if self._measurement is None:
            _check_names(tables.names, "a table name", f"^#|{_BARE_BACKSLASH}|")
            pieces = _MEASUREMENT.pieces(tables.names, NAME_TYPE)
        else:
            pieces = [_MEASUREMENT.constant(self._measurement)]
        tags = [(tag.name, tag.type) for tag in self._layout.tags]
        named = list(zip(tags, tables.tags, strict=True))
        if self._table_key:
            named.insert(0, ((self._table_key, NAME_TYPE), tables.names))
        for (name, kind), values in named:
            if kind.kind == "text":
                _check_names(values, f"tag {name}", self._unwritable)
            texts = self._names.render(values, kind)
            texts = with_nulls(texts, lengths_of(texts) == 0)
            tag = join([b"," + self._names.constant(name) + b"=", texts], len(tables))
            pieces.append(or_else(tag, b""))
        return pieces


def _check_names(names: pa.Array, what: str, also: str) -> None:
    unwritable = names.filter(pc.match_substring_regex(names, also + _LINE_BREAK))
    if len(unwritable):
        raise DataError(
            f"line protocol cannot hold {unwritable[0].as_py()!r} as {what}: it has a line break, "
            "a leading #, or a backslash at the end or before a comma, space or equals sign"
        )
