"""Parquet files."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tsgen_operators.chunk import Chunk
from tsgen_operators.errors import AccessError
from tsgen_operators.layout import Layout
from tsgen_operators.sinks.file.destination import Destination
from tsgen_operators.sinks.file.draft import Draft, file_errors
from tsgen_operators.sinks.null import RowsRequest
from tsgen_operators.sinks.target import Seat, Target, Writer

_BUFFERED_BYTES_OF_ALL_WRITERS = 24 << 20
_BUFFERED_BATCHES = 2000
_LARGEST_DICTIONARY = 100_000


@dataclass(frozen=True)
class ParquetFiles(Target[RowsRequest]):
    """Parquet cannot be appended to. With recovery, rows therefore go to an Arrow spool, which
    is converted at the end; every row is written exactly once.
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
        spools = seat.supervisor.resumable and self.destination.path
        return _SpoolingWriter(self, seat) if spools else _DirectWriter(self, seat)

    def preview(self, request: RowsRequest) -> Iterable[bytes]:
        return request.as_json()


class _ParquetFile:
    """Gathers batches into row groups."""

    def __init__(self, target: ParquetFiles, seat: Seat) -> None:
        self.draft = Draft(target.destination.file_of(seat.index))
        self._layout = layout = target.layout
        self._room = _BUFFERED_BYTES_OF_ALL_WRITERS // seat.count
        self._batches: list[pa.RecordBatch] = []
        self._size = 0
        texts = [column.name for column in layout.columns if column.type.kind == "text"]
        # Without Arrow's own schema, readers get names and tags as plain columns.
        self._writer = pq.ParquetWriter(
            self.draft.file,
            layout.schema,
            store_schema=False,
            use_dictionary=[layout.schema.names[0], *texts, *(tag.name for tag in layout.tags)],
            write_batch_size=1 << 14,
        )

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._size += self._layout.data_bytes(batch)
        if self._size >= self._room or len(self._batches) >= _BUFFERED_BATCHES:
            self._write_group()

    def _write_group(self) -> None:
        batches, self._batches, self._size = self._batches, [], 0
        if batches:
            self._writer.write_table(pa.Table.from_batches(batches))

    def end(self) -> None:
        self._write_group()
        self._writer.close()
        self.draft.file.flush()

    def abandon(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._writer.close()
        self.draft.discard()
        self.draft.close()


def _writable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Parquet takes no null within a dictionary, and writes all of one in every row group."""
    for index, column in enumerate(batch.columns):
        known = column.dictionary if isinstance(column, pa.DictionaryArray) else None
        if known is not None and (known.null_count or len(known) > _LARGEST_DICTIONARY):
            encoded = column.dictionary_decode().dictionary_encode()
            batch = batch.set_column(index, batch.schema.field(index), encoded)
    return batch


class _DirectWriter(Writer[RowsRequest]):
    def __init__(self, target: ParquetFiles, seat: Seat) -> None:
        self._target = target
        self._seat = seat
        self._file: _ParquetFile | None = None
        self._damaged = False

    @file_errors()
    def open(self) -> None:
        self._file = _ParquetFile(self._target, self._seat)

    @file_errors()
    def send(self, request: RowsRequest) -> None:
        assert self._file
        self._damaged = True
        self._file.add(_writable(request.chunk.batch))
        self._damaged = False

    @file_errors()
    def finish(self) -> None:
        assert self._file
        self._damaged = True
        self._file.end()
        self._damaged = False
        overwrite = self._target.destination.overwrite
        self._seat.supervisor.when_complete(partial(self._file.draft.publish, overwrite=overwrite))

    def close(self) -> None:
        """After another part of the step has failed, the rows so far stay in a readable draft."""
        file, self._file = self._file, None
        if file is None:
            return
        with contextlib.suppress(OSError):
            if not self._damaged:
                file.end()
                file.draft.close()
                return
        # Without its footer none of it can be read, so none of it was delivered.
        file.abandon()
        for count in ("rows_delivered", "messages", "bytes"):
            self._seat.tally.counts[count] = 0


class _SpoolingWriter(Writer[RowsRequest]):
    """The spool is a series of Arrow streams, one for each checkpoint."""

    def __init__(self, target: ParquetFiles, seat: Seat) -> None:
        self._target = target
        self._seat = seat
        self._path = target.destination.file_of(seat.index)
        self._spool: Draft | None = None
        self._stream: pa.ipc.RecordBatchStreamWriter | None = None

    @file_errors()
    def open(self) -> None:
        size = self._seat.resume_state or 0
        if not size or not Draft.was_published(self._path, ".spool"):
            self._spool = Draft(self._path, ".spool", size)

    @file_errors()
    def send(self, request: RowsRequest) -> None:
        if self._spool is None:
            raise AccessError("the unfinished file is gone; pass --fresh to start over")
        if self._stream is None:
            self._stream = pa.ipc.new_stream(self._spool.file, self._target.layout.schema)
        self._stream.write_batch(request.chunk.batch)

    @file_errors()
    def checkpoint(self) -> int:
        if self._stream:
            self._stream.close()
            self._stream = None
        return self._spool.sync() if self._spool else int(self._seat.resume_state)

    @file_errors()
    def finish(self) -> None:
        if self._spool and not self._seat.supervisor.will_resume:
            self._seat.supervisor.when_complete(
                partial(self._convert, self._spool, self.checkpoint())
            )

    @file_errors()
    def _convert(self, spool: Draft, size: int) -> None:
        self._seat.supervisor.begin_finishing()
        file = _ParquetFile(self._target, self._seat)
        try:
            with pa.OSFile(str(spool.path)) as streams:
                while streams.tell() < size:
                    for batch in pa.ipc.open_stream(streams):
                        file.add(_writable(batch))
            file.end()
            file.draft.sync()
            # A run killed just after this line has left its file there for the next one.
            overwrite = self._target.destination.overwrite or self._seat.resume_state == size
            file.draft.publish(overwrite=overwrite)
        finally:
            file.abandon()
        spool.discard()

    def close(self) -> None:
        if self._spool:
            self._spool.close()
