"""The stand-in must answer as the real server does, or tests that rely on it prove nothing."""

import base64
import http.client
import json
import math
import ssl
import struct
import subprocess
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.adapter import Adapter, Code, ServerError
from tests.support.adapter.bind import decode_bind

DATA = Path(__file__).parent / "data"
TRANSCRIPTS = json.loads((DATA / "transcripts.json").read_text(encoding="utf-8"))
T0 = 1790000000000
LOGIN = {"Authorization": "Basic " + base64.b64encode(b"root:taosdata").decode()}


def open_socket(adapter, query="", **options):
    scheme = "wss" if adapter.tls else "ws"
    url = f"{scheme}://127.0.0.1:{adapter.port}/ws{query}"
    return connect(url, proxy=None, max_size=None, **options)


def send(socket, action, **args):
    socket.send(json.dumps({"action": action, "args": {"req_id": 1, **args}}))


def ask(socket, action, **args):
    send(socket, action, **args)
    return json.loads(socket.recv(30))


def log_in(socket, database="db"):
    assert ask(socket, "conn", user="root", password="taosdata", db=database)["code"] == 0


def post(port, path, body, headers=LOGIN, host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port, timeout=30)
    try:
        connection.request("POST", path, body.encode(), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def create_plain_table(adapter):
    adapter.query("CREATE DATABASE db")
    adapter.query("CREATE TABLE db.t (ts TIMESTAMP, v INT)")


def insert(socket, offset):
    return ask(socket, "query", sql=f"INSERT INTO t VALUES ({T0 + offset}, {offset})")


def stored(adapter):
    return [v for (v,) in adapter.query("SELECT v FROM db.t")]


# Recorded conversations


def comparable_json(reply):
    reply = {key: value for key, value in reply.items() if key != "timing"}
    # These messages are stale, embed a request id, or quote the rest of the statement.
    if reply.get("action", "").startswith("stmt2") or reply["code"] in (0x0216, 0x3002):
        del reply["message"]
    return reply


def comparable_block(block):
    """A block's column types and values, without the bytes that carry no meaning."""
    rows, count = struct.unpack_from("<2i", block, 8)
    schema = list(struct.iter_unpack("<Bi", block[28 : 28 + 5 * count]))
    lengths = struct.unpack_from(f"<{count}i", block, 28 + 5 * count)
    position, columns = 28 + 9 * count, []
    for (kind, width), length in zip(schema, lengths, strict=True):
        if kind in (8, 10, 15, 16, 20):
            offsets = struct.unpack_from(f"<{rows}i", block, position)
            position += 4 * rows
            data = block[position : position + length]
            values = [
                None if at < 0 else data[at : at + 2 + int.from_bytes(data[at : at + 2], "little")]
                for at in offsets
            ]
        else:
            nulls = [block[position + i // 8] >> 7 - i % 8 & 1 for i in range(rows)]
            position += (rows + 7) // 8
            data = block[position : position + length]
            values = [None if nulls[i] else data[i * width :][:width] for i in range(rows)]
        position += length
        columns.append((kind, width, values))
    return columns


def comparable_binary(reply):
    if not reply.startswith(b"\xff" * 8):
        return reply[8:16], comparable_block(reply[16:])
    finished = reply[50]
    return reply[:18], reply[26:51], None if finished else comparable_block(reply[55:])


def comparable_body(body):
    return comparable_json(json.loads(body)) if body else body


def replay_step(step, socket):
    if "send" in step:
        socket.send(json.dumps(step["send"]))
    elif "send_text" in step:
        socket.send(step["send_text"])
    elif "send_hex" in step:
        socket.send(bytes.fromhex(step["send_hex"]))
    elif "send_hex_parts" in step:
        socket.send(b"".join(bytes.fromhex(part) * n for part, n in step["send_hex_parts"]))
    elif "reply" in step:
        assert comparable_json(json.loads(socket.recv(30))) == comparable_json(step["reply"])
    elif "reply_hex" in step:
        expected = comparable_binary(bytes.fromhex(step["reply_hex"]))
        assert comparable_binary(socket.recv(30)) == expected
    else:
        # The real adapter either dies or hangs; the stand-in always drops the connection.
        assert step.get("closed") or step.get("no_reply")
        with pytest.raises(ConnectionClosed):
            socket.recv(30)


@pytest.mark.parametrize("conversation", TRANSCRIPTS["conversations"], ids=lambda c: c["name"])
def test_replays_a_recorded_conversation(adapter, conversation):
    for sql in TRANSCRIPTS["setup"] if conversation["setup"] else ():
        adapter.query(sql)
    steps = iter(conversation["steps"])
    with open_socket(adapter) as socket:
        for step in steps:
            if request := step.get("http"):
                expected = next(steps)["http_reply"]
                status, body = post(
                    adapter.port, request["path"], request["body"], request["headers"]
                )
                assert status == expected["status"]
                assert comparable_body(body) == comparable_body(expected["body"])
            else:
                replay_step(step, socket)
    assert len(adapter.crashes) == conversation.get("crashes_adapter", 0)


def answer_of(tdengine, statement):
    """What REST says to one line of statements.jsonl: an error code, or columns and rows."""
    url = urlsplit(tdengine.dsn)
    secret = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    headers = {"Authorization": f"Basic {secret}"}
    name = tdengine.database
    if "lines" in statement:
        path = f"/influxdb/v1/write?db={name}&precision=ms"
        status, body = post(url.port, path, statement["lines"], headers, url.hostname)
        return "ok" if status == 204 else json.loads(body)["message"].split()[0].strip("[]")
    sql = statement["sql"].replace("$db", name)
    reply = json.loads(post(url.port, f"/rest/sql/{name}", sql, headers, url.hostname)[1])
    return hex(reply["code"]) if reply["code"] else [reply["column_meta"], reply["data"]]


def test_gives_the_recorded_answer_to_each_statement(tdengine):
    if tdengine.query("SELECT SERVER_VERSION()") != [("3.3.5.8",)]:
        pytest.skip("the answers were recorded from TDengine 3.3.5.8")
    lines = (DATA / "statements.jsonl").read_text(encoding="utf-8").splitlines()
    recorded = [json.loads(line) for line in lines]
    assert [line | {"answer": answer_of(tdengine, line)} for line in recorded] == recorded


# Binds that the conversations lack


def block(kind, value):
    """One value: an integer of type INT (4) or TIMESTAMP (9), or the bytes of a VARCHAR (8)."""
    data = value if kind == 8 else value.to_bytes(4 if kind == 4 else 8, "little")
    lengths = struct.pack("<Bi", 1, len(data)) if kind == 8 else b"\0"
    body = struct.pack("<iIB", kind, 1, 0) + lengths + struct.pack("<I", len(data)) + data
    return struct.pack("<I", 4 + len(body)) + body


def bind_payload(tables):
    """`tables` maps a name to the blocks of its columns."""

    def section(code, parts):
        return struct.pack(f"<{len(parts)}{code}", *map(len, parts)) + b"".join(parts)

    names = section("H", [name.encode() + b"\0" for name in tables])
    columns = section("I", [b"".join(blocks) for blocks in tables.values()])
    width = len(next(iter(tables.values())))
    total = 28 + len(names) + len(columns)
    return (
        struct.pack("<7I", total, len(tables), 0, width, 28, 0, 28 + len(names)) + names + columns
    )


def run_statement(tdengine, sql, payload, interlace=False):
    """The first error code of a bind and its exec, or 0."""
    url = urlsplit(tdengine.dsn)
    with connect(f"ws://{url.netloc.rpartition('@')[2]}/ws", proxy=None) as socket:
        ask(socket, "conn", user=url.username, password=url.password, db=tdengine.database)
        flags = {"single_stb_insert": interlace, "single_table_bind_once": interlace}
        statement = ask(socket, "stmt2_init", **flags)["stmt_id"]
        ask(socket, "stmt2_prepare", stmt_id=statement, sql=sql, get_fields=False)
        socket.send(struct.pack("<QQQHi", 2, statement, 9, 1, -1) + payload)
        code = json.loads(socket.recv(30))["code"]
        return code or ask(socket, "stmt2_exec", stmt_id=statement)["code"]


@pytest.fixture
def meters(tdengine):
    tdengine.create_database("VGROUPS 2 BUFFER 16")
    tdengine.query("CREATE STABLE m (ts TIMESTAMP, v INT, s VARCHAR(8)) TAGS (g INT)")
    return tdengine


def test_a_literal_tag_in_a_prepared_statement_is_lost(meters):
    payload = bind_payload({"`d0`": [block(9, T0), block(4, 1)]})
    assert run_statement(meters, "INSERT INTO ? USING m TAGS (5) (ts,v) VALUES (?,?)", payload) == 0
    assert meters.query("SELECT g, v FROM m") == [(None, 1)]


@pytest.mark.parametrize(
    ("interlace", "text", "code"),
    [(False, b"abc", 0), (True, b"ab", 0), (True, b"abc", Code.INVALID_PARAMETER)],
)
def test_interlace_mode_measures_a_string_against_a_skipped_column(meters, interlace, text, code):
    meters.query("CREATE TABLE d0 USING m TAGS (0)")
    payload = bind_payload({"`d0`": [block(9, T0), block(8, text)]})
    assert run_statement(meters, "INSERT INTO ? (ts,s) VALUES (?,?)", payload, interlace) == code


def test_an_expired_row_refuses_only_its_vgroup(meters):
    meters.query("CREATE TABLE " + " ".join(f"d{i} USING m TAGS ({i})" for i in range(40)))
    vgroups = dict(
        meters.query(
            "SELECT table_name, vgroup_id FROM information_schema.ins_tables"
            f" WHERE db_name = '{meters.database}'"
        )
    )
    payload = bind_payload({f"d{i}": [block(9, T0 if i else 1), block(4, i)] for i in range(40)})
    assert run_statement(meters, "INSERT INTO ? (ts,v) VALUES (?,?)", payload) == 0x060B
    written = {name for (name,) in meters.query("SELECT tbname FROM m")}
    assert written == {name for name, vgroup in vgroups.items() if vgroup != vgroups["d0"]}
    assert written


def test_a_payload_with_a_wrong_length_is_refused():
    payload = bind_payload({"d0": [block(9, T0), block(4, 1)]})
    assert decode_bind(payload) == [("d0", [], [(9, [T0]), (4, [1])])]
    for position in 0, 28, 33, 37, 51:  # total, name, table, block and data lengths
        broken = payload[:position] + bytes([payload[position] + 1]) + payload[position + 1 :]
        with pytest.raises(ServerError, match="malformed"):
            decode_bind(broken)


# The official client


def bind_every_type(connection):
    import taosws

    statement = connection.stmt2_statement()
    statement.prepare("INSERT INTO ? USING m TAGS (?,?) VALUES (?,?,?,?,?,?,?,?,?,?)")
    tags = [taosws.int_to_tag(7), taosws.nchar_to_tag("北京")]
    columns = [
        taosws.millis_timestamps_to_column([T0, T0 + 1]),
        taosws.bools_to_column([True, None]),
        taosws.tiny_ints_to_column([-128, None]),
        taosws.unsigned_big_ints_to_column([2**64 - 1, None]),
        taosws.floats_to_column([1.5, None]),
        taosws.doubles_to_column([0.1, None]),
        taosws.varchar_to_column(["a'\\", None]),
        taosws.nchar_to_column(["温度", None]),
        taosws.varbinary_to_column([b"\x00\xff", None]),
        taosws.geometry_to_column([struct.pack("<BI2d", 1, 1, 1, 2), None]),
    ]
    statement.bind([taosws.stmt2_bind_param_view("d0", tags, columns)])
    return statement.execute()


def test_official_client_binds_every_type(tdengine, oracle):
    tdengine.create_database()
    tdengine.query(
        "CREATE STABLE m (ts TIMESTAMP, b BOOL, i TINYINT, u BIGINT UNSIGNED, f FLOAT, d DOUBLE,"
        " s VARCHAR(4), n NCHAR(2), x VARBINARY(2), p GEOMETRY(32)) TAGS (g INT, city NCHAR(2))"
    )
    assert oracle.call(bind_every_type, tdengine.dsn) == 2
    point = struct.pack("<BI2d", 1, 1, 1, 2)
    assert tdengine.query("SELECT * FROM m ORDER BY ts") == [
        (T0, True, -128, 2**64 - 1, 1.5, 0.1, "a'\\", "温度", b"\x00\xff", point, 7, "北京"),
        (T0 + 1, *[None] * 9, 7, "北京"),
    ]


def put_lines(connection, lines):
    import taosws

    connection.schemaless_insert(
        lines=lines,
        protocol=taosws.PySchemalessProtocol.Line,
        precision=taosws.PySchemalessPrecision.Millisecond,
        ttl=0,
        req_id=1,
    )


def test_official_client_writes_lines(tdengine, oracle):
    tdengine.create_database()
    lines = [rf'm,site=a\ b v=1.5,s="x \"y\"" {T0}', f"m,site=c n=2i {T0 + 1}"]
    oracle.call(put_lines, tdengine.dsn, lines)
    assert tdengine.query("SELECT _ts, site, v, s, n FROM m ORDER BY _ts") == [
        (T0, "a b", 1.5, 'x "y"', None),
        (T0 + 1, "c", None, None, 2),
    ]


def test_official_client_reads_a_result_of_many_blocks(tdengine):
    tdengine.create_database("PRECISION 'ns'")
    tdengine.query("CREATE TABLE t (ts TIMESTAMP, v INT)")
    rows = [(T0 * 10**6 + i, i) for i in range(10_000)]
    assert tdengine.query("INSERT INTO t VALUES " + " ".join(map(str, rows))) == []
    assert tdengine.query("SELECT * FROM t") == rows


def test_a_refusal_carries_its_code(tdengine):
    tdengine.create_database()
    with pytest.raises(ServerError) as refusal:
        tdengine.query("DESCRIBE nope")
    assert refusal.value.code == Code.NO_TABLE


# Other releases


def bind_decimals(connection):
    import taosws

    statement = connection.stmt2_statement()
    statement.prepare("INSERT INTO t VALUES (?,?,?)")
    columns = [
        taosws.millis_timestamps_to_column([T0 + 1]),
        taosws.decimal64_to_column([Decimal("2.50")]),
        taosws.decimal_to_column([Decimal("3.125")]),
    ]
    statement.bind([taosws.stmt2_bind_param_view(None, None, columns)])
    return statement.execute()


def test_a_newer_release_has_decimals(oracle):
    with Adapter(version="3.3.7.0") as adapter:
        adapter.query("CREATE DATABASE db")
        adapter.query("CREATE TABLE db.t (ts TIMESTAMP, a DECIMAL(6, 2), b DECIMAL(38, 3))")
        adapter.query(f"INSERT INTO db.t VALUES ({T0}, -1.005, '{10**34}.5')")
        assert oracle.call(bind_decimals, adapter.dsn("db")) == 1
        rows = oracle.query(adapter.dsn(), "db", "SELECT a, b FROM t")
    assert [tuple(map(Decimal, row)) for row in rows] == [
        (Decimal("-1.01"), Decimal(f"{10**34}.5")),
        (Decimal("2.5"), Decimal("3.125")),
    ]


def test_an_old_release_has_no_stmt2():
    with Adapter(version="3.3.2.0") as adapter, open_socket(adapter) as socket:
        log_in(socket, "")
        assert ask(socket, "version")["version"] == "3.3.2.0"
        assert ask(socket, "stmt2_init")["message"] == "unknown action stmt2_init"


# Security


def test_tls_and_token(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate, key)
    # The client reads and writes from two threads, and a session ticket can make them collide.
    server.num_tickets = 0
    client = ssl.create_default_context(cafile=certificate)

    with Adapter(tls=server, token="secret") as adapter:
        assert adapter.dsn("db").startswith("taos+wss://")
        with open_socket(adapter, "?token=secret", ssl=client) as socket:
            assert ask(socket, "conn")["code"] == 0
        with pytest.raises(InvalidStatus, match="401"), open_socket(adapter, ssl=client):
            pass


# Hooks


def test_fails_the_chosen_requests_and_logs_them(adapter):
    create_plain_table(adapter)
    adapter.fail_next(0x0914, 2, after=1)
    with open_socket(adapter) as socket:
        log_in(socket)
        assert [insert(socket, i)["code"] for i in range(4)] == [0, 0x0914, 0x0914, 0]
    assert stored(adapter) == [0, 3]
    assert [request.action for request in adapter.requests] == ["conn", *["query"] * 4]
    assert [(w.code, w.affected) for w in adapter.writes] == [(0, 1), *[(0x0914, 0)] * 2, (0, 1)]


def test_fails_http_with_a_status_until_cleared(adapter):
    adapter.fail_next(0xFFFE, math.inf, on="rest", status=503)
    assert [post(adapter.port, "/rest/sql", "SELECT 1")[0] for _ in range(2)] == [503, 503]
    adapter.clear_faults()
    assert post(adapter.port, "/rest/sql", "SELECT 1")[0] == 200


@pytest.mark.parametrize("applied", [False, True])
def test_drops_a_connection_before_or_after_the_write(adapter, applied):
    create_plain_table(adapter)
    adapter.drop_next(applied=applied)
    with open_socket(adapter) as socket, pytest.raises(ConnectionClosed):
        log_in(socket)
        insert(socket, 5)
    assert stored(adapter) == [5] * applied


def test_drops_every_connection(adapter):
    with open_socket(adapter) as first, open_socket(adapter) as second:
        adapter.drop_connections()
        for socket in first, second:
            with pytest.raises(ConnectionClosed):
                socket.recv(30)


def test_is_silent_while_paused(adapter):
    with open_socket(adapter) as socket:
        adapter.pause()
        send(socket, "version")
        with pytest.raises(TimeoutError):
            socket.recv(0.1)
        adapter.resume()
        assert json.loads(socket.recv(30))["version"] == "3.3.5.8"


def test_restarts_on_the_same_port_with_its_data(adapter):
    create_plain_table(adapter)
    for offset in range(2):
        with open_socket(adapter) as socket:
            log_in(socket)
            insert(socket, offset)
        adapter.stop()
        with pytest.raises(ConnectionRefusedError):
            post(adapter.port, "/rest/sql", "SELECT 1")
        adapter.start()
    assert stored(adapter) == [0, 1]


def test_drops_a_client_that_ignores_pings():
    with Adapter(ping_interval=0.01) as adapter:
        connection = http.client.HTTPConnection("127.0.0.1", adapter.port, timeout=30)
        connection.request("GET", "/ws", headers={"Sec-WebSocket-Key": "a2V5"})
        with connection.sock as raw, raw.makefile("rb") as stream:
            assert stream.read().endswith(b"\x89\x00")


def test_a_request_ahead_of_its_statements_reply_is_a_crash(adapter):
    create_plain_table(adapter)
    with open_socket(adapter) as socket:
        log_in(socket)
        statement = ask(socket, "stmt2_init")["stmt_id"]
        adapter.latency = 60
        send(socket, "stmt2_prepare", stmt_id=statement, sql="INSERT INTO t VALUES (?,?)")
        with pytest.raises(ConnectionClosed):
            ask(socket, "stmt2_close", stmt_id=statement)
    assert adapter.crashes == ["stmt2_close sent before the statement's last reply"]
