import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import promql_parser
import pytest

from inquest.evidence.tables import Window
from inquest.sources.feeds import conventions
from lab.servers import Prometheus
from tests.sources.standins import forward
from tests.sources.support import calls, cited, column, counter, deployment, gaps, gauge, levels, rows, service

SPAN = {"service_name": "cart", "k8s_namespace_name": "$", "namespace": "collector", "span_kind": "SPAN_KIND_SERVER"}
STATUS = "status_code", "STATUS_CODE_UNSET", "STATUS_CODE_ERROR"
CLIENT = {"span_kind": "SPAN_KIND_CLIENT"}
SCRAPED = {"namespace": "$", "pod": "cart-7d9f8b6c5d-x2x4z", "job": "kubernetes-pods"}
HEALTH = "grpc.health.v1.Health"
CALLS = "traces_span_metrics_calls_total"
# Counter, histogram, its units in a second, labels, the outcome's label and values, and traffic that must not count.
CONVENTIONS = {
    "span metrics": (CALLS, "traces_span_metrics_duration_milliseconds", 1000, SPAN, STATUS, CLIENT),
    "span metrics in seconds": (CALLS, "traces_span_metrics_duration_seconds", 1, SPAN,
        ("otel_status_code", "OK", "ERROR"), CLIENT),
    "older span metrics": ("calls_total", "duration_milliseconds", 1000, SPAN, STATUS, CLIENT),
    "span metrics processor": ("calls_total", "latency", 1000, SPAN, STATUS, CLIENT),
    "Tempo span metrics": ("traces_spanmetrics_calls_total", "traces_spanmetrics_latency", 1,
        {"service": "cart", "k8s_namespace_name": "$", "span_kind": "SPAN_KIND_SERVER"}, STATUS, CLIENT),
    "OpenTelemetry RPC": (None, "rpc_server_call_duration_seconds", 1, {"job": "$/cart"},
        ("rpc_response_status_code", "NOT_FOUND", "DEADLINE_EXCEEDED"), {"rpc_method": f"{HEALTH}/Check"}),
    "older OpenTelemetry RPC": (None, "rpc_server_duration_milliseconds", 1000,
        {"job": "cart", "k8s_namespace_name": "$"},
        ("rpc_grpc_status_code", "5", "14"), {"rpc_service": HEALTH}),
    "gRPC": ("grpc_server_handled_total", "grpc_server_handling_seconds", 1, {"service": "cart", "namespace": "$"},
        ("grpc_code", "NotFound", "DeadlineExceeded"), {"grpc_service": HEALTH}),
    "OpenTelemetry HTTP": (None, "http_server_request_duration_seconds", 1, {"job": "$/cart"},
        ("http_response_status_code", "404", "503"), {"job": "other/cart"}),
    "older OpenTelemetry HTTP": (None, "http_server_duration_milliseconds", 1000,
        {"exported_job": "$/cart", "job": "collector", "namespace": "collector"},
        ("http_status_code", "200", "500"), {"exported_job": "other/cart"}),
    "Micrometer": (None, "http_server_requests_seconds", 1, {"app": "cart", "namespace": "$", "uri": "/cart"},
        ("status", "200", "500"), {"uri": "/actuator/health"}),
    "Micrometer over OTLP": (None, "http_server_requests_milliseconds", 1000, {"job": "$/cart", "uri": "/cart"},
        ("status", "200", "500"), {"uri": "/actuator/prometheus"}),
    "Flask": (None, "flask_http_request_duration_seconds", 1, {**SCRAPED, "path": "/cart"},
        ("status", "200", "500"), {"path": "/healthz"}),
    "Django": ("django_http_responses_total_by_status_view_method_total",
        "django_http_requests_latency_seconds_by_view_method", 1, {**SCRAPED, "view": "cart"},
        ("status", "200", "500"), {"view": "prometheus-django-metrics"}),
    "Starlette": (None, "starlette_request_duration_seconds", 1, {**SCRAPED, "path": "/cart"},
        ("status_code", "200", "500"), {"path": "/ready"}),
    "FastAPI and plain HTTP": ("http_requests_total", "http_request_duration_seconds", 1,
        {**SCRAPED, "handler": "/cart"}, ("status", "4xx", "5xx"), {"handler": "/metrics"}),
    "Express and plain HTTP": (None, "http_request_duration_seconds", 1, {**SCRAPED, "route": "/cart"},
        ("status_code", "200", "500"), {"route": "/health"}),
    "Istio waypoint": ("istio_requests_total", "istio_request_duration_milliseconds", 1000,
        {"destination_workload": "cart", "destination_workload_namespace": "$", "reporter": "waypoint"},
        ("response_code", "200", "503"), {"reporter": "source"}),
    "Istio": ("istio_requests_total", "istio_request_duration_milliseconds", 1000,
        {"destination_workload": "cart", "destination_workload_namespace": "$", "reporter": "destination"},
        ("response_code", "200", "503"), {"reporter": "source"}),
    "Linkerd": ("response_total", "response_latency_ms", 1000,
        {"pod": "cart-7d9f8b6c5d-x2x4z", "namespace": "$", "direction": "inbound"},
        ("classification", "success", "failure"), {"direction": "outbound"}),
    "ingress-nginx": ("nginx_ingress_controller_requests", "nginx_ingress_controller_request_duration_seconds", 1,
        {"exported_service": "cart", "service": "nginx", "exported_namespace": "$", "namespace": "ingress"},
        ("status", "200", "502"), {"exported_namespace": "other"}),
}  # fmt: skip
RED = {"requests": 10, "error_ratio": 0.2, "latency_mean": 0.15, "latency_p95": 0.195}


