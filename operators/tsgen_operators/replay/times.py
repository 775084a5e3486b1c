"""Turns a file's cells into timestamps."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    Bools,
    Ints,
    from_numpy,
    null_mask,
    to_numpy,
    with_nulls,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.layout import TICKS_PER_SECOND, Precision, rescale
from tsgen_operators.replay.cells import Converted, convert
from tsgen_operators.replay.date_patterns import (
    EXCEL,
    USUAL_FORMS,
    pattern_of,
)
from tsgen_operators.replay.dates import date_parts, each_distinct, nanos_of, read_dates
from tsgen_operators.replay.numerals import cast_plain
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.texts import as_text, matches, try_cast, without_null_words
from tsgen_operators.replay.zones import DAY, Zone

_BIGINT, _DOUBLE = ColumnType("bigint"), ColumnType("double")
_SERIAL_OF_1970, _LAST_SERIAL = 25_569, 2_958_465
_EPOCH = r"^(?P<whole>-?\d{1,19})(?:[.,](?P<fraction>\d*))?$"


@dataclass(frozen=True)
class TimeStyle:
    """How a file writes its times."""

    epochs_in: Precision = "ms"
    format: str | None = None
    """For strptime, or `excel`. Without it, epochs and the usual spellings of dates are read."""
    day_first: bool | None = None
    timezone: str | None = None
    repeated_hour: Literal["error", "first", "second"] = "error"
    unit_assumed: bool = False
    """Nobody said that `epochs_in` is right, so a number with a fraction is not trusted."""


class _Moments:
    """Times being put together, each from whichever form fits its cell."""

    def __init__(self, count: int) -> None:
        self.seconds = np.zeros(count, np.int64)
        self.nanos = np.zeros(count, np.int64)
        self.on_wall_clock = np.zeros(count, np.bool_)
        self.known = np.zeros(count, np.bool_)

    def put(
        self, rows: Bools, seconds: Ints, nanos: Ints | int, on_wall_clock: Bools | bool
    ) -> None:
        np.copyto(self.seconds, seconds, where=rows)
        np.copyto(self.nanos, nanos, where=rows)
        np.copyto(self.on_wall_clock, on_wall_clock, where=rows)
        self.known |= rows

    def put_ticks(self, ticks: pa.Array, precision: Precision, *, on_wall_clock: bool) -> None:
        seconds = rescale(to_numpy(ticks), precision, "s")
        nanos = rescale(to_numpy(ticks) - rescale(seconds, "s", precision), precision, "ns")
        self.put(~null_mask(ticks), seconds, nanos, on_wall_clock)


class TimeReader:
    """`find_day_first` looks through the files, if a date needs that and the style is silent.

    `read_now` gives the nanoseconds of a cell such as `now+10s`, or raises ValueError.
    """

    def __init__(
        self,
        style: TimeStyle,
        precision: Precision,
        find_day_first: Callable[[], bool],
        read_now: Callable[[str], int] | None = None,
    ) -> None:
        self._style = style
        self._precision = precision
        self._find_day_first = find_day_first
        self._read_now = read_now
        self.zone = Zone(style.timezone)

    def read(self, cells: pa.Array, dialect: Dialect) -> Converted:
        """Ticks as int64. An empty cell is null, and not bad."""
        style, moments = self._style, _Moments(len(cells))
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(cells.type):
            moments.put_ticks(cells, cells.type.unit, on_wall_clock=not cells.type.tz)
            return self._in_ticks(moments, cells)
        plain = not style.format and not dialect.null_values
        if plain and (ticks := self._ticks_at_once(cells)) is not None:
            return Converted(ticks)
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.decimal128(38, 6), safe=False)
        texts = as_text(cells, dialect)
        if style.format == EXCEL:
            texts = without_null_words(texts)
            _put_serial_days(convert(texts, _DOUBLE, dialect).values, moments)
        elif style.format or not self._cast(texts, moments):
            texts = without_null_words(texts)
            self._parse(texts, moments)
        return self._in_ticks(moments, texts)

    def _ticks_at_once(self, cells: pa.Array) -> pa.Array | None:
        """For the usual block: one cast reads it, with nothing to round or to explain."""
        unit = self._precision
        if self._style.epochs_in == unit and (epochs := cast_plain(cells, _BIGINT)) is not None:
            return epochs
        if cells.type != pa.string() or cells.null_count or not len(cells):
            return None
        if (zoned := try_cast(cells, pa.timestamp(unit, "UTC"))) is not None:
            return zoned.view(pa.int64())
        if (wall := try_cast(cells, pa.timestamp(unit))) is None:
            return None
        ticks = to_numpy(wall)
        first, last = (rescale(int(end), unit, "s") for end in (ticks.min(), ticks.max()))
        offset = self.zone.steady_offset(first, last)
        return None if offset is None else from_numpy(ticks - rescale(offset, "s", unit))

    def _cast(self, texts: pa.Array, moments: _Moments) -> bool:
        """Epochs, or ISO 8601 with or without a zone, if all cells have the same form."""
        if (ticks := cast_plain(texts, _BIGINT)) is not None:
            moments.put_ticks(ticks, self._style.epochs_in, on_wall_clock=False)
            return True
        for zone in (None, "UTC"):
            if (ticks := try_cast(texts, pa.timestamp("ns", zone))) is not None:
                moments.put_ticks(ticks, "ns", on_wall_clock=not zone)
                return True
        return False

    def _parse(self, texts: pa.Array, moments: _Moments) -> None:
        """Each distinct text once, as the tables of a file tend to share their times."""
        encoded, form = texts.dictionary_encode(null_encoding="encode"), self._style.format
        distinct, rows = encoded.dictionary, to_numpy(encoded.indices)
        found = _Moments(len(distinct))
        extract = pc.extract_regex if re.search(r"\d", form or "") else date_parts

        def dates(pattern: str, texts: pa.Array, found: _Moments) -> None:
            parts = extract(texts, pattern)
            if parts.null_count < len(parts):
                found.put(*read_dates(parts, self._day_first))

        usual: list[Callable[[pa.Array, _Moments], None]]
        usual = [*(partial(dates, pattern) for pattern in USUAL_FORMS), self._epochs, self._nows]
        for read in [partial(dates, pattern_of(form))] if form else usual:
            if (left := with_nulls(distinct, found.known)).null_count < len(left):
                read(left, found)
        moments.put(
            found.known[rows], found.seconds[rows], found.nanos[rows], found.on_wall_clock[rows]
        )

    def _day_first(self) -> bool:
        return self._find_day_first() if self._style.day_first is None else self._style.day_first

    def _epochs(self, texts: pa.Array, found: _Moments) -> None:
        whole, fraction = pc.extract_regex(texts, _EPOCH).flatten()
        unit = self._style.epochs_in
        ticks = convert(whole, _BIGINT, Dialect()).values
        if self._style.unit_assumed:
            ticks = with_nulls(ticks, nanos_of(fraction) > 0)
        found.put_ticks(ticks, unit, on_wall_clock=False)
        sign = np.where(matches(whole, "^-"), -1, 1)
        found.nanos += sign * nanos_of(fraction) // TICKS_PER_SECOND[unit]

    def _nows(self, texts: pa.Array, found: _Moments) -> None:
        if self._read_now and (rows := matches(texts, "(?i)^now")).any():
            read_now = self._read_now

            def nanos(text: str) -> int | None:
                try:
                    return value if abs(value := read_now(text)) < 1 << 63 else None
                except ValueError:
                    return None

            ticks = each_distinct(with_nulls(texts, ~rows), nanos)
            found.put_ticks(ticks, "ns", on_wall_clock=False)

    def _in_ticks(self, moments: _Moments, cells: pa.Array) -> Converted:
        seconds, wall = moments.seconds, moments.on_wall_clock
        skipped = repeated = np.zeros(len(cells), np.bool_)
        if wall.any():
            first, last = self.zone.wall_offsets(np.where(wall, seconds, seconds[wall.argmax()]))
            skipped = wall & (first < last)
            if self._style.repeated_hour == "error":
                repeated = wall & (first > last)
            seconds = seconds - wall * (last if self._style.repeated_hour == "second" else first)
        too_far = np.abs(seconds) >= ((1 << 63) - 1) // TICKS_PER_SECOND[self._precision]
        fraction = rescale(moments.nanos, "ns", self._precision)
        ticks = rescale(seconds, "s", self._precision) + fraction
        missing = ~moments.known | skipped | repeated | too_far

        def why(row: int) -> str:
            text, zone = (
                repr(cells[row : row + 1].cast(pa.string())[0].as_py()[:60]),
                self.zone.name,
            )
            if skipped[row]:
                return f"{text} never happened in {zone}; set `timezone` to the file's, such as UTC"
            if repeated[row]:
                return f"{text} happened twice in {zone}; set `timezone` or `repeated_hour`"
            if too_far[row]:
                return f"{text} overflows 64 bits in {self._precision}; check `timestamp_precision`"
            if self._style.format:
                return f"{text} is not a time of the form {self._style.format} (`timestamp_format`)"
            if re.fullmatch(r"'\d+[.,]\d+'", text):
                advice = "set `timestamp_precision`, or `timestamp_format: excel` for days"
                return f"{text} has a fraction, so its unit is unclear; {advice}"
            return f"{text} is not a date or an epoch; if it is, describe it in `timestamp_format`"

        truncated = rescale(fraction, self._precision, "ns") != moments.nanos
        values = with_nulls(from_numpy(ticks), missing)
        return Converted(values, missing & ~null_mask(cells), why, truncated)


def _put_serial_days(days: pa.Array, moments: _Moments) -> None:
    # Before March 1900, spreadsheets count a leap day that never was.
    valid = ~null_mask(days) & (to_numpy(days) >= 61) & (to_numpy(days) < _LAST_SERIAL + 1)
    millis = np.rint((np.where(valid, to_numpy(days), 0) - _SERIAL_OF_1970) * DAY * 1000)
    ticks = with_nulls(from_numpy(millis.astype(np.int64)), ~valid)
    moments.put_ticks(ticks, "ms", on_wall_clock=True)
