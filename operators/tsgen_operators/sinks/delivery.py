"""Gets requests confirmed through one writer: retries, skipping, counting and timing."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from tsgen_operators.arrays import Floats
from tsgen_operators.errors import AccessError, ConnectionLostError, TargetError, TransientError
from tsgen_operators.sinks.target import FailurePolicy, R, Seat, Writer
from tsgen_operators.supervisor import StoppedError

log = logging.getLogger("tsgen_operators")

CONFIRMATION_SECONDS = 0.002
_POLL_SECONDS = 0.05


@dataclass
class Parcel(Generic[R]):
    request: R
    due: Floats | None = None
    on_settled: Callable[[int], None] | None = None
    departure: float = 0.0
    """On the supervisor's clock. The request is not sent before."""
    sent_at: float = 0.0


class Delivery(Generic[R]):
    """Delivers at least once: after an error, whatever is unconfirmed is sent again."""

    def __init__(self, name: str, writer: Writer[R], seat: Seat, policy: FailurePolicy) -> None:
        self._name = name
        self._writer = writer
        self._seat = seat
        self._policy = policy
        self._counts = seat.tally.counts
        self._unsent: deque[Parcel[R]] = deque()
        self._unconfirmed: deque[Parcel[R]] = deque()
        self._connected = False
        self._attempts = 0
        self._lost_since: float | None = None

    @property
    def settled(self) -> bool:
        return not self._unconfirmed

    def open(self) -> None:
        """Connect for the first time. A failure here is never retried."""
        self._writer.open()
        self._connected = True

    def send(self, parcel: Parcel[R]) -> None:
        if parcel.due is not None:
            lateness = self._seat.supervisor.clock.now() - parcel.due
            self._seat.tally.timing("lateness").add_all(lateness)
        self._unsent.append(parcel)
        self.advance(0.0)

    def wait_until(self, moment: float) -> None:
        """Confirmations are collected meanwhile, so that their latency is right."""
        clock = self._seat.supervisor.clock
        while (left := moment - clock.now()) > 0 and not self._seat.supervisor.out_of_patience:
            if self._unconfirmed:
                self.advance(min(left, CONFIRMATION_SECONDS))
            else:
                clock.sleep_until(min(moment, clock.now() + _POLL_SECONDS))

    def flush(self) -> None:
        while self._unconfirmed:
            self._writer.hurry()
            self.advance(_POLL_SECONDS)

    def advance(self, wait: float) -> None:
        """Send what is unsent, and collect confirmations for up to `wait` seconds."""
        while self._unsent or self._connected:
            try:
                self._transmit(wait)
                return
            except TargetError as error:
                self._recover(error)

    def _transmit(self, wait: float) -> None:
        if not self._connected:
            self.open()
        while self._unsent:
            parcel = self._unsent.popleft()
            parcel.sent_at = time.perf_counter()
            self._unconfirmed.append(parcel)
            self._counts["requests"] += 1
            self._writer.send(parcel.request)
            self._confirm(self._writer.pending(0.0))
        if wait:
            self._confirm(self._writer.pending(wait))

    def _confirm(self, pending: int) -> None:
        while len(self._unconfirmed) > pending:
            parcel = self._unconfirmed.popleft()
            self._seat.tally.timing("latency").add(time.perf_counter() - parcel.sent_at)
            self._credit(parcel, None)

    def _credit(self, parcel: Parcel[R], rest: R | None) -> None:
        """Count a parcel as delivered, but for `rest`."""
        whole = parcel.request
        rows = whole.rows - (rest.rows if rest else 0)
        self._counts["rows_delivered"] += rows
        self._counts["messages"] += whole.messages - (rest.messages if rest else 0)
        self._counts["bytes"] += whole.size - (rest.size if rest else 0)
        if rows:
            self._attempts, self._lost_since = 0, None
            if parcel.on_settled:
                parcel.on_settled(rows)

    def _recover(self, error: TargetError) -> None:
        self._counts["errors"] += 1
        failed = self._disconnect()
        self._unsent.extendleft(reversed(failed))
        if not self._unsent and isinstance(error, TransientError):
            log.warning("%s: %s; reconnecting at the next request", self._name, error)
        elif isinstance(error, TransientError) and self._attempts < self._policy.max_retries:
            self._attempts += 1
            self._counts["retries"] += 1
            retry = f"{self._attempts} of {self._policy.max_retries}"
            log.warning("%s: %s; retry %s", self._name, error, retry)
            self._sleep(self._policy.retry_interval)
        elif self._may_skip(error):
            self._skip(len(failed) or len(self._unsent), error)
        else:
            raise error

    def _disconnect(self) -> list[Parcel[R]]:
        """Close the connection, and return what did not arrive."""
        failed = []
        while self._unconfirmed:
            parcel = self._unconfirmed.popleft()
            rest = self._writer.remainder(parcel.request)
            self._credit(parcel, rest)
            if rest:
                failed.append(Parcel(rest, on_settled=parcel.on_settled))
        self._writer.reset()
        self._connected = False
        return failed

    def _may_skip(self, error: TargetError) -> bool:
        if self._policy.on_failure != "skip" or isinstance(error, AccessError):
            return False
        if not isinstance(error, ConnectionLostError):
            return True
        # Skipping rides out an outage, but a target that stays away ends the run.
        self._lost_since = self._lost_since or time.monotonic()
        return time.monotonic() - self._lost_since < self._policy.timeout

    def _skip(self, parcels: int, error: TargetError) -> None:
        rows = 0
        for _ in range(parcels):
            parcel = self._unsent.popleft()
            rows += parcel.request.rows
            if parcel.on_settled:
                parcel.on_settled(parcel.request.rows)
        self._counts["rows_skipped"] += rows
        self._attempts = 0
        log.warning("%s: %s; skipped %d rows", self._name, error, rows)

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._seat.supervisor.out_of_patience:
                raise StoppedError(f"{self._name}: stopped while waiting to retry")
            time.sleep(min(left, _POLL_SECONDS))
