"""When the observer stops waiting."""

import time
from types import SimpleNamespace

from tsgen_operators.observe.ledger import Ledger, Sightings
from tsgen_operators.observe.observer import Listener, Observer
from tsgen_operators.supervisor import Supervisor


class Idle(Listener):
    def receive(self, wait):
        time.sleep(wait)
        return []

    def close(self):
        pass


def test_time_spent_on_the_ledger_is_no_silence(monkeypatch):
    """Each round takes longer than the patience, and a message arrives at the end of it."""
    reconcile, owed, now = Ledger.reconcile, [b"a", b"b", b"c"], [0.0]

    def slowly(ledger):
        reconcile(ledger)
        now[0] += 10
        if owed:
            ledger.received[0].append(Sightings.of([owed.pop()], now[0]))

    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda _: None)
    monkeypatch.setattr("tsgen_operators.observe.observer.time", clock)
    monkeypatch.setattr(Ledger, "reconcile", slowly)
    monkeypatch.setattr(Observer, "_keep_reconciling", lambda _: None)
    with Observer(lambda _: Idle(), 1, Supervisor(), patience=5) as observer:
        observer.wrap(None).ledger.sent.append(Sightings.of(owed, 0.0))
    counts = observer.tally.counts
    assert (counts["observed_received"], counts["observed_lost"]) == (3, 0)
