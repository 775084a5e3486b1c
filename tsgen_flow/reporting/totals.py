"""The table that ends a run."""

from collections.abc import Iterator

from tsgen_flow.reporting.summary import Distribution, StepSummary, Summary
from tsgen_flow.reporting.words import counted

LIMITS = {
    "generator": "tsgen-flow's own CPU",
    "target": "the target",
    "pace": "the configured pace",
    "source": "the source",
}
_TIMING_LABELS = {"latency": "Write latency", "lateness": "Lateness"}


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def timing_label(name: str) -> str:
    return _TIMING_LABELS.get(name, _label(name))


def step_figures(step: StepSummary) -> Iterator[tuple[str, str]]:
    """Each figure of a write step, with its label."""
    yield "Rows generated", f"{step.rows_generated:,}"
    earlier = f" ({step.rows_resumed:,} before resuming)" if step.rows_resumed else ""
    yield "Rows delivered", f"{step.rows_delivered:,}{earlier}"
    yield "Rows skipped", f"{step.rows_skipped:,}"
    for name, count in step.counts.items():
        yield _label(name), f"{count:,}"
    if step.faults:
        yield "Faults", ", ".join(f"{count:,} {kind}" for kind, count in step.faults.items())
    yield "Messages", f"{step.messages:,} ({step.bytes / 1e6:,.1f} MB)"
    trouble = f"{counted(step.errors, 'error')}, {counted(step.retries, 'retry', 'retries')}"
    yield "Operations", f"{step.requests:,} ({trouble})"
    if not step.seconds:
        return
    yield "Writers", f"{step.writers} in {counted(step.processes, 'process', 'processes')}"
    yield "Duration", f"{step.seconds:,.2f} s ({step.cpu_seconds:,.2f} s of CPU)"
    yield "Average rate", f"{step.rows_per_second:,.0f} rows/s"
    if (latency := step.timings.get("latency")) and not step.rows_resumed:
        pure = min(step.seconds, latency.avg / 1000 * step.requests / max(step.writers, 1))
        overhead = f"{step.seconds - pure:,.2f} s of overhead or idling"
        yield "Pure write time", f"{pure:,.2f} s ({pure / step.seconds:.0%} effective, {overhead})"
    for name, timing in step.timings.items():
        yield f"{timing_label(name)} (ms)", _spread(timing)
    if step.rate_held is not None:
        yield "Rate held", "yes" if step.rate_held else "no"
    if step.limit:
        yield "Limited by", LIMITS[step.limit]
    for missed in step.thresholds_missed:
        yield "Threshold missed", missed


def _spread(timing: Distribution) -> str:
    names = ("min", "avg", "p90", "p95", "p99", "max")
    return "  ".join(f"{name} {getattr(timing, name):,.2f}" for name in names)


def totals_table(summary: Summary) -> str:
    lines = []
    for step in summary.steps:
        time = f" in {step.seconds:,.2f} s" if step.seconds else ""
        lines.append(f"{step.job} > {step.name}: {step.status}{time}")
        figures = [(_label(name), f"{count:,}") for name, count in step.counts.items()]
        if step.writes and step.status != "skipped":
            figures = list(step_figures(step))
        width = max((len(label) for label, _ in figures), default=0)
        lines += [f"  {label:<{width}}  {value}" for label, value in figures]
    return "\n".join(lines)
