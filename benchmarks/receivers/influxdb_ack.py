"""An InfluxDB that acknowledges every write and keeps no points.

`python -m benchmarks.receivers.influxdb_ack PORT` listens on loopback. On SIGTERM or SIGINT it
prints the number of lines that it got.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.receivers.serving import serve_until_signal

_line_counts: list[int] = []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        _line_counts.append(len(body.splitlines()))
        self.send_response_only(204)
        self.end_headers()


if __name__ == "__main__":
    serve_until_signal(ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Handler))
    print(sum(_line_counts))
