"""Which origins can be confirmed: those that reach the symptom, matter, and have no rival as good."""

import math
import statistics

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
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
    striking,
    weight,
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.analysis.triage.naming import computes
from inquest.faults import Fault
from inquest.resource.hypothesis import Signal

_MISMATCH = 0.5
"""What is left of a lead's weight when its trouble does not show on the way to the symptom."""


def judge(leads: list[Lead], scene: Scene, clues: dict[str, Clues]) -> list[Lead]:
    """The leads in order, the cleared ones last, each with the reason if it cannot be confirmed."""
    for lead in leads:
        lead.cleared = lead.cleared or _unconnected(lead, scene, clues)
        if not lead.cleared and not lead.finding and lead.fault is not Fault.TRAFFIC_SURGE:
            lead.weight *= _reach(lead, scene, clues)
            if misfit := _misfit(lead, scene, clues):
                lead.weight *= _MISMATCH
            lead.doubt = (
                lead.doubt
                or _slight(lead, scene, clues)
                or _one_of_many(lead, scene, clues)
                or ("" if _firm(lead, scene) else misfit)
            )
    leads.sort(key=lambda lead: (bool(lead.cleared), -lead.weight))

    origins = [lead for lead in leads if not lead.cleared]
    for other in origins[1:]:
        first = origins[0]
        if _independent(other, first, scene):
            continue
        # Metrics alone cannot show that two lagging or failing callees are not one dependency under two names.
        alike = only_metrics(first) and only_metrics(other)
        margin = th.ALIKE_MARGIN if alike and scene.mapped else th.LEAD_MARGIN ** (1 if scene.symptom else 2)
        if other.stands and other.weight * margin > first.weight:
            first.close_call = not first.doubt
            first.doubt = first.doubt or (
                ""
                if first.finding or (scene.mapped and _firm(first, scene))
                else f"the evidence fits {other.name} about as well"
            )
        other.doubt = other.doubt or f"the trouble with {first.name} is weightier, and may be all there is"
    return leads


def only_metrics(lead: Lead) -> bool:
    return (
        bool(lead.shifts)
        and lead.shifts[0] is best(lead.clues, Clue.ERRORS, Clue.LATENCY)
        and not best(lead.clues, Clue.FAILS, Clue.SLOW, *RESOURCES)
    )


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
    if not ((fails and can_fail) or (lags and can_lag) or striking(mine)):
        return f"its trouble is not of the kind that {scene.symptom} has"

    def passes_on(name: str) -> bool:
        return best(clues.get(name, {}), *FAILING, *LAGGING) is not None or not _measured(name, scene)

    if scene.mapped and lead.name in scene.graph and lead.name not in scene.graph.below(scene.symptom, passes_on):
        return f"the services between it and {scene.symptom} are well"
    return ""


