"""`tsgen-flow check`."""

from argparse import Namespace
from datetime import UTC, datetime

from tsgen_flow.cli.common import plan_of
from tsgen_flow.compiler.dataflow import pipeline_of
from tsgen_flow.compiler.datasets import build_dataset
from tsgen_flow.compiler.shaping import schedules
from tsgen_flow.config.options import WriteOptions
from tsgen_flow.plan import WriteStep
from tsgen_flow.reporting.words import counted
from tsgen_flow.step import Context
from tsgen_operators.layout import Precision, rescale


def main(arguments: Namespace) -> int:
    plan = plan_of(arguments)
    context = plan.new_context()
    lines = []
    for job in plan.jobs.values():
        lines.append(f"job {job.name}" + f" (after {', '.join(job.needs)})" * bool(job.needs))
        for step in job.steps:
            lines.append(
                f"  {step.number}. {step.name}" + f" ({step.uses})" * (step.name != step.uses)
            )
            if isinstance(step.options, WriteOptions):
                lines += [f"       {line}" for line in _describe(step, context)]
    print("\n".join([*lines, f"{plan.source} is valid."]))
    return 0


def _describe(step: WriteStep, context: Context) -> list[str]:
    if step.schema.rows_file:
        # Reading the files through finds bad cells. The step's dataset shares the result.
        build_dataset(step.schema, context, precision=step.options.timestamp_precision).time_range()
    pipeline = pipeline_of(step, context)
    dataset, layout = pipeline.dataset, pipeline.dataset.layout
    tables, times, rows = dataset.tables(), dataset.time_range(), dataset.row_count()
    amount = "rows until stopped" if rows is None else counted(rows, "row")
    if step.options.duration:
        amount = f"rows for up to {step.options.duration:g} s"
    spread = f" in {counted(len(tables), 'table')}" if tables else ""
    paced = ", paced" if schedules(step, context) else ""
    fields = f"{counted(len(layout.columns) + 1, 'column')}, {counted(len(layout.tags), 'tag')}"
    lines = [
        f"{amount}{spread} of {layout.name}: {fields}",
        f"to {pipeline.target}, {counted(pipeline.writers_in_use, 'writer')}{paced}",
    ]
    if times:
        until = "onwards" if times[1] is None else f"to {_date(times[1], layout.precision)}"
        lines.insert(1, f"from {_date(times[0], layout.precision)} {until}")
    return lines


def _date(ticks: int, precision: Precision) -> str:
    try:
        moment = datetime.fromtimestamp(rescale(ticks, precision, "ms") / 1000, UTC)
    except (ValueError, OverflowError, OSError):
        return f"{ticks} {precision} (no real date: check the precision)"
    return moment.isoformat(" ", "milliseconds").replace("+00:00", " UTC")
