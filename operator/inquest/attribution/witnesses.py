"""What the parties to a troubled call say for themselves, apart from the symptom's own requests."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from inquest import thresholds as th
from inquest.catalog.mechanisms import Mechanism
from inquest.kube.findings import Change, ChangeKind, Finding
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison, Measure, Shift
from inquest.signals.errors import NewError, new_errors
from inquest.signals.meaning import meaning_of
from inquest.signals.series import Key


def signature(view: Comparison, service: str, peer: str = "") -> tuple[Mechanism, NewError] | None:
    """The known mechanism in the service's commonest new error: about this peer if it has any, else about no other."""
    errors = new_errors(view, service)
    errors = [e for e in errors if peer and e.peer == peer] + [e for e in errors if not peer or e.peer is None]
    most = max((error.count for error in errors), default=0)
    for error in (error for error in errors if error.count >= th.MINOR * most):
        known = (m for m in view.context.mechanisms if m.covers((m.side == "callee" and error.peer) or service))
        if found := next((each for each in known if each.matches(error.whole)), None):
            return found, error
    return None


def shown(view: Comparison, service: str, mechanism: Mechanism) -> list[Shift]:
    """The service's metrics that show the mechanism."""
    if not mechanism.covers(service):
        return []
    signs = [sign for sign in mechanism.signals if not _fell(view.metric(service, sign.unless_falls, rises=False))]
    shifts = ((sign, view.metric(service, sign.metric, rises=not sign.falls)) for sign in signs)
    return [shift for sign, shift in shifts if shift and sign.met(shift.observed, shift.usual, changed=shift.holds)]


def _fell(shift: Shift | None) -> bool:
    return bool(shift and shift.size >= th.MAJORITY)


def holds_up(view: Comparison, service: str) -> bool:
    """Whether its own metrics show something that makes its callers hang or work harder."""
    return any(shown(view, service, each) for each in view.context.mechanisms if each.holds_up_callers)


def findings(view: Comparison, service: str) -> list[Finding]:
    return [f for f in view.context.findings if service in f.victims and f.weight >= th.HARMFUL]


def changes(view: Comparison, service: str) -> list[Change]:
    """What was done to the service shortly before the onset, the latest first."""
    onset = view.context.onset
    # The onset is the last time at which the symptom was calm. The fault began before a sample showed it.
    shown = onset + max(th.REPORTING, view.past.metrics.step + th.QUIET * view.past.lookback("requests"))
    late = shown if view.context.onset_seen else view.window.start + th.PRESUMED
    near = (change for change in view.context.changes if onset - th.TAKES_EFFECT <= change.time <= late)
    return [change for change in near if service in change.services][::-1]


def was_changed(view: Comparison, service: str) -> bool:
    """Whether it got new code or settings shortly before the onset."""
    return any(change.fault for change in changes(view, service))


def well_served(view: Comparison, change: Change, key: Key) -> int | None:
    """How many requests the pods that a rollout started served well before they went bad: 0 if they never did.

    `key` is about the failures or the duration of a service's requests or calls. None if its pods cannot be told apart.
    """
    shift, now = view.shift(key), view.series(key)
    if change.kind is ChangeKind.SCALE or not shift or not shift.holds:
        return None
    limit = shift.threshold if key.signal is Signal.DURATION else th.MAJORITY
    earlier = [side.get(key) for side in (view.past, view.context.lead_in)]
    old = {pod for series in earlier for pod in series[series.time <= change.time].parties()}
    new = [
        series[np.array([name not in old for name in series.names], bool)[series.who]]
        for series in earlier
        if series.who is not None
    ]
    time, value = (
        (np.concatenate([[], *columns]) for columns in zip(*((each.time, each.value) for each in new), strict=True))
        if new
        else (np.empty(0),) * 2
    )
    expected, bad = (now.value > limit).mean() * np.arange(1, len(time) + 1), np.cumsum(value > limit)
    well = np.flatnonzero((expected >= th.MIN_BASELINE) & (bad <= th.QUIET * expected) & (time - time[:1] >= th.BLOCK))
    if len(well):
        return int(well[-1]) + 1
    return 0 if (bad[time - time[:1] <= th.BLOCK] > 0).any() else None


def served_since_change(view: Comparison, caller: str, callee: str) -> int | None:
    """How many calls the caller's new pods made well before they failed. None if it has none, or nothing tells."""
    keys = [Key(Signal.FAILURES, caller, peer=callee), Key(Signal.FAILURES, caller)]
    served = (well_served(view, change, key) for change in changes(view, caller) if change.fault for key in keys)
    return next((count for count in served if count is not None), None)


