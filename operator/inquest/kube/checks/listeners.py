"""Servers that run, and listen where nobody calls: on loopback, or on another port."""

import re
from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, LIKELY, OUTAGE, Context, Problem, cite
from inquest.kube.findings import ClientError, Finding
from inquest.kube.objects import Json, dig, each, listed, part, probe_port, quote
from inquest.kube.pods import finding_about
from inquest.kube.revisions import configured
from inquest.kube.snapshot import Pod
from inquest.kube.steps import edit

UNREACHABLE = r"refus|connect|reach|50[234]|down|timeout|time[sd] out|no (answer|response)|gateway|respond"
"""Words of a symptom that a closed port would explain."""
_LOOPBACK = r"127\.0\.0\.1|localhost|\[::1\]"
_SOCKET = re.compile(
    rf"(?:(?P<loopback>{_LOOPBACK})|0\.0\.0\.0|\[::\]|\*|(?<![\w.\]]))(?::|\"?,? port )(?P<port>\d{{2,5}})\b(?![:.]\d)"
    r"|\bport(?:\(s\))?[:=]? ?(?P<bare>\d{2,5})\b"
)
_BIND = re.compile(rf"(?i)(?:^|[\s-])(?:host|bind|listen|b)[\w-]{{0,9}}[= ]+({_LOOPBACK})(?::(\d+))?(?!\S)")


def misplaced(context: Context, pod: Pod, port: object, wrong_port: Fault) -> Problem | None:
    """Why nothing answers at the pod's address on this port, if its containers say where they listen."""
    said = {status.get("name"): list(_sockets(pod, status)) for status in pod.statuses}
    sockets = [socket for found in said.values() for socket in found]
    here = [socket for socket in sockets if socket[1] in (str(port), None)]
    if here and all(host for host, _, _ in here):
        host, _, source = here[0]
        step = edit(context.snapshot, pod.workload, "Make it listen on 0.0.0.0")
        statement = f"{pod.workload} listens on {host}:{port} only, which nothing outside its pod can reach"
        return Problem(Fault.LISTENS_ON_LOOPBACK, statement, (source,), (step,))
    # A sidecar's own port says nothing of the container that is meant to serve this one.
    sockets = said.get(_server(pod, port), [])
    if not here and (others := {number for host, number, _ in sockets if not host}):
        step = edit(
            context.snapshot, pod.workload, f"Make it listen on {port}, or use {listed(others)} for it everywhere"
        )
        statement = f"{pod.workload} is called on port {port}, and its log says that it listens on {listed(others)}"
        return Problem(wrong_port, statement, (sockets[-1][2],), (step,))
    return None


def closed_ports(context: Context) -> Iterator[Finding]:
    """Many programs print "localhost" and listen everywhere, so somebody must also fail to connect."""
    for name, service in context.all("Service").items():
        pod = next((pod for pod in context.snapshot.selected(name) if pod.ready), None)
        ports = [_target(pod, port) for port in each(service, "spec", "ports")] if pod else []
        problems = [
            None if _probed(pod, port) else misplaced(context, pod, port, Fault.WRONG_TARGET_PORT)
            for port in ports
            if pod
        ]
        if not (pod and problems and all(problems) and (problem := problems[0])):
            continue
        called = context.snapshot.called(name)
        refused = context.about(called, errors=[ClientError.REFUSED, ClientError.RESET, ClientError.UNAVAILABLE])
        if refused or context.unanswered(called):
            weight = OUTAGE
        elif context.question.about(called):
            sure = "localhost" not in problem.statement and context.question.mentions(UNREACHABLE)
            weight = LIKELY if sure and not context.measured(called) else DOUBTFUL
        else:
            continue
        query, evidence = context.kubectl("logs", pod.name), (*problem.evidence, *cite(refused))
        since = configured(pod.workload)
        yield finding_about(called, problem.fault, problem.statement, query, weight, since, problem.steps, evidence)


def _server(pod: Pod, port: object) -> object:
    """The name of the container that declares the port, or else of the first."""
    containers = each(pod.spec, "containers")
    declaring = [c for c in containers if any(found.get("containerPort") == port for found in each(c, "ports"))]
    return next((container.get("name") for container in (*declaring, *containers)), None)


def _probed(pod: Pod, port: object) -> bool:
    """The kubelet reaches a ready pod on the port of its readiness probe."""
    return any(probe_port(c, part(c, "readinessProbe")) == port for c in each(pod.spec, "containers"))


def _target(pod: Pod, port: Json) -> object:
    target = port.get("targetPort") or port.get("port")
    declared = (found for container in each(pod.spec, "containers") for found in each(container, "ports"))
    return next((found.get("containerPort") for found in declared if found.get("name") == target), target)


def _sockets(pod: Pod, status: Json) -> Iterator[tuple[str | None, str | None, str]]:
    """The host if it is loopback, the port if it is known, and what says so."""
    states = (dig(status, "state", "running", "listens"), dig(status, "lastState", "terminated", "message"))
    for line in next(filter(None, states), "").splitlines():
        for found in _SOCKET.finditer(line) if re.search(r"(?i)listen|running|serving|start|local:", line) else ():
            if not re.search(r"(?i)metrics|admin|debug|pprof|management|error|fail", line):
                yield found["loopback"], found["port"] or found["bare"], f"Log: {quote(line)}"
    container = pod.container(status.get("name"))
    words = [*each(container, "command"), *each(container, "args")]
    words += [f"{v.get('name')}={v.get('value')}" for v in each(container, "env")]
    if len(each(pod.spec, "containers")) == 1 and (bound := _BIND.search(" ".join(map(str, words)))):
        yield bound[1], bound[2], f"It is started with {bound[0].strip(' -')}"
