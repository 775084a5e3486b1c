"""A target's content, and the rows meant for it, as records that can be compared."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_flow.verification.comparison import Records
from tsgen_operators.arrays import from_numpy, run_starts
from tsgen_operators.chunk import Chunk
from tsgen_operators.column_types import ColumnType
from tsgen_operators.encode.json import JSON
from tsgen_operators.encode.messages import Lines, with_overrides
from tsgen_operators.encode.pieces import join, or_else
from tsgen_operators.encode.style import NAME_TYPE
from tsgen_operators.encode.template import placeholders
from tsgen_operators.layout import Layout, rescale


class Store(ABC):
    last_wins = False
    """Whether a row replaces an earlier one with its key."""

    @abstractmethod
    def found(self) -> Iterator[Records]: ...

    @abstractmethod
    def expected(self, chunk: Chunk) -> Records:
        """Called only after `found` has been read."""


class TableStore(Store):
    """Typed rows, compared as JSON. The batches have the layout's fields, in any precision."""

    def __init__(
        self,
        layout: Layout,
        batches: Iterable[pa.RecordBatch],
        *,
        restamped: bool,
        overwrites: bool,
    ) -> None:
        self._layout = layout
        self._batches = batches
        self._restamped = restamped
        self._overwrites = overwrites
        self._precision = layout.precision
        self.last_wins = overwrites and not restamped

    def found(self) -> Iterator[Records]:
        for batch in self._batches:
            self._precision = batch.schema.field(1).type.unit
            yield self._records(batch.columns)

    def expected(self, chunk: Chunk) -> Records:
        if self._overwrites and self._restamped:
            # An injected duplicate follows its original, and is stored in its place.
            firsts = np.union1d(run_starts(chunk.codes), run_starts(chunk.timestamps))
            chunk = chunk.take(firsts)
        arrays = chunk.plain_batch().columns
        arrays[1] = from_numpy(rescale(chunk.timestamps, self._layout.precision, self._precision))
        return self._records(arrays)

    def _records(self, arrays: list[pa.Array]) -> Records:
        layout, rows = self._layout, len(arrays[0])
        kinds = [NAME_TYPE, ColumnType("bigint"), *(f.type for f in layout.columns + layout.tags)]
        members = [
            [b"," + JSON.constant(name) + b":", *JSON.pieces(_comparable(array, kind), kind)]
            for name, array, kind in zip(layout.schema.names, arrays, kinds, strict=True)
        ]
        members[0][0] = b"{" + JSON.constant(layout.schema.names[0]) + b":"
        if self._restamped:
            del members[1]
        texts = join([piece for member in members for piece in member] + [b"}"], rows)
        if self._restamped:
            return Records(texts, texts)
        key_fields = 3 if layout.columns and layout.columns[0].primary_key else 2
        return Records(join([p for member in members[:key_fields] for p in member], rows), texts)


def _comparable(values: pa.Array, kind: ColumnType) -> pa.Array:
    if kind.name != "geometry":
        return values
    from tsgen_operators.sinks.tdengine.geometry import to_wkb, to_wkt

    # A server keeps the shape, but not how its text was spelled.
    return to_wkt(to_wkb(values))


@dataclass(frozen=True)
class Syntax:
    """Regular expressions for the records of a text format."""

    key: str | None
    """Its groups tell a record's row. Without one, a changed row is one missing, one unexpected."""
    stamps: tuple[str, ...]
    """Each matches a timestamp, between its two groups."""

    @classmethod
    def of(cls, form: str, layout: Layout, template: str | None = None) -> "Syntax":
        if template is not None:
            return cls(None, _template_stamps(template, layout))
        if form == "influx":
            return cls(r"^(?P<series>(?:[^ \\]|\\.)*) .* (?P<time>-?\d+)$", (r"( )-?\d+($)",))
        before = (
            r'^"(?:[^"]|"")*",' if form == "csv" else r'^\{(?:"[^"]*":"(?:[^"\\]|\\.)*",)?"[^"]*":'
        )
        return cls(rf"(?P<row>{before}-?\d+)", (rf"({before})-?\d+()",))


def _template_stamps(template: str, layout: Layout) -> tuple[str, ...]:
    stamps, rest = [], template
    for placeholder in placeholders(template):
        before, _, rest = rest.partition(f"{{{placeholder}}}")
        if placeholder.partition(":")[0] in ("ts", layout.timestamp):
            after = rest.partition(f"{{{next(iter(placeholders(rest)), '')}}}")[0]
            stamps.append(f"({_literal(before) or '^'}).*?({_literal(after) or '$'})")
    return tuple(stamps)


def _literal(characters: str) -> str:
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", characters)


@dataclass(frozen=True)
class TextStore(Store):
    """Records as text, compared byte for byte."""

    records: Iterable[pa.Array]
    encoder: Lines
    syntax: Syntax
    restamped: bool
    end: bytes = b""
    """What the encoder puts after each record."""

    def found(self) -> Iterator[Records]:
        return (self._keyed(texts) for texts in self.records if len(texts))

    def expected(self, chunk: Chunk) -> Records:
        texts = with_overrides(*self.encoder.lines(chunk), self.end)
        return self._keyed(pc.binary_slice(texts, 0, -len(self.end)) if self.end else texts)

    def _keyed(self, texts: pa.Array) -> Records:
        texts = or_else(texts, b"")
        for stamp in self.syntax.stamps if self.restamped else ():
            texts = pc.replace_substring_regex(texts, stamp, r"\1*\2", max_replacements=1)
        if self.restamped or self.syntax.key is None:
            return Records(texts, texts)
        parts = pc.extract_regex(texts, self.syntax.key).flatten()
        return Records(pc.coalesce(join(parts, len(texts)), texts), texts)
