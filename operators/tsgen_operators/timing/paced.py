"""Holds each row at its source until it is due, so that waiting costs no memory."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tsgen_operators.arrays import Floats, Ints
from tsgen_operators.chunk import DUE, Chunk, Distinct, Repeat
from tsgen_operators.dataset import Dataset, Feed, Lane, WrappedFeed, Wrapper
from tsgen_operators.timing.release import Early, OnTime
from tsgen_operators.timing.schedules import Course, Schedule

# How long after `duration` the rows that were due within it may still go out.
_OVERTIME = 1.0
_ROUNDING = 1e-6


class Paced(Wrapper):
    """Releases rows on absolute deadlines, about every 5 ms at most. A late lane catches up.

    A row is due when all `schedules` say so. After `duration` seconds the dataset ends.
    `group` consecutive rows of a batch are released together, to fill a message.

    Without a schedule it releases whole batches, in portions that the sink can soon deliver.
    A slow target then delays neither a checkpoint nor the end.
    """

    def __init__(
        self,
        inner: Dataset,
        *schedules: Schedule,
        duration: float | None = None,
        busy_wait: bool = False,
        group: int = 1,
    ) -> None:
        super().__init__(inner)
        self.schedules = schedules
        self.duration = duration or math.inf
        self.busy_wait = busy_wait
        self.group = group

    def row_count(self) -> int | None:
        return self.inner.row_count() if math.isinf(self.duration) else None

    def feed(self, lane: Lane, position: Any = None) -> Feed:
        states = [None] * len(self.schedules)
        position = position or {"inner": None, "states": states, "released": 0, "elapsed": 0.0}
        return _Gate(self, lane, position)


class _Gate(WrappedFeed):
    def __init__(self, paced: Paced, lane: Lane, position: dict[str, Any]) -> None:
        super().__init__(
            paced.inner.feed(replace(lane, paced=bool(paced.schedules)), position["inner"]), lane
        )
        self._paced = paced
        self._resumed = position
        self._origin = math.nan
        self._states: Sequence[Any] = position["states"]
        # A position is the start of the held chunk, plus the rows of it already released.
        self._before_held = position["inner"], self._states
        self._held: Chunk | None = None
        self._released: int = position["released"]
        early = lane.sink_waits and not paced.busy_wait
        self._release = Early(lane) if early else OnTime(lane, busy_wait=paced.busy_wait)

    def position(self) -> Any:
        if math.isnan(self._origin):
            return self._resumed
        inner, states = self._before_held if self._held else (self._inner.position(), self._states)
        elapsed = self._clock.now() - self._origin
        return {"inner": inner, "states": states, "released": self._released, "elapsed": elapsed}

    def wake_at(self) -> float:
        if math.isnan(self._origin):
            return -math.inf
        if self._held is None:
            return min(self._inner.wake_at(), self._origin + self._paced.duration)
        if not self._paced.schedules:
            return -math.inf
        due = float(self._held.marks[DUE][self._released])
        return min(self._release.wake_at(due), self._origin + self._paced.duration)

    def read(self) -> list[Chunk]:
        held = self._held = self._held or self._read_ahead()
        if held is None:
            return []
        start, timed = self._released, bool(self._paced.schedules)
        stop = self._end_of_due(held) if timed else self._end_of_portion(held)
        if stop <= start:
            return []
        self._held, self._released = (None, 0) if stop == len(held) else (held, stop)
        rows = held if stop - start == len(held) else held.slice(start, stop)
        return [self._release.released(rows, ends_chunk=stop == len(held)) if timed else rows]

    def _end_of_due(self, held: Chunk) -> int:
        paced, dues = self._paced, held.marks[DUE]
        sendable = int(np.searchsorted(dues, self._origin + paced.duration - _ROUNDING))
        if self._released >= sendable or self._elapsed() > paced.duration + _OVERTIME:
            raise StopIteration
        horizon = self._release.horizon(float(dues[self._released]))
        return min(sendable, int(np.searchsorted(dues, horizon, "right")))

    def _end_of_portion(self, held: Chunk) -> int:
        if self._elapsed() >= self._paced.duration:
            raise StopIteration
        wanted = min(self._released + self._lane.supervisor.portion, len(held))
        return int(held.cuts[held.cuts.searchsorted(math.ceil(wanted))])

    def _elapsed(self) -> float:
        if math.isnan(self._origin):
            self._origin = self._lane.supervisor.origin(self._resumed["elapsed"])
        return self._clock.now() - self._origin

    def _read_ahead(self) -> Chunk | None:
        self._before_held = self._inner.position(), self._states
        try:
            chunks = self._inner.read()
        finally:
            # After the read, so that opening a source does not count as lateness; and even
            # at its end, because other processes wait for this one to ask for the origin.
            elapsed = self._elapsed()
        if not chunks:
            if elapsed >= self._paced.duration:
                raise StopIteration
            return None
        chunk = chunks[0] if len(chunks) == 1 else Chunk.concat(chunks)
        if self._paced.schedules:
            # Its columns are formatted once, instead of a few rows at every tick.
            whole = Distinct(chunk, frozenset(range(len(chunk.layout.columns))))
            repeat = Repeat(whole, np.arange(len(chunk), dtype=np.int32))
            chunk = chunk.marked(DUE, self._origin + self._offsets(chunk)).repeating([repeat])
        if self._released >= len(chunk):
            self._released -= len(chunk)
            return None
        return chunk

    def _offsets(self, chunk: Chunk) -> Floats:
        course = Course(self._paced.inner, self._lane, self._origin)
        pairs = zip(self._paced.schedules, self._states, strict=True)
        results = [schedule.offsets(chunk, state, course) for schedule, state in pairs]
        self._states = [state for _, state in results]
        offsets: Floats = np.maximum.accumulate(np.max([each for each, _ in results], axis=0))
        if self._paced.group == 1:
            return offsets
        sizes = np.diff(chunk.cuts, prepend=0)
        ends, starts = np.repeat(chunk.cuts, sizes), np.repeat(chunk.cuts - sizes, sizes)
        groups = (np.arange(len(chunk)) - starts) // self._paced.group + 1
        last_rows: Ints = np.minimum(starts + groups * self._paced.group, ends) - 1
        return offsets[last_rows]
