"""Which tables a replay has, and how many rows each gets."""

import json
import os
import signal

import pytest

import tsgen_flow
from tests.support.cli import ROOT, SHARED, needs_shared, one_step, wait_until
from tests.support.replay import fields, plain_rows
from tsgen_operators.replay import dataset, reader

DATA = "table,ts,v\nb,10,1\na,11,2\nb,20,3\n"
EVERY_SECOND = [{"name": "ts", "type": "timestamp", "start": 0, "step": "1s"}, *fields("v int")]


def test_tags_come_from_the_tags_file(replay):
    tag_file = {"file_path": replay.write("tags.csv", "x,g,n\n0,1,a\n0,2,b\n0,3,c\n")}
    tag_file |= {"tbname_index": 2, "exclude_indices": "0"}
    keys = {"tags": "group int", "tag_file": tag_file}
    assert replay.rows(DATA, **keys) == [("b", 10, 1, 2), ("a", 11, 2, 1), ("b", 20, 3, 2)]
    assert replay.summary(DATA, **keys).counts["tables_without_rows"] == 1
    assert "line 5: table 'z' is not in" in replay.error(DATA + "z,1,1\n", **keys)
    replay.write("tags.csv", "x,g,n\n0,1,a\n0,2,a\n")
    assert "line 3: table 'a' is listed twice" in replay.error(DATA, **keys)


def test_a_tags_file_without_names_pairs_with_tbname(replay):
    schema = {
        "from_csv": {"tags": {"file_path": replay.write("t.csv", "g\n7\n8\n")}},
        "tags": fields("g int"),
    }
    rows = plain_rows(tsgen_flow.batches(one_step("null/write", tables=2, rows=1, schema=schema)))
    assert [(row[0], row[-1]) for row in rows] == [("d0", 7), ("d1", 8)]
    with pytest.raises(tsgen_flow.DataError, match="tags for 2 tables, but `tbname` lists 3"):
        tsgen_flow.batches(one_step("null/write", tables=3, schema=schema))


def test_every_table_of_a_names_file_gets_all_rows(replay):
    schema = {"tbname": {"file_path": replay.write("names.csv", "name\nx\ny\n")}}
    rows = replay.rows("v\n1\n2\n", EVERY_SECOND, schema=schema)
    assert rows == [("x", 0, 1), ("x", 1000, 2), ("y", 0, 1), ("y", 1000, 2)]


def test_tags_come_from_the_rows_or_are_generated(replay):
    text = "host,kind,ts,v,site\na.x,cpu,1,1,north\nb.x,cpu,1,1,south\n"
    tags = [*fields("site varchar(8)"), {"name": "n", "type": "int", "gen_type": "order"}]
    keys = {"tags": tags, "tbname_column": ["host", "kind"], "tbname_replace": {".": "-"}}
    assert replay.rows(text, **keys) == [
        ("a-x_cpu", 1, 1, "north", 0),
        ("b-x_cpu", 1, 1, "south", 1),
    ]
    assert "line 4: tag 'site' of table 'a-x_cpu' changes" in replay.error(
        text + "a.x,cpu,2,1,east\n", **keys
    )


@pytest.mark.parametrize("most_to_grow", [10, 10_000])
def test_generated_tags_do_not_depend_on_when_a_table_appears(replay, monkeypatch, most_to_grow):
    monkeypatch.setattr(reader, "BLOCK_SIZE", 200)
    monkeypatch.setattr(dataset, "rows_per_chunk", lambda *_: (5, 10))
    monkeypatch.setattr(dataset, "_MOST_TABLES_TO_GROW", most_to_grow)
    text = "table,ts,v\n" + "".join(f"d{n},1,1\n" for n in range(100))
    generated = one_step("null/write", tables=100, rows=1, schema={"tags": fields("g int")})
    expected = [(row[0], row[-1]) for row in plain_rows(tsgen_flow.batches(generated))]
    assert [(row[0], row[-1]) for row in replay.rows(text, tags="g int")] == expected


