"""A damaged result block is refused, or gives arrays that are safe to read."""

import struct

import pytest

from tests.fuzz.mutation import chances, damaged
from tsgen_operators.errors import TargetError
from tsgen_operators.sinks.tdengine.blocks import decode_block

BOOL, INT, VARCHAR, TIMESTAMP, NCHAR, DECIMAL, DECIMAL64 = 1, 4, 8, 9, 10, 17, 21


def block(rows, *columns):
    """Each column is its type, its bitmap or offsets, and its data."""
    types = b"".join(struct.pack("<Bi", code, 0) for code, _, _ in columns)
    sizes = b"".join(struct.pack("<i", len(data)) for _, _, data in columns)
    header = struct.pack("<5iQ", 1, 0, rows, len(columns), 0, 0)
    return header + types + sizes + b"".join(index + data for _, index, data in columns)


def offsets(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def read(data):
    columns = decode_block(memoryview(data))
    assert {len(column) for column in columns} == {struct.unpack_from("<i", data, 8)[0]}
    return [column.to_pylist() for column in columns]


def test_damage_anywhere():
    whole = block(
        3,
        (INT, b"\x40", offsets(1, 0, 3)),
        (VARCHAR, offsets(4, -1, 0), b"\2\0ab\1\0c"),
        (NCHAR, offsets(0, 6, 0), b"\4\0x\0\0\0\4\0y\0\0\0"),
        (BOOL, b"\0", b"\1\0\1"),
        (DECIMAL64, b"\0", bytes(24)),
        (DECIMAL, b"\0", bytes(48)),
        (TIMESTAMP, b"\xe0", b""),
    )
    assert read(whole)[:3] == [[1, None, 3], ["c", None, "ab"], ["x", "y", "x"]]
    for chance in chances(1000):
        try:
            read(damaged(chance, whole))
        except TargetError as error:
            assert "result" in str(error)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        block(1),
        block(2**31 - 1, (INT, b"\0", b"")),
        block(2, (INT, b"\0", offsets(1))),
        block(1, (VARCHAR, offsets(9), b"\1\0a")),
        block(1, (VARCHAR, offsets(0), b"\xff\xffa")),
        block(2, (VARCHAR, offsets(0, 1), b"\2\0\0a")),
        block(1, (NCHAR, offsets(0), b"\3\0abc")),
    ],
    ids=[
        "empty",
        "no columns",
        "rows",
        "values",
        "offset",
        "length",
        "overlap",
        "part of a letter",
    ],
)
def test_a_block_that_contradicts_itself(data):
    with pytest.raises(TargetError, match="malformed"):
        decode_block(memoryview(data))


def test_a_varchar_that_is_not_utf8_can_be_shown():
    assert read(block(1, (VARCHAR, offsets(0), b"\2\0a\xff"))) == [["a\ufffd"]]
