"""A blocking WebSocket client without a thread of its own."""

import logging
import math
import os
import select
import socket
import ssl
import struct
import time
from collections import deque
from contextlib import suppress

import numpy as np
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.uri import WebSocketURI

from tsgen_operators.arrays import Bytes
from tsgen_operators.errors import ConnectionLostError
from tsgen_operators.sinks.tdengine.codes import http_error
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.network import network_errors, tls_context, token_query
from tsgen_operators.sinks.tdengine.session import Parts

_HEADER_ROOM = 16
_LONGEST_WAIT = 0.1
_WAIT_IS_OVER = (BlockingIOError, TimeoutError)
# Outside the logging tree, since its debug lines would show the token.
_SILENT = logging.Logger("websockets", logging.CRITICAL)


class WebSocket:
    """`websockets` shakes hands, parses and answers pings. Its framing would copy thrice."""

    def __init__(self, dsn: Dsn, timeout: float) -> None:
        uri = WebSocketURI(dsn.tls, dsn.host, dsn.port, "/ws", token_query(dsn))
        self._protocol = ClientProtocol(uri, max_size=None, logger=_SILENT)
        self._timeout = timeout
        self._frames: deque[Frame] = deque()
        self._masks = b""
        self._response: Response | None = None
        with network_errors(timeout):
            self._socket = socket.create_connection((dsn.host, dsn.port), timeout)
            try:
                self._shake_hands(dsn)
            except BaseException:
                self._socket.close()
                raise

    def _shake_hands(self, dsn: Dsn) -> None:
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if dsn.tls:
            context = tls_context(dsn.ca_file)
            self._socket = context.wrap_socket(self._socket, server_hostname=dsn.host)
        self._take_short_waits()
        self._protocol.send_request(self._protocol.connect())
        self._write(b"".join(self._protocol.data_to_send()))
        deadline = time.monotonic() + self._timeout
        while not self._response:
            self._read_until(deadline)

    def _take_short_waits(self) -> None:
        """Python's own timeout polls before each call, and so hands the GIL over twice as often."""
        wait = min(self._timeout, _LONGEST_WAIT)
        if isinstance(self._socket, ssl.SSLSocket):
            self._socket.settimeout(wait)
            return
        self._socket.setblocking(True)
        timeval = struct.pack("ll", 0, math.ceil(wait * 1e6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, timeval)

    def send(self, parts: Parts, opcode: Opcode = Opcode.BINARY) -> None:
        size, mask = sum(map(len, parts)), self._next_mask()
        header = _frame_header(opcode, size) + mask
        # The payload starts on a word, and the last word is filled up.
        frame = bytearray().join([bytes(_HEADER_ROOM - len(header)), header, *parts, bytes(3)])
        words = np.frombuffer(frame, np.uint32, (size + 3) // 4, _HEADER_ROOM)
        words ^= np.frombuffer(mask, np.uint32)[0]
        with network_errors(self._timeout):
            self._write(memoryview(frame)[_HEADER_ROOM - len(header) : -3])

    def _next_mask(self) -> bytes:
        masks = self._masks or os.urandom(1024)
        self._masks = masks[4:]
        return masks[:4]

    def receive(self) -> bytes:
        """The next message. Pings do not put off the timeout."""
        deadline = time.monotonic() + self._timeout
        with network_errors(self._timeout):
            while not (self._frames and self._frames[-1].fin):
                self._read_until(deadline)
        fragments = [self._frames.popleft()]
        while not fragments[-1].fin:
            fragments.append(self._frames.popleft())
        return b"".join(fragment.data for fragment in fragments)

    def answer_pings(self) -> None:
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        if poller.poll(0):
            with network_errors(self._timeout):
                self._read()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.settimeout(0)
            self._socket.send(_frame_header(Opcode.CLOSE, 0) + os.urandom(4))
        self._socket.close()

    def _write(self, data: Bytes) -> None:
        """The timeout counts from the last progress, since a link may be slow."""
        rest, deadline = memoryview(data), time.monotonic() + self._timeout
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
                deadline = time.monotonic() + self._timeout
            except _WAIT_IS_OVER:
                _heed(deadline)

    def _read_until(self, deadline: float) -> None:
        _heed(deadline)
        self._read()

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except _WAIT_IS_OVER:
            return
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if isinstance(event, Response):
                self._response = event
                if event.status_code != 101:
                    raise http_error(event.status_code)
            elif isinstance(event, Frame) and event.opcode <= Opcode.BINARY:
                self._frames.append(event)
        if self._protocol.handshake_exc:
            raise ConnectionLostError("no WebSocket answered; check the port and the scheme")
        if not data or self._protocol.close_expected():
            raise ConnectionLostError("the server closed the connection")
        if pongs := b"".join(self._protocol.data_to_send()):
            self._write(pongs)


def _heed(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def _frame_header(opcode: Opcode, size: int) -> bytes:
    """Of a final, masked frame, up to the mask."""
    if size < 126:
        return struct.pack("!BB", 0x80 | opcode, 0x80 | size)
    if size < 1 << 16:
        return struct.pack("!BBH", 0x80 | opcode, 0x80 | 126, size)
    return struct.pack("!BBQ", 0x80 | opcode, 0x80 | 127, size)
