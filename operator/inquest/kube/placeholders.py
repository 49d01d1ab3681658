"""The names that a kubectl command needs to reach a workload. Each is given only where the command would work."""

import re

from inquest.kube.objects import dig, each
from inquest.kube.snapshot import Snapshot, Workload
from inquest.kube.steps import gitops

ROLLED_OUT = ("Deployment", "StatefulSet", "DaemonSet")
_SERVERS = {
    "postgres": r"postgres(ql)?|postgis|timescaledb(-ha)?|spilo-\d+",
    "mysql": r"mysql(-server)?|percona(-server)?",
    "redis": r"redis(-stack(-server)?)?",
}
"""The images that hold each server together with its command-line client."""


def placeholders(snapshot: Snapshot, workload: Workload, preferred_pod: str = "") -> dict[str, str]:
    """By the field's name in a runbook's placeholder. Empty where there is none."""
    pods = [pod for pod in workload.pods if pod.active and pod.node]
    pod = min(pods, key=lambda pod: (pod.name != preferred_pod, pod.ready, pod.name), default=None)
    rollout = workload.ref if workload.obj and workload.kind in ROLLED_OUT else ""
    services = [name for name in snapshot.all("Service") if snapshot.called(name) == workload.service]
    return {
        "namespace": snapshot.namespace,
        "workload": workload.ref,
        "rollout": rollout,
        "target": (rollout if rollout and pod.name != preferred_pod else f"pod/{pod.name}") if pod else "",
        "pod": pod.name if pod else "",
        "container": software(workload)[1],
        "node": (pod.node or "") if pod else "",
        "service": min(services, key=len, default=""),
        "more_replicas": str(2 * (workload.desired or 1)) if _scaled_by_hand(snapshot, workload) else "",
    }


def software(workload: Workload) -> tuple[str, str]:
    """The well-known server that it runs, if any, and the name of its main container."""
    containers = each(workload.spec, "containers")
    for container in containers:
        image = re.split("[:@]", str(container.get("image")).rpartition("/")[2])[0]
        if server := next((server for server, images in _SERVERS.items() if re.fullmatch(images, image)), None):
            return server, container.get("name", "")
    default = dig(workload.template, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    return "", default or (containers[0].get("name", "") if containers else "")


def _scaled_by_hand(snapshot: Snapshot, workload: Workload) -> bool:
    """More replicas would stay, and would share the work. A second copy of a database would not."""
    scalers = snapshot.all("HorizontalPodAutoscaler").values()
    scaled = any(dig(scaler, "spec", "scaleTargetRef", "name") == workload.name for scaler in scalers)
    managed = scaled or gitops(workload.obj) or software(workload)[0]
    return bool(workload.kind == "Deployment" and workload.obj and not managed)
