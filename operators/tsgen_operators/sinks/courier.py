"""Runs one writer on a thread of its own, so that every connection has a request in flight."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic

import pyarrow as pa

from tsgen_operators.blame import blaming
from tsgen_operators.chunk import DEPARTURE, DUE, Chunk
from tsgen_operators.errors import DataError
from tsgen_operators.sinks.delivery import CONFIRMATION_SECONDS, Delivery, Parcel
from tsgen_operators.sinks.target import FailurePolicy, R, Seat, Target
from tsgen_operators.supervisor import StoppedError

_IDLE_SECONDS = 0.1
# The dataflow waits while a writer has more than this queued, which is what slows the source.
_QUEUED_BYTES = 1 << 20
_QUEUED_CHUNKS = 2
# Rows with a time of their own come in small chunks, and should not wait for another writer.
_QUEUED_TIMED_CHUNKS = 64
_QUEUED_WINDOWS = 8
_FIRST_PORTION = 64


class Courier(Generic[R]):
    """Its methods are for the dataflow's thread. Failures go to the supervisor."""

    def __init__(self, target: Target[R], seat: Seat, policy: FailurePolicy) -> None:
        self._target = target
        self._seat = seat
        self._writer = target.writer(seat)
        self._delivery = Delivery(str(target), self._writer, seat, policy)
        self._tasks: queue.SimpleQueue[tuple[Callable[[], None], int] | None] = queue.SimpleQueue()
        self._progress = threading.Condition()
        self._queued_tasks = self._queued_bytes = 0
        self._ended = False
        self._resume_state = seat.resume_state
        self._thread = threading.Thread(target=self._work, name=f"writer-{seat.index}", daemon=True)
        seat.supervisor.portion = _FIRST_PORTION
        self._thread.start()
        self._submit(self._delivery.open)

    def deliver(self, chunk: Chunk) -> int:
        """Encode and queue a chunk. Returns the number of rows that the format left out."""
        most = _queue_length(chunk)
        self._wait(lambda: self._queued_bytes < _QUEUED_BYTES and self._queued_tasks < most)
        if self._ended:
            return 0
        try:
            requests = list(self._target.encode(chunk))
        except DataError as error:
            if not chunk.on_refused:
                raise
            return sum(map(self.deliver, chunk.on_refused(chunk, str(error))))
        left_out = len(chunk) - sum(request.rows for request in requests)
        parcels = list(_parcels(chunk, requests, left_out))
        self._submit(partial(self._send, parcels), sum(request.size for request in requests))
        if chunk.on_settled and left_out:
            chunk.on_settled(left_out)
        return left_out

    def expect(self, names: pa.Array) -> None:
        warming = self._seat.supervisor.warming
        warming.add(self._seat.index)
        self._submit(partial(self._writer.expect, names))
        self._submit(partial(warming.discard, self._seat.index))

    def start_flush(self) -> None:
        self._submit(self._flush)

    def start_finish(self) -> None:
        if not self._seat.supervisor.error:
            self._submit(self._finish)
        self._tasks.put(None)

    def wait_until_idle(self) -> None:
        self._wait(lambda: not self._queued_tasks)

    def wait_until_ended(self) -> None:
        self._wait(lambda: False)

    def state(self) -> dict[str, Any]:
        return {"writer": self._resume_state, "counts": dict(self._seat.tally.counts)}

    def _submit(self, task: Callable[[], None], size: int = 0) -> None:
        with self._progress:
            self._queued_tasks += 1
            self._queued_bytes += size
        self._tasks.put((task, size))

    def _wait(self, done: Callable[[], bool]) -> None:
        supervisor = self._seat.supervisor
        with self._progress:
            while not (done() or self._ended):
                if supervisor.out_of_patience:
                    self._ended = True
                    cause = f"{self._target}: stopped before the last rows were confirmed"
                    supervisor.fail(StoppedError(cause))
                else:
                    began = time.perf_counter()
                    self._progress.wait(_IDLE_SECONDS)
                    supervisor.seconds_waited += time.perf_counter() - began

    def _work(self) -> None:
        try:
            with blaming(self._target):
                while not self._ended and self._run_next_task():
                    pass
        except Exception as error:
            self._seat.supervisor.fail(error)
        finally:
            self._writer.close()
            with self._progress:
                self._ended = True
                self._progress.notify()

    def _run_next_task(self) -> bool:
        try:
            entry = self._tasks.get(self._delivery.settled, _IDLE_SECONDS)
        except queue.Empty:
            self._delivery.advance(CONFIRMATION_SECONDS)
            return True
        if entry is None:
            return False
        task, size = entry
        task()
        with self._progress:
            self._queued_tasks -= 1
            self._queued_bytes -= size
            self._progress.notify()
        return True

    def _send(self, parcels: list[Parcel[R]]) -> None:
        rows, count, busy = sum(parcel.request.rows for parcel in parcels), len(parcels), 1e-6
        parcels.reverse()
        while parcels and not self._ended:
            if parcels[-1].departure:
                self._delivery.wait_until(parcels[-1].departure)
            began = time.perf_counter()
            self._delivery.send(parcels.pop())
            busy += time.perf_counter() - began
        self._seat.supervisor.note_speed(rows, count, busy)

    def _flush(self) -> None:
        self._delivery.flush()
        if self._seat.supervisor.resumable:
            self._resume_state = self._writer.checkpoint()

    def _finish(self) -> None:
        self._delivery.flush()
        self._writer.finish()


def _queue_length(chunk: Chunk) -> int:
    if DEPARTURE in chunk.marks:
        return _QUEUED_WINDOWS
    return _QUEUED_TIMED_CHUNKS if DUE in chunk.marks or chunk.on_settled else _QUEUED_CHUNKS


def _parcels(chunk: Chunk, requests: list[R], left_out: int) -> Iterator[Parcel[R]]:
    dues, departures, start = chunk.marks.get(DUE), chunk.marks.get(DEPARTURE), 0
    for request in requests:
        stop = start + request.rows
        # The rows left out may all have come first, and no request may leave early.
        departure = 0.0 if departures is None else float(departures[stop + left_out - 1])
        yield Parcel(
            request, None if dues is None else dues[start:stop], chunk.on_settled, departure
        )
        start = stop
