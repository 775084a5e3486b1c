"""Parquet files."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tsgen_operators.chunk import Chunk
from tsgen_operators.errors import AccessError
from tsgen_operators.layout import Layout
from tsgen_operators.sinks.file.destination import Destination
from tsgen_operators.sinks.file.draft import Draft, file_errors
from tsgen_operators.sinks.file.segments import Segment, footer_of_all
from tsgen_operators.sinks.file.writer import DraftWriter
from tsgen_operators.sinks.null import RowsRequest
from tsgen_operators.sinks.target import Seat, Target, Writer

_BUFFERED_BYTES_OF_ALL_WRITERS = 24 << 20


@dataclass(frozen=True)
class ParquetFiles(Target[RowsRequest]):
    """With recovery, every row is written exactly once: a resumed file is first cut back to
    its size at the checkpoint.
    """

    destination: Destination
    layout: Layout

    def __str__(self) -> str:
        return str(self.destination)

    def writer_count(self, wanted: int) -> int:
        return wanted if self.destination.part_suffix else 1

    def encode(self, chunk: Chunk) -> Iterable[RowsRequest]:
        return RowsRequest.all_of(chunk)

    def writer(self, seat: Seat) -> Writer[RowsRequest]:
        return _ParquetWriter(self, seat)

    def preview(self, request: RowsRequest) -> Iterable[bytes]:
        return request.as_json()


class _ParquetWriter(DraftWriter[RowsRequest]):
    def __init__(self, target: ParquetFiles, seat: Seat) -> None:
        super().__init__(target.destination, seat)
        self._layout = target.layout
        self._segment: Segment | None = None
        self._size: int = seat.resume_state or 0
        self._damaged = False

    def _open_segment(self) -> Segment:
        room = _BUFFERED_BYTES_OF_ALL_WRITERS // self._seat.count
        self._segment = self._segment or Segment(self._file, self._size, self._layout, room)
        return self._segment

    def _end_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            with self._writing():
                segment.end()
                self._file.flush()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self._damaged = True
        with file_errors():
            yield
        self._damaged = False

    def send(self, request: RowsRequest) -> None:
        with self._writing():
            self._open_segment().add(request.chunk.batch)

    def checkpoint(self) -> int:
        if self._draft and self._draft.path:
            self._end_segment()
            self._size = super().checkpoint()
        return self._size

    def _complete(self, draft: Draft) -> None:
        if not self._size:
            self._open_segment()
        self._end_segment()
        if self._size:
            draft.file.write(footer_of_all(str(draft.path)))
            draft.sync()

    def close(self) -> None:
        """After another part of the step has failed, the rows so far stay in a readable draft."""
        was_damaged = self._damaged
        with contextlib.suppress(AccessError, ValueError):
            self._end_segment()
        if self._draft and (was_damaged or self._damaged) and not self._seat.supervisor.resumable:
            # Without its footer none of it can be read, so none of it was delivered.
            self._draft.discard()
            for count in ("rows_delivered", "messages", "bytes"):
                self._seat.tally.counts[count] = 0
        super().close()
