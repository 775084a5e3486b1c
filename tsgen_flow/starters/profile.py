"""Finds the narrowest usual type that holds every value of a column."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import lengths_of
from tsgen_operators.column_types import ColumnType
from tsgen_operators.replay.cells import convert
from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.texts import as_text, matches, without_null_words

_CANDIDATES = ("int", "bigint", "bigint unsigned", "double", "bool")
_SHORTEST_STRING = 16
# Codes such as 007 or +4930123456 would change if they were read as numbers.
_CODE = r"^(0\d+|\+\d{7,})$"
# From 2**53 on, a double has gaps between whole numbers.
_LONG_INTEGER = r"^[-+]?\d{16,}$"


@dataclass
class Profile:
    """Takes in a column, a block at a time."""

    fitting: list[str] = field(default_factory=lambda: list(_CANDIDATES))
    declared: ColumnType | None = None
    """The type of a Parquet column that is not text."""
    longest: int = 0
    has_values: bool = False
    has_blanks: bool = False
    mostly_numbers: bool = False
    not_a_number: str | None = None
    """The first cell that no number type holds."""

    def add(self, cells: pa.Array, dialect: Dialect, *, declared: bool) -> None:
        if declared and not _is_text(cells.type):
            self.declared = ColumnType.from_arrow(cells.type, _SHORTEST_STRING)
        if self.declared and self.declared.kind == "bytes":
            texts = cells.cast(pa.binary())
        else:
            texts = as_text(pc.unique(cells), dialect)
        self.longest = max(self.longest, int(lengths_of(texts).max(initial=0)))
        self.has_blanks |= bool(texts.null_count) or not lengths_of(texts).all()
        if not self.declared and self.fitting:
            self._narrow(without_null_words(texts).drop_null(), replace(dialect, trim=False))

    def _narrow(self, texts: pa.Array, dialect: Dialect) -> None:
        if not len(texts):
            return
        self.has_values = True
        doubles = convert(texts, ColumnType("double"), dialect)
        self.mostly_numbers |= bool(matches(texts, r"^[-+]?[\d.,]+$").mean() >= 0.5)
        if doubles.values.null_count and not self.not_a_number:
            self.not_a_number = texts.filter(doubles.values.is_null())[0].as_py()
        if matches(texts, _CODE).any():
            self.fitting = []
        self.fitting = [name for name in self.fitting if _holds(name, texts, dialect)]

    @property
    def type(self) -> ColumnType:
        length = max(_SHORTEST_STRING, -(-self.longest // _SHORTEST_STRING) * _SHORTEST_STRING)
        if self.declared:
            return (
                replace(self.declared, length=length)
                if self.declared.kind == "bytes"
                else self.declared
            )
        if self.has_values and self.fitting:
            return ColumnType(self.fitting[0])
        return ColumnType("varchar", length)


def _is_text(kind: pa.DataType) -> bool:
    """Whether its values are profiled as the text that they cast to."""
    if pa.types.is_dictionary(kind):
        return _is_text(kind.value_type)
    others = (pa.types.is_date, pa.types.is_time, pa.types.is_duration)
    texts = (pa.string(), pa.large_string(), pa.string_view(), pa.null(), pa.float16())
    return kind in texts or any(is_one(kind) for is_one in others)


def _holds(name: str, texts: pa.Array, dialect: Dialect) -> bool:
    kind = ColumnType(name)
    if kind.kind == "bool":
        return bool(matches(texts, "(?i)^(true|false)$").all())
    if kind.kind == "float" and matches(texts, _LONG_INTEGER).any():
        return False
    fraction = r",\d*$|[eE]" if dialect.decimal_mark == "," else r"\.|[eE]"
    if kind.kind == "integer" and matches(texts, fraction).any():
        return False
    converted = convert(texts, kind, dialect)
    truncated = converted.truncated is not None and np.any(converted.truncated)
    return not converted.values.null_count and not truncated
