"""A stand-in for InfluxDB's write endpoint with its own parser, and a real InfluxDB 1.x."""

import gzip
import json
import re
import shutil
import ssl
import subprocess
import threading
from collections import deque, namedtuple
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.cli import wait_until
from tests.support.mosquitto import free_ports
from tests.support.processes import ServerProcess

TOKEN = "writer:influx-s3cret"
Point = namedtuple("Point", "measurement tags fields time")
Post = namedtuple("Post", "path query headers points")

_NAME = r"(?:\\[, =]|[^, =\n])+"
_VALUE = r'"(?:\\.|[^"\\])*"|[^, "\n]+'
_LINE = re.compile(
    rf"(?!#)((?:\\[, ]|[^, \n])+)((?:,{_NAME}={_NAME})*) "
    rf"({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*) (-?\d+)"
)


def _unescaped(text, special):
    return re.sub(rf"\\([{special}])", r"\1", text)


def _value(text):
    if text[0] == '"':
        return _unescaped(text[1:-1], r'"\\')
    if text in ("true", "false"):
        return text == "true"
    if text[-1] in "iu":
        low = -(1 << 63) * (text[-1] == "i")
        assert low <= int(text[:-1]) < low + (1 << 64), text
        return int(text[:-1])
    assert re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text), text
    return float(text)


def parse_line(line):
    measurement, tags, fields, time = _LINE.fullmatch(line).groups()
    tags = re.findall(rf",({_NAME})=({_NAME})", tags)
    fields = re.findall(rf",({_NAME})=({_VALUE})", f",{fields}")
    return Point(
        _unescaped(measurement, ", "),
        {_unescaped(key, ", ="): _unescaped(value, ", =") for key, value in tags},
        {_unescaped(key, ", ="): _value(value) for key, value in fields},
        int(time),
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        if self.headers["Authorization"] != f"Token {TOKEN}":
            # As Go's server does with a large body: answer without reading it, and hang up.
            self.close_connection = True
            return self._answer(401, f"unauthorized access by {self.headers['Authorization']}")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if server.script and (status := server.script.popleft()) != 204:
            return self._answer(status, "as scripted")
        if server.relay_to:
            return self._answer(*server.relay_to.write(dict(parse_qsl(url.query)), body))
        text = (gzip.decompress(body) if self.headers["Content-Encoding"] else body).decode()
        points = [parse_line(line) for line in text.split("\n") if line]
        server.posts.append(Post(url.path, dict(parse_qsl(url.query)), self.headers, points))
        self.close_connection = server.hangs_up
        return self._answer(204, "")

    def _answer(self, status, message):
        body = json.dumps({"message": message}).encode() * (status != 204)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        # A client that has timed out is gone by the time of the answer.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class InfluxStandIn(ThreadingHTTPServer):
    """Takes only TOKEN. `script` holds the statuses of the next answers."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.script = [], deque()
        self.hangs_up = False
        self.relay_to = None

    def use_tls(self, folder):
        """Returns the certificate's path."""
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=influx "
            "-addext subjectAltName=IP:127.0.0.1 -keyout influx.key -out influx.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "influx.pem", folder / "influx.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return folder / "influx.pem"

    def block(self, **keys):
        return {"url": self.url, "token": TOKEN, **keys}

    @property
    def points(self):
        return [point for post in self.posts for point in post.points]


class InfluxServer(ServerProcess):
    """`influxd` 1.x, with the database `default` and the login in TOKEN."""

    def __init__(self, folder):
        self.port, rpc_port = free_ports(2)
        self.url = f"http://127.0.0.1:{self.port}"
        (folder / "influxdb.conf").write_text(f"""
            reporting-disabled = true
            reporting-enabled = false
            bind-address = "127.0.0.1:{rpc_port}"
            [meta]
            dir = "meta"
            [data]
            dir = "data"
            wal-dir = "wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "127.0.0.1:{self.port}"
            auth-enabled = true
        """)
        with (folder / "log").open("wb") as log:
            command = ["influxd", "run", "-config", "influxdb.conf"]
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        wait_until(lambda: "Listening for signals" in (folder / "log").read_text())
        user, password = TOKEN.split(":")
        self.query(f"CREATE USER {user} WITH PASSWORD '{password}' WITH ALL PRIVILEGES")
        self.query('CREATE DATABASE "default"')

    def _post(self, path, parameters, body=b""):
        login = dict(zip("up", TOKEN.split(":"), strict=True))
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("POST", f"{path}?{urlencode(login | parameters)}", body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def write(self, query, body):
        """A version 2 write, made on the version 1 endpoint."""
        precision = {"ns": "n", "us": "u"}.get(query["precision"], query["precision"])
        try:
            return self._post("/write", {"db": query["bucket"], "precision": precision}, body)
        except ConnectionError:
            return 502, "influxd is gone"

    def query(self, statement):
        """The rows, as dicts with times in ms."""
        status, answer = self._post("/query", {"db": "default", "q": statement, "epoch": "ms"})
        assert status == 200, answer
        (result,) = json.loads(answer)["results"]
        assert "error" not in result, answer
        return [
            dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", [])
            for row in series["values"]
        ]

    def block(self, **keys):
        return {"url": self.url, "token": TOKEN, **keys}


@pytest.fixture
def influx_stand_in():
    with InfluxStandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def real_influx(tmp_path_factory, influx_stand_in):
    """Before 1.8 there is no /api/v2/write, so the stand-in passes each body on unread."""
    if not shutil.which("influxd"):
        pytest.skip("influxd is not installed (apt install influxdb)")
    version = subprocess.run(["influxd", "version"], capture_output=True, text=True).stdout
    if re.search(r" v?[2-9]\.", version):
        pytest.skip("these tests set up InfluxDB 1.x, and this influxd is later")
    server = InfluxServer(tmp_path_factory.mktemp("influxdb"))
    server.is_relayed = bool(re.search(r" v?1\.[0-7]\.", version))
    if server.is_relayed:
        influx_stand_in.relay_to, server.url = server, influx_stand_in.url
    yield server
    server.kill()
