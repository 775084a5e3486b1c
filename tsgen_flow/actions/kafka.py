"""`kafka/produce`."""

from collections.abc import Iterator
from typing import Any, Literal

import pyarrow as pa

from tsgen_flow.actions.base import Setting
from tsgen_flow.actions.observing import ObservableAction
from tsgen_flow.config.block import OptionError, Scalar, option
from tsgen_flow.config.kafka import Kafka, Topic
from tsgen_flow.config.observe import ObservableOptions
from tsgen_flow.step import Context, Facts, Step
from tsgen_operators.dataset import Dataset
from tsgen_operators.encode.messages import MessageFormat
from tsgen_operators.layout import Layout
from tsgen_operators.observe.observer import Listener
from tsgen_operators.sinks.kafka.cluster import Cluster, is_true
from tsgen_operators.sinks.kafka.keys import KeyFormat, Serializer
from tsgen_operators.sinks.kafka.target import KafkaTarget
from tsgen_operators.sinks.target import Target


class ProduceOptions(ObservableOptions):
    """The keys of `kafka/produce`."""

    topic: Topic | None = option(None, "This step's topic; the `kafka` block's by default.")
    key_pattern: Scalar = option("{table}", "The key, with `{placeholders}`; `''` sends none.")
    key_serializer: Serializer = option("string-utf8", "Integers are big-endian, as Java's are.")
    value_serializer: Literal["json", "influx"] = option("json", "`influx` is line protocol.")
    acks: Literal["0", "1", "all", "-1"] = option(
        "0", "Who confirms a message: nobody, the leader, or all replicas in sync."
    )
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = option(
        "none", "How batches of messages are compressed."
    )

    def address_template(self) -> str:
        return self.key_pattern


ProduceStep = Step[ProduceOptions, Kafka]


class Produce(ObservableAction[ProduceOptions, Kafka]):
    """Sends rows to a Kafka topic."""

    options = ProduceOptions
    block = ("kafka", Kafka)
    rows_per_cpu_second = 1e6

    def check(self, step: ProduceStep, layout: Layout) -> Iterator[ValueError]:
        options = step.options
        is_json = options.value_serializer == "json"
        yield from options.check_records(layout, names_table=is_json)
        if options.template is not None and not is_json:
            yield OptionError("value_serializer", "the template decides the format; remove this")
        elif not is_json:
            if options.given("tbname_key") and options.tbname_key:
                message = "in line protocol the measurement names the table; remove this"
                yield OptionError("tbname_key", message)
            options.record_format(layout, line_protocol=True)
        try:
            _keys(options, layout)
        except ValueError as error:
            yield OptionError("key_pattern", str(error))
        properties = _cluster(step).properties
        if is_true(properties.get("enable.idempotence")) and properties["acks"] in ("0", "1"):
            yield OptionError("acks", "enable.idempotence in rdkafka_options needs `acks: all`")

    def prepare(self, step: ProduceStep, dataset: Dataset, setting: Setting) -> Facts:
        if not step.schema.from_mqtt:
            return {}
        from tsgen_operators.sinks.kafka.admin import largest_batch

        timeout = step.options.failure_handling.timeout
        return {"largest_batch": largest_batch(_cluster(step), _topic_of(step), timeout)}

    def target(
        self, step: ProduceStep, layout: Layout, context: Context, facts: Facts
    ) -> Target[Any]:
        values, keys = self.message_format(step, layout), _keys(step.options, layout)
        return KafkaTarget(
            _cluster(step), _topic_of(step), values, keys, facts.get("largest_batch")
        )

    def unconfirmed(self, step: ProduceStep) -> OptionError | None:
        is_confirmed = _cluster(step).properties["acks"] != "0"
        return None if is_confirmed else OptionError("acks", "0 has no receipt; set `acks: all`")

    def listener(self, step: ProduceStep, context: Context, number: int) -> Listener:
        from tsgen_operators.observe.kafka import KafkaListener

        timeout = step.options.failure_handling.timeout
        return KafkaListener(_cluster(step), _topic_of(step), timeout, number)

    def sends_text(self, step: ProduceStep) -> bool:
        return True

    def message_format(self, step: ProduceStep, layout: Layout) -> MessageFormat:
        options, keys = step.options, _keys(step.options, layout)
        split_on = [keys.pattern] if keys and not step.schema.generation.interlace else []
        line_protocol = options.value_serializer == "influx"
        return options.message_format(layout, *split_on, line_protocol=line_protocol)

    def read_back(self, step: ProduceStep) -> Iterator[pa.Array]:
        """The value of every message in the step's topic, up to its present end."""
        from tsgen_operators.sinks.kafka.reading import read_values

        return read_values(_cluster(step), _topic_of(step), step.options.failure_handling.timeout)


def _topic_of(step: ProduceStep) -> str:
    return step.options.topic or step.connection.topic


def _keys(options: ProduceOptions, layout: Layout) -> KeyFormat | None:
    if not options.key_pattern and options.key_serializer == "string-utf8":
        return None
    return KeyFormat.of(options.key_pattern, layout, options.key_serializer)


def _cluster(step: ProduceStep) -> Cluster:
    block, options = step.connection, step.options
    properties = {name: value.get_secret_value() for name, value in block.rdkafka_options.items()}
    for key, name in (("acks", "acks"), ("compression", "compression.type")):
        if options.given(key) or name not in properties:
            properties[name] = getattr(options, key)
    return Cluster(block.bootstrap_servers, block.client_id, properties)
