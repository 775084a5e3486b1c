"""Damaged answers of InfluxDB, and of taosAdapter's REST interface."""

import http.client
import json

import pytest

from tests.fuzz.mutation import chances, damaged, damaged_json, outcome, serving
from tests.support.cli import one_step
from tsgen_operators.errors import TargetError
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.session import connect

SECRET = "hunter2"
ROWS = {"code": 0, "column_meta": [["n", "INT", 4]], "data": [[3, "a"], [4, None]], "rows": 2}
REFUSAL = {"code": 0x2600, "desc": "syntax error"}


def response(status, document):
    body = json.dumps(document).encode() * (status != 204)
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def answering(*responses):
    def answer(peer, file):
        for data in responses:
            file.readline()
            file.read(int(http.client.parse_headers(file).get("Content-Length", 0)))
            peer.sendall(data)

    return serving(answer)


def damaged_response(chance, status, document):
    if chance.random() < 0.5:
        return damaged(chance, response(status, document))
    return response(status, damaged_json(chance, document))


def over_rest(data, use):
    with answering(response(200, ROWS), data) as port:
        dsn = Dsn("taos+http", "127.0.0.1", port, password=SECRET, token=SECRET)
        with connect(dsn, 60) as session:
            return use(session)


def select(session):
    return session.rows("SELECT")


def insert(session):
    return session.execute([b"INSERT"])


@pytest.mark.parametrize("use", [select, insert])
def test_rest(use):
    assert over_rest(response(200, ROWS), use) in (3, [(3, "a"), (4, None)])
    for chance in chances(150):
        try:
            over_rest(damaged_response(chance, 200, chance.choice([ROWS, REFUSAL])), use)
        except TargetError as error:
            assert SECRET not in str(error)


@pytest.mark.parametrize(
    ("use", "reply"),
    [
        (insert, {"code": "unauthorized"}),
        (insert, {"code": 1.5, "desc": None}),
        (insert, {"code": None, "data": [[3]]}),
        (insert, {"code": 0, "data": []}),
        (insert, {"code": 0, "data": [[True]]}),
        (select, {"code": 0, "data": [[1], []]}),
        (select, {"code": 0, "data": [[1], ["a"]]}),
    ],
)
def test_json_of_another_shape_is_not_the_adapters(use, reply):
    with pytest.raises(TargetError, match="taosAdapter"):
        over_rest(response(200, reply), use)


@pytest.mark.parametrize(
    "size", [b"Content-Length: %d\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n%x\r\n"]
)
@pytest.mark.parametrize("number", [2**60, 2**70])
def test_an_absurd_length(size, number):
    with pytest.raises(TargetError, match="no whole HTTP answer"):
        over_rest(b"HTTP/1.1 200 OK\r\n" + size % number + b"{", select)


def test_a_refusal_that_quotes_the_login_is_masked():
    with pytest.raises(TargetError, match=r"bad token \*\*\* \("):
        over_rest(response(200, {"code": 1, "desc": f"bad token {SECRET}"}), insert)


def test_influxdb():
    for chance in chances(30):
        status = chance.choice([204, 400, 500])
        data = damaged_response(chance, status, {"code": "invalid", "message": f"no {SECRET}"})
        with answering(data) as port:
            block = {"url": f"http://127.0.0.1:{port}", "token": SECRET}
            config = one_step("influxdb/write", {"concurrency": 1}, tables=1, influxdb=block)
            summary = outcome(config)
        assert SECRET not in json.dumps(summary.to_dict())
        assert summary.rows_delivered == 4 * summary.ok
        assert not summary.ok or b"204" in data.partition(b"\n")[0]
