"""Requests by route and by edge, and what back ends do under their default settings, on a real Prometheus."""

import time
from urllib.parse import urlencode

import pytest

from inquest.evidence.tables import Window
from inquest.sources.batches import MAX_ROUTE_SERIES
from inquest.sources.doctor import examine
from inquest.sources.feeds import conventions
from inquest.sources.series import MAX_ROUTES
from lab.servers import Prometheus
from tests.sources.standins import forward
from tests.sources.support import AHEAD, calls, cited, column, counter, deployment, gaps, gauge, levels, rows
from tests.sources.test_exporters import scraped

POD = "-7d9f8b6c5d-x2x4z"


@pytest.fixture
def source(connect, prometheus, name):
    return connect(prometheus={"url": prometheus.url}).source(name)


def read(source, end, seconds=60):
    return source.read(Window(end - seconds, end), ["metrics"])


def all_cited(prometheus, source, end, subject, metrics, **detail):
    return pytest.approx({metric: cited(prometheus, source, end, subject, metric, **detail)[0] for metric in metrics})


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
    for route, expected in ((None, whole), ("/cart", cart)):
        assert all_cited(prometheus, source, end, "cart", expected, route=route) == expected


def test_paths_with_ids_are_one_route(prometheus, source, name, end):
    prometheus.write([each for number in range(20) for each in flask(name, f"/item/{number}", "200", 1, end)])
    prometheus.write(flask(name, "/item/all", "200", 5, end))
    assert column(read(source, end).metrics, "route") == {None, "/item/{id}", "/item/all"}
    assert cited(prometheus, source, end, "cart", "requests", route="/item/{id}") == [pytest.approx(20)]


def test_a_long_lived_stream_that_ends_in_an_error_is_no_request(prometheus, source, name, end):
    histogram = "traces_span_metrics_duration_milliseconds"
    for route, rate, mean in (("flags.Service/EventStream", 0.1, 600), ("flags.Service/StreamPrices", 1, 0.15)):
        total = calls(name, "flags", rate, end, failed=mean > 1, labels={"span_name": route})
        own = {label: value for label, value in total[0].items() if label != "__name__"}
        prometheus.write([total, *timed(histogram, own, rate, end, mean, 1000)])
    assert levels(read(source, end)) == {"requests": 1, "error_ratio": 0, "latency_mean": 0.15, "latency_p95": 0.195}


