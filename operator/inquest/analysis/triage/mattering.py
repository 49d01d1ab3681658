"""Whether a lead's own clues are harm, or only change."""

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
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.analysis.triage.naming import computes
from inquest.analysis.triage.weighing import lasting_resource, measured, only_metrics, traced
from inquest.faults import Fault
from inquest.resource.hypothesis import Signal


def slight(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
    """Why the lead's own clues are not enough, however clear they are."""
    mine = lead.clues
    if (first := lead.shifts[0]).stale and first.key.signal is Signal.METRIC and not best(mine, *RESOURCES):
        return "that was already so before the onset"
    unfelt = (
        scene.mapped
        and measured(scene.symptom or "", scene)
        and not best(clues.get(scene.symptom or "", {}), *FAILING, *LAGGING)
    )
    if unfelt and only_metrics(lead) and first.strength < 4.5:
        return f"it is slight, and {scene.symptom} does not feel it"
    if _delay_explained(lead, scene):
        return ""
    if best(mine, *FAILING, Clue.RESTARTS) or _starved(lead, scene) or _leaks(lead, scene) or _strays(lead, scene):
        return ""
    if Clue.QUIET in mine and delay(mine) < TIMEOUT:
        lines = (s.key.detail for c in scene.graph.callers(lead.name) for s in clues.get(c, {}).get(Clue.LOUD, ()))
        return "" if any(lead.name in line for line in lines) else "nothing shows that its callers still try"
    felt = clues.get(scene.symptom or "", {})
    if lag := best(mine, Clue.SLOW, Clue.TRANSIT, Clue.OUTGOING) or best(mine, Clue.LATENCY):
        added = delay(mine, *LAGGING, Clue.OUTGOING)
        if lag.key.signal is Signal.METRIC and Clue.WAITING in clues.get(lead.name, {}):
            return "it waits longer for its own calls, and which of them is not known"
        if lag.key.signal is Signal.METRIC and traced(lead.name, scene):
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


def one_of_many(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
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


def _starved(lead: Lead, scene: Scene) -> bool:
    """Services work in bursts, and warm up after a rollout. CPU counts when it hurts, runs out, or stays far up."""
    if not (cpu := best(lead.clues, Clue.CPU, Clue.THROTTLED)):
        return False
    runs_out = any(s.key.detail != "cpu" and s.observed >= th.SATURATED for s in lead.clues.get(Clue.CPU, ()))
    lag = best(lead.clues, *LAGGING)
    if lead.change:
        return lag is not None and delay(lead.clues) >= th.NOTICEABLE
    far_up = lasting_resource(lead, scene) is not None and (cpu.strength >= 2.5 or lead.name == scene.symptom)
    return runs_out or far_up or (lag is not None and (lag.strength >= 1 or cpu.strength >= 2))


def _leaks(lead: Lead, scene: Scene) -> bool:
    """Caches and heaps grow too. Growth counts when it is sudden and large, hurts, or was the symptom itself."""
    if not (growth := best(lead.clues, Clue.MEMORY)):
        return False
    share = scene.comparison.after(Key(Signal.METRIC, lead.name, "memory_of_limit"), scene.window).value
    sudden = growth.key not in scene.comparison.ramps and growth.strength >= 1.5 and not lead.change
    sudden = sudden and scene.comparison.present.get(growth.key).value[-1:].max(initial=0) > growth.threshold
    hurts = best(lead.clues, *LAGGING, Clue.CPU) is not None or bool(len(share) and share.max() >= th.SATURATED)
    return sudden or hurts or lead.name == scene.symptom


def _strays(lead: Lead, scene: Scene) -> bool:
    """A usual step stops inside the service's own code, and not because new code words its lines differently."""
    if not len(scene.comparison.after(Key(Signal.LOG, lead.name), scene.window)):
        return False  # All of its lines stopped, as when the log level is raised.
    stops = [
        s for s in lead.clues.get(Clue.PATH, ()) if not after_call(s) and s.usual >= 0.5 and s.observed <= s.usual / 8
    ]
    return any(
        Clue.LOUD in lead.clues or (ends_in_log(stop) and _beyond_traffic(stop) and not lead.change) for stop in stops
    )


def _beyond_traffic(stop: Shift) -> bool:
    """One of several branches comes and goes with the traffic, unless it was the main one and is now never taken."""
    return stop.usual >= 0.95 or (stop.usual >= 0.7 and not stop.observed and stop.total >= 12)


def firm(lead: Lead, scene: Scene) -> bool:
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
