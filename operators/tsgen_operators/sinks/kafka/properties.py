"""Asks librdkafka about a property, without making a client."""

import difflib
import re

from confluent_kafka import KafkaException, Producer

_STOPPER = "tsgen.no.such.property"
_COMMON = (
    "acks batch.num.messages batch.size client.id compression.level compression.type debug "
    "enable.idempotence linger.ms max.in.flight message.max.bytes message.timeout.ms partitioner "
    "queue.buffering.max.kbytes queue.buffering.max.messages request.timeout.ms retries "
    "retry.backoff.ms sasl.mechanism sasl.password sasl.username security.protocol "
    "ssl.ca.location ssl.certificate.location ssl.endpoint.identification.algorithm "
    "ssl.key.location ssl.key.password"
)
_REFUSED = {
    "bootstrap.servers": "write `bootstrap_servers` beside rdkafka_options instead",
    "transactional.id": "messages are not sent in transactions; remove this",
    "delivery.report.only.error": "every delivery report is counted; remove this",
    "plugin.library.paths": "a config cannot load a library; remove this",
    "sasl.kerberos.kinit.cmd": "a config cannot run a command; remove this",
}

# librdkafka would stop reading these at the first other character, and take 1_000_000 for 1.
_NUMBERS = {
    **dict.fromkeys(("batch.size", "message.max.bytes", "queue.buffering.max.kbytes"), "[0-9]+"),
    "linger.ms": r"[0-9]*\.?[0-9]+",
}


def mistake_in(name: str, value: str) -> str | None:
    if name in _REFUSED:
        return _REFUSED[name]
    if name in _NUMBERS and not re.fullmatch(_NUMBERS[name], value.strip()):
        return "write a number in plain digits, without a unit"
    try:
        # Properties are set in order, so the unknown one ends this before any client exists.
        Producer({name: value, _STOPPER: ""})
    except KafkaException as error:
        cause: str = error.args[0].str()
    except (TypeError, ValueError):
        return "this property cannot be set from text; remove it"
    if _STOPPER in cause:
        return None
    if not cause.startswith("No such configuration property"):
        return cause
    near = difflib.get_close_matches(name.lower()[:100], _COMMON.split(), 1)
    hint = f"did you mean '{near[0]}'?" if near else "see CONFIGURATION.md in its source"
    return f"librdkafka has no such property; {hint}"
