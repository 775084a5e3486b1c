"""Where an example runs: scaled down, among the files it names, against the test's own servers."""

import gzip
import json
import re
import shutil
import time
from collections import Counter
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from tests.support import influxdb, kafka
from tests.support.cli import ROOT, wait_until
from tests.support.ingest import publish
from tsgen_flow.config import loading
from tsgen_flow.planner import load_plan

TABLES, ROWS = 4, 2
MESSAGES = 3
ENVIRONMENT = {"KAFKA_PASSWORD": kafka.PASSWORD, "BURST_EVERY": "2"}
# No test asserts on timing.
_LENIENT = {"min_rows_per_second": 0.001, "max_p99_latency": "1h", "max_p99_lateness": "1h"}
_EXPORT = """time,device,site,temperature
2026-01-31 08:00:00,a,north,21.5
2026-01-31 08:00:00,b,south,19.25
2026-01-31 08:01:00,a,north,22.5
"""
_READINGS = "ts,current,voltage,phase\n1790000000000,1.5,220,0.5\n1790000000001,2.5,230,0.25\n"
_LANE = {"lat": 51.3, "long": 5.4, "accuracy": 100, "timestamp": "2026-01-31 08:00:00.0"}
_TRAFFIC = "".join(
    f"north/gate4/lane2= {json.dumps(_LANE | record | {'num_lanes': 2})}\n"
    for record in ({"flow": 360, "period": 60}, {"speed": 80})
)
_PROPERTIES = """mode=jdbc
msg_coder=json
mqtt_topic=plant/readings
sql.create_database=create database if not exists plant
sql.create_table=create table plant.pumps (ts timestamp, temperature float) tags (devid int)
sql.insert_table=insert into plant.pump_${payload.devid} using plant.pumps \\
  tags (${payload.devid}) values (${payload.ts}, ${payload.temperature})
jdbc.url=jdbc:TAOS://db.example:6030/log
jdbc.username=root
jdbc.password=taosdata
"""
_FILES = {"export.csv": _EXPORT, "traffic/0.txt": _TRAFFIC, "taosdata.properties": _PROPERTIES}


