"""Text with `{placeholders}`: topics, keys and custom payloads."""

import difflib
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import from_numpy
from tsgen_operators.chunk import Chunk
from tsgen_operators.encode.json import JSON
from tsgen_operators.encode.pattern import Part, Pattern, PerRow
from tsgen_operators.encode.pieces import Piece
from tsgen_operators.encode.style import NAME_TYPE, Style
from tsgen_operators.layout import TABLE_FIELD, Layout, Precision, rescale

PLAIN = Style(null=b"null")
_INSIDE_JSON_STRING = replace(JSON, quote=b"", raw_json=False, null=b"")
# Braces around quotes, or around nothing, are JSON's own.
_PLACEHOLDER = re.compile(r'\{([^{}"\s][^{}"]*)\}')
_ESCAPED = re.compile(r"\\.", re.DOTALL)


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def value_part(layout: Layout, placeholder: str, style: Style) -> Part:
    """Resolve `table`, `ts`, a column, a tag, or `ts:` with a strftime format."""
    columns = [column.name for column in layout.columns]
    tags = [tag.name for tag in layout.tags]
    if placeholder == TABLE_FIELD:
        return style.table_name()
    if placeholder in ("ts", layout.timestamp):
        return style.timestamp()
    if placeholder in columns:
        return style.column(layout, columns.index(placeholder))
    if placeholder in tags:
        return style.tag(layout, tags.index(placeholder))
    name, _, time_format = placeholder.partition(":")
    if name in ("ts", layout.timestamp) and time_format:
        return _local_time(time_format, style)
    known = [TABLE_FIELD, "ts", *columns, *tags]
    near = difflib.get_close_matches(placeholder, known, 1)
    hint = f"did you mean {{{near[0]}}}?" if near else f"use one of {', '.join(known[:12])}"
    raise ValueError(f"unknown placeholder {{{placeholder}}}; {hint}")


def _local_time(time_format: str, style: Style) -> PerRow:
    def pieces(chunk: Chunk) -> list[Piece]:
        # Formatted once per distinct value, since Arrow's strftime cannot use the local zone.
        unit: Precision = "us" if "%f" in time_format else "s"
        ticks = rescale(chunk.timestamps, chunk.layout.precision, unit)
        distinct = pc.dictionary_encode(from_numpy(ticks))
        moments = (
            datetime.fromtimestamp(tick / (1e6 if unit == "us" else 1)).astimezone()
            for tick in distinct.dictionary.to_pylist()
        )
        texts = pa.array([moment.strftime(time_format) for moment in moments], pa.string())
        return style.pieces(texts.take(distinct.indices), NAME_TYPE)

    return PerRow(pieces)


def _compile(template: str, layout: Layout, style_after: Callable[[str], Style]) -> list[Part]:
    parts: list[Part] = []
    literal = ""
    for index, piece in enumerate(_PLACEHOLDER.split(template)):
        if index % 2:
            parts.append(value_part(layout, piece, style_after(literal)))
        else:
            literal += piece
            parts.append(piece.encode())
    return parts


def plain_template(template: str, layout: Layout) -> Pattern:
    """For topics and keys: values go in as they are."""
    return Pattern(_compile(template, layout, lambda _: PLAIN))


def payload_template(template: str, layout: Layout, end: bytes = b"") -> Pattern:
    """In a JSON template, a placeholder inside quotes is escaped, and one outside is a JSON value.

    In any other template, values inside double quotes are escaped and the rest go in as they are.
    """
    outside = JSON if is_json(template) else PLAIN

    def style_after(literal: str) -> Style:
        in_string = _ESCAPED.sub("", literal).count('"') % 2
        return _INSIDE_JSON_STRING if in_string else outside

    return Pattern([*_compile(template, layout, style_after), end])


def is_json(template: str) -> bool:
    start = template.lstrip()
    return start.startswith("[") or (start.startswith("{") and not _PLACEHOLDER.match(start))


def with_sample_values(template: str) -> str:
    """The template with a digit for each placeholder, which JSON takes in quotes or out."""
    return _PLACEHOLDER.sub("1", template)
