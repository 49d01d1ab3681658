"""Requests by route and by edge, and what back ends do under their default settings, on a real Prometheus."""

import pytest

from inquest.evidence.tables import Window
from inquest.sources.series import MAX_ROUTES
from tests.sources.support import calls, column, counter, gauge, levels

POD = "-7d9f8b6c5d-x2x4z"


@pytest.fixture
def source(connect, prometheus, name):
    return connect(prometheus={"url": prometheus.url}).source(name)


def read(source, end, seconds=60):
    return source.read(Window(end - seconds, end), ["metrics"])


def timed(histogram, labels, rate, end, mean=0.15, unit=1):
    yield counter(f"{histogram}_count", labels, rate, end)
    yield counter(f"{histogram}_sum", labels, rate * mean * unit, end)
    for le, share in ((0.1, 0), (0.2, mean < 0.2), (2, 1), ("+Inf", 1)):
        yield counter(f"{histogram}_bucket", labels | {"le": le if le == "+Inf" else str(le * unit)}, rate * share, end)


def flask(name, path, status, rate, end, workload="cart", **more):
    labels = {"namespace": name, "pod": workload + POD, "job": "kubernetes-pods", "path": path, "status": status}
    return timed("flask_http_request_duration_seconds", labels, rate, end, **more)


def test_routes_stand_beside_the_whole_service_and_probes_are_left_out(prometheus, source, name, end):
    traffic = ("/cart", "200", 6), ("/cart", "429", 2), ("/healthz", "500", 50)
    prometheus.write([each for args in traffic for each in flask(name, *args, end)])
    prometheus.write(flask(name, "/pay", "500", 2, end, mean=1.15))
    evidence = read(source, end)
    assert column(evidence.metrics, "route") == {None, "/cart", "/pay"}
    whole = {"requests": 10, "error_ratio": 0.2, "rejected_ratio": 0.2, "latency_mean": 0.35, "latency_p95": 1.55}
    cart = {"requests": 8, "error_ratio": 0, "rejected_ratio": 0.25, "latency_mean": 0.15, "latency_p95": 0.195}
    assert levels(evidence, service="cart", route=None) == whole
    assert levels(evidence, service="cart", route="/cart") == cart


def test_routes_are_bounded_and_a_rare_one_that_fails_is_kept(prometheus, source, name, end):
    prometheus.write([calls(name, "cart", 5, end, labels={"span_name": f"GET /item/{n}"}) for n in range(100)])
    prometheus.write([calls(name, "cart", 0.2, end, failed=True, labels={"span_name": "POST /pay"})])
    evidence = read(source, end)
    assert len(column(evidence.metrics, "route") - {None}) == MAX_ROUTES
    assert levels(evidence, route="/pay") == {"requests": 0.2, "error_ratio": 1}
    assert levels(evidence, route=None, but="error_ratio") == {"requests": 500.2}


def test_a_clients_metrics_give_edges_and_no_answer_is_a_failure(prometheus, source, name, end):
    own = {"namespace": name, "pod": f"web{POD}", "net_peer_name": "api.payments.example"}
    for status, rate in (({"http_status_code": "200"}, 5), ({"http_status_code": "429"}, 3), ({}, 2)):
        prometheus.write(timed("http_client_duration_milliseconds", own | status, rate, end, unit=1000))
    evidence = read(source, end)
    edge = {"requests": 10, "error_ratio": 0.2, "rejected_ratio": 0.3, "latency_mean": 0.15, "latency_p95": 0.195}
    assert levels(evidence, service="web", peer="api.payments.example") == edge
    assert column(evidence.metrics, "peer") == column(evidence.calls, "callee") == {"api.payments.example"}


def test_a_counter_that_first_appears_with_errors_keeps_them(prometheus, source, name, end):
    labels, _ = calls(name, "cart", 0, end, failed=True)
    prometheus.write([calls(name, "cart", 2, end), (labels, [(end - at, 30) for at in range(120, -1, -15)])])
    metrics = read(source, end, 300).metrics.to_pylist()
    ratios = {row["time"].timestamp(): row["value"] for row in metrics if row["metric"] == "error_ratio"}
    assert {time: ratio for time, ratio in ratios.items() if ratio} == {end - 120: 0.5}


def test_an_old_counter_that_is_first_scraped_is_no_burst(prometheus, source, name, end):
    labels, samples = calls(name, "cart", 2, end, length=120, labels={"instance": "new"})
    prometheus.write([calls(name, "web", 1, end), (labels, [(at, value + 1e6) for at, value in samples])])
    assert max(column(read(source, end, 300).metrics, "value", metric="requests")) == pytest.approx(2)


def test_pods_that_are_scraped_by_annotation_are_told_apart(prometheus, source, name, end):
    shared = {"job": "kubernetes-pods", "namespace": name, "app_kubernetes_io_name": "shop", "status": "200"}
    for rate, pod in enumerate((f"cart{POD}", "cart-7d9f8b6c5d-bbbbb", "orders-0"), 1):
        prometheus.write([counter("http_server_requests_seconds_count", shared | {"pod": pod}, rate, end)])
    for rate, own in enumerate(({"service": "mail"}, {"app_kubernetes_io_name": "search"}), 4):
        prometheus.write([counter("http_server_requests_seconds_count", shared | own, rate, end)])
    metrics = read(source, end).metrics.to_pylist()
    rates = {row["service"]: row["value"] for row in metrics if row["metric"] == "requests"}
    assert rates == pytest.approx({"cart": 3, "orders": 3, "mail": 4, "search": 5})


def test_target_info_places_span_metrics_that_name_no_namespace(prometheus, source, name, end):
    def process(instance, rate, *namespaces):
        target = {"job": "jaeger", "exported_job": "cart", "exported_instance": f"{name}-{instance}"}
        target["namespace"] = "tracing"
        yield calls(None, "cart", rate, end, labels=target)
        yield from (gauge("target_info", target | {"k8s_namespace_name": each}, 1, end) for each in namespaces)

    prometheus.write([*process("a", 3, name), *process("b", 50, "other"), *process("c", 700, name, "other")])
    prometheus.write(process("d", 9000))
    assert levels(read(source, end), service="cart") == {"requests": 3, "error_ratio": 0}
