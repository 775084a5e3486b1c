import csv
import io
import json
import math
import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import chunk_of, config_of, typed_values
from tsgen_flow.compiler.dataflow import pipeline_of
from tsgen_flow.offline import chunks_of
from tsgen_flow.planner import load_plan
from tsgen_flow.step import Context
from tsgen_operators.encode import numbers
from tsgen_operators.encode.csv import csv_header, csv_records
from tsgen_operators.encode.json import json_records
from tsgen_operators.encode.line_protocol import LineProtocol
from tsgen_operators.encode.splitting import split_spans
from tsgen_operators.encode.template import payload_template, plain_template
from tsgen_operators.errors import DataError


def is_missing(value):
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def reads_back_as(text, value, kind):
    if kind == "float":
        return np.float32(text) == np.float32(value)
    if kind == "bool":
        return str(text).lower() == str(value).lower()
    return text == value.hex() if isinstance(value, bytes) else type(value)(text) == value


@given(typed_values, st.integers(0, 3))
def test_json_reads_back(typed, skipped):
    kind, values = typed
    chunk = chunk_of(kind, [None] * skipped + values, tag=values[0])
    chunk = chunk.slice(skipped, len(chunk))
    records = json_records(chunk.layout).render(chunk).to_pylist()
    for row, (record, value) in enumerate(zip(records, values, strict=True)):
        parsed = json.loads(record, parse_float=Decimal)
        assert list(parsed) == ["table", "ts", "v", "t"]
        assert parsed["ts"] == row + skipped
        for found, wanted in ((parsed["v"], value), (parsed["t"], values[0])):
            assert found is None if is_missing(wanted) else reads_back_as(found, wanted, kind)


@given(typed_values)
def test_csv_reads_back(typed):
    kind, values = typed
    chunk = chunk_of(kind, values, name='a,"b"')
    lines = csv_records(chunk.layout, escape_formulas=False).render(chunk).to_pylist()
    text = b"".join([csv_header(chunk.layout), *lines]).decode()
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert {row["table"] for row in rows} == {'a,"b"'}
    for row, value in zip(rows, values, strict=True):
        assert row["v"] == "" if is_missing(value) else reads_back_as(row["v"], value, kind)


def test_csv_text_is_not_a_formula():
    texts = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-5", "+1.5e3", "-", "", "a=b", None]
    chunk = chunk_of("varchar(20)", texts)
    lines = csv_records(chunk.layout).render(chunk).to_pylist()
    cells = [row[2] for row in csv.reader(line.decode() for line in lines)]
    assert cells == ["'=1+1", "'@SUM(A1)", "'+cmd|x", "'-2+3", "-5", "+1.5e3", "-", "", "a=b", ""]


@given(typed_values)
def test_line_protocol_reads_back_and_drops_rows_without_fields(typed):
    kind, values = typed
    values = [v.replace("\n", "") if isinstance(v, str) else v for v in values]
    chunk = chunk_of(kind, values, name="a b,c")
    kept, lines = LineProtocol(chunk.layout).lines(chunk)
    present = [(row, value) for row, value in enumerate(values) if not is_missing(value)]
    assert len(kept) == len(present)
    for line, (row, value) in zip(lines.to_pylist(), present, strict=True):
        field, time = re.fullmatch(r"a\\ b\\,c v=(.*) (\d+)", line.decode(), re.S).groups()
        if isinstance(value, str | bytes):
            quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', field, re.S)
            field = re.sub(r"\\(.)", r"\1", quoted[1])
        elif "int" in kind:
            field = re.fullmatch(r"(.*)i", field)[1]
        assert int(time) == row
        assert reads_back_as(field, value, kind)


@pytest.mark.parametrize(("value", "tag"), [("a\nb", "x"), ("a", "x\ny"), ("a", "x\\")])
def test_line_protocol_refuses_what_would_change_the_line(value, tag):
    chunk = chunk_of("varchar(9)", [value], tag)
    with pytest.raises(DataError, match="line protocol cannot hold"):
        LineProtocol(chunk.layout).lines(chunk)


def test_floats_are_shortest_at_their_width():
    chunk = chunk_of("float", [5.23, 3, 1e21])
    texts = payload_template('{"v":{v}}', chunk.layout).render(chunk).to_pylist()
    assert texts == [b'{"v":5.23}', b'{"v":3.0}', b'{"v":1e+21}']
    assert plain_template("{v}", chunk.layout).render(chunk).to_pylist()[:2] == [b"5.23", b"3"]


@given(st.text(max_size=20))
def test_a_template_stays_valid_json(text):
    chunk = chunk_of("nchar(50)", [text, None], tag=text, name='q"')
    template = payload_template('{"in":"<{v}>","out":{v},"m":{"t":"{t}\\"{table}"}}', chunk.layout)
    first, second = map(json.loads, template.render(chunk).to_pylist())
    assert first == {"in": f"<{text}>", "out": text, "m": {"t": text + '"q"'}}
    assert (second["in"], second["out"]) == ("<>", None)


