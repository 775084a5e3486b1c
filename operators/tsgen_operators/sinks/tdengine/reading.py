"""Reads back what a target wrote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    data_of,
    from_offsets,
    null_mask,
    offsets_of,
    to_numpy,
    with_nulls,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.errors import TargetError
from tsgen_operators.layout import Layout
from tsgen_operators.sinks.tdengine import catalog
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.geometry import to_wkt
from tsgen_operators.sinks.tdengine.names import column_names, quoted
from tsgen_operators.sinks.tdengine.preflight import Preflight
from tsgen_operators.sinks.tdengine.session import Session, connect

# A server's block may be a single row, and a batch costs a few calls per column.
_BATCH_ROWS = 32_768
_BATCH_BLOCKS = 256
_BATCH_BYTES = 16 << 20


def read_rows(
    dsn: Dsn, layout: Layout, *, schemaless: bool = False, table_tag: str = "", timeout: float = 30
) -> Iterator[pa.RecordBatch]:
    """Every row, in no set order, as `layout.plain_schema` in the database's precision.

    A layout without tags reads each plain table that has just its columns.
    """
    # REST would send the whole result at once, as text.
    dsn = replace(dsn, scheme=dsn.scheme.replace("http", "ws"))
    with connect(dsn, timeout) as session:
        database = catalog.find_database(session, dsn.database)
        if database is None:
            raise TargetError("the database does not exist")
        layout = replace(layout, precision=database.precision)
        if schemaless:
            selections = [_schemaless_selection(session, dsn.database, layout, table_tag)]
        else:
            names = [layout.timestamp, *(field.name for field in layout.columns + layout.tags)]
            tables = _tables(session, dsn.database, layout)
            selections = [_Selection(table, "TBNAME", names) for table in tables]
        for selection in selections:
            for columns in _merged(session.query(selection.sql), layout):
                yield selection.batch(columns, layout)


@dataclass(frozen=True)
class _Selection:
    source: str
    table_name: str
    """An expression."""
    names: Sequence[str | None]
    """Each field's stored name, or None if it is not stored."""

    @property
    def sql(self) -> str:
        stored = ",".join(quoted(name) for name in self.names if name)
        return f"SELECT {self.table_name},{stored} FROM {quoted(self.source)}"

    def batch(self, columns: list[pa.Array], layout: Layout) -> pa.RecordBatch:
        schema, stored = layout.plain_schema, iter(columns)
        arrays = [next(stored), next(stored).view(schema.field(1).type)]
        for field, name in zip(layout.columns + layout.tags, self.names[1:], strict=True):
            values = next(stored) if name else pa.nulls(len(columns[0]))
            arrays.append(_as_type(values, field.type))
        return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _tables(session: Session, database: str, layout: Layout) -> list[str]:
    if layout.tags:
        Preflight(session, database, layout).check_table(layout.name, with_tags=True)
        return [layout.name]
    return [
        name
        for name in catalog.table_names(session, database, None).to_pylist()
        if [f.name for f in catalog.describe(session, database, name) or ()] == column_names(layout)
    ]


def _schemaless_selection(
    session: Session, database: str, layout: Layout, table_tag: str
) -> _Selection:
    """The server names the timestamp itself, and never hears of a field that is always null."""
    stored = [field.name for field in catalog.describe(session, database, layout.name) or ()]
    if not stored:
        raise TargetError(f"the super table {layout.name} does not exist")
    names = [field.name if field.name in stored else None for field in layout.columns + layout.tags]
    return _Selection(
        layout.name, quoted(table_tag) if table_tag else "TBNAME", [stored[0], *names]
    )


def _merged(blocks: Iterator[list[pa.Array]], layout: Layout) -> Iterator[list[pa.Array]]:
    most_rows = min(_BATCH_ROWS, _BATCH_BYTES // layout.row_bytes)
    for first in blocks:
        held, rows = [first], len(first[0])
        while rows < most_rows and len(held) < _BATCH_BLOCKS and (block := next(blocks, None)):
            held.append(block)
            rows += len(block[0])
        yield [pa.concat_arrays(pieces) for pieces in zip(*held, strict=True)]


def _as_type(values: pa.Array, kind: ColumnType) -> pa.Array:
    try:
        return _converted(values, kind)
    except (ValueError, pa.ArrowNotImplementedError):
        raise TargetError(f"a stored value of type {values.type} is no {kind}") from None


def _converted(values: pa.Array, kind: ColumnType) -> pa.Array:
    """Schemaless stores each tag as the text that it was sent as."""
    is_text = pa.types.is_string(values.type)
    if kind.name == "geometry" and pa.types.is_binary(values.type):
        return to_wkt(values)
    if kind.name == "varbinary" and is_text:
        data, offsets = bytes.fromhex(str(data_of(values), "ascii")), offsets_of(values)
        return with_nulls(from_offsets(data, (offsets - offsets[0]) // 2), null_mask(values))
    if pa.types.is_decimal(values.type):
        return values.view(kind.arrow)
    if kind.name == "json" and is_text:
        return with_nulls(values, to_numpy(pc.equal(values, "null")))
    return values.cast(kind.arrow)
