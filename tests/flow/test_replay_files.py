"""Files as people have them."""

import bz2
import csv
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tsgen_flow
from tests.support.replay import plain_rows
from tsgen_operators.replay import reader

COLUMNS = "ts timestamp, v double, note varchar(40)"
CLEAN = "ts,v,note\n1000,1.5,a b\n2000,-1234.25,温度\n"
EXPECTED = [("d0", 1000, 1.5, "a b"), ("d0", 2000, -1234.25, "温度")]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("a b\n", "a b,\n"),
        CLEAN.replace("\n", "\n\n  \n") + ",,\n",
        "Plant export\nFrom,2026-01-01\n\n" + CLEAN,
        "Plant export,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "NOTE,extra,V,Ts\na b,x,1.5,1000\n温度,y,-1234.25,2000\n",
        "'ts','v','note'\n'1000',+1.5,'a b'\n'2000','-1,234.25','温度'\n",
        '"ts", "v", "note"\n"1000", "15e-1", "a b"\n"2000", "\u22121234.25", "温度"\n',
        "ts;v;note\n1000;1,5;a b\n2000;-1.234,25;温度\n",
        "ts;v;note\n1000;1,5;a b\n2000;-1\u00a0234,25;温度\n",
    ],
)
def test_a_saved_file_reads_like_the_clean_one(replay, text):
    assert replay.rows(text, COLUMNS) == EXPECTED


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_encodings(replay, encoding):
    assert replay.rows(CLEAN.encode(encoding), COLUMNS, encoding=encoding) == EXPECTED
    assert "set `encoding`" in replay.error(CLEAN.encode(encoding), COLUMNS)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", "gzip"), ("bz2",) * 2, ("zst", "zstd"), ("lz4",) * 2]
)
def test_compressed(replay, suffix, codec):
    data = (
        pa.compress(CLEAN.encode(), codec, asbytes=True)
        if codec != "bz2"
        else bz2.compress(CLEAN.encode())
    )
    assert replay.rows(data, COLUMNS, name=f"data.csv.{suffix}") == EXPECTED
    assert "cannot read" in replay.error(data[:-9], COLUMNS, name=f"data.csv.{suffix}")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    notes=st.lists(st.text("ab,;\"'\n\r é", max_size=6), min_size=1, max_size=25),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    block_size=st.integers(40, 200),
)
def test_what_python_writes_is_read_back(replay, monkeypatch, notes, delimiter, ending, block_size):
    monkeypatch.setattr(reader, "BLOCK_SIZE", block_size)
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows([("ts", "note"), *enumerate(notes)])
    rows = replay.rows(text.getvalue(), "ts timestamp, note varchar(20)", trim=False, quote='"')
    assert rows == [("d0", index, note) for index, note in enumerate(notes)]


def test_quotes_in_text(replay):
    def notes(*cells):
        text = "ts,note\n" + "".join(f"1,{cell}\n" for cell in cells)
        return [row[2] for row in replay.rows(text, "ts timestamp, note varchar(20)")]

    assert notes(r'"say \"hi\" now"') == ['say "hi" now']
    assert notes(r'"C:\dir\"', "x") == ["C:\\dir\\", "x"]
    assert notes('5" disk', "O'Neil", "NA", "") == ['5" disk', "O'Neil", "NA", ""]
    assert notes("'a,b'", "'it''s'") == ["a,b", "it's"]


@pytest.mark.parametrize("block_size", range(14, 24))
def test_a_stray_quote_before_a_cell_of_two_lines(replay, monkeypatch, block_size):
    monkeypatch.setattr(reader, "BLOCK_SIZE", block_size)
    text = 'ts,note\n1,5" disk\n2,"a\nb"\n3,c\n'
    rows = replay.rows(text, "ts timestamp, note varchar(20)")
    assert [row[2] for row in rows] == ['5" disk', "a\nb", "c"]


def test_an_escaped_quote_far_into_the_file(replay):
    text = "ts,note\n" + "1,x\n" * 20_000 + r'2,"a \"b\" c"'
    assert replay.rows(text, "ts timestamp, note varchar(20)")[-1][2] == 'a "b" c'


def test_the_export_of_tdengines_shell(replay):
    columns = "ts timestamp, v float, id binary(8), name nchar(2)"
    text = "'2019-05-01 00:00:00',0.5,'AB-12','温度'\n"
    rows = replay.rows(text, columns, has_header=False, timestamp_index=0)
    assert rows == [("d0", 1556668800000, 0.5, "AB-12", "温度")]


