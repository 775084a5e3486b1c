"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import Bytes
from tsgen_operators.errors import DataError
from tsgen_operators.replay.files import Format, InputFile

BLOCK_SIZE = 1 << 20
# Each column of a block costs a few calls, so wide rows are read several blocks at once.
_COLUMNS_PER_BLOCK, _MOST_BLOCKS = 200, 4
_LONGEST_LINE = 16 << 20


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None leaves a point to be read from the file itself."""

    format: Format | None = None
    encoding: str = "utf-8"
    has_header: bool | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    skip_rows: int | None = None
    decimal_mark: str | None = None
    null_values: tuple[str, ...] = ()
    trim: bool = True


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file, as it holds them."""

    cells: Mapping[int, pa.Array]
    """By their column's place in the header."""
    rows: int
    place: Callable[[int], str]
    """Where a row is in the file. It may be slow."""
    broken: int = 0
    """How many lines could not be split into cells."""
    first_broken: Callable[[], str] = str
    """Where the first of them is, and why. It may be slow."""


class Reader(ABC):
    """Reads one file."""

    file: InputFile
    header: list[str]
    """One name per column, which may be empty. No columns mean an empty file."""
    is_text: bool = False
    """Whether every cell is text, as someone typed or exported it."""

    as_floats: Collection[int] = ()
    """The columns that are wanted as floats, and so need no more digits than a double has."""

    def for_cells(self, dialect: Dialect) -> Dialect:
        """Typed values are not trimmed, and have a decimal point."""
        return dialect if self.is_text else replace(dialect, trim=False, decimal_mark=".")

    @abstractmethod
    def blocks(self, columns: Sequence[int]) -> Iterator[Block]: ...


def count_of(character: str, data: Bytes) -> int:
    """Ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def end_of_last_line(data: bytes) -> int:
    # A last \r may be half of \r\n.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def text_blocks(
    file: InputFile,
    encoding: str,
    skip_lines: int = 0,
    cut: Callable[[bytes], int] = end_of_last_line,
    columns: int = 1,
) -> Generator[tuple[int, bytes], None, None]:
    """Whole lines as UTF-8, each block with the number of its first line."""
    size = BLOCK_SIZE * min(1 + columns // _COLUMNS_PER_BLOCK, _MOST_BLOCKS)
    with file.text(encoding) as stream:
        for _ in range(skip_lines):
            stream.readline()
        line, pending = skip_lines + 1, stream.read(size).removeprefix("\ufeff").encode()
        while pending:
            more = stream.read(size).encode()
            end = cut(pending) if more else len(pending)
            if end:
                data = pending[:end]
                yield line, data
                line += count_of("\n", data) or count_of("\r", data)
            elif len(pending) > _LONGEST_LINE:
                raise DataError(f"{file}, line {line} is over {_LONGEST_LINE >> 20} MB long")
            pending = pending[end:] + more
