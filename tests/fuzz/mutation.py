"""Seeded damage to valid input. TSGEN_TEST_FUZZ=50 tries fifty times as many seeds."""

import os
import random
import socket
import threading
from contextlib import contextmanager, suppress

import tsgen_flow
from tsgen_flow.errors import RunError
from tsgen_operators.errors import TsgenError

_ODD_BYTES = (0, 1, 2, 0x7F, 0x80, 0xFF)
_ODD_VALUES = (None, True, -1, 1.5, 2**63, "", "x", "\x1b[2J", [], [[]], [None], [[1], []], {})


def chances(count):
    for seed in range(count * int(os.environ.get("TSGEN_TEST_FUZZ", 1))):
        print("seed", seed)
        yield random.Random(seed)


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        odd = bytes([chance.choice([*_ODD_BYTES, chance.randrange(256)])])
        start = chance.randrange(len(data) + 1)
        others = [(0, odd), (1, b""), (len(data), b""), (0, data[start : start + 8])]
        removed, added = chance.choice([(1, odd)] * 3 + others)
        data[at : at + removed] = added
    return bytes(data)


def damaged_json(chance, value):
    """One member is left out, or becomes another kind of value."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.1:
        return chance.choice(_ODD_VALUES)
    value = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.2:
        del value[key]
    else:
        value[key] = damaged_json(chance, value[key])
    return value


@contextmanager
def serving(answer):
    """Gives a loopback port. `answer(peer, file)` serves a connection, which then ends in order."""

    def serve():
        with suppress(OSError):
            while True:
                peer = server.accept()[0]
                with suppress(OSError), peer, peer.makefile("rb") as file:
                    answer(peer, file)
                    peer.shutdown(socket.SHUT_WR)
                    file.read()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield server.getsockname()[1]
        finally:
            server.shutdown(socket.SHUT_RDWR)


def outcome(config):
    """The summary of a run, which may fail, but only in a way that is shown as one line."""
    try:
        return tsgen_flow.run(config, processes=1)
    except RunError as error:
        if not isinstance(error.__cause__, TsgenError):
            raise error.__cause__ from None
        return error.summary
