"""Paced rows reach the sink early, and leave no sooner than they are due."""

import time
from dataclasses import replace

import numpy as np
import pytest
from bytewax.testing import run_main

from tests.support.rows import config_of
from tsgen_flow.compiler.dataflow import pipeline_of
from tsgen_flow.planner import load_plan
from tsgen_operators.chunk import DEPARTURE, DUE
from tsgen_operators.clock import VirtualClock
from tsgen_operators.dataset import Lane
from tsgen_operators.sinks.null import NullTarget, RowsRequest
from tsgen_operators.sinks.target import Writer
from tsgen_operators.supervisor import Supervisor


def pipeline(uses="null/write", **options):
    options = {"concurrency": 2, "rate": {"rows_per_second": 3000}, **options}
    column = {"name": "i", "type": "int"}
    config = config_of(
        [column], options, uses=uses, tables=6, rows=200, generation={"interlace": 1}
    )
    plan = load_plan(config)
    return pipeline_of(plan.choose(), plan.new_context())


class Recording(NullTarget, Writer):
    """Notes each request's rows with the time at which they were sent."""

    def __init__(self, encode):
        self.encode = encode
        self.sent = []

    def writer(self, seat):
        return self

    def open(self):
        pass

    def send(self, request):
        self.sent.append((time.time(), request.chunk))

    def close(self):
        pass


def as_one_request(chunk):
    return [RowsRequest(rows=len(chunk), messages=1, size=0, chunk=chunk)]


def without_odd_rows(chunk):
    return RowsRequest.all_of(chunk.take(np.arange(0, len(chunk), 2)))


@pytest.mark.parametrize("encode", [RowsRequest.all_of, as_one_request, without_odd_rows])
def test_no_row_leaves_before_it_is_due_or_stamped(encode):
    target, supervisor = Recording(encode), Supervisor()
    restamped = pipeline(restamp=True, timestamp_precision="us")
    run_main(replace(restamped, target=target).dataflow(supervisor))
    counts = supervisor.total().counts
    assert counts["rows_delivered"] + counts["rows_empty"] == 1200
    for moment, chunk in target.sent:
        assert moment >= chunk.marks[DUE].max()
        assert chunk.timestamps / 1e6 == pytest.approx(
            np.clip(chunk.timestamps / 1e6, chunk.marks[DUE], moment), abs=1e-3
        )


def early_chunks(pipeline, request_seconds=0.0):
    supervisor = Supervisor(VirtualClock(1000.0))
    supervisor.request_seconds = request_seconds
    feed = pipeline.dataset.feed(Lane(0, 2, supervisor, supervisor.new_tally(), sink_waits=True))
    while True:
        supervisor.clock.sleep_until(feed.wake_at() + 1e-6)
        try:
            yield from ((supervisor.clock.now(), chunk) for chunk in feed.read())
        except StopIteration:
            return


@pytest.mark.parametrize(
    ("uses", "options"),
    [
        ("null/write", {}),
        ("file/write", {"path": "-"}),
        ("mqtt/publish", {}),
        ("kafka/produce", {}),
        ("tdengine/insert", {}),
        ("influxdb/write", {}),
    ],
)
def test_every_target_cuts_its_requests_at_the_ticks(uses, options):
    built, rows = pipeline(uses, **options), 0
    for now, chunk in early_chunks(built):
        ends = np.cumsum([request.rows for request in built.target.encode(chunk)])
        waits = np.repeat(chunk.marks[DEPARTURE][ends - 1], np.diff(ends, prepend=0))
        assert 0 <= (waits - chunk.marks[DUE]).min() <= (waits - chunk.marks[DUE]).max() <= 0.005
        assert chunk.marks[DUE][-1] <= now + 0.1001
        rows += ends[-1]
    assert rows == 600


def test_a_slow_target_gets_fewer_ticks():
    def ticks(request_seconds):
        chunks = early_chunks(pipeline(), request_seconds)
        return sum(len(np.unique(chunk.marks[DEPARTURE])) for _, chunk in chunks)

    assert ticks(0.001) >= 80
    assert 27 <= ticks(0.01) <= 36
    assert ticks(0.1) <= 9
