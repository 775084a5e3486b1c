"""The receiving end of each workload. Every one counts rows or messages for itself."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measuring import ROOT, Config
from tests.support.kafka import KafkaBroker, MockCluster
from tests.support.mosquitto import PROGRAM
from tsgen_flow.running.process import free_ports

_RECEIVED = "$SYS/broker/publish/messages/received"


@dataclass(frozen=True)
class Receiver:
    blocks: Config
    """The top-level block that reaches it."""
    count: Callable[[], int]
    """What has arrived. Call it once, after the run."""


@contextmanager
def _listening(command: list[str], port: int) -> Iterator["subprocess.Popen[str]"]:
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, text=True, **streams) as process:  # type: ignore[call-overload]
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


@contextmanager
def _counter(module: str, blocks: Callable[[int], Config]) -> Iterator[Receiver]:
    (port,) = free_ports(1)
    with _listening(
        [sys.executable, "-m", f"benchmarks.receivers.{module}", str(port)], port
    ) as process:

        def count() -> int:
            process.terminate()
            return int(process.communicate()[0])

        yield Receiver(blocks(port), count)


def _mqtt_block(port: int) -> Config:
    return {"mqtt": {"uri": f"tcp://127.0.0.1:{port}", "keep_alive": 60}}


@contextmanager
def discarding_mqtt() -> Iterator[Receiver]:
    with _counter("mqtt_discard", _mqtt_block) as receiver:
        yield receiver


@contextmanager
def acknowledging_tdengine() -> Iterator[Receiver]:
    def blocks(port: int) -> Config:
        return {"tdengine": {"dsn": f"taos+ws://root:taosdata@127.0.0.1:{port}/bench"}}

    with _counter("tdengine_ack", blocks) as receiver:
        yield receiver


@contextmanager
def acknowledging_influxdb() -> Iterator[Receiver]:
    def blocks(port: int) -> Config:
        return {"influxdb": {"url": f"http://127.0.0.1:{port}", "token": "none"}}

    with _counter("influxdb_ack", blocks) as receiver:
        yield receiver


@contextmanager
def mosquitto() -> Iterator[Receiver]:
    """Without subscribers. The count is the broker's own."""
    (port,) = free_ports(1)

    def count() -> int:
        counts = [-2, -1]
        while counts[-1] != counts[-2]:
            time.sleep(2)
            command = [
                "mosquitto_sub",
                "-h",
                "127.0.0.1",
                "-p",
                str(port),
                "-C",
                "1",
                "-t",
                _RECEIVED,
            ]
            counts.append(int(subprocess.check_output(command)))
        return counts[-1]

    with tempfile.NamedTemporaryFile("w") as settings:
        lines = (
            f"listener {port} 127.0.0.1",
            "allow_anonymous true",
            "sys_interval 1",
            "max_queued_messages 0",
        )
        print(*lines, sep="\n", file=settings, flush=True)
        with _listening([PROGRAM, "-c", settings.name], port):
            yield Receiver(_mqtt_block(port), count)


@contextmanager
def mock_kafka() -> Iterator[Receiver]:
    with MockCluster() as cluster:
        block = cluster.block()
        yield Receiver({"kafka": block}, lambda: cluster.count(block["topic"]))


@contextmanager
def apache_kafka() -> Iterator[Receiver]:
    with tempfile.TemporaryDirectory() as folder, KafkaBroker(Path(folder)) as broker:
        block = broker.block()
        yield Receiver({"kafka": block}, lambda: broker.count(block["topic"]))


@contextmanager
def real_tdengine(dsn: str, writing_dsn: str) -> Iterator[Receiver]:
    """A fresh database `tsgen_bench` with the standard tables. `dsn` is a `taos+ws` one."""
    import taosws

    import tsgen_flow

    def within(server: str) -> str:
        return urlsplit(server)._replace(path="/tsgen_bench").geturl()

    steps = [{"uses": "tdengine/create-super-table"}, {"uses": "tdengine/create-child-table"}]
    block = {"dsn": within(dsn), "drop_if_exists": True, "props": "precision 'ms' vgroups 2"}
    tsgen_flow.run({"tdengine": block, "jobs": {"tables": {"steps": steps}}})

    connection = taosws.connect(dsn)

    def count() -> int:
        return int(next(iter(connection.query("SELECT COUNT(*) FROM tsgen_bench.meters")))[0])

    try:
        yield Receiver({"tdengine": {"dsn": within(writing_dsn)}}, count)
    finally:
        connection.execute("DROP DATABASE IF EXISTS tsgen_bench")
