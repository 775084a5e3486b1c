"""Workload 16: how well a rate is held, as an MQTT server sees it."""

import socket
import threading
import time
from argparse import Namespace

import numpy as np

from benchmarks.measuring import CLI, Config, measure, one_step
from benchmarks.receivers.mqtt_discard import Server
from tsgen_flow.running.process import free_ports
from tsgen_operators.sinks.mqtt.descriptors import release, reserve

_SECONDS = 10


class _TimingServer(Server):
    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.arrivals: list[tuple[float, int]] = []

    def _read(self, client: socket.socket) -> None:
        now = time.perf_counter()
        super()._read(client)
        self.arrivals.append((now, self.published))


def held(rate: int, options: Config) -> Config:
    """Row n is due n / rate after the origin, which is set by the most punctual row."""
    (port,) = free_ports(1)
    server = _TimingServer(port)
    thread = threading.Thread(target=server.serve)
    thread.start()
    options = options | {"rate": {"rows_per_second": rate}, "duration": _SECONDS}
    config = one_step("mqtt/publish", options, rows=10**9)
    try:
        usage = measure(
            CLI, config | {"mqtt": {"uri": f"tcp://127.0.0.1:{port}", "keep_alive": 60}}
        )
    finally:
        server.stop()
        thread.join()
    moments, totals = np.array(server.arrivals).T
    times = np.repeat(moments, np.diff(totals, prepend=0).astype(int))
    lateness = times - np.arange(len(times)) / rate
    lateness = (lateness - lateness.min()) * 1000
    tenth = len(times) // 10
    return {
        "rows": len(times),
        "rate error %": round(((len(times) - 1) / float(times[-1] - times[0]) / rate - 1) * 100, 3),
        "p99 lateness ms": round(float(np.percentile(lateness, 99)), 1),
        "drift ms": round(float(np.median(lateness[-tenth:]) - np.median(lateness[:tenth])), 1),
        "MB": round(usage.peak_megabytes),
        "cores": round(usage.cpu_seconds / usage.seconds, 2),
    }


def pacing(flags: Namespace) -> Config:
    results = {
        f"{rate:,} rows/s": held(rate, {"concurrency": 8}) for rate in (200, 20_000, 200_000)
    }
    fleet = {"clients": "per-table", "connect_rate": 4000}
    reserve(10_000)
    try:
        return results | {"2,000 rows/s, 10,000 clients": held(2000, fleet)}
    finally:
        release(10_000)
