"""The two places where the lab runs. Each gives a cluster with the monitoring and Inquest installed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lab.live import images, logs, manifests, monitoring, node
from lab.live.api import Api, Object, connect
from lab.servers import Alertmanager, tool

Lab = tuple[Api, dict[str, str] | None]
"""The cluster, and the environment in which `inquest` on this machine reaches its sources, if it can."""

_PUBLIC_IMAGES = {
    "prometheus": "prom/prometheus:v2.53.0",
    "alertmanager": "prom/alertmanager:v0.27.0",
    "jaeger": "jaegertracing/all-in-one:1.57",
}


@contextmanager
def on_node(setup: monitoring.Setup = monitoring.SHOP, jaeger: str = "jaeger-all-in-one") -> Iterator[Lab]:
    with node.boot() as kubeconfig, connect(kubeconfig) as api, logs.loki() as loki:
        monitoring.install(api, partial(_from_this_machine, jaeger), loki, setup)
        services = {each["metadata"]["name"]: each for each in api.items("v1", "Service", manifests.MONITORING)}
        environment = {"KUBECONFIG": str(kubeconfig), "INQUEST_LOKI__URL": loki or ""}
        for name, port in monitoring.sources(setup).items():
            environment[f"INQUEST_{name.upper()}__URL"] = f"http://{services[name]['spec']['clusterIP']}:{port}"
        yield api, os.environ | environment


def _from_this_machine(jaeger: str, name: str) -> tuple[Object, list[Object]]:
    """The node has no public images, so a pod mounts the program into the shop's image."""
    found = Alertmanager.program() if name == "alertmanager" else tool(jaeger if name == "jaeger" else name)
    mounts = {f"/bin/{name}": Path(found).resolve()}
    if (templates := Path("/usr/share/prometheus")).exists():  # Debian's Alertmanager does not start without them.
        mounts[str(templates)] = templates
    container = {
        "image": manifests.IMAGE,
        "command": [f"/bin/{name}"],
        "volumeMounts": [{"name": f"host-{index}", "mountPath": target} for index, target in enumerate(mounts)],
    }
    return container, [{"name": f"host-{i}", "hostPath": {"path": str(path)}} for i, path in enumerate(mounts.values())]


@contextmanager
def on_kind() -> Iterator[Lab]:
    """The same on kind, with public images and no Loki. This has never been run: it needs a Docker engine."""
    if missing := [program for program in ("docker", "kind") if not shutil.which(program)]:
        raise SystemExit(f"--kind needs {' and '.join(missing)} on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig, name = Path(folder) / "kubeconfig", "--name=inquest-lab"
        subprocess.run(["kind", "create", "cluster", name, f"--kubeconfig={kubeconfig}"], check=True)
        try:
            for image, context in images.CONTEXTS.items():
                tag = f"{images.REGISTRY}/{image}:{images.TAG}"
                subprocess.run(["docker", "build", "--tag", tag, context], check=True)
                subprocess.run(["kind", "load", "docker-image", name, tag], check=True)
            with connect(kubeconfig) as api:
                monitoring.install(api, lambda program: ({"image": _PUBLIC_IMAGES[program]}, []), None)
                yield api, None
        finally:
            subprocess.run(["kind", "delete", "cluster", name, f"--kubeconfig={kubeconfig}"], check=True)
