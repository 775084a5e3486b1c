"""A connection's bytes in bulk, whatever carries them."""

import math
import select
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from tsgen_operators.arrays import Bytes
from tsgen_operators.errors import AccessError, ConnectionLostError, TargetError
from tsgen_operators.mqtt.broker import cause_of

_READ_BYTES = 1 << 16
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
CLOSED = "the broker closed the connection"


class Stream:
    """TCP or TLS, for one thread. Only `wait` and `send` block.

    A dead connection raises `ConnectionLostError`, after all that arrived has been read.
    """

    def __init__(self, sock: socket.socket, owner: object = None) -> None:
        self._socket = sock
        # paho closes the socket when its client is collected.
        self._owner = owner
        self._outgoing: deque[memoryview] = deque()
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def backed_up(self) -> bool:
        """Whether some written bytes still wait for `flush`."""
        return bool(self._outgoing)

    def write(self, data: Bytes) -> None:
        """Queue bytes for `flush`, without copying them."""
        self._outgoing.append(memoryview(data))

    def flush(self) -> int:
        """Hand the socket what it will take now. Returns the number of bytes."""
        total = 0
        try:
            while self._outgoing:
                sent = self._socket.send(self._outgoing[0])
                total += sent
                if rest := self._outgoing.popleft()[sent:]:
                    self._outgoing.appendleft(rest)
        except _NOT_NOW:
            pass
        except OSError as error:
            raise _failure(error) from None
        return total

    def read(self) -> bytes:
        """Some of what has arrived, cut anywhere; empty if nothing has."""
        try:
            # This is more than a TLS record, so nothing stays in OpenSSL where poll cannot see it.
            data = self._socket.recv(_READ_BYTES)
        except _NOT_NOW:
            return b""
        except OSError as error:
            raise _failure(error) from None
        if not data:
            raise ConnectionLostError(CLOSED)
        return data

    def acknowledge(self) -> None:
        """A broker with Nagle's algorithm waits for TCP's ACK, which is otherwise 40 ms late."""
        if hasattr(socket, "TCP_QUICKACK"):
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def wait(self, seconds: float, *, reading: bool = True) -> bool:
        """Wait until `read`, or `flush` if backed up, can get on. False if time ran out."""
        # Not select(), which stops at descriptor 1,024.
        poller = select.poll()
        poller.register(self, select.POLLIN * reading | select.POLLOUT * self.backed_up)
        return bool(poller.poll(math.ceil(max(seconds, 0) * 1000)))

    def send(self, data: Bytes, timeout: float) -> None:
        """Write and flush everything, reading nothing meanwhile."""
        self.write(data)
        deadline = time.monotonic() + timeout
        self.flush()
        while self.backed_up:
            if not self.wait(deadline - time.monotonic(), reading=False):
                raise ConnectionLostError(f"the broker took no data for {timeout:g} s")
            if self.flush():
                deadline = time.monotonic() + timeout

    def close(self) -> None:
        self._socket.close()


def _failure(error: OSError) -> TargetError:
    cause = cause_of(error)
    if isinstance(error, ssl.SSLError) and ("certificate" in cause or "unknown ca" in cause):
        return AccessError(f"the broker refused TLS ({cause}); check cert_file and key_file")
    if isinstance(error, ConnectionError | ssl.SSLEOFError):
        return ConnectionLostError(CLOSED)
    return ConnectionLostError(f"the connection failed: {cause}")
