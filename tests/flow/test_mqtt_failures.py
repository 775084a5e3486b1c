import json
import signal
import time

import pytest

import tsgen_flow
from tests.support.cli import one_step, wait_until
from tests.support.mosquitto import free_ports

SCHEMA = {
    "columns": [{"name": "ts", "type": "timestamp", "start": 0}, {"name": "v", "type": "int"}]
}
RETRY = {"max_retries": 1000, "retry_interval_ms": 20}
SKIP = {"on_failure": "skip"}


def config_of(block, *, tables=1, rows=-1, generation=None, **options):
    options = {"template": '["{table}",{ts}]', **options}
    keys = {"tables": tables, "rows": rows, "generation": generation, "schema": SCHEMA}
    return one_step("mqtt/publish", options, mqtt=block, **keys)


def rows_in(messages):
    return [tuple(json.loads(message.payload)) for message in messages]


def numbered(count, tables=1):
    return [(f"d{table}", ts) for table in range(tables) for ts in range(count)]


def test_a_refused_connection_is_one_line(cli):
    uri = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    error = cli.run(config_of({"uri": uri}, failure_handling=RETRY)).error
    assert error.endswith(f"MQTT broker {uri}: cannot connect: connection refused")
    assert "\n" not in error


def test_a_wrong_password_is_never_skipped_or_shown(cli, mosquitto):
    result = cli.run(config_of(mosquitto.block(), failure_handling=SKIP), "-p", "hunter2", "-v")
    assert "check user and password" in result.error
    assert "hunter2" not in result.stderr + json.dumps(result.summary)


@pytest.mark.parametrize(
    ("qos", "clients"), [(0, "per-writer"), (1, "per-table"), (2, "per-writer")]
)
@pytest.mark.parametrize("mishap", ["kill", "pause"])
def test_a_dead_or_silent_broker_ends_the_run(cli, mosquitto, mishap, qos, clients):
    subscriber = mosquitto.subscribe()
    options = {"qos": qos, "clients": clients, "rate": {"rows_per_second": 500}}
    run = cli.start(config_of(mosquitto.block(), failure_handling={"timeout": 2}, **options))
    subscriber.wait_for(10)
    getattr(mosquitto, mishap)()
    result = run.wait()
    causes = ["no answer for 2 s"] if mishap == "pause" else ["closed", "connection refused"]
    assert mosquitto.uri() in result.error
    assert any(cause in result.error for cause in causes)
    assert result.step["rows_delivered"] < result.step["rows_generated"]


@pytest.mark.parametrize(
    ("qos", "clients"), [(1, "per-writer"), (2, "per-writer"), (1, "per-table")]
)
def test_retries_lose_nothing_across_a_restart(cli, start_mosquitto, qos, clients):
    broker = start_mosquitto("persistence true")
    subscriber = broker.subscribe(client_id="reader")
    options = {"qos": qos, "clients": clients, "rate": {"rows_per_second": 1000}, "concurrency": 2}
    keys = {"tables": 6, "rows": 200, "generation": {"interlace": 1}}
    run = cli.start(config_of(broker.block(), failure_handling=RETRY, **options, **keys))
    subscriber.wait_for(50)
    broker.restart()
    result = run.wait()
    assert (result.status, result.step["rows_delivered"]) == (0, 1200)
    wait_until(lambda: len(set(rows_in(subscriber.messages))) == 1200)
    assert set(rows_in(subscriber.messages)) == set(numbered(200, 6))


def hang_up_once(broker, hook, after):
    """The hook's call number `after` + 1 drops the connection, having done nothing."""
    usual, calls = getattr(broker, hook), iter(range(10**9))

    def scripted(peer, item):
        if next(calls) == after:
            raise ConnectionError
        usual(peer, item)

    setattr(broker, hook, scripted)


