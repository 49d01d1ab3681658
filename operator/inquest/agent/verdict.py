"""Write the diagnosis: the causes with their proof, the suspects with why they fell, and what could not be seen."""

from inquest.agent import proving
from inquest.agent.case import Case, Trial
from inquest.agent.gaps import blind, gaps
from inquest.analysis import phrases, rules
from inquest.analysis import thresholds as th
from inquest.analysis.triage.clues import FAILING, LAGGING, Clue, Lead, best, gather
from inquest.faults import Fault
from inquest.proof.verifier import Verifier
from inquest.resource.base import moment
from inquest.resource.diagnosis import (
    MAX_CAUSES,
    MAX_SUSPECTS,
    MAX_TIMELINE,
    Cause,
    Diagnosis,
    Moment,
    Phase,
    Reason,
    Suspect,
)

MAX_STEPS = 5
_TRIGGER_UNKNOWN = {Fault.ERRORS, Fault.LATENCY, Fault.BEHAVIOUR_CHANGE, Fault.UNREACHABLE, Fault.OTHER}
_FAINT = 2.0
"""The weight under which an unproven lead is within a healthy system's noise."""


def wait(case: Case) -> None:
    """Show the suspects as unverified, and say when to look again."""
    first = case.diagnosis.reason is not Reason.AWAITING_DATA
    proving.keep_pending(case)
    case.diagnosis.work.resume_at = moment(case.source.now() + case.settings.proof.poll + 0.5)
    suspects = _suspects(case, shown=set())
    lead = f"{suspects[0].name} ({suspects[0].fault})" if suspects else "the suspect"
    summary = f"Suspecting {lead}, unverified. Waiting for fresh data to test it on."
    _write(case, Phase.VERIFYING, Reason.AWAITING_DATA, f"Unverified: {lead}", summary, [], suspects)
    if first:
        case.tell("Waiting", summary)


def finish(case: Case) -> None:
    work = case.diagnosis.work
    work.pending, work.resume_at, work.wait_until = [], None, None
    causes = [_cause(case, trial) for trial in case.confirmed[:MAX_CAUSES]]
    suspects = _suspects(case, shown={cause.name for cause in causes})
    if causes:
        named = [f"{c.name} ({c.fault}{', recovered' if c.recovered else ''})" for c in causes]
        summary = " Also: ".join(cause.account for cause in causes)
        _write(
            case, Phase.CONFIRMED, Reason.VERIFIED, f"Confirmed: {phrases.listing(named)}", summary, causes, suspects
        )
        return
    reason, summary = _inconclusive(case)
    if reason is Reason.NO_ANOMALY:
        suspects = suspects[:3]
    elif suspects:
        summary += f" Best suspect: {suspects[0].name} ({suspects[0].fault})."
        lead = next((lead for lead in _ranked(case) if lead.name == suspects[0].name), None)
        suspects[0].next_steps = _steps(case, lead)[1] if lead else []
    _write(case, Phase.INCONCLUSIVE, reason, f"Inconclusive: {reason}", summary, [], suspects)


def _write(
    case: Case, phase: Phase, reason: Reason, answer: str, summary: str, causes: list[Cause], suspects: list[Suspect]
) -> None:
    case.diagnosis = Diagnosis(
        answer=answer,
        causes=causes,
        gaps=gaps(case),
        phase=phase,
        reason=reason,
        summary=summary,
        suspects=suspects,
        timeline=_timeline(case),
        work=case.diagnosis.work,
    )


def _inconclusive(case: Case) -> tuple[Reason, str]:
    assert case.first_verifier
    fresh = case.first_verifier.held.looks
    leads = [lead for lead in case.first_leads if not lead.cleared and (lead.stands or lead.weight >= _FAINT)]
    outcomes = [t.outcome for t in case.trials if leads and t.hypothesis.name == leads[0].name]
    if not fresh and not case.source.live and (case.cluster.taken or leads):
        return Reason.NO_FRESH_DATA, "The recording holds nothing fresh to test a suspect on."
    if not leads:
        if blind(case):
            return Reason.MISSING_DATA, "Nothing wrong was seen, but not everything could be seen: read the gaps."
        if case.cut.onset is None or not any(lead.name == case.symptom for lead in case.first_leads):
            return Reason.NO_ANOMALY, "Nothing that matters changed, and Kubernetes' state shows no cause."
    elif outcomes and all(not any(check.passed for check in o.checks) and "gone" in o.why for o in outcomes):
        return Reason.NOT_REPRODUCED, "The trouble was gone from the held-back data, so nothing is proven."
    elif any(outcome.reason is Reason.NOT_REPRODUCED for outcome in outcomes):
        return Reason.NOT_REPRODUCED, "The held-back data does not bear the suspicion out."
    elif outcomes and all(o.reason is Reason.AWAITING_DATA and "no " in o.why for o in outcomes):
        return Reason.MISSING_DATA if blind(
            case
        ) else Reason.NO_FRESH_DATA, "No fresh data came to test the suspect on."
    return Reason.MISSING_DATA if blind(
        case
    ) else Reason.NOT_PROVEN, "Something is wrong, but no cause could be proven."


