"""What was done to the cluster, by what, and how to undo it.

Everything comes from the objects' own records: revisions, Events, and the times that the API server keeps for
each writer. The values of variables, ConfigMaps and Secrets are never read.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

from inquest.evidence.tables import iso
from inquest.faults import Fault
from inquest.kube.findings import Change, ChangeKind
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
    when,
)
from inquest.kube.revisions import differences, mounted, revisions, template_of, used
from inquest.kube.snapshot import REVISION, Snapshot, Workload, revision_number
from inquest.kube.steps import fix, patch, revert

SAME_WRITE = 2.0
"""Seconds within which an object's last write is taken for its creation; timestamps are whole seconds."""
_RESTART = re.compile(r"(?i)annotation \S*(restart|checksum|hash|reload)|env STAKATER_")
"""What kubectl, Helm charts and Reloader change in a template only to replace its pods."""
_SCALED = re.compile(r"Scaled (up|down) replica set (\S+) (?:from (\d+) )?to (\d+)(?: from (\d+))?")


def read_changes(snapshot: Snapshot) -> list[Change]:
    """Every change that the objects still tell of, oldest first."""
    changes: list[Change] = []
    users: dict[str, set[str]] = {}
    for workload in snapshot.workloads:
        rolled = rollouts(snapshot, workload)
        changes += [*rolled, *scalings(snapshot, workload), *_job_starts(snapshot, workload)]
        for name in used(workload, "configMap"):
            # A mounted file changes under the running pods. A variable changes only with the restart.
            told = any(f"ConfigMap {name} edited" in change.difference for change in rolled)
            if not told or name in mounted(workload, "configMap"):
                users.setdefault(name, set()).add(workload.service)
    for name in users.keys() & snapshot.all("ConfigMap").keys():
        changes += _edit(snapshot, snapshot.all("ConfigMap")[name], users[name], Fault.BAD_CONFIG_CHANGE)
    for name, obj in snapshot.all("Service").items():
        changes += _edit(snapshot, obj, {snapshot.called(name)})
    for obj in snapshot.all("NetworkPolicy").values():
        changes += _edit(snapshot, obj, {workload.service for workload in governed(snapshot, obj)})
    return sorted(changes, key=lambda change: (change.time, change.statement))


def rollouts(snapshot: Snapshot, workload: Workload) -> list[Change]:
    found = []
    for old, new in pairwise(revisions(workload)):
        time = created(new)
        if dig(new, "metadata", "annotations", f"{REVISION}-history") or (time or 0) < (created(old) or 0):
            # A return to an earlier template reuses its ReplicaSet, whose creation then says nothing.
            born = [created(pod.obj) or 0 for pod in workload.pods if pod.name.startswith(f"{name_of(new)}-")]
            time = min(born, default=edited(new))
        if not time:
            continue
        changed = tuple(sorted(differences(template_of(old), template_of(new))))
        by = writer(workload.obj, time, "template")
        if changed and all(map(_RESTART.match, changed)):
            found.append(_restart(snapshot, workload, created(old) or 0, time, by))
            continue
        # New pods also read what was edited since the old ones started, and a rollback does not undo that.
        edits = _edited_between(snapshot, workload, created(old) or 0, time)
        edits = [obj for obj in edits if name_of(obj) not in mounted(workload, "configMap")]
        changed += tuple(f"ConfigMap {name_of(obj)} edited" for obj in edits)
        what = listed(changed, most=5) or "no visible difference"
        statement = f"{workload} rolled out revision {revision_number(new)}: {what}"
        services = frozenset({workload.service})
        steps = (revert(snapshot, workload), *(_revert_edit(snapshot, workload, obj) for obj in edits[-1:]))
        found.append(Change(time, services, statement, _harm_of(changed), steps, ChangeKind.ROLLOUT, changed, by))
    return found


