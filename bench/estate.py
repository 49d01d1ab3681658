"""What the storm, chaos and soak benchmarks share: real servers that hold many small shops with known faults.

The telemetry is made up and written into the stores as their recent past, because dozens of running shops would not
fit on one machine. The servers, the operator and its agent are the real ones.
"""

import os
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from lab.servers import Jaeger, Kubernetes, Loki, Operator, Prometheus, Server, wait_for
from lab.servers.kubernetes import Object
from lab.servers.process import http
from lab.shop.telemetry import new_id

INVESTIGATIONS = "/apis/inquest.dev/v1alpha1/investigations"
CHAIN = ("frontend", "checkout", "cart", "inventory")
"""Each calls the next. Errors pass up the chain, so all before the culprit fail as loudly as it does."""
PACE, SCRAPE = 5, 15
"""Seconds between requests, and between samples."""
HISTORY, ONSET, NOTICED = 1200, 600, 480
"""Seconds before the present at which the telemetry begins, the fault begins, and the fault is noticed."""


@dataclass
class Estate:
    cluster: Kubernetes
    prometheus: Prometheus
    jaeger: Jaeger
    loki: Loki | None
    now: float = field(default_factory=time.time)
    culprits: dict[str, str | None] = field(default_factory=dict)
    """The right answer for each namespace; None for a healthy one."""

    @property
    def stores(self) -> list[Server]:
        return [store for store in (self.prometheus, self.jaeger, self.loki) if store]

    @property
    def noticed(self) -> str:
        return datetime.fromtimestamp(int(self.now) - NOTICED, UTC).isoformat()

    def operator(self, env: Mapping[str, str] | None = None) -> Operator:
        return Operator(self.cluster, prometheus=self.prometheus, jaeger=self.jaeger, loki=self.loki, env=env)

    def investigate(self, namespace: str, name: str) -> None:
        body = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": name}}
        self.cluster.apply(body | {"spec": {"service": CHAIN[0], "startedAt": self.noticed}}, namespace=namespace)

    def investigations(self) -> list[Object]:
        return list(self.cluster.get(INVESTIGATIONS)["items"])

    def judge(self, investigation: Object) -> str:
        status, culprit = investigation.get("status", {}), self.culprits[investigation["metadata"]["namespace"]]
        if not finished(investigation):
            return "unfinished"
        if status["phase"] == "Confirmed":
            return "confirmed rightly" if [cause["name"] for cause in status["causes"]] == [culprit] else "WRONG"
        return f"{'faulty' if culprit else 'healthy'}: {status['phase']}, {status['reason']}"

    def add_shop(self, namespace: str, culprit: str | None) -> None:
        self.culprits[self.cluster.namespace(namespace)] = culprit
        self.cluster.apply(*(each for name in CHAIN for each in _objects(name)), namespace=namespace)
        noise, broken_depth = random.Random(namespace), CHAIN.index(culprit) if culprit else -1
        spans: list[Object] = []
        lines: dict[str, list[tuple[float, str]]] = defaultdict(list)
        samples: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        counts = Counter({(name, code): 0 for name in CHAIN for code in ("UNSET", "ERROR")})
        for at in range(int(self.now) - HISTORY, int(self.now), PACE):
            failing = broken_depth if at > self.now - ONSET and noise.random() < 0.7 else -1
            spans += trace_of(namespace, at, failing, noise)
            for depth, name in enumerate(CHAIN):
                counts[name, "ERROR" if depth <= failing else "UNSET"] += 1
                lines[name].append((at, "ERROR request failed" if depth <= failing else "INFO request served"))
            if at % SCRAPE < PACE:
                for key, count in counts.items():
                    samples[key].append((at, count))
        calls = {"__name__": "traces_span_metrics_calls_total", "span_kind": "SPAN_KIND_SERVER"}
        self.prometheus.write(
            (calls | {"k8s_namespace_name": namespace, "service_name": name, "status_code": f"STATUS_CODE_{code}"}, run)
            for (name, code), run in samples.items()
        )
        self.jaeger.write(spans)
        wait_for(lambda: http.get(f"{self.jaeger.url}/api/traces/{spans[-1]['traceId']}").is_success, "the spans")
        if self.loki:
            self.loki.write(({"namespace": namespace, "app": name}, each) for name, each in lines.items())


@contextmanager
def estate(shops: int, *, durable: bool = False, flags: list[str] | None = None) -> Iterator[Estate]:
    """Every fifth shop is healthy. Logs go to Loki if it is on PATH."""
    with ExitStack() as stack:
        built = Estate(
            stack.enter_context(Kubernetes(controllers=False, flags=flags or [])),
            stack.enter_context(Prometheus()),
            stack.enter_context(Jaeger(durable=durable)),
            stack.enter_context(Loki()) if Loki.find() else None,
        )
        built.cluster.install_crds()
        for number in range(shops):
            built.add_shop(f"shop-{number}", (*reversed(CHAIN), None)[number % 5])
        yield built


def finished(investigation: Object) -> bool:
    return "finishedAt" in investigation.get("status", {}).get("workflow", {})


def worked(outcomes: Counter[str]) -> bool:
    """Whether the agent did its job, without which a benchmark's other figures mean nothing."""
    return outcomes["confirmed rightly"] > 0 and not any("WRONG" in each or "Error" in each for each in outcomes)


def metric(operator: Operator, series: str) -> float:
    lines = http.get(f"{operator.url}/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


def report(figures: Mapping[str, Any], holds: bool) -> None:
    """Print the figures with the machine's load, and exit with 1 if the target is missed."""
    machine = f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f} over the last five minutes"
    for name, value in {**figures, "machine": machine, "target": "met" if holds else "MISSED"}.items():
        print(f"{name:<42}{value}")
    raise SystemExit(not holds)


def trace_of(namespace: str, at: int, failing: int, noise: random.Random) -> Iterator[Object]:
    trace, parent, left = new_id(32), None, len(CHAIN) * 10_000 + noise.randrange(2000)
    for depth, name in enumerate(CHAIN):
        for kind in ("SERVER", "CLIENT") if name != CHAIN[-1] else ("SERVER",):
            failed = depth + (kind == "CLIENT") <= failing
            span = {
                "traceId": trace,
                "parentId": parent,
                "id": (parent := new_id()),
                "name": "POST /order",
                "kind": kind,
                "timestamp": at * 10**6 + depth * 1000,
                "duration": left,
                "localEndpoint": {"serviceName": name},
                "tags": {"k8s.namespace.name": namespace} | ({"error": "true"} if failed else {}),
            }
            yield {key: value for key, value in span.items() if value}
            left -= noise.randrange(8000, 9000) if kind == "SERVER" else 1000


def _objects(name: str) -> list[Object]:
    """A Service and the ready pod behind it. No controller or kubelet runs, so their part is written too."""
    metadata, ports = {"name": name, "labels": {"app": name}}, [{"port": 8080}]
    ready = {"phase": "Running", "podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
    pod = {"spec": {"containers": [{"name": name, "image": f"shop.example/{name}:1.0"}]}, "status": ready}
    endpoints = {"addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": ["10.0.0.1"]}]}
    owned = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **pod},
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": {"app": name}, "ports": ports},
        },
        {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": owned, **endpoints},
    ]