def test_looking_ahead_for_tables_stops_when_none_are_new(replay, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_SIZE", 200)
    monkeypatch.setattr(dataset, "rows_per_chunk", lambda *_: (5, 10))
    monkeypatch.setattr(dataset, "_MOST_TABLES_TO_GROW", 10)
    names = [f"{group}{n % 60}" for group in "ab" for n in range(300)]
    text = "table,ts,v\n" + "".join(f"{name},1,1\n" for name in names)
    assert [row[0] for row in replay.rows(text)] == names
    batches = tsgen_flow.batches(replay.config(text + "a0,1,x\n"))
    assert len([batches.read_next_batch() for _ in range(20)]) == 20


def test_copies_of_generated_tables():
    config = one_step(
        "null/write", tables=1, rows=1, generation={"copies": 2, "copy_tag": "groupid"}
    )
    rows = plain_rows(tsgen_flow.batches(config))
    assert [(row[0], row[-2]) for row in rows] == [("d0_0", 0), ("d0_1", 1)]


def test_the_whole_file_plays_unless_a_limit_is_set(replay):
    text = "ts,v\n" + "1,1\n" * 10_005
    assert replay.summary(text).rows_delivered == 10_005
    summary = replay.summary(text, generation={"rows_per_table": 5})
    assert (summary.rows_delivered, summary.counts["rows_left_out"]) == (5, 10_000)
    assert replay.summary(DATA, repeat_read=True).rows_delivered == 20_000


def test_laps_move_on_by_the_span_and_a_step(replay):
    rows = replay.rows(DATA, repeat_read=True, generation={"rows_per_table": 3})
    assert [row[:2] for row in rows] == [
        ("b", 10),
        ("a", 11),
        ("b", 20),
        ("b", 21),
        ("a", 22),
        ("a", 33),
    ]
    rows = replay.rows(
        "v\n1\n2\n", EVERY_SECOND, repeat_read=True, generation={"rows_per_table": 3}
    )
    assert rows == [("d0", 0, 1), ("d0", 1000, 2), ("d0", 2000, 1)]


def test_replay_pacing_sorts_by_time_and_restamps(replay):
    text = "table,ts,v\na,0,1\na,3600000,2\nb,60000,3\nb,120000,4\n"
    pace = {"enabled": True, "interval_strategy": "replay", "speed": 60}
    rows = replay.rows(text, options={"time_interval": pace, "restamp": True})
    assert [(row[2], round((row[1] - rows[0][1]) / 1000)) for row in rows] == [
        (1, 0),
        (3, 1),
        (4, 2),
        (2, 60),
    ]


def test_duration_makes_laps_endless(replay):
    options = {"duration": "1h", "rate": {"rows_per_second": 3}}
    text = "ts,v\n1,1\n2,1\n"
    assert [row[1] for row in replay.rows(text, repeat_read=True, options=options)] == list(
        range(1, 10_801)
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"schema": {"from_mqtt": {"topic": "t"}}}, "does not go with `from_mqtt`"),
        ({"schema": {"tbname": {"file_path": "x", "count": 2}}}, "does not go with `prefix`"),
        ({"generation": {"copy_tag": "c"}}, "list 'c' in `tags`"),
        ({"generation": {"copies": 200, "copy_tag": "c"}, "tags": "c tinyint"}, "out of range"),
        ({"headers": {"vv": "x"}}, "did you mean 'v'"),
        ({"extract": {"table": "(a)"}}, "named groups"),
        ({"timestamp_index": 3}, "has 3 columns"),
        ({"timestamp_offset": {"offset_type": "relative", "value": "1d"}}, "write a sign"),
        ({"encoding": "rot13"}, "unknown encoding"),
        ({"file_path": "https://example.invalid/x.csv"}, "download it first"),
    ],
)
def test_mistakes(replay, keys, cause):
    assert cause in replay.error(DATA, **keys)


