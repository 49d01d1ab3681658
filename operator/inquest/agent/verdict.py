"""Write the diagnosis: the causes with their proof, the suspects with why they fell, and what could not be seen."""

from inquest.agent import proving
from inquest.agent.case import Case, Trial
from inquest.agent.gaps import blind, gaps
from inquest.agent.suspects import list_suspects, ranked
from inquest.analysis import phrases
from inquest.analysis import thresholds as th
from inquest.analysis.triage.clues import FAILING, LAGGING, Clue, Lead, best, gather
from inquest.analysis.triage.naming import PLACE_ONLY
from inquest.proof.verifier import Verifier
from inquest.resource.base import moment
from inquest.resource.diagnosis import (
    MAX_CAUSES,
    MAX_TIMELINE,
    Cause,
    Diagnosis,
    Moment,
    Phase,
    Reason,
    Suspect,
)

MAX_STEPS = 5
_FAINT = 2.0
"""The weight under which an unproven lead is within a healthy system's noise."""


def wait(case: Case) -> None:
    """Show the suspects as unverified, and say when to look again."""
    first = case.diagnosis.reason is not Reason.AWAITING_DATA
    proving.keep_pending(case)
    case.diagnosis.work.resume_at = moment(case.source.now() + case.settings.proof.poll + 0.5)
    suspects = list_suspects(case, shown=set())
    lead = f"{suspects[0].name} ({suspects[0].fault})" if suspects else "the suspect"
    summary = f"Suspecting {lead}, unverified. Waiting for fresh data to test it on."
    _write(case, Phase.VERIFYING, Reason.AWAITING_DATA, f"Unverified: {lead}", summary, [], suspects)
    if first:
        case.tell("Waiting", summary)


def finish(case: Case) -> None:
    work = case.diagnosis.work
    work.pending, work.resume_at, work.wait_until = [], None, None
    causes = [_cause(case, trial) for trial in case.confirmed[:MAX_CAUSES]]
    suspects = list_suspects(case, shown={cause.name for cause in causes})
    if causes:
        named = [f"{c.name} ({c.fault}{', recovered' if c.recovered else ''})" for c in causes]
        summary = " Also: ".join(cause.account for cause in causes)
        _write(
            case, Phase.CONFIRMED, Reason.VERIFIED, f"Confirmed: {phrases.listing(named)}", summary, causes, suspects
        )
        return
    reason, summary = _inconclusive(case, suspects[0].name if suspects else None)
    if reason is Reason.NO_ANOMALY:
        suspects = suspects[:3]
    elif suspects:
        summary += f" Best suspect: {suspects[0].name} ({suspects[0].fault})."
        lead = next((lead for lead in ranked(case) if lead.name == suspects[0].name), None)
        suspects[0].next_steps = next_steps(case, lead)[1] if lead else []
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


def _inconclusive(case: Case, suspect: str | None) -> tuple[Reason, str]:
    assert case.first_verifier
    fresh = case.first_verifier.held.looks
    leads = [lead for lead in case.first_leads if not lead.cleared and (lead.stands or lead.weight >= _FAINT)]
    leads += [lead for lead in case.first_verifier.leads if lead.stands and lead.weight >= _FAINT]
    outcome = next((t.outcome.otherwise for t in case.trials if t.hypothesis.name == suspect), None)
    if not fresh and not case.source.live and (case.cluster.taken or leads):
        return Reason.NO_FRESH_DATA, "The recording holds nothing fresh to test a suspect on."
    if not leads:
        if blind(case):
            return Reason.MISSING_DATA, "Nothing wrong was seen, but not everything could be seen: read the gaps."
        if case.cut.onset is None or not any(lead.name == case.symptom for lead in case.first_leads):
            return Reason.NO_ANOMALY, "Nothing that matters changed, and Kubernetes' state shows no cause."
    if outcome is Reason.NOT_REPRODUCED:
        return outcome, "The trouble was gone from the held-back data, so nothing is proven."
    if outcome is Reason.NO_FRESH_DATA:
        return Reason.MISSING_DATA if blind(case) else outcome, "No fresh data came to test the suspect on."
    reason = Reason.MISSING_DATA if blind(case) else Reason.NOT_PROVEN
    return reason, "Something is wrong, but no cause could be proven."


def _cause(case: Case, trial: Trial) -> Cause:
    lead, verifier, hypothesis = trial.outcome.lead, case.verifier, trial.hypothesis
    assert lead and verifier
    account = phrases.sentence(phrases.statement(lead, verifier.scene) + phrases.effect(lead))
    if lead.fault in PLACE_ONLY:
        account += " The place is proven; the trigger is unknown."
    if trial.outcome.recovered:
        account += " It has since recovered."
    path, chain = _chain(lead, verifier)
    runbook, steps = next_steps(case, lead)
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


def next_steps(case: Case, lead: Lead) -> tuple[str | None, list[str]]:
    """Steps for these very objects first, then those of the most relevant runbook."""
    pages = [page for page in case.runbooks.get(lead.name, ()) if not page.faults or lead.fault in page.faults]
    pages = pages or case.library.search(lead.name, lead.fault)
    steps = [*(lead.finding.next_steps if lead.finding else ()), *(lead.change.next_steps if lead.change else ())][:3]
    steps += pages[0].steps(name=lead.name, namespace=case.source.namespace) if pages else []
    return pages[0].name if pages else None, list(dict.fromkeys(steps))[:MAX_STEPS]


def _timeline(case: Case) -> list[Moment]:
    cut, onset = case.cut, case.scene.onset
    near = [c for c in case.scene.changes if onset - th.LOOKBACK <= c.time <= (cut.ended or cut.time) + th.CHANGE_AFTER]
    near.sort(key=lambda change: abs(change.time - onset))
    entries = [(change.time, change.statement) for change in near[: MAX_TIMELINE // 2]]
    leaks = {key.subject: ramp.start for key, ramp in case.ramps.items()}
    culprits = {trial.hypothesis.name for trial in case.confirmed}
    entries += [
        (start, f"{phrases.of(name)} memory begins to climb") for name, start in leaks.items() if name in culprits
    ]
    entries += [
        (time, what)
        for time, what in ((cut.onset, "The symptom begins, to within a sample"), (cut.ended, "The symptom has ended"))
        if time
    ]
    return [Moment(at=moment(time), what=what) for time, what in sorted(entries)][:MAX_TIMELINE]
