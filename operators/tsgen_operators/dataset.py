"""Where rows come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tsgen_operators.arrays import Ints
from tsgen_operators.chunk import Chunk
from tsgen_operators.layout import Layout, Tables
from tsgen_operators.supervisor import Supervisor
from tsgen_operators.tally import Tally


@dataclass(frozen=True)
class Lane:
    """One of a dataset's independent shares: a bytewax partition."""

    index: int
    count: int
    supervisor: Supervisor
    tally: Tally
    paced: bool = False
    """A long read would make rows late, so small chunks are better."""
    sink_waits: bool = False
    """The sink holds rows until their `DEPARTURE`, so they may be handed over early."""
    as_text: bool = True
    """The rows may be encoded as text, which takes memory."""


class Feed(ABC):
    """Reads one lane, keeping each table's rows in order.

    Its chunks are never empty. A table keeps its code: later chunks may only add tables.
    """

    @abstractmethod
    def read(self) -> list[Chunk]:
        """The next rows, or none yet. Never waits. Raises `StopIteration` at the end."""

    @abstractmethod
    def position(self) -> Any:
        """Plain data (numbers, bytes, lists, dicts) from which a new feed would carry on.

        It goes into checkpoints, and later reads must not change it.
        """

    def wake_at(self) -> float:
        """The earliest time on the lane's clock at which `read` may have rows."""
        return -math.inf

    def close(self) -> None:  # noqa: B027
        pass


class Dataset(ABC):
    """Rows that can be read from the start or from a saved position."""

    layout: Layout

    @abstractmethod
    def feed(self, lane: Lane, position: Any = None) -> Feed: ...

    def lane_count(self, writers: int) -> int:
        return 1

    def writers_per_lane(self, writers: int) -> int:
        """Above 1, the sink shares each lane's tables out among its writers."""
        return writers // self.lane_count(writers)

    def ordinals(self, lane: Lane, rows: Ints) -> Ints:
        """Where a lane's rows, counted from 0, come when all lanes advance evenly."""
        return rows * lane.count + lane.index

    def tables(self) -> Tables | None:
        """Every table with its tags, or None if they only appear as rows arrive."""
        return None

    def lane_tables(self, lane: Lane) -> Tables | None:
        """The tables of one lane, if known. May read the data."""
        return self.tables() if lane.count == 1 else None

    def row_count(self) -> int | None:
        """The number of rows, if it is finite and known without reading them."""
        return None

    def time_range(self) -> tuple[int, int | None] | None:
        """Least and greatest timestamp (None if endless), if knowable. May read the data."""
        return None


class Wrapper(Dataset):
    """A dataset that changes the timing or fate of another one's rows."""

    def __init__(self, inner: Dataset) -> None:
        self.inner = inner
        self.layout = inner.layout

    def lane_count(self, writers: int) -> int:
        return self.inner.lane_count(writers)

    def writers_per_lane(self, writers: int) -> int:
        return self.inner.writers_per_lane(writers)

    def ordinals(self, lane: Lane, rows: Ints) -> Ints:
        return self.inner.ordinals(lane, rows)

    def tables(self) -> Tables | None:
        return self.inner.tables()

    def lane_tables(self, lane: Lane) -> Tables | None:
        return self.inner.lane_tables(lane)

    def row_count(self) -> int | None:
        return self.inner.row_count()

    def time_range(self) -> tuple[int, int | None] | None:
        return self.inner.time_range()


class WrappedFeed(Feed):
    """Passes on to an inner feed whatever a subclass leaves alone."""

    def __init__(self, inner: Feed, lane: Lane) -> None:
        self._inner = inner
        self._lane = lane
        self._clock = lane.supervisor.clock

    def wake_at(self) -> float:
        return self._inner.wake_at()

    def close(self) -> None:
        self._inner.close()


def read_chunks(
    dataset: Dataset, writers: int = 1, supervisor: Supervisor | None = None
) -> Iterator[Chunk]:
    """Read all lanes in turn without a dataflow, waiting on the supervisor's clock."""
    supervisor = supervisor or Supervisor()
    count = dataset.lane_count(writers)
    lanes = [Lane(index, count, supervisor, supervisor.new_tally()) for index in range(count)]
    feeds = [dataset.feed(lane) for lane in lanes]
    try:
        while feeds:
            supervisor.clock.sleep_until(min(feed.wake_at() for feed in feeds))
            for feed in [feed for feed in feeds if feed.wake_at() <= supervisor.clock.now()]:
                try:
                    chunks = feed.read()
                except StopIteration:
                    feeds.remove(feed)
                    feed.close()
                else:
                    yield from chunks
    finally:
        for feed in feeds:
            feed.close()
