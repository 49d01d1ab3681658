"""Write the diagnosis: the causes with their proof, the suspects with why they fell, and what could not be seen."""

from inquest import thresholds as th
from inquest.agent import gaps, rules
from inquest.agent.causes import cause, harm_line
from inquest.agent.investigate import tell
from inquest.agent.next_steps import next_steps
from inquest.agent.ranking import Candidate
from inquest.agent.state import State
from inquest.agent.suspects import list_suspects, ranked
from inquest.evidence.tables import Gap
from inquest.faults import Fault
from inquest.kube.findings import Change, ChangeKind
from inquest.mechanism import explain, trigger
from inquest.resource.base import moment
from inquest.resource.diagnosis import MAX_CAUSES, MAX_TIMELINE, Cause, Diagnosis, Moment, Phase, Reason, Suspect
from inquest.signals import wording
from inquest.signals.comparison import Comparison
from inquest.signals.errors import steady_error
from inquest.signals.meaning import meaning_of
from inquest.symptom import Harm, harms
from inquest.verify.outcome import Proof, Rule


def wait(state: State) -> State:
    """Show the suspects as unverified, and say when to look again. What is proven already is kept for the deadline."""
    run, now = state["run"], state["run"].source.now()
    dues = [each.outcome.due for each in state["trials"] if each.outcome.due and each.outcome.due > now]
    work = state["work"].model_copy(update={"resume_at": moment(min([now + run.settings.proof.poll, *dues]) + 0.999)})
    causes = _causes(state)
    suspects = list_suspects(state, causes)
    lead = f"{suspects[0].name} ({suspects[0].fault})" if suspects else "the suspect"
    summary = f"Suspecting {lead}, unverified. Waiting for fresh data to test it on."
    answer = f"Unverified: {lead}"
    if causes:
        answer, summary = _confirmed(state, causes)
    diagnosis = _write(
        state, Phase.VERIFYING, Reason.AWAITING_DATA, answer, summary, causes, suspects, gaps.gaps(state)
    )
    if not work.waited:
        work = work.model_copy(update={"waited": True})
        tell(run, work, "Waiting", summary, Phase.VERIFYING)
    return {"work": work, "diagnosis": diagnosis}


def finish(state: State) -> State:
    work = state["work"].model_copy(update={"pending": [], "resume_at": None, "wait_until": None})
    causes, missing = _causes(state), gaps.gaps(state)
    suspects = list_suspects(state, causes)
    if causes:
        answer, summary = _confirmed(state, causes)
        return {
            "work": work,
            "diagnosis": _write(state, Phase.CONFIRMED, Reason.VERIFIED, answer, summary, causes, suspects, missing),
        }
    remaining = [candidate for candidate in ranked(state) if not candidate.cleared]
    reason, summary = _inconclusive(state, remaining, blind=any(not gap.unset for gap in missing))
    if reason is Reason.NO_ANOMALY:
        suspects = suspects[:3]
    elif remaining and suspects and suspects[0].name == remaining[0].name and reason is not Reason.NO_IMPACT:
        fault = "" if suspects[0].fault == Fault.OTHER else f" ({suspects[0].fault})"
        summary += f" Best suspect: {suspects[0].name}{fault}."
        suspects[0].next_steps = next_steps(state["run"], remaining[0].view, _believed(remaining[0], suspects[0]))[1]
    subject = state["question"].subject
    if subject and not state["harms"] and (steady := steady_error(state["view"], subject)):
        summary += f' {subject} keeps logging "{steady}".'
    answer = f"Inconclusive: {reason}"
    return {
        "work": work,
        "diagnosis": _write(state, Phase.INCONCLUSIVE, reason, answer, summary, [], suspects, missing),
    }


def _believed(candidate: Candidate, suspect: Suspect) -> Proof:
    site = rules.site_of(candidate) if not candidate.finding else None
    explanation = explain(site) if site else None
    tied = trigger.find(site, explanation) if site and explanation else None
    return Proof(candidate.name, candidate.kind, suspect.fault, candidate.finding, site, explanation, tied)


