import csv
import gzip
import json
import resource
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import tsgen_flow
from tests.support.cli import ROOT, one_step, wait_until
from tests.support.rows import config_of, in_order
from tsgen_flow.testing import Harness

FIELDS = ["table", "ts", "current", "voltage", "phase", "groupid", "location"]
FAILS_LATE = [{"name": "v", "type": "int", "expr": "_i < 5000 and _i or nil"}]
SMALL_CHUNKS = {"rows_per_batch": 1000, "num_cached_batches": 1}


def write(path, **options):
    return tsgen_flow.run(one_step("file/write", {"path": str(path), **options}, tables=9)).steps[0]


def test_quickstart(cli):
    result = cli.succeed(ROOT / "configs/quickstart.yaml")
    file = pq.ParquetFile(cli.folder / "out/quickstart.parquet")
    assert file.metadata.num_rows == result.step["rows_delivered"] == 10_000_000


def test_every_type_and_null_tags_survive_parquet(tmp_path):
    kinds = (
        "bool;tinyint;bigint unsigned;float;decimal(9,2);nchar(3);varbinary(4);json;geometry(40)"
    )
    fields = [
        {"name": f"c{n}", "type": kind, "null_ratio": 0.3}
        for n, kind in enumerate(kinds.split(";"))
    ]
    tags = [field | {"name": f"t{field['name']}"} for field in fields]
    config = config_of(fields, {"path": str(tmp_path / "a.parquet")}, tags, "file/write", tables=20)
    tsgen_flow.run(config)
    expected = tsgen_flow.batches(config).read_all()
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == expected.to_pylist()


def test_text_formats_follow_the_extension(tmp_path):
    for name in ("a.csv", "a.jsonl.gz", "a.lp"):
        assert write(tmp_path / name).rows_delivered == 36
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    records = [
        json.loads(line)
        for line in gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()).splitlines()
    ]
    assert list(rows[0]) == list(records[0]) == FIELDS
    assert rows == [{key: str(value) for key, value in record.items()} for record in records]
    assert (tmp_path / "a.lp").read_text().startswith(f"d0,groupid={rows[0]['groupid']},location=")


def test_a_folder_has_a_part_per_writer_and_the_same_rows_in_any_number_of_processes(cli):
    for path, processes in (("one", 1), ("three", 3)):
        config = one_step("file/write", {"path": path, "concurrency": 4}, tables=9, rows=100)
        step = cli.succeed(config, "--processes", processes).step
        assert (step["processes"], step["rows_delivered"]) == (processes, 900)
    assert len(list((cli.folder / "three").iterdir())) == 4
    assert in_order(pq.read_table(cli.folder / "one")) == in_order(
        pq.read_table(cli.folder / "three")
    )


def test_standard_output_holds_the_rows_alone(cli):
    result = cli.succeed(one_step("file/write", {"path": "-", "template": "{table};{ts}"}, rows=1))
    assert result.stdout == "".join(f"d{n};1735660800000\n" for n in range(3))


@pytest.mark.parametrize("name", ["a.csv", "parts"])
def test_nothing_is_overwritten_unasked(tmp_path, name):
    write(tmp_path / name)
    with pytest.raises(tsgen_flow.RunError, match="set `overwrite: true`"):
        write(tmp_path / name)


def test_overwriting_a_folder_removes_old_parts_and_nothing_else(tmp_path):
    write(tmp_path / "parts", concurrency=4)
    (tmp_path / "parts/notes.txt").write_text("mine")
    write(tmp_path / "parts", concurrency=1, format="csv", overwrite=True)
    assert sorted(file.name for file in (tmp_path / "parts").iterdir()) == [
        "notes.txt",
        "part-00000.csv",
    ]


def test_a_failed_run_keeps_the_old_file_and_a_readable_draft(cli):
    (cli.folder / "a.parquet").write_text("old")
    options = {"path": "a.parquet", "overwrite": True}
    result = cli.run(
        config_of(FAILS_LATE, options, uses="file/write", rows=9000, generation=SMALL_CHUNKS)
    )
    assert "column v, table d0, row 5000" in result.error
    assert (cli.folder / "a.parquet").read_text() == "old"
    assert (
        len(pq.read_table(cli.folder / "a.parquet.partial"))
        == result.step["rows_delivered"]
        == 5000
    )


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_a_full_disk_is_one_line(cli, name):
    config = cli.write(one_step("file/write", {"path": name}, tables=100, rows=3000))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = [sys.executable, "-m", "tsgen_flow", "-q", "-c", config]
    run = subprocess.run(
        command, cwd=cli.folder, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (1, f"error: job > file/write: {name}: File too large\n")
    assert not (cli.folder / name).exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_an_endless_run_leaves_a_whole_file(cli, number):
    options = {"path": "a.parquet", "rate": {"rows_per_second": 5000}}
    started = cli.start(one_step("file/write", options, rows=-1))
    wait_until(
        lambda: any(
            " 0 rows," not in line for line in started.stderr.splitlines() if "rows/s" in line
        )
    )
    started.process.send_signal(number)
    result = started.wait()
    assert (result.status, result.summary["ok"], result.step["status"]) == (
        number,
        False,
        "interrupted",
    )
    assert len(pq.read_table(cli.folder / "a.parquet")) == result.step["rows_delivered"] > 0


def test_the_load_shape_example(cli):
    step = "jobs.shaped.steps.0.with"
    shorter = [
        f"{step}.duration=1s",
        f"{step}.faults.0.by=0.1",
        f"{step}.faults.2.after=0.5",
        f"{step}.thresholds=",
    ]
    step = cli.succeed(
        ROOT / "configs/load-shape.yaml", *(f"--set={each}" for each in shorter)
    ).step
    lines = (cli.folder / "out/shaped.jsonl").read_text().splitlines()
    assert lines.count("not JSON") == step["faults"]["corrupt"] == 1
    assert (
        len(lines)
        == step["rows_delivered"]
        == step["rows_generated"] + step["faults"].get("duplicate", 0)
    )


@pytest.mark.parametrize("template", ["{table} {ts} {c7} {walk}", "{table} {ts}"])
def test_a_template_has_the_same_values_without_the_columns_that_it_leaves_out(cli, template):
    columns = [
        {"name": "c", "type": "int", "count": 30},
        {"name": "walk", "type": "double", "expr": "_last + math.random()"},
    ]
    options = {"path": "parts", "template": template, "concurrency": 2}
    config = config_of(columns, options, uses="file/write", rows=50)
    cli.succeed(config, "--processes", 2)
    lines = b"".join(part.read_bytes() for part in cli.folder.glob("parts/*")).splitlines()
    assert sorted(lines) == sorted(message.payload for message in Harness(config).messages())
