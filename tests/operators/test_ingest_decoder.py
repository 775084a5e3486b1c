"""Packets and payloads against slow, obvious versions."""

import base64
import json
import math
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsgen_operators.column_types import ColumnType
from tsgen_operators.errors import DataError
from tsgen_operators.ingest.dead_letters import DeadLetters
from tsgen_operators.ingest.decoder import Decoder, Decoding
from tsgen_operators.ingest.limits import Limits
from tsgen_operators.ingest.naming import NamePattern
from tsgen_operators.ingest.origins import Origin
from tsgen_operators.ingest.packets import PacketReader, Publishes
from tsgen_operators.ingest.values import convert, convert_times
from tsgen_operators.layout import Field, Layout

NOW = 1_800_000_000 * 10**9


def varint(number):
    low, rest = number % 128, number // 128
    return bytes([low + 128]) + varint(rest) if rest else bytes([low])


@given(
    st.lists(
        st.tuples(
            st.binary(min_size=1, max_size=20),
            st.builds(bytes.__mul__, st.binary(max_size=3), st.sampled_from([1, 40, 6000])),
            st.sampled_from([0, 1, 255, 65535]),
            st.booleans(),
            st.sampled_from([0, 5, 200]),
        )
    ),
    st.sampled_from(["3.1.1", "5"]),
    st.integers(1, 40),
)
def test_packets_are_read_wherever_the_stream_is_cut(messages, version, pieces):
    stream = b""
    for topic, payload, number, retained, properties in messages:
        body = struct.pack(">H", len(topic)) + topic + struct.pack(">H", number) * bool(number)
        body += (varint(properties) + b"\xff" * properties) * (version == "5") + payload
        stream += bytes([0x30 + 2 * bool(number) + retained]) + varint(len(body)) + body + b"\xd0\0"
    reader, found, others = PacketReader(version), [], []
    size = len(stream) // pieces + 1
    for start in range(0, len(stream), size):
        part, controls = reader.feed(stream[start : start + size])
        others += controls
        if part:
            columns = part.topics.to_pylist(), part.payloads.to_pylist(), part.ids, part.retained
            found += zip(*columns, strict=True)
    assert found == [message[:4] for message in messages]
    assert others == [(13, b"")] * len(messages)


def obvious(value, kind):
    """The stored value, or ValueError."""
    if value is None:
        return None
    try:
        stored = kind.read(value if isinstance(value, str) else json.dumps(value))
    except ValueError:
        return ValueError
    return float(np.float32(stored)) if kind.name == "float" else stored


INTEGERS = st.integers(-(2**63), 2**64 - 1) | st.integers(-200, 300)
NUMBERS = st.floats(-300, 300) | st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text(max_size=5) | st.sampled_from(["12", "1.5", "true"])


@pytest.mark.parametrize(
    "spelling", ["tinyint", "bigint", "bigint unsigned", "float", "double", "bool", "decimal(6,2)"]
)
@given(
    st.sampled_from(
        [INTEGERS, NUMBERS, INTEGERS | NUMBERS, st.booleans(), TEXTS | INTEGERS]
    ).flatmap(lambda values: st.lists(values | st.none(), min_size=1, max_size=6))
)
def test_a_value_converts_alike_whatever_shares_its_batch(spelling, values):
    kind = ColumnType.parse(spelling)
    converted = convert(values, kind)
    found = [
        ValueError if row in converted.reasons else value
        for row, value in enumerate(converted.array.to_pylist())
    ]
    assert found == [obvious(value, kind) for value in values]


def test_text_columns_count_bytes_or_characters():
    values = ["温度", "abcd", 12, {"a": 1}, None]
    as_bytes, as_characters = (convert(values, ColumnType(n, 3)) for n in ("varchar", "nchar"))
    assert list(as_bytes.reasons) == [0, 1, 3]
    assert as_characters.array.to_pylist() == ["温度", None, "12", None, None]
    assert list(convert([{"a": 1}, {"a": []}, 5, {"é": 1}], ColumnType("json")).reasons) == [
        1,
        2,
        3,
    ]


def test_times_are_epochs_or_dates():
    values = [5, "6", 7.9, "1970-01-01T01:00:00.123456789+01:00", "1970-01-01 00:00:01Z"]
    converted = convert_times([*values, "2026-13-01T00:00:00Z", "soon", True], "ns")
    assert converted.array.to_pylist()[:5] == [5, 6, 7, 123_456_789, 10**9]
    assert list(converted.reasons) == [5, 6, 7]


def messages(*payloads, topic=b"t"):
    bodies = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
    ones = np.ones(len(bodies), int)
    return Publishes(pa.array([topic] * len(bodies)), pa.array(bodies), ones, ones == 0)