def _cause(case: Case, trial: Trial) -> Cause:
    lead, verifier, hypothesis = trial.outcome.lead, case.verifier, trial.hypothesis
    assert lead and verifier
    account = phrases.sentence(phrases.statement(lead, verifier.scene) + phrases.effect(lead))
    if lead.fault in _TRIGGER_UNKNOWN:
        account += " The place is proven; the trigger is unknown."
    if trial.outcome.recovered:
        account += " It has since recovered."
    path, chain = _chain(lead, verifier)
    runbook, steps = _steps(case, lead)
    claimed = [f"{hypothesis.proposed_by} says: {hypothesis.statement}"] if hypothesis.proposed_by != "rules" else []
    return Cause(
        account=account,
        chain=chain,
        checks=trial.outcome.checks[:8],
        evidence=[*claimed, *hypothesis.evidence][:8],
        fault=lead.fault,
        kind=lead.kind,
        name=lead.name,
        next_steps=steps,
        path=path[:16],
        proposed_by=hypothesis.proposed_by,
        recovered=trial.outcome.recovered,
        runbook=runbook,
    )


def _chain(lead: Lead, verifier: Verifier) -> tuple[list[str], str]:
    scene, clues = verifier.scene, gather(verifier.shifts)

    def harm(name: str) -> str:
        shift = best(clues.get(name, {}), Clue.ERRORS) or best(clues.get(name, {}), Clue.LATENCY)
        word = "errors" if shift and shift.key.detail == "error_ratio" else "latency"
        return f"{name} ({word} {phrases.amount(shift.key, shift.observed)})" if shift else name

    def troubled(name: str) -> bool:
        return best(clues.get(name, {}), *FAILING, *LAGGING, Clue.LOUD) is not None

    head = f"{lead.name} ({lead.fault})"
    if not scene.mapped:
        tied = scene.symptom not in (None, lead.name)
        return [], f"{head} → {harm(scene.symptom or '')}; tied by a shared onset, with no call graph" if tied else head
    victims = sorted(lead.finding.victims) if lead.finding else sorted(scene.nodes.get(lead.name, ()))
    starts = [name for name in (lead.name, *victims) if name in scene.graph] or [lead.name]
    tops = [scene.symptom] if scene.symptom else [n for n in scene.graph.above(starts[0]) if troubled(n)][-1:]
    paths = ([start] if start == top else scene.graph.path(start, top, troubled) for start in starts for top in tops)
    path = list(dict.fromkeys([lead.name, *next((path for path in paths if path), tops)]))
    return path, " → ".join([head, *map(harm, path[1:])])


def _steps(case: Case, lead: Lead) -> tuple[str | None, list[str]]:
    """Steps for these very objects first, then those of the most relevant runbook."""
    pages = [page for page in case.runbooks.get(lead.name, ()) if not page.faults or lead.fault in page.faults]
    pages = pages or case.library.search(lead.name, lead.fault)
    steps = [*(lead.finding.next_steps if lead.finding else ()), *(lead.change.next_steps if lead.change else ())][:3]
    steps += pages[0].steps(name=lead.name, namespace=case.source.namespace) if pages else []
    return pages[0].name if pages else None, list(dict.fromkeys(steps))[:MAX_STEPS]


def _ranked(case: Case) -> list[Lead]:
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


def _suspects(case: Case, shown: set[str]) -> list[Suspect]:
    verifier, suspects = case.first_verifier, {}
    assert verifier
    tried = {t.hypothesis.name: t for t in reversed(case.trials) if t.hypothesis.name not in shown}
    after = {lead.name: lead for lead in verifier.leads}
    room = MAX_SUSPECTS - 3 if shown else MAX_SUSPECTS
    for lead in _ranked(case):
        if lead.name in shown or len(suspects) >= room or (shown and lead.clues.keys() == {Clue.ODD}):
            continue
        trial, fresh = tried.get(lead.name), after.get(lead.name)
        why = (fresh and (fresh.cleared or fresh.doubt)) or (trial and trial.outcome.why) or lead.cleared or lead.doubt
        done = (
            trial.outcome.checks if trial else verifier.examine(rules.predictions(lead)[0]) if len(suspects) < 2 else []
        )
        seen = phrases.statement(lead, verifier.scene if lead is fresh else case.scene)
        verdict = "Ruled out" if (fresh or lead).cleared else "Unproven"
        account = f"{seen}. {verdict}: {why or 'it showed only after the cut, with nothing left to test it on'}."
        suspects[lead.name] = Suspect(account=account, checks=done, fault=lead.fault, kind=lead.kind, name=lead.name)
    for name, trial in reversed(tried.items()):
        if name not in suspects and (proposed := trial.hypothesis).proposed_by != "rules":
            account = f"Proposed by {proposed.proposed_by}. Unproven: {trial.outcome.why}."
            done = trial.outcome.checks
            suspects[name] = Suspect(account=account, checks=done, fault=proposed.fault, kind=proposed.kind, name=name)
    ranked = list(suspects.values())
    return ranked if len(ranked) <= MAX_SUSPECTS else [*ranked[: MAX_SUSPECTS - 2], *ranked[-2:]]


def _timeline(case: Case) -> list[Moment]:
    cut, onset = case.cut, case.scene.onset
    near = [c for c in case.scene.changes if onset - th.LOOKBACK <= c.time <= (cut.ended or cut.time) + th.CHANGE_AFTER]
    near.sort(key=lambda change: abs(change.time - onset))
    entries = [(change.time, change.statement) for change in near[: MAX_TIMELINE // 2]]
    leaks = {key.subject: ramp.start for key, ramp in case.ramps.items()}
    culprits = {trial.hypothesis.name for trial in case.confirmed}
    entries += [(start, f"{name}'s memory begins to climb") for name, start in leaks.items() if name in culprits]
    entries += [(time, what) for time, what in ((cut.onset, "Onset"), (cut.ended, "The symptom ends")) if time]
    return [Moment(at=moment(time), what=what) for time, what in sorted(entries)][:MAX_TIMELINE]
