"""Reads numbers as people and programs write them."""

from collections.abc import Callable, Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    Bools,
    from_numpy,
    lengths_of,
    null_mask,
    to_numpy,
    with_nulls,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.texts import (
    as_text,
    has_any,
    matches,
    try_cast,
)

NUMBER = r"(?i)^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"

_SPACES = " '’\u00a0\u202f"  # noqa: RUF001
# A double holds every number of this many digits.
_EXACT_DIGITS = 15
_SAMPLE = 2000


def _grouped(separators: str, mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+(\{mark}\d*)?$"


def find_decimal_mark(columns: Iterable[pa.Array], dialect: Dialect) -> str | None:
    """The mark that the first cells prove, if they prove just one. 1,234 proves nothing."""
    proven: set[str] = set()
    for cells in columns:
        texts = as_text(cells[:_SAMPLE], dialect)
        for mark, other in (".,", ",."):
            if mark in proven or not has_any(texts, mark.encode()):
                continue
            fraction = matches(texts, rf"^[-+]?[\d{other}{_SPACES}]*\{mark}\d+([eE][-+]?\d+)?$")
            if (fraction & ~matches(texts, _grouped(mark, other))).any():
                proven.add(mark)
    return proven.pop() if len(proven) == 1 else None


def plain_numbers(texts: pa.Array, mark: str | None) -> pa.Array:
    """Numbers with a decimal point and no grouping. What is no number stays unreadable."""

    def where(rows: Bools, changed: Callable[[], pa.Array]) -> pa.Array:
        return pc.if_else(from_numpy(rows), changed(), texts) if rows.any() else texts

    if has_any(texts, b"\xe2+"):
        texts = pc.replace_substring_regex(pc.replace_substring(texts, "\u2212", "-"), r"^\+\b", "")
    grouping = {".": ",", ",": ".", None: ""}[mark] + _SPACES
    if has_any(texts, grouping.encode()):
        rows = matches(texts, _grouped(grouping, mark or "."))
        texts = where(rows, lambda: pc.replace_substring_regex(texts, f"[{grouping}]", ""))
    if mark == ",":
        # A point that is left over must not pass for the decimal mark.
        return pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
    if mark is None and has_any(texts, b","):
        rows = ~matches(texts, _grouped(",", "."))
        return where(rows, lambda: pc.replace_substring(texts, ",", "."))
    return texts


def cast_plain(cells: pa.Array, kind: ColumnType) -> pa.Array | None:
    """None unless every cell is a finite value, written as Arrow would write it."""
    if cells.type == pa.string() and _misleads_arrow(cells, kind.kind):
        return None
    values = try_cast(cells, kind.arrow)
    if values is not None and kind.kind == "float":
        finite = np.isfinite(to_numpy(values))
        return values if finite.all() or (finite | null_mask(values)).all() else None
    return values


def _misleads_arrow(texts: pa.Array, kind: str) -> bool:
    """It reads 0xFFFFFFFF as -1, and crashes on a decimal that it must shift by over 38 digits."""
    if kind == "integer":
        return has_any(texts, b"xX")
    if kind != "decimal":
        return False
    if has_any(texts, b"eE") and matches(texts, r"(?i)e([^-]|-\d{3}|-[2-9]\d)|.{20}e").any():
        return True
    return bool(lengths_of(texts).max(initial=0) > 38)


def read_numbers(texts: pa.Array, kind: ColumnType) -> tuple[pa.Array, Bools | None]:
    """The values, null for what is bad, and which of them lost a fraction."""
    if (values := cast_plain(texts, kind)) is not None:
        return values, None
    if kind.kind == "float":
        infinite = matches(texts, r"(?i)^-?inf(inity)?$")
        values = with_nulls(texts, ~matches(texts, NUMBER) & ~infinite).cast(kind.arrow)
        return with_nulls(values, ~np.isfinite(to_numpy(values)) & ~infinite), None
    doubles = try_cast(texts, pa.float64())
    if doubles is None:
        texts = with_nulls(texts, ~matches(texts, NUMBER))
        doubles = texts.cast(pa.float64())
    missing = null_mask(doubles)
    numbers = np.where(missing, 0, to_numpy(doubles))
    digits = np.where(missing, 0, lengths_of(texts)).max(initial=0)
    small = np.abs(numbers).max(initial=0) < 10**_EXACT_DIGITS
    if kind.kind == "decimal" or digits > _EXACT_DIGITS or not small:
        return (small and _cut_off(texts, kind)) or read_exactly(texts, kind)
    whole = np.trunc(numbers)
    missing = missing | (whole < kind.limits[0]) | (whole > kind.limits[1])
    values = from_numpy(np.where(missing, 0, whole).astype(kind.dtype))
    return with_nulls(values, missing), whole != numbers


def _cut_off(texts: pa.Array, kind: ColumnType) -> tuple[pa.Array, Bools] | None:
    """By way of a decimal with a long fraction. None if a value does not fit that, or `kind`."""
    if (exact := cast_plain(texts, ColumnType("decimal", 38, 38 - _EXACT_DIGITS))) is None:
        return None
    scale = min(kind.scale, exact.type.scale)
    cut = exact.cast(pa.decimal128(_EXACT_DIGITS + scale, scale), safe=False)
    if (values := try_cast(cut, kind.arrow)) is None:
        return None
    return values, to_numpy(pc.not_equal(cut, exact)) & ~null_mask(exact)


def read_exactly(texts: pa.Array, kind: ColumnType) -> tuple[pa.Array, Bools]:
    """For what neither Arrow's cast nor a double gets right: each distinct text on its own."""
    distinct = pc.unique(texts)
    values, truncated = [], []
    for text in distinct.to_pylist():
        try:
            value = None if text is None else kind.read(text)
        except ValueError:
            value = None
        values.append(value)
        truncated.append(isinstance(value, int | Decimal) and value != Decimal(text))
    rows = pc.index_in(texts, distinct)
    return pa.array(values, kind.arrow).take(rows), np.array(truncated, np.bool_)[to_numpy(rows)]
