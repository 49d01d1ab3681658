"""One snapshot of the objects, indexed so that every check is a look-up rather than a search.

A kind is parsed when it is first asked for. Pods are grouped under the workloads that own them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from inquest.errors import RecordingError
from inquest.evidence.names import Names
from inquest.evidence.tables import Evidence
from inquest.kube.objects import (
    Json,
    condition,
    created,
    dig,
    each,
    earliest,
    kubectl,
    labels_of,
    latest,
    name_of,
    owner,
    part,
    when,
)

WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet")
"""Owners come before what they own."""
REVISION = "deployment.kubernetes.io/revision"
CLOCK_SKEW = 60.0
"""An Event is dated by its reporter's clock, and an object by the API server's."""


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool
    first: float
    last: float
    count: int
    container: str | None


@dataclass(eq=False)
class Pod:
    obj: Json
    workload: "Workload"

    def __post_init__(self) -> None:
        self.name, self.labels, self.spec = name_of(self.obj), labels_of(self.obj), part(self.obj, "spec")
        self.revision = self.labels.get("pod-template-hash") or self.labels.get("controller-revision-hash")
        self.node: str | None = self.spec.get("nodeName")
        self.phase: str | None = dig(self.obj, "status", "phase")
        self.ready: bool = condition(self.obj, "Ready").get("status") == "True"
        self.active = self.phase not in ("Succeeded", "Failed") and not dig(self.obj, "metadata", "deletionTimestamp")
        """It is meant to run: neither finished nor on its way out."""
        self.born = earliest([created(self.obj), when(self.obj, "status", "startTime")])
        self.statuses: list[Json] = [
            *each(self.obj, "status", "initContainerStatuses"),
            *each(self.obj, "status", "containerStatuses"),
        ]

    def container(self, name: str | None) -> Json:
        return next((found for found in containers(self.spec) if found.get("name") == name), {})


@dataclass(eq=False)
class Workload:
    kind: str
    name: str
    obj: Json
    """Empty if only its pods were seen."""
    service: str = ""
    """The name that people call it."""
    pods: list[Pod] = field(default_factory=list)
    children: list[Json] = field(default_factory=list)
    """Its ReplicaSets, ControllerRevisions or Jobs."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def ref(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def jobs(self) -> list[Json]:
        """Its runs, oldest first, if it is a Job or a CronJob."""
        runs = [self.obj] if self.kind == "Job" else [c for c in self.children if c.get("kind") == "Job"]
        return sorted(filter(None, runs), key=lambda job: created(job) or 0)

    @cached_property
    def template(self) -> Json:
        spec = part(self.obj, "spec")
        found = part(spec, "template") or part(spec, "jobTemplate", "spec", "template")
        return found or (self.pods[0].obj if self.pods else {})

    @property
    def spec(self) -> Json:
        return part(self.template, "spec")

    @property
    def desired(self) -> int | None:
        wanted: int | None = dig(self.obj, "spec", "replicas")
        if not self.obj and self.children:  # Another controller's workload, seen only through its ReplicaSets.
            return max(dig(child, "spec", "replicas") or 0 for child in self.children)
        return dig(self.obj, "status", "desiredNumberScheduled") if wanted is None else wanted

    @cached_property
    def ready(self) -> int:
        seen = sum(pod.ready and pod.active for pod in self.pods)
        return seen if self.pods else dig(self.obj, "status", "readyReplicas") or 0

    def outdated(self, pod: Pod) -> bool:
        """Whether the pod runs another revision than the newest."""
        return bool(pod.revision and self._newest) and not self._newest.endswith(pod.revision or "")

    @cached_property
    def _newest(self) -> str:
        revisions = [child for child in self.children if child["kind"] != "Job"]
        newest = max(revisions, key=lambda child: (revision_number(child), created(child) or 0), default={})
        return dig(self.obj, "status", "updateRevision") or name_of(newest)


def revision_number(revision: Json) -> int:
    text = str(revision.get("revision") or dig(revision, "metadata", "annotations", REVISION))
    return int(text) if text.isdecimal() else 0


