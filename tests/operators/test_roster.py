"""Codes of tables, against a dict."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from tsgen_operators.layout import Tables
from tsgen_operators.roster import Roster

ROUNDS = st.builds(
    lambda prefix, first, tables, rows: [f"{prefix}{(first + n) % tables}" for n in range(rows)],
    st.sampled_from(["d", "plant/line/sensor-"]),
    st.integers(0, 50),
    st.integers(1, 200),
    st.integers(0, 300),
)
NAMES = st.lists(st.text("a\0é", max_size=20), max_size=8)


@settings(max_examples=60)
@given(st.lists(st.tuples(ROUNDS, NAMES), max_size=6))
def test_codes_follow_the_order_of_appearance(batches):
    roster = Roster(Tables(pa.nulls(0, pa.string()), [pa.nulls(0, pa.int64())]))
    codes, first_rows = {}, {}
    for in_rounds, others in batches:
        names = in_rounds + others
        array = pa.array(["sliced off", *names])[1:]
        assert roster.find(array).tolist() == [codes.get(name, -1) for name in names]
        for row, name in enumerate(names):
            codes.setdefault(name, len(codes))
            first_rows.setdefault(name, row)
        enrolled = roster.enrol(array, lambda rows: [pa.array(rows)])
        assert enrolled.tolist() == [codes[name] for name in names]
    assert roster.tables.names.to_pylist() == list(codes)
    assert roster.tables.tags[0].to_pylist() == list(first_rows.values())
