"""Runs the subscribers of one step, and closes their accounts when it ends."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from tsgen_operators.blame import blaming
from tsgen_operators.observe.ledger import Ledger, Sightings
from tsgen_operators.observe.target import ObservedTarget
from tsgen_operators.sinks.target import Target
from tsgen_operators.supervisor import Supervisor

log = logging.getLogger("tsgen_operators")

_ROUND_SECONDS = 0.1
_POLL_SECONDS = 0.05
_SILENCE_FOR_DUPLICATES = 0.25
_BUSY_PERCENT = 50
_OUTCOMES = ("expected", "received", "lost", "duplicated", "unexpected", "unchecked")


class Listener(ABC):
    """One subscriber. It hears every message sent after it was made."""

    waited = 0.0
    """Seconds spent with nothing to read."""

    @abstractmethod
    def receive(self, wait: float) -> list[bytes]:
        """The payloads that have arrived, after waiting up to `wait` seconds for the first."""

    @abstractmethod
    def close(self) -> None: ...


class Observer:
    """A context in which the subscribers stand ready. Send through `wrap(target)`.

    Leaving it waits until every message has arrived, or none has for `patience` seconds.
    """

    def __init__(
        self,
        listen: Callable[[int], Listener],
        subscribers: int,
        supervisor: Supervisor,
        patience: float = 5.0,
    ) -> None:
        self.tally = supervisor.new_tally()
        self._listen = listen
        self._supervisor = supervisor
        self._patience = patience
        self._ledger = Ledger(subscribers, self.tally, patience)
        self._listeners: list[Listener] = []
        self._threads: list[threading.Thread] = []
        self._ended = threading.Event()
        self._reconciling = threading.Lock()
        self._busiest = 0.0

    def wrap(self, target: Target[Any]) -> Target[Any]:
        return ObservedTarget(target, self._ledger)

    def __enter__(self) -> Self:
        with ThreadPoolExecutor(16) as pool:
            futures = [pool.submit(self._listen, n) for n in range(len(self._ledger.received))]
        self._listeners = [future.result() for future in futures if not future.exception()]
        if error := next(filter(None, (future.exception() for future in futures)), None):
            for listener in self._listeners:
                listener.close()
            with blaming("observe"):
                raise error
        self.tally.counts.update({f"observed_{outcome}": 0 for outcome in _OUTCOMES})
        for number in range(len(self._listeners)):
            self._start(self._receive, number)
        self._start(self._keep_reconciling)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        waited_out = not kind and self._wait_for_the_rest()
        self._ended.set()
        for thread in self._threads:
            thread.join()
        self._ledger.reconcile()
        self._ledger.write_off("observed_lost" if waited_out else "observed_unchecked")
        self._conclude()

    def _start(self, work: Callable[..., None], *arguments: int) -> None:
        def guarded() -> None:
            try:
                with blaming("observe"):
                    work(*arguments)
            except Exception as error:
                self._supervisor.fail(error)

        self._threads.append(threading.Thread(target=guarded, name="observer", daemon=True))
        self._threads[-1].start()

    def _receive(self, number: int) -> None:
        listener, arrivals = self._listeners[number], self._ledger.received[number]
        began = None
        try:
            while not self._ended.is_set():
                if payloads := listener.receive(_POLL_SECONDS):
                    now = time.monotonic()
                    arrivals.append(Sightings.of(payloads, now))
                    began = began or (now, listener.waited)
                    latest = now, listener.waited
        finally:
            listener.close()
        if began and (span := latest[0] - began[0]) > _ROUND_SECONDS:
            self._busiest = max(self._busiest, 1 - (latest[1] - began[1]) / span)

    def _keep_reconciling(self) -> None:
        while not self._ended.wait(_ROUND_SECONDS):
            self._awaited()

    def _awaited(self) -> int:
        with self._reconciling:
            self._ledger.reconcile()
            return self._ledger.awaited

    def _wait_for_the_rest(self) -> bool:
        """False if a failure or a stop cut the wait short."""
        ended = time.monotonic()
        while not (self._supervisor.error or self._supervisor.out_of_patience):
            # Read first: what arrives while the ledger is busy is no silence.
            now = time.monotonic()
            enough = self._patience if self._awaited() else _SILENCE_FOR_DUPLICATES
            if now - max(ended, self._ledger.last_match) >= enough:
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def _conclude(self) -> None:
        counts, seconds = self.tally.counts, self._ledger.last_match - self._ledger.first_send
        if seconds > 0:
            counts["observed_per_second"] = round(counts["observed_received"] / seconds)
        counts["observer_busy_percent"] = busy = round(100 * self._busiest)
        if busy > _BUSY_PERCENT:
            log.warning(
                "observe: a subscriber was busy %d%% of the time, so latency and losses may be "
                "its own; lower the rate or the number of subscribers",
                busy,
            )
        if unchecked := counts["observed_unchecked"]:
            log.warning("observe: could not wait for %s messages", f"{unchecked:,}")
