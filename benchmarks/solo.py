"""The workloads that have no peer: 11 to 15, and 18."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.measuring import CLI, Config, Usage, measure, one_step
from benchmarks.sources import recorded

_READ_CSV = (
    "import pyarrow.csv, sys; sum(len(batch) for batch in pyarrow.csv.open_csv(sys.argv[1]))"
)


def _in_turns(flags: Namespace, *runs: tuple[Sequence[str], Config]) -> list[Usage]:
    """The median usage of each run."""
    rounds = [[measure(*run) for run in runs] for _ in range(flags.repeat)]
    return [
        Usage(*map(median, zip(*(vars(usage).values() for usage in usages), strict=True)))
        for usages in zip(*rounds, strict=True)
    ]


def _null(rows: float, **options: object) -> Config:
    return one_step("null/write", options, rows=int(rows))


def generation(flags: Namespace) -> Config:
    rows = 200e6 * flags.scale
    (usage,) = _in_turns(flags, (CLI, _null(rows)))
    return {"rows/CPU-s": round(rows / usage.cpu_seconds)}


def _replay(folder: str, rows: float) -> tuple[Path, Config]:
    """A CSV file of the standard rows, and the config that replays it."""
    schema = recorded(Path(folder), "csv", rows)
    return Path(schema["from_csv"]["columns"]["file_path"]), _null(1) | {"schema": schema}


def csv_replay(flags: Namespace) -> Config:
    rows = 20e6 * flags.scale
    with tempfile.TemporaryDirectory() as folder:
        path, config = _replay(folder, rows)
        ours, arrow = _in_turns(
            flags, (CLI, config), ((sys.executable, "-c", _READ_CSV, str(path)), {})
        )
    return {
        "rows/CPU-s": round(rows / ours.cpu_seconds),
        "pyarrow.csv rows/CPU-s": round(rows / arrow.cpu_seconds),
        "share by CPU": round(arrow.cpu_seconds / ours.cpu_seconds, 2),
        "share by wall clock": round(arrow.seconds / ours.seconds, 2),
    }


def second_core(flags: Namespace) -> Config:
    config = _null(1500e6 * flags.scale)
    one, two = _in_turns(flags, *(((*CLI, "--processes", count), config) for count in "12"))
    return {"one process s": round(one.seconds, 1), "speed-up": round(one.seconds / two.seconds, 2)}


def start_up(flags: Namespace) -> Config:
    """For a run, the whole of one that has a single round of rows."""
    config, python = one_step("file/write", {"path": "-"}, rows=10_000), CLI[:3]
    commands = {"run": CLI} | {
        name: (*python, name, "-c", "config.yaml") for name in ("check", "preview")
    }
    usages = _in_turns(flags, *((command, config) for command in commands.values()))
    return {
        f"{name} s": round(usage.seconds, 2) for name, usage in zip(commands, usages, strict=True)
    }


def memory(flags: Namespace) -> Config:
    def to_mqtt(rows: float, tables: int = 10_000) -> float:
        with servers.discarding_mqtt() as receiver:
            config = one_step("mqtt/publish", rows=int(rows), tables=tables) | receiver.blocks
            return measure((*CLI, "--processes", "1"), config).peak_megabytes

    def to_parquet(rows: float) -> float:
        config = one_step("file/write", {"path": "parts", "concurrency": 8}, rows=int(rows))
        return measure((*CLI, "--processes", "1"), config).peak_megabytes

    def from_csv(rows: float) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return measure(CLI, _replay(folder, rows)[1]).peak_megabytes

    runs = {"MQTT": (to_mqtt, 2e6), "Parquet": (to_parquet, 10e6), "CSV replay": (from_csv, 2e6)}
    peaks = {
        f"{name}, {rows:,.0f} rows and ten times that, MB": [round(run(rows * n)) for n in (1, 10)]
        for name, (run, rows) in runs.items()
    }
    return peaks | {"MQTT, a million tables, MB": round(to_mqtt(5e6, 1_000_000))}


def checkpoints(flags: Namespace) -> Config:
    """With the process count that each would get by default."""

    def slowdown(uses: str, options: Config, rows: float, **blocks: Config) -> float:
        settings = (
            options | {"checkpoint": {"enabled": on, "interval_sec": 1}} for on in (False, True)
        )
        off, on = _in_turns(
            flags,
            *((CLI, one_step(uses, s, rows=int(rows * flags.scale)) | blocks) for s in settings),
        )
        return round((on.seconds / off.seconds - 1) * 100, 1)

    def mqtt_slowdown() -> float:
        with servers.discarding_mqtt() as receiver:
            return slowdown("mqtt/publish", {}, 25e6, **receiver.blocks)

    return {
        "null/write, % slower": slowdown("null/write", {}, 1500e6),
        "MQTT, % slower": mqtt_slowdown(),
        "CSV parts, % slower": slowdown("file/write", {"path": "parts", "format": "csv"}, 30e6),
        "Parquet parts, % slower": slowdown("file/write", {"path": "parts"}, 40e6),
    }
