"""`tdengine/insert`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from tsgen_flow.actions.base import Setting, WriteAction
from tsgen_flow.actions.tdengine.block import TDengine
from tsgen_flow.actions.tdengine.common import (
    ensure_database,
    in_sessions,
    prefix_mistakes,
    schema_mistakes,
)
from tsgen_flow.config.block import OptionError, Scalar, option
from tsgen_flow.config.options import WriteOptions
from tsgen_flow.step import Context, Facts, Step
from tsgen_operators.blame import blaming
from tsgen_operators.dataset import Dataset
from tsgen_operators.errors import TargetError
from tsgen_operators.ingest.limits import Limits
from tsgen_operators.layout import Layout, Precision, rescale
from tsgen_operators.sinks.target import Target
from tsgen_operators.sinks.tdengine.ddl import PRECISION_PROP
from tsgen_operators.sinks.tdengine.destination import Destination
from tsgen_operators.sinks.tdengine.line_format import NAMING_TAG, schemaless_mistakes
from tsgen_operators.sinks.tdengine.names import column_names
from tsgen_operators.sinks.tdengine.preflight import Format, Preflight
from tsgen_operators.sinks.tdengine.reading import read_rows
from tsgen_operators.sinks.tdengine.session import Session
from tsgen_operators.sinks.tdengine.target import TDengineTarget, target_name


class InsertOptions(WriteOptions):
    """The keys of `tdengine/insert`."""

    format: Format | None = option(None, "How rows are sent: `stmt`, or `sql` over REST.")
    auto_create_table: bool | None = option(
        None, "Create missing tables while inserting. On by default only if none are listed."
    )
    tbname_key: Scalar = option("", "For `schemaless`: a tag that stores the table's name.")


InsertStep = Step[InsertOptions, TDengine]


class Insert(WriteAction[InsertOptions, TDengine]):
    """Writes rows to TDengine."""

    options = InsertOptions
    block = ("tdengine", TDengine)
    # The server is the limit long before one process is.
    rows_per_cpu_second = 15e6

    def check(self, step: InsertStep, layout: Layout) -> Iterator[ValueError]:
        options, form = step.options, _format(step)
        yield from schema_mistakes(layout)
        if not options.tbname_key:
            yield from prefix_mistakes(step.schema)
        if step.connection.dsn.transport == "rest" and form != "sql":
            yield OptionError("format", "REST carries only sql; use that, or a taos+ws DSN")
        if form != "schemaless":
            if options.tbname_key:
                yield OptionError("tbname_key", "only `format: schemaless` takes this; remove it")
            return
        yield from (OptionError("format", mistake) for mistake in schemaless_mistakes(layout))
        if options.auto_create_table is False:
            yield OptionError("auto_create_table", "schemaless always creates tables; remove this")
        key = options.tbname_key or NAMING_TAG
        if key in (*column_names(layout), *(tag.name for tag in layout.tags)):
            yield OptionError("tbname_key", f"'{key}' is also a column or tag; choose another")

    def prepare(self, step: InsertStep, dataset: Dataset, setting: Setting) -> Facts:
        layout, form, timeout = dataset.layout, _format(step), step.options.failure_handling.timeout
        # These may read a whole file, which a connection would not sit through.
        tables, times = dataset.tables(), dataset.time_range()
        auto_create = step.options.auto_create_table
        auto_create = tables is None if auto_create is None else auto_create

        def compare(session: Session) -> Destination:
            preflight = Preflight(session, step.connection.dsn.database, layout)
            destination = preflight.destination(form, auto_create, tables)
            if times:
                known = np.array([time for time in times if time is not None])
                destination.check_times(known, layout.precision)
            _check_step(step, dataset, destination, setting.context)
            distinct = _rows_are_distinct(step, layout.precision, destination.precision)
            return replace(destination, rows_are_distinct=distinct)

        if form == "schemaless" or (auto_create and not layout.tags):
            ensure_database(step, setting, timeout)
        (destination,) = in_sessions(step, setting, timeout, compare)
        return {"destination": asdict(destination), "auto_create": auto_create}

    def limits(self, step: InsertStep, layout: Layout, context: Context) -> Limits:
        from tsgen_flow.compiler.ingest import stamps_on_arrival, table_name
        from tsgen_operators.ingest.tdengine import find_limits

        dsn, timeout = step.connection.server(context), step.options.failure_handling.timeout
        names, on_arrival = table_name(step.schema).regex, stamps_on_arrival(step.schema)
        return find_limits(dsn, timeout, layout, names, on_arrival=on_arrival)

    def target(
        self, step: InsertStep, layout: Layout, context: Context, facts: Facts
    ) -> Target[Any]:
        options, server = step.options, step.connection
        if facts:
            destination, auto_create = Destination(**facts["destination"]), facts["auto_create"]
        else:
            destination = Destination(_likely_precision(server, layout))
            auto_create = bool(options.auto_create_table or step.schema.from_mqtt)
        return TDengineTarget(
            server.server(context),
            layout,
            _format(step),
            auto_create=auto_create,
            table_tag=options.tbname_key,
            max_connections=server.pool.limit,
            destination=destination,
        )

    def read_back(
        self, step: InsertStep, layout: Layout, context: Context | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Every stored row as `layout.plain_schema`, but in the database's precision."""
        dsn = step.connection.server(context or Context(seed=0, now=0))
        with blaming(target_name(dsn)):
            yield from read_rows(
                dsn,
                layout,
                schemaless=_format(step) == "schemaless",
                table_tag=step.options.tbname_key,
                timeout=step.options.failure_handling.timeout,
            )


def _format(step: InsertStep) -> Format:
    return step.options.format or ("sql" if step.connection.dsn.transport == "rest" else "stmt")


def _likely_precision(server: TDengine, layout: Layout) -> Precision:
    """For a preview, which cannot ask the server."""
    if named := PRECISION_PROP.search(server.props):
        return cast(Precision, named[2].lower())
    return "ms" if layout.precision == "s" else layout.precision


def _rows_are_distinct(step: InsertStep, *precisions: Precision) -> bool:
    """Generated rows are, while they stay a tick apart in every precision that they pass."""
    duplicates = any(fault.kind == "duplicate" for fault in step.options.faults)
    if duplicates or step.schema.given("from_csv", "from_mqtt"):
        return False
    timeline = step.schema.timestamp.timeline(0)
    return all(rescale(timeline.step, timeline.precision, each) for each in precisions)


def _check_step(
    step: InsertStep, dataset: Dataset, destination: Destination, context: Context
) -> None:
    """Generated rows show before the first is sent whether they would collide."""
    schema, tables = step.schema, dataset.tables()
    has_own_times = schema.given("from_csv", "from_mqtt") or step.options.restamp
    if has_own_times or tables is None or dataset.layout.columns[0].primary_key:
        return
    timeline = schema.timestamp.timeline(context.now)
    rows = min((dataset.row_count() or 1 << 62) // len(tables), 1 << 30)
    first, last = (timeline.at(row, destination.precision) for row in (0, rows - 1))
    if timeline.step and last - first < rows - 1:
        apart = f"rows {timeline.step} {timeline.precision} apart"
        raise TargetError(destination.collision(timeline.precision, apart))
