"""Runs the jobs of a plan in the order of their `needs`, each step on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from tsgen_flow.errors import ThresholdError
from tsgen_flow.plan import Plan
from tsgen_flow.reporting.summary import Summary
from tsgen_flow.running.execution import Executor
from tsgen_flow.running.start_line import StartLine
from tsgen_flow.running.state import RunState
from tsgen_flow.running.step_run import StepRun
from tsgen_operators.errors import TsgenError
from tsgen_operators.supervisor import STOP_GRACE_SECONDS, StoppedError

log = logging.getLogger("tsgen_flow")

Watcher = Callable[[Sequence[StepRun]], None]
"""Called about ten times a second on the runner's thread, and once at the end."""

_TICK_SECONDS = 0.1
# By then a step that still runs is stuck, in a Lua loop for instance, and is left behind.
_ABANDON_AFTER_SECONDS = STOP_GRACE_SECONDS + 3


class Runner:
    """After a failure no further step starts. Steps under way finish, unless they are endless."""

    def __init__(
        self,
        plan: Plan,
        state: RunState,
        executor: Executor,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        self._plan = plan
        self._state = state
        self._executor = executor
        self._watchers = watchers
        self._jobs_at_once = plan.settings.concurrency or len(plan.jobs)
        self._jobs = {key: [StepRun(step) for step in job.steps] for key, job in plan.jobs.items()}
        self.runs = [run for runs in self._jobs.values() for run in runs]
        self.error: BaseException | None = None
        self._failed: StepRun | None = None
        self._step_ended = threading.Event()
        self._stopped_at: float | None = None

    def stop(self) -> None:
        """Safe to call from a signal handler."""
        self._stopped_at = self._stopped_at or time.monotonic()
        for run in self.runs:
            run.supervisor.stop()

    def run(self) -> Summary:
        started = time.monotonic()
        for run in self.runs:
            if (tally := self._state.finished(run.step)) is not None:
                run.status, run.reported["earlier"] = "done", tally
        try:
            self._drive()
        except KeyboardInterrupt:
            self.stop()
            self._drive()
            raise
        finally:
            done = all(run.status == "done" for run in self.runs)
            wrote_rows = any(run.tally().counts["rows_delivered"] for run in self.runs)
            self._state.close(succeeded=done, wrote_rows=wrote_rows)
        return self._summary(time.monotonic() - started)

    def _drive(self) -> None:
        while True:
            self._step_ended.clear()
            running = [run for run in self.runs if run.status == "running"]
            if not self._failed and self._stopped_at is None:
                running += self._start_ready_steps()
            for run in running:
                if self._failed and run.endless:
                    run.supervisor.stop()
                if self._is_stuck(run):
                    run.status, run.ended = "interrupted", time.monotonic()
            for watcher in self._watchers:
                watcher(self.runs)
            if not running:
                break
            self._step_ended.wait(_TICK_SECONDS)
        for run in self.runs:
            if run.status == "waiting":
                run.status = "skipped"

    def _is_stuck(self, run: StepRun) -> bool:
        if self._stopped_at is None:
            return False
        return time.monotonic() - self._stopped_at > _ABANDON_AFTER_SECONDS

    def _start_ready_steps(self) -> list[StepRun]:
        # One look at each status, since the steps' threads change them meanwhile.
        left = {
            key: [(run, status) for run in runs if (status := run.status) != "done"]
            for key, runs in self._jobs.items()
        }
        free = self._jobs_at_once - sum(
            bool(job) and job[0][1] != "waiting" for job in left.values()
        )
        ready = [
            job[0][0]
            for key, job in left.items()
            if job
            and job[0][1] == "waiting"
            and not any(left[n] for n in self._plan.jobs[key].needs)
        ]
        # A job that has begun keeps its place.
        starting = sorted(ready, key=lambda run: run.step.number == 1)[: max(free, 0)]
        start_line = StartLine(run.step.key for run in starting if run.writes)
        for run in starting:
            run.start_line = start_line
            run.status, run.started = "running", time.monotonic()
            log.info("%s: started", run.step)
            threading.Thread(target=self._execute, args=[run], daemon=True).start()
        return starting

    def _execute(self, run: StepRun) -> None:
        supervisor = run.supervisor
        try:
            self._executor.execute(run)
            if not supervisor.stopping:
                self._state.record(run.step, run.tally())
        except BaseException as error:
            supervisor.fail(error)
        run.start_line.withdraw(run.step.key)
        run.ended, run.error = time.monotonic(), _expected(supervisor.error)
        if run.error and not isinstance(run.error, StoppedError):
            self._failed = self._failed or run
            run.status = "failed"
        elif supervisor.stopping:
            if run.error:
                log.warning("%s", run.error)
            run.status = "interrupted"
        else:
            log.info("%s: done in %.2f s", run.step, run.seconds)
            run.status = "done"
        self._step_ended.set()

    def _summary(self, seconds: float) -> Summary:
        steps = [run.summary() for run in self.runs]
        missed = [f"{s.job} > {s.name}: {miss}" for s in steps for miss in s.thresholds_missed]
        message = None
        if self._failed:
            self.error, message = self._failed.error, f"{self._failed.step}: {self._failed.error}"
        elif any(step.status != "done" for step in steps):
            self.error = StoppedError(message := "interrupted")
        elif missed:
            self.error = ThresholdError(message := "; ".join(missed))
        context, resumed = self._state.context, self._state.resumed
        return Summary(
            not self.error, context.seed, context.now, round(seconds, 4), steps, message, resumed
        )


def _expected(error: BaseException | None) -> BaseException | None:
    """A full disk or an exhausted memory is no bug, whichever line meets it."""
    if isinstance(error, MemoryError):
        return TsgenError("out of memory; use fewer tables, or narrower tags")
    return TsgenError(str(error)) if isinstance(error, OSError) else error