class Stage:
    """Works in the current folder. A server starts when an example first needs it."""

    def __init__(self, request):
        self._fixture = request.getfixturevalue
        self._on_exit = request.addfinalizer
        shutil.copytree(ROOT / "configs", "configs")
        for name, text in _FILES.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)

    def settings(self, path, given=()):
        """The `--set`s that, after those given, make this config small and keep it on loopback."""
        document = loading.from_file(Path(path))
        for assignment in given:
            loading.assign(document, assignment)
        changes, self._addresses = dict(_smaller(document.data)), set()
        for step in load_plan(path, given).steps:
            block = step.uses.partition("/")[0]
            if step.connection:
                changes |= getattr(self, f"_to_{block}")(step.connection)
            if step.broker:
                changes |= self._to_mqtt(step.broker)
        source = document.data.get("schema", {}).get("from_csv", {}).get("columns", {})
        if source.get("file_path", "").startswith("s3"):
            changes |= self._to_s3(source["file_path"])
        return [f"{key}={value}" for key, value in changes.items()]

    def admit(self, plan):
        """Fail before a step could reach any address but those that `settings` chose."""
        for step in plan.steps:
            for block in filter(None, (step.connection, step.broker)):
                dump = block.model_dump()
                (address,) = (
                    dump[k] for k in ("dsn", "uri", "url", "bootstrap_servers") if k in dump
                )
                assert _host_and_port(address) in self._addresses, f"{step.job} leaves the stage"

    def _ours(self, address):
        self._addresses.add(_host_and_port(address))
        return address

    @cached_property
    def mosquitto(self):
        broker = self._fixture("start_mosquitto")("allow_anonymous true", listeners=["mtls", "ssl"])
        self._witness = broker.subscribe()
        return broker

    def _to_mqtt(self, block):
        listener = "mtls" if block.cert_file else "ssl" if block.ca_file else "tcp"
        for name in ("ca.pem", "client.pem", "client.key"):
            shutil.copy(self.mosquitto.certificates / name, name)
        return {"mqtt.uri": self._ours(self.mosquitto.uri(listener))}

    def _to_tdengine(self, block):
        scheme = "http" if block.dsn.transport == "rest" else "ws"
        return {
            "tdengine.dsn": self._ours(self._fixture("adapter").dsn(block.dsn.database, scheme))
        }

    def _to_influxdb(self, block):
        server, changes = self._fixture("influx_stand_in"), {"influxdb.token": influxdb.TOKEN}
        return changes | {"influxdb.url": self._ours(server.url)}

    @cached_property
    def _kafka(self):
        cluster = kafka.MockCluster()
        self._on_exit(cluster.kill)
        return cluster

    def _to_kafka(self, block):
        if "sasl.username" not in block.rdkafka_options:
            return {"kafka.bootstrap_servers": self._ours(self._kafka.address)}
        self._kafka = broker = self._fixture("real_kafka")
        shutil.copy(broker.ca_file, "ca.pem")
        options = {name: value.get_secret_value() for name, value in block.rdkafka_options.items()}
        return {
            "kafka.bootstrap_servers": self._ours(broker.secure_address),
            "kafka.topic": broker.create_topic(),
            "kafka.rdkafka_options": json.dumps(options | {"sasl.username": kafka.USER}),
        }

    def _to_s3(self, url):
        server, pattern = self._fixture("s3"), url.split("/", 3)[3]
        server.objects[pattern.replace("*", "1")] = gzip.compress(_READINGS.encode())
        changes = {f"s3.{key}": value for key, value in server.block.items()}
        changes["file_path"] = f"s3://bucket/{pattern}"
        return {f"schema.from_csv.columns.{key}": value for key, value in changes.items()}

    def feed(self, step):
        """Publish to a running ingest. Returns once it has read everything."""
        source, now = step.schema.from_mqtt, int(time.time() * 1000)
        record = {"devid": 7, "temperature": 21.5, "name": "D01", "sensors": {"flow": 3}}
        messages = [record | {"ts": now + n} for n in range(MESSAGES)]
        # The last is neither JSON nor short, and its rejection shows how far the ingest is.
        publish(self.mosquitto, [*messages, b"?" * 5000], re.sub("[+#]", "7", source.topic))
        wait_until(Path(source.dead_letter).exists)

    def assert_delivered(self, plan, summaries, stdout=""):
        """Every write step has sent rows, and each target holds what the summary says."""
        claimed, writers = Counter(), {}
        for step, summary in zip(plan.steps, summaries, strict=True):
            assert summary["error"] is None
            if step in plan.write_steps:
                assert summary["rows_delivered"] > 0
                assert not step.broker or summary["rows_delivered"] == MESSAGES
                place = step.uses, _place_of(step)
                sends_messages = step.uses in ("mqtt/publish", "kafka/produce")
                claimed[place] += summary["messages" if sends_messages else "rows_delivered"]
                writers[place] = step
            elif step.uses.startswith("tdengine/"):
                databases = self._fixture("adapter").query(
                    "SELECT name FROM information_schema.ins_databases"
                )
                assert (step.connection.dsn.database,) in databases
        for place, count in claimed.items():
            if place[0] != "null/write":
                assert self.held(writers[place], count, stdout) == count, place

    def drop_database(self, step):
        self._fixture("adapter").query(f"DROP DATABASE `{step.connection.dsn.database}`")

    def held(self, step, at_least=0, stdout=""):
        """The rows or messages that a step's target has."""
        place = _place_of(step)
        match step.uses:
            case "mqtt/publish":
                self._witness.wait_for(at_least)
                return len(self._witness.drain())
            case "kafka/produce":
                return self._kafka.count(place)
            case "influxdb/write":
                return len(self._fixture("influx_stand_in").points)
            case "tdengine/insert":
                return self._fixture("adapter").query(f"SELECT COUNT(*) FROM {place}")[0][0]
        if place.endswith(".parquet"):
            return pq.read_table(place).num_rows
        data = stdout.encode() if place == "-" else Path(place).read_bytes()
        lines = (gzip.decompress(data) if place.endswith(".gz") else data).splitlines()
        return len(lines) - (".csv" in place)


def _place_of(step):
    match step.uses:
        case "kafka/produce":
            return step.options.topic or step.connection.topic
        case "tdengine/insert":
            return f"`{step.connection.dsn.database}`.`{step.schema.name}`"
        case "file/write":
            return step.options.path
    return None


def _host_and_port(address):
    return re.sub(r"^[\w+]+://(.*@)?|/.*", "", address)


def _smaller(config):
    top = config.get("schema", {})
    if "from_mqtt" not in top:
        yield "schema.generation.rows_per_table", ROWS
        if "from_csv" not in top:
            yield "schema.tbname.count", TABLES
    for key, job in config["jobs"].items():
        for index, step in enumerate(job["steps"]):
            here, options = f"jobs.{key}.steps.{index}.with", step.get("with", {})
            if "generation" in options.get("schema", {}):
                yield f"{here}.schema.generation.rows_per_table", ROWS
            for name in _LENIENT.keys() & options.get("thresholds", {}):
                yield f"{here}.thresholds.{name}", _LENIENT[name]
