"""Binary records that all have the same fields at the same places."""

import numpy as np
import pyarrow as pa

from tsgen_operators.arrays import AnyArray, from_rows

# Scattered writes take half the time while they stay within the processor's cache.
_CACHED_BYTES = 1 << 19
_FEWEST_AT_ONCE = 512


class Records:
    """A template of the constant bytes, and the arrays that fill its gaps."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._template = bytearray()
        self._gaps: list[tuple[int, AnyArray]] = []

    @property
    def width(self) -> int:
        return len(self._template)

    def append(self, *fields: bytes | AnyArray) -> None:
        """An array's values are shared out evenly among the records."""
        for field in fields:
            if isinstance(field, bytes):
                self._template += field
            else:
                self._gaps.append((self.width, field.reshape(self._count, -1)))
                self._template += bytes(field.nbytes // self._count)

    def array(self) -> pa.Array:
        records = np.empty((self._count, self.width), np.uint8)
        fills = [
            (records[:, start : start + values[0].nbytes].view(values.dtype), values)
            for start, values in self._gaps
        ]
        at_once = min(max(_CACHED_BYTES // self.width, _FEWEST_AT_ONCE), self._count)
        blanks = np.frombuffer(self._template * at_once, np.uint8).reshape(at_once, -1)
        for first in range(0, self._count, at_once):
            part = slice(first, first + at_once)
            records[part] = blanks[: self._count - first]
            for gap, values in fills:
                gap[part] = values[part]
        return from_rows(records)
