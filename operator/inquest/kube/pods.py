"""From pods that do not serve to findings about their workloads.

Pods that look alike are explained once, by the first check that can. What the problem weighs depends on whether
the service has other pods that serve.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from inquest.kube.context import HARM, LIKELY, OUTAGE, SHARED, Context, Problem
from inquest.kube.findings import Finding
from inquest.kube.objects import Json, condition, created, dig, each, earliest, when
from inquest.kube.revisions import revisions
from inquest.kube.snapshot import Pod, Workload
from inquest.kube.steps import patch
from inquest.resource.hypothesis import Kind

PodCheck = Callable[[Context, Pod], Problem | None]
_EXCLUSIVE = r"Multi-Attach|ReadWriteOncePod|free ports|anti-?affinity"
FIRST_START = 10.0
"""A problem within this many seconds of a workload's creation was there from the start."""


def pod_findings(context: Context, checks: Sequence[PodCheck]) -> Iterator[Finding]:
    found = list(_explained(context, checks))
    sharing = defaultdict(set)
    for problem, pods in found:
        sharing[problem.fault, problem.shared].add(pods[0].workload.service)
    for problem, pods in found:
        if problem.shared and len(sharing[problem.fault, problem.shared]) > 1:
            problem = replace(problem, culprit=problem.shared)
        since, query = problem.since or unready_since(pods[0]), context.kubectl("describe", "pod", pods[0].name)
        yield harm(context, pods[0].workload, problem, since, query, pods)


def _explained(context: Context, checks: Sequence[PodCheck]) -> Iterator[tuple[Problem, list[Pod]]]:
    for workload in context.snapshot.workloads:
        alike = defaultdict(list)
        for pod in workload.pods:
            if pod.active and (not pod.ready or any(status.get("restartCount") for status in pod.statuses)):
                alike[_looks(context, pod)].append(pod)
        for pods in alike.values():
            pods.sort(key=lambda pod: (pod.born or 0, pod.name))
            if problem := next(filter(None, (check(context, pods[0]) for check in checks)), None):
                yield problem, pods


def harm(
    context: Context, workload: Workload, problem: Problem, since: float | None, query: str, pods: Sequence[Pod] = ()
) -> Finding:
    """The finding for a problem with some of a workload's pods, or with pods that it cannot create."""
    serving = sum(w.ready for w in context.snapshot.named[workload.service]) - sum(pod.ready for pod in pods)
    evidence, steps = list(problem.evidence), list(problem.steps)
    if serving:
        evidence.append(f"{serving} other pod{'s' * (serving > 1)} of {workload.service} still ready")
    statement = problem.statement
    if stale := _stale(context, pods):
        statement, steps = f"{stale[0]}; {statement}", [stale[1]]
    elif deadlock := _deadlock(context, pods, problem):
        statement, steps = f"{statement}; {deadlock[0]}", [deadlock[1]]
    elif not problem.culprit and (change := context.trigger(workload, since)):
        evidence.insert(0, f"It began when {change.statement}")
        steps = [*change.next_steps, *steps]
    kind, name = problem.culprit or (Kind.SERVICE, workload.service)
    born = earliest([created(workload.obj), *(pod.born for pod in pods)])
    from_birth = since is not None and born is not None and since - born <= FIRST_START
    return Finding(
        kind,
        name,
        problem.fault,
        statement,
        problem.query or query,
        victims=frozenset({workload.service}),
        weight=min(problem.cap, (HARM if serving else OUTAGE) + (SHARED - OUTAGE if problem.culprit else 0)),
        since=since,
        outage=not serving and problem.cap >= HARM,
        never_worked=from_birth and not serving and bool(workload.obj) and len(revisions(workload)) < 2,
        settling=problem.settling,
        evidence=tuple(evidence),
        next_steps=tuple(steps),
    )


def finding_about(
    service: str,
    fault: str,
    statement: str,
    query: str,
    weight: float,
    since: float | None,
    steps: Iterable[str] = (),
    evidence: Iterable[str] = (),
) -> Finding:
    """A finding whose culprit is also its victim."""
    return Finding(
        Kind.SERVICE,
        service,
        fault,
        statement,
        query,
        frozenset({service}),
        weight,
        since,
        outage=weight >= LIKELY,
        evidence=tuple(evidence),
        next_steps=tuple(steps),
    )


def _stale(context: Context, pods: Sequence[Pod]) -> tuple[str, str] | None:
    """A StatefulSet waits for a broken pod to become ready before it replaces it, even after a rollback."""
    pod = next((pod for pod in pods if pod.workload.kind == "StatefulSet" and pod.workload.outdated(pod)), None)
    if pod is None or pod.ready or dig(pod.workload.obj, "spec", "updateStrategy", "rollingUpdate", "partition"):
        return None
    why = f"pod {pod.name} still runs an earlier revision, and its StatefulSet replaces no pod that is not ready"
    return why, f"Replace the pod: {context.kubectl('delete', 'pod', pod.name)}"


def _deadlock(context: Context, pods: Sequence[Pod], problem: Problem) -> tuple[str, str] | None:
    """A rolling update keeps the old pod until the new one is ready, and the new one needs what the old one holds."""
    if not pods or (workload := pods[0].workload).kind != "Deployment" or workload.outdated(pods[0]):
        return None
    old = [pod.name for pod in workload.pods if pod.active and pod.ready and workload.outdated(pod)]
    shares = any(volume.keys() & {"persistentVolumeClaim", "hostPath"} for volume in each(workload.spec, "volumes"))
    pattern = _EXCLUSIVE + (r"|\block(ed|file)?\b|already in use|another (process|instance)" if shares else "")
    if not (old and workload.obj and re.search(pattern, problem.statement, re.I)):
        return None
    change: Json = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    if (workload.desired or 1) > 1:
        change = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}
    why = f"the old pod {old[0]} holds what it needs, and a rolling update keeps that pod until the new one is ready"
    return why, patch(context.snapshot, workload.obj, "Stop the old pod first", change)


def unready_since(pod: Pod) -> float | None:
    changed = when(condition(pod.obj, "Ready"), "lastTransitionTime")
    return pod.born if changed is None or changed - (pod.born or 0) <= FIRST_START else changed


def _looks(context: Context, pod: Pod) -> tuple[object, ...]:
    states = [(s.get("ready"), dig(s, "lastState", "terminated", "reason")) for s in pod.statuses]
    node_ready = condition(context.all("Node").get(pod.node or "", {}), "Ready").get("status")
    return pod.revision, pod.phase, pod.node is None, node_ready, *states
