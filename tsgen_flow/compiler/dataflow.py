"""A write step as a bytewax dataflow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tsgen_flow.actions.base import WriteAction
from tsgen_flow.actions.registry import action_for
from tsgen_flow.compiler.shaping import step_dataset
from tsgen_flow.plan import WriteStep
from tsgen_flow.step import Context, Facts
from tsgen_operators.dataset import Dataset
from tsgen_operators.sinks.target import FailurePolicy, Target
from tsgen_operators.supervisor import Supervisor

if TYPE_CHECKING:
    from bytewax.dataflow import Dataflow


def write_action(step: WriteStep) -> WriteAction[Any, Any]:
    action = action_for(step.uses)
    assert isinstance(action, WriteAction)
    return action


def failure_policy(step: WriteStep) -> FailurePolicy:
    config = step.options.failure_handling
    return FailurePolicy(
        config.max_retries, config.retry_interval_ms, config.on_failure, config.timeout
    )


@dataclass(frozen=True)
class Pipeline:
    """A step's rows and its target."""

    step: WriteStep
    dataset: Dataset
    target: Target[Any]

    @classmethod
    def of(cls, step: WriteStep, dataset: Dataset, context: Context, facts: Facts) -> "Pipeline":
        return cls(step, dataset, write_action(step).target(step, dataset.layout, context, facts))

    def wrapped(self, wrap: Callable[[Target[Any]], Target[Any]] | None) -> "Pipeline":
        return replace(self, target=wrap(self.target)) if wrap else self

    @property
    def writers(self) -> int:
        return self.target.writer_count(self.step.options.concurrency)

    @property
    def lanes(self) -> int:
        return self.dataset.lane_count(self.writers)

    @property
    def writers_in_use(self) -> int:
        """Fewer than `writers` where there are fewer tables."""
        return self.lanes * self.dataset.writers_per_lane(self.writers)

    def dataflow(self, supervisor: Supervisor, share: slice = slice(None)) -> "Dataflow":
        """Of all lanes, or of a `share` of them."""
        # bytewax takes a while to import, and `check` and `preview` do without it.
        import bytewax.operators as op
        from bytewax.dataflow import Dataflow

        from tsgen_operators.sinks.sink import RowSink
        from tsgen_operators.source import RowSource

        source = RowSource(
            self.dataset, self.writers, supervisor=supervisor, target=self.target, share=share
        )
        sink = RowSink(
            self.target,
            self.lanes,
            self.dataset.writers_per_lane(self.writers),
            policy=failure_policy(self.step),
            supervisor=supervisor,
            share=share,
        )
        # Checkpoints are stored under these names.
        flow = Dataflow("tsgen")
        op.output("write", op.input("rows", flow, source), sink)
        return flow


def pipeline_of(step: WriteStep, context: Context, facts: Facts | None = None) -> Pipeline:
    """For a process that has not prepared the step itself. Without `facts`, for a preview."""
    dataset = step_dataset(step, context, lean=facts is not None)
    return Pipeline.of(step, dataset, context, facts or {})
