"""Picks the columns that hold the time and the device, from a sample of the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Ints, to_numpy
from tsgen_operators.column_types import ColumnType
from tsgen_operators.layout import TICKS_PER_SECOND, Precision
from tsgen_operators.replay.cells import convert
from tsgen_operators.replay.date_patterns import EXCEL
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.records import time_cells
from tsgen_operators.replay.texts import as_text, matches
from tsgen_operators.replay.times import TimeReader, TimeStyle

_TIME_NAME = re.compile(r"(?i)time|date|epoch|zeit|时间|(^|[^a-z])(ts|t|dt|at|day)($|[^a-z])")
_DEVICE_NAME = re.compile(
    r"(?i)(tbname|table|key|id|name|tag|(device|sensor|host|instance|station|meter|machine|node"
    r"|asset|vehicle|symbol|设备)[ _-]?(id|name|no|code)?)"
)
_CLOCK = r"(?i)^\d\d?:\d\d(:\d\d([.,]\d+)?)? *([ap]m)? *(z|[+-][\d:]+)?$"
_COMPACT_DATES = {
    r"^(19|20)\d\d[01]\d[0-3]\d$": "%Y%m%d",
    r"^(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d$": "%Y%m%d%H%M",
    r"^(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d$": "%Y%m%d%H%M%S",
}
# From 1973 to 2103. No number is in this range in two units.
_EPOCH_SECONDS = (1e8, 4.2e9)
_SERIAL_DAYS = (32_874, 54_789)  # 1990 to 2050
_MOST_KEYS = 3


@dataclass(frozen=True)
class TimeChoice:
    columns: tuple[int, ...]
    epochs_in: Precision | None = None
    format: str | None = None


def choose_time(
    header: Sequence[str], sample: Sequence[pa.Array], dialect: Dialect
) -> TimeChoice | None:
    """The first column of dates or epochs, where those with a name such as `time` go first."""
    heads = [cells.drop_null()[:1000] for cells in sample]
    named = [index for index, name in enumerate(header) if _TIME_NAME.search(name)]
    for index in dict.fromkeys([*named, *range(len(header))]):
        if pa.types.is_timestamp(heads[index].type):
            return TimeChoice((index,))
        if not len(heads[index]) or pa.types.is_binary(heads[index].type):
            continue
        texts = as_text(heads[index], dialect)
        if _are_dates(texts):
            clocks = [i for i in range(len(header)) if _mostly(heads[i], _CLOCK, dialect)]
            pairs = [TimeChoice((index, clock)) for clock in clocks]
            joined = ([sample[i][:1000] for i in pair.columns] for pair in pairs)
            fitting = (
                p for p, c in zip(pairs, joined, strict=True) if _are_dates(time_cells(c, dialect))
            )
            return next(fitting, TimeChoice((index,)))
        if (index in named or not header[index]) and (
            choice := _numeric_time(index, texts, dialect)
        ):
            return choice
    return None


def _mostly(cells: pa.Array, pattern: str, dialect: Dialect) -> bool:
    is_text = cells.type == pa.string() and len(cells)
    return bool(is_text and matches(as_text(cells, dialect), pattern).mean() > 0.5)


def _are_dates(texts: pa.Array) -> bool:
    if matches(texts, r"^[-+]?\d*[.,]?\d*$").mean() > 0.5:
        return False
    readers = (
        TimeReader(TimeStyle(day_first=order, timezone="UTC"), "s", bool) for order in (True, False)
    )
    return any(r.read(texts, Dialect()).values.null_count < len(texts) / 2 for r in readers)


def _numeric_time(index: int, texts: pa.Array, dialect: Dialect) -> TimeChoice | None:
    for pattern, date_format in _COMPACT_DATES.items():
        if matches(texts, pattern).all():
            return TimeChoice((index,), format=date_format)
    numbers = convert(texts, ColumnType("double"), dialect).values.drop_null()
    middle = np.median(to_numpy(numbers)) if len(numbers) > len(texts) / 2 else 0
    for precision, ticks in TICKS_PER_SECOND.items():
        if _EPOCH_SECONDS[0] <= middle / ticks <= _EPOCH_SECONDS[1]:
            return TimeChoice((index,), epochs_in=precision)
    if to_numpy(numbers).min(initial=middle) > _SERIAL_DAYS[0] and middle < _SERIAL_DAYS[1]:
        return TimeChoice((index,), format=EXCEL)
    return None


def choose_device(
    header: Sequence[str], candidates: dict[int, pa.Array], texts: set[int], times: pa.Array | None
) -> list[int]:
    """A column with a name such as `device`, and those that tell rows of the same time apart.

    `texts` are the candidates that are not numbers.
    """
    codes = {index: _codes(cells) for index, cells in candidates.items()}
    repeating = [index for index, each in codes.items() if each.max() + 1 <= max(len(each) / 2, 1)]
    named = [index for index in codes if _DEVICE_NAME.fullmatch(header[index])]
    chosen = [i for i in named if i in repeating or header[i].lower() not in ("id", "key")][:1]
    if times is None:
        return chosen
    keys = _combined(_codes(times), codes[chosen[0]]) if chosen else _codes(times)
    usable = [
        i for i in repeating if i in texts or i in named or not header[i] or _is_id(header[i])
    ]
    while len(chosen) < _MOST_KEYS and (clashes := len(keys) - keys.max() - 1) > len(keys) / 5:
        options = {index: _combined(keys, codes[index]) for index in usable}
        best = max(options, key=lambda i: (options[i].max(), -codes[i].max()), default=None)
        if best is None or options[best].max() - keys.max() < clashes / 20:
            break
        chosen, keys = [*chosen, best], options[best]
    return chosen


def _is_id(name: str) -> bool:
    return bool(re.search(r"(?i)(id|no|number|channel)$", name))


def _codes(cells: pa.Array) -> Ints:
    return to_numpy(pc.dictionary_encode(cells, null_encoding="encode").indices)


def _combined(first: Ints, second: Ints) -> Ints:
    pairs = first.astype(np.int64) << 32 | second
    return np.unique(pairs, return_inverse=True)[1]
