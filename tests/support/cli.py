"""Runs configs as a user would: through the command line, in a folder of their own."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def one_step(uses, options=None, *, tables=3, rows=4, generation=None, schema=None, **top):
    """A config with a single step. `top` holds other top-level keys."""
    generation = {"rows_per_table": rows, "tables_reuse_data": False, **(generation or {})}
    return {
        "seed": 1,
        "schema": {"tbname": {"count": tables}, "generation": generation, **(schema or {})},
        "jobs": {"job": {"steps": [{"uses": uses, "with": options or {}}]}},
        **top,
    }


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    summary: dict | None

    @property
    def step(self):
        """The summary of the last step."""
        return self.summary["steps"][-1]

    @property
    def error(self):
        """The `error:` lines of a run that must have failed."""
        assert self.status != 0, self.stderr
        return "\n".join(line for line in self.stderr.splitlines() if line.startswith("error: "))


class Started:
    def __init__(self, command, folder, name, summary, env):
        self._summary = summary
        self._outputs = [folder / f"{name}.{stream}" for stream in ("stdout", "stderr")]
        with self._outputs[0].open("wb") as out, self._outputs[1].open("wb") as err:
            self.process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, env=env)

    @property
    def stderr(self):
        return self._outputs[1].read_text(errors="replace")

    def wait(self, timeout=100):
        status = self.process.wait(timeout)
        assert "Traceback" not in self.stderr, self.stderr
        assert "panicked" not in self.stderr, self.stderr
        written = self._summary and self._summary.exists()
        if written and status == -signal.SIGKILL:
            # The kill may have come between opening the file and writing to it.
            written = self._summary.stat().st_size > 0
        summary = json.loads(self._summary.read_text()) if written else None
        return Result(status, self._outputs[0].read_text(errors="replace"), self.stderr, summary)


class Cli:
    """`config` is a dict, YAML text or a Path. Every wait asserts that no traceback was shown."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def write(self, config):
        if isinstance(config, Path):
            return config
        if not isinstance(config, str):
            config = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        (self.folder / "config.yaml").write_text(config, encoding="utf-8")
        return Path("config.yaml")

    def python(self, *arguments, summary=None, env=None):
        command = [sys.executable, *map(str, arguments)]
        self.started.append(Started(command, self.folder, f".{len(self.started)}", summary, env))
        return self.started[-1]

    def start(self, config, *arguments, env=None):
        summary = self.folder / f".{len(self.started)}.json"
        flags = ["-c", self.write(config), "--summary", summary, *arguments]
        return self.python("-m", "tsgen_flow", *flags, summary=summary, env=env)

    def run(self, config, *arguments, env=None):
        return self.start(config, *arguments, env=env).wait()

    def succeed(self, config, *arguments, env=None):
        result = self.run(config, *arguments, env=env)
        assert result.status == 0, result.stderr
        return result

    def command(self, name, config=None, *arguments, env=None):
        flags = ["-c", self.write(config)] if config is not None else []
        return self.python("-m", "tsgen_flow", name, *flags, *arguments, env=env).wait()


@pytest.fixture
def cli(tmp_path):
    runner = Cli(tmp_path)
    yield runner
    for started in runner.started:
        started.process.kill()
        started.process.wait()
