import pytest

from inquest.evidence.tables import Evidence
from inquest.kube import Cluster
from inquest.kube.findings import ClientError as E
from tests.kube.world import NOW, World

LINES = [
    ('main.go:41: Get "http://cart:8080/a": dial tcp CLUSTER_IP:8080: connect: connection refused', "cart", E.REFUSED),
    ("rpc error: code = Unavailable desc = dial tcp CLUSTER_IP:8080: i/o timeout", "cart", E.TIMED_OUT),
    ("read tcp 10.9.9.9:51234->POD_IP:8080: read: connection reset by peer", "cart", E.RESET),
    ("dial tcp: lookup cart.shop.svc.cluster.local on 10.96.0.10:53: i/o timeout", "cart", E.LOOKUP),
    ('Post "https://pay.example.com/v1": x509: certificate has expired', "pay.example.com", E.CERTIFICATE),
    ("dial tcp ledger.bank.svc.cluster.local:80: connect: no route to host", "ledger.bank", E.UNAVAILABLE),
    ("AnnotatedConnectException: Connection refused: cart/CLUSTER_IP:8080", "cart", E.REFUSED),
    ("java.net.UnknownHostException: carts: Name or service not known", "carts", E.LOOKUP),
    ('I/O error on GET request for "http://cart/items": Read timed out', "cart", E.TIMED_OUT),
    ("api.pay.example:8080 answered 503", "api.pay.example", E.UNAVAILABLE),
    ("upstream http://cart returned status 502", "cart", E.UNAVAILABLE),
    ("No servers available for service: cart", "cart", E.UNAVAILABLE),
    ("HTTPConnectionPool(host='cart', port=8080): [Errno 111] Connection refused", "cart", E.REFUSED),
    ('could not translate host name "dbx" to address', "dbx", E.LOOKUP),
    ("Error: connect ECONNREFUSED CLUSTER_IP:8080", "cart", E.REFUSED),
    ("Error: getaddrinfo ENOTFOUND cart.shop", "cart", E.LOOKUP),
    ("System.Net.Http.HttpRequestException: Connection refused (cart:8080)", "cart", E.REFUSED),
    ("14 UNAVAILABLE: Name resolution failed for target dns:cart:8080", "cart", E.LOOKUP),
    ("failed to connect to all addresses; last error: ipv4:POD_IP:8080: Connection refused", "cart", E.REFUSED),
    ('"GET /" 503 UH no healthy upstream outbound|8080||cart.shop.svc.cluster.local', "cart", E.UNAVAILABLE),
    (
        "connect() failed (111: Connection refused) while connecting to upstream, client: 10.0.0.1, server: shop.test, "
        'upstream: "http://POD_IP:8080/", host: "shop.test:443"',
        "cart",
        E.REFUSED,
    ),
    ('{"time":"2027-01-15T08:00:00Z","msg":"cart: context deadline exceeded"}', "cart", E.TIMED_OUT),
]


@pytest.mark.parametrize(("line", "target", "error"), LINES)
def test_a_clients_error_and_target_are_read(line, target, error):
    w = World()
    line = line.replace("CLUSTER_IP", w["Service", "cart"]["spec"]["clusterIP"])
    w.log("web", line.replace("POD_IP", w.pod()["status"]["podIP"]), times=2)
    (complaint,) = w.cluster().complaints(w.telemetry())
    assert (complaint.caller, complaint.target, complaint.error) == ("web", target, error)
    assert (complaint.count, complaint.times) == (2, (NOW - 6, NOW - 5))


@pytest.mark.parametrize(
    "line",
    [
        "connected to cart:8080 with connectTimeout=5s",
        "GET /cart took too long: context deadline exceeded",
        "dial tcp 127.0.0.1:4317: connect: connection refused",
        "The command timed out. Please take a look at this article: https://docs.example.com/timeouts",
        "rpc error: code = Internal desc = dial tcp db:5432: connect: connection refused",
        "connection refused " + "x" * 1_000_000,
    ],
    ids=lambda line: line[:30],
)
def test_other_lines_are_no_complaints(line):
    w = World()
    w.log("web", line)
    assert w.cluster().complaints(w.telemetry()) == []


def test_complaints_need_no_snapshot():
    w = World()
    w.log("cart", "ready")
    for n in range(50):
        w.log("web", f"12:00:{n:02} request {n}: Connection refused (cart.shop:8080)", times=1)
    (complaint,) = Cluster(Evidence(), "shop").complaints(w.telemetry())
    assert (complaint.target, complaint.count) == ("cart", 50)


@pytest.mark.parametrize(
    "line",
    [
        "upload failed for ad banner: request timed out",
        "session lookup failed: connection refused",
        "price lookup failed on replica: i/o timeout",
        "failed to resolve dependency: timed out",
        "service unavailable, no slots available for booking",
        "timed out after retries:10 in step:12",
        "Connection refused (Background on this error at: https://sqlalche.me/e/20/e3q8)",
    ],
)
def test_no_word_of_a_message_becomes_a_host(line):
    w = World()
    w.app("ad")
    w.log("web", line)
    assert w.cluster().complaints(w.telemetry()) == []


@pytest.mark.parametrize(("ending", "answered"), [("no such host", True), ("i/o timeout", False)])
def test_a_wrong_name_is_told_from_dns_that_does_not_answer(ending, answered):
    w = World()
    for host in ("rates.example.net", "feed.example.org"):
        w.log("web", f"dial tcp: lookup {host} on 10.96.0.10:53: {ending}")
    assert [complaint.no_such_host for complaint in w.cluster().complaints(w.telemetry())] == [answered] * 2
