"""What the writers of all file formats share."""

from functools import partial
from typing import BinaryIO

from tsgen_operators.errors import AccessError
from tsgen_operators.sinks.file.destination import Destination
from tsgen_operators.sinks.file.draft import Draft, file_errors
from tsgen_operators.sinks.target import R, Seat, Writer


class DraftWriter(Writer[R]):
    """Writes a draft, whose size is its checkpoint, and names it once the step is complete."""

    def __init__(self, destination: Destination, seat: Seat) -> None:
        self._seat = seat
        self._path = destination.file_of(seat.index)
        self._overwrite = destination.overwrite
        self._draft: Draft | None = None

    @file_errors()
    def open(self) -> None:
        size = self._seat.resume_state or 0
        if not size or not Draft.was_published(self._path):
            self._draft = Draft(self._path, size)

    @property
    def _file(self) -> BinaryIO:
        if self._draft is None:
            raise AccessError("the unfinished file is gone; pass --fresh to start over")
        return self._draft.file

    @file_errors()
    def checkpoint(self) -> int:
        return self._draft.sync() if self._draft else int(self._seat.resume_state)

    @file_errors()
    def finish(self) -> None:
        supervisor = self._seat.supervisor
        if self._draft and not supervisor.will_resume:
            self._complete(self._draft)
            supervisor.when_complete(partial(self._draft.publish, overwrite=self._overwrite))

    def _complete(self, draft: Draft) -> None:
        """Write what follows the last row."""

    def close(self) -> None:
        if self._draft:
            self._draft.close()
