"""One process under `python -m bytewax.run`."""

import atexit
import contextlib
import logging
import os
import signal
import sys
import threading
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, NoReturn

from bytewax.dataflow import Dataflow
from bytewax.recovery import init_db_dir

from tsgen_flow.actions.base import Setting
from tsgen_flow.compiler.dataflow import Pipeline, pipeline_of, write_action
from tsgen_flow.errors import ClusterError, StateError
from tsgen_flow.plan import Plan, WriteStep
from tsgen_flow.reporting.summary import THRESHOLD_STATUS, Summary
from tsgen_flow.reporting.totals import totals_table
from tsgen_flow.running.crew import HEAD_START_SECONDS
from tsgen_flow.running.partial_run import set_up
from tsgen_flow.running.rendezvous import Hosts, Link, gather, join
from tsgen_flow.running.state import RunState, SavedState
from tsgen_flow.running.step_run import StepRun, effort
from tsgen_flow.running.worker import lost_contact
from tsgen_flow.step import Context
from tsgen_operators.errors import TsgenError
from tsgen_operators.supervisor import DeferringSupervisor

log = logging.getLogger("tsgen_flow")


class Deployment(DeferringSupervisor):
    """Owns the process, as far as bytewax leaves anything to own: signals, errors and the exit."""

    def __init__(self, plan: Plan, step: WriteStep, flags: Namespace) -> None:
        super().__init__(resumable=flags.recovery_directory is not None)
        self._plan = plan
        self._step = step
        self._recovery: Path | None = flags.recovery_directory
        self._hosts = (
            Hosts.parse(flags.process_id or 0, flags.addresses) if flags.addresses else None
        )
        self._links: list[Link] = []
        self._run = StepRun(step, self, processes=1)
        self._watching = contextlib.ExitStack()
        self._signal = 0
        self._ending = threading.Lock()

    def start(self) -> Dataflow:
        step = self._step
        if step.options.checkpoint.enabled and not self.resumable:
            log.warning("notice: under bytewax.run, checkpoints need its -r, -s and -b flags")
        if self._hosts and write_action(step).most_processes(step) == 1:
            raise ClusterError(f"{step} needs a single process; drop -i and -a")
        pipeline = (
            self._follow(self._hosts) if self._hosts and self._hosts.process_id else self._lead()
        )
        self._run.writers = pipeline.writers_in_use
        self._run.started, self._cpu_at_start = time.monotonic(), time.process_time()
        for link in self._links:
            threading.Thread(target=self._await_stop, args=[link], daemon=True).start()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        sys.excepthook = self._on_exception
        atexit.register(self._on_exit)
        return pipeline.dataflow(self)

    def _lead(self) -> Pipeline:
        plan, step = self._plan, self._step
        self._links = gather(self._hosts, plan, step.key) if self._hosts else []
        try:
            state = self._open_state()
            self._context = state.context
            dataset, facts = set_up(plan, step, state, self)
            setting = Setting(state.context, state.once, self)
            wrap = self._watching.enter_context(write_action(step).watch(step, dataset, setting))
        except TsgenError as error:
            for link in self._links:
                link.tell("failed", f"process 0: {error}")
            raise
        for link in self._links:
            link.tell("go", state.context.seed, state.context.now, facts)
        return Pipeline.of(step, dataset, state.context, facts).wrapped(wrap)

    def _open_state(self) -> RunState:
        if self._recovery is None:
            return RunState(self._plan.new_context())
        if not self._hosts and not any(self._recovery.glob("*.sqlite3")):
            self._recovery.mkdir(parents=True, exist_ok=True)
            init_db_dir(self._recovery, 1)
        folder, remedy = self._recovery / "tsgen-flow", "use an empty recovery directory"
        state = SavedState(self._plan, folder, remedy=remedy)
        # bytewax would hand one step's snapshots to another.
        state.once(f"deploy {self._step.key}", lambda: _refuse_second_step(state, folder))
        return state

    def _follow(self, hosts: Hosts) -> Pipeline:
        self._links = [join(hosts, self._plan, self._step.key)]
        try:
            kind, *details = self._links[0].receive()
        except EOFError:
            raise ClusterError(f"process 0 at {hosts.addresses[0]} is gone") from None
        if kind != "go":
            raise ClusterError(details[0])
        seed, now, facts = details
        context = self._context = Context(seed, now, self._plan.folder)
        time.sleep(HEAD_START_SECONDS * hosts.process_id)
        return pipeline_of(self._step, context, facts)

    def stop(self) -> None:
        """One process cannot end a dataflow, so the others are asked to stop as well."""
        for link in () if self.stopping else self._links:
            link.tell("stop")
        super().stop()

    def _await_stop(self, link: Link) -> None:
        with contextlib.suppress(EOFError):
            link.receive()
            self.stop()

    def _on_signal(self, number: int, frame: object) -> None:
        self._signal = number
        signal.signal(number, signal.SIG_DFL)
        self.stop()

    def _on_exception(self, kind: Any, error: BaseException, traceback: Any) -> None:
        self.fail(lost_contact(error) if self._hosts else TsgenError(str(error)))

    def check(self) -> None:
        # Going on would commit an epoch whose rows have not all arrived.
        if self.error and self.resumable:
            self._exit()

    def _on_exit(self) -> None:
        try:
            self._watching.close()
            self.complete()
        except TsgenError as error:
            self.fail(error)
        self._exit()

    def _exit(self) -> NoReturn:
        self._ending.acquire()
        run, error, context = self._run, self.error, self._context
        run.status = "failed" if error else "interrupted" if self.stopping else "done"
        self.new_tally().counts.update(effort(self, self._cpu_at_start))
        step = run.summary()
        table = totals_table(Summary(not error, context.seed, context.now, steps=[step]))
        scope = (
            f"\nThese are the totals of process {self._hosts.process_id}." if self._hosts else ""
        )
        print(f"{table}{scope}\n\nSeed: {context.seed}", file=sys.stderr)
        if error and not isinstance(error, TsgenError | OSError):
            sys.__excepthook__(type(error), error, error.__traceback__)
        elif error:
            print(f"error: {self._step}: {error}", file=sys.stderr)
        sys.stderr.flush()
        stopped = int(self.stopping or bool(error))
        os._exit(self._signal or stopped or THRESHOLD_STATUS * bool(step.thresholds_missed))


def _refuse_second_step(state: RunState, folder: Path) -> None:
    if state.resumed:
        raise StateError(f"{folder.parent} is another step's; use an empty recovery directory")