def command_of(container: Json) -> str:
    return " ".join(map(str, (*each(container, "command"), *each(container, "args"))))


def containers(spec: Json) -> list[Json]:
    return [*each(spec, "containers"), *each(spec, "initContainers")]


class Snapshot:
    def __init__(self, state: Evidence, namespace: str) -> None:
        self.namespace, self._state = namespace, state
        newest = pc.max(state.objects["time"])
        self.taken: float | None = newest.value / 1e6 if newest.is_valid else None
        self.now = self.taken or 0.0
        self._table = state.objects.filter(pc.equal(state.objects["time"], newest).fill_null(not newest.is_valid))
        self._gaps = {gap.kind for gap in state.gaps if gap.table == "objects"}
        self._parsed: dict[tuple[str, bool], dict[str, Json]] = {}
        self._events: dict[tuple[str, str], list[Event]] = {}

        kinds = (*WORKLOAD_KINDS, "Pod", "Service")
        self.names = Names(namespace, (obj for kind in kinds for obj in self.all(kind).values()))
        self.workloads: list[Workload] = []
        self.pods: dict[str, Pod] = {}
        self._group()
        self._labelled: dict[tuple[str, str], list[Workload]] = defaultdict(list)
        for workload in self.workloads:
            holders = [labels_of(workload.template), *(pod.labels for pod in workload.pods)]
            for label in {label for labels in holders for label in labels.items()}:
                self._labelled[label].append(workload)
        self.backends = {name: self._behind(service) for name, service in self.all("Service").items()}
        """The workloads that each Service selects."""
        self.named: dict[str, list[Workload]] = {}
        """The workloads under each name that people call them by."""
        for workload in self.workloads:
            bare = workload.kind == "Pod"
            workload.service = self.names.pod(workload.name) if bare else self.names.workload(workload.name)
            self.named.setdefault(workload.service, []).append(workload)

    def all(self, kind: str, *, elsewhere: bool = False) -> dict[str, Json]:
        """The namespace's and the cluster's objects of a kind by name, or those of other namespaces."""
        if (kind, elsewhere) not in self._parsed:
            rows = self._table.filter(pc.equal(self._table["kind"], kind))
            own = pc.is_in(rows["namespace"].fill_null(""), pa.array(["", self.namespace]))
            found = _parse(rows.filter(pc.invert(own) if elsewhere else own))
            self._parsed[kind, elsewhere] = {name_of(obj): {**obj, "kind": kind} for obj in found}
        return self._parsed[kind, elsewhere]

    @cached_property
    def linked(self) -> dict[str, "Snapshot"]:
        """The other namespaces that the administrator lets this one read."""
        rows = self._table.filter(pc.is_in(self._table["kind"], pa.array(["Service", *WORKLOAD_KINDS])))
        names = set(pc.unique(rows["namespace"]).to_pylist()) & self.all("Namespace").keys()
        return {name: Snapshot(self._state, name) for name in sorted(names - {self.namespace})}

    def complete(self, *kinds: str) -> bool:
        """Whether the lists were read in full, so that what is not in them does not exist."""
        return self.taken is not None and not self._gaps & {None, *kinds}

    def events(self, kind: str, obj: Json) -> list[Event]:
        """The Events of this very object, oldest first; not those of an earlier one with its name."""
        key = kind, name_of(obj)
        if key not in self._events:
            uid, born = dig(obj, "metadata", "uid"), created(obj) or 0
            found = [
                _event(event)
                for event in self._event_index.get(key, ())
                if kind == "Node" or not uid or _subject(event).get("uid") in (None, uid)
            ]
            self._events[key] = sorted((e for e in found if e.last >= born - CLOCK_SKEW), key=lambda e: e.last)
        return self._events[key]

    def events_of_pods(self, reason: str) -> list[tuple[str, Event]]:
        """The Events with this reason of all pods, present or gone, each with the pod's service."""
        raw = ((name, e) for (kind, name), events in self._event_index.items() if kind == "Pod" for e in events)
        return [(self.names.pod(name), _event(event)) for name, event in raw if event.get("reason") == reason]

    def selected(self, service: str) -> list[Pod]:
        """The pods that a Service selects and that are meant to run."""
        wanted = part(self.all("Service")[service], "spec", "selector").items()
        return [pod for w in self.backends[service] for pod in w.pods if pod.active and wanted <= pod.labels.items()]

    def bearing(self, labels: Mapping[str, str]) -> list[Workload]:
        """The workloads whose template or pods have each of the labels."""
        holders = sorted((self._labelled.get(label, []) for label in labels.items()), key=len)
        return holders[0] if holders else self.workloads

    def called(self, service: str) -> str:
        """The name that people call a Service object by."""
        return self.names.address(service) or service

    def kubectl(self, *words: str) -> str:
        return kubectl("-n", self.namespace, *words)

    @cached_property
    def slices(self) -> dict[str, list[Json]]:
        found = defaultdict(list)
        for piece in self.all("EndpointSlice").values():
            found[labels_of(piece).get("kubernetes.io/service-name", "")].append(piece)
        return dict(found)

    @cached_property
    def _event_index(self) -> dict[tuple[str, str], list[Json]]:
        rows = self._table.filter(pc.equal(self._table["kind"], "Event"))
        # Most Events tell of a pod's ordinary start, which its status shows too.
        routine = pc.match_substring_regex(rows["body"], r'"reason": ?"(Scheduled|Pulled|Created|Started)"')
        index = defaultdict(list)
        for event in _parse(rows.filter(pc.invert(routine))):
            subject = _subject(event)
            if subject.get("namespace") in (None, "", self.namespace):
                index[subject.get("kind", ""), subject.get("name", "")].append(event)
        return index

    def _group(self) -> None:
        owners: dict[tuple[str, str], Workload] = {}

        def workload(key: tuple[str, str], obj: Json) -> Workload:
            if key not in owners:
                owners[key] = Workload(*key, obj)
                self.workloads.append(owners[key])
            return owners[key]

        for kind in WORKLOAD_KINDS:
            for name, obj in self.all(kind).items():
                if (key := self.names.owner(kind, name)) == (kind, name):
                    workload(key, obj)
                else:
                    workload(key, {}).children.append(obj)
        for obj in self.all("ControllerRevision").values():
            if parent := owner(obj):
                workload(parent, {}).children.append(obj)
        for name, obj in self.all("Pod").items():
            key = self.names.owner("Pod", name)
            self.pods[name] = Pod(obj, workload(key, obj if key[0] == "Pod" else {}))
            owners[key].pods.append(self.pods[name])

    def _behind(self, service: Json) -> list[Workload]:
        wanted = part(service, "spec", "selector")
        return [
            workload
            for workload in (self.bearing(wanted) if wanted else ())
            if wanted.items() <= labels_of(workload.template).items()
            or any(wanted.items() <= pod.labels.items() for pod in workload.pods)
        ]


def _parse(rows: pa.Table) -> Iterable[Json]:
    try:
        return [obj for body in rows["body"].drop_null().to_pylist() if isinstance(obj := from_json(body), dict)]
    except ValueError as error:
        raise RecordingError(f"The body of a {rows['kind'][0]} among the objects is not JSON: {error}.") from error


def _subject(event: Json) -> Json:
    return part(event, "involvedObject") or part(event, "regarding")


def _event(event: Json) -> Event:
    times = [when(event, field) for field in ("firstTimestamp", "eventTime", "lastTimestamp")]
    first = earliest(times) or created(event) or 0.0
    path = _subject(event).get("fieldPath") or ""
    return Event(
        reason=event.get("reason") or "",
        message=event.get("message") or event.get("note") or "",
        warning=event.get("type") == "Warning",
        first=first,
        last=latest([*times, when(event, "series", "lastObservedTime")]) or first,
        count=dig(event, "series", "count") or event.get("count") or 1,
        container=path.partition("{")[2].rstrip("}") or None,
    )
