"""Prometheus, Alertmanager and Jaeger as pods, and Inquest from its chart."""

import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lab.live import manifests
from lab.live.api import Api, Object
from lab.live.images import REGISTRY, TAG
from lab.live.manifests import BACKSTAGE, MONITORING, named
from lab.live.node import FRUGAL_GO
from lab.servers import ROOT
from lab.servers.alertmanager import documented_route
from lab.servers.jaeger import JAEGER2_UNTRACED

Program = Callable[[str], tuple[Object, list[Object]]]
"""For `prometheus`, `alertmanager` or `jaeger`: the container that runs it, and the volumes that this needs."""

PORTS = {"prometheus": (9090,), "alertmanager": (9093,), "jaeger": (16686, 9411)}
ARGUMENTS = {
    "prometheus": ["--config.file=/config/prometheus.json", "--storage.tsdb.path=/tmp/data"],
    "alertmanager": [
        "--config.file=/config/alertmanager.json",
        "--storage.path=/tmp/data",
        "--cluster.listen-address=",
    ],
    "jaeger": [
        "--collector.zipkin.host-port=:9411",
        "--collector.num-workers=1",
        "--collector.queue-size=50000",
        "--log-level=warn",
    ],
}
# Badger has indexes, as production stores do; the memory store reads every trace for each search.
# Unless its own tracer is disabled, Jaeger traces its queries too.
_JAEGER = {"SPAN_STORAGE_TYPE": "badger", "JAEGER_DISABLED": "true"} | JAEGER2_UNTRACED
_ALERTMANAGER = f"/api/v1/namespaces/{MONITORING}/services/alertmanager:9093/proxy/api/v2"
CADVISOR = {
    "job_name": "cadvisor",
    "scrape_timeout": "10s",
    "scheme": "https",
    "metrics_path": "/metrics/cadvisor",
    "tls_config": {"insecure_skip_verify": True},  # A kubelet signs its own certificate.
    "authorization": {"credentials_file": "/var/run/secrets/kubernetes.io/serviceaccount/token"},
    "kubernetes_sd_configs": [{"role": "node"}],
    "relabel_configs": [{"source_labels": ["__meta_kubernetes_node_name"], "target_label": "node"}],
}
_COLLECTORS = {
    "job_name": "collector",
    "kubernetes_sd_configs": [
        {"role": "pod", "namespaces": {"names": [BACKSTAGE]}, "selectors": [{"role": "pod", "label": "role=collector"}]}
    ],
}
BY_HAND = "ShopLooksOdd"
"""The name of an alert that no rule raised."""


@dataclass(frozen=True)
class Setup:
    """How one application is monitored."""

    interval: str
    scrapes: Sequence[Object]
    alerts: Path
    ports: Mapping[str, Sequence[int]]
    """Of each server that runs. The first answers queries."""
    arguments: Mapping[str, Sequence[str]]
    files: Mapping[str, str] = field(default_factory=dict)
    """Further files under /config."""
    cpu: str = "10m"
    """Each server's request, which is its weight among the shops' pods when the node is busy."""
    settings: Object | None = field(default_factory=dict)
    """Inquest's, besides the URLs. With None it is not installed."""


SHOP = Setup(
    interval="5s",
    scrapes=[_COLLECTORS, CADVISOR | {"scrape_interval": "10s"}],  # The kubelet measures no more often.
    alerts=Path(__file__).with_name("alerts.yaml"),
    ports=PORTS,
    arguments=ARGUMENTS,
)


