"""How a text format writes single values, and the pattern parts that follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from tsgen_operators.arrays import null_mask
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode import text
from tsgen_operators.encode.numbers import Number
from tsgen_operators.encode.pattern import Part, PerRow, PerTable
from tsgen_operators.encode.pieces import Piece, join, replaced_all
from tsgen_operators.layout import Layout

NAME_TYPE = ColumnType("varchar", 192)


@dataclass(frozen=True)
class Style:
    null: bytes | None = b""
    """The text of a missing value. None leaves it null."""
    quote: bytes = b""
    escapes: Mapping[bytes, bytes] = field(default_factory=dict)
    point_zero: bool = False
    """Whether a whole float is written `3.0`."""
    bytes_prefix: bytes = b""
    """What stands before the hexadecimal digits of a varbinary, inside the quotes."""
    raw_json: bool = False
    """Whether a json value is written as it is, rather than as a string."""

    def pieces(self, values: pa.Array, kind: ColumnType) -> list[Piece]:
        if text.is_number(values.type):
            return [text.number_piece(values, self.null, point_zero=self.point_zero)]
        texts = text.plain(values)
        pieces: list[Piece] = [texts]
        if kind.kind == "bytes":
            pieces = [self.quote + self.bytes_prefix, texts, self.quote]
        elif kind.kind == "text" and not (self.raw_json and kind.name == "json"):
            pieces = [self.quote, text.escape(texts, self.escapes), self.quote]
        if texts.null_count and self.null is not None:
            return replaced_all(pieces, null_mask(texts), self.null)
        return pieces

    def render(self, values: pa.Array, kind: ColumnType) -> pa.Array:
        return join(self.pieces(values, kind), len(values))

    def constant(self, value: str) -> bytes:
        data = value.encode()
        for byte, replacement in self.escapes.items():
            data = data.replace(byte, replacement)
        return self.quote + data + self.quote

    def table_name(self) -> Part:
        return PerTable(lambda tables: self.pieces(tables.names, NAME_TYPE))

    def timestamp(self) -> Part:
        return Number(1, self.null)

    def column(self, layout: Layout, index: int) -> Number | PerRow:
        kind = layout.columns[index].type
        if text.is_number(kind.arrow):
            return Number(2 + index, self.null, self.point_zero, kind.arrow)
        return PerRow(lambda chunk: self.pieces(chunk.column(index), kind), index)

    def tag(self, layout: Layout, index: int) -> Part:
        return PerTable(lambda tables: self.pieces(tables.tags[index], layout.tags[index].type))

    def values(self, layout: Layout) -> list[Part]:
        """The timestamp, then the columns."""
        columns = (self.column(layout, index) for index in range(len(layout.columns)))
        return [self.timestamp(), *columns]

    def tags(self, layout: Layout) -> list[Part]:
        return [self.tag(layout, index) for index in range(len(layout.tags))]


def separated(parts: list[Part], separator: bytes = b",") -> list[Part]:
    return [piece for part in parts for piece in (separator, part)][1:]
