"""Nodes that fail their pods. Only the conditions that Kubernetes defines are read; others may mean anything."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, HARM, MIN_LINES, ODDITY, OUTAGE, RECENT, SHARED, Context, Problem, cite
from inquest.kube.findings import ClientError, Complaint, Finding
from inquest.kube.objects import (
    Json,
    condition,
    dig,
    earliest,
    kubectl,
    labels_of,
    listed,
    name_of,
    quote,
    when,
)
from inquest.kube.pods import harm
from inquest.kube.snapshot import Pod
from inquest.kube.steps import edit
from inquest.resource.hypothesis import Kind

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_REMEDIES = {
    Fault.KUBELET_DOWN: "Restart the kubelet on {}, or replace the machine if it does not answer.",
    Fault.CONTAINER_RUNTIME_DOWN: "Restart the container runtime on {}.",
    Fault.NODE_NOT_READY: "Repair what the condition names on {}, or replace the machine.",
    Fault.NODE_PRESSURE: "Free what {} is short of, or move its largest pods.",
}
# The words of a question, the reasons of the Events that answer it, and the fault.
_PAST = (
    ("Flap|NotReady|Unreachable|not ready", "NodeNotReady|Rebooted", Fault.NODE_NOT_READY),
    (
        "Evict|Pressure",
        "EvictionThresholdMet|NodeHas(Disk|Insufficient)|FreeDiskSpaceFailed|SystemOOM",
        Fault.NODE_PRESSURE,
    ),
)
_RUNTIME = re.compile(r"(?i)container runtime (is down|status check)|PLEG is not healthy|containerd|cri-?o|docker")


def is_control_plane(node: Json) -> bool:
    labels = labels_of(node)
    roles = {labels.get("kubernetes.io/role"), *(key.removeprefix("node-role.kubernetes.io/") for key in labels)}
    return bool(roles & {"control-plane", "master"})


def node_problem(context: Context, node: Json) -> Problem | None:
    name, found = name_of(node), condition(node, "Ready")
    if found.get("status") == "Unknown":
        fault, what = Fault.KUBELET_DOWN, "has stopped reporting: its kubelet is down or cut off"
    elif found.get("status") == "False" and _RUNTIME.search(found.get("message") or ""):
        fault, what = Fault.CONTAINER_RUNTIME_DOWN, "is not ready: its container runtime is down"
    elif found.get("status") == "False" or (found := condition(node, "NetworkUnavailable")).get("status") == "True":
        fault, what = Fault.NODE_NOT_READY, f"is not ready: {quote(found.get('message') or str(found.get('type')))}"
    elif found := next((c for kind in _PRESSURES if (c := condition(node, kind)).get("status") == "True"), {}):
        fault, what = Fault.NODE_PRESSURE, f"is under {found['type']}"
    else:
        return None
    return Problem(
        fault,
        f"Node {name} {what}",
        (quote(f"Condition {found.get('type')} is {found.get('status')}: {found.get('message') or ''}"),),
        (_REMEDIES[fault].format(name), f"Keep new pods off it: {kubectl('cordon', name)}"),
        since=when(found, "lastTransitionTime"),
        culprit=(Kind.NODE, name),
        query=kubectl("describe", "node", name),
    )


def on_a_broken_node(context: Context, pod: Pod) -> Problem | None:
    problem = node_problem(context, context.all("Node").get(pod.node or "", {}))
    return problem if problem and problem.fault is not Fault.NODE_PRESSURE else None


def broken_nodes(context: Context) -> Iterator[Finding]:
    """A dead node's pods keep the status that they last had, and are later marked for deletion."""
    hosted = defaultdict(list)
    for pod in context.snapshot.pods.values():
        if pod.phase not in ("Succeeded", "Failed"):
            hosted[pod.node].append(pod)
    for name, node in context.all("Node").items():
        asked = context.question.subject == name
        if not (problem := node_problem(context, node)):
            yield from _past_trouble(context, node) if asked else ()
            continue
        pods = hosted[name] if problem.fault is not Fault.NODE_PRESSURE else []
        pods = [pod for pod in pods if pod.workload.kind != "DaemonSet"]
        for workload in dict.fromkeys(pod.workload for pod in pods):
            here = [pod for pod in workload.pods if pod.node == name and pod.active]
            if here or workload.ready < (workload.desired or 0):
                yield harm(context, workload, problem, problem.since, "", here)
        yield node_finding(name, problem, frozenset(), OUTAGE if asked else 2 * ODDITY)


