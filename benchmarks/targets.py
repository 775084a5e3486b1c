"""Every target and format, each with a receiver that costs little."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from benchmarks import servers
from benchmarks.measuring import CLI, Config, measure, one_step

Server = Callable[[], AbstractContextManager[servers.Receiver | None]]

_TEMPLATE = '{"device":"{table}","at":{ts},"where":{"city":"{location}"}}'
TARGETS: dict[str, tuple[str, Config, Server]] = {
    "null": ("null/write", {}, nullcontext),
    "parquet": ("file/write", {"path": "a.parquet"}, nullcontext),
    "csv": ("file/write", {"path": "a.csv"}, nullcontext),
    "jsonl": ("file/write", {"path": "a.jsonl"}, nullcontext),
    "line protocol": ("file/write", {"path": "a.lp"}, nullcontext),
    "influxdb": ("influxdb/write", {}, servers.acknowledging_influxdb),
    "mqtt": ("mqtt/publish", {}, servers.discarding_mqtt),
    "mqtt template": (
        "mqtt/publish",
        {"topic": "a/{ts}/{table}", "template": _TEMPLATE},
        servers.discarding_mqtt,
    ),
    "kafka": ("kafka/produce", {"acks": 1}, servers.mock_kafka),
    "stmt": ("tdengine/insert", {"format": "stmt"}, servers.acknowledging_tdengine),
    "sql": ("tdengine/insert", {"format": "sql"}, servers.acknowledging_tdengine),
    "schemaless": ("tdengine/insert", {"format": "schemaless"}, servers.acknowledging_tdengine),
}


@contextmanager
def writing_to(target: str, schema: Config, options: Config, rows: int) -> Iterator[Config]:
    """The standard workload with `schema` laid over it, while the target's receiver runs."""
    uses, own, server = TARGETS[target]
    config = one_step(uses, own | options, rows=rows, **schema.get("generation", {}))
    config["schema"] |= {key: value for key, value in schema.items() if key != "generation"}
    if target in ("stmt", "sql"):
        tables = ["super"] if "from_mqtt" in schema else ["super", "child"]
        config["jobs"]["job"]["steps"][:0] = [
            {"uses": f"tdengine/create-{t}-table"} for t in tables
        ]
    with server() as receiver:
        yield config | (receiver.blocks if receiver else {})


def last_step(config: Config) -> Config:
    """From the summary of a run in one process, so without start-up and table creation."""
    with tempfile.TemporaryDirectory() as folder:
        measure((*CLI, "--processes", "1", "--summary", "summary.json"), config, Path(folder))
        step: Config = json.loads((Path(folder) / "summary.json").read_text())["steps"][-1]
    return step