@given(st.text('{}":vt %Y\\', max_size=14))
def test_any_template_compiles_or_names_its_mistake(template):
    chunk = chunk_of("int", [1, 2], tag=3)
    try:
        assert len(payload_template(template, chunk.layout).render(chunk)) == 2
    except ValueError as error:
        assert "unknown placeholder" in str(error)


@given(st.lists(st.integers(1, 30), min_size=1), st.integers(1, 60), st.integers(1, 5))
def test_spans_are_split_within_their_limits(sizes, max_bytes, max_items):
    offsets = np.cumsum([0, *sizes])
    spans = list(split_spans([(0, len(sizes))], offsets, max_bytes, max_items))
    assert [item for start, stop in spans for item in range(start, stop)] == list(range(len(sizes)))
    for start, stop in spans:
        assert stop - start <= max_items
        assert sum(sizes[start:stop]) <= max_bytes or stop - start == 1


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("interlace", [0, 2])
def test_repeated_values_give_the_same_text_as_any_others(reuse, interlace):
    columns = [
        {"name": "a", "type": "float", "none_ratio": 0.3},
        {"name": "b", "type": "int", "expr": "_last + 2"},
        {"name": "c", "type": "varchar(9)", "expr": "_table .. '\"'"},
        {"name": "d", "type": "double", "expr": "#_table + math.random()"},
        {"name": "e", "type": "varchar(3)", "null_ratio": 0.3},
    ]
    generation = {"tables_reuse_data": reuse, "interlace": interlace}
    step = load_plan(
        config_of(columns, {"concurrency": 2}, tables=5, rows=9, generation=generation)
    ).choose()
    context = Context(1, 0)
    for whole in chunks_of(pipeline_of(step, context), context):
        for chunk in (whole, whole.slice(1, len(whole))):
            plain, layout = replace(chunk), chunk.layout
            assert (len(chunk.repeats), len(plain.repeats)) == (2, 0)
            for pattern in (json_records(layout), csv_records(layout)):
                assert pattern.render(chunk) == pattern.render(plain)


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("tinyint", -128, 127),
        ("bigint", 2**63 - 9, 2**63 - 1),
        ("bigint unsigned", 2**64 - 9, 2**64 - 1),
    ],
)
def test_long_columns_of_few_integers(kind, low, high):
    values = [low + row * 7 % (high - low + 1) for row in range(5000)]
    chunk = chunk_of(kind, values, tag=0)
    assert [
        json.loads(text)["v"] for text in json_records(chunk.layout).render(chunk).to_pylist()
    ] == values
    assert csv_records(chunk.layout).render(chunk)[-1].as_py() == b'"d0",4999,%d,0\n' % values[-1]


@given(st.lists(st.sampled_from([3.0, -20.0, 1e21, 0.01, None]), max_size=4), st.integers(0, 99))
def test_whole_floats_lose_their_point_however_few_they_are(values, others):
    values = [0.5] * others + values + [7.0]
    chunk = chunk_of("double", values)
    texts = plain_template("{v},{v}", chunk.layout).render(chunk).to_pylist()
    assert texts == [b"null,null" if v is None else b"%g,%g" % (v, v) for v in values]


@pytest.mark.parametrize("blanks", [{}, {"null_ratio": 0.3}, {"none_ratio": 0.3}])
def test_wide_rows_have_the_text_that_their_columns_have_alone(blanks, monkeypatch):
    columns = [
        {"name": "f", "type": "float", "count": 40, "values": [1, 2.5, -3e20], **blanks},
        {"name": "i", "type": "int", "count": 20, "min": -9, "max": 999, **blanks},
        {"name": "s", "type": "varchar(3)", **blanks},
    ]
    step = load_plan(config_of(columns, {"concurrency": 1}, rows=400)).choose()
    context = Context(1, 0)
    (chunk,) = [c for c in chunks_of(pipeline_of(step, context), context) if len(c) > 100][:1]

    def texts():
        patterns = json_records(chunk.layout), csv_records(chunk.layout)
        return [p.render(chunk) for p in patterns] + [LineProtocol(chunk.layout).lines(chunk)[1]]

    monkeypatch.setattr(numbers, "_CELLS_AT_ONCE", 300)
    together = texts()
    monkeypatch.setattr(numbers, "_SHORTEST_RUN", 100)
    assert together == texts()
    first, line = chunk.dicts()[0], together[2][0].as_py().decode()
    fields = dict(field.split("=") for field in line.split(" ")[1].split(","))
    assert list(fields) == [c.name for c in chunk.layout.columns if first[c.name] is not None]
