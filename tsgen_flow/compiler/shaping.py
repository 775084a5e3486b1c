"""Adds a write step's pacing, restamping and faults to its schema's rows."""

import math

from tsgen_flow.compiler.datasets import build_dataset
from tsgen_flow.config import load_shape
from tsgen_flow.config.times import parse_moment
from tsgen_flow.plan import WriteStep
from tsgen_flow.step import Context
from tsgen_operators.dataset import Dataset
from tsgen_operators.faults.faulty import Fault, Faulty
from tsgen_operators.generate.generator import Generator
from tsgen_operators.layout import TICKS_PER_SECOND, Precision, rescale
from tsgen_operators.timing.limited import Limited
from tsgen_operators.timing.paced import Paced
from tsgen_operators.timing.rate import Burst, Ramp, Rate
from tsgen_operators.timing.restamp import Restamped
from tsgen_operators.timing.schedules import (
    AtTimestamps,
    BatchGaps,
    FixedInterval,
    Replay,
    Schedule,
)


def step_dataset(step: WriteStep, context: Context, *, lean: bool = False) -> Dataset:
    """The rows that a write step sends. `lean` generates no column that its template leaves out."""
    options, paces = step.options, schedules(step, context)
    by_timestamp = any(isinstance(pace, AtTimestamps | Replay) for pace in paces)
    if step.broker:
        from tsgen_flow.compiler.ingest import ingest_dataset

        arriving = ingest_dataset(step, context)
        return Limited(arriving, options.duration) if options.duration else arriving
    rows = build_dataset(
        step.schema,
        context,
        precision=options.timestamp_precision,
        in_time_order=by_timestamp,
        endless=bool(options.duration),
    )
    if lean and isinstance(rows, Generator) and (sent := options.sent_fields()) is not None:
        rows = rows.only(sent)
    dataset: Dataset = Paced(
        rows,
        *paces,
        duration=options.duration,
        busy_wait=options.time_interval.wait_strategy == "busy_wait",
        group=1 if by_timestamp else options.rows_per_message(),
    )
    if options.restamp:
        dataset = Restamped(dataset)
    faults = [*map(_fault, options.faults), *_disorder(step, context, dataset.layout.precision)]
    return Faulty(dataset, faults, context.seed) if faults else dataset


def schedules(step: WriteStep, context: Context) -> list[Schedule]:
    options, generation = step.options, step.schema.generation
    found: list[Schedule] = []
    if options.time_interval.enabled:
        found.append(_interval(options.time_interval, context.seed))
    if rate := options.rate:
        burst = Burst(**rate.burst.model_dump()) if rate.burst else None
        ramp = Ramp(**rate.ramp.model_dump()) if rate.ramp else None
        found.append(Rate(rate.rows_per_second, burst, ramp))
    if generation.rate_limit > 0:
        found.append(Rate(generation.rate_limit * (generation.concurrency or options.concurrency)))
    return found


def _interval(config: load_shape.TimeInterval, seed: int) -> Schedule:
    fixed, bounds = config.fixed_interval, config.dynamic_interval
    match config.interval_strategy:
        case "fixed":
            return FixedInterval(fixed.base_interval, fixed.random_deviation, seed)
        case "literal":
            return AtTimestamps()
        case "replay":
            return Replay(config.speed)
    return BatchGaps(
        "first" if config.interval_strategy == "first_to_first" else "last",
        bounds.min_interval or 0.0,
        math.inf if bounds.max_interval is None else bounds.max_interval,
    )


def _fault(config: load_shape.Fault) -> Fault:
    return Fault(
        config.kind,
        ratio=1.0 if config.ratio is None else config.ratio,
        count=config.count,
        after=config.after,
        length=math.inf if config.length is None else config.length,
        by=config.by or 0.0,
        payload=(config.payload or "").encode(),
    )


def _disorder(step: WriteStep, context: Context, sent_as: Precision) -> list[Fault]:
    precision = step.schema.timestamp.precision

    def ticks(moment: str) -> int:
        return int(rescale(parse_moment(moment, precision, context.now), "ns", sent_as))

    return [
        Fault(
            "disorder",
            span.ratio,
            by=span.latency_range / TICKS_PER_SECOND[precision],
            timestamps=(ticks(span.time_start), ticks(span.time_end)),
        )
        for span in step.schema.generation.data_disorder
    ]
