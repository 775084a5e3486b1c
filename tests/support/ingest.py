"""Helpers for tests of `from_mqtt`: an ordinary publisher, and a running ingest."""

import json
import signal

from paho.mqtt import client as paho

from tests.support.cli import wait_until
from tests.support.mosquitto import PASSWORD, USER


def publish(broker, messages, topic="in/a", qos=1, retain=False):
    """Each message is bytes, JSON data, or a (topic, message) tuple. Returns once all are taken."""
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.username_pw_set(USER, PASSWORD)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    wait_until(client.is_connected)
    sent = []
    for message in messages:
        own_topic, body = message if isinstance(message, tuple) else (topic, message)
        payload = body if isinstance(body, bytes) else json.dumps(body)
        sent.append(client.publish(own_topic, payload, qos, retain))
    wait_until(lambda: all(info.is_published() for info in sent))
    client.disconnect()
    client.loop_stop()


def start_ingest(cli, config, *arguments, env=None):
    return wait_until_subscribed(cli.start(config, *arguments, env=env))


def wait_until_subscribed(started):
    wait_until(lambda: "subscribed to" in started.stderr or started.process.poll() is not None)
    assert started.process.poll() is None, started.stderr
    return started


def stop(started):
    assert started.process.poll() is None, started.stderr
    started.process.send_signal(signal.SIGINT)
    result = started.wait()
    assert result.step["status"] == "interrupted", result.stderr
    assert result.step["error"] is None
    return result


def json_lines(path):
    """The whole lines of a file that may be growing, or absent."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
