"""Claims that do not bind, and volumes that do not mount."""

import re
from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.checks.admission import quota_fault, quota_problem, usage
from inquest.kube.context import HARM, MIN_LINES, ODDITY, RECENT, Context, Problem
from inquest.kube.findings import Finding
from inquest.kube.objects import (
    Json,
    created,
    dig,
    each,
    earliest,
    edited,
    kubectl,
    labels_of,
    listed,
    name_of,
    part,
    quantity,
    quote,
    selects,
    spell,
    when,
)
from inquest.kube.pods import finding_about
from inquest.kube.snapshot import Pod

PROVISIONING = 120.0
"""Seconds that a cloud may take to create or attach a disk."""
NEARLY_FULL = 0.8
"""The share of a storage quota past which one more claim may well not fit."""
_BAD_PHASES = ("Failed", "Pending")
_WRITES = {
    Fault.DISK_FULL: r"no space left on device",
    Fault.PERMISSION_DENIED: r"read-only file system|\b(?:open|mkdir|chown|file)\w* .{0,200}: permission denied",
}


def claim_unbound(context: Context, pod: Pod) -> Problem | None:
    if pod.node:
        return None
    for name in filter(None, (dig(v, "persistentVolumeClaim", "claimName") for v in each(pod.spec, "volumes"))):
        claim = context.all("PersistentVolumeClaim").get(name)
        if claim is None and context.snapshot.complete("PersistentVolumeClaim"):
            return _missing(context, pod, name)
        if claim and dig(claim, "status", "phase") != "Bound" and (why := _why_unbound(context, pod, claim)):
            fault, reason = why
            return Problem(
                fault,
                f"{pod.workload} waits for claim {name}, {reason}",
                steps=(
                    f"Provide a volume that fits claim {name}, or create the claim again so that it fits one.",
                    f"Compare the claim with the volumes: {kubectl('get', 'pv,storageclass', '-o', 'wide')}",
                ),
                since=pod.born,
                settling=fault is Fault.CLAIM_UNBOUND and context.now - (created(claim) or 0) < PROVISIONING,
                query=context.kubectl("describe", "pvc", name),
            )
    return None


def mount_fails(context: Context, pod: Pod) -> Problem | None:
    events = context.warnings(pod, "FailedMount", "FailedAttachVolume", "FailedMapVolume")
    started = any(dig(s, "state", "waiting") is None or s.get("restartCount") for s in pod.statuses)
    if started or pod.phase != "Pending" or not events:
        return None
    event = next((e for e in events if "timed out waiting" not in e.message), events[0])
    fault = Fault.PERMISSION_DENIED if "permission denied" in event.message.lower() else Fault.VOLUME_MOUNT_FAILURE
    statement = f"{pod.workload} cannot mount a volume: {quote(event.message)}"
    return Problem(fault, statement, settling=context.now - (pod.born or 0) < PROVISIONING)


def cannot_write(context: Context) -> Iterator[Finding]:
    """A process that lives on while its writes fail."""
    found = context.grep("|".join(_WRITES.values()))
    for fault, pattern in _WRITES.items():
        for name, lines in context.still_logged(found, pattern).items():
            if len(lines) >= MIN_LINES and name in context.snapshot.named:
                query = context.kubectl("logs", context.snapshot.named[name][0].ref, "--tail=50")
                statement, since = f"{name} cannot write: {quote(lines[-1].text)}", earliest(x.time for x in lines)
                remedy = (
                    "Free space on its volume, or enlarge it."
                    if fault is Fault.DISK_FULL
                    else "Give it a writable volume at that path."
                )
                weight = HARM if context.matters(name) else 2 * ODDITY
                yield finding_about(name, fault, statement, query, weight, since, [remedy])


def failed_volumes(context: Context) -> Iterator[Finding]:
    for name, volume in context.all("PersistentVolume").items():
        if (
            context.question.names("PersistentVolume", name)
            and (phase := dig(volume, "status", "phase")) in _BAD_PHASES
        ):
            statement = (
                f"PersistentVolume {name} is {phase}: {quote(dig(volume, 'status', 'message') or 'no reason given')}"
            )
            query, since = kubectl("describe", "pv", name), when(volume, "status", "lastPhaseTransitionTime")
            steps = ["Repair what the message names in the storage system, or delete the volume by hand."]
            yield finding_about(
                context.question.subject or name, Fault.CLAIM_UNBOUND, statement, query, HARM, since, steps
            )


