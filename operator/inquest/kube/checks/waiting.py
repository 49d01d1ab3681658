"""The general answer. Whatever is not as its spec asks says what it waits for, whatever the fault."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.checks.causes import explain
from inquest.kube.context import DOUBTFUL, LASTING, Context, Problem
from inquest.kube.findings import Finding
from inquest.kube.lastlines import repeated, root_error
from inquest.kube.objects import Json, condition, created, dig, each, edited, latest, listed, quote, span, when
from inquest.kube.pods import harm, unready_since
from inquest.kube.revisions import revisions
from inquest.kube.snapshot import Pod, Workload, command_of
from inquest.kube.steps import edit

SLOW_START = 600.0
"""Seconds that a migration or a large image may take. It is also a Deployment's default progress deadline."""


def init_never_ends(context: Context, pod: Pod) -> Problem | None:
    inits = each(pod.obj, "status", "initContainerStatuses")
    status = next((s for s in inits if dig(s, "state", "running") is not None and not s.get("ready")), None)
    if not status or pod.phase != "Pending" or pod.container(status.get("name")).get("restartPolicy") == "Always":
        return None
    name, waited = str(status.get("name")), context.now - (pod.born or context.now)
    lines = context.output(pod, status["state"]["running"])
    loop = repeated(lines)
    said = " / ".join(dict.fromkeys([*filter(None, [root_error(lines)] if loop else ()), *(loop or lines[-1:])]))
    command = command_of(pod.container(name))
    statement = f"{pod.workload} waits for its init container {name}, which has run for {span(waited)}"
    statement += f" and logs: {quote(said)}" if said else f" and logs nothing. It runs: {quote(command)}"
    read = f"Read its log: {context.kubectl('logs', pod.name, '-c', name)}"
    provide = edit(context.snapshot, pod.workload, f"Provide what {name} waits for, or correct its check")
    steps: tuple[str, ...] = (provide, read)
    if cause := explain(context, pod, name, lines if loop else [], said):
        statement, steps = f"{statement}; {cause.why}", (*cause.steps, *steps)
    settling = waited < (SLOW_START if len(lines) > 2 and not loop else LASTING)
    return Problem(Fault.INIT_CONTAINER_STUCK, statement, steps=steps, settling=settling, cap=_cap(settling))


def not_ready(context: Context, pod: Pod) -> Problem | None:
    waited = context.now - (unready_since(pod) or context.now)
    if pod.ready or waited < LASTING or (pod.workload.jobs and pod.phase == "Running"):
        return None
    fault, settling = Fault.POD_NOT_READY, False
    gates = [gate.get("conditionType") for gate in each(pod.spec, "readinessGates")]
    unmet = [gate for gate in gates if condition(pod.obj, gate).get("status") != "True"]
    events = context.snapshot.events("Pod", pod.obj)
    warning = next((event for event in reversed(events) if event.warning), None)
    step = f"Read its conditions and Events: {context.kubectl('describe', 'pod', pod.name)}"
    if held := [gate.get("name") for gate in each(pod.spec, "schedulingGates")]:
        fault, why = Fault.UNSCHEDULABLE, f"waits for its scheduling gate {listed(held)} to be removed"
        step = edit(context.snapshot, pod.workload, "Start the controller that removes the gate, or take the gate out")
    elif unmet and all(status.get("ready") for status in pod.statuses):
        told = condition(pod.obj, unmet[0]).get("message")
        why = f"waits for its readiness gate {listed(unmet)}" + (
            f": {quote(told)}" if told else ", which nothing has set"
        )
        step = edit(context.snapshot, pod.workload, "Repair the controller that sets the gate, or take the gate out")
    elif warning:
        why = f"is not ready: {warning.reason}: {quote(warning.message)}"
    elif events and events[-1].reason == "Pulling" and pod.phase == "Pending":
        why, settling = f"waits for an image: {quote(events[-1].message)}", waited < SLOW_START
    else:
        states = [f"{s.get('name')} is {r}" for s in pod.statuses if (r := dig(s, "state", "waiting", "reason"))]
        why = f"is not ready: {listed(states) or _unmet(pod.obj) or f'its phase is {pod.phase}'}"
        settling = waited < SLOW_START / 2
    statement = f"for {span(waited)}, pod {pod.name} of {pod.workload} {why}"
    return Problem(fault, statement, steps=(step,), settling=settling, cap=_cap(settling))


def pods_missing(context: Context, explained: set[str]) -> Iterator[Finding]:
    """A workload that has fewer pods than it wants, and none that could say why."""
    for workload in context.snapshot.workloads if context.snapshot.complete("Pod") else ():
        active = [pod for pod in workload.pods if pod.active]
        if workload.service in explained or len(active) >= (workload.desired or 0) or not all(p.ready for p in active):
            continue
        objects = [obj for obj in (workload.obj, *revisions(workload)[-1:]) if obj]
        warnings = [e for obj in objects for e in context.snapshot.events(obj["kind"], obj) if e.warning]
        said = warnings[-1].message if warnings else next(filter(None, map(_unmet, objects)), "")
        since = warnings[-1].first if warnings else _last_touched(workload)
        settling = context.now - (since or context.now) < LASTING
        statement = f"{workload} has {len(active)} of {workload.desired} pods: {quote(said) or 'nothing says why'}"
        query = context.kubectl("describe", workload.ref)
        cap = _cap(settling) if warnings or context.question.about(workload.service) else DOUBTFUL
        steps = (f"Read its conditions and Events: {query}",)
        problem = Problem(Fault.REPLICAS_MISSING, statement, steps=steps, settling=settling, cap=cap)
        yield harm(context, workload, problem, since, query)


def _unmet(obj: Json) -> str:
    failing = [c for c in each(obj, "status", "conditions") if c.get("status") != "True" and c.get("reason")]
    return "; ".join(f"{c.get('type')} is {c.get('status')} ({c.get('message') or c['reason']})" for c in failing[:2])


def _last_touched(workload: Workload) -> float | None:
    changes = [when(found, "lastTransitionTime") for found in each(workload.obj, "status", "conditions")]
    return latest([created(workload.obj), edited(workload.obj), *changes, *(pod.born for pod in workload.pods)])


def _cap(settling: bool) -> float:
    return DOUBTFUL if settling else 1.0
