"""TDengine's encoders and parsers against slow, obvious versions and recorded bytes."""

import json
import math
import struct
import time
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import bytewax.operators as op
import numpy as np
import pyarrow as pa
import pytest
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource, run_main
from hypothesis import given
from hypothesis import strategies as st

from tests.support.adapter.bind import decode_bind
from tests.support.adapter.columns import KEEP
from tests.support.cli import SHARED, needs_shared
from tsgen_operators.chunk import Chunk, omit_mark
from tsgen_operators.column_types import ColumnType
from tsgen_operators.errors import DataError
from tsgen_operators.layout import Field, Layout, Tables
from tsgen_operators.sinks.sink import RowSink
from tsgen_operators.sinks.tdengine import ddl
from tsgen_operators.sinks.tdengine.bind import Bound, Section, entry_blocks, payload
from tsgen_operators.sinks.tdengine.blocks import decode_block
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.geometry import to_wkb, to_wkt
from tsgen_operators.sinks.tdengine.overwrites import REMEMBERED_ROWS, History, RowKeys
from tsgen_operators.sinks.tdengine.session import connect
from tsgen_operators.sinks.tdengine.target import TDengineTarget

VECTORS = json.loads((Path(__file__).parents[1] / "support/data/binds.json").read_bytes())
SPELLINGS = {"DECIMAL": "decimal(38,10)", "DECIMAL64": "decimal(18,4)"}
T0 = (int(time.time()) - 3600) * 1000


def field(name, spelling):
    return Field(name, ColumnType.parse(spelling))


def chunk_of(layout, tables, rows, cuts=None, marks=None):
    """Each row is a table's code, a timestamp, then the values."""
    codes, times, *values = zip(*rows, strict=True)
    columns = [pa.array(v, c.type.arrow) for v, c in zip(values, layout.columns, strict=True)]
    cuts = cuts and np.array(cuts)
    return Chunk.build(layout, tables, np.array(codes), np.array(times), columns, cuts, marks)


def vector_type(name):
    sized = name in ("VARCHAR", "NCHAR", "VARBINARY", "GEOMETRY")
    plain = f"{name[1:]} unsigned" if name[0] == "U" else f"{name}(99)" if sized else name
    return ColumnType.parse(SPELLINGS.get(name, plain))


def vector_bound(name, values):
    kind = vector_type(name)
    if kind.name in ("varbinary", "geometry"):
        array = pa.array([v if v is None else bytes.fromhex(v) for v in values], pa.binary())
        return Bound.of(to_wkt(array) if kind.name == "geometry" else array, kind)
    # A decimal travels as text, which a vector spells in its own way.
    return Bound.of(pa.array(values, pa.string() if kind.kind == "decimal" else kind.arrow), kind)


def encode_vector(vector):
    tables, tag_types, types = vector["tables"], vector["tag_types"], vector["column_types"]
    names = pa.array([table["name"].encode() + b"\0" for table in tables])
    bounds = np.cumsum([0, *(len(table["columns"][0]) for table in tables)])
    columns = [
        vector_bound(name, [value for table in tables for value in table["columns"][index]])
        for index, name in enumerate(types)
    ]
    tags = [vector_bound(name, [t["tags"][n] for t in tables]) for n, name in enumerate(tag_types)]
    tag_blocks = entry_blocks(tags, np.arange(len(tables) + 1)) if tags else None
    sections = (
        Section.of_names(names),
        Section.of(tag_blocks) if tags else None,
        Section.of(entry_blocks(columns, bounds)),
    )
    runs = (section and section.run(0, len(tables)) for section in sections)
    return b"".join(payload(*runs, len(tags), len(types)))