def traffic(convention, namespace, end):
    """Ten requests a second, of which two fail, each between 100 and 200 ms."""
    total, histogram, unit, labels, (outcome, good, bad), noise = CONVENTIONS[convention]
    labels = {key: value.replace("$", namespace) for key, value in labels.items()}
    for own, rate in (({outcome: good}, 8), ({outcome: bad}, 2), ({outcome: bad, **noise}, 50)):
        own = labels | own | {"instance": namespace}
        yield from [counter(total, own, rate, end)] if total else []
        yield counter(f"{histogram}_count", own, rate, end)
        yield counter(f"{histogram}_sum", own, rate * 0.15 * unit, end)
        for le, share in ((0.1 * unit, 0), (0.2 * unit, 1), ("+Inf", 1)):
            yield counter(f"{histogram}_bucket", own | {"le": str(le)}, rate * share, end)


@pytest.fixture
def source(connect, prometheus, name):
    return lambda settings=(), **own: connect(prometheus={"url": prometheus.url, **own}, **dict(settings)).source(name)


def read(source, end, seconds=300):
    return source.read(Window(end - seconds, end), ["metrics"])


@pytest.mark.parametrize("convention", [each.name for each in conventions() if not each.peer_labels])
def test_each_convention_gives_rate_errors_and_latency(prometheus, source, name, end, convention):
    prometheus.write(traffic(convention, name, end))
    live = source()
    evidence = read(live, end)
    assert levels(evidence, service="cart", but="rejected_ratio") == RED
    assert {metric: cited(prometheus, live, end, "cart", metric)[0] for metric in RED} == pytest.approx(RED)
    assert column(evidence.metrics, "service") == {"cart"}
    assert not evidence.gaps
    (coverage,) = evidence.coverage
    assert (coverage.source, coverage.window) == (f"Prometheus ({convention})", (end - 300, end))
    assert (coverage.step, coverage.lookback, coverage.sampled) == (15, 34, False)


def test_victoria_metrics_gives_the_same_and_its_hidden_seconds_are_not_covered(connect, victoria_metrics, name):
    end = time.time() // 15 * 15
    victoria_metrics.write(traffic("span metrics", name, end))
    source = connect(prometheus={"url": victoria_metrics.url}).source(name)
    evidence = read(source, time.time())
    assert levels(evidence, service="cart") == RED
    assert end - 60 < evidence.coverage[0].window.end <= time.time() - 29
    assert not evidence.gaps


