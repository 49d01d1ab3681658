"""The steps that prove: hypothesise, verify, and decide whether to finish, wait or widen."""

from dataclasses import replace
from typing import Literal

from inquest.agent.case import Case, Trial
from inquest.analysis import phrases, rules
from inquest.analysis import thresholds as th
from inquest.analysis.brief import Brief
from inquest.analysis.triage.clues import weight
from inquest.proof.heldback import HeldBack
from inquest.proof.verifier import Outcome, Verifier
from inquest.resource.base import moment
from inquest.resource.diagnosis import MAX_PENDING, Phase, Reason
from inquest.resource.hypothesis import Hypothesis

MAX_OBSERVATIONS = 60
MAX_ROUNDS = 3
"""Times that a model is asked, learning in between only which of its hypotheses failed."""


def brief(case: Case) -> Brief:
    scene = case.scene
    # One line for each kind of sign on each subject, so that the loudest service cannot fill the page.
    kinds = {
        (s.key.subject, s.key.signal, s.rises, th.gauge(s.key.detail).family): s
        for s in sorted(case.shifts, key=weight)
    }
    shifts = sorted(kinds.values(), key=lambda shift: (weight(shift), shift.strength), reverse=True)
    changes = [change.statement for change in scene.changes if change.time >= scene.onset - th.LOOKBACK]
    lines = [*(finding.statement for finding in scene.findings[:8]), *changes[-4:], *map(phrases.change, shifts)]
    return Brief(
        spec=case.spec,
        source=case.past,
        evidence=replace(case.measures.evidence, objects=case.state.objects),
        baseline=case.baseline,
        incident=scene.window,
        edges=scene.graph.edges,
        observations=tuple(lines[:MAX_OBSERVATIONS]),
        leads=tuple(rules.hypotheses(case.leads, scene, doubtful=case.diagnosis.work.cycle > 0)),
        failed=tuple(trial.hypothesis for trial in case.trials if not trial.passed and not trial.waiting),
    )


def hypothesise(case: Case) -> None:
    """The rules always propose. A model joins once they have failed to confirm, or at once if it is set to."""
    work, given = case.diagnosis.work, brief(case)
    case.proposed = [*rules.Rules().propose(given), *work.pending]
    if (model := case.model) and _model_is_due(case) and not work.pending:
        case.tell("Asking", f"Asking {model.use.name} to investigate.")
        model.use = work.model or model.use
        asked = model.propose(given)
        case.proposed += asked
        # A model that has nothing more to say is not asked again.
        case.rounds = case.rounds + 1 if asked else MAX_ROUNDS
        work.model = model.use
    work.pending = []
    names = dict.fromkeys(f"{hypothesis.name} ({hypothesis.fault})" for hypothesis in case.proposed)
    if names:
        case.diagnosis.phase = Phase.VERIFYING
        case.tell("Hypothesised", f"Testing {phrases.listing(list(names)[:4])} on held-back data.")


def _model_is_due(case: Case) -> bool:
    cycle = case.diagnosis.work.cycle
    wanted = cycle == th.MAX_CYCLES or (cycle == 0 and case.settings.model.always)
    return case.model is not None and wanted and case.rounds < MAX_ROUNDS


def look(case: Case, *, again: bool = False) -> Verifier:
    """The verifier for this cycle's baseline. The held-back data is read anew only if asked, or if more is wanted."""
    old = case.verifier
    if old and not again and old.scene.comparison.past is case.measures:
        if old.scene.comparison.baseline == case.baseline:
            old.recall(case.scene, case.leads)
            return old
        held = old.held
    else:
        held = HeldBack(case.source, case.cut, case.cluster, case.measures, case.focus)
    case.verifier = Verifier(case.source, case.cut, case.cluster, held, case.scene, case.leads)
    if case.diagnosis.work.cycle == 0 or case.first_verifier is None:
        case.first_verifier = case.verifier
    return case.verifier


