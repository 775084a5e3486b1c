"""Chooses the rows that faults hit, and applies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tsgen_operators.arrays import Bools, Floats, Hashes
from tsgen_operators.chunk import DUE, PAYLOAD, RECORDED, Chunk
from tsgen_operators.dataset import Dataset, Feed, Lane, WrappedFeed, Wrapper
from tsgen_operators.faults.withheld import Withheld
from tsgen_operators.hashing import key_of, mix, spread, unit_floats
from tsgen_operators.layout import TICKS_PER_SECOND

FaultKind = Literal["corrupt", "late", "duplicate", "drop", "disorder"]
_WITHHOLDING = ("late", "disorder")


@dataclass(frozen=True)
class Fault:
    """Hits each row with chance `ratio`, from `after` seconds into the run, up to `count` rows.

    A `late` row waits `by` seconds: on the clock if the rows are paced, else until its table's
    timestamps have moved on that far. `disorder` always goes by timestamps, and waits a random
    part of `by`.
    """

    kind: FaultKind
    ratio: float = 1.0
    count: int | None = None
    after: float = 0.0
    length: float = math.inf
    by: float = 0.0
    payload: bytes = b""
    timestamps: tuple[int, int] | None = None
    """Only rows from the first of these up to the second are hit."""


class Faulty(Wrapper):
    """The seed, table and timestamp decide which rows are hit. A row suffers one fault at most."""

    def __init__(self, inner: Dataset, faults: Sequence[Fault], seed: int) -> None:
        super().__init__(inner)
        self.faults = faults
        self.seed = seed

    def feed(self, lane: Lane, position: Any = None) -> Feed:
        fresh = {"inner": None, "hits": [0] * len(self.faults), "elapsed": 0.0, "withheld": []}
        return _FaultyFeed(self, lane, position or fresh)


class _FaultyFeed(WrappedFeed):
    def __init__(self, faulty: Faulty, lane: Lane, position: dict[str, Any]) -> None:
        if any(fault.kind in _WITHHOLDING for fault in faulty.faults):
            # A withheld row would queue behind the rows that were handed over early.
            lane = replace(lane, sink_waits=False)
        super().__init__(faulty.inner.feed(lane, position["inner"]), lane)
        self._faults = faulty.faults
        self._keys = [key_of(faulty.seed, "fault", index) for index in range(len(faulty.faults))]
        self._hits = list(position["hits"])
        self._elapsed: float = position["elapsed"]
        self._withheld = Withheld(faulty.layout, position["withheld"], self._clock.now())
        self._inner_ended = False

    def position(self) -> Any:
        return {
            "inner": self._inner.position(),
            "hits": list(self._hits),
            "elapsed": self._elapsed,
            "withheld": self._withheld.save(self._clock.now()),
        }

    def wake_at(self) -> float:
        next_due = self._withheld.next_due()
        if self._inner_ended:
            return next_due if math.isfinite(next_due) else -math.inf
        return min(self._inner.wake_at(), next_due)

    def read(self) -> list[Chunk]:
        released = self._withheld.release_due(self._clock.now())
        if self._inner_ended:
            if not released and not math.isfinite(self._withheld.next_due()):
                raise StopIteration
            return released
        try:
            chunks = self._inner.read()
        except StopIteration:
            self._inner_ended = True
            return released + self._withheld.release_waiting_for_rows()
        return released + [spoiled for chunk in chunks if len(spoiled := self._spoil(chunk))]

    def _spoil(self, chunk: Chunk) -> Chunk:
        origin = self._lane.supervisor.origin(self._elapsed)
        self._elapsed = self._clock.now() - origin
        paced = DUE in chunk.marks
        # The microsecond makes up for rounding, so that a row due exactly `after` is hit.
        elapsed = chunk.marks[DUE] - origin + 1e-6 if paced else np.float64(self._elapsed)
        recorded = chunk.marks.get(RECORDED, chunk.timestamps)
        identities = chunk.tables.keys[chunk.codes] + spread(recorded)
        untouched = np.ones(len(chunk), np.bool_)
        copies = np.ones(len(chunk), np.int64)
        for index, fault in enumerate(self._faults):
            hashes = mix(identities ^ self._keys[index])
            hit = untouched & (unit_floats(hashes) < fault.ratio)
            hit &= (elapsed >= fault.after) & (elapsed < fault.after + fault.length)
            if fault.timestamps:
                hit &= (recorded >= fault.timestamps[0]) & (recorded < fault.timestamps[1])
            if not self._count(index, hit):
                continue
            untouched &= ~hit
            copies[hit] = {"corrupt": 1, "duplicate": 2}.get(fault.kind, 0)
            if fault.kind == "corrupt":
                payloads = chunk.marks.get(PAYLOAD, np.full(len(chunk), None))
                payloads[hit] = np.array([fault.payload], object)
                chunk = chunk.marked(PAYLOAD, payloads)
            elif fault.kind in _WITHHOLDING:
                self._withhold(fault, chunk.take(np.flatnonzero(hit)), hashes[hit])
        if not untouched.all():
            chunk = chunk.take(np.repeat(np.arange(len(chunk)), copies))
        return self._withheld.merge_into(chunk)

    def _count(self, index: int, hit: Bools) -> int:
        """Keep `hit` within this lane's part of the fault's count, and tally it."""
        fault, lane = self._faults[index], self._lane
        if fault.count is not None:
            allowed = len(range(lane.index, fault.count, lane.count)) - self._hits[index]
            hit[np.flatnonzero(hit)[allowed:]] = False
        hits = int(hit.sum())
        self._hits[index] += hits
        lane.tally.counts[f"faults.{fault.kind}"] += hits
        # The source counts what it emits, which is not quite what was generated.
        lane.tally.counts["rows_generated"] += {"drop": hits, "duplicate": -hits}.get(fault.kind, 0)
        return hits

    def _withhold(self, fault: Fault, rows: Chunk, hashes: Hashes) -> None:
        if fault.kind == "late" and DUE in rows.marks:
            self._withheld.until_due(rows.marked(DUE, rows.marks[DUE] + fault.by))
            return
        parts: Floats = unit_floats(mix(hashes)) if fault.kind == "disorder" else np.ones(len(rows))
        ticks = (parts * round(fault.by * TICKS_PER_SECOND[rows.layout.precision])).astype(np.int64)
        self._withheld.until_table_reaches(rows, rows.timestamps + ticks)
