"""Real Jaeger and Prometheus as they come, with no setting changed."""

import json
import time

import httpx
import pytest

from inquest.evidence.tables import Window
from lab.servers import Jaeger2, Prometheus
from lab.servers.process import wait_for
from tests.sources import standins
from tests.sources.support import column, counter, gaps, gauge, rows, span
from tests.sources.test_traces import Store

CALLS = "traces_span_metrics_calls_total"


def metrics(backends, namespace, end):
    return backends.source(namespace).read(Window(end - 600, end), ["metrics"])


def once_there(backends, namespace):
    wait_for(lambda: len(metrics(backends, namespace, time.time()).metrics), "a rate to be measured")
    return metrics(backends, namespace, time.time())


@pytest.fixture
def span_metrics(jaeger2, stack):
    """A Prometheus that scrapes a Jaeger 2, to which two namespaces have sent spans of a service `cart`."""

    def start(*dimensions):
        jaeger = Jaeger2()
        config = json.loads((file := jaeger.folder / "jaeger.json").read_text())
        config["connectors"]["spanmetrics"]["dimensions"] = [{"name": name} for name in dimensions]
        file.write_text(json.dumps(config))
        stack.enter_context(jaeger)
        senders = [("cart", "shop"), ("cart", "bank"), ("payroll", "bank")]
        jaeger.write(standins.otlp([span(*sender, time.time()) for sender in senders]))
        scrape = {"job_name": "jaeger", "static_configs": [{"targets": [jaeger.metrics_address]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
        prometheus = stack.enter_context(Prometheus(config))
        wait_for(lambda: prometheus.query(f"min(count_over_time({CALLS}[15m])) > 2"), "the span metrics to be scraped")
        return {"url": prometheus.url}

    return start


def test_jaegers_span_metrics_name_no_namespace_and_the_gap_names_the_setting(connect, span_metrics):
    prometheus = span_metrics()
    blind = metrics(connect(prometheus=prometheus), "shop", time.time())
    assert (len(blind.metrics), blind.coverage) == (0, ())
    assert gaps(blind) == (
        "Prometheus has metrics that name no namespace, so they were not read: span metrics. "
        "Add k8s.namespace.name to the spanmetrics connector's dimensions, or set prometheus.namespace."
    )
    backends = connect(prometheus=prometheus | {"namespace": "bank"})
    assert column(once_there(backends, "bank").metrics, "service") == {"cart", "payroll"}
    assert not len(metrics(backends, "shop", time.time()).metrics)


def test_with_the_dimension_that_the_gap_names_each_namespace_reads_its_own(connect, span_metrics):
    backends = connect(prometheus=span_metrics("k8s.namespace.name"))
    for namespace, services in (("shop", {"cart"}), ("bank", {"cart", "payroll"})):
        evidence = once_there(backends, namespace)
        assert (column(evidence.metrics, "service"), "no namespace" in gaps(evidence)) == (services, False)


def test_otlp_series_that_cannot_be_placed_end_in_a_gap_that_names_the_setting(connect, end):
    def pushed(job, *namespaces):
        """With no service.instance.id, namesakes write to the same series."""
        yield counter("http_server_request_duration_seconds_count", {"job": job}, 3, end)
        yield from (gauge("target_info", {"job": job, "k8s_namespace_name": each}, 1, end) for each in namespaces)

    with Prometheus() as prometheus:
        prometheus.write([*pushed("cart", "shop", "bank"), *pushed("mail", "shop"), *pushed("ads", "news")])
        prometheus.write(pushed("unknown"))
        backends = connect(prometheus={"url": prometheus.url})
        read = [metrics(backends, namespace, end) for namespace in ("shop", "news", "empty")]
    assert [column(each.metrics, "service") for each in read] == [{"mail"}, {"ads"}, set()]
    assert ["otlp.promote_resource_attributes" in gaps(each) for each in read] == [True, False, True]
    assert not any(name in gaps(read[0]) for name in ("bank", "ads", "unknown"))


def test_a_404_that_jaeger_1_gives_an_error_status_is_no_failure(connect, jaeger, name, end):
    store = Store(jaeger, jaeger.url, "jaeger", connect)
    store.write([sent := span(name, name, end - 30, tags={"http.status_code": "404"})])
    answer = httpx.get(f"{jaeger.url}/api/v3/traces/{sent['traceId']}", trust_env=False)
    assert "STATUS_CODE_ERROR" in answer.text
    (row,) = rows(store.connect().source(name).read(Window(end - 60, end), ["spans"], [name]).spans)
    assert (row["code"], row["error"]) == ("404", False)