def trial(case: Case, verifier: Verifier, hypothesis: Hypothesis) -> Trial:
    """Test a hypothesis. A new one spends from the budget; one that was tried before keeps its number."""
    known = next((t for t in case.trials if _claim(t.hypothesis) == _claim(hypothesis)), None)
    if known is None:
        case.diagnosis.work.tests += 1
        case.trials.append(known := Trial(hypothesis, case.diagnosis.work.tests, Outcome(Reason.AWAITING_DATA)))
    known.outcome = verifier.test(hypothesis, known.number)
    return known


def verify(case: Case) -> None:
    work = case.diagnosis.work
    again, work.resume_at = work.resume_at is not None, None
    if case.verifier and not case.proposed:
        return
    verifier = look(case, again=again)
    placed = {passed.hypothesis.name for passed in case.confirmed}
    for hypothesis in case.proposed:
        if hypothesis.name not in placed and trial(case, verifier, hypothesis).outcome.otherwise is Reason.VERIFIED:
            placed.add(hypothesis.name)


def decide(case: Case) -> Literal["finish", "wait", "widen", "hypothesise"]:
    work = case.diagnosis.work
    if case.source.live:
        work.wait_until = work.wait_until or moment(case.source.now() + case.settings.proof.wait)
        if case.source.now() < work.wait_until.timestamp() and any(_worth_waiting(case, t) for t in _undecided(case)):
            return "wait"
    for undecided in _undecided(case):
        settled = {passed.hypothesis.name for passed in case.confirmed}
        if undecided.outcome.lacking is Reason.VERIFIED and undecided.hypothesis.name not in settled:
            undecided.outcome = replace(undecided.outcome, reason=Reason.VERIFIED)
    if case.confirmed:
        return "finish"
    if work.cycle < th.MAX_CYCLES:
        return "widen"
    return "hypothesise" if _model_is_due(case) else "finish"


def _undecided(case: Case) -> list[Trial]:
    confirmed = {passed.hypothesis.name for passed in case.confirmed}
    current = [_claim(hypothesis) for hypothesis in case.proposed if hypothesis.name not in confirmed]
    return [t for t in case.trials if t.waiting and _claim(t.hypothesis) in current]


def _worth_waiting(case: Case, undecided: Trial) -> bool:
    """A verdict in hand waits only briefly for a second one, and so do the faint signs of later cycles."""
    assert case.verifier
    now, outcome = case.source.now(), undecided.outcome
    if outcome.lacking is Reason.VERIFIED:
        return True
    if outcome.lead and outcome.lead.finding and outcome.lead.stands:
        return not case.confirmed or now < (case.cluster.taken or 0) + 2 * th.SECOND_READ
    if case.confirmed:
        unread = outcome.lacking is Reason.NO_FRESH_DATA
        return now < case.cut.time + th.ENOUGH_FRESH + unread * (case.measures.lookback("memory") + case.cut.step)
    faint = case.diagnosis.work.cycle > 0 and undecided.hypothesis.proposed_by == "rules"
    return now < (case.cut.time + th.ENOUGH_FRESH if faint else case.verifier.held.limit)


def widen(case: Case) -> None:
    work = case.diagnosis.work
    work.cycle += 1
    case.diagnosis.phase = Phase.INVESTIGATING
    case.tell("Widened", f"Nothing is proven yet. Widening the search, {work.cycle} of {th.MAX_CYCLES}.")


def keep_pending(case: Case) -> None:
    """The rules' hypotheses can be made again after a restart. A model's would cost another call."""
    asked = [t.hypothesis for t in case.trials if t.waiting and t.hypothesis.proposed_by != "rules"]
    case.diagnosis.work.pending = asked[:MAX_PENDING]


def _claim(hypothesis: Hypothesis) -> tuple[object, ...]:
    return hypothesis.name, hypothesis.predictions
