"""Services that lead nowhere although their pods are fine. Such a service goes quiet and its callers take the blame."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.addresses import Address
from inquest.kube.changes import SAME_WRITE
from inquest.kube.checks.admission import quota_problem, usage
from inquest.kube.checks.listeners import UNREACHABLE
from inquest.kube.context import DOUBTFUL, HARM, LIKELY, ODDITY, OUTAGE, SHARED, Context
from inquest.kube.findings import ClientError, Complaint, Finding
from inquest.kube.objects import (
    Json,
    created,
    dig,
    each,
    earliest,
    edited,
    labels_of,
    latest,
    listed,
    part,
    probe_port,
    quantity,
    spell,
    when,
)
from inquest.kube.revisions import configured
from inquest.kube.snapshot import Pod, Workload, containers
from inquest.kube.steps import edit, fix
from inquest.resource.hypothesis import Kind

_CHANGED = "endpoints.kubernetes.io/last-change-trigger-time"
_SIDE_PORT = re.compile(r"metrics|prom|admin|health|debug|pprof|management")
"""The names of ports that answer, but not a service's callers."""
_ROLE_LABELS = ("pod-template-hash", "controller-revision-hash", "statefulset.kubernetes.io/pod-name")


def selects_no_pods(context: Context) -> Iterator[Finding]:
    snapshot, fronted = context.snapshot, _fronted(context)
    for name, service in _selecting(context) if snapshot.complete("Pod") else ():
        if snapshot.backends[name] or any(piece.get("endpoints") for piece in snapshot.slices.get(name, ())):
            continue
        selector, called = part(service, "spec", "selector"), snapshot.called(name)
        meant = [workload for workload in snapshot.named.get(called, ()) if workload.ready]
        # A Service that is one of several ways to a workload may have stood empty for ever.
        spare = not fronted.isdisjoint(meant) and not context.recent(_changed(context, name))
        if (context.missed(called) or meant) and not spare:
            weight = OUTAGE
        else:
            weight = DOUBTFUL if context.callers.get(called) and context.recent(_changed(context, name)) else ODDITY / 3
        evidence, steps = [f"Its selector is {spell({'matchLabels': selector})}"], []
        for workload in meant[:1]:
            labels = {k: v for k, v in labels_of(workload.template).items() if k not in _ROLE_LABELS}
            evidence[0] += f", and the ready pods of {workload} have {spell({'matchLabels': labels})}"
            right = part(workload.obj, "spec", "selector", "matchLabels") or labels
            steps.append(_patch(context, name, "Restore the selector", "/spec/selector", right))
        statement = f"Service {name} selects no pods"
        yield _finding(context, name, Fault.SELECTOR_MATCHES_NO_PODS, statement, weight, evidence, steps)


def wrong_ports(context: Context) -> Iterator[Finding]:
    for name, service in _selecting(context):
        pods = [pod for pod in context.snapshot.selected(name) if pod.ready]
        pods = list({pod.labels.get("pod-template-hash", pod.workload.name): pod for pod in pods}.values())
        ports = each(service, "spec", "ports")
        verdicts = [[_misfit(port, ports, pod) for pod in pods] for port in ports]
        if not any(map(any, verdicts)):
            continue
        used = {address.port for address in context.directory.configured if address.host == name}
        for index, (port, found) in enumerate(zip(ports, verdicts, strict=True)):
            if not found or not all(found) or not (misfit := found[0]):
                continue
            fault, why, weight, field, right = misfit
            if _asked(context, name, spare=len(ports) > 1):
                weight = max(weight, LIKELY)
            elif not all(map(all, verdicts)) and port.get("port") not in used:
                weight = ODDITY  # A spare port, such as one for metrics.
            elif weight < OUTAGE:
                missed, changed = context.missed(context.snapshot.called(name)), context.recent(_changed(context, name))
                weight = (
                    OUTAGE if missed and changed else weight if missed or context.recent(_edit(service)) else DOUBTFUL
                )
            steps = [_patch(context, name, f"Correct {field}", f"/spec/ports/{index}/{field}", right)] if right else []
            yield _finding(context, name, fault, f"Service {name} {why}", weight, [], steps)


