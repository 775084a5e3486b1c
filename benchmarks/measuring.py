"""Runs a config as a process tree, and measures it from outside."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Config = dict[str, Any]

ROOT = Path(__file__).parents[1]
CLI = (sys.executable, "-m", "tsgen_flow", "--quiet", "-c", "config.yaml")
INTERFACES = {
    "cli": CLI,
    "bytewax.run": (sys.executable, "-m", "bytewax.run", "tsgen_flow:flow('config.yaml')"),
    "api": (sys.executable, "-c", "import tsgen_flow; tsgen_flow.run('config.yaml')"),
}


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    """Of the largest process."""


def one_step(
    uses: str, options: Config | None = None, *, rows: int, tables: int = 10_000, **generation: Any
) -> Config:
    """The standard workload: the default schema, interlaced, two writers, no reuse or caching."""
    generation = {"interlace": 1, "tables_reuse_data": False, "num_cached_batches": 0} | generation
    generation |= {"rows_per_table": max(1, rows // tables)}
    step = {"uses": uses, "with": {"concurrency": 2, **(options or {})}}
    schema = {
        "name": "meters",
        "tbname": {"prefix": "d", "count": tables},
        "generation": generation,
    }
    return {"schema": schema, "jobs": {"job": {"steps": [step]}}}


def rows_of(config: Config) -> int:
    return int(
        config["schema"]["tbname"]["count"] * config["schema"]["generation"]["rows_per_table"]
    )


def measure(command: Sequence[str], config: Config, folder: Path | None = None) -> Usage:
    """Run a command in a folder that holds `config.yaml`. Start-up is included."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        folder = folder or Path(scratch)
        (folder / "config.yaml").write_text(
            yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
        # An installed package has its bytecode.
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, env=environment
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            raise RuntimeError(
                f"{command[0]} failed:\n{output.read()[-2000:].decode(errors='replace')}"
            )
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, megabytes)
