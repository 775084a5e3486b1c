"""When a gate lets go of rows whose time is known."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from tsgen_operators.arrays import run_starts
from tsgen_operators.chunk import DEPARTURE, DUE, Chunk
from tsgen_operators.dataset import Lane

_TICK = 0.005
_SPIN = 0.002
_WINDOW = 0.05
# A tick shorter than a request takes would make the requests queue up.
_TICK_PER_REQUEST = 1.5


class Release(ABC):
    """Rows leave in ticks of 5 ms, or longer ones for a slow target."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._clock = lane.supervisor.clock

    @property
    def _tick(self) -> float:
        return max(_TICK, _TICK_PER_REQUEST * self._lane.supervisor.request_seconds)

    @abstractmethod
    def wake_at(self, due: float) -> float:
        """When to ask for the `horizon` of a row that is due then."""

    @abstractmethod
    def horizon(self, due: float) -> float:
        """The latest time that a row released now may be due. `due` is the next row's."""

    @abstractmethod
    def released(self, rows: Chunk, *, ends_chunk: bool) -> Chunk: ...


class OnTime(Release):
    """Releases rows once they are due."""

    def __init__(self, lane: Lane, *, busy_wait: bool) -> None:
        super().__init__(lane)
        self._spin = _SPIN * busy_wait
        self._next_tick = -math.inf

    def wake_at(self, due: float) -> float:
        return max(due, self._next_tick) - self._spin

    def horizon(self, due: float) -> float:
        if self._spin and self._clock.now() >= self.wake_at(due):
            self._clock.spin_until(max(due, self._next_tick))
        return self._clock.now()

    def released(self, rows: Chunk, *, ends_chunk: bool) -> Chunk:
        self._next_tick = -math.inf if ends_chunk else self._clock.now() + self._tick
        return rows


class Early(Release):
    """Releases a window of rows before it begins, cut into ticks for the sink to time.

    Making and encoding rows then delays none, and is paid once a window instead of once a tick.
    All lanes have the same windows, so that a checkpoint finds them equally far ahead.
    """

    def wake_at(self, due: float) -> float:
        return (due // _WINDOW - 1) * _WINDOW

    def horizon(self, due: float) -> float:
        return (self._clock.now() // _WINDOW + 2) * _WINDOW

    def released(self, rows: Chunk, *, ends_chunk: bool) -> Chunk:
        dues, lane = rows.marks[DUE], self._lane
        # Lanes take turns within a tick, since their writers share the GIL.
        ticks = np.floor(dues / self._tick + lane.index / lane.count) * (2 * self._tick < _WINDOW)
        ticks[dues <= self._clock.now()] = -1
        ends = np.append(run_starts(ticks)[1:], len(rows))
        departures = np.repeat(dues[ends - 1], np.diff(ends, prepend=0))
        cut = replace(rows, cuts=np.union1d(rows.cuts, ends)).repeating(rows.repeats)
        return cut.marked(DEPARTURE, departures)
