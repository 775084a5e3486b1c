"""Workloads 17 and 21: files and an MQTT subscription as the source."""

import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import servers
from benchmarks.measuring import CLI, Config, measure, one_step
from benchmarks.targets import TARGETS, last_step, writing_to

_FILE_ROWS = 2_000_000
_MESSAGES_PER_SECOND = 40_000
_HEAD_START_SECONDS = 1.5
_KINDS = {"ts": "timestamp", "current": "float", "voltage": "int", "phase": "float"}
_COLUMNS = [{"name": name, "type": kind} for name, kind in _KINDS.items()]
# An ingest needs a receipt for every row.
_CONFIRMED: dict[str, Config] = {"mqtt": {"qos": 1}, "mqtt template": {"qos": 1}}


def recorded(folder: Path, suffix: str, rows: float) -> Config:
    """Writes the standard rows to a file, and returns the schema that replays it."""
    path = folder / f"{int(rows)}.{suffix}"
    measure(CLI, one_step("file/write", {"path": str(path)}, rows=int(rows)))
    file = {"file_path": str(path), "tbname_column": "table"}
    return {"from_csv": {"columns": file}, "columns": _COLUMNS}


@contextmanager
def _ingesting(target: str, seconds: int) -> Iterator[Config]:
    """Messages start to flow shortly after this is entered. An MQTT target gets the same broker."""
    schema = {"from_mqtt": {"topic": "in", "qos": 1, "tbname": "{payload.table}"}}
    options = _CONFIRMED.get(target, {}) | {"duration": seconds + 4}
    pace = {"qos": 1, "topic": "in", "rate": {"rows_per_second": _MESSAGES_PER_SECOND}}
    publishing = one_step("mqtt/publish", pace, rows=_MESSAGES_PER_SECOND * seconds)
    with servers.mosquitto() as broker, writing_to(target, schema, options, rows=1) as config:
        del config["schema"]["generation"], config["schema"]["tbname"]

        def publish() -> None:
            time.sleep(_HEAD_START_SECONDS)
            measure(CLI, publishing | {"mqtt": broker.blocks["mqtt"] | {"client_id": "devices"}})

        publisher = threading.Thread(target=publish)
        publisher.start()
        try:
            yield config | broker.blocks
        finally:
            publisher.join()


def ingest(flags: Namespace) -> Config:
    """Into a TDengine that only acknowledges, which counts the rows. Start-up is included."""
    seconds = 12
    with servers.acknowledging_tdengine() as receiver, _ingesting("stmt", seconds) as config:
        usage = measure(CLI, config | receiver.blocks)
        rows = receiver.count()
    published = _MESSAGES_PER_SECOND * seconds
    return {
        "published": published,
        "stored": rows,
        "messages/CPU-s": round(rows / usage.cpu_seconds),
    }


def sources(flags: Namespace) -> Config:
    def speed(config: Config, rows: int) -> int:
        step = last_step(config)
        if step["rows_delivered"] != rows:
            raise RuntimeError(f"{step['rows_delivered']:,} of {rows:,} rows were delivered")
        return round(rows / float(step["cpu_seconds"]) / 1000)

    def every_source(target: str, schemas: dict[str, Config]) -> Iterator[tuple[str, int]]:
        for name, schema in schemas.items():
            with writing_to(target, schema, {}, _FILE_ROWS) as config:
                yield name, speed(config, _FILE_ROWS)
        if target != "parquet":
            with _ingesting(target, seconds=4) as config:
                yield "mqtt", speed(config, 4 * _MESSAGES_PER_SECOND)

    with tempfile.TemporaryDirectory() as folder:
        schemas: dict[str, Config] = {"generated": {}}
        schemas |= {s: recorded(Path(folder), s, _FILE_ROWS) for s in ("csv", "jsonl", "parquet")}
        return {
            f"{target}, thousand rows/CPU-s": dict(every_source(target, schemas))
            for target in TARGETS
        }
