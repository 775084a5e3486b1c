"""Pacing, restamping and faults, on a virtual clock."""

import json
import pickle
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import START, TIMESTAMP, config_of
from tsgen_flow.compiler.shaping import step_dataset
from tsgen_flow.planner import load_plan
from tsgen_flow.step import Context
from tsgen_flow.testing import Harness
from tsgen_operators.clock import VirtualClock
from tsgen_operators.dataset import Lane
from tsgen_operators.supervisor import Supervisor
from tsgen_operators.timing.restamp import Stamper

NOW = datetime.fromtimestamp(START / 1000, UTC)
INDEX = {"name": "i", "type": "int", "expr": "_i"}


def sent(options, time=None, **keywords):
    """Each row as a dict, with `at`: the seconds after the start at which it left."""
    config = config_of([{**TIMESTAMP, **(time or {})}, INDEX], options, **keywords)
    harness = Harness(config, now=NOW)
    return [row | {"at": (harness.now() - NOW).total_seconds()} for row in harness.rows()]


def times(rows):
    return [pytest.approx(row["at"], abs=0.006) for row in rows]


def interval(strategy, **keys):
    return {
        "concurrency": 1,
        "time_interval": {"enabled": True, "interval_strategy": strategy, **keys},
    }


PAIRS = {"tables": 1, "rows": 6, "generation": {"rows_per_batch": 2}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (interval("fixed", fixed_interval={"base_interval": 250}), [0, 0, 0.25, 0.25, 0.5, 0.5]),
        (interval("first_to_first"), [0, 0, 20, 20, 40, 40]),
        (interval("last_to_first"), [0, 0, 10, 10, 20, 20]),
        (
            interval("first_to_first", dynamic_interval={"max_interval": 3000, "min_interval": -1}),
            [0, 0, 3, 3, 6, 6],
        ),
        (
            interval("last_to_first", dynamic_interval={"min_interval": "1m"}),
            [0, 0, 60, 60, 120, 120],
        ),
        (interval("replay", speed=5), [0, 2, 4, 6, 8, 10]),
        (interval("literal", wait_strategy="busy_wait"), [7, 17, 27, 37, 47, 57]),
    ],
)
def test_strategies(options, expected):
    assert times(sent(options, {"start": "now + 7s", "step": "10s"}, **PAIRS)) == expected


def test_random_deviation_stays_within_its_bounds():
    options = interval("fixed", fixed_interval={"base_interval": 1000, "random_deviation": 200})
    gaps = np.diff(
        [row["at"] for row in sent(options, tables=1, rows=200, generation={"rows_per_batch": 1})]
    )
    assert 0.8 <= gaps.min() < 0.85 < 1.15 < gaps.max() <= 1.2


def test_literal_sends_no_row_early_or_late_in_any_table():
    rows = sent(interval("literal") | {"concurrency": 2}, {"step": 7}, tables=5, rows=300)
    delays = [row["at"] - (row["ts"] - NOW).total_seconds() for row in rows]
    assert len(rows) == 1500
    assert -1e-6 <= min(delays) <= max(delays) <= 0.0051


def per_second(rows):
    counts = Counter(int(row["at"] + 1e-4) for row in rows)
    return [counts[second] for second in range(max(counts) + 1)]


@pytest.mark.parametrize(("tables", "writers"), [(1, 1), (100, 8), (10, 7), (100, 100)])
def test_a_rate_is_the_total_over_all_writers(tables, writers):
    options = {"concurrency": writers, "duration": "10s", "rate": {"rows_per_second": 200}}
    rows = sent(options, tables=tables, rows=-1, generation={"interlace": 1})
    assert len(rows) == 2000
    assert per_second(rows)[:10] == pytest.approx([200] * 10, abs=3)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (
            {"burst": {"rows_per_second": 1000, "for": "1s", "every": "3s", "after": "1s"}},
            [100, 1000, 100, 100, 1000, 100],
        ),
        ({"burst": {"rows_per_second": 500, "for": "2s"}}, [500, 500, 100, 100, 100, 100]),
        ({"rows_per_second": 0, "ramp": {"to": 800, "over": "4s"}}, [100, 300, 500, 700, 800, 800]),
    ],
)
def test_bursts_and_ramps(rate, expected):
    options = {"concurrency": 2, "duration": 6, "rate": {"rows_per_second": 100, **rate}}
    small_chunks = {"rows_per_batch": 70, "num_cached_batches": 1}
    rows = sent(options, tables=2, rows=-1, generation=small_chunks)
    assert per_second(rows)[:6] == pytest.approx(expected, abs=7)
    assert len(rows) == pytest.approx(sum(expected), abs=1)


def test_rate_limit_is_per_generator():
    rows = sent(
        {"concurrency": 4}, tables=4, rows=100, generation={"rate_limit": 50, "concurrency": 2}
    )
    assert per_second(rows) == pytest.approx([100] * 4, abs=2)


def test_restamping_never_repeats_a_timestamp_within_a_table():
    options = {"restamp": True, "rate": {"rows_per_second": 900}}
    rows = sent(options, {"start": 5}, rows=600, generation={"interlace": 1})
    assert len({(row["table"], row["ts"]) for row in rows}) == 1800
    assert max(abs((row["ts"] - NOW).total_seconds() - row["at"]) for row in rows) < 0.01


