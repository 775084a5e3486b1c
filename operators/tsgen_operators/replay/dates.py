"""Turns the parts of written dates into numbers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    Bools,
    Ints,
    data_of,
    from_numpy,
    from_offsets,
    lengths_of,
    null_mask,
    offsets_of,
    to_numpy,
    with_nulls,
)
from tsgen_operators.replay.date_patterns import EITHER_ORDER, MONTH_NUMBERS
from tsgen_operators.replay.texts import matches
from tsgen_operators.replay.zones import DAY, offset_seconds

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def date_parts(texts: pa.Array, pattern: str) -> pa.StructArray:
    """`pc.extract_regex`, which is slow, run once for each *shape*: a text with 0 for each digit.

    The pattern must treat all digits alike.
    """
    offsets = offsets_of(texts) - offsets_of(texts)[0]
    data = bytes(data_of(texts))
    shapes = from_offsets(data.translate(_DIGITS_TO_ZERO), offsets).view(pa.string())
    shapes = shapes.dictionary_encode()
    spans = pc.extract_regex_span(shapes.dictionary, pattern)
    shape_of, evens = to_numpy(shapes.indices), from_numpy(np.arange(0, 2 * len(texts), 2))

    def group(span: pa.Array) -> pa.Array:
        places = np.array([each or (0, 0) for each in span.to_pylist()], np.int32).reshape(-1, 2)
        if not places[:, 1].any():
            return pa.nulls(len(texts), pa.string())
        # Every second element is a group, and the others are what lies between.
        bounds = places.cumsum(axis=1, dtype=np.int32).take(shape_of, axis=0) + offsets[:-1, None]
        return from_offsets(data, bounds.reshape(-1)).take(evens).view(pa.string())

    groups = [group(span) for span in spans.flatten()]
    missing = from_numpy(null_mask(spans)[shape_of] | null_mask(texts))
    return pa.StructArray.from_arrays(groups, spans.type.names, mask=missing)


def read_dates(
    parts: pa.StructArray, day_first: Callable[[], bool]
) -> tuple[Bools, Ints, Ints, Bools]:
    """From a pattern's groups: which are real dates, seconds, nanos, and which have no zone."""
    valid = ~null_mask(parts)
    absent = pa.nulls(len(parts), pa.string())
    groups = dict(zip(parts.type.names, parts.flatten(), strict=True))
    groups = {name: with_nulls(part, lengths_of(part) == 0) for name, part in groups.items()}
    year, month, day, hour, minute, second = (_number(groups.get(g, absent)) for g in "YmdHMS")
    year = np.where(lengths_of(groups["Y"]) > 2, year, year + np.where(year < 69, 2000, 1900))
    if "first" in groups:
        day, month = _number(groups["first"]), _number(groups["second"])
        if not day_first():
            day, month = month, day
    elif "b" in groups:
        month = _number(each_distinct(pc.ascii_lower(groups["b"]), MONTH_NUMBERS.get))
    elif "j" in groups:
        month, day = np.ones_like(year), _number(groups["j"])
    months = (year - 1970) * 12 + month - 1
    days = first_day_of(months) + day - 1
    valid &= (month >= 1) & (month <= 12) & (day >= 1)
    valid &= days < first_day_of(months + (12 if "j" in groups else 1))
    has_half = ~null_mask(half := groups.get("p", absent))
    valid &= ~has_half | (hour <= 12)
    hour = np.where(has_half, hour % 12 + 12 * matches(half, "[pP]"), hour)
    clock = hour * 3600 + minute * 60 + second
    # 24:00 ends a day, and second 60 is a leap second.
    valid &= (clock <= DAY) & (minute < 60) & (second <= 60)
    offsets = each_distinct(zones := groups.get("z", absent), offset_seconds)
    valid &= null_mask(offsets) == null_mask(zones)
    seconds = days * DAY + clock - _number(offsets)
    return valid, seconds, nanos_of(groups.get("f", absent)), null_mask(zones)


def day_order_evidence(texts: pa.Array) -> tuple[bool | None, str | None]:
    """Whether the first date to settle it has the day first, and a date that would need that."""
    texts = pc.unique(texts)
    parts = date_parts(texts, EITHER_ORDER)
    first, second, year = parts.flatten()[:3]
    # In 24/01/02, the year may be what comes first.
    day_first = (_number(first) > 12) & (lengths_of(year) == 4)
    month_first = (_number(second) > 12) & (_number(first) <= 12)
    if (settled := day_first | month_first).any():
        return bool(day_first[settled.argmax()]), None
    dates = texts.filter(parts.is_valid())
    return None, dates[0].as_py() if len(dates) else None


def first_day_of(months: Ints) -> Ints:
    """Both are counted from January 1970."""
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _number(digits: pa.Array) -> Ints:
    if digits.null_count == len(digits):
        return np.zeros(len(digits), np.int64)
    return np.where(null_mask(digits), 0, to_numpy(digits.cast(pa.int64())))


def nanos_of(fraction: pa.Array) -> Ints:
    return _number(pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 0, 9), 9, "0"))


def each_distinct(texts: pa.Array, read: Callable[[str], int | None]) -> pa.Array:
    encoded = texts.dictionary_encode()
    numbers = pa.array([read(text) for text in encoded.dictionary.to_pylist()], pa.int64())
    return numbers.take(encoded.indices)