def assert_encodes(vector):
    ours, theirs = encode_vector(vector), bytes.fromhex(vector["payload_hex"])
    assert decode_bind(ours) == decode_bind(theirs)
    # Where all of a block's values are null, a client may leave out their zeroed slots.
    blocks = [block for entry in decode_bind(theirs) for block in entry.tags + entry.columns]
    assert ours == theirs or any(set(block.values) == {None} for block in blocks)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_binds_captured_from_the_official_client(vector):
    assert_encodes(vector)


@needs_shared
def test_upstream_binds_and_result_blocks():
    shared = json.loads((SHARED / "tdengine/stmt2-vectors.json").read_bytes())
    for vector in shared["vectors"]:
        if vector["name"] == "driver-go/Three Table":
            assert_encodes(vector)
    for block in shared["result_blocks"]:
        columns = decode_block(memoryview(bytes.fromhex(block["block_hex"])))
        for name, ours, theirs in zip(
            block["column_types"], columns, block["columns"], strict=True
        ):
            if name in ("VARBINARY", "GEOMETRY"):
                theirs = [value and bytes.fromhex(value) for value in theirs]
            assert ours.equals(pa.array(theirs, ours.type)), name


MIXED = Layout(
    "m",
    (field("f", "float"), field("b", "bool"), field("s", "varchar(40)"), field("i", "smallint")),
    (field("t", "int"), field("u", "varchar(4)")),
)
TABLES = Tables(
    pa.array(["a", "B-1", "温"]), [pa.array([1, None, 3], pa.int32()), pa.array(["", "x", None])]
)
mixed_rows = st.tuples(
    st.integers(0, 2),
    st.integers(0, 5),
    st.none() | st.floats(width=32),
    st.none() | st.booleans(),
    st.none() | st.text(max_size=5),
    st.none() | st.integers(-32768, 32767),
)


@given(st.lists(st.lists(mixed_rows, min_size=1, max_size=8), min_size=1, max_size=4), st.data())
def test_each_bind_holds_its_requests_rows_by_table(requests, data):
    rows = [row for request in requests for row in request]
    omitted = [row[5] is None and data.draw(st.booleans()) for row in rows]
    cuts = np.cumsum([len(request) for request in requests]).tolist()
    # The first row is there to be sliced off, so that the arrays have an offset.
    marks = {omit_mark(3): np.array([False, *omitted])}
    chunk = chunk_of(MIXED, TABLES, [rows[0], *rows], [cut + 1 for cut in cuts], marks)
    writes = list(TDengineTarget(Dsn(), MIXED).encode(chunk.slice(1, len(chunk))))
    omissions = iter(omitted)
    for request, write in zip(requests, writes, strict=True):
        expected = {}
        for code, stamp, f, b, s, i in request:
            f = f if f is not None and math.isfinite(f) else None
            values = (stamp, f, b, s if s is None else s.encode(), KEEP if next(omissions) else i)
            expected.setdefault(code, []).append(values)
        found = [
            (
                name,
                [tag.values[0] for tag in tags],
                list(zip(*(c.values for c in columns), strict=True)),
            )
            for name, tags, columns in decode_bind(b"".join(write.payload))
        ]
        heads = [("`a`", [1, b""]), ("`B-1`", [None, b"x"]), ("`温`", [3, None])]
        assert found == [(*heads[code], expected[code]) for code in sorted(expected)]
        assert write.rows == len(request)


@pytest.mark.parametrize("turn", [1, 3])
def test_binds_of_one_shape_hold_every_row_of_a_large_chunk(turn):
    rows = [
        (n // turn % 3, n, n / 4 if n % 7 else None, n % 2 == 0, "x" * (n % 5), n % 999)
        for n in range(4500)
    ]
    layout = replace(MIXED, columns=MIXED.columns[:2] * 8 + MIXED.columns[2:])
    wide = [(code, stamp, *(f, b) * 8, s, i) for code, stamp, f, b, s, i in rows]
    chunk = chunk_of(layout, TABLES, wide, list(range(3 * turn, len(rows) + 1, 3 * turn)))
    found = [
        values
        for write in TDengineTarget(Dsn(), layout).encode(chunk)
        for _, _, columns in decode_bind(b"".join(write.payload))
        for values in zip(*(column.values for column in columns), strict=True)
    ]
    assert found == [(*row[1:-2], row[-2].encode(), row[-1]) for row in wide]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 400_000)), min_size=1, max_size=12))
