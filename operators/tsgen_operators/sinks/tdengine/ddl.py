"""The statements that create databases and tables."""

import re
from collections.abc import Iterator

import pyarrow as pa

from tsgen_operators.arrays import data_of, offsets_of
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.pieces import join
from tsgen_operators.encode.splitting import split_spans
from tsgen_operators.encode.style import separated
from tsgen_operators.layout import Field, Layout, Tables
from tsgen_operators.sinks.tdengine.names import (
    MAX_SQL_BYTES,
    SQL,
    check_table_names,
    name_list,
    quoted,
    quoted_tables,
)
from tsgen_operators.sinks.tdengine.text_values import check_no_nul

PRECISION_PROP = re.compile(r"""\b(precision)\s+['"]?(ms|us|ns)\b['"]?""", re.IGNORECASE)


def drop_database(database: str) -> bytes:
    return f"DROP DATABASE IF EXISTS {quoted(database)}".encode()


def create_database(database: str, props: str = "") -> bytes:
    # taosgen's manual writes `precision ms`, which the server takes only in quotes.
    props = PRECISION_PROP.sub(lambda match: f"{match[1]} '{match[2].lower()}'", props)
    return f"CREATE DATABASE IF NOT EXISTS {quoted(database)} {props}".strip().encode()


def create_table(database: str, layout: Layout, name: str | None = None) -> bytes:
    """A super table, or a plain one if the layout has no tags."""
    timestamp = f"{quoted(layout.timestamp)} TIMESTAMP {layout.timestamp_props}".strip()
    columns = ", ".join([timestamp, *map(_definition, layout.columns)])
    tags = f" TAGS ({', '.join(map(_definition, layout.tags))})" if layout.tags else ""
    table = quoted(database, name or layout.name)
    return f"CREATE TABLE IF NOT EXISTS {table} ({columns}){tags}".encode()


def _definition(field: Field) -> str:
    key = " PRIMARY KEY" if field.primary_key else ""
    return f"{quoted(field.name)} {field.type}{key} {field.props}".strip()


def using_clauses(super_table: str, layout: Layout, tables: Tables, by_position: bool) -> pa.Array:
    """For each table: ` USING super_table TAGS (...)`."""
    names = "" if by_position else f" {name_list(tag.name for tag in layout.tags)}"
    start = f" USING {super_table}{names} TAGS (".encode()
    return Pattern([start, *separated(SQL.tags(layout)), b")"]).render_tables(tables)


def create_children(
    database: str, layout: Layout, tables: Tables, per_statement: int, by_position: bool = True
) -> Iterator[tuple[bytes, int]]:
    """Each statement, and how many tables it creates. Plain tables need one each."""
    check_table_names(tables)
    for tag, values in zip(layout.tags, tables.tags, strict=True):
        check_no_nul(values, f"tag {tag.name}")
    for first in range(0, len(tables), per_statement):
        batch = tables.slice(first, first + per_statement)
        names = quoted_tables(batch)
        if not layout.tags:
            yield from ((create_table(database, layout, n), 1) for n in batch.names.to_pylist())
            continue
        using = using_clauses(quoted(database, layout.name), layout, batch, by_position)
        start = f" IF NOT EXISTS {quoted(database)}.".encode()
        clauses = join([start, names, using], len(batch))
        for a, b in split_spans([(0, len(batch))], offsets_of(clauses), MAX_SQL_BYTES - 16):
            yield b"CREATE TABLE" + data_of(clauses[a:b]), b - a
