"""One pass through the data files, and what a whole pass reveals."""

import logging
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import Ints, to_numpy
from tsgen_operators.errors import DataError
from tsgen_operators.generate.generator import Timeline
from tsgen_operators.layout import TICKS_PER_SECOND, Field, Layout, rescale
from tsgen_operators.replay.matching import Wanted
from tsgen_operators.replay.offsets import Mover, Shift, StartAt
from tsgen_operators.replay.records import Audit, BadRowError, RecordReader, Source
from tsgen_operators.replay.rows import RowCounter, codes_of, make_rows, only, times_of, with_times
from tsgen_operators.replay.tables import Register

# Epochs that are read in too fine a unit end up within this many seconds of 1970.
_FIRST_MONTHS = 5_000_000

_log = logging.getLogger("tsgen_operators")


@dataclass(frozen=True)
class Survey:
    register: Register
    rows: Ints
    """Of each table, up to the last that has any."""
    least: int
    greatest: int
    in_time_order: bool
    audit: Audit


class Recording:
    """The rows of `source` in file order, with timestamps in `precision`.

    `listed` names the only tables that rows may have. Without it, `tags` are read from rows that
    have them.
    Rows without a timestamp follow `timeline`. Rows without a table's name all have code 0.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        timeline: Timeline | None = None,
        *,
        tags: Sequence[Field] = (),
        listed: pa.Array | None = None,
        offset: Shift | StartAt | None = None,
    ) -> None:
        self.source = source
        self.layout = layout
        self.listed = listed
        self._timeline = timeline or Timeline(0, 1, layout.precision)
        self._offset = offset
        precisions = (layout.precision, self._timeline.precision)
        self.precision = max(precisions, key=TICKS_PER_SECOND.__getitem__)
        self.step: int = rescale(self._timeline.step, self._timeline.precision, self.precision)
        wanted = Wanted(layout.columns, tuple(tags), layout.timestamp)
        self._reader = RecordReader(source, wanted, self.precision)
        self.has_names = self._reader.match.table != ()
        self.has_times = bool(self._reader.match.time)
        self._doubts_unit = source.times.unit_assumed
        self.surveyed: Survey | None = None
        self._surveying = threading.Lock()
        if not self.has_names and (tag := next(iter(self._reader.match.tags), None)):
            advice = "set `tbname_column`, or make it a column"
            raise DataError(f"{source} has the tag '{tag}', but no table's name; {advice}")

    def new_register(self) -> Register:
        in_rows = self._reader.match.tags
        return Register(self.listed, [tag for tag in self.layout.tags if tag.name in in_rows])

    def rows(self, register: Register, audit: Audit) -> Iterator[pa.RecordBatch]:
        """The batches are never empty."""
        counter, any_rows = RowCounter(), False
        has_rows = np.zeros(len(register.names), np.bool_)
        mover = self._offset and Mover(self._offset, self.precision, self._reader.times.zone)
        for records in self._reader.read(audit):
            survey = self.surveyed
            if survey:
                register.catch_up(survey.register)
            zeros = np.zeros(len(records.good), np.int64)
            codes = register.admit(records) if self.has_names else zeros
            try:
                records.settle(audit, skip=self.source.skip_bad_rows)
            except BadRowError as error:
                raise BadRowError(f"{error} (`on_bad_row: skip` leaves such rows out)") from None
            times = zeros if records.times is None else to_numpy(records.times)
            rows = only(make_rows(codes, times, records.fields), records.good)
            if not len(rows):
                continue
            if survey and codes_of(rows).max() >= len(survey.rows):
                raise DataError(f"{self.source} changed while it was being read; replay a copy")
            if not self.has_times:
                numbers = counter.number(codes_of(rows))
                rows = with_times(rows, self._timeline.at(numbers, self.precision))
            elif not any_rows:
                self._doubt_unit(int(times_of(rows)[0]))
            if mover and self.has_times:
                rows = with_times(rows, mover.move(codes_of(rows), times_of(rows)))
            if self.listed is not None and self.has_names:
                has_rows[codes_of(rows)] = True
            any_rows = True
            yield rows
        if not any_rows:
            raise DataError(self._why_no_rows(audit))
        if self.listed is not None and self.has_names:
            audit.counts["tables_without_rows"] = int(np.count_nonzero(~has_rows))

    def scout(self, register: Register, audit: Audit) -> Generator[None, None, None]:
        """Enrols tables ahead of another pass that shares `register`.

        It pauses once new ones have stopped coming for so long that making all tables anew
        costs little beside the rows between.
        """
        seen = quiet_rows = 0
        for rows in self.rows(register, audit):
            quiet_rows += len(rows)
            if (last := int(codes_of(rows).max())) >= seen:
                seen, quiet_rows = last + 1, 0
            if seen == len(register.names) and quiet_rows > seen // 2:
                yield

    def _doubt_unit(self, first: int) -> None:
        seconds = rescale(first, self.precision, "s")
        if self._doubts_unit and 0 < seconds < _FIRST_MONTHS:
            self._doubts_unit = False
            _log.warning("%s starts in 1970; if not, set `timestamp_precision`", self.source)

    def _why_no_rows(self, audit: Audit) -> str:
        if audit.first_bad_row:
            return f"every row is bad, starting with {audit.first_bad_row}"
        required = " and ".join(self.source.selection.require)
        return f"{self.source} has no rows" + f" with {required}" * bool(required)

    def survey(self, audit: Audit | None = None) -> Survey:
        """Reads the files through, the first time that it is called."""
        with self._surveying:
            if self.surveyed is None:
                self.surveyed = self._survey(audit or Audit())
            return self.surveyed

    def _survey(self, audit: Audit) -> Survey:
        register, counter, in_order = self.new_register(), RowCounter(), True
        least, greatest = 1 << 63, -(1 << 63)
        for rows in self.rows(register, audit):
            times = times_of(rows)
            counter.add(codes_of(rows))
            in_order &= int(times[0]) >= greatest and bool((times[1:] >= times[:-1]).all())
            least, greatest = min(least, int(times.min())), max(greatest, int(times.max()))
        return Survey(register, counter.counts, least, greatest, in_order, audit)
