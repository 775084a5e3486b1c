"""Two Kafkas on loopback: librdkafka's mock cluster, and a real Apache Kafka broker.

Both are context managers that need no pytest run: `with MockCluster() as kafka: ...`.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.cli import ROOT, wait_until
from tests.support.processes import ServerProcess, free_addresses

USER, PASSWORD = "writer", "k4fka-s3cret"
_POM = Path(__file__).parent / "data" / "kafka-pom.xml"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_MOCK = """
import sys
from confluent_kafka import Producer
owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = owner.list_topics(timeout=60).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


class _Kafka(ServerProcess):
    """A process that speaks Kafka at `address`, and an ordinary consumer to read it with."""

    def block(self, **keys):
        """The `kafka` block of a config, with a topic of its own."""
        return {"bootstrap_servers": self.address, "topic": f"t-{uuid.uuid4().hex}", **keys}

    def _consumer(self):
        settings = {"group.id": "tests", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return closing(Consumer({"bootstrap.servers": self.address, "log_level": 0, **settings}))

    def _ends(self, consumer, topic):
        partitions = consumer.list_topics(topic, 60).topics[topic].partitions
        return [consumer.get_watermark_offsets(TopicPartition(topic, n), 60) for n in partitions]

    def count(self, topic):
        """The messages ever stored, by the broker's offsets."""
        with self._consumer() as consumer:
            return sum(end for _, end in self._ends(consumer, topic))

    def read(self, topic):
        """Every message, in order within each partition."""
        with self._consumer() as consumer:
            ends = self._ends(consumer, topic)
            assert not any(first for first, _ in ends), "the oldest messages have been dropped"
            total, messages = sum(end for _, end in ends), []
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(len(ends))])

            def complete():
                messages.extend(consumer.consume(min(total - len(messages), 100_000), 0.2))
                return len(messages) == total

            if total:
                wait_until(complete)
        assert not any(message.error() for message in messages)
        return messages

    def records(self, topic):
        return [json.loads(message.value()) for message in self.read(topic)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()


class MockCluster(_Kafka):
    """Creates topics with four partitions on demand, and keeps the last 5 MB of each partition."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, "-c", _MOCK], **pipes)
        self.address = self.process.stdout.readline().strip()
        assert self.address, "the mock cluster did not start"


def kafka_jars():
    """The folder of the broker's jars, which Maven fills the first time."""
    folder = ROOT / ".tools" / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            pom = shutil.copy(_POM, folder / "pom.xml")
            command = ["mvn", "-q", "-B", "-f", pom, _COPY_JARS, f"-DoutputDirectory={folder}"]
            subprocess.run(command, check=True)
            (folder / "complete").touch()
    return folder


class KafkaBroker(_Kafka):
    """One KRaft node with its data in `folder`. It creates a topic on demand, slowly:
    with 150 partitions.

    `address` is open to all. `secure_address` needs TLS, and USER and PASSWORD by PLAIN or SCRAM.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca_file = self.folder / "server.pem"
        self.address, self.secure_address, self._controller = free_addresses(3)
        self._jars = kafka_jars()
        self._configure()
        user = f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"
        arguments = ["format", "-t", "tsgen-flow-tests", "-c", "server.properties", "-S", user]
        command = self.java("kafka.tools.StorageTool", *arguments)
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def java(self, *arguments):
        flags = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        return ["java", *flags, "-cp", f"{self._jars}/*", *arguments]

    def _configure(self):
        certificate = (
            "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker "
            "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem"
        )
        subprocess.run(certificate.split(), cwd=self.folder, check=True, capture_output=True)
        keystore = (self.folder / "server.key").read_text() + self.ca_file.read_text()
        (self.folder / "keystore.pem").write_text(keystore)
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        modules = "org.apache.kafka.common.security"
        (self.folder / "server.properties").write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{self._controller}
            controller.listener.names=CONTROLLER
            listeners={listeners},CONTROLLER://{self._controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
            log.dirs=data
            num.partitions=150
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            broker.heartbeat.interval.ms=200
            broker.session.timeout.ms=4000
            log.cleaner.dedupe.buffer.size=2097152
            ssl.keystore.type=PEM
            ssl.keystore.location=keystore.pem
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
            listener.name.sasl_ssl.plain.sasl.jaas.config=\\
                {modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";
            listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=\\
                {modules}.scram.ScramLoginModule required;
        """)

    def start(self):
        """Start, or start again on the same ports and data."""
        with (self.folder / "log").open("wb") as log:
            command = self.java("kafka.Kafka", "server.properties")
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(self._is_up, 100)
        except BaseException:
            self.kill()
            raise

    def admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            found = self.admin().list_topics(timeout=1)
        except KafkaException:
            return False
        partitions = [p for topic in found.topics.values() for p in topic.partitions.values()]
        return found.brokers and all(partition.leader == 1 for partition in partitions)

    def create_topic(self, name=None, partitions=3, settings=None):
        name, admin = name or f"t-{uuid.uuid4().hex}", self.admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=settings or {})])[name].result()
        wait_until(lambda: self._serves(name, partitions))
        return name

    def _serves(self, topic, partitions):
        try:
            with self._consumer() as consumer:
                return len(self._ends(consumer, topic)) == partitions
        except KafkaException as error:
            assert error.args[0].code() != KafkaError._TIMED_OUT
            return False

    def block(self, **keys):
        return super().block(**keys | {"topic": keys.get("topic") or self.create_topic()})

    def secure_block(self, **properties):
        login = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
            "ssl.ca.location": str(self.ca_file),
        }
        return self.block(bootstrap_servers=self.secure_address, rdkafka_options=login | properties)


@pytest.fixture(scope="session")
def mock_kafka():
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _kafka_broker(tmp_path_factory):
    for program in ("java", "mvn", "openssl"):
        if not shutil.which(program):
            reason = f"{program} is not installed; Kafka needs Java 17, Maven and OpenSSL"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with KafkaBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def real_kafka(_kafka_broker):
    """Running, even if the test before paused or killed it."""
    if _kafka_broker.process.poll() is not None:
        _kafka_broker.start()
    yield _kafka_broker
    _kafka_broker.resume()
