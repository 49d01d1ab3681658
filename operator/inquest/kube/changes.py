"""What was done to the cluster, and how to take it back.

Everything comes from the objects' own records: revisions, Events, and the times that the API server keeps for
each writer. A difference names an env variable but never its value, which may be a secret.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from inquest.faults import Fault
from inquest.kube.findings import Change
from inquest.kube.objects import (
    Json,
    created,
    dig,
    each,
    edited,
    labels_of,
    listed,
    name_of,
    part,
    quantity,
    selects,
)
from inquest.kube.snapshot import Snapshot, Workload, containers

SAME_WRITE = 2.0
"""Seconds within which an object's last write is taken for its creation; timestamps are whole seconds."""
_REVISION = "deployment.kubernetes.io/revision"


def gitops(obj: Json) -> str | None:
    """What keeps the object in step with Git, and would undo a change made by hand."""
    marks = {**labels_of(obj), **part(obj, "metadata", "annotations")}
    managers = {write.get("manager") for write in each(obj, "metadata", "managedFields")}
    if app := marks.get("argocd.argoproj.io/tracking-id") or marks.get("argocd.argoproj.io/instance"):
        return f"Argo CD application {app.partition(':')[0]}"
    for label, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        if name := marks.get(f"{label}.toolkit.fluxcd.io/name"):
            return f"Flux {kind} {name}"
    if managers & {"argocd-controller", "argocd-application-controller"}:
        return "Argo CD"
    return "Flux" if managers & {"kustomize-controller", "helm-controller"} else None


def mend(obj: Json, what: str, command: str) -> str:
    """A step that changes an object: the command, or the same change in Git if that is where the object comes from."""
    if manager := gitops(obj):
        return f"{what} in Git: {manager} manages {name_of(obj)} and would undo a change made with kubectl."
    return f"{what}: {command}"


def revert(snapshot: Snapshot, workload: Workload) -> str:
    return mend(workload.obj, "Revert the rollout", snapshot.kubectl("rollout", "undo", workload.ref))


def revisions(workload: Workload) -> list[Json]:
    """The workload's ReplicaSets or ControllerRevisions, oldest first."""
    return sorted(workload.children, key=_number) if workload.kind != "CronJob" else []


def configured(workload: Workload) -> float | None:
    """When the workload's pods got their present template."""
    return next((created(revision) for revision in revisions(workload)[-1:]), None) or created(workload.obj)


def template_of(revision: Json) -> Json:
    return part(revision, "spec", "template") or part(revision, "data", "spec", "template")


def limit_before(workload: Workload, container: Json, resource: str) -> str | None:
    """The container's limit in the previous revision, if the latest rollout lowered it."""
    limit = dig(container, "resources", "limits", resource)
    for revision in revisions(workload)[-2:-1] if limit else ():
        for earlier in containers(part(template_of(revision), "spec")):
            before = dig(earlier, "resources", "limits", resource)
            if earlier.get("name") == container.get("name") and (not before or quantity(before) > quantity(limit)):
                return str(before or "none")
    return None


def rollouts(snapshot: Snapshot, workload: Workload) -> list[Change]:
    found = []
    for old, new in pairwise(revisions(workload)):
        time = created(new)
        if dig(new, "metadata", "annotations", f"{_REVISION}-history") or (time or 0) < (created(old) or 0):
            # A return to an earlier template reuses its ReplicaSet, whose creation then says nothing.
            born = [created(pod.obj) or 0 for pod in workload.pods if pod.name.startswith(f"{name_of(new)}-")]
            time = min(born, default=edited(new))
        if time:
            changed = list(differences(template_of(old), template_of(new)))
            what = listed(changed, most=5) or "no visible difference"
            statement = f"{workload} rolled out revision {_number(new)}: {what}"
            steps = (revert(snapshot, workload),)
            found.append(Change(time, frozenset({workload.service}), statement, _harm_of(changed), steps))
    return found


def differences(old: Json, new: Json) -> Iterator[str]:
    before, after = ({str(c.get("name")): c for c in containers(part(t, "spec"))} for t in (old, new))
    yield from _keys("container", dict.fromkeys(before), dict.fromkeys(after))
    for name in before.keys() & after.keys():
        was, now = before[name], after[name]
        if was.get("image") != now.get("image"):
            yield f"image {was.get('image')} became {now.get('image')}"
        yield from _keys("env", *({v.get("name"): v for v in each(c, "env")} for c in (was, now)))
        for bound in ("limits", "requests"):
            amounts = [part(c, "resources", bound) for c in (was, now)]
            for resource in {*amounts[0], *amounts[1]}:
                first, second = (amount.get(resource, "none") for amount in amounts)
                if first != second:
                    yield f"{resource} {bound[:-1]} {first} became {second}"
        yield from _keys("", was, now, but=("image", "env", "resources"))
    yield from _keys("", part(old, "spec"), part(new, "spec"), but=("containers", "initContainers"))
    yield from _keys("label", labels_of(old), labels_of(new), but=("pod-template-hash",))
    yield from _keys("annotation", *(part(template, "metadata", "annotations") for template in (old, new)))