def install(api: Api, program: Program, loki: str | None, setup: Setup = SHOP) -> None:
    token = secrets.token_hex(16)
    receiver = {
        "url": "http://inquest.inquest.svc:8080/alerts",
        "http_config": {"authorization": {"credentials": token}},
    }
    alertmanager = {
        "route": {"receiver": "default", **documented_route()},
        "receivers": [{"name": "default"}, {"name": "inquest", "webhook_configs": [receiver]}],
    }
    prometheus = {
        "global": {"scrape_interval": setup.interval, "evaluation_interval": setup.interval},
        "rule_files": ["alerts.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": ["alertmanager:9093"]}]}]},
        "scrape_configs": setup.scrapes,
    }
    files = {
        "prometheus.json": json.dumps(prometheus),
        "alertmanager.json": json.dumps(alertmanager),
        "alerts.yaml": setup.alerts.read_text(),
        **setup.files,
    }
    rbac = "rbac.authorization.k8s.io"
    restricted = manifests.namespace("inquest")
    restricted["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create(
        MONITORING,
        restricted,
        manifests.namespace(MONITORING),
        manifests.namespace(BACKSTAGE),
        named("v1", "ConfigMap", "config", data=files),
        named(
            f"{rbac}/v1",
            "ClusterRole",
            "prometheus",
            rules=[
                {"apiGroups": [""], "resources": ["nodes", "nodes/metrics", "pods"], "verbs": ["get", "list", "watch"]}
            ],
        ),
        named(
            f"{rbac}/v1",
            "ClusterRoleBinding",
            "prometheus",
            roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": "prometheus"},
            subjects=[{"kind": "ServiceAccount", "name": "default", "namespace": MONITORING}],
        ),
    )
    for name, ports in setup.ports.items():
        container, volumes = program(name)
        container |= {
            "args": setup.arguments[name],
            "env": [{"name": key, "value": value} for key, value in (FRUGAL_GO | _JAEGER).items()],
            "readinessProbe": {"tcpSocket": {"port": ports[0]}, "periodSeconds": 2},
            "resources": {"requests": {"cpu": setup.cpu}},
            "volumeMounts": [*container.get("volumeMounts", []), {"name": "config", "mountPath": "/config"}],
        }
        volumes = [*volumes, {"name": "config", "configMap": {"name": "config"}}]
        api.create(MONITORING, manifests.service(name, *ports), manifests.deployment(name, container, volumes=volumes))

    if setup.settings is not None:
        urls = {name: f"http://{name}.{MONITORING}:{port}" for name, port in sources(setup).items()} | {"loki": loki}
        _install_inquest(api, token, {name: {"url": url} for name, url in urls.items() if url} | setup.settings)
    api.wait_until_ready(MONITORING, *setup.ports)


def sources(setup: Setup) -> dict[str, int]:
    """The servers that Inquest reads, and their ports."""
    return {name: ports[0] for name, ports in setup.ports.items() if name != "alertmanager"}


def _install_inquest(api: Api, token: str, settings: Object) -> None:
    api.create("inquest", named("v1", "Secret", "webhook", stringData={"token": token}))
    values = {
        "image": {"repository": f"{REGISTRY}/inquest", "tag": TAG},
        "settings": settings,
        "webhook": {"existingSecret": "webhook"},
        # No more weight than a shop's pod, or its work would slow the shops that it measures.
        "resources": {"requests": {"cpu": "10m"}},
    }
    api.helm("install", "inquest", ROOT / "charts" / "inquest", "--namespace=inquest", values=json.dumps(values))


def page(api: Api, namespace: str, service: str, summary: str = "The shop's graphs look unusual") -> None:
    """An alert that no rule raised, as when someone distrusts a graph."""
    labels = {"alertname": BY_HAND, "namespace": namespace, "service": service}
    api.request("POST", f"{_ALERTMANAGER}/alerts", [{"labels": labels, "annotations": {"summary": summary}}])


def firing(api: Api, namespace: str, rule: str = ".+") -> list[Object]:
    """The namespace's alerts whose name matches `rule`, the silenced ones too, oldest first."""
    found = api.request("GET", f"{_ALERTMANAGER}/alerts", filter=f'namespace="{namespace}"')
    return sorted((a for a in found if re.fullmatch(rule, a["labels"]["alertname"])), key=lambda a: a["startsAt"])


def silence(api: Api, namespace: str, seconds: float, *, but: str = "") -> str:
    """Holds back the namespace's alerts, except those whose name matches `but`. Gives the silence's id."""
    now = datetime.now(UTC)
    times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(seconds=seconds)).isoformat()}
    matchers = [{"name": "namespace", "value": namespace, "isRegex": False}]
    matchers += [{"name": "alertname", "value": but, "isRegex": True, "isEqual": False}] if but else []
    body = {"matchers": matchers, "createdBy": "lab", "comment": "lab", **times}
    return str(api.request("POST", f"{_ALERTMANAGER}/silences", body)["silenceID"])


def end_silence(api: Api, silence: str) -> None:
    api.request("DELETE", f"{_ALERTMANAGER}/silence/{silence}")