def selects_too_much(context: Context) -> Iterator[Finding]:
    """Some calls then reach pods of another workload, which has nothing on that port."""
    for name, service in _selecting(context):
        pods = {pod.workload: pod for pod in context.snapshot.selected(name) if pod.ready}
        # A named targetPort leaves out the pods that lack it, and a headless Service is often only for discovery.
        targets = {port.get("targetPort") or port.get("port") for port in each(service, "spec", "ports")}
        targets = {target for target in targets if isinstance(target, int)}
        if len(pods) < 2 or not targets or dig(service, "spec", "clusterIP") == "None":
            continue
        declared = {
            workload: {port.get("containerPort") for c in containers(pod.spec) for port in each(c, "ports")}
            for workload, pod in pods.items()
        }
        meant = [w for w in pods if declared[w] & targets] or [w for w in pods if w.name == name]
        if not meant or not (others := [workload for workload in pods if workload not in meant]):
            continue
        called = context.snapshot.called(name)
        weight = (
            LIKELY
            if context.missed(called)
            else HARM
            if called in context.needed and not context.measured(called)
            else DOUBTFUL
        )
        statement = (
            f"Service {name} also selects the pods of {listed(others)}, which do not serve its port {listed(targets)}"
        )
        right = {k: v for k, v in labels_of(meant[0].template).items() if k not in _ROLE_LABELS}
        step = _patch(context, name, "Narrow the selector", "/spec/selector", right)
        if any(right.items() <= pods[other].labels.items() for other in others):
            step = edit(context.snapshot, others[0], "Give the other pods labels of their own")
        since = latest([_edit(service), created(service), earliest(pod.born for w in others for pod in w.pods)])
        evidence = [f"Its selector is {spell({'matchLabels': part(service, 'spec', 'selector')})}"]
        found = _finding(context, name, Fault.SELECTOR_TOO_WIDE, statement, weight, evidence, [step])
        yield replace(found, since=since, outage=weight >= HARM, never_worked=False)


def _asked(context: Context, name: str, *, spare: bool) -> bool:
    """Whether the question says that this very Service cannot be reached. Only a scrape tells of a spare port."""
    spec, called = context.question.spec, context.snapshot.called(name)
    if name not in (spec.service, spec.subject and spec.subject.name):
        return False
    return context.question.mentions("TargetDown") or (
        not spare and context.matters(called) and context.question.mentions(UNREACHABLE)
    )


def moved_ports(context: Context) -> Iterator[Finding]:
    for address in context.directory.configured:
        if (ports := other_ports(context, address)) and moved_away(context, address):
            name = context.directory.service_object(address.host) or address.host
            statement = f"Service {name} now has port {listed(ports)}, and {address.workload} still calls {address}"
            weight = OUTAGE if context.missed(context.snapshot.called(name)) else DOUBTFUL
            step = _patch(context, name, "Restore the port", "/spec/ports/0/port", address.port)
            yield _finding(context, name, Fault.WRONG_TARGET_PORT, statement, weight, [], [step])


def other_ports(context: Context, address: Address) -> set[int]:
    """The ports of the Service at the address, if the address's own is not among them."""
    spec = part(context.all("Service").get(context.directory.service_object(address.host) or ""), "spec")
    ports = {port.get("port") for port in each(spec, "ports")}
    direct = spec.get("clusterIP") == "None" or spec.get("type") == "ExternalName"
    return set() if direct or address.port is None or address.port in ports else ports


def moved_away(context: Context, address: Address) -> bool:
    """Whether the Service was edited after its caller got the address."""
    service = context.all("Service").get(context.directory.service_object(address.host) or "", {})
    return (_edit(service) or 0) > (configured(address.workload) or 0) + SAME_WRITE


def missing_services(context: Context) -> Iterator[Finding]:
    """A workload that others call by name, with no Service of that name."""
    snapshot = context.snapshot
    full = [
        (name, resource, used, hard)
        for name, quota in context.all("ResourceQuota").items()
        for resource, used, hard in usage(quota)
        if resource in ("services", "count/services") and quantity(used) >= quantity(hard)
    ]
    called = {address.host for addresses in context.addresses.values() for address in addresses}
    fronted = _fronted(context)
    for workload in snapshot.workloads if snapshot.complete("Service") else ():
        name, heard = workload.name, context.about(workload.service)
        if name in context.all("Service") or not (name in called or (heard and workload not in fronted)):
            continue
        if not workload.ready or workload.kind == "Pod" or (name not in called and not _lost(heard)):
            continue
        statement = f"{workload} has no Service {name}, which {listed(context.callers[workload.service])} must call"
        since = earliest(time for complaint in heard for time in complaint.times[:1])
        victims, query = frozenset({workload.service}), context.kubectl("get", "service", name)
        for quota, resource, used, hard in full[:1]:
            why = f"{statement}, and ResourceQuota {quota} allows no more: {used} of {hard} Services"
            t = quota_problem(context, quota, resource, why)
            since = since or created(workload.obj)
            yield Finding(
                Kind.NAMESPACE,
                snapshot.namespace,
                t.fault,
                why,
                t.query or query,
                victims,
                SHARED,
                since,
                evidence=t.evidence,
                next_steps=t.steps,
            )
        if not full:
            step = fix(workload.obj, "Create the Service", context.kubectl("expose", workload.ref))
            weight = OUTAGE if heard else DOUBTFUL
            yield Finding(
                Kind.SERVICE,
                workload.service,
                Fault.MISSING_SERVICE,
                statement,
                query,
                victims,
                weight,
                since,
                next_steps=(step,),
            )


