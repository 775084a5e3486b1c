"""Where a TDengine server is, and how to log in."""

import re
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import unquote

Transport = Literal["native", "websocket", "rest"]

_TRANSPORTS: dict[str, Transport] = {
    "taos": "native",
    "taos+ws": "websocket",
    "taos+wss": "websocket",
    "taos+http": "rest",
    "taos+https": "rest",
}
# The login ends at the last @, so that a password may hold any character but % as it is.
_FORM = re.compile(
    r"(?P<scheme>[^:/]*)://(?:(?P<login>.*)@)?"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"(?:/(?P<database>[^/?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL | re.IGNORECASE,
)


@dataclass(frozen=True)
class Dsn:
    """Its text and its repr leave out the password and the token."""

    scheme: str = "taos+ws"
    host: str = "localhost"
    port: int = 6041
    database: str = "tsbench"
    user: str = "root"
    password: str = field(default="taosdata", repr=False)
    token: str = field(default="", repr=False)
    ca_file: str | None = None
    """Certificates to trust instead of the system's."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Errors never quote the text, since any part of a malformed DSN may be the password."""
        match = _FORM.fullmatch(text.strip())
        if not match:
            raise ValueError("write scheme://user:password@host:port/database, IPv6 in [brackets]")
        scheme = match["scheme"].lower()
        if scheme not in _TRANSPORTS:
            raise ValueError(f"the scheme must be one of {', '.join(_TRANSPORTS)}")
        if "?token=" in (match["login"] or ""):
            raise ValueError("write an @ in the token as %40")
        key, _, token = (match["query"] or "token=").partition("=")
        if key != "token" or "&" in token or (token and scheme == "taos"):
            raise ValueError("the only parameter is ?token=..., and taos:// takes none")
        cloud = token and scheme in ("taos+wss", "taos+https")
        port = int(match["port"] or (6030 if scheme == "taos" else 443 if cloud else cls.port))
        if not 0 < port < 65536:
            raise ValueError("the port must be from 1 to 65535")
        user, _, password = (match["login"] or f"{cls.user}:{cls.password}").partition(":")
        database = unquote(match["database"] or cls.database)
        if not re.fullmatch(r"[^`.\0]+", database) or len(database.encode()) > 64:
            raise ValueError("a database's name has at most 64 bytes, and no dot or backtick")
        host = match["ipv6"] or match["host"] or cls.host
        return cls(
            scheme,
            host,
            port,
            database,
            unquote(user) or cls.user,
            *map(unquote, (password, token)),
        )

    @property
    def transport(self) -> Transport:
        return _TRANSPORTS[self.scheme]

    @property
    def tls(self) -> bool:
        return self.scheme in ("taos+wss", "taos+https")

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}/{self.database}"