def test_a_retry_sends_only_what_was_not_acknowledged(scripted_broker):
    hang_up_once(scripted_broker, "on_publish", 37)
    block = scripted_broker.block | {"max_inflight": 1}
    step = tsgen_flow.run(config_of(block, rows=100, qos=1, failure_handling=RETRY)).steps[0]
    assert rows_in(scripted_broker.published) == numbered(100)
    assert (step.rows_delivered, step.retries, step.counts["reconnections"]) == (100, 1, 1)


def test_qos_0_rows_count_only_once_the_broker_has_read_them(scripted_broker):
    hang_up_once(scripted_broker, "on_publish", 95)
    block = scripted_broker.block | {"max_buffered_messages": 10}
    with pytest.raises(tsgen_flow.RunError, match="closed the connection") as caught:
        tsgen_flow.run(config_of(block, rows=100))
    assert caught.value.summary.steps[0].rows_delivered == 90


def test_a_slow_broker_is_not_silent_at_qos_0(scripted_broker):
    scripted_broker.on_publish = lambda *_: time.sleep(0.004)
    config = config_of(scripted_broker.block, rows=1000, failure_handling={"timeout": "3s"})
    assert tsgen_flow.run(config).rows_delivered == 1000


def test_a_broker_that_answers_only_pings_times_out(scripted_broker):
    scripted_broker.on_publish = lambda *_: None
    block = scripted_broker.block | {"keep_alive": 1}
    with pytest.raises(tsgen_flow.TsgenError, match="no answer for 2 s"):
        tsgen_flow.run(config_of(block, rows=3, qos=1, failure_handling={"timeout": "2s"}))


def test_skipping_counts_the_unacknowledged_rows(scripted_broker):
    hang_up_once(scripted_broker, "on_publish", 37)
    block = scripted_broker.block | {"max_inflight": 1}
    keys = {"rows": 2100, "generation": {"rows_per_batch": 1000}}
    step = tsgen_flow.run(config_of(block, qos=1, failure_handling=SKIP, **keys)).steps[0]
    assert step.rows_delivered == len(scripted_broker.published) == 2100 - step.rows_skipped
    assert step.rows_skipped in (963, 1963)


class ExactlyOnce:
    """The receiver's side of QoS 2, with a session that outlives connections."""

    def __init__(self, broker, held=()):
        self.held = set(held)
        self._broker = broker
        self._release = broker.on_release
        broker.session_present = True
        broker.on_publish, broker.on_release = self.on_publish, self.on_release

    def on_publish(self, peer, message):
        if message.id not in self.held:
            self.held.add(message.id)
            self._broker.published.append(message)
        peer.sendall(b"\x50\x02" + message.id.to_bytes(2))

    def on_release(self, peer, packet_id):
        self.held.discard(packet_id)
        self._release(peer, packet_id)


@pytest.mark.parametrize("hook", ["on_publish", "on_release"])
@pytest.mark.parametrize("after", [25, 47, 66])
def test_qos_2_on_a_persistent_session_is_exactly_once(scripted_broker, hook, after):
    receiver = ExactlyOnce(scripted_broker, held=[1, 2])
    hang_up_once(scripted_broker, hook, after)
    block = scripted_broker.block | {"clean_session": False}
    keys = {"rows": 100, "generation": {"rows_per_batch": 7}}
    step = tsgen_flow.run(config_of(block, qos=2, failure_handling=RETRY, **keys)).steps[0]
    assert rows_in(scripted_broker.published) == numbered(100)
    assert (step.rows_delivered, step.retries, receiver.held) == (100, 1, set())


def test_stalled_acknowledgements_hold_the_sender_back(scripted_broker):
    open_ids, reused = set(), []

    def acknowledge_late(peer, message):
        reused.extend(open_ids & {message.id})
        open_ids.add(message.id)
        scripted_broker.published.append(message)
        if len(scripted_broker.published) in (65_535, 70_000):
            peer.sendall(b"".join(b"\x40\x02" + id_.to_bytes(2) for id_ in open_ids))
            open_ids.clear()

    scripted_broker.on_publish = acknowledge_late
    block = scripted_broker.block | {"max_buffered_messages": 100_000}
    assert tsgen_flow.run(config_of(block, rows=70_000, qos=1)).steps[0].rows_delivered == 70_000
    assert not reused
    assert rows_in(scripted_broker.published) == numbered(70_000)


