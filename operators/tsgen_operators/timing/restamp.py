"""Replaces timestamps with the time of sending."""

from typing import Any

import numpy as np

from tsgen_operators.arrays import Ints, run_starts
from tsgen_operators.chunk import DEPARTURE, RECORDED, Chunk
from tsgen_operators.dataset import Feed, Lane, WrappedFeed, Wrapper
from tsgen_operators.layout import TICKS_PER_SECOND


class Stamper:
    """Hands out timestamps that never repeat within a table."""

    def __init__(self, saved: bytes = b"") -> None:
        self._latest = np.frombuffer(saved, "<i8").copy()

    def save(self) -> bytes:
        return self._latest.tobytes()

    def stamp(self, codes: Ints, now: int | Ints) -> Ints:
        """`now` for each row, or the next free tick of its table."""
        missing = int(codes.max()) + 1 - len(self._latest)
        if missing > 0:
            self._latest = np.pad(self._latest, (0, max(missing, len(self._latest))))
        order = np.argsort(codes, kind="stable")
        tables, wanted = codes[order], np.broadcast_to(now, len(codes))[order]
        starts = run_starts(tables)
        firsts = np.repeat(starts, np.diff(starts, append=len(codes)))
        ranks = np.arange(len(codes)) - firsts
        # A stamp less its rank never falls within a table. `lift` keeps the tables apart.
        lift = firsts * (int(np.ptp(wanted)) + len(codes)) - int(wanted.min())
        bases = np.maximum.accumulate(wanted - ranks + lift) - lift
        stamps = np.empty(len(codes), np.int64)
        stamps[order] = np.maximum(bases, self._latest[tables] + 1) + ranks
        np.maximum.at(self._latest, codes, stamps)
        return stamps


class Restamped(Wrapper):
    """Where a table has more than a row per tick, its timestamps run ahead of the clock."""

    def time_range(self) -> None:
        return None

    def feed(self, lane: Lane, position: Any = None) -> Feed:
        position = position or {"inner": None, "latest": b""}
        inner = self.inner.feed(lane, position["inner"])
        return _RestampedFeed(inner, lane, Stamper(position["latest"]))


class _RestampedFeed(WrappedFeed):
    def __init__(self, inner: Feed, lane: Lane, stamper: Stamper) -> None:
        super().__init__(inner, lane)
        self._stamper = stamper

    def position(self) -> Any:
        return {"inner": self._inner.position(), "latest": self._stamper.save()}

    def read(self) -> list[Chunk]:
        return [self._restamp(chunk) for chunk in self._inner.read()]

    def _restamp(self, chunk: Chunk) -> Chunk:
        now = self._clock.now()
        leaving = np.maximum(chunk.marks.get(DEPARTURE, now), now)
        ticks = (leaving * TICKS_PER_SECOND[chunk.layout.precision]).astype(np.int64)
        stamps = self._stamper.stamp(chunk.codes, ticks)
        return chunk.marked(RECORDED, chunk.timestamps).with_timestamps(stamps)
