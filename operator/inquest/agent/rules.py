"""The rules as a proposer: the best candidates, as hypotheses."""

from collections.abc import Sequence

from inquest import thresholds as th
from inquest.agent.ranking import Candidate
from inquest.faults import Fault
from inquest.mechanism import Explanation, explain, trigger
from inquest.mechanism.facts import Site
from inquest.resource.hypothesis import Hypothesis, Prediction, Signal
from inquest.signals import wording
from inquest.signals.meaning import meaning_of

MOST = 4
"""Hypotheses of each kind in one cycle. Each raises the bar for the next."""


def propose(candidates: Sequence[Candidate], *, faint: bool) -> list[Hypothesis]:
    """Findings and the owners of harm; with `faint`, what merely changed too."""
    remaining = [candidate for candidate in candidates if not candidate.cleared]
    found = [c for c in remaining if c.finding and c.finding.weight >= th.HARMFUL]
    owners = [c for c in remaining if c not in found and any(share.fraction >= th.QUIET for _, share in c.owned)]
    changed = [c for c in remaining if c not in found and c not in owners and not c.finding] if faint else []
    return [hypothesis(candidate) for group in (found, owners, changed) for candidate in group[:MOST]]


def site_of(candidate: Candidate) -> Site | None:
    owned = {harm.kind: (harm, share) for harm, share in reversed(candidate.owned)}
    return (
        Site(candidate.view, candidate.name, {harm.kind: owned[harm.kind] for harm, _ in candidate.owned})
        if owned
        else None
    )


def diagnose(candidate: Candidate) -> tuple[str, str]:
    """What seems wrong with it: a fault's name, and a clause."""
    if candidate.finding:
        return candidate.finding.fault, candidate.finding.statement
    if site := site_of(candidate):
        explanation = explain(site)
        cause = trigger.find(site, explanation)
        named = cause.fault if cause and cause.culprit == site.name else None
        return named or explanation.mechanism.fault, clause(site, explanation)
    shift = candidate.shift
    if shift is None:
        return Fault.OTHER, f"{candidate.name} changed, but too little to affect requests"
    info, detail = meaning_of(shift.key), shift.key.detail
    resource = Fault.CPU_SATURATION if detail.startswith("cpu") else Fault.MEMORY_LEAK
    by_role = {"errors": Fault.ERRORS, "log": Fault.ERRORS, "latency": Fault.LATENCY, "step": Fault.BEHAVIOUR_CHANGE}
    return resource if info.of_container else by_role.get(info.role, Fault.OTHER), wording.change(shift)


def clause(site: Site, explanation: Explanation) -> str:
    shown = f": {wording.change(explanation.shifts[0])}" if explanation.shifts else ""
    shown = shown.replace(f": {wording.of(site.name)} ", ": its ", 1)
    return f"{site.name} {explanation.mechanism.says}{shown}"


def hypothesis(candidate: Candidate) -> Hypothesis:
    fault, statement = diagnose(candidate)
    finding = candidate.finding if candidate.finding and candidate.finding.weight >= th.HARMFUL else None
    prediction = Prediction(
        signal=Signal.STATE if finding else Signal.SHARE,
        subject=candidate.name,
        detail=finding.fault if finding else "",
    )
    shares = [
        f"{wording.percent(share.fraction)} of this starts at {share.name}: {harm}" for harm, share in candidate.owned
    ]
    return Hypothesis(
        kind=candidate.kind,
        name=candidate.name,
        fault=fault,
        statement=statement,
        evidence=[*(finding.evidence if finding else ()), *shares[:2]][:8],
        predictions=[prediction],
    )
