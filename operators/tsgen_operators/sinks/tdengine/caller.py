"""libtaos takes no timeout, so its calls run on a thread that can be left behind."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tsgen_operators.errors import ConnectionLostError

T = TypeVar("T")


class Caller:
    """An executor would wait for its thread when the program ends."""

    def __init__(self, timeout: float) -> None:
        self.stuck = False
        """A call has not returned, so what it uses must not be freed. No other is made."""
        self._timeout = timeout
        self._work: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="libtaos", daemon=True).start()

    def call(self, work: Callable[[], T]) -> T:
        if not self.stuck:
            self.stuck = True
            self._work.put(work)
            with suppress(queue.Empty):
                outcome: T | Exception = self._outcomes.get(timeout=self._timeout)
                self.stuck = False
                if isinstance(outcome, Exception):
                    raise outcome
                return outcome
        raise ConnectionLostError(f"no answer within {self._timeout:g} s")

    def close(self) -> None:
        self.stuck = True
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            try:
                self._outcomes.put(work())
            except Exception as error:
                self._outcomes.put(error)