def _causes(state: State) -> list[Cause]:
    proven = {proof.name: each for each in reversed(state["trials"]) if (proof := each.outcome.proof)}
    return [cause(state, each) for each in state["trials"] if each in proven.values()][:MAX_CAUSES]


def _confirmed(state: State, causes: list[Cause]) -> tuple[str, str]:
    named = [f"{c.name} ({c.fault}{', recovered' if c.recovered else ''})" for c in causes]
    return f"Confirmed: {wording.listing(named)}", " Also: ".join(each.account for each in causes)


def _harms(state: State) -> tuple[Comparison, list[Harm]]:
    """As last seen. Harm that shows only after the cut, and faintly, is noise."""
    lasting = _lasting(state)
    return lasting if lasting[1] else (state["view"], state["harms"])


def _lasting(state: State) -> tuple[Comparison, list[Harm]]:
    verifier = state["verifier"]
    before = {(harm.kind, harm.key.subject) for harm in state["harms"] if not state["timing"].ended}
    for view in verifier.looks[:2] if verifier else ():
        if found := [h for h in harms(view) if h.shift.evidence >= th.proof(1) or (h.kind, h.key.subject) in before]:
            return view, found
    return state["view"], []


def _write(
    state: State,
    phase: Phase,
    reason: Reason,
    answer: str,
    summary: str,
    causes: list[Cause],
    suspects: list[Suspect],
    missing: list[Gap],
) -> Diagnosis:
    return Diagnosis(
        answer=answer,
        causes=causes,
        gaps=gaps.messages(missing),
        harm=harm_line(*_harms(state)),
        phase=phase,
        reason=reason,
        summary=summary,
        suspects=suspects,
        timeline=_timeline(state),
    )


def _inconclusive(state: State, remaining: list[Candidate], *, blind: bool) -> tuple[Reason, str]:
    verifier, view = state["verifier"], state["view"]
    assert verifier
    lasting = _lasting(state)[1]
    findings = [c for c in remaining if c.finding and c.finding.weight >= th.HARMFUL]
    troubled = bool(state["harms"] or lasting or findings)
    rules_failed = {
        each.outcome.rule for each in state["trials"] if remaining and each.hypothesis.name == remaining[0].name
    }
    source, taken = state["run"].source, view.context.cluster.taken
    one_snapshot = taken is not None and not source.live and not len(source.state(taken + 1).objects)
    if not verifier.looks and not source.live and (troubled or one_snapshot) and Rule.LASTING not in rules_failed:
        return Reason.NO_FRESH_DATA, "The recording has no data after the cut, so no suspect can be tested."
    told = harm_line(*_harms(state))
    if troubled and not lasting and (Rule.LASTING in rules_failed or (verifier.looks and not findings)) and not blind:
        return Reason.NOT_REPRODUCED, "The problem had ended before it could be tested."
    if troubled:
        reason = (
            Reason.MISSING_DATA if blind else Reason.NO_FRESH_DATA if Rule.FRESH in rules_failed else Reason.NOT_PROVEN
        )
        return reason, f"{told or 'Something is wrong.'} No cause could be proven."
    changed = _what_changed(state, remaining)
    subject = view.context.subject
    if subject and (failing := view.requests("failures", subject)) and failing.observed >= th.MINOR:
        share = f"{wording.amount(failing.key, failing.observed)} of {wording.requests(failing.key)}"
        later = verifier.view.requests("failures", subject)
        if later and later.observed < th.QUIET * failing.observed:
            return Reason.NOT_REPRODUCED, f"{share} failed, but that ended before it could be tested.{changed}"
        return Reason.NOT_PROVEN, f"{share} fail, and no earlier time with fewer failures was found.{changed}"
    if (blip := state["timing"].blip) and not blind:
        brief = f"Requests were worse for a moment, between {wording.clock(blip.start)} and {wording.clock(blip.end)}"
        return Reason.NOT_REPRODUCED, f"{brief}, and have been as usual since.{changed}"
    if blind:
        asked = [gap.message for gap in state["question"].cluster.gaps(view.context.telemetry, state["run"].spec)]
        if asked:
            return Reason.MISSING_DATA, f"{asked[0]}{changed}"
        return Reason.MISSING_DATA, f"No impact was found, but some data is missing: read the gaps.{changed}"
    if changed:
        return Reason.NO_IMPACT, f"Errors, latency and unfinished work are at their baseline.{changed}"
    measured = f" of {view.context.subject} and what it depends on" if view.context.subject else ""
    what = (
        f"The failures and latency{measured} are as before, and "
        if view.past.traced or view.past.metrics.series
        else ""
    )
    return (
        Reason.NO_ANOMALY,
        f"{what}Kubernetes' state shows no cause." if what else "Kubernetes' state shows no cause.",
    )


