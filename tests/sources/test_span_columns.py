"""What is made of a span's attributes, in old and new semantic conventions."""

import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence import routes
from inquest.sources import otlp
from inquest.sources.statements import without_values
from tests.sources import standins
from tests.sources.support import span


def parsed(tags, *, kind="SERVER", status=None, events=(), seconds=0.02, operation="get", root=True):
    written = span(
        "web", "shop", 1, None if root else span("web", "shop", 1), kind=kind, operation=operation, tags=tags
    )
    resources = standins.otlp([written | {"duration": round(seconds * 1e6)}])
    body = resources[0]["scopeSpans"][0]["spans"][0]
    body["status"] = {} if status is None else {"code": 2, "message": status}
    body["events"] = [{"name": name, "attributes": standins.attributes(own.items())} for name, own in events]
    (found,) = otlp.parse(json.dumps({"batches": resources}).encode())
    return found


@pytest.mark.parametrize(
    ("tags", "route"),
    [
        ({"http.method": "GET", "http.route": "/p/<int:id>", "http.target": "/p/7"}, "GET /p/<int:id>"),
        ({"http.request.method": "POST", "url.path": "/v1/users/12/carts/3"}, "POST /v1/users/{id}/carts/{id}"),
        ({"http.method": "GET", "http.url": "http://u:hunter2@cart:80/find?q=shoes"}, "GET /find"),
        ({"http.request.method": "GET", "url.full": "https://example.com"}, "GET /"),
        ({"rpc.service": "shop.Cart", "rpc.method": "Add"}, "shop.Cart/Add"),
        ({"rpc.method": "shop.Cart/Add"}, "shop.Cart/Add"),
        ({"db.system": "redis"}, None),
    ],
)
def test_route(tags, route):
    assert parsed(tags).route == route


@pytest.mark.parametrize("kind", ["SERVER", "CLIENT"])
@pytest.mark.parametrize(
    ("tags", "status", "code", "error"),
    [
        ({"http.status_code": "404"}, "", "404", False),
        ({"http.response.status_code": "429", "error.type": "429"}, "", "429", False),
        ({"http.response.status_code": "503"}, None, "503", True),
        ({"http.status_code": "200"}, "the body broke off", "200", True),
        ({"http.status_code": "0", "response_flags": "UF"}, "", None, True),
        ({"rpc.grpc.status_code": "5"}, "", "NOT_FOUND", False),
        ({"rpc.grpc.status_code": "0"}, None, "OK", False),
        ({"rpc.response.status_code": "DEADLINE_EXCEEDED"}, "", "DEADLINE_EXCEEDED", True),
        ({"http.status_code": "200", "grpc.status_code": "14"}, None, "UNAVAILABLE", True),
    ],
)
def test_only_a_real_failure_is_an_error(kind, tags, status, code, error):
    found = parsed(tags, kind=kind, status=status)
    assert (found.code, found.error) == (code, error)


@pytest.mark.parametrize(
    ("tags", "status", "events", "expected"),
    [
        ({}, "x", [("exception", {"exception.type": "a.Full", "exception.message": "no room"})], ("a.Full", "no room")),
        ({}, "", [("log", {"event": "error", "error.kind": "Timeout", "message": "late"})], ("Timeout", "late")),
        ({}, "ReadTimeout: cart: no answer", [], ("ReadTimeout", "cart: no answer")),
        ({}, "dial tcp: refused", [], (None, "dial tcp: refused")),
        ({"error.type": "java.net.ConnectException"}, "", [], ("java.net.ConnectException", None)),
        ({"error.type": "500"}, "", [], (None, None)),
    ],
)
def test_exception_and_message(tags, status, events, expected):
    found = parsed(tags, status=status, events=events)
    assert (found.exception, found.message) == expected


@pytest.mark.parametrize(
    ("system", "statement", "expected"),
    [
        ("postgresql", "SELECT *\n  FROM t1 WHERE a = 'O''Neil' AND b > 1.5", "SELECT * FROM t1 WHERE a = ? AND b > ?"),
        ("postgresql", """SELECT "c 1" FROM t WHERE a = $1 /* id='7' */""", 'SELECT "c 1" FROM t WHERE a = $1'),
        ("postgresql", "SELECT $x$it's$x$, E'a\\'b', 'c:\\', 'cut sho", "SELECT ?, ?, ?, ?"),
        ("postgresql", "SELECT 1 WHERE a IN (%(a_1)s, %(a_2)s)", "SELECT ? WHERE a IN (?)"),
        ("mysql", """INSERT INTO `t` VALUES (1, "ann"), (2, 'b\\'ob')""", "INSERT INTO `t` VALUES (?, ?)"),
        ("redis", "SET session:ann hunter2", "SET ?"),
        ("mongodb", '{"find": "users", "filter": {"age": 41}}', '{"find": ?, "filter": {"age": ?}}'),
    ],
)
def test_a_statement_loses_its_values(system, statement, expected):
    for names in (("db.system", "db.statement"), ("db.system.name", "db.query.text")):
        found = parsed(dict(zip(names, (system, statement), strict=True)), kind="CLIENT")
        assert (found.db_system, found.statement) == (system, expected)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(), st.integers(0))
def test_statements_that_differ_in_their_values_are_equal(text, number):
    statement = f"""UPDATE t SET a = '{text.replace("'", "''")}' WHERE id = {number}"""
    assert without_values(statement, "postgresql") == "UPDATE t SET a = ? WHERE id = ?"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab019-@/?:", max_size=24), min_size=1))
def test_spans_and_access_logs_mask_a_path_alike(urls):
    assert routes.paths(pa.array(urls)).to_pylist() == [routes.path(url) for url in urls]


@pytest.mark.parametrize(
    ("tags", "root", "probe"),
    [
        ({"http.method": "GET", "http.route": "/healthz"}, True, True),
        ({"http.request.method": "GET", "url.path": "/actuator/health/liveness"}, True, True),
        ({"http.method": "GET", "http.target": "/metrics"}, True, True),
        ({"http.method": "GET", "http.target": "/", "http.user_agent": "kube-probe/1.34"}, True, True),
        ({"rpc.service": "grpc.health.v1.Health", "rpc.method": "Check"}, True, True),
        ({"http.method": "GET", "http.target": "/patients/health"}, True, False),
        ({"http.method": "GET", "http.target": "/live", "http.user_agent": "Mozilla/5.0"}, True, False),
        ({"http.method": "GET", "http.target": "/metrics"}, False, False),
    ],
)
def test_probe(tags, root, probe):
    assert parsed(tags, root=root).probe == probe


@pytest.mark.parametrize(
    ("tags", "seconds", "stream"),
    [
        ({"rpc.service": "flagd.evaluation.v1.Service", "rpc.method": "EventStream"}, 600, True),
        ({"rpc.service": "flagd.evaluation.v1.Service", "rpc.method": "EventStream"}, 0.01, False),
        ({"http.method": "GET", "http.target": "/chat", "http.status_code": "101"}, 5, True),
        ({"http.method": "GET", "http.target": "/orders"}, 600, False),
        ({"db.system": "postgresql", "db.statement": "select * from events"}, 600, False),
    ],
)
def test_a_stream_is_told_from_a_request_that_hangs(tags, seconds, stream):
    assert parsed(tags, seconds=seconds, status="").stream == stream