def scalings(snapshot: Snapshot, workload: Workload) -> list[Change]:
    """Changes of the replica count. A rollout scales ReplicaSets too, but never the newest one down."""
    newest = revisions(workload)[-1:]
    found = []
    for event in snapshot.events(workload.kind, workload.obj):
        scaled = _SCALED.match(event.message)
        if not (scaled and event.last and newest and scaled[2] == name_of(newest[0])):
            continue
        others = [created(newest[0]) or 0, *(change.time for change in rollouts(snapshot, workload))]
        if scaled[1] == "down" or event.last - max(others) > 60:
            found.append(_scaling(snapshot, workload, event.last, f"{scaled[1]} ", scaled[3] or scaled[5], scaled[4]))
    writes = [w for w in each(workload.obj, "metadata", "managedFields") if w.get("subresource") == "scale"]
    if not found and (time := edited({"metadata": {"managedFields": writes}})):
        found.append(_scaling(snapshot, workload, time, "", None, str(workload.desired)))
    return found


def config_edits(snapshot: Snapshot, workload: Workload) -> list[Change]:
    """The last edit of each ConfigMap that the workload uses."""
    found = (snapshot.all("ConfigMap").get(name) for name in sorted(used(workload, "configMap")))
    edits = [c for obj in found if obj for c in _edit(snapshot, obj, {workload.service}, Fault.BAD_CONFIG_CHANGE)]
    return sorted(edits, key=lambda change: change.time)


def governed(snapshot: Snapshot, policy: Json) -> list[Workload]:
    """The workloads that a NetworkPolicy applies to."""
    selector = part(policy, "spec", "podSelector")
    return [w for w in snapshot.bearing(part(selector, "matchLabels")) if selects(selector, labels_of(w.template))]


def writer(obj: Json, time: float, field: str = "") -> str | None:
    """The client that wrote a field of the spec at that time. The API server keeps only each client's last write."""
    writes = [
        (abs((when(write, "time") or time) - time), str(write["manager"]))
        for write in each(obj, "metadata", "managedFields")
        if write.get("manager") and write.get("subresource") != "status"
        if not field or not write.get("fieldsV1") or f"f:{field}" in part(write, "fieldsV1", "f:spec")
    ]
    return min((write for write in writes if write[0] <= 30 * SAME_WRITE), default=(0, None))[1]


def _restart(snapshot: Snapshot, workload: Workload, previous: float, time: float, by: str | None) -> Change:
    """A rollback cannot undo a restart: what is new is what the pods read as they started."""
    services, again = frozenset({workload.service}), snapshot.kubectl("rollout", "restart", workload.ref)
    if edits := _edited_between(snapshot, workload, previous, time):
        last = edits[-1]
        at = edited(last) or time
        statement = f"ConfigMap {name_of(last)} was edited at {iso(at)[11:19]} UTC, and {workload} restarted with it"
        difference = tuple(f"ConfigMap {name_of(obj)} edited" for obj in edits)
        steps = (_revert_edit(snapshot, workload, last),)
        fault, by = Fault.BAD_CONFIG_CHANGE, writer(last, at)
        return Change(time, services, statement, fault, steps, ChangeKind.CONFIG, difference, by)
    statement = f"{workload} was restarted with the same template"
    if secrets := used(workload, "secret"):
        statement += f", and read Secret {listed(secrets)} again"
        correct = snapshot.kubectl("edit", "secret", *sorted(secrets))
        steps = (f"If Secret {listed(secrets)} was changed, correct it and restart: {correct} && {again}",)
        return Change(time, services, statement, Fault.BAD_CONFIG_CHANGE, steps, ChangeKind.CONFIG, by=by)
    return Change(time, services, statement, Fault.BAD_ROLLOUT, by=by)


