"""A taosAdapter that acknowledges every write and keeps no rows.

`python -m benchmarks.receivers.tdengine_ack PORT` listens on loopback. It remembers what CREATE
statements made, so that the checks before a write pass. On SIGTERM or SIGINT it prints the
number of rows that binds, INSERTs and schemaless writes held.
"""

import base64
import hashlib
import re
import socketserver
import struct
import sys
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from benchmarks.receivers.serving import serve_until_signal

Rows = list[list[str | int]]

_VERSION = "3.3.5.8"
_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_TEXT, _BINARY, _CLOSE = 1, 2, 8
_BIND_ACTION = 9
_INT, _VARCHAR = 4, 8
_NO_TABLE = 0x2603
_BLOCK_ROWS = 4096
_STRING = re.compile(rb"'(?:[^'\\]|\\.)*'")
_FIELD = re.compile(r"`([^`]+)` (\w+(?: unsigned)?)(?:\((\d+)\))?( PRIMARY KEY)?")


def rows_in_bind(payload: memoryview) -> int:
    _, entries, _, _, _, _, columns_at = struct.unpack_from("<7I", payload)
    sizes = np.frombuffer(payload, "<u4", entries, columns_at)
    starts = columns_at + 4 * entries + np.cumsum(sizes, dtype=np.int64) - sizes
    u32_at = np.ndarray(len(payload) - 3, "<u4", payload, strides=(1,))
    return int(u32_at[starts + 8].sum())


def rows_in_insert(sql: bytes) -> int:
    if b"'" in sql:
        sql = _STRING.sub(b"", sql)
    return sql.count(b" VALUES (") + sql.count(b")(")


def result_block(rows: Rows) -> bytes:
    kinds, sizes, body = b"", b"", b""
    for column in zip(*rows, strict=True):
        if isinstance(column[0], int):
            kind, index = _INT, bytes((len(rows) + 7) // 8)
            data = np.array(column, "<i4").tobytes()
        else:
            values = [struct.pack("<H", len(text := str(v).encode())) + text for v in column]
            offsets = np.cumsum([0, *map(len, values)], dtype="<i4")[:-1]
            kind, index, data = _VARCHAR, offsets.tobytes(), b"".join(values)
        kinds += struct.pack("<Bi", kind, 0)
        sizes += struct.pack("<i", len(data))
        body += index + data
    rest = kinds + sizes + body
    return struct.pack("<5iQ", 1, 28 + len(rest), len(rows), len(rows[0]), 0, 0) + rest


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Client)
        self.clients: list[Client] = []
        self._precisions: dict[str, str] = {}
        self._fields: dict[str, Rows] = {}
        self._children: dict[str, set[str]] = {}

    def answer(self, sql: str) -> Rows:
        """Any statement but an INSERT."""
        names = re.findall(r"`([^`]+)`", sql)
        if sql.startswith("CREATE DATABASE"):
            named = re.search(r"(?i)precision '(\w+)'", sql)
            self._precisions[names[0]] = named[1] if named else "ms"
        elif sql.startswith("CREATE TABLE") and " USING " in sql:
            children = re.findall(r"`([^`]+)` USING", sql)
            self._children.setdefault(names[3], set()).update(children)
        elif sql.startswith("CREATE TABLE"):
            columns, _, tags = sql.partition(" TAGS ")
            self._fields[names[1]] = _described(columns, "") + _described(tags, "TAG")
        elif sql.startswith("DESCRIBE"):
            return self._fields.get(names[1], [])
        elif sql.startswith("SELECT TAGS TBNAME"):
            return [[name] for name in self._children.get(names[1], ())]
        elif sql.startswith("SELECT table_name FROM"):
            return [[name] for name in self._fields]
        elif "ins_databases" in sql:
            precision = self._precisions.get(sql.split("'")[1])
            return [[precision, "36500d,36500d,36500d"]] if precision else []
        elif "SERVER_VERSION" in sql:
            return [[_VERSION]]
        return []


def _described(definitions: str, note: str) -> Rows:
    return [
        [name, "varchar" if kind == "binary" else kind, int(length or 0), key or note]
        for name, kind, length, key in _FIELD.findall(definitions)
    ]


class Client(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    rows = 0
    _bound_rows = 0

    def handle(self) -> None:
        self.server.clients.append(self)
        self._result: Rows = []
        with suppress(ConnectionError, EOFError):
            self._shake_hands()
            while True:
                opcode, message = self._receive()
                if opcode == _CLOSE:
                    return
                reply = self._binary(message) if opcode == _BINARY else self._text(message)
                if isinstance(reply, dict):
                    self._send(_TEXT, orjson.dumps({"code": 0, **reply}))
                else:
                    self._send(_BINARY, reply)

    def _binary(self, message: memoryview) -> dict[str, Any]:
        if message[16] == _BIND_ACTION:
            self._bound_rows += rows_in_bind(message[30:])
            return {}
        return self._run(bytes(message[30:]))

    def _text(self, message: memoryview) -> dict[str, Any] | bytes:
        request = orjson.loads(message)
        match request["action"]:
            case "stmt2_exec":
                rows, self._bound_rows = self._bound_rows, 0
                return {"affected": self._count(rows)}
            case "insert":
                return {"affected_rows": self._count(request["args"]["data"].count("\n") + 1)}
            case "query":
                return self._run(request["args"]["sql"].encode())
            case "fetch":
                return {"completed": not self._result}
            case "fetch_block":
                block, self._result = self._result[:_BLOCK_ROWS], self._result[_BLOCK_ROWS:]
                return bytes(16) + result_block(block)
        return {"version": _VERSION, "stmt_id": 1}

    def _run(self, sql: bytes) -> dict[str, Any]:
        if sql.startswith(b"INSERT"):
            return {"affected_rows": self._count(rows_in_insert(sql))}
        self._result = self.server.answer(sql.decode())
        if sql.startswith(b"DESCRIBE") and not self._result:
            return {"code": _NO_TABLE}
        return {"affected_rows": 0, "id": 1}

    def _count(self, rows: int) -> int:
        self.rows += rows
        return rows

    def _shake_hands(self) -> None:
        key = b""
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"sec-websocket-key:"):
                key = line.split()[1]
        accept = base64.b64encode(hashlib.sha1(key + _WEBSOCKET_GUID).digest())
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept
        )

    def _receive(self) -> tuple[int, memoryview]:
        first, size = self._read(2)
        size &= 127
        if size >= 126:
            size = int.from_bytes(self._read(2 if size == 126 else 8))
        mask = np.frombuffer(self._read(4), np.uint32)[0]
        words = np.empty((size + 3) // 4, np.uint32)
        message = words.data.cast("B")[:size] if size else memoryview(bytearray())
        if self.rfile.readinto(message) < size:
            raise EOFError
        words ^= mask
        return first & 15, message

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise EOFError
        return data

    def _send(self, opcode: int, data: bytes) -> None:
        size = len(data)
        if size < 126:
            length = bytes([size])
        else:
            length = (
                struct.pack("!BH", 126, size) if size < 1 << 16 else struct.pack("!BQ", 127, size)
            )
        self.wfile.write(bytes([0x80 | opcode]) + length + data)


def main() -> None:
    server = Server(int(sys.argv[1]))
    serve_until_signal(server)
    print(sum(client.rows for client in server.clients))


if __name__ == "__main__":
    main()
