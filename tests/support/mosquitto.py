"""A real Mosquitto on loopback, and an ordinary paho subscriber to read it with."""

import getpass
import json
import os
import shutil
import subprocess
import threading
import uuid

import pytest
from paho.mqtt import client as paho

from tests.support.cli import wait_until
from tests.support.processes import ServerProcess
from tsgen_flow.running.process import free_ports

USER, PASSWORD = "root", "taosdata"
PROGRAM = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
# `mtls` is an ssl listener that demands a client certificate.
LISTENERS = ("tcp", "ssl", "ws", "wss", "mtls")


class Subscriber:
    """Collects paho messages in `messages`. It is subscribed once made."""

    def __init__(self, port, topic="#", qos=1, version=paho.MQTTv311, client_id=None):
        self.messages = []
        self._marker = f"marker/{uuid.uuid4().hex}"
        self._marked = threading.Event()
        self._qos = qos
        subscribed = threading.Event()
        session = {"clean_session": False} if client_id else {}
        self.client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, client_id or "", protocol=version, **session
        )
        self.client.username_pw_set(USER, PASSWORD)
        self.client.reconnect_delay_set(0.05, 0.2)
        topics = [(topic, qos)] + [(self._marker, qos)] * (topic != "#")
        self.client.on_connect = lambda client, *_: client.subscribe(topics)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._collect
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(60)

    def _collect(self, client, userdata, message):
        if message.topic == self._marker:
            self._marked.set()
        elif not message.topic.startswith("marker/"):
            self.messages.append(message)

    def wait_for(self, count):
        wait_until(lambda: len(self.messages) >= count)
        return self.messages

    def drain(self):
        """Every message that the broker has taken so far, and so proof that no more came."""
        self._marked.clear()
        self.client.publish(self._marker, qos=max(self._qos, 1))
        assert self._marked.wait(60)
        return self.messages

    def records(self):
        return [json.loads(message.payload) for message in self.drain()]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Mosquitto(ServerProcess):
    """Takes only USER and PASSWORD. `settings` are further lines of mosquitto.conf."""

    def __init__(self, folder, certificates, *settings, listeners=("tcp",)):
        self.folder = folder
        self.certificates = certificates
        self.process = None
        self._settings = settings
        self._listeners = dict.fromkeys(("tcp", *listeners))
        self._subscribers = []
        folder.mkdir(exist_ok=True)
        (folder / "passwords").touch(0o600)
        # Another process may take a port between its choice and its use.
        for _ in range(5):
            self.ports = dict(zip(self._listeners, free_ports(len(self._listeners)), strict=True))
            self._configure()
            if self._launch():
                return
        pytest.fail(f"Mosquitto did not start:\n{self.log}")

    def _configure(self):
        passwords = self.folder / "passwords"
        subprocess.run(["mosquitto_passwd", "-b", passwords, USER, PASSWORD], check=True)
        lines = [
            f"user {getpass.getuser()}",
            f"password_file {passwords}",
            f"persistence_location {self.folder}/",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
        ]
        for name, port in self.ports.items():
            lines += [f"listener {port} 127.0.0.1"]
            if name == "tcp":
                # Before any listener, a setting such as max_qos would open one on port 1883.
                lines += self._settings
            if name in ("ws", "wss"):
                lines += ["protocol websockets", "socket_domain ipv4"]
            if name in ("ssl", "wss", "mtls"):
                files = {"cafile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key"}
                lines += [f"{key} {self.certificates / file}" for key, file in files.items()]
            if name == "mtls":
                lines += ["require_certificate true"]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def _launch(self):
        with (self.folder / "log").open("wb") as log:
            command = [PROGRAM, "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: " running" in self.log or self.process.poll() is not None)
        return self.process.poll() is None

    @property
    def port(self):
        return self.ports["tcp"]

    @property
    def log(self):
        """Since the last start."""
        return (self.folder / "log").read_text(errors="replace")

    def uri(self, listener="tcp"):
        return f"{'ssl' if listener == 'mtls' else listener}://127.0.0.1:{self.ports[listener]}"

    def block(self, listener="tcp", **keys):
        """The `mqtt` block of a config that reaches this listener."""
        block = {"uri": self.uri(listener)}
        if listener in ("ssl", "wss", "mtls"):
            block["ca_file"] = str(self.certificates / "ca.pem")
        if listener == "mtls":
            block["cert_file"] = str(self.certificates / "client.pem")
            block["key_file"] = str(self.certificates / "client.key")
        return block | keys

    def subscribe(self, topic="#", qos=1, **options):
        """With a `client_id`, the subscriber's session is persistent."""
        self._subscribers.append(Subscriber(self.port, topic, qos, **options))
        return self._subscribers[-1]

    def start(self):
        """Start again on the same ports."""
        assert self._launch(), self.log

    def stop(self):
        """Shut down in order, which saves the sessions under `persistence true`."""
        self.resume()
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.resume()
        for subscriber in self._subscribers:
            subscriber.close()
        self.kill()


@pytest.fixture(scope="session")
def mqtt_certificates(tmp_path_factory):
    """A folder with ca.pem, and server and client .pem and .key. The server is 127.0.0.1."""
    missing = [name for name in ("mosquitto_passwd", "openssl") if not shutil.which(name)]
    if missing or not PROGRAM:
        reason = f"{(missing or ['mosquitto'])[0]} is not installed (apt install mosquitto openssl)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    folder = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, extra in {
        "ca": "-addext keyUsage=keyCertSign",
        "server": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "client": signed,
    }.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def start_mosquitto(tmp_path_factory, mqtt_certificates):
    """Call it with lines of mosquitto.conf, and `listeners=` for more than tcp."""
    brokers = []

    def start(*settings, listeners=("tcp",)):
        folder = tmp_path_factory.mktemp("mosquitto")
        brokers.append(Mosquitto(folder, mqtt_certificates, *settings, listeners=listeners))
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.close()


@pytest.fixture
def mosquitto(start_mosquitto):
    """A broker of the test's own, with every listener."""
    return start_mosquitto(listeners=LISTENERS)
