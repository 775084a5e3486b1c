"""One client's connection: its queue, its packet ids and its keep-alive."""

import math
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from tsgen_operators.errors import AccessError, ConnectionLostError, TargetError
from tsgen_operators.mqtt.broker import Broker
from tsgen_operators.mqtt.login import Link, connect
from tsgen_operators.mqtt.packets import DISCONNECT
from tsgen_operators.mqtt.stream import CLOSED
from tsgen_operators.sinks.mqtt.publishing import Publishing
from tsgen_operators.sinks.mqtt.request import Begun, Share
from tsgen_operators.sinks.mqtt.window import Window, pubrel

_DUPLICATE = 0x08
_FEWEST_BETWEEN_PINGS = 32
# With more than this, the broker has work to do while its answers gather.
_FEW_OUTSTANDING = 1024


class Client:
    """Only making one blocks. A method raises `TargetError` if the connection is of no more use.

    A message that the broker refuses stays unconfirmed, and the cause goes to `on_refusal`.
    """

    def __init__(
        self,
        broker: Broker,
        publishing: Publishing,
        name: str,
        timeout: float,
        on_refusal: Callable[[TargetError], None],
    ) -> None:
        self._id = publishing.client_id_of(name)
        link = connect(broker, self._id, timeout)
        if objection := _objection(link, publishing):
            link.stream.close()
            raise AccessError(objection)
        self.name = name
        self.stream = link.stream
        self._timeout = timeout
        self._on_refusal = on_refusal
        self._ping_after = link.keep_alive / 2 or math.inf
        self.largest_packet = link.announced.get("MaximumPacketSize")
        size = publishing.window(broker.version, link.announced.get("ReceiveMaximum"))
        self._window = Window(publishing.qos, size)
        self._window.read(link.unread)
        self._waiting: deque[Share] = deque()
        self._open: deque[Share] = deque()
        self._credited = 0
        self._room_wanted = 1
        self._inherits_ids = link.session_present and publishing.qos == 2
        self._resumes_exchanges = False
        self._opened_at = self._sent_at = self._heard_at = time.monotonic()

    @property
    def full(self) -> bool:
        """Whether some messages wait for room in the window or the socket."""
        return bool(self._waiting) or self.stream.backed_up

    @property
    def outstanding(self) -> int:
        return self._window.sent - self._window.settled

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._open)

    def queue(self, share: Share) -> None:
        if self.largest_packet:
            sizes = np.diff(share.ticket.offsets[share.start : share.stop + 1])
            for index in (np.flatnonzero(sizes > self.largest_packet) + share.start).tolist():
                if index > share.start:
                    self._waiting.append(share.split_off(index - share.start))
                limit = f"it takes packets of at most {self.largest_packet:,} bytes"
                self._refuse(share.split_off(1), TargetError(limit))
        if len(share):
            self._waiting.append(share)

    def receive(self) -> bool:
        if data := self.stream.read():
            window = self._window
            before = window.settled, len(window.received)
            try:
                window.read(data)
            finally:
                self._credit()
            # A broker that answers pings but no message would otherwise be waited for for ever.
            is_stuck = self.outstanding and before == (window.settled, len(window.received))
            if not (window.qos and is_stuck):
                self._heard_at = time.monotonic()
            if 0 < self.outstanding <= _FEW_OUTSTANDING:
                self.stream.acknowledge()
        return bool(data)

    def transmit(self) -> None:
        """Send as much as the window and the socket take."""
        window = self._window
        if self.stream.backed_up and self.stream.flush():
            # On a slow link, that the broker reads is the only sign of life for a while.
            self._heard_at = time.monotonic()
        if self._inherits_ids and self._waiting:
            self._take_over_session(self._waiting[0])
        outgoing, window.replies = window.replies, bytearray()
        was_owed, pinged = window.awaits_answer, window.sent
        stride = window.size if window.qos else self._between_pings()
        while self._waiting and window.room >= self._room_wanted:
            self._append(self._waiting[0].split_off(min(window.room, stride)), outgoing)
            if not window.qos and window.sent - pinged >= stride:
                outgoing += window.ping()
                pinged = window.sent
            # A full window refilled as each answer comes would cost a system call per message.
            self._room_wanted = min(len(self._waiting[0]), window.size // 4) or 1
            if not len(self._waiting[0]):
                self._waiting.popleft()
        if not window.qos and window.sent > pinged:
            outgoing += window.ping()
        if outgoing:
            self._write(outgoing, was_owed)

    def _between_pings(self) -> int:
        """About a second's messages, so that a slow broker's progress shows within the timeout."""
        speed = self._window.settled / max(time.monotonic() - self._opened_at, 1e-3)
        return max(_FEWEST_BETWEEN_PINGS, int(speed))

    def tend(self, now: float) -> bool:
        """Notice a broker that has gone silent, and ping if it is time. Returns whether it was."""
        if now - self._heard_at > self._timeout and self._window.awaits_answer:
            raise ConnectionLostError(f"no answer for {self._timeout:g} s")
        if is_time := now - self._sent_at > self._ping_after:
            was_owed = self._window.awaits_answer
            self._write(self._window.ping(), was_owed)
        return is_time

    def cause_of_failure(self, error: TargetError) -> TargetError:
        """Read what a failed connection still holds: confirmations, and perhaps a reason."""
        try:
            while self.stream.wait(0) and self.receive():
                pass
        except TargetError as last_words:
            error = error if str(last_words) == CLOSED else last_words
        if str(error) != CLOSED:
            return error
        suspects = f"a stop, an oversized message or another client named {self._id!r}"
        return ConnectionLostError(f"{CLOSED} ({suspects} can cause this)")

    def say_goodbye(self) -> None:
        self._write(DISCONNECT, was_owed=True)

    def close(self) -> None:
        self.stream.close()
        if self._window.qos == 2:
            window = self._window
            messages = ((s.ticket, index) for s in self._open for index in range(s.start, s.stop))
            for number, (ticket, index) in enumerate(messages, self._credited):
                ticket.begun[index] = Begun(number, window.size, number in window.received)

    def _write(self, data: bytes | bytearray, was_owed: bool) -> None:
        self._sent_at = time.monotonic()
        if not was_owed:
            self._heard_at = self._sent_at
        self.stream.write(data)
        self.stream.flush()

    def _append(self, share: Share, outgoing: bytearray) -> None:
        ticket, window = share.ticket, self._window
        if self._resumes_exchanges and share.start in ticket.request.begun and len(share) > 1:
            for _ in range(len(share)):
                self._append(share.split_off(1), outgoing)
            return
        begun = ticket.request.begun.get(share.start) if self._resumes_exchanges else None
        start = len(outgoing)
        if begun and begun.number == window.sent and begun.received:
            window.received.add(window.sent)
            outgoing += pubrel(window.sent % window.size + 1)
        else:
            outgoing += ticket.data[ticket.offsets[share.start] : ticket.offsets[share.stop]]
            if window.qos:
                self._fill_in_ids(share, outgoing)
            if begun and begun.number == window.sent:
                outgoing[start] |= _DUPLICATE
        window.sent += len(share)
        self._open.append(share)

    def _fill_in_ids(self, share: Share, outgoing: bytearray) -> None:
        """`outgoing` ends with the share's packets."""
        ticket, window = share.ticket, self._window
        ends = ticket.offsets[share.start + 1 : share.stop + 1]
        places = ends - ticket.request.id_setbacks[share.start : share.stop]
        places += len(outgoing) - ends[-1]
        ids = np.arange(window.sent, window.sent + len(share)) % window.size + 1
        data = np.frombuffer(outgoing, np.uint8)
        data[places], data[places + 1] = ids >> 8, ids

    def _take_over_session(self, first: Share) -> None:
        """The broker may hold QoS 2 ids, and would take a new message with one for a repeat."""
        self._inherits_ids = False
        window, begun = self._window, first.ticket.request.begun.get(first.start)
        if begun and begun.window == window.size:
            self._resumes_exchanges = True
            window.sent = window.settled = self._credited = begun.number
        else:
            window.replies += b"".join(map(pubrel, range(1, window.size + 1)))

    def _credit(self) -> None:
        window = self._window
        while self._credited < window.settled:
            # Messages go one at a time while any of them is refused.
            share = self._open[0].split_off(
                1 if window.refused else window.settled - self._credited
            )
            if not len(self._open[0]):
                self._open.popleft()
            if refusal := window.refused.pop(self._credited, None):
                self._refuse(share, refusal)
            else:
                share.ticket.confirm(share.start, share.stop)
            self._credited += len(share)

    def _refuse(self, share: Share, cause: TargetError) -> None:
        share.ticket.begun.pop(share.start, None)
        topic = share.ticket.request.addresses[share.start].as_py().decode(errors="replace")
        self._on_refusal(type(cause)(f"the broker refused a message to {topic[:200]!r}: {cause}"))


def _objection(link: Link, publishing: Publishing) -> str | None:
    if publishing.qos > (highest := link.announced.get("MaximumQoS", 2)):
        return f"the broker takes QoS {highest} at most; lower qos"
    if publishing.retain and not link.announced.get("RetainAvailable", 1):
        return "the broker does not retain messages; remove retain"
    return None
