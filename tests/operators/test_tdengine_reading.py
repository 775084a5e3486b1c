"""Reading back a table that holds what another client wrote."""

import pytest

from tsgen_operators.column_types import ColumnType
from tsgen_operators.errors import TargetError
from tsgen_operators.layout import Field, Layout
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.reading import read_rows


def test_a_schemaless_tag_that_is_not_hexadecimal(adapter):
    adapter.query("CREATE DATABASE db")
    adapter.query("CREATE STABLE db.m (_ts TIMESTAMP, v INT) TAGS (raw NCHAR(8))")
    adapter.query("INSERT INTO db.t USING db.m TAGS ('zz') VALUES (NOW, 1)")
    layout = Layout(
        "m", (Field("v", ColumnType("int")),), (Field("raw", ColumnType("varbinary", 8)),)
    )
    with pytest.raises(TargetError, match="is no varbinary"):
        list(read_rows(Dsn.parse(adapter.dsn("db")), layout, schemaless=True))