def _edited_between(snapshot: Snapshot, workload: Workload, start: float, end: float) -> list[Json]:
    """The workload's ConfigMaps that were last edited in this time, in the order of their edits."""
    maps = filter(None, map(snapshot.all("ConfigMap").get, sorted(used(workload, "configMap"))))
    edits = [obj for obj in maps if start + SAME_WRITE <= (edited(obj) or 0) <= end + SAME_WRITE]
    return sorted(edits, key=lambda obj: edited(obj) or 0)


def _revert_edit(snapshot: Snapshot, workload: Workload, config: Json) -> str:
    commands = ("edit", "configmap", name_of(config)), ("rollout", "restart", workload.ref)
    return fix(config, "Revert the edit and restart", " && ".join(snapshot.kubectl(*each) for each in commands))


def _scaling(snapshot: Snapshot, workload: Workload, time: float, way: str, old: str | None, new: str) -> Change:
    by, steps = writer(workload.obj, time, "replicas"), []
    scalers = snapshot.all("HorizontalPodAutoscaler")
    scaler = next((n for n in scalers if dig(scalers[n], "spec", "scaleTargetRef", "name") == workload.name), None)
    if scaler and by in (None, "kube-controller-manager") and new != "0":
        by = f"HorizontalPodAutoscaler {scaler}"
        steps.append(fix(scalers[scaler], "Change the autoscaler's bounds", snapshot.kubectl("edit", "hpa", scaler)))
    elif old or new == "0":
        command = snapshot.kubectl("scale", workload.ref, f"--replicas={old or 1}")
        steps.append(fix(workload.obj, "Scale it back", command))
    return Change(
        time,
        frozenset({workload.service}),
        f"{workload} was scaled {way}{f'from {old} ' if old else ''}to {new}",
        Fault.SCALED_TO_ZERO if new == "0" else None,
        tuple(steps),
        ChangeKind.SCALE,
        (f"replicas {f'{old} ' if old else ''}became {new}",),
        by,
    )


def _job_starts(snapshot: Snapshot, workload: Workload) -> Iterator[Change]:
    suspend = {"spec": {"suspend": True}}
    for job in workload.jobs:
        if not (time := when(job, "status", "startTime")):
            continue
        steps = [patch(snapshot, job, "Stop the Job", suspend)] if dig(job, "status", "active") else []
        if workload.kind == "CronJob" and workload.obj:
            steps.append(patch(snapshot, workload.obj, "Keep it from running again", suspend))
        by = writer(job, created(job) or time) if workload.kind == "Job" else str(workload)
        services = frozenset({workload.service})
        yield Change(time, services, f"Job {name_of(job)} started", None, tuple(steps), ChangeKind.JOB, by=by)


def _edit(snapshot: Snapshot, obj: Json, services: set[str], fault: Fault | None = None) -> list[Change]:
    kind, born, time = obj["kind"], created(obj), edited(obj) or created(obj)
    fresh = born is not None and time is not None and time - born < SAME_WRITE
    if time is None or (fresh and kind != "NetworkPolicy"):
        return []
    verb = "created" if fresh else "edited"
    step = fix(obj, "Revert the change", snapshot.kubectl("delete" if fresh else "edit", kind.lower(), name_of(obj)))
    statement, difference = f"{kind} {name_of(obj)} was {verb}", (f"{kind} {name_of(obj)} {verb}",)
    by = writer(obj, time)
    return [Change(time, frozenset(services), statement, fault, (step,), ChangeKind.CONFIG, difference, by)]


def _harm_of(changed: tuple[str, ...]) -> Fault:
    """A rollout that does nothing but lower one limit, and perhaps its request, can do harm in only one way."""
    for resource, fault in (("cpu", Fault.CPU_THROTTLED), ("memory", Fault.OUT_OF_MEMORY)):
        limits = [what.split()[2::2] for what in changed if what.startswith(f"{resource} limit ")]
        lowered = any(0 < quantity(now) < (quantity(was) or math.inf) for was, now in limits)
        if lowered and all(what.startswith(f"{resource} ") for what in changed):
            return fault
    return Fault.BAD_ROLLOUT