def _past_trouble(context: Context, node: Json) -> Iterator[Finding]:
    """What the Events say of a node that is well just now."""
    name = name_of(node)
    for words, reasons, fault in _PAST:
        events = [
            e for e in context.snapshot.events("Node", node) if re.match(reasons, e.reason) and context.recent(e.last)
        ]
        if events:
            times = sum(event.count for event in events)
            statement = (
                f"Node {name} is well now, and reported {times} time{'s' * (times > 1)}: {quote(events[-1].message)}"
            )
            steps, query = (f"Keep new pods off it: {kubectl('cordon', name)}",), kubectl("describe", "node", name)
            problem = Problem(fault, statement, steps=steps, since=min(event.first for event in events), query=query)
            yield node_finding(name, problem, frozenset(), HARM if context.question.mentions(words) else DOUBTFUL)


def evictions(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        evicted = [pod for pod in workload.pods if dig(pod.obj, "status", "reason") == "Evicted"]
        times = {pod: when(condition(pod.obj, "Ready"), "lastTransitionTime") or pod.born for pod in evicted}
        evicted.sort(key=lambda pod: times[pod] or 0)
        if not evicted or not (context.recent(times[evicted[-1]]) or workload.ready < (workload.desired or 1)):
            continue
        pod, since = evicted[-1], times[evicted[-1]] or 0
        for earlier in reversed(evicted):
            since = times[earlier] or since if since - (times[earlier] or 0) < RECENT else since
        count = sum((times[other] or 0) >= since for other in evicted)
        message = quote(dig(pod.obj, "status", "message") or "")
        step = edit(context.snapshot, workload, "Raise the limit or request that the message names, or use less")
        own = Problem(Fault.EVICTED, f"{workload} had {count} pod{'s' * (count > 1)} evicted: {message}", steps=(step,))
        problem = node_problem(context, context.all("Node").get(pod.node or "", {})) or own
        asked = context.question.about(workload.service, "evict|replac|restart|kill|disappear|dies")
        replaced = workload.ready >= (workload.desired or 1) and count < MIN_LINES and not asked
        problem = replace(
            problem, evidence=(f"Pod {pod.name} was evicted: {message}",), cap=DOUBTFUL if replaced else 1
        )
        yield harm(context, workload, problem, since, context.kubectl("describe", "pod", pod.name))


def services_unreachable_from_one_node(context: Context) -> Iterator[Finding]:
    """Pods reach Services, the cluster's DNS among them, through rules that kube-proxy keeps on their own node."""
    snapshot = context.snapshot
    if len({pod.node for pod in snapshot.pods.values()} - {None}) < 2:
        return
    stuck: dict[str | None, list[Complaint]] = defaultdict(list)
    for complaint in context.complaints:
        nodes = {pod.node for w in snapshot.named.get(complaint.caller, ()) for pod in w.pods if pod.active}
        if nodes and complaint.count >= MIN_LINES and _never_connected(complaint) and _sound(context, complaint.target):
            stuck[nodes.pop() if len(nodes) == 1 else None].append(complaint)
    if len(stuck) != 1 or not (node := next(iter(stuck))):
        return
    callers, targets = {c.caller for c in stuck[node]}, {c.target for c in stuck[node]}
    statement = f"only callers on Node {node} ({listed(callers)}) cannot reach {listed(targets)}, whose pods are ready"
    since = earliest(time for complaint in stuck[node] for time in complaint.times[:1])
    problem = Problem(Fault.KUBE_PROXY_DOWN, statement, cite(stuck[node]), since=since)
    # It is never more than an inference: the callers may have problems of their own, and so may a single callee.
    yield node_finding(node, problem, frozenset(callers), DOUBTFUL - 0.05 if len(targets) > 1 else ODDITY)


def node_finding(node: str, problem: Problem, victims: frozenset[str], weight: float) -> Finding:
    query = problem.query or kubectl("-n", "kube-system", "get", "pods", "--field-selector", f"spec.nodeName={node}")
    return Finding(
        Kind.NODE,
        node,
        problem.fault,
        problem.statement,
        query,
        victims,
        weight,
        problem.since,
        outage=weight >= SHARED,
        evidence=problem.evidence,
        next_steps=problem.steps,
    )


def _never_connected(complaint: Complaint) -> bool:
    connecting = re.search(r"(?i)dial|connect", complaint.example)
    return (complaint.error in (ClientError.LOOKUP, ClientError.REFUSED) and not complaint.no_such_host) or (
        complaint.error is ClientError.TIMED_OUT and bool(connecting)
    )


def _sound(context: Context, target: str) -> bool:
    """Whether the target has ready endpoints, or is a private address that no Service here has any more."""
    if target in context.snapshot.named:
        slices = context.snapshot.slices.get(target, ())
        return any(dig(e, "conditions", "ready") is not False for s in slices for e in s.get("endpoints") or ())
    known = (dig(service, "spec", "clusterIP") or "" for service in context.all("Service").values())
    return any(ip.split(".")[:2] == target.split(".")[:2] for ip in known if "." in ip)
