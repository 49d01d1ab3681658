"""Probes that fail, held against the ports and protocols that the container really has."""

import re
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.checks import listeners
from inquest.kube.checks.causes import explain
from inquest.kube.checks.crashes import Exit, exits, last_lines
from inquest.kube.context import DOUBTFUL, LASTING, RECENT, Context, Problem
from inquest.kube.lastlines import repeated, root_error
from inquest.kube.objects import PROBE_HANDLERS, Json, dig, each, listed, part, probe_port, quantity, quote, when
from inquest.kube.pods import unready_since
from inquest.kube.revisions import limit_before, revisions
from inquest.kube.snapshot import Pod, containers
from inquest.kube.steps import edit

WARM_UP = 90.0
"""Seconds past its probes' own allowance for which a container that is not listening may just be starting."""
_UNEXPLAINED = (Fault.LIVENESS_PROBE_TOO_EARLY, Fault.LIVENESS_PROBE_FAILING, Fault.READINESS_PROBE_FAILING)
_NO_LISTENER = re.compile(r"connection refused|failed to connect|dial tcp")
_SLOW = re.compile(r"(?i)timeout|timed out|deadline exceeded")
_OTHER_PROTOCOL = re.compile(
    r"malformed HTTP|HTTP response to HTTPS client|does not look like a TLS handshake|server preface"
    r"|does not implement the grpc health|HTTP request to an HTTPS server"
)


def killed_by_probe(context: Context, pod: Pod) -> Problem | None:
    for end in exits(pod):
        if not end.matters(context) or not (kind := _killer(context, end)):
            continue
        container = _declared(pod, end.name)
        probe = part(container, f"{kind}Probe")
        message = _failure(context, pod, kind)
        grace = pod.spec.get("terminationGracePeriodSeconds") or 30
        cap = 1.0
        if wrong := _wrong_port(pod, container, kind, message):
            fault, why = Fault.LIVENESS_PROBE_WRONG_PORT, wrong
        elif wrong := _wrong_protocol(container, kind, message):
            fault, why = Fault.LIVENESS_PROBE_WRONG_PROTOCOL, wrong
        elif misplaced := _not_listening(context, pod, container, probe, message, Fault.LIVENESS_PROBE_WRONG_PORT):
            return replace(misplaced, since=end.since(context))
        elif _NO_LISTENER.search(message) and (kind == "startup" or end.ran <= 2 * _allowance(probe) + grace + 10):
            fault, why = Fault.LIVENESS_PROBE_TOO_EARLY, f"gives it only {_allowance(probe):.0f} s to start listening"
            if len(revisions(pod.workload)) < 2:  # Nothing shows that it would ever listen there.
                why += (
                    f" on {probe_port(container, probe)}; connections are refused, so it is slow or uses another port"
                )
        else:
            fault, why = Fault.LIVENESS_PROBE_FAILING, f"fails: {_detail(message)}" if message else "fails"
            why += _timeout(probe, message)
            # Slowness has a cause of its own, which only telemetry can show.
            cap = DOUBTFUL if _SLOW.search(message) and not context.matters(pod.workload.service) else cap
        statement = f"{end.who} is restarted because its {kind} probe {why}"
        logged = [f"Log: {quote(line)}" for line in last_lines(context, end)[-1:]]
        evidence = (f"{end.restarts} restarts", *filter(None, [quote(message)]), *logged)
        steps = _steps(context, pod, fault, kind)
        problem = Problem(fault, statement, evidence, steps, end.since(context), cap, settling=end.restarts < 2)
        return _starved(context, pod, container, message, problem)
    return None