def test_max_buffered_messages_is_the_most_left_unconfirmed(scripted_broker):
    scripted_broker.on_publish = lambda peer, message: scripted_broker.published.append(message)
    block = scripted_broker.block | {"max_buffered_messages": 25}
    with pytest.raises(tsgen_flow.RunError, match="no answer for 1 s"):
        tsgen_flow.run(config_of(block, qos=1, failure_handling={"timeout": 1}))
    wait_until(lambda: len(scripted_broker.published) >= 25)
    assert len(scripted_broker.published) == 25


@pytest.mark.parametrize(
    ("setting", "options", "cause"),
    [
        ("max_qos 1", {"qos": 2}, "takes QoS 1 at most"),
        ("retain_available false", {"retain": True}, "does not retain"),
        ("max_packet_size 100", {"topic": "t" * 100}, "at most 100 bytes"),
    ],
)
def test_limits_that_the_broker_announces_are_not_retried(start_mosquitto, setting, options, cause):
    block = start_mosquitto(setting).block(version="5")
    with pytest.raises(tsgen_flow.RunError, match=cause) as caught:
        tsgen_flow.run(config_of(block, failure_handling=RETRY, **options))
    assert caught.value.summary.steps[0].retries == 0


@pytest.mark.parametrize("qos", [1, 2])
def test_only_the_refused_messages_are_skipped(start_mosquitto, tmp_path, qos):
    rules = ["user root", "topic tsbench/d0", "topic tsbench/d2", "topic marker/#"]
    (tmp_path / "acl").write_text("\n".join(rules) + "\n")
    broker = start_mosquitto(f"acl_file {tmp_path / 'acl'}")
    subscriber = broker.subscribe()
    keys = {"tables": 3, "rows": 30, "generation": {"interlace": 1}, "concurrency": 1, "qos": qos}
    step = tsgen_flow.run(config_of(broker.block(version="5"), failure_handling=SKIP, **keys))
    assert (step.steps[0].rows_delivered, step.steps[0].rows_skipped) == (60, 30)
    assert sorted(rows_in(subscriber.drain())) == [r for r in numbered(30, 3) if r[0] != "d1"]
    with pytest.raises(tsgen_flow.RunError, match="'tsbench/d1': not authorized"):
        tsgen_flow.run(config_of(broker.block(version="5"), **keys))


def test_a_checkpoint_never_gets_ahead_of_the_broker_at_qos_0(cli, scripted_broker):
    def read_no_more(peer, message):
        if len(scripted_broker.published) >= 300 and not resumed:
            wait_until(lambda: resumed)
            raise ConnectionError
        scripted_broker.published.append(message)

    resumed = []
    scripted_broker.on_publish = read_no_more
    checkpoint = {"enabled": True, "interval_sec": 0.02}
    options = {"checkpoint": checkpoint, "rate": {"rows_per_second": 1000}}
    config = config_of(scripted_broker.block, rows=600, failure_handling={"timeout": 2}, **options)
    assert "no answer" in cli.run(config).error
    resumed.append(True)
    assert cli.succeed(config).step["rows_delivered"] == 600
    assert set(rows_in(scripted_broker.published)) == set(numbered(600))


def test_an_interrupt_leaves_true_totals(cli, mosquitto):
    subscriber = mosquitto.subscribe()
    run = cli.start(config_of(mosquitto.block(), tables=4, rate={"rows_per_second": 500}))
    subscriber.wait_for(20)
    run.process.send_signal(signal.SIGINT)
    assert run.wait().step["rows_delivered"] == len(subscriber.drain())
