"""CSV files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import filterfalse, islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tsgen_operators.arrays import data_of, from_numpy, lengths_of, offsets_of, to_numpy
from tsgen_operators.errors import DataError
from tsgen_operators.replay.csv_dialect import (
    Record,
    Syntax,
    find_header,
    find_syntax,
    looks_like_data,
)
from tsgen_operators.replay.files import InputFile
from tsgen_operators.replay.reader import (
    Block,
    Dialect,
    Reader,
    count_of,
    end_of_last_line,
    text_blocks,
)

_HEAD_SIZE = 1 << 16
_HEAD_LINES = 20
# Closes no quote, so it comes back as a record of its own unless one was left open.
_END = "\0end"


class HeaderMissingError(DataError):
    """The first row would be lost if it were taken for a header."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class _OpenQuoteError(DataError):
    pass


class CsvReader(Reader):
    """Arrow splits the blocks. Python's `csv` takes those with uneven rows, and finds lines.

    `names` are those that the header is expected to have. Empty columns at the end are dropped,
    as far as `least_columns` allows.
    """

    is_text = True

    def __init__(
        self, file: InputFile, dialect: Dialect, names: Collection[str] = (), least_columns: int = 0
    ) -> None:
        self.file = file
        self._encoding = dialect.encoding
        self._lines_above = dialect.skip_rows or 0
        self._may_escape = dialect.escape is None
        head = self._head()
        self.syntax = find_syntax(head, dialect)
        records = self.syntax.first_records(head, self._lines_above + 1)
        named: list[str] = []
        rows = _usual(records)
        if records and dialect.has_header is not False:
            first = find_header(records, names) if dialect.skip_rows is None else 0
            header, *records = records[first:]
            if looks_like_data(header, records) and (first or dialect.has_header is None):
                advice = "set `has_header`, and `skip_rows` for any lines above the table"
                cause = "this looks like data, not like a header"
                message = f"{file}, line {header.line}: {cause}; {advice}"
                raise HeaderMissingError(message, header.line)
            self._lines_above = header.last_line
            named, rows = header.names[: header.used_width], _usual(records)
        usual_width = len(rows[0].cells) if rows else 0
        width = max([min(least_columns, usual_width), *(row.used_width for row in rows)])
        self.header = named + [""] * (width - len(named))
        self._width = max(usual_width, len(self.header))

    def _head(self) -> str:
        with self.file.text(self._encoding) as stream:
            for _ in range(self._lines_above):
                stream.readline()
            lines = [*islice(stream, _HEAD_LINES), *stream.readlines(_HEAD_SIZE)]
        head = "".join(lines).removeprefix("\ufeff")
        if head.count("\0") > len(head) // 4:
            advice = "set `encoding` (such as utf-16-le) or `format`"
            raise DataError(f"{self.file} is not {self._encoding} text; {advice}")
        return head

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        blocks = text_blocks(self.file, self._encoding, self._lines_above, self._cut, len(columns))
        for line, data in blocks:
            try:
                block = self._split(data, line, columns)
            except _OpenQuoteError:
                # After a stray quote, a block may have been cut within a quoted cell.
                block = self._split(data + next(blocks, (0, b""))[1], line, columns)
            yield block

    def _split(self, data: bytes, line: int, columns: Sequence[int]) -> Block:
        if self._may_escape and b"\\" in data:
            self.syntax = self.syntax.with_escapes_of(data.decode())
        slowly = partial(self._irregular, self.syntax, data, line)
        return self._regular(data, columns, slowly) or slowly(columns)

    def _cut(self, data: bytes) -> int:
        """After the last line break outside quotes."""
        end = last = end_of_last_line(data)
        quote, escape = self.syntax.quote.encode(), self.syntax.escape.encode()
        if not quote or quote not in data:
            return end

        def quotes(start: int, stop: int) -> int:
            hidden = data.count(escape + quote, start, stop) if escape else 0
            return count_of(self.syntax.quote, memoryview(data)[start:stop]) - hidden

        count = quotes(0, end)
        while count % 2 and end:
            before = data.rfind(quote, 0, end)
            start = data.rfind(b"\n", 0, before) + 1 or data.rfind(b"\r", 0, before) + 1
            count, end = count - quotes(start, end), start
        # Only a stray quote, as in 5" disk, keeps the count odd for a whole block.
        return end or last

    def _regular(
        self, data: bytes, columns: Sequence[int], slowly: Callable[[Sequence[int]], Block]
    ) -> Block | None:
        syntax = self.syntax
        quoted = bool(syntax.quote) and syntax.quote.encode() in data
        names = [str(index) for index in range(self._width)]
        end = _END + syntax.delimiter * self._width
        broken, quotes_closed = 0, not quoted

        def on_odd_line(row: csv.InvalidRow) -> str:
            nonlocal broken, quotes_closed
            if row.text == end:
                quotes_closed = True
                return "skip"
            record = Record(0, 0, row.text.split(syntax.delimiter))
            if any(mark and mark in row.text for mark in (syntax.quote, syntax.escape)):
                return "error"
            if "".join(record.cells).strip():
                if self._fits(record):
                    return "error"
                broken += 1
            return "skip"

        if quoted:
            data += f"\n{end}".encode()
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=syntax.delimiter,
                    quote_char=quoted and syntax.quote,
                    escape_char=syntax.escape or False,
                    newlines_in_values=quoted,
                    invalid_row_handler=on_odd_line,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        surplus = cells[len(self.header) :]
        if not quotes_closed or any(bytes(data_of(column)).strip() for column in surplus):
            return None
        cells = _without_blank_rows(cells)
        return Block(
            {index: cells[index] for index in columns},
            len(cells[0]),
            lambda row: slowly(()).place(row),
            broken,
            lambda: slowly(()).first_broken(),
        )

    def _fits(self, record: Record) -> bool:
        return len(record.cells) >= len(self.header) >= record.used_width

    def _irregular(self, syntax: Syntax, data: bytes, line: int, columns: Sequence[int]) -> Block:
        *records, end = syntax.records(f"{data.decode()}\n{_END}", line)
        if end.cells != [_END]:
            advice = "close it, or set `quote: ''` if quotes are plain text"
            raise _OpenQuoteError(f"{self.file}, line {end.line}: a quote is left open; {advice}")
        rows = list(filter(self._fits, records))

        def place(row: int) -> str:
            return f"{self.file}, line {rows[row].line}"

        def first_broken() -> str:
            record = next(filterfalse(self._fits, records))
            found = f"{len(record.cells)} cell{'s' * (len(record.cells) > 1)}"
            start = syntax.delimiter.join(record.cells)[:60]
            return f"{self.file}, line {record.line}: {found}, not {len(self.header)}: {start!r}"

        cells = {
            index: pa.array([row.cells[index] for row in rows], pa.string()) for index in columns
        }
        return Block(cells, len(rows), place, len(records) - len(rows), first_broken)


def _usual(records: list[Record]) -> list[Record]:
    """Those with the commonest number of cells."""
    width = mode(len(record.cells) for record in records) if records else 0
    return [record for record in records if len(record.cells) == width]


def _without_blank_rows(cells: list[pa.Array]) -> list[pa.Array]:
    first = cells[0]
    if len(first) and lengths_of(first).min():
        initials = np.frombuffer(first.buffers()[2], np.uint8).take(offsets_of(first)[:-1])
        if initials.min() > ord(" "):
            return cells
    blank = np.ones(len(first), np.bool_)
    for column in cells:
        blank &= to_numpy(pc.utf8_is_space(column)) | (lengths_of(column) == 0)
        if not blank.any():
            return cells
    return [column.filter(from_numpy(~blank)) for column in cells]
