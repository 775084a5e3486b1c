"""`mqtt/publish`."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import model_validator

from tsgen_flow.actions.observing import ObservableAction, subscribers_broker
from tsgen_flow.config.block import OptionError, Scalar, option
from tsgen_flow.config.mqtt import Mqtt
from tsgen_flow.config.observe import ObservableOptions
from tsgen_flow.step import Context, Facts, Step
from tsgen_operators.encode.template import plain_template, with_sample_values
from tsgen_operators.layout import Layout
from tsgen_operators.observe.observer import Listener
from tsgen_operators.sinks.mqtt.framing import NOT_IN_TOPICS
from tsgen_operators.sinks.mqtt.payloads import Compression, Encoding, Packing
from tsgen_operators.sinks.mqtt.publishing import TABLE_PLACEHOLDER, Publishing
from tsgen_operators.sinks.target import Target


class PublishOptions(ObservableOptions):
    """Publishes rows as MQTT messages."""

    format: Literal["json"] = option("json", "Format of a record, unless there is a `template`.")
    topic: Scalar = option("tsbench/{table}", "The topic, with `{placeholders}`.", min_length=1)
    qos: Literal[0, 1, 2] = option(0, "Quality of service.")
    retain: bool = option(False, "Asks the broker to keep each topic's last message.")
    compression: Literal["none", Compression] = option("none", "Compresses each payload.")
    encoding: Literal["UTF-8", "UTF8", "NONE", Encoding] = option(
        "UTF-8", "Character encoding of payloads. `NONE` leaves them in UTF-8."
    )
    clients: Literal["per-writer", "per-table"] = option(
        "per-writer", "`per-table` gives each table its own connection and client id."
    )
    connect_rate: float | None = option(None, "Most new connections a second.", gt=0)

    @model_validator(mode="after")
    def _check_topic(self) -> Self:
        if set(with_sample_values(self.topic).encode()) & set(NOT_IN_TOPICS):
            message = "a topic to publish to cannot have a +, a # or a control character"
            raise OptionError("topic", message)
        return self

    def address_template(self) -> str:
        return self.topic

    @property
    def packing(self) -> Packing:
        return Packing(
            self.encoding if self.encoding in ("GBK", "GB18030", "BIG5") else None,
            None if self.compression == "none" else self.compression,
        )


PublishStep = Step[PublishOptions, Mqtt]


class Publish(ObservableAction[PublishOptions, Mqtt]):
    """Publishes rows to an MQTT broker."""

    options = PublishOptions
    block = ("mqtt", Mqtt)

    def check(self, step: PublishStep, layout: Layout) -> Iterator[ValueError]:
        options = step.options
        yield from options.check_records(layout, names_table=True)
        try:
            plain_template(options.topic, layout)
        except ValueError as error:
            yield OptionError("topic", str(error))
        if TABLE_PLACEHOLDER in step.connection.client_id and options.clients != "per-table":
            yield OptionError("clients", "a client_id with {table} needs `clients: per-table`")

    def target(
        self, step: PublishStep, layout: Layout, context: Context, facts: Facts
    ) -> Target[Any]:
        from tsgen_operators.sinks.mqtt.target import MqttTarget

        options, mqtt = step.options, step.connection
        topic = plain_template(options.topic, layout)
        split_on = [] if step.schema.generation.interlace else [topic]
        # A broker disconnects a client when another logs in with its id.
        needs_job = step.has_rival and TABLE_PLACEHOLDER not in mqtt.client_id
        publishing = Publishing(
            qos=options.qos,
            retain=options.retain,
            packing=options.packing,
            client_id=f"{mqtt.client_id}-{step.job}" if needs_job else mqtt.client_id,
            per_table=options.clients == "per-table",
            connect_rate=options.connect_rate,
            max_buffered=mqtt.max_buffered_messages,
            max_inflight=mqtt.max_inflight,
        )
        messages = options.message_format(layout, *split_on)
        return MqttTarget(mqtt.broker(context), topic, messages, publishing)

    def unconfirmed(self, step: PublishStep) -> OptionError | None:
        return (
            None if step.options.qos else OptionError("qos", "QoS 0 has no receipt; set `qos: 1`")
        )

    def listener(self, step: PublishStep, context: Context, number: int) -> Listener:
        from tsgen_operators.observe.mqtt import MqttListener, filter_for

        options, broker = step.options, subscribers_broker(step.connection, context)
        timeout = options.failure_handling.timeout
        return MqttListener(broker, filter_for(options.topic), options.qos, timeout)

    def sends_text(self, step: PublishStep) -> bool:
        return True
