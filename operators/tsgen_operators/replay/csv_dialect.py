"""Reads a CSV file's delimiter, quotes and header from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_low

from tsgen_operators.replay.reader import Dialect
from tsgen_operators.replay.texts import NULLS

_DELIMITERS = ("\t", ";", ",", "|")
_RECORDS = 200
_NUMBER_OR_TIME = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ TZeE]*")

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


@dataclass(frozen=True)
class Record:
    line: int
    """Where it starts."""
    last_line: int
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [re.sub(r"""^(["'`])(.*)\1$""", r"\2", cell.strip()) for cell in self.cells]

    @property
    def used_width(self) -> int:
        """Without trailing empty cells."""
        width = len(self.cells)
        while not self.cells[width - 1].strip():
            width -= 1
        return width

    @property
    def numbers(self) -> set[int]:
        """The cells that hold a number or a time."""
        return {index for index, name in enumerate(self.names) if _NUMBER_OR_TIME.fullmatch(name)}


@dataclass(frozen=True)
class Syntax:
    delimiter: str
    quote: str
    escape: str

    def records(self, text: str, first_line: int = 1) -> Iterator[Record]:
        """Those that are not blank."""
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=bool(self.quote) and f"{self.delimiter} {self.quote}" in text,
        )
        line = first_line
        for cells in reader:
            if "".join(cells).strip():
                yield Record(line, first_line + reader.line_num - 1, cells)
            line = first_line + reader.line_num

    def with_escapes_of(self, text: str) -> "Syntax":
        # Where quotes are doubled, nothing but a delimiter or a quote can follow a lone one.
        escaped = self.quote and re.search(
            rf"\\{re.escape(self.quote)}[^{re.escape(self.quote)},;|\t\r\n]", text
        )
        return replace(self, escape="\\") if escaped else self

    def first_records(self, head: str, first_line: int = 1) -> list[Record]:
        return list(islice(self.records(head, first_line), _RECORDS))


def find_syntax(head: str, dialect: Dialect) -> Syntax:
    quote = _quote(head) if dialect.quote is None else dialect.quote
    syntax = Syntax(dialect.delimiter or ",", quote, dialect.escape or "")
    if dialect.escape is None:
        syntax = syntax.with_escapes_of(head)
    if dialect.delimiter:
        return syntax
    candidates = [replace(syntax, delimiter=delimiter) for delimiter in _DELIMITERS]
    return max(candidates, key=lambda candidate: _regularity(candidate, head))


def _quote(head: str) -> str:
    def quoted_cells(mark: str) -> int:
        return len(re.findall(rf"(?m)(?:^|[,;|\t]) ?{mark}[^{mark}\n]*{mark}(?=[,;|\t\r]|$)", head))

    return "'" if quoted_cells("'") > quoted_cells('"') else '"'


def _regularity(syntax: Syntax, head: str) -> tuple[int, bool]:
    """How many records have the commonest number of cells, if that is above one."""
    widths = Counter(len(record.cells) for record in syntax.first_records(head))
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    return usual * (usual >= widths[1]), not usual and syntax.delimiter == ","


def find_header(records: list[Record], names: Collection[str]) -> int:
    """The place of the header among the records: below any titles, and with `names` if any is."""
    wanted = {name.casefold() for name in names}
    for index, record in enumerate(records if wanted else []):
        fits = not record.numbers and len(record.cells) >= min(len(records[-1].cells), 2)
        if fits and wanted <= {name.casefold() for name in record.names}:
            return index
    usual = median_low([record.used_width for record in records[len(records) // 2 :]])
    first = next(index for index, record in enumerate(records) if record.used_width >= usual)
    # A header may leave its last columns unnamed.
    if first and len(records[first - 1].cells) == len(records[first].cells):
        return first - looks_like_data(records[first], records[first + 1 :])
    return first


def looks_like_data(header: Record, following: list[Record]) -> bool:
    """Whether a supposed header has numbers just where a row below it does."""
    filled = {index for index, name in enumerate(header.names) if name.lower() not in NULLS}
    numbers = header.numbers
    return bool(numbers) and any(numbers == row.numbers & filled for row in following or [header])
