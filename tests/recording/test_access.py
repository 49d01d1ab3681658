import json

import pyarrow as pa
import pytest

from inquest.evidence.access import SCHEMA, requests
from inquest.evidence.tables import conform

COMMON = '10.0.0.1 - - [01/Jan/2027:07:20:04 +0000] "GET /carts/12?user=ann HTTP/1.1" 502 157'
COMBINED = f'{COMMON} "-" "Mozilla/5.0 (X11; Linux)"'
ENVOY = '[2027-01-01T07:20:04.120Z] "GET /carts/12 HTTP/1.1" {} 0 91 1500 {} "-" "curl/8" "id-1" "cart" "{}"'
ISTIO = ENVOY.format('502 - via_upstream - "-"', 1400, "10.1.0.7:80") + " {} 10.1.0.2:41 10.96.0.9:80 10.1.0.2:40 - x"
OUTBOUND = "outbound|80||cart.shop.svc.cluster.local"
JSON = {"method": "GET", "path": "/carts/12", "response_code": 502, "duration": 1500, "upstream_service_time": "1400"}
HAPROXY = '10.0.0.1:3317 [01/Jan/2027:07:20:04.120] in~ cart/s1 {} 2750 - - ---- 1/1/1/1/0 0/0 "GET /carts/12 HTTP/1.1"'
FORMATS = {
    "common": (COMMON, "502", None, None, None),
    "combined": (COMBINED, "502", None, None, None),
    "nginx's image": (f'{COMBINED} "10.0.0.9"', "502", None, None, None),
    "Apache's microseconds": (f"{COMBINED} 1500000", "502", None, None, None),
    "timed": (f'{COMBINED} "-" 1.500 1.400 .', "502", 1.5, None, 1.4),
    "timed by name": (f'{COMBINED} rt=1.500 uct="0.001" ua="[fd00::7]:80" urt="1.400"', "502", 1.5, "fd00::7", 1.4),
    "ingress-nginx": (
        f"{COMBINED} 80 1.500 [shop-cart-80] [] 10.1.0.6:80, 10.1.0.7:80 0, 157 0.100, 1.400 502, 502 5f3a",
        "502", 1.5, "10.1.0.7", 1.4,
    ),
    "ingress-nginx, no endpoint": (f"{COMBINED} 80 0.000 [shop-cart-80] [] - - - - 5f3a", "502", 0, None, None),
    "Envoy": (ENVOY.format("502 UF", "-", "tcp://10.1.0.7:80"), "502", 1.5, "10.1.0.7", None),
    "Envoy, no answer": (ENVOY.format("0 DC", "-", "-"), None, 1.5, None, None),
    "Istio": (ISTIO.format(OUTBOUND), "502", 1.5, "cart.shop.svc.cluster.local", 1.4),
    "Istio, inbound": (ISTIO.format("inbound|80||"), "502", 1.5, None, 1.4),
    "Envoy's JSON": (json.dumps(JSON | {"upstream_host": "10.1.0.7:80"}), "502", 1.5, "10.1.0.7", 1.4),
    "HAProxy": (HAPROXY.format("10/0/30/1400/1500 502"), "502", 1.5, "cart", 1.4),
    "HAProxy, no answer": (HAPROXY.format("10/0/30/-1/1500 -1"), None, 1.5, "cart", None),
}  # fmt: skip


def parsed(lines, services=None):
    return requests(conform("logs", pa.table({"line": lines, "service": services or ["proxy"] * len(lines)})))


def test_every_format_in_one_table():
    lines = [line for written, *_ in FORMATS.values() for line in ("starting", written)]
    rows = parsed(lines).to_pylist()
    assert [(row["row"], row["route"]) for row in rows] == [(n, "GET /carts/{id}") for n in range(1, len(lines), 2)]
    names = ("code", "duration", "upstream", "upstream_duration")
    found = {name: tuple(row[column] for column in names) for name, row in zip(FORMATS, rows, strict=True)}
    assert found == {name: written[1:] for name, written in FORMATS.items()}


@pytest.mark.parametrize(
    "line",
    [
        COMMON.replace("/carts/12", "/healthz"),
        f'{COMMON} "-" "kube-probe/1.34"',
        json.dumps(JSON | {"user_agent": "Prometheus/3.1"}),
        '2027/01/01 07:20:04 [error] 7#7: *1 connect() failed, request: "GET / HTTP/1.1", upstream: "http://a:1/"',
        '[2027-01-01T07:20:04.120Z] "- - -" 0 - - - "-" 10 20 5 - "-" "-" "-" "-" "10.1.0.7:5432"',
        json.dumps({"response_code": 0, "method": None}),
    ],
)
def test_probes_and_other_lines_are_no_requests(line):
    assert parsed([line]) == SCHEMA.empty_table()


def test_a_sidecars_outbound_calls_are_told_from_what_a_gateway_serves():
    lines = [ISTIO.format(cluster) for cluster in ("inbound|80||", OUTBOUND, OUTBOUND)]
    assert parsed(lines, ["web", "web", "gateway"])["outbound"].to_pylist() == [False, True, False]
