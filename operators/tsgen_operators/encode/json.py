"""Rows as compact JSON objects."""

from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.pattern import Part, Pattern, PerRow
from tsgen_operators.encode.pieces import Piece, replaced_all
from tsgen_operators.encode.style import Style
from tsgen_operators.layout import TABLE_FIELD, Layout

JSON_ESCAPES = {
    b"\\": b"\\\\",
    b'"': b'\\"',
    **{bytes([byte]): b"\\u%04x" % byte for byte in range(32)},
    b"\n": b"\\n",
    b"\r": b"\\r",
    b"\t": b"\\t",
}
JSON = Style(null=b"null", quote=b'"', escapes=JSON_ESCAPES, point_zero=True, raw_json=True)


def json_records(layout: Layout, table_key: str = TABLE_FIELD, end: bytes = b"") -> Pattern:
    """Table name (unless `table_key` is empty), timestamp, columns, tags; then `end`."""
    parts: list[Part] = [b"{"]
    if table_key:
        parts += [JSON.constant(table_key) + b":", JSON.table_name(), b","]
    parts += [JSON.constant(layout.timestamp) + b":", JSON.timestamp()]
    for index, column in enumerate(layout.columns):
        key = b"," + JSON.constant(column.name) + b":"
        omissible = _omissible(key, layout, index)
        parts += [omissible] if column.omissible else [key, JSON.column(layout, index)]
    for index, tag in enumerate(layout.tags):
        parts += [b"," + JSON.constant(tag.name) + b":", JSON.tag(layout, index)]
    return Pattern([*parts, b"}" + end])


def _omissible(key: bytes, layout: Layout, index: int) -> PerRow:
    value = JSON.column(layout, index)

    def pieces(chunk: Chunk) -> list[Piece]:
        member = [key, *value.pieces(chunk)]
        omitted = chunk.omitted(index)
        return member if omitted is None else replaced_all(member, omitted)

    return PerRow(pieces, index)
