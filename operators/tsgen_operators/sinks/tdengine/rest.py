"""SQL over taosAdapter's REST interface."""

import base64
import http.client
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import orjson
import pyarrow as pa

from tsgen_operators.errors import ConnectionLostError, TargetError
from tsgen_operators.sinks.tdengine.codes import http_error, server_error
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.network import network_errors, tls_context, token_query
from tsgen_operators.sinks.tdengine.session import Parts, Session

# HTTP has no pings, and a proxy may drop an idle connection unannounced.
_IDLE_SECONDS = 4.0
_FOREIGN = "the answer is not taosAdapter's; check the port"


class RestSession(Session):
    def __init__(self, dsn: Dsn, database: str, timeout: float) -> None:
        self._timeout = timeout
        self._token = dsn.token
        self._path = f"/rest/sql/{quote(database, safe='')}".rstrip("/")
        self._path += f"?{token_query(dsn)}" if dsn.token else ""
        login = base64.b64encode(f"{dsn.user}:{dsn.password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {login}"}
        self._http = (
            http.client.HTTPSConnection(
                dsn.host, dsn.port, timeout=timeout, context=tls_context(dsn.ca_file)
            )
            if dsn.tls
            else http.client.HTTPConnection(dsn.host, dsn.port, timeout=timeout)
        )
        self._used_at = time.monotonic()
        try:
            self._post(b"SELECT SERVER_VERSION()")
        except BaseException:
            self.close()
            raise

    def execute(self, sql: Parts) -> int:
        match self._post(b"".join(sql)):
            case [[affected, *_], *_] if type(affected) is int:
                return affected
        raise TargetError(_FOREIGN)

    def query(self, sql: str) -> Iterator[list[pa.Array]]:
        if rows := self._post(sql.encode()):
            try:
                columns = [pa.array(column) for column in zip(*rows, strict=True)]
            except (TypeError, ValueError, OverflowError):
                raise TargetError(_FOREIGN) from None
            yield columns

    def close(self) -> None:
        self._http.close()

    def _post(self, sql: bytes) -> list[Any]:
        status, body = self._exchange(sql)
        try:
            reply = orjson.loads(body)
        except orjson.JSONDecodeError:
            raise http_error(status) from None
        if status in (401, 403, 429, 502, 503, 504):
            raise http_error(status)
        match reply:
            case {"code": 0, "data": list(rows)}:
                return rows
            case {"code": int(code)} if code:
                said = str(reply.get("desc") or "")
                raise server_error(code, said.replace(self._token, "***") if self._token else said)
        raise TargetError(_FOREIGN) if status == 200 else http_error(status)

    def _exchange(self, sql: bytes) -> tuple[int, bytes]:
        if time.monotonic() - self._used_at > _IDLE_SECONDS:
            self._http.close()
        try:
            with network_errors(self._timeout):
                self._http.request("POST", self._path, sql, self._headers)
                response = self._http.getresponse()
                body = response.read()
        # The last two come of an absurd length, which http.client allocates before reading.
        except (http.client.HTTPException, MemoryError, OverflowError):
            raise ConnectionLostError("no whole HTTP answer; check the port and scheme") from None
        self._used_at = time.monotonic()
        return response.status, body
