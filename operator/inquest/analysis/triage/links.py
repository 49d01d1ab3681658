"""A slow network with no spans to show it, inferred from who waits and how much."""

import math
from collections.abc import Iterator

from inquest.analysis import thresholds as th
from inquest.analysis.forecast import median
from inquest.analysis.triage.clues import Clue, Clues, Lead, Scene, delay, striking, weight
from inquest.faults import Fault
from inquest.resource.hypothesis import Kind


def slow_links(scene: Scene, clues: dict[str, Clues]) -> Iterator[Lead]:
    """Callers wait longer, yet no callee is slower and no span says which call: the delay is on the way to one.

    The likeliest is called by just those that wait, and gets about the share of their calls that became slow, which
    the lowest percentile that moved gives away.
    """
    graph = scene.graph
    waits = {
        name: shifts
        for name, mine in clues.items()
        if graph.callees(name) and not scene.comparison.past.traces.edges
        if (shifts := [s for s in mine.get(Clue.WAITING, ()) if s.change >= th.NOTICEABLE and s.hits == s.total])
    }
    for callee in sorted({callee for name in waits for callee in graph.callees(name)}):
        callers = [name for name in graph.callers(callee) if name in waits]
        slowest = max(shift.change for name in callers for shift in waits[name])
        others = {other for name in callers for other in graph.callees(name)} - waits.keys()
        if any(delay(theirs := clues.get(other, {})) >= slowest / 3 or striking(theirs) for other in others):
            continue
        tails = {
            name: _slow_share(name, scene)
            for other in waits
            for each in graph.callees(other)
            for name in graph.callers(each)
        }
        waiting = {name for name, tail in tails.items() if tail} | waits.keys()
        fit = (len(waiting & {*graph.callers(callee)}) / len(waiting | {*graph.callers(callee)})) ** 2
        busiest = max(waiting & {*graph.callers(callee)}, key=lambda name: scene.level(name, "requests", usual=True))
        calls = {other: _calls(busiest, other, scene) for other in graph.callees(busiest)}
        if calls[callee] and (tail := 1.5 * tails[busiest]):
            share = calls[callee] / sum(calls.values())
            fit *= min(share / tail, tail / share) ** 0.5
        shifts = sorted((shift for name in callers for shift in waits[name]), key=weight, reverse=True)
        lead = Lead(Kind.SERVICE, callee, Fault.NETWORK_DELAY, 3 * fit * shifts[0].strength, {Clue.WAITING: shifts})
        lead.doubt = "no span shows which of its callers' calls are the slow ones"
        yield lead


def _slow_share(caller: str, scene: Scene) -> float:
    """The share of its calls that have become slow, by the lowest percentile that stays well above the usual."""
    comparison, share = scene.comparison, 0.0
    for key in comparison.past.metrics.series:
        if key.subject == caller and th.gauge(key.detail).family == "waiting":
            before, after = comparison.before(key).value, comparison.after(key, scene.window).value
            if len(before) and len(after) and after[len(after) // 3 :].min() >= 1.8 * median(before):
                share = max(share, th.tail(key.detail))
    return share


def _calls(caller: str, callee: str, scene: Scene) -> float:
    """Calls a second, if the callee's requests come from its callers in proportion to their own."""
    rates = {name: scene.level(name, "requests", usual=True) for name in (callee, *scene.graph.callers(callee))}
    return rates[callee] * rates[caller] / (sum(rates.values()) - rates[callee] or math.inf)
