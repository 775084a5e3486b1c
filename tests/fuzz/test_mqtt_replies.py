"""A broker's damaged packets end in a one-line error, and never count for more than they say."""

import io
from contextlib import closing

import pytest

from tests.fuzz.mutation import chances, damaged, outcome, serving
from tests.support.cli import one_step
from tests.support.scripted_broker import read_packet
from tsgen_operators.errors import TargetError
from tsgen_operators.ingest.subscriber import Subscriber, Subscription
from tsgen_operators.mqtt.broker import Broker
from tsgen_operators.mqtt.login import connect

# In MQTT 5: a receive maximum, a keep-alive, a maximum packet size and a reason string.
CONNACKS = {
    "3.1.1": b"\x20\2\0\0",
    "5": b"\x20\x13\0\0\x10\x21\0\x09\x13\0\x3c\x27\0\0\x10\0\x1f\0\2ok",
}


def saying(data):
    def answer(peer, file):
        file.read(1)
        peer.sendall(data)

    return serving(answer)


def packets_in(data):
    file = io.BytesIO(data)
    return list(iter(lambda: read_packet(file), None))


def log_in(data, version="3.1.1", **settings):
    with saying(data) as port:
        connect(Broker("127.0.0.1", port, version=version, **settings), "me", 60).stream.close()


@pytest.mark.parametrize("version", CONNACKS)
def test_answers_to_a_login(version):
    log_in(CONNACKS[version], version)
    refused = 0
    for chance in chances(100):
        try:
            log_in(damaged(chance, CONNACKS[version]), version)
        except TargetError:
            refused += 1
    assert refused


@pytest.mark.parametrize("connack", [b"\x20\x80\0", b"\x20\x81\0\0"])
def test_a_short_connack_with_a_padded_length(connack):
    with pytest.raises(TargetError, match="not MQTT"):
        log_in(connack)


@pytest.mark.parametrize("header", [b"Sec-WebSocket-Accept:x", b"Sec-WebSocket-Accept: \xff"])
def test_a_malformed_websocket_handshake(header):
    with pytest.raises(TargetError, match="the WebSocket handshake failed"):
        log_in(b"HTTP/1.1 101 OK\r\n" + header + b"\r\n\r\n", websocket_path="/mqtt")


@pytest.mark.parametrize("version", CONNACKS)
def test_what_a_subscriber_reads(version):
    extra = b"\2\1\1" * (version == "5")
    bodies = [(0x32, b"\0\1t\0\7" + extra + b"{}"), (0x30, b"\0\1u" + extra + b"payload")]
    bodies += [(0xD0, b""), (0x31, b"\0\3a/b" + extra), (0xE0, b"\x8b")]
    stream = b"".join(bytes([first, len(body)]) + body for first, body in bodies[:-1] * 2)
    greeting, received = CONNACKS[version] + b"\x90\3\0\1\1", 0
    for chance in chances(100):
        data, payloads = damaged(chance, stream), []
        with saying(greeting + data) as port, pytest.raises(TargetError):
            wanted = Subscription(Broker("127.0.0.1", port, version=version), "me", "#")
            with closing(Subscriber(wanted, 60)) as subscriber:
                while True:
                    if messages := subscriber.receive(1):
                        payloads += messages.payloads.to_pylist()
        sent = [body for first, body in packets_in(data) if first >> 4 == 3]
        assert len(payloads) <= len(sent)
        assert all(map(bytes.endswith, sent, payloads))
        received += len(payloads)
    assert received


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_what_a_publisher_reads(qos):
    kinds = [(), (0x40,), (0x50, 0x70)][qos]
    answers = b"".join(bytes([k, 2, 0, n]) for k in kinds for n in range(1, 5)) or b"\xd0\0"
    for chance in chances(12):
        data = damaged(chance, answers)

        def answer(peer, file, data=data):
            read_packet(file)
            peer.sendall(CONNACKS["5"])
            for _ in range(4):
                read_packet(file)
            peer.sendall(data)

        with serving(answer) as port:
            block = {"uri": f"tcp://127.0.0.1:{port}", "version": 5}
            config = one_step("mqtt/publish", {"qos": qos, "concurrency": 1}, tables=1, mqtt=block)
            delivered = outcome(config).rows_delivered
        packets = [(first >> 4, body) for first, body in packets_in(data)]
        taken = {body[:2] for kind, body in packets if kind in (4, 5) and body[2:3] < b"\x80"}
        assert delivered <= (len(taken) if qos else 4 * any(kind == 13 for kind, _ in packets))
