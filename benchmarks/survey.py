"""Workloads 19, 20, 22 and 23: many schemas, targets, interfaces and sizes, in search of cliffs."""

import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.measuring import CLI, INTERFACES, Config, measure, one_step
from benchmarks.sources import recorded
from benchmarks.targets import TARGETS, last_step, writing_to

_SECONDS = 1.5
_WALK = "_last + math.random() - 0.5"
_SHAPES: dict[str, Config] = {
    "default": {},
    "wide": {"columns": [{"name": "c", "type": "float", "count": 1000}]},
    "strings": {
        "columns": [
            {"name": "s", "type": "varchar(100)", "count": 6},
            {"name": "n", "type": "nchar(20)", "count": 4},
        ]
    },
    "nullable": {
        "columns": [
            {"name": "c", "type": "double", "count": 4, "null_ratio": 0.2, "none_ratio": 0.1}
        ]
    },
    "lua": {"columns": [{"name": "w", "type": "double", "count": 4, "expr": _WALK}]},
    "3 tables": {"tbname": {"count": 3}},
    "1M tables": {"tbname": {"count": 1_000_000}},
    "batch of 10": {"generation": {"rows_per_batch": 10}},
}


def shapes(flags: Namespace) -> Config:
    def speed(target: str, shape: Config) -> int:
        with writing_to(target, shape, {"duration": _SECONDS}, rows=10**12) as config:
            step = last_step(config)
        return round(float(step["bytes"] / step["cpu_seconds"]) / 1e6)

    def every_shape(target: str) -> Config:
        rounds = [[speed(target, shape) for shape in _SHAPES.values()] for _ in range(flags.repeat)]
        return dict(zip(_SHAPES, map(median, zip(*rounds, strict=True)), strict=True))

    return {f"{target}, MB/CPU-s": every_shape(target) for target in TARGETS}


def interfaces(flags: Namespace) -> Config:
    """Seconds of CPU for a tiny and a large job, start-up included."""

    def cpu_seconds(target: str, schema: Config, rows: int, interface: str) -> float:
        with writing_to(target, schema, {}, rows) as config:
            return round(measure(INTERFACES[interface], config).cpu_seconds, 2)

    def compared(target: str, jobs: list[tuple[Config, int]]) -> Config:
        return {name: [cpu_seconds(target, *job, name) for job in jobs] for name in INTERFACES}

    sizes = {"null": 100, "parquet": 10, "mqtt": 4, "kafka": 1, "stmt": 10}
    results = {
        f"{target}, 10,000 and {millions}M rows, CPU-s": compared(
            target, [({}, 10_000), ({}, millions * 10**6)]
        )
        for target, millions in sizes.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        replays = [(recorded(Path(folder), "csv", rows), rows) for rows in (10_000, 4 * 10**6)]
        return results | {"CSV into mqtt, 10,000 and 4M rows, CPU-s": compared("mqtt", replays)}


def growth(flags: Namespace) -> Config:
    """The heaviest schemas at two sizes, each in one process."""

    def usage(target: str, shape: str, rows: int) -> list[float]:
        with writing_to(target, _SHAPES[shape], {}, rows) as config:
            tables = config["schema"]["tbname"]["count"]
            config["schema"]["generation"]["rows_per_table"] = rows // tables
            found = measure((*CLI, "--processes", "1"), config)
        return [round(found.cpu_seconds, 1), round(found.peak_megabytes)]

    jobs = [
        ("sql", "wide", 40_000),
        ("parquet", "wide", 50_000),
        ("kafka", "strings", 400_000),
        ("stmt", "1M tables", 20_000_000),
        ("csv", "1M tables", 5_000_000),
    ]
    return {
        f"{target}, {shape}, {rows:,} rows and ten times that, CPU-s and MB": [
            usage(target, shape, rows * factor) for factor in (1, 10)
        ]
        for target, shape, rows in jobs
    }


def mqtt_options(flags: Namespace) -> Config:
    """Thousands of rows a second, into a Mosquitto with its default limits."""

    def speed(version: str, options: Config) -> int:
        config = one_step("mqtt/publish", options | {"duration": 3}, rows=10**12)
        with servers.mosquitto() as broker:
            step = last_step(config | {"mqtt": broker.blocks["mqtt"] | {"version": version}})
        return round(float(step["rows_per_second"]) / 1000)

    runs: dict[str, tuple[str, Config]] = {
        f"{version}, QoS {qos}": (version, {"qos": qos})
        for version in ("3.1.1", "5")
        for qos in range(3)
    }
    runs |= {name: ("3.1.1", {"compression": name}) for name in ("lz4", "gzip", "zstd")}
    return {name: median(speed(*run) for _ in range(flags.repeat)) for name, run in runs.items()}
