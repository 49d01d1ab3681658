"""Which origins can be confirmed: those that reach the symptom, matter, and have no rival as good."""

from inquest.analysis import thresholds as th
from inquest.analysis.triage.clues import (
    FAILING,
    RESOURCES,
    Clue,
    Clues,
    Lead,
    Scene,
    best,
    delay,
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.analysis.triage.mattering import firm, one_of_many, slight
from inquest.analysis.triage.weighing import MISMATCH, misfit, only_metrics, reach, share_of_symptom
from inquest.faults import Fault


def judge(leads: list[Lead], scene: Scene, clues: dict[str, Clues]) -> list[Lead]:
    """The leads in order, the cleared ones last, each with the reason if it cannot be confirmed."""
    for lead in leads:
        lead.cleared = lead.cleared or _unconnected(lead, scene, clues)
        if not lead.cleared and not lead.finding and lead.fault is not Fault.TRAFFIC_SURGE:
            lead.weight *= reach(lead, scene, clues)
            if unfit := misfit(lead, scene, clues):
                lead.weight *= MISMATCH
            lead.doubt = (
                lead.doubt
                or slight(lead, scene, clues)
                or one_of_many(lead, scene, clues)
                or ("" if firm(lead, scene) else unfit)
            )
        if not scene.mapped and lead.stands:
            lead.doubt = _unsure(lead, scene, clues)
    leads.sort(key=lambda lead: (bool(lead.cleared), -lead.weight))

    origins = [lead for lead in leads if not lead.cleared]
    for other in origins[1:]:
        first = origins[0]
        if _independent(other, first, scene) and not _echoes(other, origins, scene):
            continue
        # Metrics alone cannot show that two lagging or failing callees are not one dependency under two names.
        alike = only_metrics(first) and only_metrics(other)
        margin = th.ALIKE_MARGIN if alike and scene.mapped else th.LEAD_MARGIN ** (1 if scene.symptom else 2)
        if other.stands and other.weight * margin > first.weight:
            first.close_call = not first.doubt
            first.doubt = first.doubt or (
                ""
                if first.finding or (scene.mapped and firm(first, scene))
                else f"the evidence fits {other.name} about as well"
            )
        other.doubt = other.doubt or f"the trouble with {first.name} is weightier, and may be all there is"
    return leads


def _echoes(lead: Lead, origins: list[Lead], scene: Scene) -> bool:
    """When a span is lost, its failure seems to start one level up. That gives each caller a fraction of the same."""
    mine = best(lead.clues, Clue.FAILS, Clue.UNANSWERED)
    if mine is None or lead.finding or best(lead.clues, *RESOURCES, Clue.SLOW):
        return False
    below = scene.graph.below(lead.name)
    theirs = (best(other.clues, Clue.FAILS, Clue.UNANSWERED) for other in origins if other.name in below)
    return any(shift and mine.observed < shift.observed / 2 for shift in theirs)


def _unsure(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """With no call graph, a rival that nothing can be traced to still leaves a doubt."""
    others = {name: theirs for name, theirs in clues.items() if name not in (lead.name, scene.symptom)}
    if lead.finding:
        if not lead.finding.victims or lead.finding.victims & {scene.symptom, *clues}:
            return ""
        failing = any(best(theirs, *FAILING) for theirs in clues.values())
        slow = next((name for name, theirs in others.items() if delay(theirs) >= th.NOTICEABLE), None)
        return f"nothing ties it to the slowness of {slow}" if slow and not failing else ""
    silent = next((name for name, theirs in others.items() if Clue.QUIET in theirs), None)
    only_fails = only_metrics(lead) and delay(lead.clues) < th.NOTICEABLE
    return f"{silent} went quiet, and may be what it fails to reach" if silent and only_fails else ""


def _unconnected(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    symptom = scene.symptom
    touched = {lead.name, *(lead.finding.victims if lead.finding else ()), *scene.nodes.get(lead.name, ())}
    touched |= {name for shift in lead.shifts for name in (shift.key.subject, *shift.parties)}
    if symptom is None or symptom in touched:
        return ""
    if not scene.mapped:
        shared_onset = not lead.finding or scene.onset_seen or lead.name in clues
        return "" if shared_onset else f"nothing ties it to {symptom}"
    if touched & scene.graph.below(symptom).keys():
        return ""
    starved = Clue.QUIET in clues.get(symptom, {}) or lead.fault is Fault.TRAFFIC_SURGE
    return "" if starved and touched & scene.graph.above(symptom).keys() else f"{symptom} does not depend on it"


def _independent(lead: Lead, first: Lead, scene: Scene) -> bool:
    """Whether it stands as a fault of its own beside a weightier one."""
    if lead.finding:
        began_with_it = lead.finding.since is not None and lead.finding.since >= scene.onset - th.CHANGE_AFTER
        asked_about = scene.symptom is not None and scene.mapped
        return lead.finding.outage and (bool(lead.clues) or asked_about or began_with_it or not scene.onset_seen)
    if not scene.mapped or not lead.stands:
        return False
    if only_metrics(lead):
        shift = lead.shifts[0]
        fails = shift.key.detail == "error_ratio"
        large = shift.observed >= 0.25 if fails else shift.change >= TIMEOUT and shift.strength >= 2.5
        unlike = not only_metrics(first) or (first.shifts[0].key.detail == "error_ratio") != fails
        return large and unlike and share_of_symptom(shift, scene) >= 0.3
    return firm(lead, scene)
