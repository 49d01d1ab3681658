"""What to try next: the step most likely to end the incident first, and then those of the runbook that apply."""

import re
from collections.abc import Mapping

from inquest.agent.state import Run
from inquest.kube.findings import Change, ChangeKind
from inquest.kube.placeholders import placeholders, software
from inquest.mechanism import facts, trigger
from inquest.resource.hypothesis import Kind
from inquest.signals.comparison import Comparison
from inquest.verify.outcome import Proof

MAX_OBJECT_STEPS, MAX_STEPS, MAX_OWN_STEPS = 3, 5, 8
"""A team's own page may fill the status. General advice should not."""

_EXCEPTION = re.compile(r"\w(?:Error|Exception)\b|\bpanic\b|(?i:\bfatal\b)")


def next_steps(run: Run, view: Comparison, proof: Proof) -> tuple[str | None, list[str]]:
    """The runbook's name, and the steps. For a suspect, `proof` holds what is only believed."""
    change = proof.trigger.change if proof.trigger else None
    steps = [*(proof.finding.next_steps if proof.finding else ()), *(change.next_steps if change else ())]
    steps = steps[:MAX_OBJECT_STEPS]
    mechanism = proof.explanation.mechanism if proof.explanation else None
    named = mechanism.runbook if mechanism and mechanism.fault == proof.fault else ""
    pages = run.library.search(f"{proof.name} {_place(proof)}", proof.fault, named)
    if not (page := pages[0] if pages else run.library.get("unknown")):
        return None, steps
    if proof.finding and not change:
        change = trigger.before_finding(view, proof.finding)
    values = _values(view, proof, run.source.namespace)
    steps += page.steps(values, _holding(view, proof, change, values))
    return page.name, list(dict.fromkeys(steps))[: MAX_STEPS if page.built_in else MAX_OWN_STEPS]


def _place(proof: Proof) -> str:
    return proof.site.name if proof.site and not proof.finding else proof.name


def _caller(view: Comparison, proof: Proof) -> str:
    """The client whose calls to the place suffer."""
    place, site = _place(proof), proof.site
    known = [site.share.place.through, site.origin.service] if site else []
    known += [complaint.caller for complaint in view.present.complaints if complaint.target == place]
    return next((name for name in (*known, *view.graph.callers(place)) if name and name != place), "")


def _bad_pod(proof: Proof) -> str:
    odd = facts.odd_pod(proof.site) if proof.site and facts.one_pod(proof.site) is not None else None
    return odd[0] if odd else ""


def _values(view: Comparison, proof: Proof, namespace: str) -> dict[str, str]:
    """The placeholders that this incident has a value for."""
    values: dict[str, str] = {}
    for party, name in (("culprit", proof.name), ("place", _place(proof)), ("caller", _caller(view, proof))):
        is_workload = name and (name != proof.name or proof.kind is Kind.SERVICE)
        located = view.context.cluster.locate(name) if is_workload else None
        fields = {"name": name} | (placeholders(*located, _bad_pod(proof)) if located else {})
        values |= {f"{party}.{field}": value for field, value in fields.items() if value}
    there = values.get("culprit.namespace", namespace)
    return values | {"name": proof.name.removesuffix(f".{there}" * (there != namespace)), "namespace": there}


def _holding(view: Comparison, proof: Proof, change: Change | None, values: Mapping[str, str]) -> set[str]:
    """The faults and conditions that a step may ask for."""
    site, explanation, subject = proof.site, proof.explanation, view.context.subject
    located = view.context.cluster.locate(_place(proof))
    serving = None
    if subject and subject in view.graph:
        serving = {subject, *view.graph.below(subject), *view.graph.above(subject)}
    conditions = {
        "change": change and change.next_steps,
        "rollout": change and change.kind is ChangeKind.ROLLOUT,
        "other_culprit": proof.name != _place(proof),
        "bystander": serving and proof.name not in serving,
        "external": (site.share.kind if site and not proof.finding else proof.kind) is Kind.EXTERNAL,
        "quoted": _EXCEPTION.search(proof.finding.statement) if proof.finding else explanation and explanation.quote,
        "one_pod": values.get("place.pod") == _bad_pod(proof),
        "stopped": site and facts.not_consuming(site) is not None,
        "flood": site and facts.more_calls(site) is not None,
        software(located[1])[0] if located else "": True,
    }
    return {proof.fault, *(name for name, holds in conditions.items() if name and holds)}