def test_a_stopped_run_resumes_unless_the_file_changed(cli, replay):
    text = "table,ts,v\nbad\n" + "".join(f"t{n % 7},{n},{n}\n" for n in range(3000))
    options = {
        "path": "out.jsonl",
        "rate": {"rows_per_second": 1000},
        "checkpoint": {"enabled": True, "interval_sec": 0.05},
    }
    config = replay.config(
        text, uses="file/write", options=options, on_bad_row="skip", timestamp_precision="ms"
    )
    started = cli.start(config)
    wait_until(lambda: sum(path.stat().st_size for path in cli.folder.glob("out.*")) > 15_000)
    started.process.send_signal(signal.SIGINT)
    assert 0 < started.wait().step["rows_delivered"] < 3000
    path = replay.folder / "data.csv"
    saved = path.stat().st_mtime_ns
    os.utime(path, ns=(1, 1))
    assert "pass --fresh" in cli.run(config).error
    os.utime(path, ns=(saved, saved))
    step = cli.succeed(config).step
    assert (step["rows_delivered"], step["bad_rows_skipped"]) == (3000, 1)
    lines = (cli.folder / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["ts"] for line in lines] == list(range(3000))


def to_tdengine(tdengine, config):
    uses = ("create-super-table", "create-child-table", "insert")
    steps = [{"uses": f"tdengine/{each}"} for each in uses]
    block = {"dsn": tdengine.dsn, "props": "vgroups 1 buffer 16"}
    return config | {"tdengine": block, "jobs": {"job": {"steps": steps}}}


def test_rows_that_overwrite_others_are_counted(replay, tdengine):
    text = "ts,v\n" + "".join(f"now + {n % 2}s,{n}\n" for n in range(6))
    step = tsgen_flow.run(to_tdengine(tdengine, replay.config(text, tags="g int"))).steps[-1]
    assert (step.rows_delivered, step.counts["rows_overwritten"]) == (6, 4)
    assert tdengine.query("SELECT v FROM meters ORDER BY ts") == [(4,), (5,)]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("2001-01-01", ["KEEP", "props", "timestamp_offset"]),
        ("1700000000", ["timestamp_precision"]),
    ],
)
def test_rows_too_old_for_tdengine(replay, tdengine, cell, words):
    with pytest.raises(tsgen_flow.RunError) as caught:
        tsgen_flow.run(to_tdengine(tdengine, replay.config(f"ts,v\n{cell},1\n", tags="g int")))
    assert [word for word in words if word not in str(caught.value)] == []


@pytest.fixture
def taosgen_folder(cli):
    """taosgen's examples look for their data in ../conf."""
    (cli.folder / "conf").symlink_to(SHARED / "taosgen/configs")
    cli.folder /= "bin"
    cli.folder.mkdir()
    return SHARED / "taosgen/configs"


@needs_shared
def test_taosgens_tdengine_example(cli, tdengine, taosgen_folder):
    step = cli.succeed(
        taosgen_folder / "tdengine-csv.yaml", "--set", f"tdengine.dsn={tdengine.dsn}"
    ).step
    assert step["fractions_truncated"] == 6
    rows = tdengine.query("SELECT tbname, ts, voltage, location FROM meters ORDER BY ts")
    assert len(rows) == 6
    assert rows[1] == ("d1", 1700000020001000, 220, "California.Campbell")


@needs_shared
def test_taosgens_mqtt_example(cli, mosquitto, taosgen_folder):
    subscriber = mosquitto.subscribe()
    cli.succeed(taosgen_folder / "mqtt-csv.yaml", "-h", "127.0.0.1", "-P", mosquitto.port)
    subscriber.wait_for(300)
    records = subscriber.records()
    assert len({(record["table"], record["ts"]) for record in records}) == len(records) == 300


def test_the_export_example(cli):
    lines = cli.succeed(ROOT / "configs/replay.yaml", "-q").stdout.splitlines()
    assert [json.loads(line)["temperature"] for line in lines[:4]] == [21.5, 19.25, 21.75, None]
    assert len(lines) == 8


def test_the_live_example(mosquitto):
    subscriber = mosquitto.subscribe()
    changes = [
        f"mqtt.uri={mosquitto.uri()}",
        "schema.generation={copies: 2, rows_per_table: 6}",
        "jobs.live.steps.0.with.time_interval.speed=6000",
    ]
    assert tsgen_flow.run(ROOT / "configs/replay-live.yaml", set=changes).rows_delivered == 24
    subscriber.wait_for(24)
    sent = [each["temperature"] for each in subscriber.records() if each["table"] == "pump-1_1"]
    assert sent == [21.5, 21.75, 22.5, 23, 21.5, 21.75]
