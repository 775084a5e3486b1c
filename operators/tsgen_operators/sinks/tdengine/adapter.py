"""taosAdapter's WebSocket protocol, one request at a time."""

import random
import struct
from collections.abc import Iterator
from itertools import count
from typing import Any

import orjson
import pyarrow as pa
from websockets.frames import Opcode

from tsgen_operators.arrays import Bytes
from tsgen_operators.errors import TargetError
from tsgen_operators.layout import Precision
from tsgen_operators.sinks.tdengine.blocks import decode_block
from tsgen_operators.sinks.tdengine.codes import server_error
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.session import BindingSession, Parts, Statement, parse_version
from tsgen_operators.sinks.tdengine.websocket import WebSocket

# Request id, resource, action, version; then the length of the SQL, or -1 for all columns.
_BINARY_HEADER = struct.Struct("<QQQHi")
_QUERY, _BIND = 6, 9
_BINARY_QUERY_SINCE = (3, 3, 0, 7)
_LINE_PROTOCOL = 1
# The adapter reads `us` as nanoseconds.
_LINE_PRECISIONS = {"s": "s", "ms": "ms", "us": "u", "ns": "ns"}
_FOREIGN = "the answer is not taosAdapter's; check the port"


class AdapterSession(BindingSession):
    def __init__(self, dsn: Dsn, database: str, timeout: float) -> None:
        super().__init__()
        self._request_ids = count(random.SystemRandom().getrandbits(62) + 1)
        self._socket = WebSocket(dsn, timeout)
        try:
            self._version = parse_version(str(self._call("version").get("version", "")))
            self._call("conn", user=dsn.user, password=dsn.password, db=database)
        except BaseException:
            self.close()
            raise

    def execute(self, sql: Parts) -> int:
        if self._version < _BINARY_QUERY_SINCE:
            return _integer(self._call("query", sql=b"".join(sql).decode()), "affected_rows")
        self._send_binary(0, _QUERY, sum(map(len, sql)), sql)
        return _integer(self._reply(), "affected_rows")

    def query(self, sql: str) -> Iterator[list[pa.Array]]:
        result = _integer(self._call("query", sql=sql), "id")
        while not _integer(self._call("fetch", id=result), "completed"):
            self._send("fetch_block", id=result)
            yield decode_block(memoryview(self._socket.receive())[16:])

    def insert_lines(self, lines: Bytes, precision: Precision, table_key: str) -> int:
        reply = self._call(
            "insert",
            protocol=_LINE_PROTOCOL,
            precision=_LINE_PRECISIONS[precision],
            data=str(lines, "utf-8"),
            table_name_key=table_key,
        )
        return _integer(reply, "affected_rows")

    def keep_alive(self) -> None:
        self._socket.answer_pings()

    def close(self) -> None:
        self._socket.close()

    def _prepare(self, statement: Statement) -> int:
        flag = statement.interlaced
        reply = self._call("stmt2_init", single_stb_insert=flag, single_table_bind_once=flag)
        handle = _integer(reply, "stmt_id")
        self._call("stmt2_prepare", stmt_id=handle, sql=statement.sql, get_fields=False)
        return handle

    def _bind_and_execute(self, handle: int, payload: Parts) -> int:
        self._send_binary(handle, _BIND, -1, payload)
        # An exec sent before the bind's reply can overtake it and crash the adapter.
        self._reply()
        return _integer(self._call("stmt2_exec", stmt_id=handle), "affected")

    def _call(self, action: str, **arguments: Any) -> dict[str, Any]:
        self._send(action, **arguments)
        return self._reply()

    def _send(self, action: str, **arguments: Any) -> None:
        request = {"action": action, "args": {"req_id": next(self._request_ids), **arguments}}
        self._socket.send([orjson.dumps(request)], Opcode.TEXT)

    def _send_binary(self, resource: int, action: int, argument: int, body: Parts) -> None:
        header = _BINARY_HEADER.pack(next(self._request_ids), resource, action, 1, argument)
        self._socket.send([header, *body])

    def _reply(self) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = orjson.loads(self._socket.receive())
        except orjson.JSONDecodeError:
            raise TargetError(_FOREIGN) from None
        if code := _integer(reply, "code"):
            raise server_error(code, str(reply.get("message") or ""))
        return reply


def _integer(reply: Any, key: str) -> int:
    value = reply.get(key) if isinstance(reply, dict) else None
    if not isinstance(value, int):
        raise TargetError(_FOREIGN)
    return value
