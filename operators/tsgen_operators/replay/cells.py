"""Turns a file's cells into values of a column's type."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import (
    Bools,
    from_numpy,
    lengths_of,
    null_mask,
    with_nulls,
)
from tsgen_operators.column_types import ColumnType
from tsgen_operators.replay.numerals import (
    NUMBER,
    cast_plain,
    plain_numbers,
    read_exactly,
    read_numbers,
)
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.texts import (
    among,
    as_text,
    matches,
    without_null_words,
)

TRUE, FALSE = ("true", "t", "1", "yes", "y", "on"), ("false", "f", "0", "no", "n", "off")


@dataclass(frozen=True)
class Converted:
    values: pa.Array
    """Null where a cell is bad."""
    bad: Bools | None = None
    why: Callable[[int], str] = str
    """What is wrong with a bad row's cell."""
    truncated: Bools | None = None


def convert(cells: pa.Array, kind: ColumnType, dialect: Dialect) -> Converted:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if kind.kind in ("text", "bytes"):
        return _text(cells, kind, dialect)
    if cells.type == kind.arrow and not dialect.null_values:
        return Converted(cells)
    is_text = cells.type == pa.string()
    may_be_plain = dialect.decimal_mark != "," and not dialect.null_values
    if may_be_plain and (is_text or kind.kind in ("integer", "float")):
        filled = with_nulls(cells, lengths_of(cells) == 0) if is_text else cells
        if (values := cast_plain(filled, kind)) is not None:
            return Converted(values)
    typed = as_text(cells, dialect)
    texts = without_null_words(pc.utf8_trim_whitespace(typed))
    if kind.kind == "bool":
        true, false = (among(pc.ascii_lower(texts), words) for words in (TRUE, FALSE))
        values, truncated = with_nulls(from_numpy(true), ~true & ~false), None
    else:
        texts = plain_numbers(texts, dialect.decimal_mark)
        values, truncated = read_numbers(texts, kind)

    def why(row: int) -> str:
        return _complaint(typed[row].as_py(), texts[row].as_py(), kind)

    return Converted(values, null_mask(values) & ~null_mask(texts), why, truncated)


def _text(cells: pa.Array, kind: ColumnType, dialect: Dialect) -> Converted:
    is_binary = cells.type in (pa.binary(), pa.large_binary())
    texts = (
        cells.cast(pa.binary()) if kind.kind == "bytes" and is_binary else as_text(cells, dialect)
    )
    if kind.name in ("json", "geometry"):
        texts = with_nulls(texts, lengths_of(texts) == 0)
    if kind.name == "json":
        values = read_exactly(texts, kind)[0]
    else:
        values = with_nulls(texts.cast(kind.arrow), kind.overlong(texts))

    def why(row: int) -> str:
        text = texts[row].as_py()
        if kind.name == "json":
            return _complaint(text, text, kind)
        return f"{text[:60]!r} is too long for {kind}; raise its length"

    bad = null_mask(values) & ~null_mask(texts) if values.null_count > texts.null_count else None
    return Converted(values, bad, why)


def _complaint(typed: str, plain: str, kind: ColumnType) -> str:
    if kind.kind in ("integer", "float", "decimal") and not matches(pa.array([plain]), NUMBER)[0]:
        if matches(pa.array([typed]), r"^[-+]?[\d.,]*\d[\d.,]*$")[0]:
            return f"{typed[:60]!r} has an unclear decimal mark; set `decimal_mark` to '.' or ','"
        return f"{typed[:60]!r} is not a number; if it stands for none, add it to `null_values`"
    try:
        kind.read(plain)
    except ValueError as error:
        return str(error)
    return f"{typed[:60]!r} does not fit {kind}"