def _missing(context: Context, pod: Pod, claim: str) -> Problem:
    """A refused claim leaves no trace, so a storage quota is blamed only if it is new or nearly full."""
    statement = f"{pod.workload} needs claim {claim}, which does not exist"
    for name, quota in context.all("ResourceQuota").items():
        new = (pod.born or context.now) - (edited(quota) or created(quota) or 0) < RECENT
        for resource, used, hard in usage(quota):
            limits_claims = quota_fault(resource) is Fault.STORAGE_QUOTA_EXCEEDED and "ephemeral" not in resource
            if limits_claims and (new or quantity(used) >= NEARLY_FULL * quantity(hard)):
                why = f"{statement}; ResourceQuota {name} has {resource} at {used} of {hard} and refuses claims past it"
                return replace(quota_problem(context, name, resource, why), since=pod.born)
    return Problem(Fault.CLAIM_UNBOUND, statement, since=pod.born, query=context.kubectl("get", "pvc"))


def _why_unbound(context: Context, pod: Pod, claim: Json) -> tuple[Fault, str] | None:
    wanted = dig(claim, "spec", "storageClassName") or ""
    storage_class = context.all("StorageClass").get(wanted, {})
    warnings = [e.message for e in context.snapshot.events("PersistentVolumeClaim", claim) if e.warning]
    dynamic = storage_class.get("provisioner", "kubernetes.io/no-provisioner") != "kubernetes.io/no-provisioner"
    waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
    pending = Fault.CLAIM_UNBOUND, f"which is not bound: {quote(warnings[-1])}" if warnings else "which is not bound"
    if dynamic and not dig(claim, "spec", "volumeName"):
        return None if waits and not warnings else pending
    if not context.snapshot.complete("PersistentVolume", "StorageClass"):
        blamed = any(re.search(r"PersistentVolumeClaim", e.message) for e in context.warnings(pod, "FailedScheduling"))
        return pending if warnings or blamed else None
    volumes = [
        v for n, v in context.all("PersistentVolume").items() if dig(claim, "spec", "volumeName") in (None, "", n)
    ]
    if not any((dig(volume, "spec", "storageClassName") or "") == wanted for volume in volumes) and wanted:
        state = "has no volume" if storage_class else "does not exist"
        return Fault.STORAGE_CLASS_MISMATCH, f"whose storage class {wanted} {state}"
    # The volume that comes closest is the one that was meant. A free one comes closer than one that is taken.
    misfits = [_misfits(claim, volume) for volume in volumes]
    closest = min(misfits, key=lambda found: (len(found), Fault.VOLUME_ALREADY_BOUND in found), default=None)
    if closest:
        return next(iter(closest.items()))
    return None if closest is not None and waits else pending


def _misfits(claim: Json, volume: Json) -> dict[Fault, str]:
    asks, has, name = part(claim, "spec"), part(volume, "spec"), name_of(volume)
    found = {}
    if "claimRef" in has and dig(has, "claimRef", "name") != name_of(claim):
        found[Fault.VOLUME_ALREADY_BOUND] = f"but volume {name} belongs to another claim"
    elif dig(volume, "status", "phase") == "Released":
        found[Fault.VOLUME_ALREADY_BOUND] = f"but volume {name} is still reserved for a deleted claim"
    if (asks.get("storageClassName") or "") != (offered := has.get("storageClassName") or ""):
        found[Fault.STORAGE_CLASS_MISMATCH] = f"whose storage class is not that of volume {name} ({offered or 'none'})"
    if not selects(part(asks, "selector"), labels_of(volume)):
        found[Fault.VOLUME_SELECTOR_MISMATCH] = f"whose selector {spell(asks['selector'])} matches no free volume"
    if lacking := set(each(asks, "accessModes")) - set(each(has, "accessModes")):
        found[Fault.ACCESS_MODE_MISMATCH] = f"which asks for {listed(lacking)}, and volume {name} lacks that"
    size, capacity = dig(asks, "resources", "requests", "storage"), dig(has, "capacity", "storage")
    if quantity(size) > quantity(capacity):
        found[Fault.VOLUME_TOO_SMALL] = f"which asks for {size}, and volume {name} holds {capacity}"
    return found
