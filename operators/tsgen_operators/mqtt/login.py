"""Connects and logs in through paho, then hands the socket over for bulk use."""

import errno
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tsgen_operators.errors import AccessError, ConnectionLostError, TargetError
from tsgen_operators.mqtt.broker import Broker, cause_of
from tsgen_operators.mqtt.packets import body_span, reason_text
from tsgen_operators.mqtt.stream import CLOSED, Stream

_NEVER_EXPIRES = 0xFFFF_FFFF
# MQTT 3.1.1's return codes, as their MQTT 5 reason codes.
_REASONS = {1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}
# Unspecified, unavailable, busy, over quota, connecting too fast.
_PASSING = (0x80, 0x88, 0x89, 0x97, 0x9F)
_HINTS = {
    0x84: "; try the other mqtt.version",
    0x85: "; check client_id",
    0x86: "; check user and password",
    0x87: "; check user and password",
}
_SCHEME_HINT = "check the URI's scheme and port"
_NOT_MQTT = f"the answer to the login is not MQTT; {_SCHEME_HINT}"
_NOT_WEBSOCKET = f"the WebSocket handshake failed; {_SCHEME_HINT}, and its path"


@dataclass(frozen=True)
class Link:
    """A connection that the broker has accepted. Keeping it alive is up to its holder."""

    stream: Stream
    unread: bytes
    """What arrived behind the CONNACK. It comes before anything that the stream reads."""
    session_present: bool
    keep_alive: int
    """In seconds, as the broker wants it. 0 means none."""
    announced: Mapping[str, Any]
    """The CONNACK's MQTT 5 properties by paho's names, such as `ReceiveMaximum`."""


def connect(
    broker: Broker, client_id: str, timeout: float, properties: Mapping[str, Any] | None = None
) -> Link:
    """Raises `AccessError` or `TargetError` if trying again is useless, else `ConnectionLostError`.

    `properties` go into an MQTT 5 CONNECT, by paho's names. Unless they hold a
    `SessionExpiryInterval`, a session that is not clean lasts for ever, as in 3.1.1.
    """
    deadline = time.monotonic() + timeout
    try:
        stream = _send_connect(broker, client_id, timeout, properties or {})
    except OSError as error:
        raise _connect_failure(error, timeout) from None
    except (IndexError, UnicodeDecodeError):  # paho, at a header that it cannot take apart
        raise ConnectionLostError(_NOT_WEBSOCKET) from None
    except UnicodeError:
        raise TargetError("cannot connect: this is not a valid host name") from None
    try:
        return _accepted(broker, stream, *_read_connack(broker, stream, deadline, timeout))
    except BaseException:
        stream.close()
        raise


def _send_connect(
    broker: Broker, client_id: str, timeout: float, properties: Mapping[str, Any]
) -> Stream:
    is_5 = broker.version == "5"
    client = paho.Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_5 else broker.clean_session,
        protocol=paho.MQTTv5 if is_5 else paho.MQTTv311,
        transport="tcp" if broker.websocket_path is None else "websockets",
    )
    client.connect_timeout = timeout
    if broker.user:
        client.username_pw_set(broker.user, broker.password or None)
    if broker.tls:
        client.tls_set_context(broker.tls.context)
    if broker.websocket_path is not None:
        client.ws_set_options(broker.websocket_path)
    session: dict[str, Any] = {}
    if is_5:
        lasting = {} if broker.clean_session else {"SessionExpiryInterval": _NEVER_EXPIRES}
        session = {"clean_start": broker.clean_session, "properties": _packed(lasting, properties)}
    client.connect(broker.host, broker.port, broker.keep_alive, **session)
    deadline = time.monotonic() + timeout
    while client.socket() and client.want_write() and time.monotonic() < deadline:
        client.loop_write()
    sock: Any = client.socket()
    if sock is None:
        raise ConnectionLostError(_closed_at_login(broker))
    if broker.websocket_path is None:
        return Stream(sock, client)
    from tsgen_operators.mqtt.websocket import WebSocketStream

    return WebSocketStream(sock._socket, client)


def _packed(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> Properties:
    packed = Properties(PacketTypes.CONNECT)
    for name, value in {**defaults, **chosen}.items():
        setattr(packed, name, value)
    return packed


def _connect_failure(error: OSError, timeout: float) -> TargetError:
    if isinstance(error, ssl.SSLCertVerificationError):
        hint = "set ca_file to its authority's certificate, and use a host name that it lists"
        return AccessError(f"its certificate is not trusted ({error.verify_message}); {hint}")
    if isinstance(error, TimeoutError):
        return ConnectionLostError(f"cannot connect: no answer within {timeout:g} s")
    if isinstance(error, paho.WebsocketConnectionError):
        return ConnectionLostError(_NOT_WEBSOCKET)
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return ConnectionLostError(f"the handshake failed: {cause_of(error)}; {_SCHEME_HINT}")
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return AccessError("cannot connect: too many open files; raise `ulimit -n`")
    return ConnectionLostError(f"cannot connect: {cause_of(error)}")


def _closed_at_login(broker: Broker) -> str:
    certificate = ", and whether it wants a client certificate" if broker.tls else ""
    return f"{CLOSED} at login; {_SCHEME_HINT}, the broker's connection limit{certificate}"


def _read_connack(
    broker: Broker, stream: Stream, deadline: float, timeout: float
) -> tuple[bytes, bytes]:
    """The CONNACK's body, and what came after it."""
    data = b""
    while not (span := body_span(data)):
        if time.monotonic() > deadline or not stream.wait(deadline - time.monotonic()):
            raise ConnectionLostError(f"no answer to the login within {timeout:g} s")
        try:
            data += stream.read()
        except ConnectionLostError:
            raise ConnectionLostError(_closed_at_login(broker)) from None
        if data[:1] not in (b"", b"\x20"):
            raise TargetError(_NOT_MQTT)
    if span[1] - span[0] < 2:
        raise TargetError(_NOT_MQTT)
    return data[span[0] : span[1]], data[span[1] :]


def _accepted(broker: Broker, stream: Stream, connack: bytes, unread: bytes) -> Link:
    if reason := _REASONS.get(connack[1], connack[1]):
        kind = ConnectionLostError if reason in _PASSING else AccessError
        words = reason_text(PacketTypes.CONNACK, reason)
        raise kind(f"the login was refused: {words}{_HINTS.get(reason, '')}")
    announced: dict[str, Any] = {}
    if broker.version == "5":
        properties = Properties(PacketTypes.CONNACK)
        try:
            properties.unpack(connack[2:])
        except Exception:  # paho raises many kinds, with no common base.
            raise TargetError("the broker's answer to the login is malformed") from None
        announced = properties.json()
    keep_alive = announced.get("ServerKeepAlive", broker.keep_alive)
    return Link(stream, unread, bool(connack[0] & 1), keep_alive, announced)
