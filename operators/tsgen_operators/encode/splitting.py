"""Cuts encoded rows into requests that a server will take."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from tsgen_operators.arrays import Ints, run_starts
from tsgen_operators.chunk import DEPARTURE, Chunk

_FEWEST_MESSAGES = 1000


def split_spans(
    spans: Iterable[tuple[int, int]], offsets: Ints, max_bytes: int, max_items: int | None = None
) -> Iterator[tuple[int, int]]:
    """Split each span of items until it is within the limits, or is a single item.

    Item i takes the bytes from `offsets[i]` to `offsets[i + 1]`.
    """
    for start, stop in spans:
        while start < stop:
            end = min(stop, start + max_items) if max_items else stop
            if offsets[end] - offsets[start] > max_bytes:
                fitting = np.searchsorted(offsets, int(offsets[start]) + max_bytes, "right") - 1
                end = max(start + 1, int(fitting))
            yield start, end
            start = end


def departure_spans(chunk: Chunk) -> Iterator[tuple[int, int]]:
    """The rows that leave together, for a target to which batches mean nothing."""
    starts = run_starts(chunk.marks[DEPARTURE]).tolist() if DEPARTURE in chunk.marks else [0]
    return pairwise([*starts, len(chunk)])


def stream_spans(chunk: Chunk) -> Iterator[tuple[int, int]]:
    """Batches, with small ones put together: on a stream of messages their ends do not show."""
    cuts = chunk.cuts
    ends_group = np.diff((cuts - 1) // _FEWEST_MESSAGES) > 0
    if DEPARTURE in chunk.marks:
        ends_group |= np.diff(chunk.marks[DEPARTURE][cuts - 1]) > 0
    return pairwise([0, *cuts[np.append(ends_group, True)].tolist()])
