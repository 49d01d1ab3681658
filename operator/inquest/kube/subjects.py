"""From the object that an alert names to the service or node that the question is about."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from inquest.evidence.tables import Gap
from inquest.kube.addresses import Directory
from inquest.kube.objects import Json, dig, each, kubectl, labels_of, part, selects
from inquest.kube.snapshot import Snapshot, Workload
from inquest.resource.spec import Spec, Subject

_NAMED_KINDS = ("PersistentVolumeClaim", "HorizontalPodAutoscaler", "PodDisruptionBudget", "ResourceQuota", "Node")


def with_subject(snapshot: Snapshot, spec: Spec) -> Spec:
    """A question may give the name of a claim, a node or the like as its service, or a node's in its symptom."""
    named = sorted({*re.findall(r"[\w.-]*\w", spec.symptom or "")} & snapshot.all("Node").keys())
    if len(named) == 1 and not spec.subject and not spec.service:
        return spec.model_copy(update={"subject": Subject(kind="Node", name=named[0])})
    if spec.subject or not spec.service or snapshot.names.service(spec.service):
        return spec
    kind = next((kind for kind in _NAMED_KINDS if spec.service in snapshot.all(kind)), None)
    return spec.model_copy(update={"subject": Subject(kind=kind, name=spec.service)}) if kind else spec


def resolve_subject(snapshot: Snapshot, directory: Directory, spec: Spec) -> str | None:
    if spec.subject and (found := _resolve(snapshot, directory, spec.subject)):
        return found
    if spec.service:
        return _service(snapshot, directory, spec.service) or spec.service
    return spec.subject.name if spec.subject else None


def unknown_subject(snapshot: Snapshot, directory: Directory, spec: Spec) -> Iterator[Gap]:
    """The gap for a question about something that is not there."""
    subject, name = spec.subject, spec.service
    if subject and subject.kind != "Service":
        found = subject.name in snapshot.all(subject.kind) or _resolve(snapshot, directory, subject)
        if subject.kind == "PersistentVolume" and not found:
            hint = (
                f"Volumes are read only for a namespace that has claims. See: {kubectl('describe', 'pv', subject.name)}"
            )
            yield Gap("objects", f"PersistentVolume {subject.name} was not read. {hint}", "subject")
        elif snapshot.complete(subject.kind) and not found:
            yield Gap("objects", f"{subject.kind} {subject.name} was not found. It may have been deleted.", "subject")
    elif name and not _service(snapshot, directory, name):
        near = "".join(f" Did you mean {n}?" for n in get_close_matches(name, snapshot.names.services, 1))
        if snapshot.named and snapshot.complete("Service", "Deployment", "Pod"):
            yield Gap("objects", f"No workload or Service in {snapshot.namespace} is called {name}.{near}", "subject")


def claim_users(snapshot: Snapshot, claim: str) -> list[Workload]:
    def mounts(spec: Json) -> bool:
        return any(dig(volume, "persistentVolumeClaim", "claimName") == claim for volume in each(spec, "volumes"))

    users = [w for w in snapshot.workloads if mounts(w.spec) or any(mounts(pod.spec) for pod in w.pods)]
    return sorted(users, key=lambda workload: bool(workload.jobs))


def protected(snapshot: Snapshot, budget: Json) -> list[Workload]:
    """The workloads that a PodDisruptionBudget covers."""
    if (selector := dig(budget, "spec", "selector")) is None:
        return []
    return [w for w in snapshot.bearing(part(selector, "matchLabels")) if selects(selector, labels_of(w.template))]


def _resolve(snapshot: Snapshot, directory: Directory, subject: Subject) -> str | None:
    obj = snapshot.all(subject.kind).get(subject.name, {})
    match subject.kind:
        case "Node":
            return _node(snapshot, subject.name)
        case "Namespace" | "ResourceQuota":
            return snapshot.namespace
        case "PersistentVolume":
            users = claim_users(snapshot, dig(obj, "spec", "claimRef", "name") or subject.name)
        case "PersistentVolumeClaim":
            users = claim_users(snapshot, subject.name)
        case "PodDisruptionBudget":
            users = protected(snapshot, obj)
        case "HorizontalPodAutoscaler":
            target = dig(obj, "spec", "scaleTargetRef", "name")
            return snapshot.names.workload(target) if target else None
        case _:
            return _service(snapshot, directory, subject.name)
    return users[0].service if users else None


def _node(snapshot: Snapshot, name: str) -> str | None:
    """An exporter knows its node by an address."""
    for found, node in snapshot.all("Node").items():
        if name in (found, *(address.get("address") for address in each(node, "status", "addresses"))):
            return found
    return None


def _service(snapshot: Snapshot, directory: Directory, name: str) -> str | None:
    runs = (w.service for w in snapshot.workloads if any(dig(c, "metadata", "name") == name for c in w.children))
    return snapshot.names.service(name) or next(runs, None) or directory.resolve(name)
