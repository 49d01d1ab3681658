"""What an alert is about, from its labels.

Labels mean different things from rule to rule. The scraper's own labels (`job`, `service`, `pod`, `namespace`) often
name an exporter, so labels that can only mean the subject are tried first.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from inquest.evidence.names import Names, owner_by_name
from inquest.settings.sources import OWN_NAMESPACE_LABELS, SCRAPE_NAMESPACE_LABELS

NAMESPACE_LABELS = (
    *("inquest_namespace", "destination_workload_namespace", "destination_service_namespace"),
    *OWN_NAMESPACE_LABELS,
)
KINDS = {
    "deployment": "Deployment",
    "statefulset": "StatefulSet",
    "daemonset": "DaemonSet",
    "cronjob": "CronJob",
    "job_name": "Job",
    "horizontalpodautoscaler": "HorizontalPodAutoscaler",
}
"""The labels by which kube-state-metrics names a workload, or what is usually named after one."""
OTHER_KINDS = {
    "persistentvolumeclaim": "PersistentVolumeClaim",
    "poddisruptionbudget": "PodDisruptionBudget",
    "resourcequota": "ResourceQuota",
}
SERVICE_LABELS = (
    *("workload", "destination_workload", "destination_service_name", "destination_canonical_service"),
    *("exported_service", "service_name", "k8s_deployment_name"),
)
POD_LABELS = ("exported_pod", "k8s_pod_name", "pod", "pod_name", "kubernetes_pod_name")
EXPORTER = re.compile(
    r"kube-state-metrics|kubelet|cadvisor|node-exporter|blackbox|pushgateway|(otel|opentelemetry)-collector"
)
_ABOUT_A_POD = ("KubePod", "KubeContainer", "CPUThrottling")
"""Stock alerts whose `pod` is their subject, even if that is an exporter."""
_NO_OBJECTS = Names("", ())


class Target(NamedTuple):
    namespace: str | None = None
    service: str | None = None
    pod: str | None = None
    """Set if `service` is a guess from this pod's name."""
    node: str | None = None
    subject: tuple[str, str] | None = None
    """The kind and name of the object, where the labels tell the kind."""

    @property
    def about(self) -> str:
        return self.service or self.node or (self.subject[1] if self.subject else "")


def find_target(label: Callable[[str], str]) -> Target:
    """`label` gives the value of a label, or "" if the alert has none."""

    def first(*names: str, own: bool = False) -> str | None:
        values = map(label, names)
        return next((v for v in values if v and v != "unknown" and not (own and EXPORTER.search(v))), None)

    rule, job = label("alertname"), label("job")
    # Jobs such as kubernetes-pods scrape everything, and so name nothing either.
    exported = job.startswith("kubernetes") or any(EXPORTER.search(label(name)) for name in ("job", "service", "pod"))
    # OpenTelemetry writes a service's namespace and name as the job. A collector's own namespace is not the service's.
    declared, _, otel_name = (first("exported_job") or job).rpartition("/")
    namespaces = [first(*SCRAPE_NAMESPACE_LABELS), first("service_namespace") or declared]
    namespace = first(*NAMESPACE_LABELS) or next(filter(None, namespaces[:: -1 if exported else 1]), None)

    if service := first("inquest_service"):
        return Target(namespace, service)
    for key, kind in (KINDS | OTHER_KINDS).items():
        if name := first(key):
            service = owner_by_name(kind, name)[1] if kind == "Job" else name if key in KINDS else None
            return Target(namespace, service, subject=(kind, name))
    if volume := first("persistentvolume"):
        return Target(subject=("PersistentVolume", volume))
    if rule == "TargetDown" and (service := first("service")):
        return Target(namespace, service, subject=("Service", service))
    if service := first(*SERVICE_LABELS) or (declared and otel_name) or (None if exported else first("service")):
        return Target(namespace, service)
    about_a_pod = rule.startswith(_ABOUT_A_POD)
    if (about_a_pod or "node-exporter" not in job) and (pod := first(*POD_LABELS, own=not about_a_pod)):
        return Target(namespace, _NO_OBJECTS.pod(pod), pod, subject=("Pod", pod))
    if service := first("service", "app", "app_kubernetes_io_name", own=True):
        return Target(namespace, service)
    # An alert about a node carries the exporter's namespace, which has nothing to do with it.
    node = first("node", "nodename", "k8s_node_name") if exported or not namespace else None
    if node or "node-exporter" in job or job == "node":
        node = node or re.sub(r":\d+$", "", label("instance"))
        return Target(node=node, subject=("Node", node)) if node else Target()
    return Target(namespace, None if exported else job or None)
