"""How each receiver runs as a program."""

import signal
import socketserver
import threading


def serve_until_signal(server: socketserver.BaseServer) -> None:
    stopped = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while not stopped.wait(0.1):
        pass
