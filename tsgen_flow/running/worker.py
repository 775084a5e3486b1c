"""A process that runs its part of one dataflow, talking to its parent on stdin and stdout.

After a pickled `Assignment`, the parent sends `go`, and perhaps `stop`. The worker sends `ready`,
`tally`, `log`, `error` and `done`, and `start?` to get the schedules' `start`.
"""

import logging
import os
import queue
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from tsgen_flow.compiler.dataflow import pipeline_of
from tsgen_flow.errors import ClusterError
from tsgen_flow.plan import WriteStep
from tsgen_flow.running.messages import Sender, pack_error, receive
from tsgen_flow.running.resting import main_thread_resting
from tsgen_flow.running.step_run import effort
from tsgen_flow.step import Context, Facts
from tsgen_operators.supervisor import DeferringSupervisor

NO_EPOCHS = timedelta(days=3650)
_REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class Assignment:
    step: WriteStep
    context: Context
    facts: Facts
    process_id: int
    processes: int
    addresses: list[str]
    """Of a bytewax cluster. Processes form one only to share checkpoints, since it costs speed."""
    recovery_folder: Path | None


class _Worker(DeferringSupervisor):
    def __init__(self, inbox: Connection, tell: Sender, resumable: bool) -> None:
        super().__init__(resumable=resumable)
        self.tell = tell
        self.others_failed = False
        self.released = threading.Event()
        self.choose_start = self._ask_for_start
        self._inbox = inbox
        self._reporting = threading.RLock()
        self._cpu_at_start = time.process_time()
        self._starts: queue.SimpleQueue[float] = queue.SimpleQueue()

    def _ask_for_start(self) -> float:
        self.tell("start?")
        return self._starts.get()

    def _report(self) -> None:
        with self._reporting:
            tally = self.total()
            tally.counts.update(effort(self, self._cpu_at_start))
            self.tell("tally", tally.to_json())

    def listen(self) -> None:
        """Also ends this process as soon as the parent is gone, however it went."""
        try:
            while True:
                match receive(self._inbox) if self._inbox.poll(_REPORT_SECONDS) else None:
                    case ["stop", after_failure]:
                        self.others_failed = after_failure
                        self.stop()
                        self._starts.put(time.time())
                    case ["go"]:
                        self._cpu_at_start = time.process_time()
                        self.released.set()
                    case ["start", origin]:
                        self._starts.put(origin)
                    case _:
                        self._report()
        finally:
            os._exit(1)

    def fail(self, error: BaseException) -> None:
        if not self.error:
            self.tell("error", *pack_error(error))
        super().fail(error)

    def check(self) -> None:
        # Going on would commit an epoch whose rows have not all arrived.
        if self.error and self.resumable:
            self.exit()

    def exit(self) -> NoReturn:
        with self._reporting:
            self._report()
            self.tell("done")
            os._exit(0)


class _LogToParent(logging.Handler):
    def __init__(self, tell: Sender) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("log", record.levelno, record.getMessage())


def _run(assignment: Assignment, worker: _Worker) -> None:
    from bytewax.recovery import RecoveryConfig
    from bytewax.run import cli_main

    step, context, folder = assignment.step, assignment.context, assignment.recovery_folder
    pipeline = pipeline_of(step, context, assignment.facts)
    own_lanes = slice(assignment.process_id, None, assignment.processes)
    flow = (
        pipeline.dataflow(worker) if assignment.addresses else pipeline.dataflow(worker, own_lanes)
    )
    worker.tell("ready")
    worker.released.wait()
    interval = timedelta(seconds=step.options.checkpoint.interval_sec)
    try:
        with main_thread_resting() if assignment.addresses else nullcontext():
            cli_main(
                flow,
                process_id=assignment.process_id,
                addresses=assignment.addresses or None,
                epoch_interval=interval if folder else NO_EPOCHS,
                recovery_config=RecoveryConfig(folder) if folder else None,
            )
    except BaseException as error:
        if not assignment.addresses:
            raise
        raise lost_contact(error) from None
    if not worker.others_failed:
        worker.complete()


def lost_contact(error: BaseException) -> ClusterError:
    cause = str(error).strip().splitlines()[-1:]
    return ClusterError(f"lost contact with another process ({''.join(cause)[:200]})")


def main() -> None:
    inbox, outbox = Connection(os.dup(0), writable=False), Connection(os.dup(1), readable=False)
    # bytewax prints to stdout while it connects.
    os.dup2(2, 1)
    try:
        assignment: Assignment = inbox.recv()
    except EOFError:
        return
    worker = _Worker(inbox, Sender(outbox), resumable=assignment.recovery_folder is not None)
    logging.getLogger("tsgen_operators").addHandler(_LogToParent(worker.tell))
    logging.getLogger("tsgen_operators").setLevel(logging.INFO)
    threading.Thread(target=worker.listen, daemon=True).start()
    try:
        _run(assignment, worker)
    except BaseException as error:
        worker.fail(error)
    worker.exit()