def _reach(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> float:
    """A factor for leads known by errors and latency metrics alone: how much of the trouble they account for."""
    shift = best(lead.clues, Clue.ERRORS, Clue.LATENCY)
    if shift is None or not only_metrics(lead):
        return 1.0
    if shift.key.detail != "error_ratio" and _traced(lead.name, scene):
        return _MISMATCH**2
    if not scene.mapped:
        # Where the symptom shows is presumably a caller, and so is a slow service whose requests time out.
        timing_out = shift.key.detail == "error_ratio" and delay(lead.clues) >= TIMEOUT
        by_delay = (
            weight(lead.clues[Clue.LATENCY][0]) / lead.weight if timing_out and Clue.LATENCY in lead.clues else 1.0
        )
        return (_MISMATCH if lead.name == scene.symptom else 1.0) * by_delay
    kinds = FAILING if shift.key.detail == "error_ratio" else (*LAGGING, Clue.ERRORS)
    victims = sum(best(clues.get(name, {}), *kinds) is not None for name in scene.graph.above(lead.name))
    return math.sqrt(1 + victims) * _share_of_symptom(shift, scene)


def _share_of_symptom(shift: Shift, scene: Scene) -> float:
    """Slowness or errors in a few rare calls cannot add up to a symptom that most requests have."""
    if scene.symptom is None or shift.key.subject == scene.symptom or not scene.mapped:
        return 1.0
    metric = "error_ratio" if shift.key.detail == "error_ratio" else "latency_mean"
    mine, felt = (scene.burden(name, metric, shift.window) for name in (shift.key.subject, scene.symptom))
    if mine is None or felt is None:
        return 1.0
    needed = max(felt, th.gauge(metric).least * scene.level(scene.symptom, "requests"))
    return min(max(1.5 * mine / needed, 0.05), 1.0)


def _traced(name: str, scene: Scene) -> bool:
    """Whether there are spans enough to show it, if the service were slow in its own code."""
    key = Key(Signal.OWN_TIME, name)
    return min(len(scene.comparison.before(key)), len(scene.comparison.after(key, scene.window))) >= th.MIN_BASELINE


def _measured(name: str, scene: Scene) -> bool:
    return scene.reports(Signal.METRIC, name, "requests")


def _slight(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """Why the lead's own clues are not enough, however clear they are."""
    mine = lead.clues
    if (first := lead.shifts[0]).stale and first.key.signal is Signal.METRIC and not best(mine, *RESOURCES):
        return "that was already so before the onset"
    unfelt = (
        scene.mapped
        and _measured(scene.symptom or "", scene)
        and not best(clues.get(scene.symptom or "", {}), *FAILING, *LAGGING)
    )
    if unfelt and only_metrics(lead) and first.strength < 4.5:
        return f"it is slight, and {scene.symptom} does not feel it"
    if _delay_explained(lead, scene):
        return ""
    if best(mine, *FAILING, Clue.CPU, Clue.THROTTLED, Clue.RESTARTS) or _leaks(lead, scene) or _strays(lead):
        return ""
    if Clue.QUIET in mine and delay(mine) < TIMEOUT:
        lines = (s.key.detail for c in scene.graph.callers(lead.name) for s in clues.get(c, {}).get(Clue.LOUD, ()))
        return "" if any(lead.name in line for line in lines) else "nothing shows that its callers still try"
    felt = clues.get(scene.symptom or "", {})
    if lag := best(mine, Clue.SLOW, Clue.TRANSIT, Clue.OUTGOING) or best(mine, Clue.LATENCY):
        added = delay(mine, *LAGGING, Clue.OUTGOING)
        if lag.key.signal is Signal.METRIC and Clue.WAITING in clues.get(lead.name, {}):
            return "it waits longer for its own calls, and which of them is not known"
        if lag.key.signal is Signal.METRIC and _traced(lead.name, scene):
            return "its spans do not show where the time goes"
        noticeable = added >= th.NOTICEABLE and lag.strength >= 1.5 and (lag.hits >= lag.total / 4 or added >= TIMEOUT)
        # On metrics alone, with the symptom unmoved, it takes more than a tail that doubles.
        noticeable &= lag.key.signal is not Signal.METRIC or lag.strength >= 2.5 or Clue.LATENCY in felt
        if lead.name != scene.symptom and (theirs := best(felt, Clue.LATENCY)):
            noticeable = (noticeable or added >= theirs.change / 2) and added >= th.EXPLAINS * theirs.change
        return "" if noticeable else "the delay is too small or too rare to account for much"
    if Clue.PATH in mine:
        return "requests take another path, but no harm from that is seen"
    # An unfamiliar sign is enough where the trail of harm from the symptom ends at it.
    harmed = [name for name in scene.graph.callers(lead.name) if best(clues.get(name, {}), Clue.ERRORS, Clue.LATENCY)]
    return "" if striking(mine) and harmed and best(felt, Clue.ERRORS, Clue.LATENCY) else "that alone shows no harm"


def _one_of_many(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """When most services lag by themselves at once, they share a starved host or a slow network."""
    if (mine := best(lead.clues, Clue.SLOW, Clue.TRANSIT)) is None or best(lead.clues, *FAILING, *RESOURCES):
        return ""
    lags = (best(theirs, Clue.SLOW, Clue.TRANSIT) for name, theirs in clues.items() if name != lead.name)
    others = [lag.strength for lag in lags if lag]
    many = len(others) >= max(2, len(scene.comparison.past.traces.instrumented) / 3)
    return f"{len(others)} other services lag as well" if many and mine.strength < 2 * statistics.median(others) else ""


def _delay_explained(lead: Lead, scene: Scene) -> bool:
    """A small or intermittent delay counts when a second signal shows its mechanism."""
    lag = best(lead.clues, Clue.SLOW, Clue.TRANSIT) or best(lead.clues, Clue.LATENCY)
    pauses = lead.fault is Fault.GC_PAUSES and lag is not None and lag.change >= 2 * th.NOTICEABLE
    return pauses or computes(lead.name, lead.clues, scene)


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
    stops = [
        s for s in lead.clues.get(Clue.PATH, ()) if not after_call(s) and s.usual >= 0.5 and s.observed <= s.usual / 8
    ]
    return any(
        Clue.LOUD in lead.clues or (ends_in_log(stop) and _beyond_traffic(stop) and not lead.change) for stop in stops
    )


def _beyond_traffic(stop: Shift) -> bool:
    """One of several branches comes and goes with the traffic, unless it was the main one and is now never taken."""
    return stop.usual >= 0.95 or (stop.usual >= 0.7 and not stop.observed and stop.total >= 12)


def _firm(lead: Lead, scene: Scene) -> bool:
    """Its own spans, or its callers', or its resources together with harm, show a real fault beyond doubt."""
    mine = lead.clues
    lag, failure = best(mine, Clue.SLOW, Clue.TRANSIT), best(mine, Clue.FAILS, Clue.UNANSWERED)
    return bool(
        (failure and failure.observed >= 0.04)
        or (lag and lag.change >= 2 * th.NOTICEABLE and lag.strength >= 2)
        or (lag and _delay_explained(lead, scene))
        or (best(mine, Clue.CPU, Clue.THROTTLED) and delay(mine) >= th.NOTICEABLE)
        or (_leaks(lead, scene) and mine[Clue.MEMORY][0].strength >= 1)
    )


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
        return large and unlike and _share_of_symptom(shift, scene) >= 0.3
    return _firm(lead, scene)