def test_idle_is_zero_without_a_ratio_and_flawless_is_a_ratio_of_zero(prometheus, source, name, end):
    prometheus.write([calls(name, "idle", 0, end), calls(name, "busy", 3, end)])
    evidence = read(source(), end)
    assert levels(evidence, service="idle") == {"requests": 0}
    assert levels(evidence, service="busy") == {"requests": 3, "error_ratio": 0}


@pytest.mark.parametrize(("every", "lookback"), [(1, 5), (5, 12), (60, 135)])
def test_the_step_follows_the_scrape_and_reads_agree(prometheus, source, name, end, every, lookback):
    prometheus.write([calls(name, "cart", 3, end - 0.3, every=every)])
    live = source()
    first, second = read(live, end - 0.7), read(live, end - 13.2, 200)
    assert {(each.step, each.lookback) for each in first.coverage} == {(max(every, 2), lookback)}
    assert len(second.metrics)
    assert all(row in first.metrics.to_pylist() for row in second.metrics.to_pylist())


def test_a_collector_that_flushes_slowly_does_not_look_idle_between_flushes(prometheus, source, name, end):
    labels, samples = calls(name, "cart", 3, end, every=10)
    prometheus.write([(labels, [(at, value // 180 * 180) for at, value in samples])])
    assert min(column(read(source(), end).metrics, "value", metric="requests")) > 2


def test_a_service_that_is_scraped_more_slowly_is_still_seen(prometheus, source, name, end):
    prometheus.write([calls(name, "fast", 3, end, every=5), calls(name, "slow", 2, end, every=60)])
    evidence = read(source(), end)
    assert len(rows(evidence.metrics, service="slow")) == len(rows(evidence.metrics, service="fast")) > 0


def test_holes_and_lag_are_not_covered(prometheus, source, name, end):
    labels, samples = calls(name, "cart", 3, end - 120)
    prometheus.write([(labels, [sample for sample in samples if not end - 450 < sample[0] < end - 300])])
    evidence = read(source(), end, 600)
    assert [each.window for each in evidence.coverage] == [(end - 600, end - 435), (end - 300, end - 105)]
    assert "has nothing for" in gaps(evidence)


def test_resources_by_pod_with_gone_pods_under_their_service(cluster, connect, prometheus, namespace, end):
    cluster.apply(deployment("cart-v2", "basket"), service("basket"), namespace=namespace)
    pod = {"namespace": namespace, "pod": "cart-v2-7d9f8b6c5d-x2x4z", "node": "node-1"}
    app = pod | {"container": "app"}
    prometheus.write(
        [
            *(counter("container_cpu_usage_seconds_total", own, 0.25, end) for own in (app, app | {"job": "2"}, pod)),
            counter("container_cpu_cfs_periods_total", app, 10, end),
            counter("container_cpu_cfs_throttled_periods_total", app, 4, end),
            gauge("container_memory_working_set_bytes", app, 100, end),
            gauge("container_memory_working_set_bytes", pod | {"container": "POD"}, 7, end),
            gauge("container_spec_cpu_quota", app, 50_000, end),
            gauge("container_spec_cpu_period", app, 100_000, end),
            gauge("container_spec_memory_limit_bytes", app, 400, end),
            counter("container_network_receive_bytes_total", pod, 30, end),
            counter("container_network_transmit_bytes_total", pod, 20, end),
            gauge("kube_pod_container_status_restarts_total", app, 3, end),
        ]
    )
    live = connect(cluster.kubeconfig, prometheus={"url": prometheus.url}).source(namespace)
    expected = {"cpu": 0.25, "cpu_of_limit": 0.5, "cpu_throttled": 0.4, "memory": 100, "memory_of_limit": 0.25}
    expected |= {"network_rx": 30, "network_tx": 20, "restarts": 0}
    assert levels(read(live, end), service="basket", pod=pod["pod"]) == expected
    history = live.history(Window(end - 86400, end))
    assert levels(history, service="basket") == {"memory": 100, "memory_of_limit": 0.25}
    assert column(history.metrics, "pod") == {None}
    assert prometheus.query(live.cite("metrics", "basket", "memory", Window(0, 1)).query.replace("34s", "5m"))


def test_limits_come_from_kube_state_metrics_where_cadvisors_are_dropped(prometheus, source, name, end):
    prometheus.write([gauge("container_spec_memory_limit_bytes", {"namespace": "other", "pod": name}, 1, end)])
    app = {"namespace": name, "pod": "db-0", "container": "db"}
    prometheus.write(
        [
            counter("container_cpu_usage_seconds_total", app, 0.25, end),
            gauge("container_memory_working_set_bytes", app, 100, end),
            gauge("kube_pod_container_resource_limits", app | {"resource": "memory"}, 200, end),
            gauge("kube_pod_container_resource_limits", app | {"resource": "cpu"}, 1, end),
        ]
    )
    expected = {"cpu": 0.25, "cpu_of_limit": 0.25, "memory": 100, "memory_of_limit": 0.5}
    assert levels(read(source(), end), service="db") == expected


def test_kubeletstats(prometheus, source, name, end):
    pod = {"k8s_namespace_name": name, "k8s_pod_name": "db-0"}
    prometheus.write([gauge("k8s_pod_cpu_usage", pod, 2, end), gauge("k8s_pod_memory_working_set_bytes", pod, 9, end)])
    assert levels(read(source(), end), service="db") == {"cpu": 2, "memory": 9}


def test_two_names_of_one_service_are_merged_by_their_traffic(prometheus, source, name, end):
    prometheus.write([calls(name, "v1", 9, end), calls(name, "v2", 1, end, failed=True)])
    evidence = read(source({"aliases": {"v1": "cart", "v2": "cart"}}), end)
    assert levels(evidence, service="cart") == {"requests": 10, "error_ratio": 0.1}


def test_a_service_in_two_conventions_is_counted_once(prometheus, source, name, end):
    prometheus.write([calls(name, "cart", 3, end), *traffic("Istio", name, end)])
    assert column(read(source(), end).metrics, "value", metric="requests") == {3}


def test_a_convention_that_was_replaced_is_no_gap(prometheus, source, name, end):
    prometheus.write([*traffic("Micrometer", name, end - 1500), calls(name, "cart", 3, end + 180)])
    evidence = read(source(), time.time())
    assert (levels(evidence), evidence.gaps) == ({"requests": 3, "error_ratio": 0}, ())


def test_a_mesh_gives_call_edges(prometheus, source, name, end):
    edge = {
        "source_workload": "web",
        "source_workload_namespace": name,
        "destination_service_name": "db",
        "reporter": "source",
    }
    there = [edge | {"destination_service_namespace": namespace} for namespace in (name, "data")]
    prometheus.write([counter("istio_requests_total", labels, 1, end) for labels in there])
    assert column(read(source(), end).calls, "callee", caller="web") == {"db", "db.data"}


def test_users_add_conventions_and_queries(prometheus, source, name, end):
    own = {"namespace": name, "app": "cart"}
    prometheus.write(
        [
            counter("hits_total", own | {"ok": "no"}, 1, end),
            counter("hits_total", own | {"ok": "yes"}, 3, end),
            gauge("queue_depth", own, 7, end),
            gauge("queue_depth", own | {"namespace": f"other-{name}"}, 100, end),
        ]
    )
    convention = {"name": "ours", "counter": "hits_total", "failed": ['ok="no"']}
    live = source(conventions=[convention], queries={"queue": "sum by (app) (queue_depth)"})
    assert levels(read(live, end), service="cart") == {"requests": 4, "error_ratio": 0.25, "queue": 7}
    assert column(live.history(Window(end - 3600, end)).metrics, "value", metric="queue") == {7}


def test_metrics_that_name_no_namespace_need_the_administrators_word(connect, name, end):
    with Prometheus() as own:
        own.write([calls(None, "cart", 3, end, labels={"namespace": "collector"})])
        refused = read(connect(prometheus={"url": own.url}).source(name), end)
        assert not len(refused.metrics)
        assert "prometheus.namespace" in gaps(refused)
        backends = connect(prometheus={"url": own.url, "namespace": name})
        assert levels(read(backends.source(name), end)) == {"requests": 3, "error_ratio": 0}
        assert not len(read(backends.source("other"), end).metrics)


def test_a_store_of_two_clusters_gives_only_ours(prometheus, source, name, end):
    prometheus.write(
        [
            calls(name, "cart", 3, end, labels={"cluster": "ours"}),
            calls(name, "cart", 9, end, failed=True, labels={"cluster": "theirs"}),
        ]
    )
    ours = source({"cluster": {"name": "ours"}})
    assert levels(read(ours, end)) == {"requests": 3, "error_ratio": 0}
    assert levels(ours.metric("n", f"count({CALLS})", Window(end - 60, end))) == {"n": 1}
    for settings in ({}, {"cluster": {"name": "mistyped"}}):
        blind = read(source(settings), end)
        assert not len(blind.metrics)
        assert not blind.coverage
        assert "cluster.name" in gaps(blind)


def test_links_are_one_way(connect, prometheus, name, end):
    data = f"{name}-data"
    prometheus.write([calls(name, "cart", 3, end), calls(data, "db", 5, end)])
    backends = connect(prometheus={"url": prometheus.url}, links={name: [data]})
    assert column(read(backends.source(name), end).metrics, "service") == {"cart", f"db.{data}"}
    assert column(read(backends.source(data), end).metrics, "service") == {"db"}


@pytest.mark.parametrize(
    "query",
    [
        "secret",
        'secret{namespace=~".+"}',
        '{__name__=~"sec.*"}',
        "max_over_time(secret[1m])",
        "max_over_time((secret offset 1m)[2m:15s])",
        "vector(scalar(max(secret)))",
        "scalar(max(secret))",
        r'label_replace(secret, "a", "x\") or secret or label_replace(secret, \"b", "c", "\\d*")',
        r'secret{a!="x\"} or secret{a!=\"y"} # or secret',
    ],
)
def test_anyones_query_sees_only_the_namespace(prometheus, source, name, end, query):
    theirs = {"namespace": f"other-{name}"}
    prometheus.write([gauge("secret", {"namespace": name}, 1, end), gauge("secret", theirs, 666, end)])
    evidence = source().metric("asked", query, Window(end - 60, end))
    assert (levels(evidence), gaps(evidence)) == ({"asked": 1}, "")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("secret @ 2000000000", "past the window"),
        ("rate(secret[1m] offset -5m)", "past the window"),
        ("max_over_time(secret[5m:1m] @ end())", "past the window"),
        ("max_over_time(secret[5m:1m] offset -1m)", "past the window"),
        ('secret{a="1" or b="2"}', "not PromQL"),
        ('sum by ("a) (secret) + sum by (c") (secret)', "answered 400"),
        ("info(secret)", "cannot be confined"),
        ("rate(secret[1y])", "limited to"),
        ("max_over_time(secret[7d:1s])", "steps"),
        ("-" * 1990 + "secret", "too long"),
        ("^".join("1" * 3000), "too long"),
        ("sum(", "not PromQL"),
    ],
    ids=lambda value: value[:30],
)
def test_a_query_that_could_escape_is_refused(source, end, query, cause):
    assert cause in gaps(source().metric("asked", query, Window(end - 60, end)))


def test_fifty_thousand_series_are_cut_and_the_cut_is_stated(connect, name, end):
    with Prometheus() as own:
        own.write(calls(name, f"s{index}", 1, end, length=15) for index in range(50_000))
        live = connect(prometheus={"url": own.url}).source(name)
        evidence, asked = read(live, end, 15), live.metric("all", CALLS, Window(end - 15, end))
    assert len(column(evidence.metrics, "service", metric="requests")) == 2000
    assert all(each.sampled for each in evidence.coverage)
    assert "prometheus.max_series" in gaps(evidence)
    assert (len(asked.metrics), "Only 200 series" in gaps(asked)) == (200, True)


def test_a_partial_answer_is_a_gap_and_proves_no_silence(connect, serve, prometheus, name, end):
    def thanos(request):
        _, body = forward(request, prometheus.url)
        return json.loads(body) | {"warnings": ["store eu-2 is unreachable"]}

    prometheus.write([calls(name, "cart", 3, end)])
    evidence = read(connect(prometheus={"url": serve(thanos).url}).source(name), end)
    assert "store eu-2 is unreachable" in gaps(evidence)
    assert [each.sampled for each in evidence.coverage] == [True]


def test_a_partial_list_of_metrics_is_a_gap_though_every_later_answer_is_whole(connect, serve, prometheus, name, end):
    def thanos(request):
        answer = json.loads(forward(request, prometheus.url)[1])
        if request.path.endswith("__name__/values"):
            return answer | {"data": [each for each in answer["data"] if each == CALLS], "warnings": ["eu-2 is down"]}
        return answer

    prometheus.write([calls(name, "mail", 3, end), *traffic("Istio", name, end)])
    evidence = read(connect(prometheus={"url": serve(thanos).url}).source(name), end)
    assert column(evidence.metrics, "service") == {"mail"}
    assert [gap.unset for gap in evidence.gaps if "eu-2 is down" in gap.message] == [False]


def test_a_query_is_not_confined_by_a_partial_list_of_labels(connect, serve, prometheus, name, end):
    def thanos(request):
        answer = json.loads(forward(request, prometheus.url)[1])
        partial = request.path.endswith("labels") and "outbox" in str(request.query)
        return answer | {"data": [], "warnings": ["eu-2 is down"]} if partial else answer

    live = connect(prometheus={"url": serve(thanos).url}).source(name)
    assert "eu-2 is down" in gaps(live.metric("waiting", "outbox", Window(end - 60, end)))


def test_a_citation_gives_the_same_value_whatever_the_name(prometheus, source, name, end):
    odd = 'ca"rt}{.*\\'
    prometheus.write([calls(name, odd, 3, end), calls(name, "cart", 5, end)])
    live = source(public_url="https://prometheus.example/")
    assert levels(read(live, end), service=odd) == {"requests": 3, "error_ratio": 0}
    query, url = live.cite("metrics", odd, "requests", Window(end - 60, end))
    answer = httpx.get(f"{prometheus.url}/api/v1/query", params={"query": query, "time": end}, trust_env=False).json()
    assert [float(each["value"][1]) for each in answer["data"]["result"]] == [3]
    assert url.startswith("https://prometheus.example/graph?")
    assert parse_qs(urlsplit(url).query)["g0.expr"] == [query]


def test_a_native_histogram_is_queried_without_buckets(connect, serve, name, end):
    """The Prometheus that can be installed here has no native histograms, so only the queries are checked."""
    metric = "http_server_request_duration_seconds"
    labels = ["namespace", "job", "http_response_status_code"]

    def answer(request):
        data = [metric] if request.path.endswith("values") else labels if request.path.endswith("labels") else None
        return {"status": "success", "data": data or {"result": []}}

    server = serve(answer)
    read(connect(prometheus={"url": server.url}).source(name), end)
    queries = [request.query["query"] for request in server.requests if request.path.endswith("query_range")]
    assert all(promql_parser.parse(query) for query in queries)
    functions = {function for query in queries for function in re.findall(r"histogram_\w+", query)}
    assert functions == {"histogram_count", "histogram_sum", "histogram_quantile"}
    assert f"{metric}_" not in "".join(queries)


def test_a_part_of_a_runs_first_read_needs_no_query_and_the_present_always_does(connect, serve, prometheus, name, end):
    def counting(request):
        asked.extend([request.path] * request.path.endswith("query_range"))
        return forward(request, prometheus.url)

    asked, part = [], Window(end - 420, end - 120)
    prometheus.write([calls(name, "cart", 3, end), calls(name, "mail", 5, end - 400, length=150)])
    backends = connect(prometheus={"url": serve(counting).url})
    live, alone = backends.source(name), backends.source(name).read(part, ["metrics"])
    live.read(Window(end - 200, time.time()), ["metrics"])
    asked.clear()
    again = live.read(part, ["metrics"])
    assert (asked, again.coverage) == ([], alone.coverage)
    assert sorted(map(str, rows(again.metrics))) == sorted(map(str, rows(alone.metrics))) != []
    live.read(Window(end - 200, time.time()), ["metrics"])
    assert asked