def test_an_unquoted_date_without_a_header(replay):
    text, columns = "2018-03-30 21:13:00,1.0,2.0\n", "ts timestamp, a float, b float"
    rows = replay.rows(text, columns, has_header=False, timestamp_index=0)
    assert rows == [("d0", 1522444380000, 1.0, 2.0)]
    assert "line 1: this looks like data" in replay.error(text * 2, columns, timestamp_index=0)


def test_a_last_column_may_start_empty_without_a_header(replay):
    rows = replay.rows("1,2,\n", "ts timestamp, a int, b int", has_header=False, timestamp_index=0)
    assert rows == [("d0", 1, 2, None)]


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        (
            "int",
            ["221.5", "-3.9", "1e3", "+7", "", "NA", "null"],
            [221, -3, 1000, 7, None, None, None],
        ),
        ("bigint", ["9223372036854775807", "9007199254740993.0"], [2**63 - 1, 2**53 + 1]),
        ("bigint unsigned", ["18446744073709551615"], [2**64 - 1]),
        ("bool", ["TRUE", "f", "1", "No", "n/a"], [True, False, True, False, None]),
        ("double", ["NaN", "inf", "0.1"], [None, float("inf"), 0.1]),
        ("decimal(6,2)", ["1.5", "-0.129"], [Decimal("1.50"), Decimal("-0.12")]),
        ("decimal(6,2)", ["1e-99", "1.239e-1"], [0, Decimal("0.12")]),
        ("int", ["2.9999999999999999", "NA"], [2, None]),
        ("varbinary(4)", ["ab"], [b"ab"]),
        ("json", ['"{""a"": 1}"', ""], ['{"a":1}', None]),
        ("timestamp", ["1970-01-01 00:00:02", "5", ""], [2000, 5, None]),
    ],
)
def test_values(replay, kind, cells, values):
    text = "ts,v\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert [row[2] for row in replay.rows(text, f"ts timestamp, v {kind}")] == values


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("int", "12abc", "'12abc' is not a number"),
        ("int", "0xFFFFFFFF", "'0xFFFFFFFF' is not a number"),
        ("tinyint", "128", "128 is out of range for tinyint"),
        ("int unsigned", "-1", "out of range"),
        ("bigint", "9223372036854775808", "out of range"),
        ("float", "1e39", "out of range"),
        ("decimal(3,1)", "100", "out of range"),
        ("decimal(3,1)", "1e-99999999", "1e-99999999"),
        ("timestamp", "0x1F", "'0x1F' is not a date"),
        ("double", '"1,234"', "set `decimal_mark`"),
        ("bool", "maybe", "'maybe' is not a bool"),
        ("varchar(2)", "温", "'温' is too long"),
        ("json", "{", "not valid JSON"),
    ],
)
def test_a_bad_cell_is_named(replay, kind, cell, cause):
    text = f'Title\nts,v,x\n1,1,"two\nlines"\n\n2,{cell},\n3,1,\n'
    error = replay.error(text, f"ts timestamp, v {kind}")
    assert "data.csv, line 6, column 'v': " in error
    assert cause in error
    summary = replay.summary(text, f"ts timestamp, v {kind}", on_bad_row="skip")
    assert (summary.rows_delivered, summary.counts["bad_rows_skipped"]) == (2, 1)


def test_lines_are_counted_across_blocks(replay, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_SIZE", 64)
    assert "line 102, column 'v'" in replay.error("ts,v\r\n" + "1,2\r\n" * 100 + "1,x\r\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("ts,v\n", "has no rows"),
        ("ts,v\n1,2\n3\n4,5\n", "line 3: 1 cell, not 2"),
        ("ts,v\n1,2\n3,4,5\n4,5\n", "line 3: 3 cells, not 2"),
        ('ts,v\n1,2\n3,"4\n4,5\n', "line 3: a quote is left open"),
        ('ts,v,x\n1,2,5" disk\n3,4,"a\n4,5,b\n', "line 3: a quote is left open"),
        ("ts,v\n,2\n", "the time is empty"),
        ("ts,vv,x\n1,2,3\n", "did you mean 'vv'"),
        ("ts,v,v\n1,2,3\n", "2 columns named 'v'"),
        ("ts;v\n1;1,5\n2;2.5x\n", "line 3"),
    ],
)
def test_a_bad_file_is_explained(replay, text, cause):
    assert cause in replay.error(text)