def broke_on_handover(view: Comparison, caller: str, callee: str) -> bool:
    """Whether the calls worked on some pods until moments before they began to fail, and failed only on others."""
    sides = [side.get(Key(Signal.FAILURES, caller, peer=callee)) for side in (view.context.lead_in, view.present)]
    good, bad = ([side[side.value == failed] for side in sides] for failed in (0, 1))
    served, failing = ({pod for each in calls for pod in each.parties()} for calls in (good, bad))
    last = max((each.time[-1] for each in good if len(each)), default=-math.inf)
    first = min((each.time[0] for each in bad if len(each)), default=math.inf)
    return not served & failing and first - last <= th.BLOCK


def unknown_callees(view: Comparison, name: str) -> list[str]:
    """Without its spans, a service's data stores are not known to be its own."""
    return [] if name in view.past.traced else sorted(view.present.services - {name, *view.graph.above(name)})


def odd_one(served: Counter[str], bad: Counter[str]) -> tuple[str, float] | None:
    """The pod that has nearly all the bad requests, and how many its siblings would have had if they were as bad."""
    if not bad:
        return None
    pod, count = bad.most_common(1)[0]
    expected = (served.total() - served[pod]) * count / served[pod]
    return (pod, expected) if pod and bad.total() - count <= th.MINOR * expected else None


def strained(view: Comparison, service: str) -> list[Shift]:
    """The service's own signals of errors, saturation or resource use that have risen."""
    keys = [key for key in view.keys.get(service, ()) if key == Key(Signal.METRIC, service, key.detail)]
    keys = [key for key in keys if meaning_of(key).role not in ("traffic", "unknown") and "network" not in key.detail]
    return list(filter(None, map(view.changed, keys)))


def at_limit(view: Comparison, service: str) -> list[Shift]:
    """Its CPU or memory, if that has newly come near the limit."""
    shifts = (view.metric(service, name) for name in ("cpu_throttled", "cpu_of_limit", "memory_of_limit"))
    return [s for s in shifts if s and s.holds and (s.observed >= th.SATURATED or s.key.detail == "cpu_throttled")]


def is_down(view: Comparison, service: str) -> bool:
    states = (view.metric(service, name, rises=False) for name in ("server_up", "target_up"))
    return any(shift and shift.holds for shift in states) or any(f.outage for f in findings(view, service))


def suffers(view: Comparison, measure: Measure, caller: str, callee: str, seconds: float = 0.0) -> bool | None:
    """Whether these calls fail more than they did, or wait longer, by `seconds` at least.

    None if they are too few to tell, or not measured.
    """
    shift, failures = (view.requests(each, caller, peer=callee) for each in (measure, "failures"))
    slight = shift and measure == "latency" and shift.change < seconds
    logged = view.changed(Key(Signal.COMPLAINT, caller, peer=callee))
    if (shift and shift.holds and not slight) or (failures and failures.holds) or logged:
        return True
    counted = shift and (shift.key.signal is Signal.METRIC or shift.count >= th.FEW)
    return False if shift and counted and (shift.size < 1 or slight) else None


def pace(view: Comparison, holder: str, consumer: str) -> float:
    """The seconds between two messages that come in; 0 if unknown. A consumer that takes less for each keeps up."""
    queue = view.series(Key(Signal.METRIC, holder, "queue_length"))
    gained = (queue.value[-1] - queue.value[0]) / (queue.time[-1] - queue.time[0]) if len(queue) > 1 else 0.0
    rate = view.rate(consumer)
    if rate is None and view.requests("latency", consumer):
        return 0.0  # It works, and only a sample of its messages is known.
    arriving = max(rate[0], rate[1] + gained) if rate else gained
    return float(1 / arriving) if arriving > 0 else 0.0


def transit(view: Comparison, caller: str, callee: str) -> float | None:
    """The seconds that each call loses between the two, more than it did. None if not both ends measure it."""
    if shift := view.shift(Key(Signal.TRANSIT_TIME, caller, peer=callee)):
        return shift.change
    client, server = view.requests("latency", caller, peer=callee), view.requests("latency", callee)
    if client and server:
        return client.change - max(server.change, 0.0)
    return client.change if client else None


def others(view: Comparison, measure: Measure, edges: Iterable[tuple[str, str]], seconds: float = 0.0) -> list[bool]:
    verdicts = (suffers(view, measure, *edge, seconds) for edge in edges)
    return [verdict for verdict in verdicts if verdict is not None]


def is_slow(view: Comparison, caller: str, callee: str) -> bool:
    shift = view.requests("latency", caller, peer=callee)
    return bool(shift and shift.holds)
