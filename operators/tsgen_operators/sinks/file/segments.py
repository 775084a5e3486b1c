"""A Parquet file that can be cut back to a checkpoint, and carried on from there.

    PAR1 | row groups | footer | row groups | footer | ... | footer of all

Each checkpoint ends a *segment* with a footer for its own row groups. Readers go by the offsets
in the last footer, and so pass over the others.
"""

import io
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tsgen_operators.layout import Layout

_MAGIC = b"PAR1"
_BUFFERED_BATCHES = 2000
_LARGEST_DICTIONARY = 100_000
_SKIPPED_AT_ONCE = 1 << 24


class _Tail(io.RawIOBase):
    """Passes on what comes after the first `skip` bytes. pyarrow writes only whole files."""

    def __init__(self, file: BinaryIO, skip: int) -> None:
        self.skip = skip
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: "pa.Buffer") -> int:
        skipped = min(self.skip, len(data))
        self.skip -= skipped
        self._file.write(memoryview(data)[skipped:])
        return len(data)


class Segment:
    """Gathers batches into row groups of about `group_bytes`, from the file's present end on."""

    def __init__(self, file: BinaryIO, start: int, layout: Layout, group_bytes: int) -> None:
        self._layout = layout
        self._group_bytes = group_bytes
        self._batches: list[pa.RecordBatch] = []
        self._size = 0
        texts = [column.name for column in layout.columns if column.type.kind == "text"]
        tail = _Tail(file, start)
        self._stream = pa.PythonFile(tail, "w")
        # Without Arrow's own schema, readers get names and tags as plain columns.
        self._writer = pq.ParquetWriter(
            self._stream,
            layout.schema,
            store_schema=False,
            use_dictionary=[layout.schema.names[0], *texts, *(tag.name for tag in layout.tags)],
            write_batch_size=1 << 14,
        )
        # The writer takes its offsets from the stream, which is now moved up to `start`.
        filler = pa.allocate_buffer(min(tail.skip, _SKIPPED_AT_ONCE))
        while tail.skip:
            self._stream.write(filler[: tail.skip])

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(_writable(batch))
        self._size += self._layout.data_bytes(batch)
        if self._size >= self._group_bytes or len(self._batches) >= _BUFFERED_BATCHES:
            self._write_group()

    def _write_group(self) -> None:
        batches, self._batches, self._size = self._batches, [], 0
        if batches:
            self._writer.write_table(pa.Table.from_batches(batches))

    def end(self) -> None:
        with self._writer:
            self._write_group()


def _writable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Parquet takes no null within a dictionary, and writes all of one in every row group."""
    for index, column in enumerate(batch.columns):
        known = column.dictionary if isinstance(column, pa.DictionaryArray) else None
        if known is not None and (known.null_count or len(known) > _LARGEST_DICTIONARY):
            encoded = column.dictionary_decode().dictionary_encode()
            batch = batch.set_column(index, batch.schema.field(index), encoded)
    return batch


def footer_of_all(path: str) -> bytes:
    """What makes one file of the segments at `path`, none of which may be empty."""
    footers: list[pq.FileMetaData] = []
    with pa.OSFile(path) as file:
        end = file.size()
        while end > len(_MAGIC):
            length = int.from_bytes(file.read_at(4, end - 8), "little") + 8
            footers.append(pq.read_metadata(pa.BufferReader(file.read_at(length, end - length))))
            first = footers[-1].row_group(0).column(0)
            end = first.dictionary_page_offset or first.data_page_offset
    merged = footers.pop()
    for footer in reversed(footers):
        merged.append_row_groups(footer)
    sink = pa.BufferOutputStream()
    merged.write_metadata_file(sink)
    return bytes(sink.getvalue()[len(_MAGIC) :])
