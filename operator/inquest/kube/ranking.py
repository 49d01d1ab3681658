"""Findings in order: one for each cause, victims below what they depend on, the old below the new."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.complaints import client_error
from inquest.kube.context import DOUBTFUL, HARM, LASTING, Context, cite
from inquest.kube.findings import Finding
from inquest.kube.objects import earliest, listed
from inquest.resource.hypothesis import Kind

STALE = 6 * 3600.0
"""What has lasted this long ranks below newer faults. It can still be confirmed, for the alert about it."""
CONFIRMABLE = 0.5
NOISE = 0.1
"""Below this an oddity is not worth a reader's time, even as a suspect."""
HEARD = 0.02
"""What callers' complaints add, to order outages that are otherwise equal."""
_FOLLOWS = "; that may follow from this: "
_SYMPTOMS = frozenset(
    {
        Fault.CRASH_LOOP,
        Fault.READINESS_PROBE_FAILING,
        Fault.LIVENESS_PROBE_FAILING,
        Fault.LIVENESS_PROBE_TOO_EARLY,
        Fault.WRONG_DATABASE_ADDRESS,
        Fault.JOB_FAILED,
        Fault.JOB_STUCK,
        Fault.INIT_CONTAINER_STUCK,
        Fault.POD_NOT_READY,
        Fault.UNREACHABLE,
        Fault.ERRORS,
    }
)
"""Faults that a sound workload shows too when something that it needs is down."""


def rank(context: Context, findings: Iterable[Finding]) -> list[Finding]:
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.kind, finding.name, finding.fault].append(finding)
    merged = [_weigh(context, _merge(group)) for group in alike.values()]
    harming = defaultdict(list)
    for finding in merged:
        for victim in finding.victims if finding.weight > DOUBTFUL else ():
            harming[victim].append(finding)
    ranked = [_demote(context, finding, harming) for finding in merged if finding.weight >= NOISE]
    # A cause keeps from working whatever fails because of it.
    for index, cause in enumerate(ranked):
        followers = {f.name for f in ranked if f.statement.endswith(f"{_FOLLOWS}{cause.statement}")}
        ranked[index] = replace(cause, victims=cause.victims | followers)
    return sorted(ranked, key=lambda f: (-f.weight, -len(f.victims), -(f.since or 0), f.name, f.fault))


def _merge(group: list[Finding]) -> Finding:
    best = max(group, key=lambda finding: finding.weight)
    peers = [finding for finding in group if finding.weight > DOUBTFUL] or [best]
    victims = frozenset().union(*(finding.victims for finding in peers))
    evidence = best.evidence
    if best.kind != Kind.SERVICE and victims:
        evidence = (*evidence, f"It affects {listed(victims, most=8)}")
    return replace(
        best,
        victims=victims,
        since=earliest(finding.since for finding in peers),
        never_worked=all(finding.never_worked for finding in peers),
        evidence=evidence,
    )


def _weigh(context: Context, finding: Finding) -> Finding:
    heard = context.about(*sorted(finding.victims))
    weight = finding.weight + (HEARD if heard and finding.weight >= HARM else 0)
    if finding.since is not None and context.now - finding.since > STALE and weight >= CONFIRMABLE:
        weight = CONFIRMABLE + (weight - CONFIRMABLE) / 10
    quoted = cite(heard) if finding.weight >= HARM else ()
    lasting = not finding.settling and finding.since is not None and context.now - finding.since >= LASTING
    evidence = tuple(dict.fromkeys((*finding.evidence, *quoted)))
    victims = finding.victims | ({finding.name} & {context.question.subject})
    return replace(finding, victims=victims, weight=round(weight, 3), evidence=evidence, lasting=lasting)


def _demote(context: Context, finding: Finding, harming: dict[str, list[Finding]]) -> Finding:
    if finding.fault is Fault.UNREACHABLE and finding.name not in context.snapshot.named:
        # A policy or a DNS setting of the caller's own explains why it cannot reach a host.
        own = (cause for victim in finding.victims for cause in harming.get(victim, ()) if cause is not finding)
        return replace(finding, weight=DOUBTFUL - 0.1) if any(own) else finding
    if finding.kind != Kind.SERVICE:
        return finding
    for name in (finding.name, *sorted(context.callees.get(finding.name, ()))):
        for cause in harming.get(name, ()):
            mutual = finding.name in context.callees.get(cause.name, ()) and _follows(
                context, cause, finding, finding.name
            )
            first = (finding.since or 0, finding.name) < (cause.since or 0, cause.name)
            if cause is not finding and _follows(context, finding, cause, name) and not (mutual and first):
                statement = f"{finding.statement}{_FOLLOWS}{cause.statement}"
                return replace(finding, weight=min(finding.weight, DOUBTFUL - 0.1), statement=statement)
    return finding


def _follows(context: Context, finding: Finding, cause: Finding, through: str) -> bool:
    """Whether `cause`, which harms the service `through`, accounts for the finding."""
    if through == finding.name and cause.fault is finding.fault:
        return cause.name != finding.name
    if through == finding.name and finding.fault is Fault.WRONG_ADDRESS:
        return cause.fault is Fault.WRONG_DNS_POLICY
    if finding.fault not in _SYMPTOMS or not (cause.outage or through == finding.name):
        return False
    if through == finding.name and not cause.outage:
        return finding.fault is Fault.UNREACHABLE and cause.name == finding.name
    if through == finding.name:
        return cause.fault not in _SYMPTOMS
    if any(complaint.target == through for complaint in context.by(finding.name)):
        return True
    if (cause.since or 0) > (finding.since or context.now) + 60:
        return False
    if finding.fault in (Fault.CRASH_LOOP, Fault.JOB_FAILED):
        return any(map(client_error, finding.evidence))
    return not any(context.rollout(workload, finding.since) for workload in context.snapshot.named[finding.name])
