"""The file that takes the messages which cannot be stored."""

import logging
import os
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import orjson

from tsgen_operators.errors import DataError
from tsgen_operators.ingest.packets import Publishes

log = logging.getLogger("tsgen_operators")


class DeadLetters:
    """One JSON object a line, appended. The file is made when the first message is rejected."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._warned = False
        writable = os.access(path if path.exists() else path.parent, os.W_OK)
        if path.is_dir() or not writable:
            raise DataError(f"cannot write the dead-letter file {path}; choose another path")

    def add(self, messages: Publishes, arrived: int, reasons: Mapping[int, str]) -> None:
        """Returns once they are on disk, since the broker will then forget them."""
        moment = datetime.fromtimestamp(arrived / 1e9, UTC)
        try:
            self._append(b"".join(_line(messages, n, moment, reasons[n]) for n in sorted(reasons)))
        except OSError as error:
            cause = f"cannot write the dead-letter file {self._path}: {error.strerror}"
            raise DataError(cause) from None
        if not self._warned:
            self._warned = True
            first = reasons[min(reasons)]
            log.warning("rejected a message (%r); it and any others go to %s", first, self._path)

    def _append(self, lines: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(lines)
            file.flush()
            if self._path.is_file():
                os.fsync(file.fileno())


def _line(messages: Publishes, place: int, moment: datetime, reason: str) -> bytes:
    topic = messages.topics[place].as_py().decode(errors="replace")
    entry, payload = {"time": moment, "topic": topic, "reason": reason}, messages.payloads[place]
    try:
        entry["payload"] = payload.as_py().decode()
    except UnicodeDecodeError:
        entry["payload_base64"] = b64encode(payload.as_py()).decode()
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
