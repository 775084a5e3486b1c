"""Watching, pausing and killing the processes of a run, and of the servers it writes to."""

import random
import re
import signal
import time

import psutil

from tests.support.cli import wait_until
from tsgen_flow.running.process import free_ports


class ServerProcess:
    """A server that runs as `self.process`."""

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def free_addresses(count):
    return [f"127.0.0.1:{port}" for port in free_ports(count)]


def children_of(started):
    try:
        return psutil.Process(started.process.pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_rows(started):
    """Until the run logs that it is delivering, or has ended."""
    moving = re.compile(r"rows, [1-9][\d,]* rows/s")
    wait_until(lambda: moving.search(started.stderr) or started.process.poll() is not None)


def run_with_kills(cli, config, seed, *arguments, kills=3):
    """`kill -9` the run at seeded moments, with a changing process count; then let it finish."""
    chance = random.Random(seed)
    for attempt in range(kills):
        started = cli.start(config, "--processes", chance.choice([1, 2]), *arguments)
        if attempt == 1:
            time.sleep(chance.uniform(0.3, 1.2))
        else:
            wait_for_rows(started)
            time.sleep(chance.uniform(0, 0.2))
        children = children_of(started)
        started.process.kill()
        result = started.wait()
        wait_until(lambda children=children: not any(map(is_alive, children)))
        if result.summary and result.summary["ok"]:
            return result
        assert "error:" not in result.stderr, result.stderr
    return cli.succeed(config, *arguments)
