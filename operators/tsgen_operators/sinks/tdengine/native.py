"""The native protocol, through taospy and libtaos."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import pyarrow as pa

from tsgen_operators.arrays import Bytes
from tsgen_operators.errors import AccessError, TargetError
from tsgen_operators.layout import Precision
from tsgen_operators.sinks.tdengine.blocks import block_size, decode_block
from tsgen_operators.sinks.tdengine.caller import Caller
from tsgen_operators.sinks.tdengine.codes import server_error
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.native_bind import NativeBind
from tsgen_operators.sinks.tdengine.session import BindingSession, Parts, Statement

T = TypeVar("T")

_LINE_PROTOCOL = 1
_LINE_PRECISIONS = {"s": 3, "ms": 4, "us": 5, "ns": 6}
_ALL_COLUMNS = -1


def _import_taos() -> Any:
    try:
        import taos
    except Exception:  # taospy's own error class cannot be imported without the library
        cause = "taos:// needs TDengine's client library, libtaos, which could not be loaded"
        raise AccessError(f"{cause}; install it, or use a taos+ws:// DSN (port 6041)") from None
    return taos


class NativeSession(BindingSession):
    """taospy's low-level calls, since its classes convert each value in Python."""

    def __init__(self, dsn: Dsn, database: str, timeout: float) -> None:
        super().__init__()
        self._taos = _import_taos()
        self._api = self._taos.cinterface
        self._library = self._api._libtaos
        self._caller = Caller(timeout)
        login = (dsn.host, dsn.user, dsn.password, database or None, dsn.port)
        try:
            self._connection = self._call(lambda: self._api.taos_connect(*login))
        except BaseException:
            self._caller.close()
            raise

    def execute(self, sql: Parts) -> int:
        with self._result_of(b"".join(sql).decode()) as result:
            return int(self._api.taos_affected_rows(result))

    def query(self, sql: str) -> Iterator[list[pa.Array]]:
        def fetch(result: ctypes.c_void_p) -> bytes:
            rows, block = ctypes.c_int(), ctypes.c_void_p()
            self._library.taos_fetch_raw_block(result, ctypes.byref(rows), ctypes.byref(block))
            self._check(result)
            if not rows.value:
                return b""
            return ctypes.string_at(block, block_size(ctypes.string_at(block, 8)))

        with self._result_of(sql) as result:
            while data := self._call(lambda: fetch(result)):
                yield decode_block(memoryview(data))

    def insert_lines(self, lines: Bytes, precision: Precision, table_key: str) -> int:
        # taospy has no wrapper for the one call that can name the child tables.
        call = self._library["taos_schemaless_insert_raw_ttl_with_reqid_tbname_key"]
        call.restype = ctypes.c_void_p

        def insert() -> int:
            data = ctypes.create_string_buffer(bytes(lines))
            total, ttl, request_id = ctypes.c_int32(), 0, ctypes.c_int64(0)
            options = (_LINE_PROTOCOL, _LINE_PRECISIONS[precision], ttl, request_id)
            key = table_key.encode() or None
            address = call(self._connection, data, len(lines), ctypes.byref(total), *options, key)
            result = ctypes.c_void_p(address)
            try:
                self._check(result)
                return int(self._api.taos_affected_rows(result))
            finally:
                self._api.taos_free_result(result)

        return self._call(insert)

    def close(self) -> None:
        def release() -> None:
            for handle in self._handles.values():
                self._api.taos_stmt2_close(handle)
            self._api.taos_close(self._connection)

        with suppress(TargetError):
            self._call(release)
        self._caller.close()

    def _prepare(self, statement: Statement) -> Any:
        flag = statement.interlaced
        option = self._taos.TaosStmt2Option(0, flag, flag).get_impl()
        handle = self._call(lambda: self._api.taos_stmt2_init(self._connection, option))
        self._call(lambda: self._api.taos_stmt2_prepare(handle, statement.sql))
        return handle

    def _bind_and_execute(self, handle: Any, payload: Parts) -> int:
        # taospy's wrappers of these two inspect the call stack, which takes longer than a request.
        def run() -> int:
            bind, affected = NativeBind(payload), ctypes.c_int()
            code = self._library.taos_stmt2_bind_param(handle, bind.address, _ALL_COLUMNS)
            if code := code or self._library.taos_stmt2_exec(handle, ctypes.byref(affected)):
                raise server_error(code, self._api.taos_stmt2_error(handle) or "")
            return affected.value

        return self._call(run)

    @contextmanager
    def _result_of(self, sql: str) -> Iterator[ctypes.c_void_p]:
        result = self._call(lambda: self._api.taos_query(self._connection, sql))
        try:
            yield result
        finally:
            if not self._caller.stuck:
                self._api.taos_free_result(result)

    def _check(self, result: ctypes.c_void_p) -> None:
        if code := self._api.taos_errno(result):
            raise server_error(code, self._api.taos_errstr(result))

    def _call(self, work: Callable[[], T]) -> T:
        try:
            return self._caller.call(work)
        except self._taos.Error as error:
            raise server_error(error.errno, error.msg or "") from None
