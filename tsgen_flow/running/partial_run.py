"""Getting one write step ready to run by itself."""

import logging
from dataclasses import replace

from tsgen_flow.actions.base import Setting, SetupAction
from tsgen_flow.actions.registry import action_for
from tsgen_flow.compiler.dataflow import write_action
from tsgen_flow.compiler.shaping import step_dataset
from tsgen_flow.plan import AnyStep, Plan, WriteStep
from tsgen_flow.running.state import RunState
from tsgen_flow.step import Facts
from tsgen_operators.dataset import Dataset
from tsgen_operators.supervisor import Supervisor
from tsgen_operators.tally import Tally

log = logging.getLogger("tsgen_flow")


def set_up(
    plan: Plan, chosen: WriteStep, state: RunState, supervisor: Supervisor
) -> tuple[Dataset, Facts]:
    setting = Setting(state.context, state.once, supervisor, state.resumed)
    for earlier in plan.before(chosen):
        action = action_for(earlier.uses)
        if not isinstance(action, SetupAction):
            log.warning("notice: %s comes first in the config, but is not run here", earlier)
        elif state.finished(earlier) is None:
            action.run(_sparing(earlier, plan, chosen), replace(setting, supervisor=Supervisor()))
            state.record(earlier, Tally())
    dataset = step_dataset(chosen, state.context, lean=True)
    return dataset, write_action(chosen).prepare(_sparing(chosen, plan, chosen), dataset, setting)


def _sparing(step: AnyStep, plan: Plan, chosen: WriteStep) -> AnyStep:
    """Only the first write step drops the database, lest one deployment wipe out another's rows."""
    if not getattr(step.connection, "drop_if_exists", False):
        return step
    first = next((s for s in plan.write_steps if s.connection == step.connection), chosen)
    if first is chosen:
        return step
    return replace(step, connection=step.connection.changed(drop_if_exists=False))