@given(st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1), max_size=3))
def test_each_stamp_is_its_time_or_the_next_free_tick_of_its_table(chunks):
    stamper, latest, now = Stamper(), {}, START * 10**6
    for rows in chunks:
        codes, waits = np.array(rows).T
        times, expected = now + np.cumsum(waits), []
        for code, time in zip(codes, times, strict=True):
            latest[code] = now = max(latest.get(code, 0) + 1, time)
            expected.append(now)
        assert stamper.stamp(codes, times).tolist() == expected


def test_a_duration_ends_a_step_whose_next_batch_is_far_off():
    options = interval("fixed", fixed_interval={"base_interval": "1h"}) | {"duration": 10}
    harness = Harness(config_of([INDEX], options, **PAIRS), now=NOW)
    assert len(harness.table()) == 2
    assert (harness.now() - NOW).total_seconds() == pytest.approx(10)


def identities(rows):
    return Counter((row["table"], row["i"]) for row in rows)


def test_faults_hit_the_same_rows_however_they_are_sent():
    faults = [{"kind": "drop", "ratio": 0.1}, {"kind": "duplicate", "ratio": 0.2}]
    plain = identities(sent({"faults": faults, "concurrency": 1}, tables=4, rows=500))
    other = {"faults": faults, "concurrency": 3, "restamp": True, "rate": {"rows_per_second": 1e4}}
    assert plain == identities(sent(other, tables=4, rows=500, generation={"interlace": 2}))
    assert Counter(plain.values()) == pytest.approx({1: 1440, 2: 360}, rel=0.15)


def test_a_corrupt_event_comes_once_at_its_time():
    fault = {"kind": "corrupt", "after": "15m", "count": 1, "payload": "flowERROR"}
    options = {"path": "-", "faults": [fault], "rate": {"rows_per_second": 1}, "duration": "16m"}
    messages = Harness(config_of([INDEX], options, uses="file/write", rows=-1), now=NOW).messages()
    assert [(m.sent_at - NOW).total_seconds() for m in messages if m.payload == b"flowERROR"] == [
        900
    ]
    assert sum("i" in json.loads(m.payload) for m in messages if m.payload != b"flowERROR") == 959


def test_paced_late_rows_wait_on_the_clock():
    options = interval("literal") | {"faults": [{"kind": "late", "ratio": 0.1, "by": "5s"}]}
    rows = sent(options, {"step": "1s"}, rows=200)
    delays = Counter(round(row["at"] - (row["ts"] - NOW).total_seconds()) for row in rows)
    assert delays == pytest.approx({0: 540, 5: 60}, abs=20)
    assert len(identities(rows)) == len(rows) == 600


@pytest.mark.parametrize("interlace", [0, 1])
def test_disorder_withholds_rows_within_its_span_and_loses_none(interlace):
    span = {"time_start": START + 100, "time_end": START + 300, "ratio": 0.3, "latency_range": 20}
    generation = {
        "data_disorder": [span],
        "interlace": interlace,
        "rows_per_batch": 40,
        "num_cached_batches": 1,
    }
    rows = sent({"concurrency": 1}, rows=310, generation=generation)
    assert len(identities(rows)) == len(rows) == 930
    order = np.array([row["i"] for row in rows if row["table"] == "d1"])
    behind = np.maximum.accumulate(order) - order
    assert 40 < np.count_nonzero(behind) < 80
    assert behind.max() < 30
    assert 100 <= order[behind > 0].min() <= order[behind > 0].max() < 300


def test_every_stage_resumes_from_its_position():
    options = {
        "rate": {"rows_per_second": 300},
        "faults": [
            {"kind": "late", "ratio": 0.2, "by": 0.3},
            {"kind": "drop", "count": 5, "after": 1},
        ],
    }
    span = {"time_start": START, "time_end": START + 999, "ratio": 0.2, "latency_range": 30}
    walk = {"name": "w", "type": "double", "expr": "_last + math.random()", "none_ratio": 0.2}
    generation = {
        "interlace": 1,
        "rows_per_batch": 9,
        "num_cached_batches": 9,
        "data_disorder": [span],
    }
    step = load_plan(config_of([walk], options, rows=200, generation=generation)).choose()

    def read(restart_every):
        clock, position, rows = VirtualClock(1000.0), None, []
        while True:
            supervisor = Supervisor(clock)
            feed = step_dataset(step, Context(1, 0)).feed(
                Lane(0, 1, supervisor, supervisor.new_tally()), position
            )
            for _ in range(restart_every):
                clock.sleep_until(feed.wake_at())
                try:
                    chunks = feed.read()
                except StopIteration:
                    return sorted(rows, key=str), clock.now()
                rows += [row for chunk in chunks for row in chunk.plain_batch().to_pylist()]
            position = pickle.loads(pickle.dumps(feed.position()))

    (whole, ended), (resumed, ended_too) = read(10**9), read(37)
    assert len(whole) == 595
    assert resumed == whole
    assert ended_too == pytest.approx(ended, abs=0.02)


def test_unpaced_rows_come_in_portions_of_whole_batches_and_resume_between_them():
    generation = {"interlace": 1, "rows_per_batch": 3}
    step = load_plan(config_of([INDEX], tables=3, rows=5, generation=generation)).choose()
    supervisor, position, portions = Supervisor(), None, []
    supervisor.portion = 4
    for _ in range(3):
        lane = Lane(0, 1, supervisor, supervisor.new_tally())
        feed = step_dataset(step, Context(1, 0)).feed(lane, position)
        portions += [chunk.column(0).to_pylist() for chunk in feed.read()]
        position = feed.position()
    assert portions == [[0, 0, 0, 1, 1, 1], [2, 2, 2, 3, 3, 3], [4, 4, 4]]
