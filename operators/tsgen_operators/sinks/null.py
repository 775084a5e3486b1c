"""Counts rows and discards them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.json import json_records
from tsgen_operators.encode.splitting import departure_spans
from tsgen_operators.sinks.target import Request, Seat, Target, Writer


@dataclass(kw_only=True)
class RowsRequest(Request):
    """Rows that need no encoding. Their size is that of the timestamps and columns in Arrow."""

    chunk: Chunk

    @classmethod
    def all_of(cls, chunk: Chunk) -> Iterator["RowsRequest"]:
        for start, stop in departure_spans(chunk):
            part = chunk if stop - start == len(chunk) else chunk.slice(start, stop)
            size = part.layout.data_bytes(part.batch)
            yield cls(rows=len(part), messages=len(part.cuts), size=size, chunk=part)

    def as_json(self) -> Iterable[bytes]:
        return (record.as_py() for record in json_records(self.chunk.layout).render(self.chunk))


class NullTarget(Target[RowsRequest]):
    @property
    def encodes_text(self) -> bool:
        return False

    def __str__(self) -> str:
        return "null"

    def encode(self, chunk: Chunk) -> Iterable[RowsRequest]:
        return RowsRequest.all_of(chunk)

    def writer(self, seat: Seat) -> Writer[RowsRequest]:
        return _Discarder()

    def preview(self, request: RowsRequest) -> Iterable[bytes]:
        return request.as_json()


class _Discarder(Writer[RowsRequest]):
    def open(self) -> None:
        pass

    def send(self, request: RowsRequest) -> None:
        pass

    def close(self) -> None:
        pass
