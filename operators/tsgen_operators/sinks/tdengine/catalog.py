"""Asks the server what exists."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tsgen_operators.errors import TargetError
from tsgen_operators.layout import TICKS_PER_SECOND, Precision
from tsgen_operators.sinks.tdengine.codes import NO_TABLE, RefusedError
from tsgen_operators.sinks.tdengine.names import literal, quoted
from tsgen_operators.sinks.tdengine.session import Session

_SECONDS = {"d": 86_400, "h": 3600, "m": 60}
_SIZED = ("varchar", "nchar", "varbinary", "geometry")
_UNEXPECTED = "the server describes itself in an unknown way; check that it is TDengine 3"


@dataclass(frozen=True)
class Database:
    precision: Precision
    keep_seconds: int


@dataclass(frozen=True)
class StoredField:
    """A line of DESCRIBE, with the type spelt as in a `ColumnType`."""

    name: str
    type: str
    length: int
    is_tag: bool
    primary_key: bool

    @property
    def spelling(self) -> str:
        return f"{self.type}({self.length})" if self.length else self.type


def _rows(session: Session, sql: str, *kinds: type) -> list[tuple[Any, ...]]:
    """The first columns, which must be of these kinds."""
    rows = [row[: len(kinds)] for row in session.rows(sql)]
    if any(tuple(map(type, row)) != kinds for row in rows):
        raise TargetError(_UNEXPECTED)
    return rows


def server_version(session: Session) -> str:
    for (version,) in _rows(session, "SELECT SERVER_VERSION()", str):
        return str(version)
    raise TargetError(_UNEXPECTED)


def find_database(session: Session, name: str) -> Database | None:
    sql = "SELECT `precision`, `keep` FROM information_schema.ins_databases WHERE name="
    for precision, keep in _rows(session, sql + literal(name), str, str):
        spans = [int(n) * _SECONDS[unit or "m"] for n, unit in re.findall(r"(\d+)([dhm]?)", keep)]
        if not spans or precision not in TICKS_PER_SECOND:
            raise TargetError(_UNEXPECTED)
        return Database(precision, max(spans))
    return None


def describe(session: Session, database: str, table: str) -> list[StoredField] | None:
    """Columns, then tags; or None if there is no such table."""
    try:
        rows = _rows(session, f"DESCRIBE {quoted(database, table)}", str, str, int, str)
    except RefusedError as error:
        if error.code in NO_TABLE:
            return None
        raise
    fields = []
    for name, spelling, length, note in rows:
        kind = spelling.lower().replace(", ", ",")
        is_key = note.endswith("KEY")
        fields.append(StoredField(name, kind, length * (kind in _SIZED), note == "TAG", is_key))
    if not fields or fields[0].is_tag:
        raise TargetError(_UNEXPECTED)
    return fields


def table_names(session: Session, database: str, super_table: str | None) -> pa.ChunkedArray:
    """The children of a super table, or else the database's plain tables."""
    if super_table:
        sql = f"SELECT TAGS TBNAME FROM {quoted(database, super_table)}"
    else:
        sql = "SELECT table_name FROM information_schema.ins_tables"
        sql += f" WHERE db_name={literal(database)} AND `type`='NORMAL_TABLE'"
    return pa.chunked_array([block[0] for block in session.query(sql)], pa.string())
