"""A service that fails in its own code may be failing on a wrong answer, though the call that brought it succeeded."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.attribution.origins import Place
from inquest.attribution.spans import MAX_FAILURES
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key, follow


class Failure(NamedTuple):
    """A request that failed by itself, after its last call."""

    callee: str
    unanswered: bool
    """The callee has no span of that call."""
    exception: str


def misled_by(view: Comparison, name: str) -> Place | None:
    """The dependency whose answers the service fails on, if there is one."""
    return _stale(view, name) or _wrong(view, name)


def _stale(view: Comparison, name: str) -> Place | None:
    known = view.graph.callees(name)
    misleading = [mechanism for mechanism in view.context.mechanisms if mechanism.misleads_callers]
    for callee in (*known, *witnesses.unknown_callees(view, name)):
        if any(witnesses.shown(view, callee, mechanism) for mechanism in misleading):
            doubt = "" if callee in known else f"nothing shows that {name} calls it"
            doubt = f"{name} was changed at the same time" if witnesses.was_changed(view, name) else doubt
            return Place(callee, doubt=doubt, through=name)
    return None


def _wrong(view: Comparison, name: str) -> Place | None:
    """Its other callers fail on it in the same way, or something else has begun to answer in its place."""
    if not _fails_anew(view, name):
        return None
    commonest = view.once("failures after calls", lambda: _commonest(view))
    if (failure := commonest.get(name)) is None:
        return None
    alike = [other for other, theirs in commonest.items() if theirs == failure and failure.exception]
    if len(alike) > 1 and not all(witnesses.was_changed(view, other) for other in alike):
        return Place(failure.callee, through=name)
    usually_answered = Key(Signal.TRANSIT_TIME, name, peer=failure.callee) in view.past.series
    if not (failure.unanswered and usually_answered):
        return None
    if witnesses.was_changed(view, name):
        return None  # It may have been given another address.
    rate = view.rate(failure.callee)
    quiet = rate and rate[1] < th.MAJORITY * rate[0]
    return Place(failure.callee, doubt="" if quiet else "its spans may only be lost", through=name)


def _fails_anew(view: Comparison, name: str) -> bool:
    return any(view.changed(key) for key in view.keys.get(name, ()) if key.signal is Signal.ERRORS)


def _commonest(view: Comparison) -> dict[str, Failure]:
    """For each service with new failures of its own, what most of them have in common."""
    spans = view.present.searched_traces
    index = np.arange(len(spans.time))
    request = follow(np.where(spans.request | (spans.parent < 0), index, spans.parent))
    calls = np.flatnonzero(spans.callee >= 0)
    calls = calls[np.argsort(spans.time[calls], kind="stable")]
    last = np.full(len(index), -1)
    last[request[calls]] = calls
    inside = (spans.time > view.window.start) & (spans.time <= view.window.end)
    failed = np.flatnonzero(spans.request & spans.error & inside & ((last < 0) | ~spans.error[last]))
    failed = failed[:: len(failed) // MAX_FAILURES + 1]
    counts: dict[str, Counter[Failure | None]] = defaultdict(Counter)
    for row, exception in zip(failed, spans.table["exception"].take(failed).to_pylist(), strict=True):
        call = last[row]
        after = Failure(spans.names[spans.callee[call]], bool(spans.unanswered[call]), exception or "")
        counts[spans.names[spans.service[row]]][after if call >= 0 else None] += 1
    found = {}
    for name, each in counts.items():
        [(failure, count)] = each.most_common(1)
        if failure and _fails_anew(view, name) and count >= th.FEW and count > th.MAJORITY * each.total():
            found[name] = failure
    return found
