"""The top-level blocks that say where a target is."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from tsgen_flow.config.block import Block
from tsgen_flow.errors import ConfigError, Problem


@dataclass(frozen=True)
class Overrides:
    """Connection settings from flags and the environment. They beat every block."""

    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    influxdb_token: str | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        host: str | None = None,
        port: str | None = None,
        user: str | None = None,
        password: str | None = None,
    ) -> Self:
        """Each flag, or else its environment variable if that is not empty."""
        number = _pick(port, "--port", "TAOS_PORT", _port_mistake)
        return cls(
            _pick(host, "--host", "TAOS_HOST", _host_mistake),
            int(number) if number else None,
            _pick(user, "--user", "TAOS_USER", _text_mistake),
            _pick(password, "--password", "TAOS_PASSWORD", _text_mistake),
            _pick(password, "--password", "INFLUXDB_TOKEN", _text_mistake),
        )


def _pick(
    given: str | None, flag: str, variable: str, mistake_in: Callable[[str], str | None]
) -> str | None:
    value = given if given is not None else os.environ.get(variable) or None
    if value is not None and (mistake := mistake_in(value)):
        raise ConfigError([Problem(variable if given is None else flag, None, "", mistake)])
    return value


def _port_mistake(text: str) -> str | None:
    is_port = len(text) < 10 and text.isdecimal() and 0 < int(text) < 65536
    return None if is_port else "must be a number from 1 to 65535"


def _host_mistake(text: str) -> str | None:
    is_host = text.isprintable() and not {*text} & {*" @"}
    return None if is_host else "must be a host's name or address, without a login"


def _text_mistake(text: str) -> str | None:
    # Python hands on the bytes that it cannot decode as surrogates.
    return "must be UTF-8 text" if re.search("[\udc80-\udcff]", text) else None


class Connection(Block):
    """Its dump and its repr hide every secret, since both end up in logs and reports."""

    @abstractmethod
    def overridden(self, overrides: Overrides) -> Self:
        """A copy in which only the parts that `overrides` sets are replaced."""
