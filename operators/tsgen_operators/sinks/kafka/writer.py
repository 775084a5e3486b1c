"""One producer."""

import logging
import threading
import time
from collections import deque

from confluent_kafka import Producer

from tsgen_operators.errors import AccessError, TargetError
from tsgen_operators.sinks.kafka.client import Client
from tsgen_operators.sinks.kafka.cluster import Cluster
from tsgen_operators.sinks.kafka.flight import Flight
from tsgen_operators.sinks.kafka.request import KafkaRequest
from tsgen_operators.sinks.target import Seat, Writer

log = logging.getLogger("tsgen_operators")

_SLICE_MESSAGES = 2000
_FLUSH_SECONDS = 0.01
_PURGE_SECONDS = 2.0
_UNSEEN_LOSS = (
    "the connection broke, or the broker ended it to refuse a message; with acks 0 nobody can "
    "tell which messages were lost, so use `acks: 1`"
)


class KafkaWriter(Writer[KafkaRequest]):
    """librdkafka reconnects and resends by itself, until the seat's timeout has passed."""

    def __init__(self, cluster: Cluster, topic: str, seat: Seat, ready: threading.Event) -> None:
        """`ready` is set by the first writer to find that the topic's leaders serve it."""
        self._ready = ready
        self._cluster = cluster
        self._topic = topic
        self._seat = seat
        self._properties = cluster.producer_properties(seat.index, seat.count)
        self._patience = seat.timeout + float(self._properties["linger.ms"]) / 1000
        self._unacknowledged = self._properties.get("acks") == "0"
        self._connection: Client[Producer] | None = None
        self._flights: deque[Flight] = deque()
        self._progress_at = 0.0
        self._hurried = False

    @property
    def _client(self) -> Client[Producer]:
        assert self._connection
        return self._connection

    def open(self) -> None:
        properties = {**self._properties, "delivery.report.only.error": True}
        self._connection = Client(Producer, self._cluster, properties, warns=not self._seat.index)
        partitions = self._client.partitions(self._topic, self._seat.timeout)
        if self._unacknowledged and not self._ready.is_set():
            from tsgen_operators.sinks.kafka.admin import wait_for_leaders

            wait_for_leaders(self._cluster, self._topic, partitions, self._seat.timeout)
            self._ready.set()
        self._client.forget_trouble()

    def send(self, request: KafkaRequest) -> None:
        self._hurried = False
        flight, producer = Flight(request), self._client.handle
        self._flights.append(flight)
        while (before := flight.queued) < request.messages:
            was_empty = not len(producer)
            had_room = flight.enqueue(producer, self._topic, _SLICE_MESSAGES)
            if flight.queued == before and was_empty:
                raise AccessError("a message is larger than queue.buffering.max.kbytes; raise that")
            if flight.queued > before and len(self._flights) == 1:
                self._progress_at = time.monotonic()
            if not had_room:
                producer.flush(_FLUSH_SECONDS)
                self._settle()

    def pending(self, wait: float) -> int:
        producer = self._client.handle
        if self._hurried:
            producer.flush(wait if self._flights else 0)
        else:
            producer.poll(wait if self._flights else 0)
        self._settle()
        if error := next((flight.error for flight in self._flights if flight.error), None):
            self._let_the_others_arrive()
            raise self._client.failure(error)
        return len(self._flights)

    def _settle(self) -> None:
        while self._flights and self._flights[0].delivered:
            self._flights.popleft()
            self._progress_at = time.monotonic()
            self._client.forget_trouble()
        if self._client.connection_broke():
            if self._unacknowledged:
                # Not one to retry, since there is no telling what to send again.
                raise TargetError(_UNSEEN_LOSS)
            log.warning("%s: the connection broke; reconnecting", self._cluster)
        oldest = next((flight for flight in self._flights if not flight.reported), None)
        if oldest and time.monotonic() - max(oldest.started_at, self._progress_at) > self._patience:
            raise self._client.silence(self._seat.timeout)

    def _let_the_others_arrive(self) -> None:
        """Then only the refused messages are left, and the counts are exact."""
        while self._client.handle.flush(_FLUSH_SECONDS):
            self._settle()

    def hurry(self) -> None:
        self._hurried = True

    def finish(self) -> None:
        if self._unacknowledged and self._connection:
            # A broker answers in order, so by then it has taken or refused the last messages.
            self._client.partitions(self._topic, self._seat.timeout)
            self._settle()

    def remainder(self, request: KafkaRequest) -> KafkaRequest | None:
        self._purge()
        flight = next((flight for flight in self._flights if flight.request is request), None)
        return flight.remainder() if flight else None

    def _purge(self) -> None:
        """Fail whatever is still queued or unanswered, and take those reports."""
        if len(self._client.handle):
            self._client.handle.purge()
            self._client.handle.flush(_PURGE_SECONDS)

    def close(self) -> None:
        if self._connection:
            self._purge()
        self._flights.clear()
        self._connection = None
