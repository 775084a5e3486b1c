"""Which part of a message fills each field, and names its table."""

from tsgen_flow.config.from_mqtt import FromMqtt
from tsgen_flow.config.schema import Schema
from tsgen_operators.ingest.naming import NamePattern
from tsgen_operators.ingest.origins import ARRIVAL, Origin
from tsgen_operators.layout import Layout


def source_of(schema: Schema) -> FromMqtt:
    assert schema.from_mqtt
    return schema.from_mqtt


def field_names(layout: Layout) -> list[str]:
    return [layout.timestamp, *(field.name for field in layout.columns + layout.tags)]


def origins_of(schema: Schema) -> dict[str, Origin]:
    config, layout = source_of(schema), schema.layout()
    origins = {name: Origin("payload", (name,)) for name in field_names(layout)}
    if config.decode == "base64":
        origins |= {name: Origin.parse(name) for name in ("topic", "payload") if name in origins}
    if config.decode == "base64" or (schema.columns and schema.timestamp not in schema.columns):
        origins[layout.timestamp] = ARRIVAL
    return origins | {name: Origin.parse(origin) for name, origin in config.fields.items()}


def stamps_on_arrival(schema: Schema) -> bool:
    return origins_of(schema)[schema.timestamp.name] == ARRIVAL


def table_name(schema: Schema) -> NamePattern:
    pattern = source_of(schema).tbname
    if pattern is None:
        return NamePattern((schema.name.encode(),))
    return NamePattern.parse(pattern, field_names(schema.layout())[1:])
