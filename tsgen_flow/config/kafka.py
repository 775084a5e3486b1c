"""The `kafka` block."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, SecretStr, ValidationError, WithJsonSchema, field_validator
from pydantic_core import InitErrorDetails

from tsgen_flow.config.block import Scalar, option
from tsgen_flow.config.connection import Connection, Overrides
from tsgen_operators.sinks.kafka.cluster import usual_name

_SERVER = re.compile(r"(?P<scheme>\w+://)?(?P<host>\[[\w:.%]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?")


def _servers(text: str) -> str:
    servers = text.replace(",", " ").split() or [""]
    for server in servers:
        parts = _SERVER.fullmatch(server)
        if not parts or not 0 < int(parts["port"] or 9092) < 65536:
            # Not quoted, since it may be a URL with a password.
            raise ValueError("write host:port, with commas between several")
    return ",".join(servers)


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("a Kafka topic is 1 to 249 letters, digits, dots, dashes or underscores")
    return name


Topic = Annotated[Scalar, AfterValidator(_topic)]
Hidden = Annotated[SecretStr, WithJsonSchema({"type": ["string", "number", "boolean"]})]


class Kafka(Connection):
    """A Kafka cluster."""

    bootstrap_servers: Annotated[str, AfterValidator(_servers)] = option(
        "localhost:9092", "Brokers as `host:port`, with commas between them."
    )
    topic: Topic = option("tsbench-topic", "The topic of steps that name none.")
    client_id: Scalar = option("taosgen", "Writer n calls itself `<client_id>-<n>`.")
    rdkafka_options: dict[str, Hidden] = option(
        dict, "librdkafka properties, such as `security.protocol`. Values are never shown."
    )

    @field_validator("rdkafka_options", mode="before")
    @classmethod
    def _check_properties(cls, properties: Any) -> Any:
        if not properties or not isinstance(properties, dict):
            return properties
        mistakes = [
            InitErrorDetails(type="value_error", loc=(name,), input=None, ctx={"error": cause})
            for name, cause in _mistakes_in(properties)
        ]
        if mistakes:
            raise ValidationError.from_exception_data(cls.__name__, mistakes)
        return {usual_name(name): value for name, value in properties.items() if value is not None}

    def overridden(self, overrides: Overrides) -> Self:
        first, *others = self.bootstrap_servers.split(",")
        parts = _SERVER.fullmatch(first)
        assert parts
        host, port = overrides.host or parts["host"], overrides.port or parts["port"]
        if ":" in host and not host.startswith("["):
            host = f"[{host}]"
        first = f"{parts['scheme'] or ''}{host}" + (f":{port}" if port else "")
        login = {"sasl.username": overrides.user, "sasl.password": overrides.password}
        secrets = {name: SecretStr(value) for name, value in login.items() if value is not None}
        return self.changed(
            bootstrap_servers=_servers(",".join([first, *others])),
            rdkafka_options=self.rdkafka_options | secrets,
        )


def _mistakes_in(properties: dict[str, Any]) -> Iterator[tuple[str, ValueError]]:
    from tsgen_operators.sinks.kafka.properties import mistake_in

    for key, value in properties.items():
        # Without a space after the colon, YAML takes `sasl.password:secret` for a key.
        name, *joined_value = re.split(r"[:=\s]", key, maxsplit=1)
        if joined_value:
            yield name, ValueError(f"write '{name}: ...', with a colon and a space")
        elif isinstance(value, str) and (mistake := mistake_in(usual_name(name), value)):
            yield name, ValueError(mistake)
