"""The `with` keys that several actions share."""

from typing import Any, Literal

from tsgen_flow.config.block import Block, option, without_effect
from tsgen_flow.config.load_shape import Fault, Rate, TimeInterval
from tsgen_flow.config.schema import MAX_WRITERS
from tsgen_flow.config.times import Milliseconds, Seconds
from tsgen_operators.layout import Precision


class Checkpoint(Block):
    """Saving progress, so that the same command carries on after a crash or a stop."""

    enabled: bool = option(False, "Turns checkpoints on.")
    interval_sec: Seconds = option(60, "Time between checkpoints.", ge=0.01, le=86_400)


class FailureHandling(Block):
    """What to do when the target fails."""

    max_retries: int = option(0, "Further attempts after an error that may pass.", ge=0)
    retry_interval_ms: Milliseconds = option("1000", "Wait before each of them, in ms.")
    on_failure: Literal["exit", "skip"] = option("exit", "`skip` counts the rows and goes on.")
    timeout: Seconds = option(
        30, "How long the target may take to connect, or stay silent.", ge=0.01, le=86_400
    )


class Thresholds(Block):
    """Bounds that set the exit status to 3 when missed."""

    min_rows_per_second: float | None = option(None, "Least mean rate of delivery.", ge=0)
    max_p99_latency: Milliseconds | None = option(None, "Greatest p99 of latency, in ms.")
    max_p99_lateness: Milliseconds | None = option(None, "Greatest p99 of lateness, in ms.")
    max_rows_skipped: int | None = option(None, "Most rows skipped.", ge=0)


class WriteOptions(Block):
    """The keys of every write action."""

    concurrency: int = option(8, "Connections, each with its own tables.", gt=0, le=MAX_WRITERS)
    timestamp_precision: Precision | None = option(None, "Unit sent; the column's by default.")
    failure_handling: FailureHandling = option(FailureHandling, "Retries, skipping and timeout.")
    checkpoint: Checkpoint = option(Checkpoint, "Saving progress.")
    time_interval: TimeInterval = option(TimeInterval, "Pacing by batch or by timestamp.")
    rate: Rate | None = option(None, "Pacing by rows per second.")
    duration: Seconds | None = option(None, "Stop after this long.", gt=0)
    restamp: bool = option(False, "Replace timestamps with the time of sending.")
    faults: list[Fault] = option(list, "Bad events to inject.")
    thresholds: Thresholds = option(Thresholds, "Bounds that decide the exit status.")
    queue_capacity: Any = without_effect()
    queue_warmup_ratio: Any = without_effect()
    shared_queue: Any = without_effect()
    thread_affinity: Any = without_effect()
    thread_realtime: Any = without_effect()
    target: Any = without_effect()

    def sent_fields(self) -> set[str] | None:
        """The names of the only columns and tags that reach the target, or None for all."""
        return None

    def rows_per_message(self) -> int:
        return 1
