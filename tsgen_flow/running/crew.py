"""Follows the processes of one step until they have all ended."""

import logging
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait

from tsgen_flow.errors import ClusterError
from tsgen_flow.running.messages import receive, unpack_error
from tsgen_flow.running.process import Process
from tsgen_flow.running.step_run import StepRun
from tsgen_operators.supervisor import STOP_GRACE_SECONDS
from tsgen_operators.tally import Tally

log = logging.getLogger("tsgen_operators")

_POLL_SECONDS = 0.05
# A process that dials a peer which is not yet listening sleeps for a second.
HEAD_START_SECONDS = 0.03
_KILL_AFTER_SECONDS = STOP_GRACE_SECONDS + 2


class Crew:
    """Tallies go to `run.reported`, and failures to `run.supervisor`."""

    def __init__(self, run: StepRun, processes: Sequence[Process]) -> None:
        self._run = run
        self._supervisor = run.supervisor
        self._processes = processes
        self._running = {process.inbox: index for index, process in enumerate(processes)}
        self._ready = 0
        self._awaiting_start: list[Process] = []
        self._deaths: list[BaseException] = []
        self._lost_contact: list[BaseException] = []

    def work(self) -> None:
        supervisor = self._supervisor
        self._follow(lambda: supervisor.stopping or self._ready == len(self._processes))
        if not supervisor.stopping:
            for index, process in enumerate(self._processes):
                time.sleep(HEAD_START_SECONDS * bool(index))
                process.tell("go")
            self._follow(lambda: supervisor.stopping)
            self._stop()
        # Losing contact is only ever the echo of another failure, so it is named last.
        for error in self._deaths + self._lost_contact:
            supervisor.fail(error)

    def _follow(self, until: Callable[[], bool]) -> None:
        while self._running and not until():
            for inbox in wait(list(self._running), _POLL_SECONDS):
                assert isinstance(inbox, Connection)
                self._receive(inbox)

    def _stop(self) -> None:
        failed = bool(self._supervisor.error or self._deaths or self._lost_contact)
        for index in self._running.values():
            self._processes[index].tell("stop", failed)
        deadline = time.monotonic() + _KILL_AFTER_SECONDS
        self._follow(lambda: time.monotonic() > deadline)
        if self._running:
            self._lost_contact.append(ClusterError("a process did not stop, and was killed"))

    def _at_start_line(self, process: Process) -> None:
        self._awaiting_start.append(process)
        if not self._run.paced or len(self._awaiting_start) >= len(self._processes):
            for waiting in self._awaiting_start:
                waiting.tell("start", self._supervisor.origin())

    def _receive(self, inbox: Connection) -> None:
        index, supervisor = self._running[inbox], self._supervisor
        process = self._processes[index]
        try:
            message = receive(inbox)
        except EOFError:
            message = ["died"]
            self._deaths.append(ClusterError(f"process {index} {process.obituary()}"))
            supervisor.stop()
        match message:
            case ["tally", tally]:
                self._run.reported[index] = Tally.from_json(tally)
            case ["log", level, text]:
                log.log(level, "%s", text)
            case ["error", "ClusterError", text]:
                self._lost_contact.append(ClusterError(text))
                supervisor.stop()
            case ["error", kind, text]:
                supervisor.fail(unpack_error(kind, text))
            case ["ready"]:
                self._ready += 1
            case ["start?"]:
                self._at_start_line(process)
            case _:
                del self._running[inbox]
