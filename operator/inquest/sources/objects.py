"""Which Kubernetes objects are read, and what is left of each.

Objects of the namespace lose only bulk. Objects from outside it keep only what says nothing of other tenants.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from inquest.resource.investigation import KIND

Object = dict[str, Any]


def _pick(item: Mapping[str, Any] | None, *fields: str) -> Object:
    return {field: item[field] for field in fields if field in item} if item else {}


def own(item: Object) -> Object:
    metadata = item["metadata"]
    if edits := metadata.get("managedFields"):
        metadata["managedFields"] = [_write(edit) for edit in edits]
    return item


def _write(edit: Object) -> Object:
    """Who wrote when, and which fields of the spec. What lies inside those fields is most of an object's bulk."""
    kept = _pick(edit, "manager", "operation", "time", "subresource")
    if fields := edit.get("fieldsV1"):
        kept["fieldsV1"] = {"f:spec": {name: {} for name in fields.get("f:spec") or ()}}
    return kept


def _node(item: Object) -> Object:
    item["metadata"].pop("annotations", None)
    status = item.get("status") or {}
    item["status"] = _pick(status, "capacity", "allocatable", "conditions", "addresses")
    item["status"]["nodeInfo"] = {k: v for k, v in status.get("nodeInfo", {}).items() if not k.endswith("ID")}
    return own(item)


def _system_pod(item: Object) -> Object:
    status = _pick(item.get("status"), "phase", "reason", "conditions", "startTime", "containerStatuses")
    for container in status.get("containerStatuses", []):
        for state in (container.get("state") or {}, container.get("lastState") or {}):
            state.get("terminated", {}).pop("message", None)  # It may hold log lines, and so others' names.
    metadata = _pick(item["metadata"], "name", "namespace", "labels", "creationTimestamp", "ownerReferences")
    return {"metadata": metadata, "spec": _pick(item.get("spec"), "nodeName"), "status": status}


def volume(namespaces: Collection[str], item: Object) -> Object:
    spec = item.get("spec") or {}
    if "claimRef" not in spec or spec["claimRef"].get("namespace") in namespaces:
        return own(item)
    return {
        "metadata": _pick(item["metadata"], "name", "creationTimestamp"),
        "spec": {**_pick(spec, "capacity", "accessModes", "storageClassName", "volumeMode"), "claimRef": {}},
        "status": _pick(item.get("status"), "phase"),
    }


class Kind(NamedTuple):
    name: str
    version: str
    plural: str
    trim: Callable[[Object], Object] = own
    namespace: str | None = None
    """Where it is read, if not in the run's namespace; empty for the whole cluster."""
    selector: tuple[tuple[str, str], ...] = ()
    gap: str | None = None
    """What a gap calls it, if it is only a part of its kind."""
    add_on: bool = False
    """A cluster may lack the kind, and then has no such objects."""

    @property
    def resource(self) -> str:
        """As RBAC and kubectl write it."""
        return f"{self.plural}.{self.version.partition('/')[0]}" if "/" in self.version else self.plural

    def path(self, namespace: str) -> str:
        root = f"/{'apis' if '/' in self.version else 'api'}/{self.version}"
        return f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"


NAMESPACED = (
    Kind("Pod", "v1", "pods"),
    # Inquest's own Events explain nothing, and after a storm they would crowd out those that do.
    Kind("Event", "v1", "events", selector=(("fieldSelector", f"involvedObject.kind!={KIND}"),)),
    Kind("Service", "v1", "services"),
    Kind("EndpointSlice", "discovery.k8s.io/v1", "endpointslices"),
    Kind("Deployment", "apps/v1", "deployments"),
    Kind("ReplicaSet", "apps/v1", "replicasets"),
    Kind("StatefulSet", "apps/v1", "statefulsets"),
    Kind("DaemonSet", "apps/v1", "daemonsets"),
    Kind("ControllerRevision", "apps/v1", "controllerrevisions"),
    Kind("Job", "batch/v1", "jobs"),
    Kind("CronJob", "batch/v1", "cronjobs"),
    Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers"),
    Kind("Ingress", "networking.k8s.io/v1", "ingresses"),
    Kind("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies"),
    Kind("ConfigMap", "v1", "configmaps"),
    Kind("ServiceAccount", "v1", "serviceaccounts"),
    Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings"),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims"),
    Kind("ResourceQuota", "v1", "resourcequotas"),
    Kind("LimitRange", "v1", "limitranges"),
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets"),
    Kind("Gateway", "gateway.networking.k8s.io/v1", "gateways", add_on=True),
    Kind("HTTPRoute", "gateway.networking.k8s.io/v1", "httproutes", add_on=True),
    Kind("GRPCRoute", "gateway.networking.k8s.io/v1", "grpcroutes", add_on=True),
)
_CONTROL_PLANE = (
    "component in (kube-scheduler,kube-controller-manager,kube-apiserver,etcd)",
    "k8s-app in (kube-proxy,kube-dns,coredns,node-local-dns)",
)
SHARED = (
    Kind("Node", "v1", "nodes", _node, ""),
    Kind("Event", "v1", "events", own, "default", (("fieldSelector", "involvedObject.kind=Node"),), "default/Event"),
    *(
        Kind("Pod", "v1", "pods", _system_pod, "kube-system", (("labelSelector", labels),), "kube-system/Pod")
        for labels in _CONTROL_PLANE
    ),
    *(
        Kind(
            "Lease",
            "coordination.k8s.io/v1",
            "leases",
            own,
            "kube-system",
            (("fieldSelector", f"metadata.name={name}"),),
            "kube-system/Lease",
        )
        for name in ("kube-scheduler", "kube-controller-manager")
    ),
)
NAMESPACE = Kind("Namespace", "v1", "namespaces", own, "")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", own, "")
STORAGE_CLASS = Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", own, "")
INGRESS_CLASS = Kind("IngressClass", "networking.k8s.io/v1", "ingressclasses", own, "")
