"""A file that gets its real name only once it is whole."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tsgen_operators.errors import AccessError

SUFFIX = ".partial"


@contextlib.contextmanager
def file_errors() -> Iterator[None]:
    """A failed write leaves part of a request behind, so it is neither retried nor skipped."""
    try:
        yield
    except OSError as error:
        raise AccessError(error.strerror or str(error)) from None


class Draft:
    """`<name>.partial`, cut back to `size` bytes; or standard output, without a `final` path."""

    def __init__(self, final: Path | None, size: int = 0) -> None:
        self._final = final
        self.path = final and final.with_name(final.name + SUFFIX)
        if self.path is None:
            self.file: BinaryIO = sys.stdout.buffer
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if size and (not self.path.exists() or self.path.stat().st_size < size):
            cause = f"{self.path.name} has lost rows that the checkpoint counts on"
            raise AccessError(f"{cause}; pass --fresh to start over")
        self.file = self.path.open("a+b")
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.file.close()
            raise AccessError("another step or run is writing this file") from None
        self.file.truncate(size)
        self.file.seek(size)

    @staticmethod
    def was_published(final: Path | None) -> bool:
        """Whether a run that is being resumed had already finished this file."""
        return bool(final and final.exists() and not final.with_name(final.name + SUFFIX).exists())

    def sync(self) -> int:
        """Make what was written durable, and return its size."""
        self.file.flush()
        if self.path is None:
            return 0
        os.fsync(self.file.fileno())
        return self.file.tell()

    @file_errors()
    def publish(self, *, overwrite: bool) -> None:
        """Give the flushed file its name. It may have been closed."""
        if self.path and self._final:
            if self._final.exists() and not overwrite:
                raise AccessError(
                    f"{self._final} has appeared meanwhile; the rows are in {self.path}"
                )
            self.path.replace(self._final)

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)

    def close(self) -> None:
        if self.path:
            with contextlib.suppress(OSError):
                self.file.close()
