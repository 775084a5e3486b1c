"""The subscription and the decoding of a step, as a dataset."""

from functools import partial
from pathlib import Path

from tsgen_flow.actions.observing import subscribers_broker
from tsgen_flow.compiler.dataflow import failure_policy, write_action
from tsgen_flow.compiler.ingest.mapping import origins_of, source_of, table_name
from tsgen_flow.plan import WriteStep
from tsgen_flow.step import Context
from tsgen_operators.dataset import Dataset
from tsgen_operators.hashing import key_of


def ingest_dataset(step: WriteStep, context: Context) -> Dataset:
    from tsgen_operators.ingest.dataset import MqttRows
    from tsgen_operators.ingest.decoder import Decoding
    from tsgen_operators.ingest.subscriber import Subscription

    schema, config = step.schema, source_of(step.schema)
    layout = schema.layout(step.options.timestamp_precision)
    subscription = Subscription(
        subscribers_broker(step.broker, context),
        config.client_id or _client_id(step),
        config.topic,
        config.qos,
        int(config.session_expiry) if config.qos else 0,
    )
    decoding = Decoding(
        layout,
        origins_of(schema),
        table_name(schema),
        config.decode,
        schema.timestamp.precision,
        schema.generation.rows_per_batch,
        config.max_tables,
    )
    limits = partial(write_action(step).limits, step, layout, context)
    dead_letter = Path(config.dead_letter).expanduser()
    return MqttRows(subscription, decoding, dead_letter, failure_policy(step), limits)


def _client_id(step: WriteStep) -> str:
    """The same in every run. Another topic gets another session, free of the old filter."""
    key = key_of(step.job, step.uses, step.schema.name, source_of(step.schema).topic)
    return f"{step.broker.client_id}-in-{int(key) >> 16:012x}"