def decoder(pattern="d_{id}", limits=None, time="payload.ts", value="payload.v", **options):
    kind = ColumnType("int") if value == "payload.v" else ColumnType("varchar", 400)
    layout = Layout("s", (Field("v", kind),), (Field("site", ColumnType("varchar", 8)),))
    origins = {"ts": time, "v": value, "site": "payload.site"}
    origins = {name: Origin.parse(origin) for name, origin in origins.items()}
    decoding = Decoding(layout, origins, NamePattern.parse(pattern, ["v", "site"]), **options)
    return Decoder(decoding, limits or Limits())


def rows_of(decoded):
    if decoded.chunk is None:
        return []
    batch = decoded.chunk.plain_batch()
    columns = [column.to_pylist() for column in batch.drop_columns("ts").columns]
    return list(zip(columns[0], decoded.chunk.timestamps.tolist(), *columns[1:], strict=True))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["ts", "v", "id", "site"]), inner)
    ),
)
GOOD = st.fixed_dictionaries({"ts": st.integers(0, 99), "id": st.integers(0, 3), "v": JSON})


@given(st.lists(GOOD | st.lists(GOOD, max_size=3) | JSON | st.binary(max_size=9), min_size=1))
def test_a_batch_decodes_as_its_messages_do_alone(payloads):
    together = decoder().decode(messages(*payloads), NOW)
    alone = [decoder().decode(messages(payload), NOW) for payload in payloads]
    assert rows_of(together) == [row for decoded in alone for row in rows_of(decoded)]
    assert together.reasons == {n: each.reasons[0] for n, each in enumerate(alone) if each.reasons}
    assert not any(each.reasons and each.chunk for each in alone)


@pytest.mark.parametrize(
    "name", ["a.b", "a`b", "a b", "a/b", "a'", "a\n", "", "x" * 191, "x" * 999, [1], math.pi, None]
)
def test_a_publisher_cannot_leave_the_pattern(name):
    batch = messages({"ts": 1, "id": name}, {"ts": 2, "id": "温度-A:1"})
    decoded = decoder().decode(batch, NOW)
    assert list(decoded.reasons) == [0]
    assert rows_of(decoded) == [("d_温度-A:1", 2, None, None)]


def test_max_tables_spares_the_known_ones():
    limited = decoder(max_tables=2)
    batch = messages(*({"ts": 1, "id": name} for name in "abcab"))
    assert [list(limited.decode(batch, NOW).reasons) for _ in range(2)] == [[2], [2]]


@pytest.mark.parametrize(("first_tags_stay", "sites"), [(False, "xyx"), (True, "xxx")])
def test_rows_keep_their_own_tags_where_the_target_can(first_tags_stay, sites):
    batch = messages(*({"ts": 1, "id": 1, "site": site} for site in "xyx"))
    decoded = decoder(limits=Limits(first_tags_stay=first_tags_stay)).decode(batch, NOW)
    assert "".join(row[3] for row in rows_of(decoded)) == sites


def test_arrival_stamps_never_repeat_in_a_table():
    now = NOW // 10**6
    stamping = decoder(time="arrival", limits=Limits(ahead={"d_c": NOW + 10**9}))
    batch = messages(*({"id": name, "site": str(n)} for n, name in enumerate("aabc")))
    stamps = [[row[1] - now for row in rows_of(stamping.decode(batch, NOW))] for _ in range(2)]
    assert stamps == [[0, 1, 0, 1001], [2, 3, 1, 1002]]


@given(st.lists(st.binary(max_size=50), min_size=1))
def test_base64_keeps_every_byte(payloads):
    raw = decoder("d", time="arrival", value="payload", coding="base64")
    assert [base64.b64decode(row[2]) for row in rows_of(raw.decode(messages(*payloads), NOW))] == (
        payloads
    )


def test_dead_letters_keep_every_byte(tmp_path):
    DeadLetters(tmp_path / "dead").add(messages(b"a\n", b"ok", b"\xff"), NOW, {2: "y", 0: "x"})
    entry = {"time": "2027-01-15T08:00:00+00:00", "topic": "t"}
    assert list(map(json.loads, (tmp_path / "dead").read_text().splitlines())) == [
        entry | {"reason": "x", "payload": "a\n"},
        entry | {"reason": "y", "payload_base64": "/w=="},
    ]


def test_a_dead_letter_file_that_fails_later_is_named(tmp_path):
    letters = DeadLetters(tmp_path / "dead")
    (tmp_path / "dead").mkdir()
    with pytest.raises(DataError, match=r"cannot write the dead-letter file .*dead: Is a dir"):
        letters.add(messages(b"a"), NOW, {0: "x"})
