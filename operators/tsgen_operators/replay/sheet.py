"""One file of any format, with its columns matched to what is wanted."""

import re
from collections.abc import Collection, Generator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Bools, null_mask
from tsgen_operators.replay.csv_reader import CsvReader
from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.json_reader import KEY, JsonReader
from tsgen_operators.replay.matching import Header, Match, Selection, Wanted, match
from tsgen_operators.replay.reader import Block, Dialect, Reader
from tsgen_operators.replay.texts import as_text


def open_reader(
    file: InputFile,
    dialect: Dialect,
    fields: Collection[str] = (),
    named: Collection[str] = (),
    least_columns: int = 0,
) -> Reader:
    """`fields` may well be in the header, and the config says that `named` are."""
    match dialect.format or file.format:
        case "csv":
            return CsvReader(file, dialect, [*fields, *named], least_columns)
        case "parquet":
            # It takes a while to import.
            from tsgen_operators.replay.parquet_reader import ParquetReader

            return ParquetReader(file)
    return JsonReader(file, dialect, named)


def group_names(pattern: str) -> list[str]:
    """Raises ValueError unless Arrow takes the pattern, and it has groups that all have names."""
    try:
        names: list[str] = pc.extract_regex(pa.nulls(1, pa.string()), pattern).type.names
    except pa.ArrowInvalid as error:
        raise ValueError(re.sub(r"^Invalid regular", "invalid regular", str(error))) from None
    if not names:
        raise ValueError("the expression needs a named group, such as (?P<site>[^/]+)")
    return names


@dataclass(frozen=True)
class _Extraction:
    source: int
    pattern: str
    first_group: int


@dataclass(frozen=True)
class Sheet:
    """The header ends with the columns that `extract` adds."""

    reader: Reader
    dialect: Dialect
    header: Header
    match: Match
    extractions: tuple[_Extraction, ...]

    @classmethod
    def open(
        cls, file: InputFile, dialect: Dialect, selection: Selection, wanted: Wanted
    ) -> "Sheet | None":
        """None for an empty file."""
        groups = [name for _, pattern in selection.extract for name in group_names(pattern)]
        fields = [selection.header_of(field.name) for field in wanted.fields]
        reader = open_reader(
            file,
            dialect,
            [name for name in fields if name not in groups],
            [name for name in selection.named if name not in groups],
            len({*fields, *selection.table, *selection.time, *selection.exclude} - {*groups}),
        )
        if not reader.header:
            return None
        header, extractions = Header(str(file), reader.header), []
        for column, pattern in selection.extract:
            source = header.select(column, "`extract`")
            extractions.append(_Extraction(source, pattern, len(header.names)))
            header = Header(str(file), header.names + group_names(pattern))
        if dialect.format == "keyed_json" and not selection.table:
            selection = replace(selection, table=(KEY,))
        by_position = not isinstance(reader, JsonReader)
        found = match(header, selection, wanted, by_position=by_position)
        fields_found = zip(wanted.fields, found.fields, strict=True)
        reader.as_floats = {index for field, index in fields_found if field.type.kind == "float"}
        return cls(reader, reader.for_cells(dialect), header, found, tuple(extractions))

    def blocks(self, columns: Collection[int]) -> Generator[Block, None, None]:
        needed = {*columns, *(extraction.source for extraction in self.extractions)}
        for block in self.reader.blocks(sorted(i for i in needed if i < len(self.reader.header))):
            cells = dict(block.cells)
            for extraction in self.extractions:
                texts = as_text(cells[extraction.source], self.dialect).dictionary_encode()
                groups = pc.extract_regex(texts.dictionary, extraction.pattern).take(texts.indices)
                cells.update(enumerate(groups.flatten(), extraction.first_group))
            yield replace(block, cells=cells)

    def unmatched(self, block: Block) -> dict[int, tuple[str, Bools]]:
        """For each column that is extracted from: the pattern, and the rows that it misses."""
        return {
            each.source: (each.pattern, null_mask(block.cells[each.first_group]))
            for each in self.extractions
        }
