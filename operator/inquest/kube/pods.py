"""From pods that do not serve to findings about their workloads.

Pods that look alike are explained once, by the first check that can. What the trouble weighs depends on whether
the service has other pods that serve.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from inquest.kube.findings import Finding
from inquest.kube.objects import condition, created, dig, earliest, when
from inquest.kube.revisions import revisions
from inquest.kube.snapshot import Pod, Workload
from inquest.kube.survey import HARM, OUTAGE, SHARED, Survey, Trouble
from inquest.resource.hypothesis import Kind

PodCheck = Callable[[Survey, Pod], Trouble | None]
FIRST_START = 10.0
"""Trouble within this many seconds of a workload's creation was there from the start."""


def pod_findings(survey: Survey, checks: Sequence[PodCheck]) -> Iterator[Finding]:
    found = list(_explained(survey, checks))
    sharing = defaultdict(set)
    for trouble, pods in found:
        sharing[trouble.fault, trouble.shared].add(pods[0].workload.service)
    for trouble, pods in found:
        if trouble.shared and len(sharing[trouble.fault, trouble.shared]) > 1:
            trouble = replace(trouble, culprit=trouble.shared)
        since, query = trouble.since or unready_since(pods[0]), survey.kubectl("describe", "pod", pods[0].name)
        yield harm(survey, pods[0].workload, trouble, since, query, pods)


def _explained(survey: Survey, checks: Sequence[PodCheck]) -> Iterator[tuple[Trouble, list[Pod]]]:
    for workload in survey.snapshot.workloads:
        alike = defaultdict(list)
        for pod in workload.pods:
            if pod.active and (not pod.ready or any(status.get("restartCount") for status in pod.statuses)):
                alike[_looks(survey, pod)].append(pod)
        for pods in alike.values():
            pods.sort(key=lambda pod: (pod.born or 0, pod.name))
            if trouble := next(filter(None, (check(survey, pods[0]) for check in checks)), None):
                yield trouble, pods


def harm(
    survey: Survey, workload: Workload, trouble: Trouble, since: float | None, query: str, pods: Sequence[Pod] = ()
) -> Finding:
    """The finding for trouble with some of a workload's pods, or with pods that it cannot create."""
    serving = sum(w.ready for w in survey.snapshot.named[workload.service]) - sum(pod.ready for pod in pods)
    evidence, steps = list(trouble.evidence), list(trouble.steps)
    if serving:
        evidence.append(f"{serving} other pod{'s' * (serving > 1)} of {workload.service} still ready")
    if not trouble.culprit and (rollout := survey.rollout(workload, since)):
        evidence.insert(0, f"It began when {rollout.statement}")
        steps = [*rollout.next_steps, *steps]
    kind, name = trouble.culprit or (Kind.SERVICE, workload.service)
    born = earliest([created(workload.obj), *(pod.born for pod in pods)])
    from_birth = since is not None and born is not None and since - born <= FIRST_START
    return Finding(
        kind,
        name,
        trouble.fault,
        trouble.statement,
        trouble.query or query,
        victims=frozenset({workload.service}),
        weight=min(trouble.cap, (HARM if serving else OUTAGE) + (SHARED - OUTAGE if trouble.culprit else 0)),
        since=since,
        outage=not serving and trouble.cap >= HARM,
        never_worked=from_birth and not serving and bool(workload.obj) and len(revisions(workload)) < 2,
        settling=trouble.settling,
        evidence=tuple(evidence),
        next_steps=tuple(steps),
    )


def unready_since(pod: Pod) -> float | None:
    changed = when(condition(pod.obj, "Ready"), "lastTransitionTime")
    return pod.born if changed is None or changed - (pod.born or 0) <= FIRST_START else changed


def _looks(survey: Survey, pod: Pod) -> tuple[object, ...]:
    states = [(s.get("ready"), dig(s, "lastState", "terminated", "reason")) for s in pod.statuses]
    revision = pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash")
    node_ready = condition(survey.all("Node").get(pod.node or "", {}), "Ready").get("status")
    return revision, pod.phase, pod.node is None, node_ready, *states
