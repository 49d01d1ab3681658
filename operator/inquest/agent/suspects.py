"""The suspects of a diagnosis: who else was considered, best first, and why each fell or is unproven."""

from inquest import thresholds as th
from inquest.agent import ranking, rules
from inquest.agent.ranking import Candidate
from inquest.agent.state import State, Trial
from inquest.faults import Fault
from inquest.resource.diagnosis import MAX_SUSPECTS, Cause, Suspect
from inquest.resource.hypothesis import Kind, Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison
from inquest.signals.logs import is_error
from inquest.signals.series import Key
from inquest.symptom import harms, of_requests
from inquest.verify.outcome import Rule

BESIDE_A_CAUSE = 4
"""Suspects shown when a cause is confirmed. More would push the verdict off the screen."""


def ranked(state: State) -> list[Candidate]:
    verifier = state["verifier"]
    assert verifier
    view = next(iter(verifier.looks), None)
    if view and not harms(view):  # The episode that ended was no harm, so what changed may lie after it.
        view = verifier.view
    after = view.once("ranked", lambda: ranking.rank(view, state["timing"].cut)) if view else []
    return ranking.merged(state["candidates"], after)


def list_suspects(state: State, causes: list[Cause]) -> list[Suspect]:
    verifier = state["verifier"]
    assert verifier
    places = {proof.site.name for each in state["trials"] if (proof := each.outcome.proof) and proof.site}
    shown = {cause.name for cause in causes}
    tried = {each.hypothesis.name: each for each in reversed(state["trials"]) if each.hypothesis.name not in shown}
    # The culprit's own callers are the loudest, and the first that a person would blame.
    victims = {name: cause for cause in causes for name in cause.path[1:] if name not in shown | places}
    suspects = [each for name, cause in victims.items() if (each := _victim(verifier.view, name, cause))][:2]
    candidates = [c for c in ranked(state) if c.name not in {*shown, *places, *victims}]
    if causes:
        candidates = [c for c in candidates if c.finding or c.owned or c.name in tried][
            : BESIDE_A_CAUSE - len(suspects)
        ]
    suspects += [_suspect(candidate, tried.get(candidate.name)) for candidate in candidates[:MAX_SUSPECTS]]
    named = shown | {suspect.name for suspect in suspects}
    extra = [_proposed(t) for name, t in tried.items() if name not in named and t.hypothesis.proposed_by != "rules"][
        -2:
    ]
    extra += _always_loud(state["view"], named | {suspect.name for suspect in extra})
    return suspects[: MAX_SUSPECTS - len(extra)] + extra


def _victim(view: Comparison, name: str, cause: Cause) -> Suspect | None:
    harm = next((harm for harm in of_requests(view, name) if harm.shift.holds), None)
    shifts = (
        (c, view.shift(Key(Signal.COMPLAINT, name, peer=c.target))) for c in view.present.complaints if c.caller == name
    )
    heard = next((complaint for complaint, shift in shifts if shift is None or shift.holds), None)
    if not harm and not heard:
        return None
    seen = str(harm) if harm else f"it logs failed calls to {heard.target if heard else ''}"
    fault = Fault.LATENCY if harm and harm.measure == "latency" else Fault.ERRORS
    return Suspect(account=f"{name} is a victim of {cause.name}: {seen}.", fault=fault, kind=Kind.SERVICE, name=name)


def _suspect(candidate: Candidate, trial: Trial | None) -> Suspect:
    fault, seen = rules.diagnose(candidate)
    outcome = trial.outcome if trial else None
    if candidate.cleared:
        account = f"{candidate.name} is ruled out, as {candidate.cleared}: {seen}."
    elif outcome and outcome.why and (candidate.owned or candidate.finding or outcome.rule is not Rule.LASTING):
        account = f"{wording.sentence(seen)} Unproven: {outcome.why}."
    elif candidate.finding:
        account = f"{wording.sentence(seen)} Unproven: nothing shows that this affects requests."
    elif candidate.owned:
        account = f"{wording.sentence(seen)} Unproven: it showed only after the cut, so no later data can test it."
    else:
        account = f"{wording.sentence(seen)} No measured harm starts there."
    checks = outcome.checks[:8] if outcome and (candidate.owned or candidate.finding) else []
    return Suspect(account=account, checks=checks, fault=fault, kind=candidate.kind, name=candidate.name)


def _proposed(trial: Trial) -> Suspect:
    blamed, outcome = trial.hypothesis, trial.outcome
    account = f"{blamed.name} was proposed by {blamed.proposed_by}. Unproven: {wording.sentence(outcome.why)}"
    return Suspect(account=account, checks=outcome.checks[:8], fault=blamed.fault, kind=blamed.kind, name=blamed.name)


def _always_loud(view: Comparison, named: set[str]) -> list[Suspect]:
    """The service that a search for errors would turn up first, though nothing about it changed."""
    keys = [k for k in view.past.series if k.signal is Signal.LOG and k.subject not in named and is_error(k.detail)]
    key = max(keys, key=lambda key: len(view.past.get(key)), default=None)
    shift = view.shift(key) if key else None
    if not key or not shift or shift.holds or min(shift.usual, shift.observed) < th.FEW * th.NEW_LINES:
        return []
    account = f"{key.subject} is ruled out, as it logged errors before the onset too: {wording.observed(shift)}."
    return [Suspect(account=account, fault=Fault.ERRORS, kind=Kind.SERVICE, name=key.subject)]