def _what_changed(state: State, remaining: list[Candidate]) -> str:
    """Lasting changes that harm nobody. A latency or an error that is too slight to be harm is only noise."""
    subject = state["question"].subject
    verifier = state["verifier"]
    assert verifier
    view = next(iter(verifier.looks), state["view"])
    names = dict.fromkeys([*filter(None, [subject]), *(candidate.name for candidate in remaining[:3])])
    shifts = [shift for name in names for shift in view.shifts(name)]
    shifts = [s for s in shifts if s.evidence >= th.proof(1) or state["view"].changed(s.key, rises=s.rises)]
    shifts = [s for s in shifts if meaning_of(s.key).role in ("resource", "saturation", "unknown", "state", "traffic")]
    # So large a change is worth telling before enough samples have come to test it.
    unknown = [k for k in view.keys.get(subject or "", ()) if meaning_of(k).role == "unknown"]
    plain = (shift for key in unknown for side in (view, state["view"]) if (shift := side.shift(key)))
    shifts = list({s.key: s for s in (*(s for s in plain if s.size >= 1 / th.MINOR), *shifts)}.values())
    shifts.sort(key=lambda shift: -shift.size)
    told = [*map(wording.change, shifts[:2]), *map(trigger.told, _near(state)[:1])]
    return f" What changed: {'; '.join(told)}." if told else ""


def _near(state: State, seconds: float = th.TAKES_EFFECT) -> list[Change]:
    timing = state["timing"]
    until = (timing.ended or timing.cut) + th.PRESUMED
    near = [change for change in state["view"].context.changes if timing.onset - seconds <= change.time <= until]
    return sorted(near, key=lambda change: abs(change.time - timing.onset))


def _timeline(state: State) -> list[Moment]:
    timing = state["timing"]
    proofs = [proof for each in state["trials"] if (proof := each.outcome.proof)]
    entries = [
        (change.time, change.statement + _cleared(change, proofs))
        for change in _near(state, th.LOOKBACK)[: MAX_TIMELINE // 2]
    ]
    entries += [(timing.onset, "The symptom begins (approximately)")] * timing.onset_seen
    entries += [(timing.ended, "The symptom has ended")] if timing.ended else []
    return [Moment(at=moment(time), what=what) for time, what in sorted(entries)][:MAX_TIMELINE]


def _cleared(change: Change, proofs: list[Proof]) -> str:
    """Why a change near the onset is not the trigger of a cause that telemetry proved."""
    sites = [proof.site for proof in proofs if proof.site and not proof.finding]
    if not sites or any(
        proof.name in change.services and (proof.finding or (proof.trigger and proof.trigger.change == change))
        for proof in proofs
    ):
        return ""
    site = next((site for site in sites if site.name in change.services), None)
    if change.time > sites[0].view.context.onset + th.REPORTING:
        return ". Not the trigger: it came after the onset"
    if change.kind is ChangeKind.JOB and not any(proof.trigger for proof in proofs):
        return ""  # A Job can harm what it uses, and leave no trace of that.
    why = (
        trigger.cleared(site, change)
        if site
        else f"the harm starts at {wording.listing([each.name for each in sites])}"
    )
    return f". Not the trigger: {why}" if why else ""
