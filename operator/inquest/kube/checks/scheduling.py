"""Pods that the scheduler turned down. Its message counts nodes by reason; the nodes say which reason matters."""

import re
from collections import Counter

from inquest.faults import Fault
from inquest.kube.checks.nodes import is_control_plane, node_problem
from inquest.kube.context import RECENT, Context, Problem
from inquest.kube.objects import (
    Json,
    condition,
    dig,
    each,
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
from inquest.kube.revisions import revisions
from inquest.kube.snapshot import Pod
from inquest.kube.steps import edit
from inquest.resource.hypothesis import Kind

AUTOSCALER_GRACE = 300.0
"""A cluster autoscaler that has asked for a node usually has it within five minutes."""
_VOLUME_ZONE = re.compile("PersistentVolume's node affinity|volume node affinity")
_CORDON = "node.kubernetes.io/unschedulable"
# Filters that run after cordons, taints and node affinity, so nodes that fail them passed those.
_LATE = {
    r"Insufficient cpu": Fault.INSUFFICIENT_CPU,
    r"Insufficient memory": Fault.INSUFFICIENT_MEMORY,
    r"pods? (anti-)?affinity|topology spread": Fault.POD_AFFINITY_CONFLICT,
    r"Insufficient|Too many pods|free ports|volume": Fault.UNSCHEDULABLE,
}
_EARLY = {
    r"node affinity/selector": Fault.NODE_SELECTOR_MISMATCH,
    r"taint": Fault.UNTOLERATED_TAINT,
    r"were unschedulable": Fault.NODE_CORDONED,
}


def verdict(context: Context, pod: Pod) -> str | None:
    """The scheduler's last word on the pod, or None if it has said nothing."""
    scheduled = condition(pod.obj, "PodScheduled")
    said = scheduled.get("message") or next((e.message for e in context.warnings(pod, "FailedScheduling")), None)
    return re.split(" preemption:| no new claims to deallocate", said)[0] if said else "" if scheduled else None


def unschedulable(context: Context, pod: Pod) -> Problem | None:
    if pod.node or each(pod.spec, "schedulingGates") or (message := verdict(context, pod)) is None:
        return None
    nodes = list(context.all("Node").values()) if context.snapshot.complete("Node") else []
    wanted = [node for node in nodes if _selected(pod, node) and _affine(pod, node)]
    pins = _volume_affinities(context, pod)
    for node in (node for node in wanted if all(_meets(terms, node) for terms in pins.values())):
        broken = node_problem(context, node) if "taint" in message and _room(pod, node) else None
        if broken and (pod.born or 0) - (broken.since or 0) < RECENT:
            return broken
    steps: tuple[str, ...] = (edit(context.snapshot, pod.workload, "Add a node that fits, or ask for less"),)
    if (fault := _commonest(message, _LATE)) and not (fault is Fault.UNSCHEDULABLE and _VOLUME_ZONE.search(message)):
        why = _no_room(pod, fault, wanted, message)
    elif pinned := _pinned_volume(pins, message):
        fault, why, steps = (
            Fault.UNSCHEDULABLE,
            pinned,
            ("Add a node where the volume is, or restore its data to a new one.",),
        )
    elif nodes and (found := _no_node(context, pod, nodes)):
        fault, why, steps = found
    else:
        fault = next((fault for reason, fault in _EARLY.items() if re.search(reason, message)), Fault.UNSCHEDULABLE)
        if fault is Fault.NODE_SELECTOR_MISMATCH and not pod.spec.get("nodeSelector"):
            fault = Fault.NODE_AFFINITY_MISMATCH
        why = quote(message).rstrip(".") or "the scheduler gives no reason"
    events = context.snapshot.events("Pod", pod.obj)
    growing = any(
        e.reason in ("TriggeredScaleUp", "Nominated") and context.now - e.last < AUTOSCALER_GRACE for e in events
    )
    statement = f"{pod.workload} cannot be scheduled: {why}"
    if fault in _LATE.values() and (preemption := _preemption(context, pod)):
        fault, statement = (
            Fault.PREEMPTED,
            f"{pod.workload} was preempted {preemption}, and cannot be scheduled again: {why}",
        )
        steps = (edit(context.snapshot, pod.workload, "Add a node, or give it a higher priorityClassName"),)
    usable = [name_of(node) for node in wanted if not _reserved(pod, node)]
    shared = (Kind.NODE, usable[0]) if len(usable) == 1 and fault in _EARLY.values() else None
    evidence = (quote(message),) if message else ()
    return Problem(fault, statement, evidence, steps, since=pod.born, settling=growing, shared=shared)


def _volume_affinities(context: Context, pod: Pod) -> dict[str, list[Json]]:
    """The pod's volumes that only some nodes can use, each with its node selector terms."""
    claims = (dig(volume, "persistentVolumeClaim", "claimName") for volume in each(pod.spec, "volumes"))
    names = (dig(context.all("PersistentVolumeClaim").get(claim), "spec", "volumeName") for claim in claims)
    volumes, required = context.all("PersistentVolume"), ("spec", "nodeAffinity", "required", "nodeSelectorTerms")
    return {name: terms for name in names if (terms := each(volumes.get(name), *required))}


def _pinned_volume(pins: dict[str, list[Json]], message: str) -> str | None:
    if not _VOLUME_ZONE.search(message):
        return None
    for name, terms in pins.items():
        return f"its volume {name} can be used only on nodes with {' or '.join(map(spell, terms))}, and none is free"
    return quote(message).rstrip(".")


def _preemption(context: Context, pod: Pod) -> str | None:
    """What took the place of the pod's predecessor. A pod of another namespace is not named."""
    born, priority = pod.born or 0, pod.spec.get("priority") or 0
    events = [e for service, e in context.snapshot.events_of_pods("Preempted") if service == pod.workload.service]
    messages = [event.message for event in events if abs(event.last - born) < RECENT]
    for other in context.snapshot.pods.values():
        named = any(str(dig(other.obj, "metadata", "uid")) in message for message in messages)
        # Events expire. A pod of higher priority that waited and was placed as this one was made tells the same.
        placed = when(condition(other.obj, "PodScheduled"), "lastTransitionTime") or 0
        displaced = other.node and (other.born or 0) <= born < placed < born + 60 and len(revisions(pod.workload)) < 2
        if (other.spec.get("priority") or 0) > priority and (named or displaced):
            return f"by {other.workload}, whose priority is {other.spec['priority']} against its own {priority}"
    return "by a pod of higher priority" if messages else None


def _commonest(message: str, reasons: dict[str, Fault]) -> Fault | None:
    counts: Counter[Fault] = Counter()
    for count, reason in re.findall(r"[:,] (\d+) ([^,]+)", message):
        if fault := next((fault for pattern, fault in reasons.items() if re.search(pattern, reason)), None):
            counts[fault] += int(count)
    return max(counts, key=counts.__getitem__, default=None)


def _no_room(pod: Pod, fault: Fault, nodes: list[Json], message: str) -> str:
    if resource := {Fault.INSUFFICIENT_CPU: "cpu", Fault.INSUFFICIENT_MEMORY: "memory"}.get(fault):
        asked = [dig(container, "resources", "requests", resource) for container in each(pod.spec, "containers")]
        most = max((dig(node, "status", "allocatable", resource) for node in nodes), key=quantity, default=None)
        beyond = most and _requested(pod, resource) > quantity(most)
        lack = f"the largest node has {most}" if beyond else "no node has that much left"
        return f"it requests {resource} {' + '.join(map(str, filter(None, asked)))}, and {lack}"
    rules = [
        f"{kind} on {spell(part(term, 'labelSelector'))} by {term.get('topologyKey')}"
        for kind in ("podAntiAffinity", "podAffinity")
        for term in each(pod.spec, "affinity", kind, "requiredDuringSchedulingIgnoredDuringExecution")
    ]
    if fault is Fault.POD_AFFINITY_CONFLICT and rules:
        return f"its required {listed(rules)} leaves no node"
    return quote(message).rstrip(".")


def _no_node(context: Context, pod: Pod, nodes: list[Json]) -> tuple[Fault, str, tuple[str, ...]] | None:
    move = edit(context.snapshot, pod.workload, "Change where the pods may run")
    workers = [node for node in nodes if not _reserved(pod, node)] or nodes
    if not any(_selected(pod, node) and _affine(pod, node) for node in workers) and not _terms(pod):
        workers = [node for node in nodes if _selected(pod, node)] or workers  # It asks for the control plane.
    if not (wanted := [node for node in workers if _selected(pod, node) and _affine(pod, node)]):
        steps = (move, f"See the nodes' labels: {kubectl('get', 'nodes', '--show-labels')}")
        if not any(_selected(pod, node) for node in workers):
            selector = spell({"matchLabels": pod.spec.get("nodeSelector")})
            return Fault.NODE_SELECTOR_MISMATCH, f"no node matches its nodeSelector {selector}", steps
        terms = " or ".join(spell(term) or "matchFields" for term in _terms(pod))
        return Fault.NODE_AFFINITY_MISMATCH, f"no node meets its required node affinity {terms}", steps
    cordoned = [name_of(node) for node in wanted if dig(node, "spec", "unschedulable")]
    tainted = {name_of(n): taints[0] for n in wanted if name_of(n) not in cordoned and (taints := _barring(pod, n))}
    if len(tainted) + len(cordoned) < len(wanted):
        return None
    if len(tainted) > len(cordoned):
        spelled = listed(f"{t.get('key')}={t.get('value') or ''}:{t.get('effect')}" for t in tainted.values())
        return Fault.UNTOLERATED_TAINT, f"it does not tolerate the taint {spelled} on {listed(tainted)}", (move,)
    step = f"If the maintenance is over: {kubectl('uncordon', *cordoned[:4])}"
    return Fault.NODE_CORDONED, f"the nodes that it could use are cordoned ({listed(cordoned)})", (step,)


def _reserved(pod: Pod, node: Json) -> bool:
    """Whether the node is the control plane's, which is closed to ordinary pods by design."""
    return is_control_plane(node) and bool(dig(node, "spec", "unschedulable") or _barring(pod, node))


def _terms(pod: Pod) -> list[Json]:
    required = part(pod.spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return each(required, "nodeSelectorTerms")


def _selected(pod: Pod, node: Json) -> bool:
    return part(pod.spec, "nodeSelector").items() <= labels_of(node).items()


def _affine(pod: Pod, node: Json) -> bool:
    return not _terms(pod) or _meets(_terms(pod), node)


def _meets(terms: list[Json], node: Json) -> bool:
    fields = {"metadata.name": name_of(node)}
    return any(
        selects(term, labels_of(node)) and selects({"matchExpressions": term.get("matchFields")}, fields)
        for term in terms
    )


def _requested(pod: Pod, resource: str) -> float:
    return sum(
        quantity(dig(container, "resources", "requests", resource)) for container in each(pod.spec, "containers")
    )


def _room(pod: Pod, node: Json) -> bool:
    allocatable = part(node, "status", "allocatable")
    wanted = {name for c in each(pod.spec, "containers") for name in part(c, "resources", "requests")}
    return all(_requested(pod, resource) <= quantity(allocatable.get(resource)) for resource in wanted)


def _barring(pod: Pod, node: Json) -> list[Json]:
    """The node's taints that keep the pod off, but for that of a cordon."""
    return [
        taint
        for taint in each(node, "spec", "taints")
        if taint.get("effect") != "PreferNoSchedule"
        and taint.get("key") != _CORDON
        and not any(_tolerates(toleration, taint) for toleration in each(pod.spec, "tolerations"))
    ]


def _tolerates(toleration: Json, taint: Json) -> bool:
    same_value = (toleration.get("value") or "") == (taint.get("value") or "")
    return all(toleration.get(field) in (None, "", taint.get(field)) for field in ("key", "effect")) and (
        toleration.get("operator") == "Exists" or same_value
    )