def test_sql_stays_within_a_megabyte_and_loses_no_row(sizes):
    layout = Layout("m", (field("s", "varchar(400000)"),), MIXED.tags)
    rows = [(code, stamp, "x" * size) for stamp, (code, size) in enumerate(sizes)]
    target = TDengineTarget(Dsn(), layout, "sql", auto_create=False)
    found = []
    for write in target.encode(chunk_of(layout, TABLES, rows)):
        sql = b"".join(write.sql)
        assert write.size == len(sql) <= 1 << 20
        words = sql.decode().removeprefix("INSERT INTO ").split(" ")
        for name, keyword, values in zip(words[::3], words[1::3], words[2::3], strict=True):
            assert keyword == "VALUES"
            found += [(name, row) for row in values[1:-1].split(")(")]
    names = [f"`{name}`" for name in TABLES.names.to_pylist()]
    assert found == [(names[code], f"{stamp},'{text}'") for code, stamp, text in sorted(rows)]


@given(st.lists(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 6)), min_size=1)))
def test_overwrites_are_counted_whatever_the_codes(requests):
    history, seen = History(), set()
    for request in requests:
        names = list(dict.fromkeys(name for name, _ in request))
        codes = np.array([names.index(name) for name, _ in request])
        times = np.array([stamp for _, stamp in request])
        keys = RowKeys(Tables(pa.array(names)), codes, times, None, False, span=times)
        assert keys.distinct() == len(set(request))
        assert history.add(keys) == len(request) - len(set(request) - seen)
        seen |= set(request)


def test_the_history_outlasts_its_window_for_each_tables_newest_row():
    def add(code, times):
        codes, times = np.full(len(times), code), np.array(times)
        return history.add(RowKeys(TABLES, codes, times, None, True, span=times))

    history, many = History(), REMEMBERED_ROWS + 5
    assert (add(0, [1, 2]), add(1, range(many))) == (0, 0)
    assert add(0, [2]) == 1
    assert add(1, range(many - 9, many + 9)) == 9


@given(st.lists(st.none() | st.text(max_size=4), min_size=1, max_size=9), st.booleans())
def test_result_blocks_with_text_in_any_order(texts, as_nchar):
    data, places = b"", {None: -1}
    for text in sorted(set(texts) - {None}):
        value, places[text] = text.encode("utf-32-le" if as_nchar else "utf-8"), len(data)
        data += struct.pack("<H", len(value)) + value
    header = struct.pack("<5iQBii", 1, 0, len(texts), 1, 0, 0, 10 if as_nchar else 8, 0, len(data))
    offsets = struct.pack(f"<{len(texts)}i", *(places[text] for text in texts))
    assert decode_block(memoryview(header + offsets + data))[0].to_pylist() == texts


@given(st.text(min_size=1), st.text(), st.text())
def test_a_dsn_carries_any_login(user, password, token):
    user_text, password_text, token_text = (quote(s, safe="") for s in (user, password, token))
    dsn = Dsn.parse(f"taos+ws://{user_text}:{password_text}@[::1]:7/db?token={token_text}")
    assert dsn == Dsn("taos+ws", "::1", 7, "db", user, password, token)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("taos://h", Dsn("taos", "h", 6030)),
        ("taos+ws://me@h/d", Dsn("taos+ws", "h", 6041, "d", "me", "")),
        ("TAOS+HTTP://me:p@s/s:#?@h:1", Dsn("taos+http", "h", 1, user="me", password="p@s/s:#?")),
        ("taos+wss://h/d?token=t", Dsn("taos+wss", "h", 443, "d", token="t")),
    ],
)
def test_dsn_defaults(text, expected):
    assert Dsn.parse(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "root:secret@h",
        "secret://h",
        "taos://root:secret",
        "taos+ws://root:secret@h:99999",
        "taos+ws://root:secret@::1",
        "taos+ws://h?password=secret",
        "taos://h?token=secret",
        "taos+ws://root:secret@h/a`b",
    ],
)
def test_a_bad_dsn_is_not_quoted(text):
    with pytest.raises(ValueError, match=r"^(?!.*secret)"):
        Dsn.parse(text)


