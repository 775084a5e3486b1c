"""A dataset as a bytewax source."""

import ctypes
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition

from tsgen_operators.chunk import Chunk
from tsgen_operators.dataset import Dataset, Feed, Lane
from tsgen_operators.sinks.target import Target
from tsgen_operators.supervisor import Supervisor

# bytewax closes epochs only while a source is awake, and stop requests need an answer.
_LONGEST_NAP = 0.05

_WARMING_NAP = 0.002
_SLOW_READ = 0.001

ALL_LANES = slice(None)

State = dict[str, Any]


def lane_names(count: int) -> list[str]:
    """A source and a sink with the same partition names get the same workers."""
    return [f"{index:05d}" for index in range(count)]


def _keep_thread_state() -> None:
    """bytewax's worker threads would otherwise make and drop a Python one for every call."""
    ctypes.pythonapi.PyGILState_Ensure()


class RowSource(FixedPartitionedSource[tuple[str, Chunk], State]):
    """Emits `(lane name, chunk)` pairs.

    The unit of parallelism is a lane, a fixed set of tables. A resumed dataflow carries on
    with exactly the rows that follow its snapshot. `share` leaves other lanes to other dataflows.

    `target` is that of a `RowSink` to which the chunks go straight. Each lane then starts with an
    empty chunk, which lists its tables if the target expects them, and schedules start once the
    connections stand. Paced rows are emitted a little early, to be encoded before they are due.
    """

    def __init__(
        self,
        dataset: Dataset,
        writers: int = 1,
        *,
        supervisor: Supervisor | None = None,
        target: Target[Any] | None = None,
        share: slice = ALL_LANES,
    ) -> None:
        self.lanes = dataset.lane_count(writers)
        self.layout = dataset.layout
        self._dataset = dataset
        self._supervisor = supervisor or Supervisor()
        self._target = target
        self._share = share

    def list_parts(self) -> list[str]:
        return lane_names(self.lanes)[self._share]

    def build_part(self, step_id: str, for_part: str, resume_state: State | None) -> "_Partition":
        _keep_thread_state()
        state = resume_state or {"position": None, "counts": {}}
        tally = self._supervisor.new_tally(state["counts"])
        lane = Lane(int(for_part), self.lanes, self._supervisor, tally)
        if self._target:
            lane = replace(lane, sink_waits=True, as_text=self._target.encodes_text)
        self._supervisor.unfinished_lanes.add(lane.index)
        return _Partition(for_part, self._dataset, lane, state["position"], self._target)


class _Partition(StatefulSourcePartition[tuple[str, Chunk], State]):
    def __init__(
        self, name: str, dataset: Dataset, lane: Lane, start: Any, target: Target[Any] | None
    ) -> None:
        self._name = name
        self._dataset = dataset
        self._lane = lane
        self._start = start
        self._to_greet = target
        self._feed: Feed | None = None
        self._read_was_slow = False

    def next_batch(self) -> list[tuple[str, Chunk]]:
        supervisor = self._lane.supervisor
        if not supervisor.stopping:
            try:
                return [(self._name, chunk) for chunk in self._read()]
            except StopIteration:
                supervisor.unfinished_lanes.discard(self._lane.index)
            except Exception as error:
                supervisor.fail(error)
        supervisor.check()
        raise StopIteration

    def _read(self) -> list[Chunk]:
        if self._to_greet:
            tables = (
                self._dataset.lane_tables(self._lane) if self._to_greet.expects_tables else None
            )
            self._to_greet, empty = None, Chunk.empty(self._dataset.layout)
            return [replace(empty, tables=tables or empty.tables)]
        if self._feed is None:
            if self._lane.supervisor.warming:
                return []
            self._feed = self._dataset.feed(self._lane, self._start)
        began = self._lane.supervisor.clock.now()
        chunks = self._feed.read() if self._feed.wake_at() <= began else []
        self._read_was_slow = self._lane.supervisor.clock.now() - began > _SLOW_READ
        self._lane.tally.counts["rows_generated"] += sum(map(len, chunks))
        return chunks

    def next_awake(self) -> datetime | None:
        now = self._lane.supervisor.clock.now()
        if self._read_was_slow:
            # bytewax counts a nap from before the read, and so would oversleep by its length.
            return datetime.fromtimestamp(0, UTC)
        wake_at = self._feed.wake_at() if self._feed else now + _WARMING_NAP
        return datetime.fromtimestamp(min(max(wake_at, now - 1), now + _LONGEST_NAP), UTC)

    def snapshot(self) -> State:
        position = self._feed.position() if self._feed else self._start
        return {"position": position, "counts": dict(self._lane.tally.counts)}

    def close(self) -> None:
        # An exception here would abort the process.
        try:
            if self._feed:
                self._feed.close()
        except Exception as error:
            self._lane.supervisor.fail(error)
