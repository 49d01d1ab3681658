"""Healthy services that bring a namespace with the demo's shop to 200 services and 2,000 pods."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor

from lab.demo.shop import container, service
from lab.demo.site import Site

SERVICES = [f"backend-{number:03}" for number in range(191)]
PODS = [(SERVICES[number % len(SERVICES)], f"{SERVICES[number % len(SERVICES)]}-{number}") for number in range(1991)]
NODE = "elsewhere"
PAST, FUTURE = 120, 300
"""Seconds of telemetry. It is written once, so it reaches past the end of the benchmark."""
SCRAPE, TRACE_EVERY = 10, 3  # Seconds.


def add_objects(site: Site, namespace: str) -> None:
    def add_pod(number: int) -> None:
        app, name = PODS[number]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": app}},
            "spec": {"nodeName": NODE, "containers": [container(app)]},
            "status": {
                "phase": "Running",
                "podIP": f"10.245.{number // 250}.{number % 250 + 1}",
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        site.cluster.apply(pod, namespace=namespace)

    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    site.cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": ready})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_pod, range(len(PODS))))
    site.cluster.apply(*(service(name, selector={"app": name}) for name in SERVICES), namespace=namespace)


def add_telemetry(site: Site, namespace: str) -> None:
    start = int(time.time()) - PAST

    def series(
        name: str, labels: dict[str, str], first: float, rate: float
    ) -> tuple[dict[str, str], list[tuple[float, float]]]:
        return {"__name__": name, **labels}, [(start + t, first + rate * t) for t in range(0, PAST + FUTURE, SCRAPE)]

    written = []
    for app, pod in PODS:
        labels = {"namespace": namespace, "pod": pod, "container": app, "node": NODE}
        written.append(series("container_cpu_usage_seconds_total", labels, 0, 0.02))
        written.append(series("container_memory_working_set_bytes", labels, 50e6, 0))
        labels = {"k8s_namespace_name": namespace, "k8s_pod_name": pod, "service_name": app, "span_name": "GET /items"}
        labels |= {"span_kind": "SPAN_KIND_SERVER", "status_code": "STATUS_CODE_UNSET"}
        duration = "traces_span_metrics_duration_milliseconds"
        written += [series(name, labels, 0, 2) for name in ("traces_span_metrics_calls_total", f"{duration}_count")]
        written.append(series(f"{duration}_sum", labels, 0, 40))
        written += [series(f"{duration}_bucket", labels | {"le": le}, 0, 2) for le in ("50", "+Inf")]
    site.prometheus.write(written)

    for app, pod in PODS[: len(SERVICES)]:
        span = {"kind": "SERVER", "name": "GET /items", "duration": 20_000, "localEndpoint": {"serviceName": app}}
        span["tags"] = {"k8s.namespace.name": namespace, "k8s.pod.name": pod}
        site.jaeger.write(
            [
                span | {"traceId": secrets.token_hex(16), "id": secrets.token_hex(8), "timestamp": (start + t) * 10**6}
                for t in range(0, PAST + FUTURE, TRACE_EVERY)
            ]
        )