def test_broken_lines_are_counted_and_keep_the_line_numbers_right(replay):
    text = 'ts,v\n1,"2"\nlost\n  \n2,3,4\n3,4\n5,6\n'
    summary = replay.summary(text, on_bad_row="skip")
    assert (summary.rows_delivered, summary.counts["bad_rows_skipped"]) == (3, 2)
    assert "line 8, column 'v'" in replay.error(text + "6,x\n")


def test_null_values_hold_for_timestamps(replay):
    rows = replay.rows("ts,v\n1,-9999\n2,5\n", "ts timestamp, v timestamp", null_values=-9999)
    assert rows == [("d0", 1, None), ("d0", 2, 5)]


def test_epochs_before_1970_beside_other_forms(replay):
    text = "ts,v\n-5,1\n-0.25,1\n1970-01-01,1\n"
    assert [row[1] for row in replay.rows(text, timestamp_precision="s")] == [-5000, -250, 0]


def test_json_numbers_keep_the_digits_that_a_double_would_drop(replay):
    text = '{"ts":1,"n":9007199254740993,"d":0.1234567890123456789}\n{"ts":2,"n":2.0,"d":1}\n'
    rows = replay.rows(text, "ts timestamp, n bigint, d decimal(30,20)", name="d.jsonl")
    assert rows == [("d0", 1, 2**53 + 1, Decimal("0.1234567890123456789")), ("d0", 2, 2, 1)]


def test_nan_in_json_is_null(replay):
    rows = replay.rows('{"ts":1,"v":NaN}\n{"ts":2,"v":0.5}\n', name="d.jsonl")
    assert rows == [("d0", 1, None), ("d0", 2, 0.5)]


def test_a_keyed_line_of_spaces_is_refused(replay):
    text = ' a=b = {"ts":1,"v":2}\n'
    assert replay.rows(text, format="keyed_json") == [("a=b", 1, 2.0)]
    assert "line 2: expected" in replay.error(text + " " * 20_000 + "x", format="keyed_json")


def test_swapped_columns_are_not_matched_by_position(replay):
    error = replay.error("t,b,x\n1,2,3\n", "ts timestamp, a int, b int", timestamp_index=0)
    assert "no column 'a'" in error


def test_positions_headers_and_null_values(replay):
    text, columns = "x,when,Temp (C),y\n9,5,-9999,7\n", "ts timestamp, a int, b int"
    keys = {"timestamp_index": 1, "null_values": -9999}
    assert replay.rows(text, columns, exclude_indices="0", **keys) == [("d0", 5, None, 7)]
    assert replay.rows(text, columns, headers={"b": "temp (c)", "a": 0}, **keys) == [
        ("d0", 5, 9, None)
    ]


def test_truncation_is_counted(replay):
    text = "ts,v\n2026-01-01 00:00:00.0005,1.5\n2026-01-01 00:00:01,2.0\n"
    counts = replay.summary(text, "ts timestamp, v int").counts
    assert (counts["fractions_truncated"], counts["timestamps_truncated"]) == (1, 1)


def test_folders_and_patterns(replay):
    replay.write("in/b.csv", "v,ts\n2,2\n")
    replay.write("in/a.csv", "ts,v\n1,1\n")
    replay.write("in/empty.csv", "")
    replay.write("in/notes.md", "not data")
    for name in ("in", "in/*.csv", "i?/*.csv"):
        assert replay.rows(None, name=name) == [("d0", 1, 1.0), ("d0", 2, 2.0)]
    assert "no data file at" in replay.error(None, name="in/*.tsv")
    assert "save it as CSV" in replay.error("PK", name="data.xlsx")


def test_paths_start_beside_the_config(cli, replay):
    replay.write("sub/part-1.csv", "ts,v\n1,2\n")
    for path in ("part-1.csv", "part-*.csv"):
        config = replay.write("sub/c.yaml", json.dumps(replay.config(None, file_path=path)))
        assert plain_rows(tsgen_flow.batches(config)) == [("d0", 1, 2.0)]


def test_json_lines(replay):
    lines = ['{"ts":1000,"V":1.5,"note":"a b","x":[1]}', '{"note":"温度","v":-1234.25,"ts":2000}']
    assert (
        replay.rows("\n".join(lines), COLUMNS, name="d.jsonl", headers={"v": "V"})[0] == EXPECTED[0]
    )
    lines[0] = lines[0].replace("V", "v")
    assert replay.rows("\r\n\r\n".join(lines), COLUMNS, name="d.jsonl") == EXPECTED
    mixed = '{"ts":1,"v":"2.5","note":{"a":1}}\n{"ts":"1970-01-01T00:00:01Z","v":3}\n'
    assert replay.rows(mixed, COLUMNS, name="d.jsonl") == [
        ("d0", 1, 2.5, '{"a":1}'),
        ("d0", 1000, 3.0, None),
    ]
    for bad in ("null", "{", "[1]", lines[0] * 2):
        assert "line 2: expected one JSON" in replay.error(
            f"{lines[0]}\n{bad}\n", COLUMNS, name="d.jsonl"
        )