def never_ready(context: Context, pod: Pod) -> Problem | None:
    for status in () if pod.ready else pod.statuses:
        if status.get("ready") or dig(status, "state", "running") is None:
            continue
        container = _declared(pod, status.get("name"))
        probe, message = part(container, "readinessProbe"), _failure(context, pod, "readiness")
        if not probe and not container.get("startupProbe"):
            continue
        started = when(status, "state", "running", "startedAt") or pod.born or 0
        allowance = sum(_allowance(container[p]) for p in ("readinessProbe", "startupProbe") if container.get(p))
        starting = context.now - started < allowance + WARM_UP
        if not message and starting:
            continue
        cap, settling = 1.0, False
        if wrong := _wrong_port(pod, container, "readiness", message):
            fault, why = Fault.READINESS_PROBE_WRONG_PORT, wrong
        elif wrong := _wrong_protocol(container, "readiness", message):
            fault, why = Fault.READINESS_PROBE_WRONG_PROTOCOL, wrong
        elif misplaced := _not_listening(context, pod, container, probe, message, Fault.READINESS_PROBE_WRONG_PORT):
            return replace(misplaced, settling=context.now - started < WARM_UP / 3)
        else:
            message = message or _failure(context, pod, "startup")
            fault, why = Fault.READINESS_PROBE_FAILING, f"fails: {_detail(message)}" if message else "fails"
            # No wait fixes a path that does not exist.
            settling = starting and not re.search(r"statuscode: 40[145]", message)
            slow = _SLOW.search(message) and (not _NO_LISTENER.search(message) or unready_since(pod) != pod.born)
            why += _timeout(probe, message)
            slow = slow and not context.matters(pod.workload.service)
            cap = DOUBTFUL if slow or (settling and pod.workload.ready) else cap
        if settling and message and unready_since(pod) != pod.born and not status.get("restartCount"):
            settling = False  # It was ready before, so this is no start-up.
        path = dig(probe, "httpGet", "path")
        statement = f"{pod.workload} gets no traffic because its readiness probe{f' on {path}' if path else ''} {why}"
        evidence: tuple[str, ...] = (quote(message),) if message else ()
        steps, lines = _steps(context, pod, fault, "readiness"), context.output(pod, status["state"]["running"])
        if fault is Fault.READINESS_PROBE_FAILING and (said := root_error(lines[-12:]) or " / ".join(repeated(lines))):
            cause = explain(context, pod, str(status.get("name")), [], said)
            statement += f"; it logs: {quote(said)}" + (f"; {cause.why}" if cause else "")
            evidence, steps = (*evidence, f"Log: {quote(said)}"), (*(cause.steps if cause else ()), *steps)
            fault = cause.fault if cause and cause.fault is Fault.ACCESS_FORBIDDEN else fault
            settling = settling and not (repeated(lines) and context.now - started >= LASTING)
        problem = Problem(fault, statement, evidence, steps, None, cap, settling)
        return _starved(context, pod, container, message, problem)
    return None


def _killer(context: Context, end: Exit) -> str | None:
    """The probe that ended the run. The kubelet drops repeated Events, so an old one counts too."""
    signalled = end.end.get("exitCode") in (0, 137, 143)
    wording = re.compile(rf"(?:Init c|C)ontainer {re.escape(end.name)} failed (liveness|startup) probe")
    for event in reversed(context.snapshot.events("Pod", end.pod.obj)):
        if (found := wording.match(event.message)) and (
            signalled or event.last > (end.finished or context.now) - RECENT
        ):
            return found[1]
    container, grace = end.pod.container(end.name), end.pod.spec.get("terminationGracePeriodSeconds") or 30
    for kind in ("startup", "liveness") if end.end.get("exitCode") in (137, 143) else ():
        if probe := container.get(f"{kind}Probe"):
            period = probe.get("periodSeconds") or 10
            if _failure(context, end.pod, kind) or -period <= end.ran - _allowance(probe) <= grace + period:
                return kind
    return None


def _not_listening(
    context: Context, pod: Pod, container: Json, probe: Json, message: str, fault: Fault
) -> Problem | None:
    closed = not message or "connection refused" in message
    return listeners.misplaced(context, pod, port, fault) if closed and (port := probe_port(container, probe)) else None


def _timeout(probe: Json, message: str) -> str:
    return f" (timeoutSeconds is {probe.get('timeoutSeconds') or 1})" if _SLOW.search(message) else ""


