"""What a target implements. Retries, skipping, counting and flushing are done for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import pyarrow as pa

from tsgen_operators.chunk import Chunk
from tsgen_operators.supervisor import Supervisor
from tsgen_operators.tally import Tally


@dataclass(kw_only=True)
class Request:
    """Encoded rows that are sent, confirmed and timed together. Subclass it to add the data."""

    rows: int
    messages: int
    size: int
    """Bytes of payload."""


R = TypeVar("R", bound=Request)


@dataclass(frozen=True)
class FailurePolicy:
    max_retries: int = 0
    retry_interval: float = 1.0
    on_failure: Literal["exit", "skip"] = "exit"
    timeout: float = 30.0
    """Seconds that the target may take to connect, or stay silent while it owes an answer."""


@dataclass(frozen=True)
class Seat:
    """A writer's place in the step."""

    index: int
    count: int
    timeout: float
    tally: Tally
    supervisor: Supervisor
    resume_state: Any = None
    """What `Writer.checkpoint` returned in the run being resumed."""


class Writer(ABC, Generic[R]):
    """One connection, used by one thread.

    Methods raise `TargetError` or a subclass, whose text gives the cause but not the target's
    name, and block for no longer than the seat's timeout without progress. After an error
    the writer is asked for each `remainder`, reset, and perhaps opened again.
    """

    @abstractmethod
    def open(self) -> None: ...

    def expect(self, names: pa.Array) -> None:
        """After the first `open`, before any schedule starts: this writer's tables, if known."""

    @abstractmethod
    def send(self, request: R) -> None:
        """Send a request. Block while the target's window is full."""

    def pending(self, wait: float) -> int:
        """How many of the newest requests are unconfirmed; those before them are delivered.

        While there are some, wait up to `wait` seconds for a confirmation. This is also called
        several times a second on an idle connection, which is the place for keep-alives.
        The default suits a `send` that returns only once the target has confirmed.
        """
        return 0

    def remainder(self, request: R) -> R | None:
        """After an error: the part of an unconfirmed request that did not arrive."""
        return request

    def reset(self) -> None:
        """After an error: let go of what is broken. `open` follows before the next `send`."""
        self.close()

    def hurry(self) -> None:
        """Nothing more will be sent until everything is confirmed, so stop lingering."""

    def checkpoint(self) -> Any:
        """Make confirmed requests durable, and return plain data to resume from."""
        return None

    def finish(self) -> None:
        """Everything is confirmed and the step ends, complete or stopped. `close` follows."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection, whatever its state, without raising."""


class Target(ABC, Generic[R]):
    """A place to write to. Making one connects to nothing."""

    @property
    def encodes_text(self) -> bool:
        """If not, it gets larger chunks."""
        return True

    @property
    def expects_tables(self) -> bool:
        """Whether `Writer.expect` should be called. Finding the tables may mean a scan."""
        return False

    @abstractmethod
    def __str__(self) -> str:
        """A name for error messages, without secrets."""

    @abstractmethod
    def encode(self, chunk: Chunk) -> Iterable[R]:
        """Turn a non-empty chunk into requests. A writer has been opened, except in a preview.

        Rows that no request carries, because the format cannot hold a row without values,
        are counted as `rows_empty`.
        """

    @abstractmethod
    def writer(self, seat: Seat) -> Writer[R]: ...

    @abstractmethod
    def preview(self, request: R) -> Iterable[bytes]:
        """Each message or statement of a request, as a person would read it."""

    def writer_count(self, wanted: int) -> int:
        return wanted