def test_geometry():
    texts = pa.array(["POINT (1 2.5)", None, "LINESTRING (0 0, 1 -1)"])
    assert to_wkb(texts)[0].as_py() == struct.pack("<BIdd", 1, 1, 1, 2.5)
    assert to_wkt(to_wkb(texts)).equals(texts)
    with pytest.raises(DataError, match=r"'POINT \(1\)' is not a geometry"):
        to_wkb(pa.array(["POINT (1 2)", "POINT (1)"]))


def test_a_decimal_is_bound_as_plain_text():
    kind = ColumnType.parse("decimal(20,12)")
    bound = Bound.of(pa.array([Decimal("1e-12")], kind.arrow), kind)
    assert bound.data.to_pylist() == [b"0.000000000001"]


@pytest.mark.parametrize("form", ["stmt", "sql", "schemaless"])
def test_a_bad_name_spoils_only_its_own_rows(form):
    layout = Layout("m", (field("v", "int"),), (field("t", "int"),))
    tables = Tables(pa.array(["good", "x` VALUES (0,0) `y"]), [pa.array([1, 2], pa.int32())])
    target = TDengineTarget(Dsn(), layout, form)
    assert [write.rows for write in target.encode(chunk_of(layout, tables, [(0, 1, 1)]))] == [1]
    with pytest.raises(DataError, match="cannot name a table"):
        list(target.encode(chunk_of(layout, tables, [(1, 1, 1)])))


@pytest.mark.parametrize("form", ["sql", "schemaless"])
def test_text_formats_refuse_a_nul(form):
    chunk = chunk_of(MIXED, TABLES, [(0, 1, 1.0, True, "a\0b", 1)])
    with pytest.raises(DataError, match="column s holds a NUL"):
        list(TDengineTarget(Dsn(), MIXED, form).encode(chunk))


@pytest.mark.parametrize("form", ["stmt", "sql"])
def test_in_a_dataflow_of_ones_own(tdengine, form):
    """Nothing is prepared: the target learns the precision, and tables come as they like."""
    layout = Layout("m", (field("v", "varchar(9)"),), (field("t", "int"),))
    tdengine.create_database("PRECISION 'us'")
    with connect(Dsn.parse(tdengine.dsn), 30) as session:
        session.execute([ddl.create_table(tdengine.database, layout)])
    first = Tables(pa.array(["a", "b"]), [pa.array([1, 2], pa.int32())])
    later = Tables(pa.array(["c" * 192, "a"]), [pa.array([3, 1], pa.int32())])
    chunks = [
        chunk_of(layout, first, [(1, T0, "x\ny"), (0, T0, "old")]),
        chunk_of(layout, later, [(0, T0, None), (1, T0, "new")]),
    ]
    flow, sink = Dataflow("own"), RowSink(TDengineTarget(tdengine.dsn, layout, form))
    op.output("out", op.input("in", flow, TestingSource([("key", c) for c in chunks])), sink)
    run_main(flow)
    assert sorted(tdengine.query("SELECT TBNAME, ts, v, t FROM m")) == [
        ("a", T0 * 1000, "new", 1),
        ("b", T0 * 1000, "x\ny", 2),
        ("c" * 192, T0 * 1000, None, 3),
    ]
    assert sink.supervisor.total().counts["rows_overwritten"] == 1
