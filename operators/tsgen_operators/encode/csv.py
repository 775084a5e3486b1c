"""Rows as CSV: `table`, the timestamp, the columns, the tags."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import data_of, offsets_of
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.pieces import Piece
from tsgen_operators.encode.style import NAME_TYPE, Style, separated
from tsgen_operators.layout import Layout

_FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@\t\r"))
_FORMULA = r"(?s)^[=+\-@\t\r]."
_NUMBER = r"^[+-][0-9.,]+([eE][+-]?[0-9]+)?$"


@dataclass(frozen=True)
class _SpreadsheetSafe(Style):
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""

    def pieces(self, values: pa.Array, kind: ColumnType) -> list[Piece]:
        if kind.kind == "text" and len(data := np.frombuffer(data_of(values), np.uint8)):
            starts = offsets_of(values)[:-1] - offsets_of(values)[0]
            if _FORMULA_STARTS[data.take(starts, mode="clip")].any():
                matches = (pc.match_substring_regex(values, each) for each in (_FORMULA, _NUMBER))
                guarded = pc.binary_replace_slice(values, 0, 0, "'")
                values = pc.if_else(pc.and_not(*matches), guarded, values)
        return super().pieces(values, kind)


def _style(escape_formulas: bool) -> Style:
    # Text is always quoted, which tells an empty string from a null.
    style = _SpreadsheetSafe if escape_formulas else Style
    return style(null=b"", quote=b'"', escapes={b'"': b'""'}, point_zero=True)


def csv_header(layout: Layout, *, escape_formulas: bool = True) -> bytes:
    names = layout.schema.names
    quoted = _style(escape_formulas).render(pa.array(names), NAME_TYPE).to_pylist()
    pairs = zip(names, quoted, strict=True)
    return b",".join(name.encode() if name.isidentifier() else cell for name, cell in pairs) + b"\n"


def csv_records(layout: Layout, *, escape_formulas: bool = True) -> Pattern:
    style = _style(escape_formulas)
    cells = [style.table_name(), *style.values(layout), *style.tags(layout)]
    return Pattern([*separated(cells), b"\n"])
