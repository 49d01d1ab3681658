"""The suspects of a diagnosis: who else was considered, best first, and why each fell or is unproven."""

from inquest.agent.case import Case, Trial
from inquest.analysis import phrases
from inquest.analysis.measures.logs import is_error
from inquest.analysis.triage.clues import Clue, Lead
from inquest.faults import Fault
from inquest.proof.verifier import Verifier
from inquest.resource.diagnosis import MAX_SUSPECTS, Suspect
from inquest.resource.hypothesis import Kind, Signal

BESIDE_A_CAUSE = 4
"""Suspects shown when a cause is confirmed. More would push the verdict off the screen."""
_LOUD = 5.0
"""Error lines a minute from which a person would suspect a service."""


def ranked(case: Case) -> list[Lead]:
    """The leads from both sides of the cut. Suspicion needs no blindfold: only proof does."""
    after = case.first_verifier.leads if case.first_verifier else []
    weights: dict[str, float] = {}
    leads: dict[str, Lead] = {}
    for side, share in ((case.first_leads, 0.5), (after, 1.0), (case.leads, 0.01)):
        for lead in side:
            weights[lead.name] = weights.get(lead.name, 0.0) + share * lead.weight * (0.01 if lead.cleared else 1)
            if lead.name not in leads or (side is after and (not lead.cleared or leads[lead.name].cleared)):
                leads[lead.name] = lead
    return sorted(leads.values(), key=lambda lead: -weights[lead.name])


def list_suspects(case: Case, shown: set[str]) -> list[Suspect]:
    """All but the causes in `shown`."""
    verifier = case.first_verifier
    assert verifier
    tried = {t.hypothesis.name: t for t in reversed(case.trials) if t.hypothesis.name not in shown}
    leads = [lead for lead in ranked(case) if lead.name not in shown and not _trifling(lead)]
    if shown:
        # The culprit's own callers are the loudest, and the first that a person would blame.
        leads.sort(key=lambda lead: lead.victim_of not in shown)
        leads = [lead for lead in leads if lead.finding or lead.weight >= 1 or lead.name in tried][:BESIDE_A_CAUSE]
    leads = leads[:MAX_SUSPECTS]
    suspects = [_suspect(lead, tried.get(lead.name), case, verifier, first=lead is leads[0]) for lead in leads]
    named = shown | {suspect.name for suspect in suspects}
    extra = [_proposed(t) for name, t in tried.items() if name not in named and t.hypothesis.proposed_by != "rules"][
        -2:
    ]
    extra += _always_loud(case, named | {suspect.name for suspect in extra})
    return suspects[: MAX_SUSPECTS - len(extra)] + extra


def _trifling(lead: Lead) -> bool:
    trifles = {Clue.ODD, Clue.QUIET} if lead.cleared else {Clue.ODD}
    return (
        bool(lead.clues)
        and lead.clues.keys() <= trifles
        and not lead.finding
        and (bool(lead.cleared) or lead.weight < 1)
    )


def _suspect(lead: Lead, trial: Trial | None, case: Case, verifier: Verifier, *, first: bool) -> Suspect:
    fresh = next((other for other in verifier.leads if other.name == lead.name), None)
    latest = fresh or lead
    told = latest if latest.cleared else lead
    seen = phrases.statement(told, verifier.scene if told is fresh else case.scene)
    done = [check for check in trial.outcome.checks if not (check.passed and latest.cleared)] if trial else []
    if latest.victim_of:
        account = f"{lead.name} is a victim of {latest.victim_of}: {seen}."
        done = done or (verifier.ownership(latest) if first else [])
    elif latest.cleared:
        account = f"{lead.name} is ruled out, as {latest.cleared}: {seen}."
    else:
        why = (fresh and fresh.doubt) or (trial and trial.outcome.why) or lead.doubt
        account = f"{seen}. Unproven: {why or 'it showed only after the cut, with nothing left to test it on'}."
    return Suspect(account=account, checks=done, fault=lead.fault, kind=lead.kind, name=lead.name)


def _proposed(trial: Trial) -> Suspect:
    blamed = trial.hypothesis
    account = f"{blamed.name} was proposed by {blamed.proposed_by}. Unproven: {trial.outcome.why}."
    return Suspect(account=account, checks=trial.outcome.checks, fault=blamed.fault, kind=blamed.kind, name=blamed.name)


def _always_loud(case: Case, named: set[str]) -> list[Suspect]:
    """The service that a search for errors would turn up first, though nothing about it changed."""
    comparison, window = case.scene.comparison, case.scene.window
    keys = [k for k in case.measures.series if k.signal is Signal.LOG and k.subject not in named and is_error(k.detail)]
    key = max(keys, key=lambda key: len(comparison.before(key)), default=None)
    shift = comparison.compare(key, True, window, case.bar) if key else None
    if not key or not shift or shift.holds or min(shift.usual, shift.observed) < _LOUD:
        return []
    account = f"{key.subject} is ruled out, as it logged errors before the onset too: {phrases.observed(shift)}."
    return [Suspect(account=account, fault=Fault.ERRORS, kind=Kind.SERVICE, name=key.subject)]
