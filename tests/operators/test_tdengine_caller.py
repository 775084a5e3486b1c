"""The thread on which libtaos is called."""

import threading
from contextlib import closing

import pytest

from tsgen_operators.errors import ConnectionLostError
from tsgen_operators.sinks.tdengine.caller import Caller


def test_results_and_errors_come_from_one_other_thread():
    with closing(Caller(30)) as caller:
        first = caller.call(threading.current_thread)
        with pytest.raises(ZeroDivisionError):
            caller.call(lambda: 1 / 0)
        assert caller.call(threading.current_thread) is first is not threading.current_thread()
    first.join(30)
    assert not first.is_alive()


def test_nothing_is_called_after_a_call_that_timed_out():
    released, calls = threading.Event(), []
    with closing(Caller(0.01)) as caller:
        with pytest.raises(ConnectionLostError, match=r"no answer within 0\.01 s"):
            caller.call(released.wait)
        released.set()
        with pytest.raises(ConnectionLostError):
            caller.call(lambda: calls.append("free"))
    assert not calls
