"""Reads a file's cells as text, and searches them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    AnyArray,
    Bools,
    data_of,
    null_mask,
    offsets_of,
    to_numpy,
    with_nulls,
)
from tsgen_operators.errors import DataError
from tsgen_operators.replay.reader import Dialect

NULLS = ("", "null", "na", "n/a", "nan", "none", "#n/a", "\\n")

_PROBE = 8


def matches(texts: pa.Array, pattern: str) -> Bools:
    return to_numpy(pc.match_substring_regex(texts, pattern)) & ~null_mask(texts)


def has_any(texts: pa.Array, characters: bytes) -> bool:
    """Quick, but it may count the bytes that lie under a null."""
    data = bytes(data_of(texts))
    return any(byte in data for byte in characters)


def among(texts: pa.Array, choices: Iterable[str]) -> Bools:
    return to_numpy(pc.is_in(texts, pa.array(choices, pa.string())))


def try_cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        # Arrow goes on after a failure, and slowly.
        cells[:_PROBE].cast(kind)
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def as_text(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Trimmed, without one more pair of quotes, and null for the dialect's `null_values`."""
    texts = try_cast(cells, pa.string())
    if texts is None:
        raise DataError(f"values of type {cells.type} cannot be read as text")
    if dialect.trim and _may_need_trimming(texts):
        texts = pc.utf8_trim_whitespace(texts)
        if any(pc.any(pc.starts_with(texts, quote)).as_py() for quote in "'\""):
            texts = pc.replace_substring_regex(texts, r"""(?s)^(?:'(.*)'|"(.*)")$""", r"\1\2")
    return with_nulls(texts, among(texts, dialect.null_values)) if dialect.null_values else texts


def _may_need_trimming(texts: pa.Array) -> bool:
    def suspect(some: AnyArray) -> bool:
        # Spaces and both quotes come first in ASCII, and as int8 all other spaces are negative.
        return bool(some.min(initial=127) <= ord("'"))

    if not suspect(data := np.frombuffer(data_of(texts), np.int8)):
        return False
    bounds = offsets_of(texts) - offsets_of(texts)[0]
    return suspect(data.take(bounds, mode="clip")) or suspect(data.take(bounds - 1, mode="clip"))


def without_null_words(texts: pa.Array) -> pa.Array:
    return with_nulls(texts, among(pc.ascii_lower(texts), NULLS))
