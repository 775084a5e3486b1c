"""Keeps the main thread of a cluster's process from taking the GIL every millisecond.

bytewax has it look for signals that often, which costs a busy worker a twentieth of its time.
While it runs a handler, it does not look.
"""

import _thread
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_REST_SECONDS = 0.05
_AWAKE_SECONDS = 0.002


@contextmanager
def main_thread_resting() -> Iterator[None]:
    """For a process that expects no signal. It then ends up to 50 ms later."""
    rested, over = threading.Semaphore(0), threading.Event()

    def rest(*_: object) -> None:
        time.sleep(_REST_SECONDS)
        rested.release()

    def send_to_rest() -> None:
        while not over.wait(_AWAKE_SECONDS):
            _thread.interrupt_main(signal.SIGUSR1)
            rested.acquire()

    signal.signal(signal.SIGUSR1, rest)
    threading.Thread(target=send_to_rest, daemon=True).start()
    try:
        yield
    finally:
        over.set()
