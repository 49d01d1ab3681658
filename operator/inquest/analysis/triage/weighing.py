"""How well a lead's trouble fits the symptom: in kind, on the way to it, and in amount."""

import math
import statistics

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
from inquest.analysis.forecast import median
from inquest.analysis.measures.series import Key
from inquest.analysis.triage.clues import (
    FAILING,
    LAGGING,
    RESOURCES,
    Clue,
    Clues,
    Lead,
    Scene,
    best,
    delay,
    striking,
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.resource.hypothesis import Signal

MISMATCH = 0.5
"""What is left of a lead's weight when its trouble does not show on the way to the symptom."""
_PRESUMED_CALLER = 0.6
"""The same for the service that was asked about, when there is no call graph and it looks like a caller."""


def misfit(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> str:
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
        return best(clues.get(name, {}), *FAILING, *LAGGING) is not None or not measured(name, scene)

    if scene.mapped and lead.name in scene.graph and lead.name not in scene.graph.below(scene.symptom, passes_on):
        return f"the services between it and {scene.symptom} are well"
    return ""


def reach(lead: Lead, scene: Scene, clues: dict[str, Clues]) -> float:
    """A factor for leads known by errors and latency metrics alone: how much of the trouble they account for."""
    own = best(lead.clues, Clue.FAILS, Clue.SLOW, Clue.UNANSWERED, Clue.TRANSIT) or lasting_resource(lead, scene)
    if not scene.mapped and not own and delay(lead.clues, Clue.LATENCY) >= th.NOTICEABLE:
        calls = lead.name == scene.symptom and any(_could_call(lead.name, name, scene, clues) for name in clues)
        return _slowdown(lead.name, scene) * (_PRESUMED_CALLER if calls else 1.0) / lead.weight
    shift = best(lead.clues, Clue.ERRORS, Clue.LATENCY)
    if shift is None or not only_metrics(lead):
        return 1.0
    if shift.key.detail != "error_ratio" and traced(lead.name, scene):
        return MISMATCH**2
    if not scene.mapped:
        return MISMATCH if lead.name == scene.symptom else 1.0
    kinds = FAILING if shift.key.detail == "error_ratio" else (*LAGGING, Clue.ERRORS)
    victims = sum(best(clues.get(name, {}), *kinds) is not None for name in scene.graph.above(lead.name))
    return math.sqrt(1 + victims) * share_of_symptom(shift, scene)


def _slowdown(name: str, scene: Scene) -> float:
    """Doublings of latency, over all its percentiles. With no call graph, that tells a callee from its callers:
    it starts from less, and all of its requests are hit where only some of theirs are, or time out.
    """
    keys = (key for key in scene.comparison.past.metrics.series if key.subject == name and "p99" not in key.detail)
    factors = [scene.factor(name, key.detail) for key in keys if th.gauge(key.detail).family == "latency"]
    return max(statistics.fmean([math.log2(factor) for factor in factors if factor] or [0.0]), 0.01)


def share_of_symptom(shift: Shift, scene: Scene) -> float:
    """Slowness or errors in a few rare calls cannot add up to a symptom that most requests have."""
    if scene.symptom is None or shift.key.subject == scene.symptom or not scene.mapped:
        return 1.0
    metric = "error_ratio" if shift.key.detail == "error_ratio" else "latency_mean"
    mine, felt = (scene.burden(name, metric, shift.window) for name in (shift.key.subject, scene.symptom))
    if mine is None or felt is None:
        return 1.0
    needed = max(felt, th.gauge(metric).least * scene.level(scene.symptom, "requests"))
    return min(max(1.5 * mine / needed, 0.05), 1.0)


def traced(name: str, scene: Scene) -> bool:
    """Whether there are spans enough to show it, if the service were slow in its own code."""
    key = Key(Signal.OWN_TIME, name)
    return min(len(scene.comparison.before(key)), len(scene.comparison.after(key, scene.window))) >= th.MIN_BASELINE


def measured(name: str, scene: Scene) -> bool:
    return Key(Signal.METRIC, name, "requests") in scene.comparison.past.metrics.series


def only_metrics(lead: Lead) -> bool:
    return (
        bool(lead.shifts)
        and lead.shifts[0] is best(lead.clues, Clue.ERRORS, Clue.LATENCY)
        and not best(lead.clues, Clue.FAILS, Clue.SLOW, *RESOURCES)
    )


def _could_call(caller: str, callee: str, scene: Scene, clues: dict[str, Clues]) -> bool:
    """Whether the other service lags too, and is usually the faster of the two and not far busier."""
    if callee == caller or (lag := best(clues[callee], Clue.LATENCY)) is None or lag.change < th.NOTICEABLE:
        return False
    mine, theirs = (scene.level(name, "requests", usual=True) for name in (caller, callee))
    return scene.level(caller, lag.key.detail, usual=True) > lag.usual and mine >= theirs / 2


def lasting_resource(lead: Lead, scene: Scene) -> Shift | None:
    """A severalfold rise in CPU or memory that fills the window and holds to the end of the data."""
    for shift in (shift for clue in RESOURCES for shift in lead.clues.get(clue, ())):
        last = scene.comparison.present.get(shift.key).value[-3 if shift.total > 3 else -1 :]
        large = shift.strength >= (0.7 if th.gauge(shift.key.detail).family == "memory" else 1.5)
        if large and shift.hits >= 0.8 * shift.total and len(last) and median(last) > shift.threshold:
            return shift
    return None
