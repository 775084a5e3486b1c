"""Transcoding and compression of payloads."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import data_of, from_lengths, from_offsets, offsets_of
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.pieces import join
from tsgen_operators.errors import DataError

Encoding = Literal["GBK", "GB18030", "BIG5"]
Compression = Literal["gzip", "lz4", "zstd"]


@dataclass(frozen=True)
class Packing:
    """UTF-8 text is transcoded first, then compressed. None leaves a step out."""

    encoding: Encoding | None = None
    compression: Compression | None = None

    def pack(self, texts: pa.Array, heads: Chunk) -> pa.Array:
        """`heads` has a row for each text, to name it in an error."""
        if self.encoding:
            texts = _transcoded(texts, self.encoding, heads)
        return _compressed(texts, self.compression) if self.compression else texts

    def labels(self) -> list[tuple[str, str]]:
        """What a receiver must know to unpack, as MQTT 5 user properties."""
        pairs = [("compression", self.compression), ("encoding", self.encoding)]
        return [(name, value) for name, value in pairs if value]


def _transcoded(texts: pa.Array, encoding: Encoding, heads: Chunk) -> pa.Array:
    if bytes(data_of(texts)).isascii():
        return texts
    # All texts go through the codec at once, each ended by a NUL. That byte is never part of
    # another character, so the nth NUL going in is the nth coming out.
    ended = join([texts, b"\0"], len(texts))
    source, ends = data_of(ended), offsets_of(ended)[1:]
    try:
        target = str(source, "utf-8").encode(encoding)
    except UnicodeEncodeError as error:
        row = int(np.searchsorted(ends, len(error.object[: error.start].encode()), "right"))
        raise DataError(
            f"{heads.describe_row(row)}: {encoding} has no {error.object[error.start]!r}; "
            "use the encoding GB18030 or UTF-8"
        ) from None
    before, after = (np.flatnonzero(np.frombuffer(b, np.uint8) == 0) for b in (source, target))
    offsets = np.append(0, after[np.searchsorted(before, ends - 1)] + 1)
    return pc.binary_slice(from_offsets(target, offsets), 0, -1)


def _compressed(payloads: pa.Array, compression: Compression) -> pa.Array:
    # Each message must unpack on its own, so this is a library call per message.
    compress = partial(pa.Codec(compression).compress, asbytes=True)
    packed = list(map(compress, payloads.to_pylist()))
    return from_lengths(b"".join(packed), np.fromiter(map(len, packed), np.int32, len(packed)))
