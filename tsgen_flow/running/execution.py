"""Runs one step on this host: in this process, or in workers."""

import math
import os
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from tsgen_flow.actions.base import Setting, SetupAction
from tsgen_flow.actions.registry import action_for
from tsgen_flow.compiler.dataflow import Pipeline, write_action
from tsgen_flow.compiler.datasets import is_endless
from tsgen_flow.compiler.shaping import schedules, step_dataset
from tsgen_flow.running.crew import Crew
from tsgen_flow.running.process import LocalProcess, Process, free_ports
from tsgen_flow.running.state import RunState
from tsgen_flow.running.step_run import StepRun, effort
from tsgen_flow.running.worker import NO_EPOCHS, Assignment
from tsgen_flow.step import Facts

# Starting a process takes about half a second, which needs this much work to pay.
_CPU_SECONDS_PER_PROCESS = 2.5
_DEFAULT_ROW_BYTES = 150
_TEXT_ROWS_PER_SECOND = 5e6


class Executor:
    def __init__(self, state: RunState, processes: int | None = None) -> None:
        self._state = state
        self._processes = processes

    def execute(self, run: StepRun) -> None:
        """Raises, or leaves the failure with the step's supervisor."""
        step, state = run.step, self._state
        setting = Setting(state.context, state.once, run.supervisor, state.has_progress(step))
        action = action_for(step.uses)
        if isinstance(action, SetupAction):
            action.run(step, setting)
            return
        writing, dataset = write_action(step), step_dataset(step, state.context, lean=True)
        run.paced = bool(schedules(step, state.context))
        if run.paced:
            run.supervisor.choose_start = partial(run.start_line.arrive, step.key)
        else:
            run.start_line.withdraw(step.key)
        run.total_rows = dataset.row_count()
        run.endless = is_endless(step.schema) and not step.options.duration
        facts = writing.prepare(step, dataset, setting)
        pipeline = Pipeline.of(step, dataset, state.context, facts)
        run.writers = pipeline.writers_in_use
        with writing.watch(step, dataset, setting) as wrap:
            self._write(run, pipeline.wrapped(wrap), facts)

    def _write(self, run: StepRun, pipeline: Pipeline, facts: Facts) -> None:
        state = self._state
        run.processes = count = self._process_count(run, pipeline)
        folder = state.recovery_folder(run.step)
        if count == 1 and folder is None:
            _run_here(run, pipeline)
            return
        # With recovery even one process is a child: after a failure it must exit at once.
        with ExitStack() as stack:
            first = Assignment(run.step, state.context, facts, 0, count, [], folder)
            Crew(run, self.start_processes(run, first, stack)).work()

    def start_processes(self, run: StepRun, first: Assignment, stack: ExitStack) -> list[Process]:
        """`stack` closes them."""
        ports = free_ports(run.processes) if run.processes > 1 and first.recovery_folder else []
        addresses, locks = [f"127.0.0.1:{port}" for port in ports], self._state.lock_descriptors()
        assignments = [
            replace(first, process_id=i, addresses=addresses) for i in range(run.processes)
        ]
        return [stack.enter_context(closing(LocalProcess(each, locks))) for each in assignments]

    def _process_count(self, run: StepRun, pipeline: Pipeline) -> int:
        most = min(
            pipeline.lanes, write_action(run.step).most_processes(run.step) or pipeline.lanes
        )
        if self._processes:
            return min(self._processes, most)
        most = min(most, run.step.schema.generation.concurrency or most)
        speed = write_action(run.step).rows_per_cpu_second
        speed = max(speed, min(speed * run.step.options.rows_per_message(), _TEXT_ROWS_PER_SECOND))
        row_cost = pipeline.dataset.layout.row_bytes / _DEFAULT_ROW_BYTES / speed
        if rate := run.step.options.rate:
            # Half a core each leaves room to catch up.
            wanted = 2 * rate.rows_per_second * row_cost + 1
        elif run.paced:
            wanted = 1
        else:
            work = run.step.options.duration or (run.total_rows or math.inf) * row_cost
            wanted = work / _CPU_SECONDS_PER_PROCESS
        return max(1, int(min(wanted, most, _usable_cores())))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_here(run: StepRun, pipeline: Pipeline) -> None:
    from bytewax.testing import run_main

    flow, tally = pipeline.dataflow(run.supervisor), run.supervisor.new_tally()
    cpu_at_start = time.process_time()
    run_main(flow, epoch_interval=NO_EPOCHS)
    tally.counts.update(effort(run.supervisor, cpu_at_start))
