"""A writer's clients, served by one thread: a single one, or one per table."""

import logging
import math
import selectors
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

import pyarrow as pa

from tsgen_operators.errors import ConnectionLostError, TargetError, TransientError
from tsgen_operators.mqtt.broker import Broker
from tsgen_operators.mqtt.stream import CLOSED
from tsgen_operators.sinks.mqtt import descriptors
from tsgen_operators.sinks.mqtt.client import Client
from tsgen_operators.sinks.mqtt.login_gate import LoginGate
from tsgen_operators.sinks.mqtt.publishing import Publishing
from tsgen_operators.sinks.mqtt.request import Publishes, Ticket
from tsgen_operators.sinks.target import Seat, Writer

log = logging.getLogger("tsgen_operators")

_POLL_SECONDS = 0.05
_TEND_SECONDS = 0.2
# A broker with this many messages to answer stays busy while its answers gather for one read.
_LONG_QUEUE = 2000
_GATHER_SECONDS = 0.001
# Over all writers. It hides the round trips, and stays below a broker's listen backlog.
_LOGINS_AT_ONCE = 32


class MqttWriter(Writer[Publishes]):
    """A client that fails is dropped alone, and connects again for its next message.

    The error is raised once the others have settled, so that the remainders are exact.
    """

    def __init__(
        self, broker: Broker, publishing: Publishing, seat: Seat, on_login: Callable[[Client], None]
    ) -> None:
        self._broker = broker
        self._publishing = publishing
        self._seat = seat
        self._on_login = on_login
        self._own_name = str(seat.index)
        self._selector = selectors.DefaultSelector()
        self._clients: dict[str, Client] = {}
        self._names: set[str] = set()
        self._backed_up: set[Client] = set()
        self._tickets: deque[Ticket] = deque()
        self._error: TargetError | None = None
        self._idle_losses: list[TargetError] = []
        self._gate = LoginGate(publishing.connect_rate or math.inf, seat.index, seat.count)
        self._next_tending = 0.0

    def open(self) -> None:
        if self._publishing.per_table:
            # Finds the connections that were lost during the wait before a retry.
            self._poll(0.0)
        else:
            self._connect([self._own_name], lambda: False)
            self._raise_any_error()

    def expect(self, names: pa.Array) -> None:
        self._connect(names.to_pylist(), lambda: self._seat.supervisor.stopping)
        self._raise_any_error()

    def send(self, request: Publishes) -> None:
        ticket = Ticket(request)
        self._tickets.append(ticket)
        shares = ticket.shares(self._own_name)
        self._connect(shares, lambda: self._seat.supervisor.out_of_patience)
        full = []
        for name, own in shares.items():
            if client := self._clients.get(name):
                for share in own:
                    client.queue(share)
                self._serve(client)
                full += [client] * client.full
            else:
                self._note(ConnectionLostError(CLOSED))
        for client in full:
            while client.full and client.name in self._clients:
                if self._publishing.qos and client.outstanding > _LONG_QUEUE:
                    time.sleep(_GATHER_SECONDS)
                self._poll(_POLL_SECONDS)
        self._raise_any_error()

    def pending(self, wait: float) -> int:
        self._poll(wait if self._tickets and self._tickets[0].unconfirmed else 0.0)
        self._raise_any_error()
        while self._tickets and not self._tickets[0].unconfirmed:
            self._tickets.popleft()
        return len(self._tickets)

    def remainder(self, request: Publishes) -> Publishes | None:
        while self._tickets:
            if (ticket := self._tickets.popleft()).request is request:
                return ticket.remainder()
        return request

    def reset(self) -> None:
        self._tickets.clear()

    def finish(self) -> None:
        for client in self._clients.values():
            # Everything is confirmed, so a connection that fails now loses nothing.
            with suppress(TargetError):
                client.say_goodbye()

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
        self._clients.clear()
        self._selector.close()
        descriptors.release(len(self._names) * self._publishing.per_table)
        self._names.clear()

    def _connect(self, names: Iterable[str], give_up: Callable[[], bool]) -> None:
        """Connect those that are not, several at a time, while serving those that are."""
        missing = deque(name for name in names if name not in self._clients)
        if not missing:
            return
        new = set(missing) - self._names
        self._names |= new
        if self._publishing.per_table:
            descriptors.reserve(len(new))
        at_once = -(-_LOGINS_AT_ONCE // self._seat.count)
        logins: set[Future[Client]] = set()
        with ThreadPoolExecutor(at_once) as pool:
            while missing or logins:
                while missing and len(logins) < at_once and self._gate.admits(time.monotonic()):
                    settings = self._broker, self._publishing, missing.popleft(), self._seat.timeout
                    logins.add(pool.submit(Client, *settings, self._note))
                until_next = self._gate.opens_at - time.monotonic()
                pause = until_next if missing and 0 < until_next < _POLL_SECONDS else _POLL_SECONDS
                done, logins = wait(logins, pause, FIRST_COMPLETED)
                for login in done:
                    self._admit(login, new)
                self._poll(0.0 if done or logins else pause)
                if self._error or give_up():
                    missing.clear()

    def _admit(self, login: Future[Client], new: set[str]) -> None:
        try:
            client = login.result()
        except TargetError as error:
            self._note(error)
            return
        self._on_login(client)
        self._clients[client.name] = client
        self._selector.register(client.stream, selectors.EVENT_READ, client)
        if client.name not in new:
            self._seat.tally.counts["reconnections"] += 1
        elif self._publishing.per_table:
            self._seat.tally.counts["clients"] += 1

    def _poll(self, seconds: float) -> None:
        now = time.monotonic()
        for key, events in self._selector.select(seconds):
            self._serve(key.data, readable=bool(events & selectors.EVENT_READ))
        if now > self._next_tending:
            self._next_tending = now + _TEND_SECONDS
            self._tend(now)

    def _serve(self, client: Client, *, readable: bool = False) -> None:
        try:
            if readable:
                client.receive()
            client.transmit()
        except TargetError as error:
            self._drop(client, error)
        else:
            self._watch(client)

    def _watch(self, client: Client) -> None:
        if client.stream.backed_up != (client in self._backed_up):
            self._backed_up ^= {client}
            events = selectors.EVENT_READ | selectors.EVENT_WRITE * client.stream.backed_up
            self._selector.modify(client.stream, events, client)

    def _tend(self, now: float) -> None:
        for client in list(self._clients.values()):
            try:
                if client.tend(now):
                    self._watch(client)
            except TargetError as error:
                self._drop(client, error)
        if self._idle_losses:
            lost = f"idle connections to make again when needed: {len(self._idle_losses)}"
            log.warning("%s: %s; %s", self._broker, self._idle_losses[0], lost)
            self._idle_losses.clear()

    def _drop(self, client: Client, error: TargetError) -> None:
        error = client.cause_of_failure(error)
        if client.busy:
            self._note(error)
        else:
            self._idle_losses.append(error)
        self._selector.unregister(client.stream)
        self._backed_up.discard(client)
        del self._clients[client.name]
        client.close()

    def _note(self, error: TargetError) -> None:
        """Keep the first error, unless a later one cannot pass."""
        if not self._error or (
            isinstance(self._error, TransientError) and not isinstance(error, TransientError)
        ):
            self._error = error

    def _raise_any_error(self) -> None:
        if self._error:
            while any(client.busy for client in self._clients.values()):
                self._poll(_POLL_SECONDS)
            error, self._error = self._error, None
            raise error
