"""Workloads 1 to 10: tsgen-flow and a peer, in turns, against the same receiver."""

import copy
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Any

import yaml

from benchmarks import servers
from benchmarks.measuring import CLI, ROOT, Config, Usage, measure, one_step, rows_of

_EV_HISTORY = ROOT.parent / "shared/taosgen/configs/mqtt-gen-ev-history.yaml"
_PLAIN_LOOP = (sys.executable, "-m", "benchmarks.plain_loop")
_CREATE = [{"uses": "tdengine/create-super-table"}, {"uses": "tdengine/create-child-table"}]

Server = Callable[[], AbstractContextManager[servers.Receiver]]


@dataclass(frozen=True)
class Workload:
    number: str
    title: str
    config: Callable[[int], Config]
    """For about that many rows."""
    rows: int
    peer_rows: int
    server: Server
    goal: float | None
    by_cpu: bool = True
    peer_flag: str = "taosgen"
    peer_server: Server | None = None
    rows_per_message: int = 1


@dataclass
class _Side:
    command: Sequence[str]
    server: Server
    rows: int
    counted: bool = True
    rates: list[float] = field(default_factory=list)
    net_rates: list[float] = field(default_factory=list)

    def run(self, workload: Workload, rows: int) -> tuple[int, Usage]:
        config = workload.config(rows)
        with self.server() as receiver:
            usage = measure(self.command, config | receiver.blocks)
            arrived = (
                receiver.count() * workload.rows_per_message if self.counted else rows_of(config)
            )
        if arrived != rows_of(config):
            print(
                f"{self.command[0]}: {arrived:,} of {rows_of(config):,} rows arrived",
                file=sys.stderr,
            )
        return arrived, usage


def _standard(uses: str, options: Config, **generation: Any) -> Callable[[int], Config]:
    return lambda rows: one_step(uses, options, rows=rows, **generation)


def _with_tables(form: str) -> Callable[[int], Config]:
    def config(rows: int) -> Config:
        inserting = one_step("tdengine/insert", {"format": form}, rows=rows)
        inserting["jobs"]["job"]["steps"][:0] = copy.deepcopy(_CREATE)
        return inserting

    return config


def _ev_history(rows: int) -> Config:
    config: Config = yaml.safe_load(_EV_HISTORY.read_text())
    config["schema"]["generation"]["rows_per_table"] = rows // config["schema"]["tbname"]["count"]
    return config


def workloads(flags: Namespace) -> Iterator[Workload]:
    qos_0, qos_1 = (_standard("mqtt/publish", {"qos": qos}) for qos in (0, 1))
    kafka = _standard("kafka/produce", {"acks": 1})
    hundreds = _standard("kafka/produce", {"acks": 1, "records_per_message": 100})
    m = 1_000_000
    yield Workload(
        "1", "MQTT QoS 0, discarding server", qos_0, 12 * m, m // 5, servers.discarding_mqtt, 50
    )
    yield Workload(
        "2", "MQTT QoS 0, Mosquitto", qos_0, 6 * m, 4 * m // 5, servers.mosquitto, 8, False
    )
    yield Workload("3", "MQTT QoS 1, Mosquitto", qos_1, 2 * m, m // 8, servers.mosquitto, 8, False)
    if _EV_HISTORY.exists() and flags.taosgen:
        title = "mqtt-gen-ev-history.yaml, discarding server"
        yield Workload("4", title, _ev_history, 28 * 43_200, m // 5, servers.discarding_mqtt, 15)
    yield Workload("5", "Kafka JSON, mock cluster", kafka, 4 * m, m, servers.mock_kafka, 2)
    yield Workload(
        "5k", "Kafka JSON, Apache Kafka", kafka, 4 * m, 2 * m, servers.apache_kafka, None
    )
    title = "Kafka, 100 records a message"
    yield Workload("6", title, hundreds, 15 * m, 2 * m, servers.mock_kafka, 5, rows_per_message=100)
    for number, form, rows, goal in (("7", "stmt", 60 * m, 6), ("8", "sql", 20 * m, 3)):
        title, server = f"TDengine {form}, no server work", servers.acknowledging_tdengine
        yield Workload(
            number, title, _with_tables(form), rows, 6 * m, server, goal, peer_flag="taosgen_null"
        )
    if flags.tdengine:
        yield from _real_tdengine(flags.tdengine, flags.peer_tdengine or flags.tdengine)


def _real_tdengine(dsn: str, peer_dsn: str) -> Iterator[Workload]:
    theirs = partial(servers.real_tdengine, dsn, peer_dsn)

    def workload(
        number: str, title: str, rows: int, goal: float | None, through: str = dsn, **shape: int
    ) -> Workload:
        config = _standard("tdengine/insert", {}, **shape)
        ours, title = partial(servers.real_tdengine, dsn, through), f"Real TDengine, {title}"
        return Workload(
            number, title, config, rows, rows, ours, goal, False, "taosgen_real", theirs
        )

    yield workload("9", "interlace 1", 8_000_000, 1.2)
    if peer_dsn != dsn:
        yield workload("9n", "interlace 1, both native", 8_000_000, None, peer_dsn)
    yield workload("9t", "interlace 1, 3 tables", 30_000, None, tables=3)
    yield workload("10", "interlace 0", 10_000_000, 2, interlace=0)


def compare(workload: Workload, flags: Namespace) -> Config:
    taosgen = getattr(flags, workload.peer_flag)
    if not taosgen and (flags.taosgen or workload.peer_flag == "taosgen_null"):
        peer = None
    else:
        command = (taosgen, "-c", "config.yaml") if taosgen else _PLAIN_LOOP
        # taosgen's client library that does nothing leaves nothing to count.
        counted = workload.peer_flag != "taosgen_null"
        peer = _Side(command, workload.peer_server or workload.server, workload.peer_rows, counted)
    ours = _Side(CLI, workload.server, workload.rows)
    sides = [ours, peer] if peer else [ours]
    # taosgen idles for seconds before it writes, which wall-clock rates should not hold against it.
    fixed = [0.0 if workload.by_cpu else side.run(workload, 1)[1].seconds for side in sides]
    for _ in range(flags.repeat):
        for side, start_up in zip(sides, fixed, strict=True):
            rows, usage = side.run(workload, int(side.rows * flags.scale))
            side.rates.append(rows / (usage.cpu_seconds if workload.by_cpu else usage.seconds))
            side.net_rates.append(rows / max(usage.seconds - start_up, 1e-3))
    result: Config = {
        "title": workload.title,
        "unit": "rows/CPU-s" if workload.by_cpu else "rows/s",
    }
    result |= {"ours": round(median(ours.rates)), "goal": workload.goal}
    if peer:
        result |= {
            "peer": "taosgen" if taosgen else "plain Python",
            "theirs": round(median(peer.rates)),
        }
        result["ratio"] = round(median(ours.rates) / median(peer.rates), 2)
        if not workload.by_cpu:
            result["ratio without start-up"] = round(
                median(ours.net_rates) / median(peer.net_rates), 2
            )
    return result
