"""The table of each record."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Bools, lengths_of, to_numpy
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import Piece, join, or_else
from tsgen_operators.ingest.origins import Origin

MAX_NAME_BYTES = 192

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# Nothing that quotes, escapes, or separates the parts of a table's or a topic's name.
_HARMLESS = r"^[\pL\pN_:-]+$"
_HARMLESS_ASCII = r"^[\w:-]+$"


@dataclass(frozen=True)
class NamePattern:
    """Fixed text and placeholders. A placeholder is a column's name or a part of the message."""

    parts: tuple[bytes | str | Origin, ...]

    @classmethod
    def parse(cls, pattern: str, columns: list[str]) -> Self:
        parts: list[bytes | str | Origin] = []
        for place, piece in enumerate(_PLACEHOLDER.split(pattern)):
            if place % 2:
                parts.append(piece if piece in columns else _origin(piece))
            elif {*piece} & {*"{}"}:
                raise ValueError("a { or } is unmatched; write a placeholder as {devid}")
            elif piece:
                parts.append(piece.encode())
        if sum(len(part) if isinstance(part, bytes) else 1 for part in parts) > MAX_NAME_BYTES:
            raise ValueError(f"a table's name may have {MAX_NAME_BYTES} bytes; shorten this")
        return cls(tuple(parts))

    @property
    def regex(self) -> re.Pattern[str]:
        """Matches every name that `render` can give."""
        pieces = (re.escape(p.decode()) if isinstance(p, bytes) else ".+" for p in self.parts)
        return re.compile("".join(pieces))

    def render(
        self, rows: int, values_of: Callable[[str | Origin], pa.Array]
    ) -> tuple[pa.Array, dict[int, str]]:
        """Each record's name, and why some have none."""
        pieces: list[Piece] = []
        reasons: dict[int, str] = {}
        for part in self.parts:
            if isinstance(part, bytes):
                pieces.append(part)
                continue
            texts = or_else(text.plain(values_of(part)), b"").view(pa.string())
            for row in np.flatnonzero(~_harmless(texts)).tolist():
                value = texts[row].as_py()
                cause = f"{value[:60]!r} may hold only letters, digits, _, - and :"
                reasons.setdefault(row, f"{{{part}}} " + (cause if value else "has no value"))
            pieces.append(texts.view(pa.binary()))
        names = join(pieces, rows).view(pa.string())
        for row in np.flatnonzero(lengths_of(names) > MAX_NAME_BYTES).tolist():
            reasons.setdefault(row, f"the name is longer than {MAX_NAME_BYTES} bytes")
        return names, reasons


def _harmless(texts: pa.Array) -> Bools:
    # Compiling the Unicode classes takes longer than a batch, so plain ASCII is tried first.
    matches = to_numpy(pc.match_substring_regex(texts, _HARMLESS_ASCII))
    return matches if matches.all() else to_numpy(pc.match_substring_regex(texts, _HARMLESS))


def _origin(spelling: str) -> Origin:
    if spelling.partition(".")[0] not in ("payload", "topic"):
        return Origin("payload", (spelling,))
    return Origin.parse(spelling)
