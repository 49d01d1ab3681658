"""One name for each service, whichever signal mentions it.

A workload and the Service in front of it count as one. The workload keeps its own name unless it is reached only
through Services of other names; then it takes the name that callers use. Telemetry has further names, such as
`CartService` or `shop/cart`, which are matched by what the pods declare, and last by spelling.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
# Kubernetes leaves vowels and 0, 1 and 3 out of generated names, so a word is rarely taken for a suffix.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
POD_SUFFIX = rf"-(?:{_RANDOM}{{6,10}}-{_RANDOM}{{5}}|[0-9]{{8}}-{_RANDOM}{{5}}|{_RANDOM}{{5}}|[0-9]+)"
_GENERATED = re.compile(rf"(.+?){POD_SUFFIX}")
_MADE_BY = {"ReplicaSet": ("Deployment", r"(.+)-[a-z0-9]{6,10}"), "Job": ("CronJob", r"(.+)-\d{8,}")}
# The labels from which OpenTelemetry, Istio and Loki derive a service's name.
_NAME_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component", "app")
_NAME_VARIABLES = ("OTEL_SERVICE_NAME", "JAEGER_SERVICE_NAME", "SPRING_APPLICATION_NAME", "DD_SERVICE")
_HOST = re.compile(r"(?:@(?:tcp\()?|host=)([a-z0-9.-]+)|(?<![a-z0-9.-])([a-z0-9.-]+):\d+\b|://([a-z0-9.-]+)(?:[/ ]|$)")

Object = Mapping[str, Any]


class Names:
    """The names of one namespace. It reads each object once, and keeps none of them."""

    def __init__(self, namespace: str, objects: Iterable[Object], aliases: Mapping[str, str] | None = None) -> None:
        self.namespace = namespace
        self._owners: dict[tuple[str, str], tuple[str, str]] = {}
        self._labels: dict[tuple[str, str], Mapping[str, str]] = {}
        self._declared: dict[tuple[str, str], set[str]] = {}
        self._selectors: dict[str, Mapping[str, str]] = {}
        self._addresses: dict[str, tuple[str, str]] = {}
        self.nodes: dict[str, str | None] = {}
        """The node of each pod that exists."""
        self._hosts: dict[str, str] = {}
        self._claims: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._exporters: dict[tuple[str, str], list[str]] = {}
        for item in objects:
            self._note(item)

        self._workloads: dict[str, str] = {}
        self._fronts: dict[str, str] = {}
        self._join()
        self.services = frozenset(self._workloads.values()) | frozenset(self._fronts.values())
        """Every workload and Service, under its one name."""

        declared: defaultdict[str, set[str]] = defaultdict(set)
        spelled: defaultdict[str, set[str]] = defaultdict(set)
        for key, names in self._declared.items():
            for name in names:
                declared[name].add(self.workload(self._root(key)[1]))
        for name, service in (self._workloads | self._fronts).items():
            spelled[_spelling(name)].add(service)
        self._spelled = {name: min(found) for name, found in spelled.items() if len(found) == 1}
        self._known = {name: min(found) for name, found in declared.items() if len(found) == 1}
        self._known |= self._workloads | self._fronts | dict(aliases or {})
        self._stems = {found[1]: self.pod(pod) for pod in self.nodes if (found := _GENERATED.fullmatch(pod))}
        self._watching = {self.workload(self._root(key)[1]): words for key, words in self._exporters.items()}

    def workload(self, name: str) -> str:
        """The service that a Deployment, StatefulSet, DaemonSet or CronJob belongs to."""
        return self._workloads.get(name, name)

    def workloads(self, service: str) -> list[str]:
        return [name for name, found in self._workloads.items() if found == service] or [service]

    def pod(self, name: str) -> str:
        """The service of a pod, also of one that is gone."""
        if name in self.nodes:
            return self.workload(self._root(("Pod", name))[1])
        parent = name.rpartition("-")[0]
        for kind in ("ReplicaSet", "Job", "StatefulSet", "DaemonSet"):
            if (kind, parent) in self._labels:
                return self.workload(self._root((kind, parent))[1])
        if ("Deployment", grandparent := parent.rpartition("-")[0]) in self._labels:
            return self.workload(grandparent)
        generated = _GENERATED.fullmatch(name)
        return self.workload(generated[1] if generated else name)

    def stem(self, name: str) -> str:
        """The service of the pods whose names are this and a generated suffix."""
        if name in self._workloads:
            return self._workloads[name]
        return self._stems.get(name) or self.pod(name)

    def node(self, host: str) -> str | None:
        """The node with this name or address, if the namespace has a pod on it."""
        return self._hosts.get(host)

    def mounting(self, claim: str) -> list[str]:
        """The services that mount a PersistentVolumeClaim."""
        return sorted({self.workload(self._root(key)[1]) for key in self._claims.get(claim, ())})

    def exports(self, service: str) -> bool:
        """Whether it is a stand-alone exporter, whose metrics are about another server."""
        return service in self._watching

    def watched(self, exporter: str, probed: Iterable[str] = ()) -> str | None:
        """The service that a stand-alone exporter is pointed at, or else the one that it is named after."""
        named = re.sub(r"prometheus-|-?exporter|-metrics", "", exporter)
        hosts = (host for word in (*probed, *self._watching.get(exporter, ())) for host in self._hosts_in(word))
        servers = (*filter(None, map(self.address, hosts)), self.service(named))
        return next((server for server in servers if server and server != exporter), None)

    def _hosts_in(self, address: str) -> list[str]:
        """The Services of this namespace that `db`, `db.shop.svc` or `db-0.db` may mean."""
        parts = address.partition(".svc")[0].removesuffix(f".{self.namespace}").split(".")
        return parts[-1:] if len(parts) == 1 or (len(parts) == 2 and parts[0] in self.nodes) else [address]

    def owner(self, kind: str, name: str) -> tuple[str, str]:
        """The kind and name of the workload that a pod, a ReplicaSet or a Job belongs to, or else its own."""
        root = self._root((kind, name))
        return (kind, name) if root[0] == "Pod" else root

    def service(self, name: str) -> str | None:
        """The service that telemetry calls `name`, if it is one of this namespace."""
        name = name.removeprefix(f"{self.namespace}/").removesuffix(f".{self.namespace}")
        return self._known.get(name) or self._spelled.get(_spelling(name))

    def address(self, host: str) -> str | None:
        """The service at a bare name or at the address of a Service or a pod."""
        kind, name = self._addresses.get(host, ("Service", host))
        return self.pod(name) if kind == "Pod" else self._fronts.get(name)

    def _note(self, item: Object) -> None:
        kind, metadata, spec = item.get("kind"), item.get("metadata") or {}, item.get("spec") or {}
        key = (str(kind), str(metadata.get("name")))
        if kind == "Service":
            self._selectors[key[1]] = spec.get("selector") or {}
            self._addresses[spec.get("clusterIP") or "None"] = key
        if kind not in (*WORKLOADS, "ReplicaSet", "Job", "Pod"):
            return
        if kind == "Pod":
            self.nodes[key[1]] = spec.get("nodeName")
            if (address := (item.get("status") or {}).get("podIP")) and not spec.get("hostNetwork"):
                self._addresses[address] = key
            if node := spec.get("nodeName"):
                hosts = node, node.partition(".")[0], (item.get("status") or {}).get("hostIP") or node
                self._hosts |= dict.fromkeys(hosts, node)
        for owner in (metadata.get("ownerReferences") or [])[:1]:
            if owner.get("kind") != "Node":
                self._owners[key] = (owner.get("kind") or "", owner.get("name") or "")
        pod = item if kind == "Pod" else ((spec.get("jobTemplate") or {}).get("spec") or spec).get("template") or {}
        self._labels[key] = (pod.get("metadata") or {}).get("labels") or {}
        self._declared[key] = _declared(pod)
        for volume in (pod.get("spec") or {}).get("volumes") or []:
            if claim := (volume.get("persistentVolumeClaim") or {}).get("claimName"):
                self._claims[claim].add(key)
        containers = (pod.get("spec") or {}).get("containers") or []
        if containers and "exporter" in (containers[0].get("image") or "") and len(containers) == 1:
            self._exporters[key] = _addresses(containers[0])

    def _root(self, key: tuple[str, str]) -> tuple[str, str]:
        for _ in range(3):  # Pod, ReplicaSet or Job, workload. A bound, because owners can form a ring.
            if key[0] in WORKLOADS or key not in self._owners:
                break
            key = self._owners[key]
        if key not in self._labels and key[0] in _MADE_BY:
            return owner_by_name(*key)
        if key[0] == "Pod" and (generated := _GENERATED.fullmatch(key[1])):
            return "Pod", generated[1]
        return key

    def _join(self) -> None:
        carriers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for key, labels in self._labels.items():
            workload = self._root(key)[1]
            self._workloads[workload] = workload
            for label in labels.items():
                carriers[label].add(workload)
        selected = {
            front: set.intersection(*(carriers[label] for label in selector.items())) if selector else set()
            for front, selector in self._selectors.items()
        }
        for front in sorted(selected, key=lambda name: (-len(selected[name]), -len(name), name)):
            # A Service whose selector is broken still stands in front of the workload that is named like it.
            behind = selected[front] or {name for name in self._workloads if _spelling(name) == _spelling(front)}
            # One that selects many workloads, as for scraping, names only its own versions: cart-v1 and cart-v2.
            for workload in behind:
                if workload not in self._selectors and (len(behind) == 1 or workload.startswith(f"{front}-")):
                    self._workloads[workload] = front
        for front, behind in selected.items():
            services = {self._workloads[workload] for workload in behind}
            self._fronts[front] = services.pop() if len(services) == 1 and front not in self._workloads else front


def owner_by_name(kind: str, name: str) -> tuple[str, str]:
    """The Deployment or CronJob that generated a ReplicaSet's or a Job's name, or else the object itself."""
    owner, pattern = _MADE_BY[kind]
    return (owner, found[1]) if (found := re.fullmatch(pattern, name)) else (kind, name)


def _declared(pod: Object) -> set[str]:
    metadata = pod.get("metadata") or {}
    names = [(metadata.get("labels") or {}).get(label) for label in _NAME_LABELS]
    names.append((metadata.get("annotations") or {}).get("resource.opentelemetry.io/service.name"))
    for container in (pod.get("spec") or {}).get("containers") or []:
        for variable in container.get("env") or []:
            if variable.get("name") in _NAME_VARIABLES:
                names.append(variable.get("value"))
            elif variable.get("name") == "OTEL_RESOURCE_ATTRIBUTES":
                names += re.findall(r"(?:^|,) *service\.name=([^,]+)", variable.get("value") or "")
    return {name for name in names if name}


def _addresses(container: Object) -> list[str]:
    """The hosts in a container's arguments and environment."""
    values = [variable.get("value") for variable in container.get("env") or []]
    text = " ".join(filter(None, [*(container.get("command") or []), *(container.get("args") or []), *values]))
    return [next(filter(None, found)) for found in _HOST.findall(text)]


def _spelling(name: str) -> str:
    return re.sub(r"(?<=.)(service|svc|deployment|deploy)$", "", re.sub(r"[-_ ]", "", name.lower()))
