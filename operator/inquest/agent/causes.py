"""A verified cause, written out for the person on call."""

from dataclasses import replace

from inquest.agent import rules
from inquest.agent.next_steps import next_steps
from inquest.agent.state import State, Trial
from inquest.attribution.origins import Part
from inquest.kube.findings import ClientError
from inquest.mechanism import trigger
from inquest.resource.diagnosis import Cause
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Measure
from inquest.symptom import Harm, calls_known
from inquest.verify.outcome import Proof

_WORDS: dict[Measure, str] = {"failures": "errors", "latency": "latency"}
_CALLS = {
    ClientError.REFUSED: "are refused",
    ClientError.TIMED_OUT: "time out",
    ClientError.LOOKUP: "fail to resolve its name",
    ClientError.CERTIFICATE: "fail on its certificate",
    ClientError.RESET: "are reset",
}


def cause(state: State, trial: Trial) -> Cause:
    proof, hypothesis, verifier = trial.outcome.proof, trial.hypothesis, state["verifier"]
    assert proof and verifier
    view = proof.site.view if proof.site else verifier.view
    path, chain = _chain(view, proof)
    runbook, steps = next_steps(state["run"], view, proof)
    agreeing = (t.hypothesis for t in state["trials"] if t.outcome.proof and t.outcome.proof.name == proof.name)
    told = [each for each in agreeing if each.proposed_by != "rules"][:1]
    claimed = [line for h in told for line in (f"{h.proposed_by} says: {h.statement or h.fault}", *h.evidence[:3])]
    shown = proof.explanation.shifts[1:3] if proof.explanation else ()
    found = [*(proof.finding.evidence if proof.finding else ()), *map(wording.change, shown)]
    return Cause(
        account=_account(view, proof),
        chain=chain,
        checks=trial.outcome.checks[:8],
        evidence=list(dict.fromkeys([*claimed, *found, *hypothesis.evidence]))[:8],
        fault=proof.fault,
        kind=proof.kind,
        name=proof.name,
        next_steps=steps,
        path=path[:16],
        proposed_by=hypothesis.proposed_by,
        recovered=proof.recovered,
        runbook=runbook,
        share=round(100 * proof.site.share.fraction)
        if proof.site and proof.site.harm.measure and not proof.weak
        else None,
        trigger=_trigger(view, proof),
    )


def _trigger(view: Comparison, proof: Proof) -> str:
    if proof.trigger or not proof.finding:
        return proof.trigger.statement if proof.trigger else ""
    change = trigger.before_finding(view, proof.finding)
    return trigger.told(change) if change else ""


def _account(view: Comparison, proof: Proof) -> str:
    site, explanation = proof.site, proof.explanation
    if proof.finding:
        parts = [proof.finding.statement + _effect(view, proof.finding.victims)]
    else:
        assert site and explanation
        parts = [rules.clause(site, explanation), explanation.quote]
        parts += [explanation.contrast] * (not site.origin.operation or site.origin.operation[:80] not in parts[0])
        through = site.share.place.through
        if through and through != site.name and site.origin.part is not Part.OWN:
            parts.append(
                f"{through} {'makes more calls because of' if site.origin.part is Part.MORE_CALLS else 'waits for'} it"
            )
        if proof.trigger:
            parts.insert(int(proof.name == site.name and not proof.trigger.fault), proof.trigger.statement)
    parts.append("No share of the harm could be measured, so the weaker test was used" if proof.weak else "")
    parts.append("It has since recovered" if proof.recovered else "")
    return " ".join(wording.sentence(part) for part in parts if part)


def _effect(view: Comparison, victims: frozenset[str]) -> str:
    """What a mechanism does to its callers, as the end of a sentence."""
    heard = [c for c in view.present.complaints if c.target in victims and c.caller not in victims]
    if not heard:
        return ""
    callers, how = list(dict.fromkeys(complaint.caller for complaint in heard))[:3], _CALLS.get(heard[0].error, "fail")
    return (
        f", so {wording.of(callers[0])} calls to it {how}"
        if len(callers) == 1
        else f", so calls from {wording.listing(callers)} {how}"
    )


def _chain(view: Comparison, proof: Proof) -> tuple[list[str], str]:
    def harm(name: str) -> str:
        for measure, word in _WORDS.items():
            if (shift := view.requests(measure, name)) and shift.holds:
                return f"{name} ({word} {wording.amount(shift.key, shift.observed)})"
        return name

    def troubled(name: str) -> bool:
        return harm(name) != name or any(complaint.caller == name for complaint in view.present.complaints)

    graph, site, head = view.graph, proof.site, f"{proof.name} ({proof.fault})"
    top = view.context.subject or (site.harm.key.subject if site else None)
    starts = [site.name] if site else [proof.name, *sorted(proof.finding.victims if proof.finding else ())]
    top = top or next((name for name in reversed(list(graph.above(starts[0]))) if troubled(name)), starts[0])
    via = [site.share.place.through or site.origin.service] if site and site.origin.service != site.name else []
    ways = ([start] if start == top else graph.path(start, top, troubled) for start in (*via, *starts))
    way = next(filter(None, ways), [])
    if not way and not calls_known(view, top) and top != starts[0]:
        return [], f"{head} → {harm(top)}; both began at the same time, and no call graph is known"
    path = list(dict.fromkeys([proof.name, *(starts if site else ()), *(way or [top])]))
    return path, " → ".join([head, *map(harm, path[1:])])


def _exact(view: Comparison, harm: Harm) -> Harm:
    """As a metric counts it, where spans are only a sample."""
    key = harm.key
    if harm.measure and view.present.sampled("spans", key.subject):
        counted = [s for s in view.measured(harm.measure, key.subject, key.route, key.peer) if s.holds and s.key.detail]
        return replace(harm, shift=counted[0]) if counted else harm
    return harm


def harm_line(view: Comparison, found: list[Harm]) -> str:
    """The strongest harm of each kind, and since when."""
    if not found:
        return ""
    kinds = {harm.kind: harm for harm in reversed(found)}
    shown = [_exact(view, kinds[kind]) for kind in dict.fromkeys(harm.kind for harm in found)][:2]
    subject, context = view.context.subject, view.context
    elsewhere = subject and all(subject not in (harm.key.subject, harm.key.peer) and harm.measure for harm in shown)
    text = ", and ".join(map(str, shown)) + (f", since {wording.clock(context.onset)}" if context.onset_seen else "")
    return wording.sentence(f"{subject} shows no harm itself, but {text}" if elsewhere else text)
