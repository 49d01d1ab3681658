"""The metrics that Inquest knows by name. To teach it another convention, add an entry here.

Where several describe one service, the first wins. RPC comes before HTTP, because an RPC server's HTTP port mostly
serves probes; meshes and ingresses come last, because they see only the requests that pass through them.
"""

from typing import NamedTuple

from inquest.settings.sources import Convention

# A server span is an error for these gRPC codes only; the others are the caller's fault.
_GRPC_NUMBERS = "2|4|12|13|14|15"
_GRPC_NAMES = "(?i)unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss"
_OTEL_SERVICE = ["service_name", "exported_job", "k8s_deployment_name", "app", "job"]
_RELAYED = ["k8s_namespace_name", "exported_namespace", "service_namespace", "namespace", "kubernetes_namespace"]


def _spans(name: str, counter: str, histogram: str, unit: float) -> Convention:
    return Convention(
        name=name,
        counter=counter,
        histogram=histogram,
        unit=unit,
        served='span_kind=~"SPAN_KIND_SERVER|SPAN_KIND_CONSUMER"',
        failed=['status_code="STATUS_CODE_ERROR"', 'otel_status_code="ERROR"'],
        service_labels=["service_name", "exported_service", "service"],
        namespace_labels=_RELAYED,
        relayed=True,
    )


def _otel(name: str, histogram: str, unit: float, failed: str, served: str = "") -> Convention:
    return Convention(
        name=name, histogram=histogram, unit=unit, failed=[failed], served=served, service_labels=_OTEL_SERVICE
    )


_CALLS = "traces_span_metrics_calls_total"
REQUESTS = (
    _spans("span metrics", _CALLS, "traces_span_metrics_duration_milliseconds", 0.001),
    _spans("span metrics in seconds", _CALLS, "traces_span_metrics_duration_seconds", 1),
    _spans("older span metrics", "calls_total", "duration_milliseconds", 0.001),
    _spans("span metrics processor", "calls_total", "latency", 0.001),
    _spans("Tempo span metrics", "traces_spanmetrics_calls_total", "traces_spanmetrics_latency", 1),
    _otel(
        "OpenTelemetry RPC",
        "rpc_server_call_duration_seconds",
        1,
        f'rpc_response_status_code=~"{_GRPC_NAMES}"',
        'rpc_method!~"grpc.health.*"',
    ),
    _otel(
        "older OpenTelemetry RPC",
        "rpc_server_duration_milliseconds",
        0.001,
        f'rpc_grpc_status_code=~"{_GRPC_NUMBERS}"',
        'rpc_service!="grpc.health.v1.Health"',
    ),
    Convention(
        name="gRPC",
        counter="grpc_server_handled_total",
        histogram="grpc_server_handling_seconds",
        served='grpc_service!="grpc.health.v1.Health"',
        failed=[f'grpc_code=~"{_GRPC_NAMES}"'],
    ),
    _otel("OpenTelemetry HTTP", "http_server_request_duration_seconds", 1, 'http_response_status_code=~"5.."'),
    _otel("older OpenTelemetry HTTP", "http_server_duration_milliseconds", 0.001, 'http_status_code=~"5.."'),
    Convention(
        name="Micrometer",
        histogram="http_server_requests_seconds",
        served='uri!~"/actuator.*"',
        failed=['status=~"5.."', 'outcome="SERVER_ERROR"'],
    ),
    Convention(
        name="Istio",
        counter="istio_requests_total",
        histogram="istio_request_duration_milliseconds",
        unit=0.001,
        served='reporter="destination"',
        failed=['response_code=~"5..|0"'],
        service_labels=["destination_workload"],
        namespace_labels=["destination_workload_namespace"],
    ),
    Convention(
        name="Linkerd",
        counter="response_total",
        histogram="response_latency_ms",
        unit=0.001,
        served='direction="inbound",target_port!="4191"',
        failed=['classification="failure"'],
        service_labels=["pod", "deployment"],
    ),
    Convention(
        name="ingress-nginx",
        counter="nginx_ingress_controller_requests",
        histogram="nginx_ingress_controller_request_duration_seconds",
        failed=['status=~"5.."'],
        service_labels=["exported_service", "service"],
    ),
)


