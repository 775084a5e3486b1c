"""Where each writer's output goes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tsgen_operators.errors import TargetError
from tsgen_operators.sinks.file.draft import SUFFIX

STANDARD_OUTPUT = "-"
_PART = re.compile(r"part-\d{5}\.(parquet|csv|jsonl|lp|txt)(\.partial)?")


@dataclass(frozen=True)
class Destination:
    """One file, a folder with a part per writer, or standard output (no `path`)."""

    path: Path | None
    part_suffix: str | None = None
    """Set for a folder."""
    overwrite: bool = False

    @classmethod
    def of(cls, path: str, part_suffix: str, *, overwrite: bool = False) -> Self:
        """A path with an extension is one file."""
        if path == STANDARD_OUTPUT:
            return cls(None)
        is_file = Path(path).suffix and not path.endswith(os.sep)
        return cls(Path(path).expanduser(), None if is_file else part_suffix, overwrite)

    def __str__(self) -> str:
        return str(self.path or "standard output")

    def file_of(self, writer: int) -> Path | None:
        if self.path and self.part_suffix:
            return self.path / f"part-{writer:05d}{self.part_suffix}"
        return self.path

    def existing(self) -> list[Path]:
        """The finished files that are there now."""
        return [file for file in self._files() if file.suffix != SUFFIX]

    def _drafts(self) -> list[Path]:
        files = self._files() if self.part_suffix else [Path(f"{self.path}{SUFFIX}")]
        return [f for f in files if f.suffix == SUFFIX and f.exists() and f.stat().st_size]

    def _files(self) -> list[Path]:
        if self.path is None or not self.path.exists():
            return []
        if self.path.is_dir() != bool(self.part_suffix):
            found = "a folder; end the path with /" if self.path.is_dir() else "not a folder"
            raise TargetError(f"{self}: this is {found}")
        if not self.part_suffix:
            return [self.path]
        return sorted(file for file in self.path.iterdir() if _PART.fullmatch(file.name))

    def make_room(self, *, keep_drafts: bool = False) -> None:
        """Refuse to overwrite, or clear a folder of old parts. One file is replaced at the end.

        With `keep_drafts`, the unfinished files of a killed run are refused too.
        """
        for draft in self._drafts() if keep_drafts else ():
            raise TargetError(f"{draft} holds the only copy of rows from a killed run; rename it")
        if self.existing() and not self.overwrite:
            found = "already holds parts" if self.part_suffix else "already exists"
            raise TargetError(f"{self} {found}; set `overwrite: true` or choose another path")
        for part in self._files() if self.part_suffix else ():
            part.unlink()
