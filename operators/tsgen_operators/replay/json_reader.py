"""JSON Lines, and lines of the form `key= {...}`."""

import json
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tsgen_operators.arrays import to_numpy, with_nulls
from tsgen_operators.errors import DataError
from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.reader import Block, Dialect, Reader, count_of, text_blocks

KEY = "key"
"""The column that holds what stands before the `=`."""

_KEYED = re.compile(rb"(?m)^([^\n=]*+(?:=(?![ \t]*+\{)[^\n=]*+)*+)=[ \t]*+(\{.*)")
_BEYOND_DOUBLE = re.compile(rb"\d[\d.]{15}")
_SAMPLE = 2000


class _Fraction(float):
    """Remembers how it was written, since a double may drop digits."""

    def __init__(self, text: str) -> None:
        self.text = text


_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_constant=_Fraction)
_ARROW_TYPES = {
    frozenset({int}): pa.int64(),
    frozenset({_Fraction}): pa.float64(),
    frozenset({int, _Fraction}): pa.float64(),
    frozenset({bool}): pa.bool_(),
}


class JsonReader(Reader):
    """Arrow parses the blocks. Only one with mixed types or bad lines goes through Python.

    The header lists the fields of the first lines, and `names`, which may come later.
    """

    def __init__(self, file: InputFile, dialect: Dialect, names: Collection[str] = ()) -> None:
        self.file = file
        self._dialect = dialect
        self._keyed = dialect.format == "keyed_json"
        with closing(self._blocks()) as blocks:
            line, data = next(blocks, (1, b""))
        lines = list(islice(_numbered(data, line), _SAMPLE))
        objects = [found for _, text in lines if (found := self._object(text)) is not None]
        if lines and not objects:
            raise DataError(f"{self._complaint(*lines[0])}; check `format`")
        self._types: dict[str, pa.DataType] = {}
        self._learn_types(objects)
        self.header = list(self._types)
        seen = {name.casefold() for name in self.header}
        self.header += [name for name in names if objects and name.casefold() not in seen]

    def _blocks(self, columns: int = 1) -> Generator[tuple[int, bytes], None, None]:
        dialect = self._dialect
        return text_blocks(self.file, dialect.encoding, dialect.skip_rows or 0, columns=columns)

    def _learn_types(self, objects: list[dict[str, Any]]) -> None:
        kinds: dict[str, set[type]] = {}
        for found in objects[:_SAMPLE]:
            for name, value in found.items():
                kinds.setdefault(name, set()).add(type(value))
        for name, seen in kinds.items():
            self._types[name] = _ARROW_TYPES.get(frozenset(seen - {type(None)}), pa.string())

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names = {index: self.header[index] for index in columns}
        for line, data in self._blocks(len(columns)):
            yield self._regular(data, line, names) or self._irregular(data, line, names)

    def _regular(self, data: bytes, line: int, names: dict[int, str]) -> Block | None:
        body, keys = data, {}
        if self._keyed:
            pairs = _KEYED.findall(data)
            if len(pairs) != count_of("\n", data.strip()) + 1:
                return None
            texts, bodies = zip(*pairs, strict=True)
            body, keys = (
                b"\n".join(bodies),
                {KEY: pc.ascii_trim(pa.array(texts, pa.string()), " \t")},
            )
        fields = {name: self._types.get(name, pa.string()) for name in names.values()}
        schema = pa.schema({name: kind for name, kind in fields.items() if name not in keys})
        exact = (fields[name] for index, name in names.items() if index not in self.as_floats)
        if pa.float64() in exact and _BEYOND_DOUBLE.search(body):
            return None
        # Arrow would take a line such as `null` for a row, or crash on it.
        if not schema or re.search(rb"\n[^{\r\n]", body) or not body.startswith(b"{"):
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(body),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(body) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != body.count(b"\n{") + 1:
            return None
        cells = {name: _without_nans(table[name].combine_chunks()) for name in schema.names} | keys

        def place(row: int) -> str:
            return f"{self.file}, line {next(islice(_numbered(data, line), row, None))[0]}"

        return Block({index: cells[name] for index, name in names.items()}, len(table), place)

    def _irregular(self, data: bytes, line: int, names: dict[int, str]) -> Block:
        objects, lines, broken = [], [], []
        for number, text in _numbered(data, line):
            if (found := self._object(text)) is None:
                broken.append((number, text))
            else:
                objects.append(found)
                lines.append(number)
        self._learn_types(objects)
        cells = {
            index: pa.array([_as_text(found.get(name)) for found in objects], pa.string())
            for index, name in names.items()
        }
        return Block(
            cells,
            len(objects),
            lambda row: f"{self.file}, line {lines[row]}",
            len(broken),
            lambda: self._complaint(*broken[0]),
        )

    def _object(self, text: bytes) -> dict[str, Any] | None:
        keyed = _KEYED.match(text) if self._keyed else None
        if self._keyed and not keyed:
            return None
        try:
            # Unlike orjson, this takes NaN and integers of any size.
            found = _DECODER.decode((keyed[2] if keyed else text).decode())
        except (ValueError, RecursionError):
            return None
        if not isinstance(found, dict):
            return None
        return found | {KEY: keyed[1].decode().strip(" \t")} if keyed else found

    def _complaint(self, line: int, text: bytes) -> str:
        expected = "`key= {...}`" if self._keyed else "one JSON object on each line"
        return f"{self.file}, line {line}: expected {expected}: {text.decode()[:60]!r}"


def _without_nans(cells: pa.Array) -> pa.Array:
    """NaN means NULL, as it does in a block that is read as text."""
    return with_nulls(cells, np.isnan(to_numpy(cells))) if cells.type == pa.float64() else cells


def is_keyed_json(line: str) -> bool:
    return not line.lstrip().startswith("{") and bool(_KEYED.match(line.encode()))


def _numbered(data: bytes, first: int) -> Iterator[tuple[int, bytes]]:
    return ((line, text) for line, text in enumerate(data.splitlines(), first) if text.strip())


def _as_text(value: Any) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, _Fraction):
        value = value.text
    elif not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return str(value).encode(errors="backslashreplace")
