"""A recording as a dataset."""

import logging
from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tsgen_operators.chunk import Chunk, rows_per_chunk
from tsgen_operators.dataset import Dataset, Feed, Lane
from tsgen_operators.errors import DataError
from tsgen_operators.hashing import key_of
from tsgen_operators.layout import Tables, rescale
from tsgen_operators.replay.laps import Laps, Playback, lap_lengths
from tsgen_operators.replay.recording import Recording
from tsgen_operators.replay.records import Audit
from tsgen_operators.replay.rows import codes_of, regrouped, times_of
from tsgen_operators.replay.tables import Register
from tsgen_operators.replay.window import Window

MakeTables = Callable[[pa.Array, Mapping[str, pa.Array]], Tables]
"""From names, and the tags that the rows carry, to tables with all tags and copies."""

_CHUNKS_IN_MEMORY = 4
_PACED_CHUNK_ROWS = 4096
# Each new table means making the text of all of them again, so with more, look ahead.
_MOST_TABLES_TO_GROW = 50_000

_log = logging.getLogger("tsgen_operators")


class Replayed(Dataset):
    """One lane, so the files are parsed once however many writers share its tables.

    `make_tables` must return `copies` tables in a row for each name. If the rows have no
    table's name, each table in `names` gets them all.
    """

    def __init__(
        self,
        recording: Recording,
        playback: Playback | None = None,
        make_tables: MakeTables = lambda names, tags: Tables(names, list(tags.values())),
        *,
        names: pa.Array | None = None,
        copies: int = 1,
    ) -> None:
        self.layout = recording.layout
        self.recording = recording
        self.playback = playback or Playback()
        self.make_tables = make_tables
        self.fan_out = copies
        self._tables: Tables | None = None
        self._names = recording.listed if recording.has_names or names is None else names
        if not recording.has_names:
            if self._names is None:
                raise DataError(f"{recording.source} names no tables, and none are listed")
            self.fan_out *= len(self._names)
        self.shares_rows = self.fan_out > copies

    def tables(self) -> Tables:
        if self._tables is None and self._names is not None:
            self._tables = self.make_tables(self._names, {})
        elif self._tables is None:
            register = self.recording.survey().register
            self._tables = self.make_tables(register.names, register.tags)
        return self._tables

    def tables_so_far(self, register: Register) -> Tables:
        if self._names is not None or self.recording.surveyed:
            return self.tables()
        return self.make_tables(register.names, register.tags)

    def row_count(self) -> int | None:
        survey, limit = self.recording.surveyed, self.playback.rows_per_table
        if survey is None or (self.playback.repeat and not limit):
            return None
        if self.playback.repeat and limit:
            return int(np.count_nonzero(survey.rows)) * limit * self.fan_out
        return int(survey.rows.clip(0, limit).sum()) * self.fan_out

    def time_range(self) -> tuple[int, int | None]:
        """Where `rows_per_table` ends a lap early, the range is that of the whole lap."""
        survey, precisions = (
            self.recording.survey(),
            (self.recording.precision, self.layout.precision),
        )
        laps = self.playback.lap_count(survey)
        least: int = rescale(survey.least, *precisions)
        if laps is None:
            return least, None
        limit = self.playback.rows_per_table
        if limit and not self.recording.has_times and not self.playback.in_time_order:
            rows = limit if self.playback.repeat else min(limit, int(survey.rows.max()))
            return least, rescale(survey.least + (rows - 1) * self.recording.step, *precisions)
        length = int(lap_lengths(self.recording, self.playback).max())
        return least, rescale(survey.greatest + (laps - 1) * length, *precisions)

    def feed(self, lane: Lane, position: Any = None) -> Feed:
        source = self.recording.source
        stamp = int(key_of([(file.size, file.modified) for file in source.files], self._listing()))
        if position and position["files"] != stamp:
            cause = f"{source} or its list of tables has changed since the checkpoint"
            raise DataError(f"{cause}; pass --fresh to start over")
        return _ReplayFeed(self, lane, position or {"files": stamp, "stretch": 0, "rows": 0})

    def _listing(self) -> int:
        if self._names is None:
            return 0
        keys = Tables(self._names).keys
        return int((keys * np.arange(1, len(keys) + 1, dtype=np.uint64)).sum())