def _starved(context: Context, pod: Pod, container: Json, message: str, problem: Problem) -> Problem:
    """A sound probe gets no answer from a container that has just lost most of its CPU."""
    before, limit = limit_before(pod.workload, container, "cpu"), dig(container, "resources", "limits", "cpu")
    unanswered = _NO_LISTENER.search(message) or _SLOW.search(message)
    cut = before and quantity(limit) <= (quantity(before) or 1) / 2 and context.rollout(pod.workload, pod.born)
    if not (cut and unanswered and problem.fault in _UNEXPLAINED):
        return problem
    statement = f"{pod.workload} misses its probes since a rollout cut its CPU limit from {before} to {limit}"
    steps = (edit(context.snapshot, pod.workload, "Raise the CPU limit"),)
    return replace(problem, fault=Fault.CPU_THROTTLED, statement=statement, steps=steps)


def _declared(pod: Pod, name: str | None) -> Json:
    """The container with the probes that its author wrote. A service mesh points the pod's own at its sidecar."""
    container = pod.container(name)
    if any("/app-health/" in str(container.get(f"{kind}Probe")) for kind in ("liveness", "readiness", "startup")):
        return next((c for c in containers(pod.workload.spec) if c.get("name") == name), container)
    return container


def _failure(context: Context, pod: Pod, kind: str) -> str:
    messages = [e.message for e in context.warnings(pod, "Unhealthy") if e.message.lower().startswith(kind)]
    return next(filter(_OTHER_PROTOCOL.search, messages), messages[0] if messages else "")


def _detail(message: str) -> str:
    return quote(message.partition(": ")[2] or message)


def _allowance(probe: Json) -> float:
    failures = probe.get("failureThreshold") or 3
    return float((probe.get("initialDelaySeconds") or 0) + (probe.get("periodSeconds") or 10) * failures)


def _others(container: Json, kind: str) -> list[Json]:
    kinds = {"liveness", "readiness", "startup"} - {kind}
    return [probe for other in sorted(kinds) if (probe := container.get(f"{other}Probe"))]


def _wrong_port(pod: Pod, container: Json, kind: str, message: str) -> str | None:
    port = probe_port(container, part(container, f"{kind}Probe"))
    served = {p.get("containerPort") for p in each(container, "ports")}
    served |= {probe_port(container, probe) for probe in _others(container, kind)} - {None}
    configured = re.search(rf"\b{re.escape(str(port))}\b", str([container.get(f) for f in ("env", "command", "args")]))
    relayed = container is not pod.container(container.get("name"))  # A sidecar answers in any case.
    answered = message and not relayed and not _NO_LISTENER.search(message)
    if isinstance(port, str):
        return f"asks the port named {port}, and the container has no port of that name"
    if port is None or not served or port in served or configured or answered:
        return None
    return f"asks port {port}, and the container serves {listed(served)}"


def _wrong_protocol(container: Json, kind: str, message: str) -> str | None:
    probe = part(container, f"{kind}Probe")
    port, speaks = probe_port(container, probe), _speaks(probe)
    known = {_speaks(other) for other in _others(container, kind) if probe_port(container, other) == port} - {speaks}
    dropped = "TCP" in known and speaks != "TCP" and re.search(r"EOF|connection reset|failed to connect", message)
    if speaks and (_OTHER_PROTOCOL.search(message) or dropped or (speaks != "TCP" and known - {"TCP", None})):
        return f"speaks {speaks} to port {port}, which speaks {listed(known - {'TCP', None}) or 'something else'}"
    return None


def _speaks(probe: Json) -> str | None:
    return dig(probe, "httpGet", "scheme") or next(
        (name for key, name in PROBE_HANDLERS.items() if probe.get(key)), None
    )


def _steps(context: Context, pod: Pod, fault: Fault, kind: str) -> tuple[str, ...]:
    what = f"If the {kind} probe is at fault, correct it" if fault in _UNEXPLAINED else f"Correct the {kind} probe"
    if fault is Fault.LIVENESS_PROBE_TOO_EARLY:
        what = "Raise the startup probe's failureThreshold" if kind == "startup" else "Add a startup probe"
    return (edit(context.snapshot, pod.workload, what),)