def _fronted(context: Context) -> set[Workload]:
    """The workloads that some Service with an address of its own selects."""
    routed = [name for name, service in _selecting(context) if dig(service, "spec", "clusterIP") != "None"]
    return {workload for name in routed for workload in context.snapshot.backends[name]}


def _lost(complaints: list[Complaint]) -> bool:
    return any(complaint.error is ClientError.LOOKUP for complaint in complaints)


def _selecting(context: Context) -> Iterator[tuple[str, Json]]:
    for name, service in context.all("Service").items():
        if dig(service, "spec", "selector") and dig(service, "spec", "type") != "ExternalName":
            yield name, service


def _misfit(port: Json, siblings: list[Json], pod: Pod) -> tuple[Fault, str, float, str, object] | None:
    """The fault, its wording and weight, and the field to correct with its likely value."""
    target, protocol = port.get("targetPort") or port.get("port"), port.get("protocol") or "TCP"
    declared = [found for container in containers(pod.spec) for found in each(container, "ports")]
    same = [found for found in declared if target in (found.get("containerPort"), found.get("name"))]
    main = (containers(pod.spec) or [{}])[0]
    probed = {
        probe_port(c, part(c, f"{kind}Probe")) for c in containers(pod.spec) for kind in ("readiness", "liveness")
    }
    served = {found.get("containerPort") for found in each(main, "ports")} or probed - {None}
    passed_over = port.get("port") in served - {found.get("containerPort") for found in same}
    side = [name for found in same if _SIDE_PORT.search(name := found.get("name") or "")]
    if side and passed_over and not _SIDE_PORT.search(port.get("name") or ""):
        why = f"forwards port {port.get('port')} to {target}, which is its pods' {side[0]} port"
        return Fault.WRONG_TARGET_PORT, why, LIKELY, "targetPort", port.get("port")
    if same:
        spoken = {found.get("protocol") or "TCP" for found in same}
        twin = any(o is not port and o.get("port") == port.get("port") for o in siblings)
        if protocol in spoken or twin:
            return None
        why = f"has port {port.get('port')} as {protocol}, and its pods serve {listed(spoken)}"
        return Fault.WRONG_PROTOCOL, why, OUTAGE, "protocol", min(spoken)
    nearest = sorted(served - {None}, key=lambda number: abs(number - (port.get("port") or 0)))
    right = next(iter(nearest), None)
    if isinstance(target, str):
        why = f"forwards to the port named {target}, and its pods have no port of that name"
        return Fault.WRONG_TARGET_PORT, why, OUTAGE, "targetPort", right
    # A container may listen on ports that it does not declare, so a number alone is never certain.
    settings = str([container.get(field) for container in containers(pod.spec) for field in ("env", "command", "args")])
    if not served or target in probed or re.search(rf"(?<![\w:]){target}\b|(?:\W|\.0):{target}\b", settings):
        return None
    why = f"forwards port {port.get('port')} to {target}, and its pods serve {listed(served)}"
    return Fault.WRONG_TARGET_PORT, why, LIKELY if served & probed else DOUBTFUL, "targetPort", right


def _changed(context: Context, name: str) -> float | None:
    """When the Service came to be as it is: its last edit or its endpoints' last change, or its pods' rollout."""
    service, slices = context.all("Service")[name], context.snapshot.slices.get(name, ())
    moved = latest(when(piece, "metadata", "annotations", _CHANGED) or edited(piece) for piece in slices)
    if context.snapshot.backends[name] and edited(service):
        moved = None  # Its endpoints also change whenever a pod is replaced or misses a probe.
    rollouts = (configured(workload) for workload in context.snapshot.backends[name])
    return latest([_edit(service) or moved, created(service), *rollouts])


def _edit(service: Json) -> float | None:
    last = edited(service)
    return last if last and last - (created(service) or 0) >= SAME_WRITE else None


def _patch(context: Context, name: str, what: str, path: str, value: object) -> str:
    patch = json.dumps([{"op": "replace", "path": path, "value": value}], separators=(",", ":"))
    return fix(
        context.all("Service")[name], what, context.kubectl("patch", "service", name, "--type=json", "-p", patch)
    )


def _finding(
    context: Context, name: str, fault: Fault, statement: str, weight: float, evidence: list[str], steps: list[str]
) -> Finding:
    called, since, born = context.snapshot.called(name), _changed(context, name), created(context.all("Service")[name])
    return Finding(
        Kind.SERVICE,
        called,
        fault,
        statement,
        context.kubectl("describe", "service", name),
        frozenset({called}),
        weight,
        since,
        outage=weight >= LIKELY,
        never_worked=weight >= OUTAGE
        and context.missed(called)
        and since is not None
        and since - (born or 0) < SAME_WRITE,
        evidence=tuple(evidence),
        next_steps=tuple(steps),
    )