def test_keyed_json_as_two_streams(replay):
    text = (
        'a/b/lane1= {"flow":360,"ts":"2026-01-01 00:00:00.0"}\n'
        'a/b/lane1= {"speed":92.5,"ts":"2026-01-01 00:00:00.0"}\n'
        'c/lane2= {"flow":0,"ts":"2026-01-01 00:00:00.0"}\n'
    )
    keys = {
        "format": "keyed_json",
        "extract": {"key": r"^(?P<site>.*)/lane(?P<lane>\d+)$"},
        "tags": "site varchar(8), lane int, copy int",
        "generation": {"copies": 2, "copy_tag": "copy"},
    }
    now = 1767225600000
    assert replay.rows(text, "ts timestamp, speed double", require="speed", **keys) == [
        ("a/b/lane1_0", now, 92.5, "a/b", 1, 0),
        ("a/b/lane1_1", now, 92.5, "a/b", 1, 1),
    ]
    summary = replay.summary(text, "ts timestamp, flow int", require="flow", **keys)
    assert (summary.rows_delivered, summary.counts["rows_filtered_out"]) == (4, 1)
    assert "line 4, column 'key': 'x' does not match" in replay.error(
        text + "x= {}", "ts timestamp, flow int", **keys
    )
    assert "has no rows with flw" in replay.error(
        text, "ts timestamp, flow int", require="flw", **keys
    )


def test_parquet(replay):
    table = pa.table(
        {
            "note": pa.array(["a b", "温度"]).dictionary_encode(),
            "ts": pa.array([10**6, 2 * 10**6], pa.timestamp("us", "Asia/Tokyo")),
            "v": pa.array([1.5, -1234.25], pa.float32()),
            "list": [[1], None],
        }
    )
    pq.write_table(table, replay.folder / "d.parquet")
    assert replay.rows(None, COLUMNS, name="d.parquet") == EXPECTED
    assert [r[2] for r in replay.rows(None, "ts timestamp, list json", name="d.parquet")] == [
        "[1]",
        None,
    ]
    assert "row 2, column 'v'" in replay.error(None, "ts timestamp, v tinyint", name="d.parquet")
    assert "cannot read" in replay.error(CLEAN, name="text.parquet")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_what_was_written_replays_as_it_is(replay, name):
    steps = [{"uses": "file/write", "with": {"path": str(replay.folder / name), "concurrency": 1}}]
    schema = {"tbname": {"count": 3}, "generation": {"rows_per_table": 5}}
    config = {"seed": 5, "schema": schema, "jobs": {"job": {"steps": steps}}}
    tsgen_flow.run(config)
    written = plain_rows(tsgen_flow.batches(config))
    config |= {
        "seed": 6,
        "schema": {"from_csv": {"columns": {"file_path": str(replay.folder / name)}}},
    }
    assert plain_rows(tsgen_flow.batches(config)) == written


def test_s3(replay, s3):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"ts": [3], "v": [3.0]}), parquet)
    s3.objects |= {
        "t1.txt/p.csv": b"ts,v\n1,1\n",
        "t2.txt/p.csv": b"ts,v\n2,2\n",
        "x.parquet": parquet.getvalue(),
    }
    rows = replay.rows(None, file_path="s3a://bucket/t*.txt/*.csv", s3=s3.block)
    assert rows == [("d0", 1, 1.0), ("d0", 2, 2.0)]
    assert replay.rows(None, file_path="s3://bucket/t2.txt/", s3=s3.block) == rows[1:]
    assert replay.rows(None, file_path="s3://bucket/x.parquet", s3=s3.block) == [("d0", 3, 3.0)]
    assert "no data file" in replay.error(None, file_path="s3://bucket/y.csv", s3=s3.block)


def test_s3_keys_stay_secret(cli, replay, s3):
    block = s3.block | {"access_key": "dummy-wrong"}
    result = cli.run(replay.config(None, file_path="s3://bucket/x.csv", s3=block), "-v")
    assert "cannot read s3://bucket/x.csv" in result.error
    assert "dummy" not in result.stderr + result.stdout + json.dumps(result.summary)