class PodMetrics(NamedTuple):
    """Metrics by pod. In a query, `$in` stands for the namespace's matchers and `$pod` for the pod's label."""

    name: str
    paced_by: str
    """The metric whose presence and interval stand for all."""
    queries: tuple[tuple[str, str], ...]
    """A name and its PromQL. Of several for one name, the first whose metrics exist is used."""


POD_LABELS = {
    "exported_namespace": "exported_pod",
    "k8s_namespace_name": "k8s_pod_name",
    "namespace": "pod",
    "kubernetes_namespace": "kubernetes_pod_name",
}
"""The label for the pod that goes with each label for the namespace."""


def _by_container(function: str, metric: str, matchers: str = 'container!="",container!="POD"') -> str:
    # `max`, because a restarted container, or a kubelet that is scraped twice, gives one container several series.
    return f"max by ($pod, container) ({function}({metric}{{$in,{matchers}}}[$range]))"


def _share(part: str, whole: str) -> str:
    return f"max by ($pod) ({part} / ({whole} > 0))"


def _limit(resource: str) -> str:
    return f'max by ($pod, container) (kube_pod_container_resource_limits{{$in,resource="{resource}"}})'


def _network(direction: str) -> str:
    rate = f"rate(container_network_{direction}_bytes_total{{$in}}[$range])"
    return f"sum by ($pod) (max by ($pod, interface) ({rate}))"


_CPU = _by_container("rate", "container_cpu_usage_seconds_total")
_MEMORY = _by_container("last_over_time", "container_memory_working_set_bytes")
_QUOTA = " / ".join(_by_container("last_over_time", f"container_spec_cpu_{part}") for part in ("quota", "period"))
_PERIODS = (_by_container("rate", f"container_cpu_cfs_{which}periods_total") for which in ("throttled_", ""))
PODS = (
    PodMetrics(
        "cAdvisor",
        "container_cpu_usage_seconds_total",
        (
            ("cpu", f"sum by ($pod) ({_CPU})"),
            ("cpu_of_limit", _share(_CPU, _QUOTA)),
            ("cpu_of_limit", _share(_CPU, _limit("cpu"))),
            ("cpu_throttled", _share(*_PERIODS)),
            ("memory", f"sum by ($pod) ({_MEMORY})"),
            ("memory_of_limit", _share(_MEMORY, _by_container("last_over_time", "container_spec_memory_limit_bytes"))),
            ("memory_of_limit", _share(_MEMORY, _limit("memory"))),
            ("network_rx", _network("receive")),
            ("network_tx", _network("transmit")),
        ),
    ),
    PodMetrics(
        "kubeletstats",
        "k8s_pod_cpu_usage",
        (
            ("cpu", "max by ($pod) (last_over_time(k8s_pod_cpu_usage{$in}[$range]))"),
            ("memory", "max by ($pod) (last_over_time(k8s_pod_memory_working_set_bytes{$in}[$range]))"),
        ),
    ),
    PodMetrics(
        "kube-state-metrics",
        "kube_pod_container_status_restarts_total",
        (("restarts", "max by ($pod) (changes(kube_pod_container_status_restarts_total{$in}[$range]))"),),
    ),
)


class Edges(NamedTuple):
    """A counter of calls between services."""

    metric: str
    caller: str
    callee: str
    caller_namespace: str
    callee_namespace: str


EDGES = (
    Edges(
        "istio_requests_total",
        "source_workload",
        "destination_service_name",
        "source_workload_namespace",
        "destination_service_namespace",
    ),
    Edges("response_total", "deployment", "dst_service", "namespace", "dst_namespace"),
    Edges(
        "traces_service_graph_request_total",
        "client",
        "server",
        "client_k8s_namespace_name",
        "server_k8s_namespace_name",
    ),
)
