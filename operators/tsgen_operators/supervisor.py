"""What the source and sink of one dataflow share within a process."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping

from tsgen_operators.clock import Clock
from tsgen_operators.errors import TsgenError
from tsgen_operators.tally import Tally

STOP_GRACE_SECONDS = 3.0
_PORTION_SECONDS = 0.2
_REQUEST_SECONDS_STEP = 0.002


class Supervisor:
    """Collects tallies, and carries failures and stop requests past bytewax.

    bytewax prints a Rust panic for any exception in a step, so the operators hand their errors
    to `fail`, and call `check` wherever raising would stop the epoch from being committed.
    This class raises there, which suits a dataflow of your own; override `check` to end
    more quietly.
    """

    def __init__(self, clock: Clock | None = None, *, resumable: bool = False) -> None:
        self.clock = clock or Clock()
        self.resumable = resumable
        """Whether recovery is on, so that a later run may carry on from a snapshot."""
        self.error: BaseException | None = None
        self.choose_start: Callable[[], float] = self.clock.now
        self.portion = math.inf
        """How many rows a lane should hand over at once, going by the writers' recent speed."""
        self.request_seconds = 0.0
        """How long a writer has lately taken to send one request."""
        self.seconds_waited = 0.0
        """How long the dataflow has stood still for its writers."""
        self.warming: set[int] = set()
        """The writers that are not yet ready for the first row."""
        self.unfinished_lanes: set[int] = set()
        self._tallies: list[Tally] = []
        self._stopped_at: float | None = None
        self._choosing = threading.Lock()
        self._origin: float | None = None

    def new_tally(self, resumed: Mapping[str, int] | None = None) -> Tally:
        tally = Tally()
        tally.counts.update(resumed or {})
        if delivered := tally.counts["rows_delivered"]:
            tally.counts["rows_resumed"] = delivered
        self._tallies.append(tally)
        return tally

    def total(self) -> Tally:
        return Tally.merged(list(self._tallies))

    def note_speed(self, rows: int, requests: int, seconds: float) -> None:
        """A writer has sent this much. Both estimates rise in steps, so one outlier does little."""
        wanted = rows / seconds * _PORTION_SECONDS
        self.portion = max(1, min(wanted, 4 * max(self.portion, rows)))
        most = 2 * self.request_seconds + _REQUEST_SECONDS_STEP
        self.request_seconds = min(seconds / max(requests, 1), most)

    @property
    def known_origin(self) -> float | None:
        return self._origin

    def origin(self, elapsed: float = 0.0) -> float:
        """The moment that schedules count from, fixed by the first lane to ask."""
        with self._choosing:
            if self._origin is None:
                self._origin = self.choose_start() - elapsed
            return self._origin

    def stop(self) -> None:
        """End the sources. Writers get a few seconds to finish what they hold."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()

    @property
    def stopping(self) -> bool:
        return self._stopped_at is not None

    @property
    def will_resume(self) -> bool:
        """Whether this process leaves rows to a later run."""
        return self.resumable and bool(self.unfinished_lanes or self.error)

    @property
    def out_of_patience(self) -> bool:
        return (
            self._stopped_at is not None
            and time.monotonic() - self._stopped_at > STOP_GRACE_SECONDS
        )

    def when_complete(self, work: Callable[[], None]) -> None:
        """Do what must not happen before the last epoch is committed, such as naming a file."""
        work()

    def fail(self, error: BaseException) -> None:
        """Record the first failure, from any thread, and stop."""
        self.error = self.error or error
        self.stop()

    def check(self) -> None:
        if self.error:
            raise self.error

    def closed(self) -> None:
        """A sink partition has closed. It is too late to raise, so a failure is logged."""
        if self.error:
            logging.getLogger("tsgen_operators").error("%s", self.error)


class QuietSupervisor(Supervisor):
    """Lets a failed dataflow run out, leaving the cause in `error`. Not for use with recovery."""

    def check(self) -> None:
        pass

    def closed(self) -> None:
        pass


class DeferringSupervisor(QuietSupervisor):
    """For a cluster, where a sink also closes when another process dies in mid-epoch."""

    def __init__(self, *, resumable: bool) -> None:
        super().__init__(resumable=resumable)
        self._deferred: list[Callable[[], None]] = []

    def when_complete(self, work: Callable[[], None]) -> None:
        self._deferred.append(work)

    def complete(self) -> None:
        """Call once the dataflow has ended without an exception."""
        for work in () if self.error else self._deferred:
            work()


class StoppedError(TsgenError):
    """A stop was requested, and the target did not confirm the last rows in time."""
