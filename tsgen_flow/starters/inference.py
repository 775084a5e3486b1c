"""Reads a data file through, to learn what a config must say about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from tsgen_flow.starters.profile import Profile
from tsgen_flow.starters.roles import TimeChoice, choose_device, choose_time
from tsgen_operators.arrays import null_mask, to_numpy
from tsgen_operators.errors import DataError
from tsgen_operators.layout import TICKS_PER_SECOND, Precision
from tsgen_operators.replay.csv_reader import HeaderMissingError
from tsgen_operators.replay.dates import day_order_evidence
from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.json_reader import KEY, is_keyed_json
from tsgen_operators.replay.matching import Header
from tsgen_operators.replay.numerals import find_decimal_mark
from tsgen_operators.replay.reader import Block, Dialect, Reader
from tsgen_operators.replay.records import time_cells
from tsgen_operators.replay.sheet import open_reader
from tsgen_operators.replay.texts import as_text, matches
from tsgen_operators.replay.times import TimeReader, TimeStyle

_SAMPLE_BLOCKS = 8
_PRECISIONS: tuple[Precision, ...] = ("ms", "us", "ns")


@dataclass
class TimeFacts:
    """Takes in the timestamps, a block at a time."""

    choice: TimeChoice
    precision: Precision = "ms"
    day_first: bool | None = None
    unsettled: str | None = None
    """A date that may have the day or the month first, while none has shown which."""
    oldest: int | None = None
    """In seconds since the epoch."""
    timeless_row: str | None = None

    def add(self, block: Block, dialect: Dialect) -> pa.Array:
        """Returns which rows have a time, and so are not units or totals."""
        cells = time_cells([block.cells[index] for index in self.choice.columns], dialect)
        if self.day_first is None and cells.type == pa.string():
            self.day_first, example = day_order_evidence(as_text(cells, dialect))
            self.unsettled = (self.unsettled or example) if self.day_first is None else None
        style = TimeStyle(self.choice.epochs_in or "ms", self.choice.format, None, "UTC")
        for precision in _PRECISIONS[_PRECISIONS.index(self.precision) :]:
            self.precision = precision
            times = TimeReader(style, precision, lambda: bool(self.day_first)).read(cells, dialect)
            if times.truncated is None or not times.truncated.any():
                break
        if len(ticks := to_numpy(times.values.drop_null())):
            oldest = int(ticks.min()) // TICKS_PER_SECOND[self.precision]
            self.oldest = oldest if self.oldest is None else min(oldest, self.oldest)
        if self.unsettled:
            return cells.is_valid()
        if times.values.null_count and not self.timeless_row:
            self.timeless_row = f"{block.place(int(null_mask(times.values).argmax()))}: no time"
        return times.values.is_valid()


@dataclass(frozen=True)
class Findings:
    file: InputFile
    dialect: Dialect
    """What a config must state, as the reader would not find it out."""
    header: list[str]
    profiles: list[Profile]
    time: TimeFacts | None
    device: list[int]
    name_characters: set[str]
    """Those that occur in the device's columns, of the ones that some target refuses."""
    broken_line: str | None


def examine(files: tuple[InputFile, ...], encoding: str) -> Findings:
    stated, reader = _open(files[0], Dialect(encoding=encoding))
    header = reader.header
    blocks = list(islice(_blocks(files, stated, header), _SAMPLE_BLOCKS))
    if not sum(block.rows for block in blocks):
        raise DataError(f"{files[0]} has no rows")
    dialect = reader.for_cells(stated)
    sample = [_gathered([b.cells[i] for b in blocks], dialect) for i in range(len(header))]
    if reader.is_text:
        mark = find_decimal_mark(sample, dialect)
        dialect = replace(dialect, decimal_mark=mark)
        stated = replace(stated, decimal_mark=mark if mark == "," else None)
    choice = choose_time(header, sample, dialect)
    time, profiles = TimeFacts(choice) if choice else None, [Profile() for _ in header]
    others = [index for index in range(len(header)) if not choice or index not in choice.columns]
    broken_line, characters = None, {index: set[str]() for index in others}
    for block in _blocks(files, stated, header):
        broken_line = broken_line or (block.first_broken() if block.broken else None)
        timed = time and time.add(block, dialect)
        for index in others:
            cells = block.cells[index].filter(timed) if time else block.cells[index]
            profiles[index].add(cells, dialect, declared=files[0].format == "parquet")
            if profiles[index].type.kind == "text":
                texts = as_text(pc.unique(cells), dialect)
                characters[index] |= {c for c in ".`+#" if matches(texts, f"[{c}]").any()}
    kinds = {index: profiles[index].type.kind for index in others if not profiles[index].has_blanks}
    candidates = {index: sample[index] for index in kinds if kinds[index] in ("text", "integer")}
    times = choice and time_cells([sample[index] for index in choice.columns], dialect)
    device = choose_device(header, candidates, {i for i in kinds if kinds[i] == "text"}, times)
    if stated.format == "keyed_json":
        device = [header.index(KEY)]
    in_names = {character for index in device for character in characters[index]}
    return Findings(files[0], stated, header, profiles, time, device, in_names, broken_line)


def _open(file: InputFile, dialect: Dialect) -> tuple[Dialect, Reader]:
    if file.format == "csv":
        with file.text(dialect.encoding) as stream:
            first_line = stream.readline(1 << 20).removeprefix("\ufeff").strip()
        if first_line.startswith("{") or is_keyed_json(first_line):
            dialect = replace(dialect, format="jsonl" if first_line[0] == "{" else "keyed_json")
    try:
        return dialect, open_reader(file, dialect)
    except HeaderMissingError as error:
        dialect = replace(dialect, has_header=False, skip_rows=error.line - 1 or None)
        return dialect, open_reader(file, dialect)


def _blocks(files: tuple[InputFile, ...], dialect: Dialect, header: list[str]) -> Iterator[Block]:
    """With the cells of each file in the order of `header`."""
    for file in files:
        reader = open_reader(file, dialect)
        places = list(range(len(reader.header)))
        if reader.header and reader.header != header:
            own = Header(str(file), reader.header)
            places = [own.select(name, f"what {files[0]} has") for name in header]
        for block in reader.blocks(sorted(places)) if places else ():
            yield replace(block, cells=dict(enumerate(block.cells[place] for place in places)))


def _gathered(parts: list[pa.Array], dialect: Dialect) -> pa.Array:
    """A JSON field's type may differ from block to block."""
    if len({part.type for part in parts}) > 1 or pa.types.is_dictionary(parts[0].type):
        parts = [as_text(part, dialect) for part in parts]
    return pa.concat_arrays(parts)
