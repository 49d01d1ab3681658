"""What all copies of the stack share: the node, its monitoring, the images, and the outside API's certificates."""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import prometheus_client

from lab.live import monitoring, node, platforms
from lab.live.api import Api, Object
from lab.live.manifests import BACKSTAGE, named
from lab.servers import tool
from lab.servers.certificates import self_signed
from lab.servers.jaeger import jaeger2_config
from lab.stack import images, software, users
from lab.stack.shop import PAYMENTS

_POD_LABELS = {"namespace": "namespace", "pod": "pod_name", "app": "pod_label_app"}
_PODS = {
    "job_name": "pods",
    "kubernetes_sd_configs": [{"role": "pod"}],
    "relabel_configs": [
        {"source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": "metrics", "action": "keep"},
        *({"source_labels": [f"__meta_kubernetes_{key}"], "target_label": label} for label, key in _POD_LABELS.items()),
    ],
}
TRACES_PER_SHOP = 4000
"""Those of ten minutes. A search of Jaeger's memory store reads all that it keeps."""


def prepare(parts: Collection[str], *, traces: bool, operator: bool) -> None:
    """Installs what is missing. The node has no network for that."""
    optional = [part for part in software.OPTIONAL_PACKAGES if part in parts]
    node.prepare(["shop", "inquest"] if operator else ["shop"])
    for packages in (software.DEBIAN_PACKAGES, *(software.OPTIONAL_PACKAGES[part] for part in optional)):
        node.install_packages(packages)
    for part in ("python", "database", *optional):
        software.folder(part)
    if traces:
        tool("jaeger")


@contextmanager
def running(settings: Object | None, *, traces: bool, shops: int) -> Iterator[tuple[Api, dict[str, str]]]:
    """The cluster, and the environment in which `inquest` reaches it. With no `settings`, there is no operator."""
    targets = {"edge": f"{node.ADDRESS}:{users.EDGE_PORT}"} | ({"spanmetrics": "jaeger:8889"} if traces else {})
    static = [
        {"job_name": job, "static_configs": [{"targets": [at]}], "honor_labels": True} for job, at in targets.items()
    ]
    ports = {name: monitoring.PORTS[name] for name in ("prometheus", "alertmanager")}
    kept = TRACES_PER_SHOP * max(shops, 4)  # With few shops there is CPU to spare, for a longer baseline.
    jaeger = jaeger2_config(query=":16686", grpc=":16685", otlp=":4318", metrics=":8889", max_traces=kept)
    setup = monitoring.Setup(
        interval="15s",
        scrapes=[_PODS, monitoring.CADVISOR, *static],
        alerts=software.HERE / "config" / "alerts.yaml",
        ports=ports | ({"jaeger": (16686, 4318, 8889)} if traces else {}),
        arguments=monitoring.ARGUMENTS | {"jaeger": ["--config=/config/jaeger.json"]},
        files={"jaeger.json": json.dumps(jaeger)},
        cpu="150m",
        settings=settings,
    )
    with platforms.on_node(setup, "jaeger") as (api, environment):
        assert environment
        images.load()
        api.create(BACKSTAGE, *_certificates())
        prometheus_client.start_http_server(users.EDGE_PORT, node.ADDRESS, users.EDGE)
        yield api, environment


def _certificates() -> list[Object]:
    """Clients trust both, so the expired one is refused for its date alone."""
    served, trusted = {}, ""
    for name, days in {"valid": 30.0, "expired": -0.001}.items():
        with tempfile.TemporaryDirectory() as folder:
            certificate, key = self_signed(Path(folder), host=PAYMENTS, name=f"payments-{name}", days=days)
            served[f"{name}.pem"] = certificate.read_text() + key.read_text()
            trusted += certificate.read_text()
    return [
        named("v1", "Secret", "payments", stringData=served),
        named("v1", "ConfigMap", "authority", data={"ca-certificates.crt": trusted}),
    ]
