"""Mistakes in a step that ingests, found before anything connects."""

from collections.abc import Iterator
from typing import Any

from tsgen_flow.compiler.dataflow import write_action
from tsgen_flow.compiler.ingest.mapping import field_names, origins_of, source_of, table_name
from tsgen_flow.config.block import OptionError, suggest
from tsgen_flow.config.columns import Column
from tsgen_flow.config.from_mqtt import FromMqtt
from tsgen_flow.config.schema import Schema
from tsgen_flow.plan import WriteStep
from tsgen_operators.ingest.origins import ARRIVAL, Origin
from tsgen_operators.ingest.topics import filter_levels

_HERE = ("schema", "from_mqtt")
_COLUMN_KEYS = {"name", "type", "count", "props", "primary_key"}
_GENERATION_KEYS = {"rows_per_batch", "per_batch_rows"}
_NOT_GENERATED = "the rows come from from_mqtt, so this would have no effect; remove it"
_NO_GEOMETRY = "from_mqtt cannot check a geometry before it is stored; use varchar"
_OWN_PACE = "the publishers set the pace of from_mqtt; remove this"


def check_ingest(step: WriteStep) -> Iterator[OptionError]:
    yield from _check_options(step)
    yield from _check_unused_keys(step.schema)
    yield from _check_fields(step.schema)
    yield from _check_table_name(step.schema)


def _check_options(step: WriteStep) -> Iterator[OptionError]:
    options, config = step.options, source_of(step.schema)
    refused: dict[tuple[str, ...], tuple[Any, str]] = {
        ("rate",): (options.rate, _OWN_PACE),
        ("time_interval",): (options.time_interval.enabled, _OWN_PACE),
        ("faults",): (options.faults, "inject faults where the messages are published instead"),
        ("restamp",): (options.restamp, "with from_mqtt, write `fields: {ts: arrival}` instead"),
        ("checkpoint",): (
            options.checkpoint.enabled,
            "the broker's session already keeps the place of from_mqtt; remove this",
        ),
        ("failure_handling", "on_failure"): (
            config.qos and options.failure_handling.on_failure == "skip",
            "skipped rows would be acknowledged and lost; use max_retries, or from_mqtt.qos 0",
        ),
        (*_HERE, "session_expiry"): (
            not config.qos and config.given("session_expiry"),
            "QoS 0 keeps no session; remove this",
        ),
    }
    yield from (OptionError(key, message) for key, (found, message) in refused.items() if found)
    if config.qos and (weakness := write_action(step).unconfirmed(step)):
        remedy = "or accept losses with from_mqtt.qos 0"
        yield OptionError(weakness.path, f"a crash would lose messages: {weakness}, {remedy}")


def _check_unused_keys(schema: Schema) -> Iterator[OptionError]:
    if schema.tbname.model_fields_set:
        yield OptionError(("schema", "tbname"), "from_mqtt.tbname names the tables; remove this")
    for key in sorted(schema.generation.model_fields_set - _GENERATION_KEYS):
        yield OptionError(("schema", "generation", key), _NOT_GENERATED)
    groups: dict[str, list[Column] | None] = {"columns": schema.columns, "tags": schema.tags}
    for group, columns in groups.items():
        for index, column in enumerate(columns or []):
            if column.type.name == "geometry":
                yield OptionError(("schema", group, index, "type"), _NO_GEOMETRY)
            used = _COLUMN_KEYS | ({"precision"} if column is schema.timestamp else set())
            for key in sorted(column.model_fields_set - used):
                yield OptionError(("schema", group, index, key), _NOT_GENERATED)


def _check_fields(schema: Schema) -> Iterator[OptionError]:
    config, layout = source_of(schema), schema.layout()
    kinds = {field.name: field.type.name for field in layout.columns + layout.tags}
    for name, origin in origins_of(schema).items():
        key = (*_HERE, "fields", name) if name in config.fields else (*_HERE, "decode")
        if name not in field_names(layout):
            hint = suggest(name, field_names(layout), "name")
            yield OptionError(key, f"there is no such column or tag; {hint}")
        elif origin == ARRIVAL and kinds.get(name, "timestamp") not in ("timestamp", "bigint"):
            yield OptionError(key, "the time of arrival needs a timestamp or bigint column")
        elif mistake := _mistake_in(origin, config):
            yield OptionError(key, f"'{name}' cannot be filled: {mistake}")


def _check_table_name(schema: Schema) -> Iterator[OptionError]:
    config, key = source_of(schema), (*_HERE, "tbname")
    if config.tbname is None and (tags := schema.layout().tags):
        example = f'`tbname: "{schema.name}_{{{tags[0].name}}}"`'
        yield OptionError(key, f"name each row's table, as in {example}, or write `tags: []`")
    try:
        parts = table_name(schema).parts
    except ValueError as error:
        yield OptionError(key, str(error))
        return
    for part in parts:
        if isinstance(part, Origin) and (mistake := _mistake_in(part, config)):
            yield OptionError(key, f"{{{part}}} cannot be filled: {mistake}")


def _mistake_in(origin: Origin, config: FromMqtt) -> str | None:
    if not origin.path:
        return None
    if origin.part == "payload":
        remedy = "name the columns `topic` and `payload`, and write `tags: []` or use `fields`"
        return f"base64 reads no fields; {remedy}" if config.decode == "base64" else None
    levels = filter_levels(config.topic)
    if levels[-1] != "#" and int(origin.path[0]) >= len(levels):
        return f"the topic's levels are topic.0 to topic.{len(levels) - 1}"
    return None
