"""A write step for bytewax: as a whole dataflow, or as a source."""

import logging
import sys
from collections.abc import Iterable

from bytewax.dataflow import Dataflow

from tsgen_flow.compiler.dataflow import Pipeline
from tsgen_flow.compiler.shaping import step_dataset
from tsgen_flow.planner import Config, load_plan
from tsgen_flow.running.deployment import Deployment
from tsgen_flow.running.partial_run import set_up
from tsgen_flow.running.state import RunState
from tsgen_flow.running.tuning import under_bytewax_run
from tsgen_operators.errors import TsgenError
from tsgen_operators.source import RowSource
from tsgen_operators.supervisor import Supervisor

log = logging.getLogger("tsgen_flow")


def flow(
    config: Config,
    *,
    job: str | None = None,
    step: str | int | None = None,
    set: Iterable[str] = (),
    seed: int | None = None,
) -> Dataflow:
    """The dataflow of a write step. The set-up steps that it depends on run first, right here.

    Under `python -m bytewax.run` it follows that command's flags, and ends with a summary
    or a one-line error. Anywhere else it is for a single process, and raises its errors.
    """
    if not under_bytewax_run():
        plan = load_plan(config, set, seed=seed)
        chosen, supervisor = plan.choose(job, step), Supervisor()
        state = RunState(plan.new_context())
        dataset, facts = set_up(plan, chosen, state, supervisor)
        return Pipeline.of(chosen, dataset, state.context, facts).dataflow(supervisor)
    try:
        plan = load_plan(config, set, seed=seed)
        for notice in plan.notices:
            log.warning("notice: %s", notice)
        return Deployment(
            plan, plan.choose(job, step), sys.modules["__main__"]._parse_args()
        ).start()
    except (TsgenError, OSError) as error:
        raise SystemExit("\n".join(f"error: {line}" for line in str(error).splitlines())) from None


def source(
    config: Config,
    *,
    job: str | None = None,
    step: str | int | None = None,
    set: Iterable[str] = (),
    seed: int | None = None,
) -> RowSource:
    """The rows of a write step, with its pacing and faults, for a dataflow of your own.

    Where that has several processes or resumes, give the config a seed and a fixed `start`.
    """
    plan = load_plan(config, set, seed=seed)
    chosen = plan.choose(job, step)
    return RowSource(step_dataset(chosen, plan.new_context()), chosen.options.concurrency)
