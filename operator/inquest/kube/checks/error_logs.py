"""The last resort for the service that was asked about: errors that it logs steadily, however long it has done so.

Where its requests are measured, they decide whether such errors matter, and these findings are only quoted.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inquest.catalog.mechanisms import mechanisms
from inquest.faults import Fault
from inquest.kube.addresses import is_ip
from inquest.kube.context import DOUBTFUL, HARM, LOG_LAG, MIN_LINES, Context, Line, cite
from inquest.kube.findings import ClientError, Complaint, Finding
from inquest.kube.lastlines import ERROR_LINE, readable, root_error
from inquest.kube.objects import earliest, kubectl, quote
from inquest.kube.pods import finding_about
from inquest.kube.steps import edit
from inquest.resource.hypothesis import Kind

STEADY = 0.3
"""The share of its recent lines from which errors are what a service is doing, and no background noise."""
_FAILING = (
    r"fail|error|\b[45](\d\d|xx)|broken|down\b|refus|reject|can ?not|n't|not (work|load|reach|sen|arriv)|no longer"
)
_TELEMETRY = re.compile(r"(?i)otel|otlp|jaeger|zipkin|statsd|trac(e|ing)|sentry|metrics|telemetry|collector|datadog")


def steady_errors(context: Context) -> Iterator[Finding]:
    name = context.question.subject or ""
    if name not in context.snapshot.named:
        return
    workload = context.snapshot.named[name][0]
    decides = context.matters(name) and context.question.mentions(_FAILING) and not context.question.spec.subject
    calls = [c for c in context.by(name) if c.count >= MIN_LINES and not _TELEMETRY.search(c.target)]
    if calls:
        steady = _steady(context, name, calls[0].times)
        yield _failed_calls(context, calls[0], HARM - 0.05 if steady and decides else DOUBTFUL - 0.1)
        return
    errors = context.still_logged(context.grep(ERROR_LINE, service=name), ERROR_LINE).get(name, [])
    wordings: dict[str, list[Line]] = defaultdict(list)
    for line in errors:
        wordings[re.sub(r"\S*\d\S*", "", line.text)[:200]].append(line)
    lines = max(wordings.values(), key=len, default=[])
    if len(lines) < MIN_LINES:
        return
    relayed = any(c.caller == name for c in context.answered) or _TELEMETRY.search(lines[-1].text)
    steady = _steady(context, name, [line.time for line in errors]) and not relayed and decides
    said = root_error(readable([lines[-1].text])) or lines[-1].text
    statement = f"{workload} logs the same error again and again, {len(lines)} times so far: {quote(said)}"
    since, query = earliest(line.time for line in lines), context.kubectl("logs", workload.ref, "--tail=50")
    change = context.trigger(workload, since)
    steps = [*(change.next_steps if change else ()), f"Read the errors: {query}"]
    evidence = [f"It began when {change.statement}"] if change else []
    weight = HARM - 0.08 if steady else DOUBTFUL - 0.25
    known = (each.fault for each in mechanisms() if each.side != "callee" and each.matches(said))
    yield finding_about(name, next(known, Fault.ERRORS), statement, query, weight, since, steps, evidence)


def _steady(context: Context, service: str, times: Sequence[float | None]) -> bool:
    """The logs that were read end at the cut, which may be soon after the errors began."""
    return any(context.share_of_log(service, times, seconds) >= STEADY for seconds in (LOG_LAG, LOG_LAG / 4))


def _failed_calls(context: Context, call: Complaint, weight: float) -> Finding:
    workload, target = context.snapshot.named[call.caller][0], call.target
    query, since = context.kubectl("logs", workload.ref, "--tail=50"), earliest(call.times[:1])
    fault = Fault.CERTIFICATE_INVALID if call.error is ClientError.CERTIFICATE else Fault.UNREACHABLE
    kind, statement = Kind.SERVICE, f"calls from {call.caller} to {target} fail ({call.error})"
    if call.no_such_host:
        fault, target = Fault.WRONG_ADDRESS, call.caller
        statement = f"{workload} calls {call.target}, and DNS answers that there is no such host"
        step = edit(context.snapshot, workload, f"Correct the name {call.target}")
    elif target in context.directory.elsewhere:
        service, _, namespace = target.rpartition(".")
        statement += f"; it is a Service in the namespace {namespace}"
        step = f"See whether it has ready pods: {kubectl('-n', namespace, 'describe', 'service', service)}"
    elif target in context.snapshot.names.services:
        step = f"See whether it listens on that port: {context.kubectl('describe', 'service', target)}"
    else:
        kind, step = Kind.EXTERNAL, f"Check that {target} is up, and that no firewall lies between it and the cluster."
    # One client's word is not enough against a service here that looks well, a bare address, or DNS.
    if target != call.caller and (
        target in context.snapshot.names.services or call.error is ClientError.LOOKUP or is_ip(target)
    ):
        weight = min(weight, DOUBTFUL - 0.1)
    found = finding_about(
        target, fault, f"{statement}: {quote(call.example)}", query, weight, since, [step], cite([call])
    )
    return replace(found, kind=kind, victims=frozenset({target, call.caller}))
