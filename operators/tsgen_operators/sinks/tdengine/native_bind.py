"""A bind payload as the C structures of libtaos, which point into it without a copy."""

import numpy as np

from tsgen_operators.arrays import AnyArray, Ints
from tsgen_operators.sinks.tdengine.bind import HEADER
from tsgen_operators.sinks.tdengine.session import Parts

# TAOS_STMT2_BIND and TAOS_STMT2_BINDV in taos.h.
_BIND = np.dtype(
    [("type", "i4"), ("data", "P"), ("lengths", "P"), ("flags", "P"), ("rows", "i4")], align=True
)
_BINDS = np.dtype([("count", "i4"), ("names", "P"), ("tags", "P"), ("columns", "P")], align=True)


class NativeBind:
    """`address` is that of a TAOS_STMT2_BINDV, and holds for as long as this object lives."""

    def __init__(self, payload: Parts) -> None:
        self._bytes = np.frombuffer(bytearray().join(payload), np.uint8)
        self._base = self._bytes.ctypes.data
        # Element i is the u32 that starts at byte i.
        self._u32_at = np.ndarray(len(self._bytes) - 3, "<u4", self._bytes.data, strides=(1,))
        self._kept: list[AnyArray] = []
        _, self._count, tags, columns, names_at, tags_at, columns_at = HEADER.unpack_from(
            self._bytes.data
        )
        sections = (
            self._keep((self._base + self._entry_starts(names_at, "<u2")).astype(np.uintp)),
            self._binds(tags_at, tags) if tags else 0,
            self._binds(columns_at, columns),
        )
        self.address = self._keep(np.array([(self._count, *sections)], _BINDS))

    def _keep(self, array: AnyArray) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _entry_starts(self, section: int, size_type: str) -> Ints:
        sizes = np.frombuffer(self._bytes.data, size_type, self._count, section)
        starts: Ints = section + sizes.nbytes + sizes.cumsum(dtype=np.int64) - sizes
        return starts

    def _binds(self, section: int, blocks: int) -> int:
        """Walks the blocks of all entries at once. Returns an array of a pointer per entry."""
        starts = [self._entry_starts(section, "<u4")]
        for _ in range(blocks - 1):
            starts.append(starts[-1] + self._u32_at[starts[-1]])
        at, binds = np.array(starts).T, np.empty((self._count, blocks), _BIND)
        rows = self._u32_at[at + 8]
        flag_at = at + 12 + rows
        has_lengths, lengths = self._bytes[flag_at], flag_at + (self._base + 1)
        binds["type"], binds["rows"] = self._u32_at[at + 4], rows
        binds["flags"], binds["lengths"] = at + (self._base + 12), lengths * has_lengths
        binds["data"] = lengths + 4 * (rows * has_lengths + 1)
        pointers = self._keep(binds) + np.arange(self._count) * binds.strides[0]
        return self._keep(pointers.astype(np.uintp))