def config_maps(workload: Workload) -> set[str]:
    volumes = each(workload.spec, "volumes")
    sources = [*volumes, *(source for volume in volumes for source in each(volume, "projected", "sources"))]
    names = {dig(source, "configMap", "name") for source in sources}
    for container in containers(workload.spec):
        names |= {dig(source, "configMapRef", "name") for source in each(container, "envFrom")}
        names |= {dig(variable, "valueFrom", "configMapKeyRef", "name") for variable in each(container, "env")}
    return names - {None, "kube-root-ca.crt"}


def governed(snapshot: Snapshot, policy: Json) -> list[Workload]:
    """The workloads that a NetworkPolicy applies to."""
    selector = part(policy, "spec", "podSelector")
    return [w for w in snapshot.bearing(part(selector, "matchLabels")) if selects(selector, labels_of(w.template))]


def scalings(snapshot: Snapshot, workload: Workload) -> list[Change]:
    """Changes of the replica count. A rollout scales ReplicaSets too, but never the newest one down."""
    newest = revisions(workload)[-1:]
    found = []
    for event in snapshot.events(workload.kind, workload.obj):
        scaled = re.match(r"Scaled (up|down) replica set (\S+) (?:from \d+ )?to (\d+)", event.message)
        if not (scaled and event.last and newest and scaled[2] == name_of(newest[0])):
            continue
        others = [created(newest[0]) or 0, *(change.time for change in rollouts(snapshot, workload))]
        if scaled[1] == "down" or event.last - max(others) > 60:
            statement = f"{workload} was scaled {scaled[1]} to {scaled[3]}"
            fault = Fault.SCALED_TO_ZERO if scaled[3] == "0" else None
            found.append(Change(event.last, frozenset({workload.service}), statement, fault))
    writes = [w for w in each(workload.obj, "metadata", "managedFields") if w.get("subresource") == "scale"]
    if not found and (time := edited({"metadata": {"managedFields": writes}})):
        fault = Fault.SCALED_TO_ZERO if workload.desired == 0 else None
        found.append(Change(time, frozenset({workload.service}), f"{workload} was scaled to {workload.desired}", fault))
    return found


def read_changes(snapshot: Snapshot) -> list[Change]:
    """Every change that the objects still tell of, oldest first."""
    changes, users = [], defaultdict(set)
    for workload in snapshot.workloads:
        changes += rollouts(snapshot, workload) + scalings(snapshot, workload)
        for name in config_maps(workload):
            users[name].add(workload.service)
    for name, obj in snapshot.all("ConfigMap").items():
        if users[name]:
            changes += _edit(snapshot, "ConfigMap", obj, users[name], Fault.BAD_CONFIG_CHANGE)
    for name, obj in snapshot.all("Service").items():
        changes += _edit(snapshot, "Service", obj, {snapshot.called(name)}, None)
    for obj in snapshot.all("NetworkPolicy").values():
        services = {workload.service for workload in governed(snapshot, obj)}
        changes += _edit(snapshot, "NetworkPolicy", obj, services, None)
    return sorted(changes, key=lambda change: change.time)


def _edit(snapshot: Snapshot, kind: str, obj: Json, services: set[str], fault: Fault | None) -> list[Change]:
    born, time = created(obj), edited(obj) or created(obj)
    fresh = born is not None and time is not None and time - born < SAME_WRITE
    if time is None or (fresh and kind != "NetworkPolicy"):
        return []
    step = mend(obj, "Revert the change", snapshot.kubectl("edit", kind.lower(), name_of(obj)))
    statement = f"{kind} {name_of(obj)} was {'created' if fresh else 'edited'}"
    return [Change(time, frozenset(services), statement, fault, (step,))]


def _harm_of(changed: list[str]) -> Fault:
    """A rollout that does nothing but lower one limit, and perhaps its request, can do harm in only one way."""
    for resource, fault in (("cpu", Fault.CPU_THROTTLED), ("memory", Fault.OUT_OF_MEMORY)):
        limits = [what.split()[2::2] for what in changed if what.startswith(f"{resource} limit ")]
        lowered = any(0 < quantity(now) < (quantity(was) or math.inf) for was, now in limits)
        if lowered and all(what.startswith(f"{resource} ") for what in changed):
            return fault
    return Fault.BAD_ROLLOUT


def _number(revision: Json) -> int:
    number = str(revision.get("revision") or dig(revision, "metadata", "annotations", _REVISION))
    return int(number) if number.isdecimal() else 0


def _keys(noun: str, old: Json, new: Json, *, but: tuple[str, ...] = ()) -> Iterator[str]:
    for key in {*old, *new} - {*but}:
        verb = "added" if key not in old else "removed" if key not in new else "changed"
        if verb != "changed" or old[key] != new[key]:
            yield f"{noun} {key} {verb}".strip()
