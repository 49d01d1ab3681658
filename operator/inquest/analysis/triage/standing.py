"""Which origins can be confirmed: those that reach the symptom, matter, and have no rival as good."""

from inquest.analysis import thresholds as th
from inquest.analysis.measures.series import Key
from inquest.analysis.triage.clues import (
    FAILING,
    LAGGING,
    RESOURCES,
    Clue,
    Clues,
    Lead,
    Scene,
    after_call,
    best,
    delay,
    ends_in_log,
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.faults import Fault
from inquest.resource.hypothesis import Signal

_MISMATCH = 0.5
"""What is left of a lead's weight when its trouble does not show on the way to the symptom."""


def judge(leads: list[Lead], scene: Scene, clues: dict[str, Clues]) -> list[Lead]:
    """The leads in order, the cleared ones last, each with the reason if it cannot be confirmed."""
    for lead in leads:
        lead.cleared = lead.cleared or _unconnected(lead, scene, clues)
        if not lead.cleared and not lead.finding and lead.fault is not Fault.TRAFFIC_SURGE:
            if misfit := _misfit(lead, scene, clues):
                lead.weight *= _MISMATCH
            lead.doubt = lead.doubt or _slight(lead, scene, clues) or ("" if _firm(lead, scene) else misfit)
    leads.sort(key=lambda lead: (bool(lead.cleared), -lead.weight))

    first, *others = [lead for lead in leads if not lead.cleared] or [None]
    for other in others:
        if first and other and not _independent(other, scene):
            if other.stands and other.weight * th.LEAD_MARGIN > first.weight and not _independent(first, scene):
                first.doubt = first.doubt or f"the evidence fits {other.name} about as well"
            other.doubt = other.doubt or f"the trouble with {first.name} is weightier, and may be behind it"
    return leads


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


def _misfit(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """Where the symptom is visible, the lead's trouble should be of its kind and show on the way to it."""
    felt = clues.get(scene.symptom or "", {})
    fails, lags = best(felt, Clue.ERRORS, Clue.FAILS), best(felt, Clue.LATENCY)
    if scene.symptom is None or lead.name == scene.symptom or not (fails or lags):
        return ""
    mine = clues.get(lead.name, lead.clues)
    can_fail = best(mine, *FAILING, Clue.QUIET, Clue.PATH, Clue.RESTARTS) or delay(mine) >= TIMEOUT
    can_lag = best(mine, *LAGGING, *RESOURCES, Clue.UNANSWERED, Clue.COMPLAINED_OF, Clue.QUIET, Clue.PATH)
    if not ((fails and can_fail) or (lags and can_lag)):
        return f"its trouble is not of the kind that {scene.symptom} has"

    def passes_on(name: str) -> bool:
        return best(clues.get(name, {}), *FAILING, *LAGGING) is not None or not _measured(name, scene)

    if scene.mapped and lead.name in scene.graph and lead.name not in scene.graph.below(scene.symptom, passes_on):
        return f"the services between it and {scene.symptom} are well"
    return ""


def _measured(name: str, scene: Scene) -> bool:
    return scene.reports(Signal.METRIC, name, "requests")


def _slight(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """Why the lead's own clues are not enough, however clear they are."""
    mine = lead.clues
    if best(mine, *FAILING, Clue.CPU, Clue.THROTTLED, Clue.RESTARTS) or _leaks(lead, scene) or _strays(lead):
        return ""
    if Clue.QUIET in mine:
        silent = [name for name, theirs in clues.items() if Clue.QUIET in theirs and name != lead.name]
        rivals = [name for name in silent if name not in scene.graph.below(lead.name)]
        return f"{rivals[0]} went quiet too, and nothing tells which call fails" if rivals else ""
    felt = clues.get(scene.symptom or "", {})
    if lag := best(mine, *LAGGING, Clue.OUTGOING):
        added = delay(mine, *LAGGING, Clue.OUTGOING)
        if lag.key.signal is Signal.METRIC and Clue.WAITING in clues.get(lead.name, {}):
            return "it waits longer for its own calls, and which of them is not known"
        noticeable = added >= th.NOTICEABLE and lag.strength >= 1
        if lead.name != scene.symptom and (theirs := best(felt, Clue.LATENCY)):
            noticeable = (noticeable or added >= theirs.change / 2) and added >= th.EXPLAINS * theirs.change
        return "" if noticeable else "the delay is too small to matter"
    if Clue.PATH in mine:
        return "requests take another path, but no harm from that is seen"
    # An unfamiliar sign is enough where harm is seen and leads nowhere else: `judge` lets any rival outweigh it.
    return "that alone shows no harm"


def _leaks(lead: Lead, scene: Scene) -> bool:
    """Caches and heaps grow too. Growth counts when it is sudden and large, hurts, or was the symptom itself."""
    if not (growth := best(lead.clues, Clue.MEMORY)):
        return False
    share = scene.comparison.after(Key(Signal.METRIC, lead.name, "memory_of_limit"), scene.window).value
    sudden = growth.key not in scene.comparison.ramps and growth.strength >= 1
    hurts = best(lead.clues, *LAGGING) is not None or bool(len(share) and share.max() >= th.SATURATED)
    return sudden or hurts or lead.name == scene.symptom


def _strays(lead: Lead) -> bool:
    """A usual step stops inside the service's own code, and not because new code words its lines differently."""
    stops = [s for s in lead.clues.get(Clue.PATH, ()) if not after_call(s) and s.usual >= 0.5]
    return any(Clue.LOUD in lead.clues or (ends_in_log(stop) and not lead.change) for stop in stops)


def _firm(lead: Lead, scene: Scene) -> bool:
    """Its own spans, or its callers', or its resources together with harm, show a real fault beyond doubt."""
    mine = lead.clues
    lag = best(mine, Clue.SLOW, Clue.TRANSIT)
    return bool(
        best(mine, Clue.FAILS, Clue.UNANSWERED)
        or (lag and lag.change >= 2 * th.NOTICEABLE and lag.strength >= 2)
        or (best(mine, Clue.CPU, Clue.THROTTLED) and delay(mine) >= th.NOTICEABLE)
        or (_leaks(lead, scene) and mine[Clue.MEMORY][0].strength >= 1)
    )


def _independent(lead: Lead, scene: Scene) -> bool:
    """Whether it stands as a fault of its own beside a weightier one."""
    if lead.finding:
        began_with_it = lead.finding.since is not None and lead.finding.since >= scene.onset - th.CHANGE_AFTER
        asked_about = scene.symptom is not None and scene.mapped
        return lead.finding.outage and (bool(lead.clues) or asked_about or began_with_it or not scene.onset_seen)
    errors = best(lead.clues, Clue.ERRORS)
    return scene.mapped and (_firm(lead, scene) or bool(errors and errors.observed >= 0.25))
