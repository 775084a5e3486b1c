"""Numbers, dates and zones, against Python's own."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given
from hypothesis import strategies as st

from tsgen_operators.column_types import ColumnType
from tsgen_operators.replay.cells import convert
from tsgen_operators.replay.date_patterns import USUAL_FORMS
from tsgen_operators.replay.dates import date_parts
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.times import TimeReader, TimeStyle
from tsgen_operators.replay.zones import Zone

EPOCH = datetime(1970, 1, 1)
NUMBERS = st.one_of(
    st.integers(-(2**65), 2**65).map(str),
    st.integers(-300, 300).map(str),
    st.decimals(-300, 300, places=3).map(str),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.sampled_from(["x", "1x", "--1", "1e", ".", "0x1F"]),
)
KINDS = [
    "tinyint",
    "int unsigned",
    "bigint",
    "bigint unsigned",
    "double",
    "decimal(5,2)",
    "decimal(38,4)",
]


@given(st.lists(NUMBERS, min_size=1, max_size=5), st.sampled_from(KINDS), st.sampled_from(".,"))
def test_numbers(texts, spelling, mark):
    kind = ColumnType.parse(spelling)

    def obvious(text):
        try:
            return kind.read(text)
        except ValueError:
            return None

    cells = pa.array([text.replace(".", mark) for text in texts])
    result, expected = convert(cells, kind, Dialect(decimal_mark=mark)), list(map(obvious, texts))
    assert result.values.to_pylist() == expected
    for row, (text, value) in enumerate(zip(texts, expected, strict=True)):
        assert (result.bad is not None and result.bad[row]) == (value is None)
        if value is None:
            assert result.why(row)
        elif kind.kind != "float":
            assert (result.truncated is not None and result.truncated[row]) == (
                value != Decimal(text)
            )


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S,%f", "%b %d, %Y %I:%M:%S.%f %p"]),
    st.booleans(),
)
def test_dates(moments, spelling, stated):
    style = TimeStyle(format=spelling if stated else None, timezone="UTC")
    cells = pa.array([moment.strftime(spelling) for moment in moments])
    ticks = TimeReader(style, "us", lambda: True).read(cells, Dialect()).values.to_pylist()
    assert ticks == [(moment - EPOCH) // timedelta(microseconds=1) for moment in moments]


def test_parts_by_shape_are_those_of_the_expression():
    dates = [
        "1/2/2026 8:05",
        "12/31/26 11:59:01.5 pm +02",
        "3/4/2027 9:10",
        "2026年1月2日",
        "x",
        "",
    ]
    texts = pa.array(["2026-01-01", *dates, None, "Jan 31, 2026", "20260131T0800Z"])[1:]

    def filled(parts):
        return [row and {k: v for k, v in row.items() if v} for row in parts.to_pylist()]

    for pattern in USUAL_FORMS:
        assert filled(date_parts(texts, pattern)) == filled(pc.extract_regex(texts, pattern))


@given(
    st.sampled_from(
        ["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe", "Africa/Casablanca"]
    ),
    st.integers(1965, 2045),
    st.sampled_from([3, 4, 10]),
)
def test_zones(name, year, month):
    walls = [datetime(year, month, 1) + timedelta(minutes=70 * n) for n in range(640)]
    seconds = np.array([wall.replace(tzinfo=UTC).timestamp() for wall in walls], np.int64)
    for fold, offsets in enumerate(Zone(name).wall_offsets(seconds)):
        zoned = (wall.replace(tzinfo=ZoneInfo(name), fold=fold) for wall in walls)
        assert offsets.tolist() == [moment.utcoffset().total_seconds() for moment in zoned]