class _StopRequestedError(Exception):
    pass


class _ReplayFeed(Feed):
    """Resumes by reading its stretch again from the start, which also restores every count."""

    def __init__(self, dataset: Replayed, lane: Lane, position: dict[str, int]) -> None:
        self._dataset = dataset
        self._lane = lane
        self._position = position
        self._audit = Audit(self._check_for_stop)
        self._chunks = self._play()
        self._warned = False

    def _check_for_stop(self) -> None:
        if self._lane.supervisor.stopping:
            raise _StopRequestedError

    def position(self) -> Any:
        return self._position

    def read(self) -> list[Chunk]:
        try:
            self._check_for_stop()
            return [next(self._chunks)]
        except _StopRequestedError:
            return []
        finally:
            self._report()

    def _report(self) -> None:
        counts = self._lane.tally.counts
        for name, count in self._audit.counts.items():
            if count > counts[name]:
                counts[name] = count
        if self._audit.counts["bad_rows_skipped"] and not self._warned:
            self._warned = True
            _log.warning("skipping bad rows, such as %s", self._audit.first_bad_row)

    def _play(self) -> Generator[Chunk, None, None]:
        dataset, playback = self._dataset, self._dataset.playback
        batch_rows, chunk_rows = rows_per_chunk(dataset.layout, playback.rows_per_batch, 1)
        laps = Laps(dataset.recording, playback, self._audit, chunk_rows * _CHUNKS_IN_MEMORY)
        if self._lane.paced:
            chunk_rows = min(chunk_rows, _PACED_CHUNK_ROWS)
        chunk_rows = max(chunk_rows // batch_rows, 1) * batch_rows
        interlace = None if playback.in_time_order else playback.interlace
        if playback.interlace is None and dataset.shares_rows and not playback.in_time_order:
            interlace = 0
        window_rows = chunk_rows * (1 if interlace is None else _CHUNKS_IN_MEMORY)
        stretch, to_skip, tables = self._position["stretch"], self._position["rows"], None
        scout = dataset.recording.scout(laps.register, Audit(self._check_for_stop))

        def needed(rows: pa.RecordBatch) -> int:
            return (int(codes_of(rows).max()) + 1) * dataset.fan_out

        try:
            while laps.exists(stretch):
                done = 0
                for rows in regrouped(laps.rows(stretch), window_rows):
                    start, done = done, done + len(rows) * dataset.fan_out
                    if done <= to_skip:
                        self._check_for_stop()
                        continue
                    if tables and _MOST_TABLES_TO_GROW < len(tables) < needed(rows):
                        next(scout, None)
                    if not tables or len(tables) < needed(rows):
                        tables = dataset.tables_so_far(laps.register)
                    window = Window(rows, interlace, dataset.fan_out, batch_rows)
                    taken = max(to_skip - start, 0)
                    while taken < len(window):
                        chunk = self._chunk(window, taken, chunk_rows, tables)
                        taken += len(chunk)
                        self._position = self._position | {
                            "stretch": stretch,
                            "rows": start + taken,
                        }
                        yield chunk
                self._audit.counts["rows_left_out"] = laps.rows_left_out * dataset.fan_out
                stretch, to_skip = stretch + 1, 0
        finally:
            laps.close()
            scout.close()

    def _chunk(self, window: Window, start: int, most: int, tables: Tables) -> Chunk:
        rows, codes, cuts = window.take(start, most)
        layout = self._dataset.layout
        times = rescale(times_of(rows), self._dataset.recording.precision, layout.precision)
        return Chunk.build(layout, tables, codes, times, rows.columns[2:], cuts)

    def close(self) -> None:
        self._chunks.close()
