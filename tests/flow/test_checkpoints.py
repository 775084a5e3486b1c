import json
import shutil
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.cli import ROOT, wait_until
from tests.support.processes import children_of, run_with_kills, wait_for_rows
from tests.support.rows import config_of, in_order
from tsgen_flow.testing import Harness

COLUMNS = [
    {"name": "ts", "type": "timestamp", "start": "now"},
    {"name": "walk", "type": "double", "expr": "_last + math.random()"},
    {"name": "o", "type": "int", "gen_type": "order", "max": 7},
]
FAULTS = [{"kind": "late", "ratio": 0.05, "by": 0.2}, {"kind": "drop", "count": 10}]


def resumable(path, seconds=3, **options):
    options |= {"path": path, "concurrency": 3, "rate": {"rows_per_second": 3000}}
    options["checkpoint"] = {"enabled": True, "interval_sec": 0.1}
    generation = {"interlace": 1, "rows_per_batch": 50, "num_cached_batches": 4}
    config = config_of(
        COLUMNS, options, uses="file/write", tables=6, rows=500 * seconds, generation=generation
    )
    del config["seed"]
    return config


def verifies(cli, config, result):
    (cli.folder / "run.json").write_text(json.dumps(result.summary))
    check = cli.command("verify", config, "--run", "run.json", "--strict")
    assert check.status == 0, check.stdout + check.stderr
    return check.stdout


def interrupted(cli, config, *arguments):
    started = cli.start(config, *arguments)
    wait_for_rows(started)
    started.process.send_signal(signal.SIGINT)
    return started.wait()


@pytest.mark.parametrize(
    ("path", "options"),
    [("a.parquet", {}), ("parts", {"faults": FAULTS}), ("parts", {"format": "csv"})],
)
def test_files_get_every_row_once_through_kills(cli, path, options):
    config = resumable(path, **options)
    result = run_with_kills(cli, config, seed=len(path) + len(options))
    rows = 9000 - 10 * ("faults" in options)
    assert f"{rows:,} rows expected, {rows:,} found" in verifies(cli, config, result)
    assert (result.step["rows_generated"], result.step["rows_delivered"]) == (9000, rows)
    assert result.step["rows_resumed"] > 0
    assert result.step["faults"].get("drop", 10) == 10
    assert not list(cli.folder.rglob("*.partial"))
    assert not (cli.folder / ".tsgen-flow").exists()


def test_ctrl_c_saves_all_progress_and_finished_jobs_stay_finished(cli):
    config = resumable("a.jsonl")
    config["jobs"]["first"] = {"steps": [{"uses": "file/write", "with": {"path": "first.csv"}}]}
    config["jobs"]["job"]["needs"] = ["first"]
    stopped = interrupted(cli, config)
    assert stopped.status == signal.SIGINT
    assert not (cli.folder / "a.jsonl").exists()
    resumed = cli.succeed(config)
    assert resumed.step["rows_resumed"] == stopped.step["rows_delivered"] > 0
    assert [resumed.summary[key] for key in ("seed", "now")] == [
        stopped.summary[key] for key in ("seed", "now")
    ]
    assert (
        resumed.summary["steps"][0]["seconds"],
        resumed.summary["steps"][0]["rows_delivered"],
    ) == (0, 9000)
    verifies(cli, config, resumed)


def test_a_killed_worker_fails_the_run_and_loses_nothing(cli):
    config = resumable("parts")
    started = cli.start(config, "--processes", 2)
    wait_for_rows(started)
    children_of(started)[-1].kill()
    assert "was killed by signal 9" in started.wait().error
    verifies(cli, config, cli.succeed(config))


def test_other_data_is_refused_until_fresh(cli):
    config = resumable("a.jsonl", seconds=60)
    interrupted(cli, config)
    smaller = ("--set", "schema.generation.rows_per_table=5")
    assert "`schema` of step job#1 has changed; pass --fresh" in cli.run(config, *smaller).error
    assert "was made with seed" in cli.run(config, "--seed", 1).error
    state = next(cli.folder.glob(".tsgen-flow/*/run.json"))
    state.write_text(json.dumps(json.loads(state.read_text()) | {"format": 2}))
    assert "has format 2" in cli.run(config).error
    assert cli.succeed(config, *smaller, "--fresh").step["rows_delivered"] == 30
    assert len((cli.folder / "a.jsonl").read_text().splitlines()) == 30


def test_two_runs_cannot_share_a_state(cli):
    config = resumable("a.jsonl", seconds=60)
    first = cli.start(config)
    wait_until(lambda: "started" in first.stderr)
    assert "another run is using" in cli.run(config, "--fresh").error


def test_a_deleted_draft_is_noticed(cli):
    config = resumable("a.jsonl", seconds=60)
    interrupted(cli, config)
    (cli.folder / "a.jsonl.partial").unlink()
    assert "pass --fresh" in cli.run(config).error


def test_a_checkpoint_in_format_1_opens(cli):
    """The folder was saved by an interrupted run. Later formats must still finish it."""
    shutil.copytree(Path(__file__).parent / "checkpoint_format_1", cli.folder, dirs_exist_ok=True)
    result = cli.succeed(Path("config.yaml"), "--state-dir", "state")
    assert result.step["rows_resumed"] > 0
    assert "0 missing" in verifies(cli, Path("config.yaml"), result)


def test_the_checkpoint_example(cli):
    smaller = ["schema.tbname.count=5", "jobs.resumable.steps.0.with.path=a.parquet", "seed=1"]
    example = ROOT / "configs/checkpoint.yaml"
    cli.succeed(example, *(f"--set={each}" for each in smaller))
    expected = in_order(Harness(example, set=smaller).table())
    assert in_order(pq.read_table(cli.folder / "a.parquet")).to_pylist() == expected.to_pylist()
