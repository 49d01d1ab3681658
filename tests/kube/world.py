"""A small healthy namespace as plain objects, for tests to break: web calls cart, which calls db."""

import copy
import json

import pyarrow as pa

from inquest.evidence.tables import TIME, Evidence, Gap, conform, iso
from inquest.kube import Cluster
from lab.manifests import deployment

NOW = 1_800_000_000
HOUR, DAY = 3600, 86400
CLUSTER_WIDE = ("Node", "PersistentVolume", "StorageClass", "Namespace")


def ago(seconds):
    return iso(NOW - seconds)


def condition(kind, status, age=60, **more):
    return {"type": kind, "status": status, "lastTransitionTime": ago(age), **more}


class World:
    def __init__(self):
        self.objects, self.lines, self.gaps = {}, [], []
        self.node("control", {"node-role.kubernetes.io/control-plane": ""})["spec"]["taints"] = [
            {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
        ]
        self.workers = [self.node("n1"), self.node("n2")]
        self.app("web", env={"CART_ADDR": "cart:8080"})
        self.app("cart", env={"DB_URL": "postgres://shop:secret@db:5432/shop"}, node="n2")
        self.app("db", image="postgres:17", port=5432, node="n2")

    def add(self, kind, name, age=DAY, namespace="shop", metadata=None, **body):
        metadata = {"name": name, "creationTimestamp": ago(age), "uid": f"{kind}-{name}", **(metadata or {})}
        if kind not in CLUSTER_WIDE:
            metadata["namespace"] = namespace
        self.objects[kind, name] = {"kind": kind, "metadata": metadata, **body}
        return self.objects[kind, name]

    def __getitem__(self, key):
        return self.objects[key]

    def node(self, name, labels=None):
        status = {"conditions": [condition("Ready", "True", DAY)], "allocatable": {"cpu": "4", "memory": "8Gi"}}
        labels = {"kubernetes.io/hostname": name, **(labels or {})}
        return self.add("Node", name, metadata={"labels": labels}, spec={}, status=status)

    def app(self, name, env=None, image=None, port=8080, node="n1"):
        container = {
            "name": "app",
            "image": image or f"registry.test/{name}:1",
            "ports": [{"name": "main", "containerPort": port}],
            "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
            "readinessProbe": {"httpGet": {"port": port, "path": "/ready"}},
            "resources": {"limits": {"memory": "256Mi"}},
        }
        self.add("Deployment", name, spec=deployment(name, {"containers": [container]})["spec"], status={})
        number = len(self.objects)
        ports = [{"port": port, "targetPort": port, "protocol": "TCP"}]
        ip = f"10.96.{number // 250}.{number % 250}"
        self.add("Service", name, spec={"selector": {"app": name}, "ports": ports, "clusterIP": ip})
        self.add("EndpointSlice", name, metadata={"labels": {"kubernetes.io/service-name": name}})
        self[("EndpointSlice", name)]["endpoints"] = [{"addresses": ["10.1.0.1"], "conditions": {"ready": True}}]
        self._revision(name, 1, DAY, node)

    def _revision(self, name, number, age, node):
        template = copy.deepcopy(self["Deployment", name]["spec"]["template"])
        template["metadata"]["labels"]["pod-template-hash"] = f"r{number}"
        metadata = {
            "annotations": {"deployment.kubernetes.io/revision": str(number)},
            "ownerReferences": [{"kind": "Deployment", "name": name}],
        }
        spec = {"replicas": 1, "template": template}
        self.add("ReplicaSet", f"{name}-r{number}", age, metadata=metadata, spec=spec, status={"replicas": 1})
        metadata = {**template["metadata"], "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-r{number}"}]}
        status = {
            "phase": "Running",
            "podIP": f"10.1.{len(self.objects) // 250}.{len(self.objects) % 250}",
            "conditions": [condition("Ready", "True", age)],
            "containerStatuses": [{"name": "app", "ready": True, "state": {"running": {"startedAt": ago(age)}}}],
        }
        spec = {**template["spec"], "nodeName": node}
        return self.add("Pod", f"{name}-r{number}-x", age, metadata=metadata, spec=spec, status=status)

    def roll(self, name="cart", *, age=300, keep_old=False, spec=None, **container):
        """Roll out a changed template, and return the new pod."""
        template = self["Deployment", name]["spec"]["template"]["spec"]
        template.update(spec or {})
        template["containers"][0].update(container)
        node = self.pod(name)["spec"]["nodeName"]
        if not keep_old:
            self.remove_pod(name)
        return self._revision(name, 2, age, node)

    def pod(self, name="cart"):
        return self.objects.get(("Pod", f"{name}-r2-x")) or self["Pod", f"{name}-r1-x"]

    def remove_pod(self, name="cart"):
        pod = self.objects.pop(("Pod", self.pod(name)["metadata"]["name"]))
        self["ReplicaSet", pod["metadata"]["ownerReferences"][0]["name"]]["status"] = {"replicas": 0}
        self["EndpointSlice", name]["endpoints"] = None

    def event(self, obj, reason, message, *, age=10, first=None, warning=True):
        subject = {"kind": obj["kind"], **{key: obj["metadata"].get(key) for key in ("name", "namespace", "uid")}}
        times = {"firstTimestamp": ago(first or age), "lastTimestamp": ago(age)}
        kind = "Warning" if warning else "Normal"
        name = f"event-{len(self.objects)}"
        self.add("Event", name, involvedObject=subject, reason=reason, message=message, type=kind, **times)

    def edit(self, kind, name, age=60, **spec):
        obj = self[kind, name]
        obj.setdefault("spec", {}).update(spec)
        obj["metadata"]["managedFields"] = [{"manager": "kubectl", "operation": "Update", "time": ago(age)}]
        return obj

    def unready(self, pod, age=300, phase="Running", **status):
        pod["status"].update(phase=phase, conditions=[condition("Ready", "False", age)])
        pod["status"]["containerStatuses"][0].update(ready=False, **status)
        return pod

    def waits(self, pod, reason, message=None):
        return self.unready(pod, phase="Pending", state={"waiting": {"reason": reason, "message": message}})

    def crashes(self, pod, *lines, code=1, reason="Error", restarts=5, ran=2):
        end = {"exitCode": code, "reason": reason, "startedAt": ago(20 + ran), "finishedAt": ago(20)}
        for line in lines:
            self.log(pod["metadata"]["labels"]["app"], line, times=1, age=20, pod=pod["metadata"]["name"])
        waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
        return self.unready(pod, 20, state=waiting, lastState={"terminated": end}, restartCount=restarts)

    def pending(self, pod, message=None):
        del pod["spec"]["nodeName"]
        said = [condition("PodScheduled", "False", message=f"0/3 nodes are available: {message}.")]
        pod["status"] = {"phase": "Pending", "conditions": said if message else None}
        return pod

    def log(self, service, line, times=5, age=5, pod=None):
        for n in range(times):
            self.lines.append({"time": (NOW - age - n) * 10**6, "service": service, "pod": pod, "line": line})

    def forbid(self, kind):
        self.objects = {key: obj for key, obj in self.objects.items() if key[0] != kind}
        self.gaps.append(Gap("objects", "forbidden", kind))

    def state(self):
        rows = [
            {"time": NOW * 10**6, "kind": kind, "name": name, "body": json.dumps(obj)}
            | {"namespace": obj["metadata"].get("namespace")}
            for (kind, name), obj in self.objects.items()
        ]
        return Evidence(objects=conform("objects", pa.Table.from_pylist(rows)), gaps=tuple(self.gaps))

    def telemetry(self):
        schema = pa.schema({"time": TIME, "service": pa.string(), "pod": pa.string(), "line": pa.string()})
        return Evidence(logs=conform("logs", pa.Table.from_pylist(self.lines, schema)))

    def cluster(self):
        return Cluster(self.state(), "shop")

    def findings(self):
        return self.cluster().findings(self.telemetry())

    def harmful(self):
        return [(finding.name, finding.fault) for finding in self.findings() if finding.weight >= 0.5]
