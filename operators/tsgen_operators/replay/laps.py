"""The rows of a recording as they are played: sorted, repeated and cut short."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import Bools, Ints, from_numpy
from tsgen_operators.replay.offsets import moved
from tsgen_operators.replay.recording import Recording, Survey
from tsgen_operators.replay.records import Audit
from tsgen_operators.replay.rows import RowCounter, codes_of, only, times_of, with_times
from tsgen_operators.replay.sorting import SpilledRows, by_time


@dataclass(frozen=True)
class Playback:
    rows_per_table: int | None = None
    """None for all that there are, or without end under `repeat`."""
    repeat: bool = False
    in_time_order: bool = False
    rows_per_batch: int = 10_000
    interlace: int | None = None
    """Rows of each table in a round, 0 for all, or None for the order of the file."""

    def lap_count(self, survey: Survey) -> int | None:
        if not self.repeat:
            return 1
        fewest = int(survey.rows[survey.rows > 0].min())
        return self.rows_per_table and -(-self.rows_per_table // fewest)


def lap_lengths(recording: Recording, playback: Playback) -> Ints:
    """How far each table's timestamps move on from one lap to the next."""
    survey = recording.survey()
    if recording.has_times or playback.in_time_order:
        length = survey.greatest - survey.least + max(recording.step, 1)
        return np.full(len(survey.rows), min(length, (1 << 63) - 1))
    return survey.rows * recording.step


class Laps:
    """Plays laps in stretches. A short recording stays in memory, with many laps to a stretch."""

    def __init__(
        self, recording: Recording, playback: Playback, audit: Audit, rows_in_memory: int
    ) -> None:
        self._recording = recording
        self._playback = playback
        self._audit = audit
        self._kept: Iterable[pa.RecordBatch] | None = None
        self._per_stretch = 1
        self._count: int | None = 1
        self.register = recording.new_register()
        self.rows_left_out = 0
        if playback.repeat or playback.in_time_order:
            self._look_ahead(rows_in_memory)

    def _look_ahead(self, rows_in_memory: int) -> None:
        survey = self._recording.survey(Audit(self._audit.on_block))
        self._audit.counts.update(survey.audit.counts)
        self._audit.first_bad_row = survey.audit.first_bad_row
        self._count = self._playback.lap_count(survey)
        needs_sorting = self._playback.in_time_order and not survey.in_time_order
        if (total := int(survey.rows.sum())) <= rows_in_memory:
            rows = pa.concat_batches(list(self._read_again()))
            self._kept = [by_time(rows) if needs_sorting else rows]
            self._per_stretch = max(rows_in_memory // 8 // total, 1)
        elif needs_sorting:
            self._kept = SpilledRows(self._read_again(), rows_in_memory, self._audit.on_block)

    def _read_again(self) -> Iterator[pa.RecordBatch]:
        return self._recording.rows(self.register, Audit(self._audit.on_block))

    def exists(self, stretch: int) -> bool:
        return self._count is None or stretch * self._per_stretch < self._count

    def rows(self, stretch: int) -> Iterator[pa.RecordBatch]:
        playback, lap = self._playback, stretch * self._per_stretch
        if playback.repeat or playback.in_time_order:
            batches = self._kept or self._read_again()
        else:
            batches = self._recording.rows(self.register, self._audit)
        counter = RowCounter(self._recording.survey().rows * lap if lap else None)
        for rows in batches:
            if playback.repeat:
                rows = self._in_laps(rows, lap)
            if playback.rows_per_table:
                wanted = counter.number(codes_of(rows)) < playback.rows_per_table
                self.rows_left_out += 0 if lap else self._left_out(wanted)
                rows = only(rows, wanted)
            yield rows

    def _left_out(self, wanted: Bools) -> int:
        """Of the first lap only: the others leave out nothing that was not sent before."""
        if self._per_stretch > 1:
            wanted = wanted[: int(self._recording.survey().rows.sum())]
        return len(wanted) - int(np.count_nonzero(wanted))

    def _in_laps(self, rows: pa.RecordBatch, first: int) -> pa.RecordBatch:
        count = min(self._per_stretch, self._count - first) if self._count else self._per_stretch
        lengths = lap_lengths(self._recording, self._playback)[codes_of(rows)]
        moved(times_of(rows), int(lengths.max()) * (first + count - 1), "`rows_per_table`")
        times = times_of(rows) + np.arange(first, first + count)[:, None] * lengths
        if count > 1:
            rows = rows.take(from_numpy(np.tile(np.arange(len(rows)), count)))
        return with_times(rows, times.reshape(-1))

    def close(self) -> None:
        if isinstance(self._kept, SpilledRows):
            self._kept.close()
