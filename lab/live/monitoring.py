"""Prometheus, Alertmanager and Jaeger as pods, and Inquest from its chart."""

import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lab.live import manifests
from lab.live.api import Api, Object
from lab.live.images import REGISTRY, TAG
from lab.live.manifests import BACKSTAGE, MONITORING, named
from lab.live.node import FRUGAL_GO
from lab.servers import ROOT
from lab.servers.alertmanager import documented_route

Program = Callable[[str], tuple[Object, list[Object]]]
"""For `prometheus`, `alertmanager` or `jaeger`: the container that runs it, and the volumes that this needs."""

PORTS = {"prometheus": (9090,), "alertmanager": (9093,), "jaeger": (16686, 9411)}
_ARGUMENTS = {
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
_JAEGER = {"SPAN_STORAGE_TYPE": "badger", "JAEGER_DISABLED": "true"}
_ALERTMANAGER = f"/api/v1/namespaces/{MONITORING}/services/alertmanager:9093/proxy/api/v2"
_PROMETHEUS = {
    "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
    "rule_files": ["alerts.yaml"],
    "alerting": {"alertmanagers": [{"static_configs": [{"targets": ["alertmanager:9093"]}]}]},
    "scrape_configs": [
        {
            "job_name": "collector",
            "kubernetes_sd_configs": [
                {
                    "role": "pod",
                    "namespaces": {"names": [BACKSTAGE]},
                    "selectors": [{"role": "pod", "label": "role=collector"}],
                }
            ],
        },
        {
            "job_name": "cadvisor",
            "scrape_interval": "10s",  # The kubelet measures no more often.
            "scrape_timeout": "10s",
            "scheme": "https",
            "metrics_path": "/metrics/cadvisor",
            "tls_config": {"insecure_skip_verify": True},  # A kubelet signs its own certificate.
            "authorization": {"credentials_file": "/var/run/secrets/kubernetes.io/serviceaccount/token"},
            "kubernetes_sd_configs": [{"role": "node"}],
            "relabel_configs": [{"source_labels": ["__meta_kubernetes_node_name"], "target_label": "node"}],
        },
    ],
}


def install(api: Api, program: Program, loki: str | None) -> None:
    token = secrets.token_hex(16)
    receiver = {
        "url": "http://inquest.inquest.svc:8080/alerts",
        "http_config": {"authorization": {"credentials": token}},
    }
    alertmanager = {
        "route": {"receiver": "default", **documented_route()},
        "receivers": [{"name": "default"}, {"name": "inquest", "webhook_configs": [receiver]}],
    }
    files = {
        "prometheus.json": json.dumps(_PROMETHEUS),
        "alertmanager.json": json.dumps(alertmanager),
        "alerts.yaml": Path(__file__).with_name("alerts.yaml").read_text(),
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
    for name, ports in PORTS.items():
        container, volumes = program(name)
        container |= {
            "args": _ARGUMENTS[name],
            "env": [{"name": key, "value": value} for key, value in (FRUGAL_GO | _JAEGER).items()],
            "readinessProbe": {"tcpSocket": {"port": ports[0]}, "periodSeconds": 2},
            "resources": {"requests": {"cpu": "10m"}},
            "volumeMounts": [*container.get("volumeMounts", []), {"name": "config", "mountPath": "/config"}],
        }
        volumes = [*volumes, {"name": "config", "configMap": {"name": "config"}}]
        api.create(MONITORING, manifests.service(name, *ports), manifests.deployment(name, container, volumes=volumes))

    api.create("inquest", named("v1", "Secret", "webhook", stringData={"token": token}))
    sources = {name: f"http://{name}.{MONITORING}:{PORTS[name][0]}" for name in ("prometheus", "jaeger")}
    values = {
        "image": {"repository": f"{REGISTRY}/inquest", "tag": TAG},
        "settings": {name: {"url": url} for name, url in (sources | {"loki": loki}).items() if url},
        "webhook": {"existingSecret": "webhook"},
        # No more weight than a shop's pod, or its work would slow the shops that it measures.
        "resources": {"requests": {"cpu": "10m"}},
    }
    api.helm("install", "inquest", ROOT / "charts" / "inquest", "--namespace=inquest", values=json.dumps(values))
    api.wait_until_ready(MONITORING, *PORTS)


def page(api: Api, namespace: str, service: str) -> None:
    """An alert that no rule raised, as when someone distrusts a graph."""
    labels = {"alertname": "ShopLooksOdd", "namespace": namespace, "service": service}
    alert = {"labels": labels, "annotations": {"summary": "The shop's graphs look unusual"}}
    api.request("POST", f"{_ALERTMANAGER}/alerts", [alert])


def silence(api: Api, namespace: str, seconds: float) -> None:
    now = datetime.now(UTC)
    times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(seconds=seconds)).isoformat()}
    matchers = [{"name": "namespace", "value": namespace, "isRegex": False}]
    api.request(
        "POST", f"{_ALERTMANAGER}/silences", {"matchers": matchers, "createdBy": "lab", "comment": "lab", **times}
    )