def test_where_routes_are_very_many_those_of_the_focus_are_read(prometheus, source, name, end):
    services = [f"s{number}" for number in range(MAX_ROUTE_SERIES // 10 + 1)]
    routes = [{"span_name": f"/r{number}"} for number in range(10)]
    prometheus.write(calls(name, each, 1, end, length=90, labels=route) for each in services for route in routes)
    evidence = source.read(Window(end - 30, end), ["metrics"], ["s7"])
    assert column(evidence.metrics, "service", route="/r3") == {"s7"}
    assert column(evidence.metrics, "service", route=None) == set(services)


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
    assert all_cited(prometheus, source, end, "web", edge, peer="api.payments.example") == edge


@pytest.mark.parametrize("convention", [each for each in conventions() if each.peer_labels], ids=lambda each: each.name)
def test_each_client_convention_gives_an_edge(prometheus, source, name, end, convention):
    own = {convention.namespace_labels[0]: name, convention.service_labels[0]: "web", "instance": name}
    own |= {"span_kind": "SPAN_KIND_CLIENT", "direction": "outbound"}
    own["reporter"] = "waypoint" if "waypoint" in convention.name else "source"
    own |= {"pod": f"web{POD}", "namespace": name} if convention.service_labels[0] == "pod" else {}
    own.pop("k8s_namespace_name" if "namespace" in own else "", None)
    for peer, rate in (("db", 4), ("cache", 1)):
        labels = own | {convention.peer_labels[0]: peer}
        prometheus.write(timed(convention.histogram, labels, rate, end, unit=1 / convention.unit))
        prometheus.write([counter(convention.counter, labels, rate, end)] if convention.counter else [])
    edge = {"requests": 4, "latency_mean": 0.15, "latency_p95": 0.195}
    assert levels(read(source, end), service="web", peer="db", but="error_ratio") == edge
    assert all_cited(prometheus, source, end, "web", edge, peer="db") == edge


@pytest.mark.parametrize("reporter", ["destination", "waypoint", "source"])
def test_istio_reports_a_failed_grpc_call_as_200(prometheus, source, name, end, reporter):
    own = {"reporter": reporter, "response_code": "200", "source_workload": "web", "destination_workload": "cart"}
    own |= {"source_workload_namespace": name, "destination_workload_namespace": name}
    own["destination_service"] = f"cart.{name}.svc.cluster.local"
    statuses = {"0": 4, "14": 5, "16": 1}.items()
    prometheus.write(counter("istio_requests_total", own | {"grpc_response_status": k}, n, end) for k, n in statuses)
    about = {"service": "web", "peer": "cart"} if reporter == "source" else {"service": "cart", "peer": None}
    assert levels(read(source, end), **about) == {"requests": 10, "error_ratio": 0.5, "rejected_ratio": 0.1}


def test_a_second_convention_adds_only_what_the_first_lacks(prometheus, source, name, end):
    prometheus.write([calls(name, "cart", 3, end), *flask(name, "/cart", "429", 4, end)])
    expected = {"requests": 3, "error_ratio": 0, "rejected_ratio": 1, "latency_mean": 0.15, "latency_p95": 0.195}
    assert levels(read(source, end), route=None) == expected


def test_a_counter_that_first_appears_with_errors_keeps_them(prometheus, source, name, end):
    labels, _ = calls(name, "cart", 0, end, failed=True)
    prometheus.write([calls(name, "cart", 2, end), (labels, [(end - at, 30) for at in range(120, -1, -15)])])
    metrics = read(source, end, 300).metrics.to_pylist()
    ratios = {row["time"].timestamp(): row["value"] for row in metrics if row["metric"] == "error_ratio"}
    assert {time: ratio for time, ratio in ratios.items() if ratio} == {end - 120: 0.5}
    assert cited(prometheus, source, end - 120, "cart", "error_ratio") == [0.5]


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


@pytest.fixture
def own_prometheus():
    """Series that name no namespace would show in every other test's gaps."""
    with Prometheus() as server:
        yield server


def test_target_info_places_series_that_name_no_namespace(connect, own_prometheus, end):
    def process(instance, rate, *namespaces):
        target = {"job": "jaeger", "namespace": "tracing", "exported_job": "cart", "exported_instance": instance}
        yield calls(None, "cart", rate, end, labels=target)
        yield from (gauge("target_info", target | {"k8s_namespace_name": each}, 1, end) for each in namespaces)

    def pushed(job, namespace, rate):
        """As Prometheus's OTLP intake stores them, here once a minute."""
        target = {"job": job, "instance": namespace}
        yield counter("http_server_request_duration_seconds_count", target, rate, end, every=60)
        yield gauge("jvm_thread_count", target, rate, end, every=60)
        yield gauge("target_info", target | {"k8s_namespace_name": namespace}, 1, end, every=60)

    own_prometheus.write([*process("a", 3, "shop"), *process("b", 50, "other"), *process("c", 700, "shop", "other")])
    own_prometheus.write([*process("d", 9000), *pushed("demo/ads", "shop", 2), *pushed("demo/ads", "other", 60)])
    own_prometheus.write([*pushed("shop/mail", "shop", 4), *pushed("shop/mail", "shop-staging", 80)])
    backends = connect(prometheus={"url": own_prometheus.url})
    evidence = read(source := backends.source("shop"), end)
    assert levels(evidence, service="cart") == {"requests": 3, "error_ratio": 0}
    assert levels(evidence, service="ads") == {"requests": 2, "threads": 2}
    assert levels(evidence, service="mail") == {"requests": 4, "threads": 4}
    assert cited(own_prometheus, source, end, "cart", "requests") == [pytest.approx(3)]
    assert "spanmetrics connector's dimensions" in gaps(evidence)
    # The namespace that the collector runs in is not given what others send to it.
    assert not column(read(backends.source("tracing"), end).metrics, "value") & {3, 50, 700, 753, 9753}


def test_a_collector_in_the_namespace_is_not_taken_for_the_service(connect, own_prometheus, end):
    collector = {"namespace": "shop", "pod": f"collector{POD}"}
    own_prometheus.write([gauge("up", collector | {"job": "pods"}, 1, end), gauge("target_info", collector, 1, end)])
    for rate, job in enumerate(({"job": "cart"}, {"job": "pods", "exported_job": "mail"}), 1):
        own_prometheus.write([counter("http_server_request_duration_seconds_count", collector | job, rate, end)])
    metrics = read(connect(prometheus={"url": own_prometheus.url}).source("shop"), end).metrics
    assert {row["service"]: row["value"] for row in rows(metrics, metric="requests")} == {"cart": 1, "mail": 2}


def test_a_collectors_namespace_gets_only_its_own_services(cluster, connect, namespace, end):
    cluster.apply(deployment("cart"), namespace=namespace)
    collector = {"namespace": namespace, "pod": f"jaeger{POD}"}
    with Prometheus() as own:
        own.write([calls(None, service, 3, end, labels=collector) for service in ("cart", "payroll")])
        source = connect(cluster.kubeconfig, prometheus={"url": own.url}).source(namespace)
        assert column(read(source, end).metrics, "service") == {"cart"}


def test_tempos_default_metrics_end_in_gaps_that_name_its_settings(connect, own_prometheus, end):
    graph = "traces_service_graph_request_total"
    own_prometheus.write(
        [
            counter("traces_spanmetrics_calls_total", {"service": "cart", "span_kind": "SPAN_KIND_SERVER"}, 3, end),
            counter(graph, {"client": "web", "server": "cart"}, 4, end),
            counter("traces_service_graph_request_failed_total", {"client": "web", "server": "cart"}, 1, end),
        ]
    )
    blind = read(connect(prometheus={"url": own_prometheus.url}).source("shop"), end)
    assert (len(blind.metrics), len(blind.calls), "cart" in gaps(blind)) == (0, 0, False)
    for setting in ("span_metrics.dimensions", "service_graphs.enable_client_server_prefix", "prometheus.namespace"):
        assert setting in gaps(blind)
    seen = read(connect(prometheus={"url": own_prometheus.url, "namespace": "shop"}).source("shop"), end)
    assert levels(seen, service="web", peer="cart") == {"requests": 4, "error_ratio": 0.25}
    assert (levels(seen, service="cart"), seen.gaps) == ({"requests": 3}, ())


def test_history_has_a_day_of_each_whole_service(prometheus, source, name, end):
    day = {"every": 60, "length": 86_400}
    labels, samples = calls(name, "cart", 0, end, failed=True, labels={"span_name": "/pay"}, **day)
    failures = labels, [(at, max(at - (end - 7200), 0)) for at, _ in samples]
    queue = {"namespace": name, "pod": "redis-0", "key": "celery"}
    prometheus.write([calls(name, "cart", 3, end, **day), failures, gauge("redis_key_size", queue, 70, end, **day)])
    history = source.history(Window(end - 86_400, end))
    ratios = {row["time"].timestamp(): row["value"] for row in rows(history.metrics, metric="error_ratio")}
    assert len(ratios) >= 286
    assert {ratio for time, ratio in ratios.items() if time <= end - 7200} == {0}
    assert {round(ratio, 2) for time, ratio in ratios.items() if time > end - 6900} == {0.25}
    assert levels(history, service="redis", pod=None) == {"queue_length": 70}
    assert column(history.metrics, "route") == {None}
    assert {(each.step, each.lookback) for each in history.coverage} == {(300, 300)}


def test_a_gauge_that_stops_arriving_is_not_repeated(prometheus, source, name, end):
    prometheus.write([gauge("pg_up", {"namespace": name, "pod": "db-0"}, 1, end - 120)])
    assert max(column(read(source, end, 300).metrics, "time")).timestamp() == end - 90


def test_a_read_takes_few_short_requests(connect, serve, prometheus, name, end):
    prometheus.write(flask(name, "/cart", "200", 1, end))
    for case in ("PostgreSQL", "Redis"):
        prometheus.write(scraped(case, {"namespace": name, "pod": f"{case.lower()}-0"}, end))
    proxy = serve(lambda request: forward(request, prometheus.url))
    source = connect(prometheus={"url": proxy.url}).source(name)
    read(source, end)
    first = len(proxy.requests)
    assert len(column(read(source, end).metrics, "metric")) == 26
    assert len(proxy.requests) - first <= 8
    assert max(len(urlencode(request.query)) for request in proxy.requests) < 8000


def test_doctor_says_what_it_reads_of_each_service_store_and_queue(cluster, connect, prometheus, namespace):
    end = time.time() + AHEAD
    cluster.apply(*map(deployment, ("cart", "postgres", "kafka", "mute")), namespace=namespace)
    prometheus.write(flask(namespace, "/cart", "200", 1, end))
    client = {"namespace": namespace, "pod": f"cart{POD}", "server_address": "api.example"}
    prometheus.write(timed("http_client_request_duration_seconds", client, 1, end))
    for case, workload in (("PostgreSQL", "postgres"), ("Kafka", "kafka")):
        prometheus.write(scraped(case, {"namespace": namespace, "pod": workload + POD}, end))
    checks = examine(connect(cluster.kubeconfig, prometheus={"url": prometheus.url}), namespace)
    said = {check.subject: check.message for check in checks}
    assert said["cart"].startswith(
        "Flask (requests, error_ratio, rejected_ratio, latency_mean, latency_p95); routes: 1"
    )
    assert "PostgreSQL (server_up, db_connections" in said["postgres"]
    assert "queues: orders" in said["kafka"]
    assert (said["api.example"], said["mute"]) == ("client metrics of cart.", "Kubernetes objects only.")
    assert said["Prometheus"].endswith("from cart. Invisible: mute.")
