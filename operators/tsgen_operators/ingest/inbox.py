"""Gathers messages into batches, and acknowledges each batch once its rows are stored."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from tsgen_operators.blame import blaming
from tsgen_operators.dataset import Lane
from tsgen_operators.errors import TransientError
from tsgen_operators.ingest.packets import Publishes
from tsgen_operators.ingest.subscriber import Subscriber, Subscription
from tsgen_operators.sinks.target import FailurePolicy

log = logging.getLogger("tsgen_operators")

_SHORT_NAP = 0.002
_LONG_NAP = 0.0125
_SMALL_WINDOW = 128
_IDLE_SECONDS = 0.1
_OLDEST_SECONDS = 0.05
_BATCH_BYTES = 2 << 20
# Beyond this much unsettled data the socket is left unread, which slows the broker.
_HELD_BYTES = 16 << 20


def nap_after(messages: int) -> float:
    """Naps let work pile up, which saves CPU. But a broker with a small window waits for us."""
    return _SHORT_NAP if messages <= _SMALL_WINDOW else _LONG_NAP


@dataclass
class Batch:
    messages: Publishes
    arrived: int
    """When its first message did, in nanoseconds since the epoch."""
    size: int
    connection: int
    """Packet identifiers mean nothing to a later connection."""
    rejected: set[int] = field(default_factory=set)
    _unsettled: int | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def expect(self, rows: int) -> None:
        self._unsettled = rows

    def settle(self, rows: int) -> None:
        with self._lock:
            assert self._unsettled is not None
            self._unsettled -= rows

    @property
    def taken(self) -> bool:
        return self._unsettled is not None

    @property
    def settled(self) -> bool:
        return self._unsettled == 0


class Inbox:
    """Its own thread serves the socket, so the session stays alive while the target is away.

    A batch closes after 50 ms, or sooner if the broker falls quiet while the target is idle:
    the broker's in-flight window may be full, and it then waits for acknowledgements.
    """

    def __init__(
        self, subscription: Subscription, policy: FailurePolicy, lane: Lane, batch_size: int
    ) -> None:
        self._subscription = subscription
        self._policy = policy
        self._supervisor = lane.supervisor
        self._counts = lane.supervisor.new_tally().counts
        self._batch_size = batch_size
        self._parts: list[Publishes] = []
        self._arrived = self._gathered_messages = self._gathered_bytes = self._held_bytes = 0
        self._closes_at = 0.0
        self._untaken: deque[Batch] = deque()
        self._unacknowledged: deque[Batch] = deque()
        self._connection = 0
        self._closing = threading.Event()
        with blaming(subscription):
            self._subscriber = Subscriber(subscription, policy.timeout)
        log.info("%s: subscribed to %s", subscription, subscription.topic_filter)
        self._thread = threading.Thread(target=self._work, name="inbox", daemon=True)
        self._thread.start()

    def take(self) -> Batch | None:
        """The caller must then call the batch's `expect`."""
        return self._untaken.popleft() if self._untaken else None

    def close(self) -> None:
        """Acknowledge what gets stored in time. The broker keeps the rest for the next run."""
        self._closing.set()
        self._thread.join()

    def _work(self) -> None:
        try:
            with blaming(self._subscription):
                self._serve_until_finished()
        except Exception as error:
            self._supervisor.fail(error)
        finally:
            self._subscriber.close()

    def _serve_until_finished(self) -> None:
        while not self._finished():
            try:
                self._serve()
            except TransientError as error:
                if not self._reconnect(error):
                    return
        self._acknowledge()

    def _finished(self) -> bool:
        if not self._closing.is_set():
            return False
        owed = any(batch.taken and not batch.settled for batch in self._unacknowledged)
        return not owed or bool(self._supervisor.error) or self._supervisor.out_of_patience

    def _serve(self) -> None:
        self._acknowledge()
        if self._closing.is_set() or self._held_bytes > _HELD_BYTES:
            self._subscriber.pause(_SHORT_NAP)
            return
        if self._parts:
            time.sleep(nap_after(self._gathered_messages))
        wait = 0 if self._parts else _SHORT_NAP if self._unacknowledged else _IDLE_SECONDS
        messages = self._subscriber.receive(wait)
        if messages:
            self._gather(messages)
        full = self._gathered_messages >= self._batch_size or self._gathered_bytes >= _BATCH_BYTES
        idle = not messages and not self._unacknowledged
        if self._parts and (full or idle or time.monotonic() >= self._closes_at):
            self._close_batch()

    def _gather(self, messages: Publishes) -> None:
        if not self._parts:
            self._arrived, self._closes_at = time.time_ns(), time.monotonic() + _OLDEST_SECONDS
        self._parts.append(messages)
        self._gathered_messages += len(messages)
        self._gathered_bytes += messages.payloads.nbytes + messages.topics.nbytes

    def _close_batch(self) -> None:
        messages = Publishes.concat(self._parts)
        batch = Batch(messages, self._arrived, self._gathered_bytes, self._connection)
        self._parts, self._gathered_messages, self._gathered_bytes = [], 0, 0
        self._held_bytes += batch.size
        if self._subscription.qos and (unprotected := int((messages.ids == 0).sum())):
            self._counts["messages_published_at_qos_0"] += unprotected
        self._unacknowledged.append(batch)
        self._untaken.append(batch)

    def _acknowledge(self) -> None:
        # Batches settle in any order, but MQTT wants acknowledgements in the order of arrival.
        while self._unacknowledged and self._unacknowledged[0].settled:
            batch = self._unacknowledged.popleft()
            self._held_bytes -= batch.size
            if batch.connection == self._connection:
                self._subscriber.acknowledge(batch.messages)

    def _reconnect(self, error: TransientError) -> bool:
        """False if the step ends meanwhile."""
        self._subscriber.close()
        if self._parts:
            self._close_batch()
        self._connection += 1
        retries = self._policy.max_retries
        for attempt in range(1, retries + 1):
            log.warning("%s: %s; retry %d of %d", self._subscription, error, attempt, retries)
            if self._closing.wait(self._policy.retry_interval):
                return False
            try:
                self._subscriber = Subscriber(self._subscription, self._policy.timeout)
            except TransientError as next_error:
                error = next_error
                continue
            self._counts["broker_reconnects"] += 1
            if self._subscription.session_expiry and not self._subscriber.resumed:
                self._counts["broker_sessions_lost"] += 1
                log.warning("%s: the broker has lost the session's messages", self._subscription)
            return True
        raise error
