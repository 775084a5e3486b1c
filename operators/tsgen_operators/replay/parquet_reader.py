"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import partial

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.reader import BLOCK_SIZE, Block, Reader

_CELLS_PER_BLOCK = 1 << 18
_FEWEST_ROWS = 1024


class ParquetReader(Reader):
    def __init__(self, file: InputFile) -> None:
        self.file = file
        with file.seekable() as source:
            self.header = pq.ParquetFile(source).schema_arrow.names

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names = {index: self.header[index] for index in columns}
        rows, done = max(_CELLS_PER_BLOCK // max(len(names), 4), _FEWEST_ROWS), 0
        with self.file.seekable() as source:
            # Buffered, so that a large row group is not held whole.
            buffer_size = max(BLOCK_SIZE // max(len(names), 1), 1 << 16)
            parquet = pq.ParquetFile(source, buffer_size=buffer_size, pre_buffer=False)
            for batch in parquet.iter_batches(
                rows, columns=list(names.values()), use_threads=False
            ):
                cells = {index: _flat(batch.column(name)) for index, name in names.items()}
                yield Block(cells, len(batch), partial(self._place, done))
                done += len(batch)

    def _place(self, first: int, row: int) -> str:
        return f"{self.file}, row {first + row + 1}"


def _flat(cells: pa.Array) -> pa.Array:
    """Lists and structs as JSON text, which Arrow cannot write."""
    if not pa.types.is_nested(cells.type):
        return cells
    texts = [None if cell is None else orjson.dumps(cell, str) for cell in cells.to_pylist()]
    return pa.array(texts, pa.string())
