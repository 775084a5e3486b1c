"""Files of lines: CSV, JSON Lines, line protocol or a template."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from tsgen_operators.arrays import data_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.messages import Lines, with_overrides
from tsgen_operators.encode.splitting import departure_spans
from tsgen_operators.sinks.file.destination import Destination
from tsgen_operators.sinks.file.draft import file_errors
from tsgen_operators.sinks.file.writer import DraftWriter
from tsgen_operators.sinks.target import Request, Seat, Target, Writer

CODECS = {".gz": "gzip", ".zst": "zstd"}


@dataclass(kw_only=True)
class LinesRequest(Request):
    lines: pa.Array


@dataclass(frozen=True)
class TextFiles(Target[LinesRequest]):
    """Each of `records`' lines must end in a line break.

    With recovery, every row is written exactly once: a resumed file is first cut back to
    its size at the checkpoint.
    """

    destination: Destination
    records: Lines
    header: bytes = b""

    def __str__(self) -> str:
        return str(self.destination)

    def writer_count(self, wanted: int) -> int:
        return wanted if self.destination.part_suffix else 1

    def encode(self, chunk: Chunk) -> Iterable[LinesRequest]:
        chunk, lines = self.records.lines(chunk)
        lines = with_overrides(chunk, lines, b"\n")
        for part in (lines[start:stop] for start, stop in departure_spans(chunk)):
            size = len(data_of(part))
            yield LinesRequest(rows=len(part), messages=len(part), size=size, lines=part)

    def writer(self, seat: Seat) -> Writer[LinesRequest]:
        return _TextWriter(self, seat)

    def preview(self, request: LinesRequest) -> Iterable[bytes]:
        return (line.as_py()[:-1] for line in request.lines)


class _TextWriter(DraftWriter[LinesRequest]):
    def __init__(self, target: TextFiles, seat: Seat) -> None:
        super().__init__(target.destination, seat)
        self._header = target.header
        codec = CODECS.get(self._path.suffix) if self._path else None
        self._codec = codec and pa.Codec(codec, compression_level=1)

    def open(self) -> None:
        super().open()
        if not self._seat.resume_state:
            self._write(self._header)

    def send(self, request: LinesRequest) -> None:
        self._write(data_of(request.lines))

    @file_errors()
    def _write(self, data: bytes | memoryview) -> None:
        # Compressed frames may follow one another, so a file can be cut back between them.
        self._file.write(self._codec.compress(data) if self._codec else data)
        self._file.flush()
