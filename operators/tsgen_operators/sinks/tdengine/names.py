"""Names and literals in SQL, and the names and schemas that TDengine cannot hold."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Bools, Ints, lengths_of, to_numpy
from tsgen_operators.encode.pieces import join
from tsgen_operators.encode.style import Style
from tsgen_operators.errors import DataError
from tsgen_operators.layout import Layout, Tables

SQL = Style(null=b"NULL", quote=b"'", escapes={b"\\": b"\\\\", b"'": b"''"}, bytes_prefix=b"\\x")
MAX_SQL_BYTES = 1 << 20

_TABLE_BYTES = 192
_COLUMN_BYTES = 64
_KEY_TYPES = ("int", "bigint", "int unsigned", "bigint unsigned", "varchar", "binary")


def quoted(*path: str) -> str:
    """Backticks keep the case, and admit keywords and punctuation. Nothing escapes one."""
    if any("`" in name or "\0" in name for name in path):
        raise DataError(f"TDengine cannot hold a backtick or NUL in the name {path[-1]!r}")
    return ".".join(f"`{name}`" for name in path)


def name_list(names: Iterable[str]) -> str:
    return f"({','.join(map(quoted, names))})"


def literal(value: str) -> str:
    return SQL.constant(value).decode()


def column_names(layout: Layout) -> list[str]:
    return [layout.timestamp, *(column.name for column in layout.columns)]


def check_table_names(tables: Tables, codes: Ints | None = None) -> None:
    """Only the tables that `codes` picks count, so that one bad name spoils only its own rows."""

    def unusable(_: Tables) -> Bools:
        odd = to_numpy(pc.match_substring_regex(tables.names, r"[`.\x00]|^$"))
        return odd | (lengths_of(tables.names) > _TABLE_BYTES)

    bad = tables.derived("tdengine bad names", lambda _: np.flatnonzero(unusable(tables)))
    if len(bad) and len(bad := bad if codes is None else np.intersect1d(bad, codes)):
        raise DataError(
            f"TDengine cannot name a table {tables.names[int(bad[0])].as_py()[:200]!r}: "
            f"a name has 1 to {_TABLE_BYTES} bytes, and no dot or backtick"
        )


def quoted_tables(tables: Tables) -> pa.Array:
    """For names that have been checked."""
    pieces = [b"`", tables.names.view(pa.binary()), b"`"]
    return tables.derived("tdengine names", lambda _: join(pieces, len(tables)))


def layout_mistakes(layout: Layout) -> Iterator[tuple[str, str]]:
    """Each thing that no TDengine table can have, after `name`, `columns` or `tags`."""
    if set(layout.name) & set("`.\0") or len(layout.name.encode()) > _TABLE_BYTES:
        yield "name", f"TDengine takes up to {_TABLE_BYTES} bytes here, and no dot or backtick"
    if not layout.columns:
        yield "columns", "TDengine needs a column besides the timestamp; add one"
    for part, names in (("columns", column_names(layout)), ("tags", [t.name for t in layout.tags])):
        for name in names:
            if set(name) & set("`\0") or len(name.encode()) > _COLUMN_BYTES:
                yield part, f"rename {name!r}: TDengine takes {_COLUMN_BYTES} bytes, no backtick"
    for index, column in enumerate(layout.columns):
        if column.type.name == "json":
            yield "columns", f"{column.name}: TDengine has json only as a tag; use varchar"
        if column.primary_key and (index or column.type.name not in _KEY_TYPES):
            rule = f"must follow the timestamp, and be one of {', '.join(_KEY_TYPES)}"
            yield "columns", f"{column.name}: a primary key {rule}"
    for tag in layout.tags:
        if tag.type.name == "json" and len(layout.tags) > 1:
            yield "tags", f"{tag.name}: a json tag must be the only tag"
        if tag.type.name == "decimal":
            yield "tags", f"{tag.name}: TDengine has no decimal tags; use double or varchar"
        if tag.primary_key or tag.props:
            yield "tags", f"{tag.name}: props and primary_key are for columns; remove them"
