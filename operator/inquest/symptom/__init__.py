"""What hurts? Harm is failed requests, added waiting, unfinished work, or what the alert itself measures.

CPU, memory, log lines and edits are not harm. Missing capacity is, and Kubernetes' state shows it: see `verify.state`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from inquest import thresholds as th
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import MEASURES, Comparison, Measure, Shift
from inquest.signals.logs import is_error
from inquest.signals.meaning import meaning_of
from inquest.signals.series import Key
from inquest.signals.steps import LOGGED, THEN
from inquest.symptom import alert


class HarmKind(StrEnum):
    FAILURES = "failures"
    REJECTIONS = "rejections"
    WAITING = "waiting"
    SKIPPED_STEP = "skipped step"
    BACKLOG = "backlog"
    ALERT = "alert"


_OF_MEASURE: dict[Measure, HarmKind] = {
    "failures": HarmKind.FAILURES,
    "rejections": HarmKind.REJECTIONS,
    "latency": HarmKind.WAITING,
}


@dataclass(frozen=True)
class Harm:
    kind: HarmKind
    shift: Shift
    weight: float = 1.0
    """The share of its service's requests that it is about."""
    slight: bool = False
    """It is small, as one dependency's trouble is among all of a service's requests. Its place must suffer outright."""

    @property
    def key(self) -> Key:
        return self.shift.key

    @property
    def measure(self) -> Measure | None:
        """None if it is not measured on requests."""
        return next((measure for measure, kind in _OF_MEASURE.items() if kind is self.kind), None)

    @property
    def excess(self) -> float:
        """Added failures or seconds, for each request of the service."""
        return self.weight * self.shift.change

    def __str__(self) -> str:
        shift, requests = self.shift, wording.requests(self.key)
        now, then = (wording.amount(self.key, value) for value in (shift.observed, shift.usual))
        if self.key.signal is Signal.COMPLAINT or self.measure is None:
            return wording.change(shift)
        if self.kind is HarmKind.WAITING:
            percentile = self.key.detail.partition("_p")[2]
            return f"{requests} take {now}{f' at p{percentile}' if percentile else ''} instead of {then}"
        return f"{now} of {requests} {'fail' if self.kind is HarmKind.FAILURES else 'are rejected'}"


def harms(view: Comparison) -> list[Harm]:
    """The harm to the service asked about. If it has none, the harm in what it depends on, nearest first."""
    return view.once("harms", lambda: _own(view) or _traces_of(view, _in_dependencies(view)))


def scope(view: Comparison) -> list[str]:
    """The services whose trouble can reach the symptom, nearest first."""
    return view.once("scope", lambda: _scope(view))


def _scope(view: Comparison) -> list[str]:
    subject, services = view.context.subject, sorted(view.present.services)
    if subject is None:
        return sorted({*services, *view.keys}, key=lambda name: (len(view.graph.above(name)), name))
    below = [subject, *view.graph.below(subject)]
    serves = any(next(view.measured(measure, subject), None) for measure in MEASURES)
    if serves and not calls_known(view, subject):  # It may call anything that does not call it.
        others = [name for name in services if name not in view.graph.above(subject)]
        below += sorted(others, key=lambda name: len(view.graph.above(name)))
    return list(dict.fromkeys(below))


def calls_known(view: Comparison, service: str) -> bool:
    """Whether the call graph has all that the service calls. Addresses in its settings or its log are only some."""

    def observed() -> set[str]:
        past = view.past
        # A mesh or a service graph reports every edge, so a service from which none starts calls nothing.
        callers = {caller for caller, _ in past.calls - past.traces.edges}
        shared = past.evidence.calls.num_rows > 0 or len(callers) > th.MAJORITY * len({c for c, _ in past.edges}) >= 1
        return {name for edge in past.calls for name in (edge if shared else edge[:1])} | past.traced

    return service in view.once("observed", observed)


def of_requests(view: Comparison, service: str, route: str = "", peer: str = "") -> Iterator[Harm]:
    """Each measure of these requests that can be compared, whether or not it changed."""
    for measure, kind in _OF_MEASURE.items():
        if shift := view.requests(measure, service, route, peer):
            yield Harm(kind, shift, _weight(view, shift) if route else 1.0)


def _own(view: Comparison) -> list[Harm]:
    subject = view.context.subject
    if subject is None:
        return []
    queues = [harm for harm in _backlogs(view, list(view.keys)) if _is_about(view, harm, subject)]
    return [*_served(view, subject), *queues, *(Harm(HarmKind.ALERT, shift) for shift in alert.shifts(view))]


def _traces_of(view: Comparison, deeper: list[Harm]) -> list[Harm]:
    """Where harm in the dependencies leaves a trace in the subject, that trace says which of it matters."""
    subject, kinds = view.context.subject, {harm.kind for harm in deeper}
    own = [harm for harm in of_requests(view, subject) if harm.kind in kinds] if subject else []
    shifts = [(harm.kind, view.shift(harm.key, slight=True)) for harm in own if harm.kind is not HarmKind.REJECTIONS]
    traces = [Harm(kind, shift, slight=True) for kind, shift in shifts if shift and shift.holds]
    # Failures can be hidden from a caller, but a delay that it waits for cannot.
    timed = any(harm.kind is HarmKind.WAITING for harm in own)
    hidden = [harm for harm in deeper if harm.kind is not HarmKind.WAITING or not timed or harm.key.peer == subject]
    return [*traces, *(harm for harm in hidden if not traces or harm.kind is HarmKind.BACKLOG)]


def _served(view: Comparison, service: str) -> list[Harm]:
    """Harm to all of a service's requests, and to routes that matter to it."""
    whole = {harm.kind: harm for harm in of_requests(view, service)}
    found = [harm for harm in whole.values() if _hurts(view, harm)]
    for route in {key.route for key in view.keys.get(service, ())} - {""}:
        for harm in of_requests(view, service, route):
            total = whole.get(harm.kind)
            matters = total is None or harm.excess >= th.MINOR * max(total.shift.least, total.shift.change)
            if matters and _hurts(view, harm):
                found.append(harm)
    return sorted(found, key=lambda harm: (bool(harm.key.route), -harm.shift.size * harm.weight, harm.key))


def _hurts(view: Comparison, harm: Harm) -> bool:
    if not harm.shift.holds or harm.kind is not HarmKind.REJECTIONS:
        return harm.shift.holds
    # Requests that were never going to succeed come on top of the usual ones, and take none of the successes away.
    # A measured rate trails the change, so the later half of the window gives it.
    requests = harm.key.subject, harm.key.route, harm.key.peer
    rate = view.during(view.window.halves[1]).rate(*requests) or view.rate(*requests)
    if rate is None:
        return False
    lost = rate[0] * (1 - harm.shift.usual) - rate[1] * (1 - harm.shift.observed)
    return lost >= th.MAJORITY * rate[1] * harm.shift.change


def _weight(view: Comparison, shift: Shift) -> float:
    key = shift.key
    if key.signal is not Signal.METRIC:
        return min(shift.count / max(len(view.series(key._replace(route=""))), 1), 1.0)
    route, whole = view.rate(key.subject, key.route), view.rate(key.subject)
    return route[1] / whole[1] if route and whole and whole[1] else 1.0


def _in_dependencies(view: Comparison) -> list[Harm]:
    """Only the topmost of a chain counts, so that attribution starts where the harm is whole."""
    names, subject = scope(view), view.context.subject
    found: list[Harm] = []
    covered: set[tuple[str, HarmKind]] = set()
    # A service that is down reports nothing, so its callers' view of it comes first.
    callers = [(caller, subject) for caller in view.graph.callers(subject)] if subject else []
    for name, peer in [*callers, *((n, peer) for n in names for peer in ("", *view.graph.callees(n)))]:
        candidates = _served(view, name) if not peer else _of_edge(view, name, peer)
        fresh = [harm for harm in candidates if (name, harm.kind) not in covered and is_felt(view, harm)]
        found += fresh
        covered |= {(n, harm.kind) for harm in fresh for n in (peer or name, *view.graph.below(peer or name))}
    return [*found, *_backlogs(view, names), *_skipped_steps(view, names)]


def _of_edge(view: Comparison, caller: str, callee: str) -> list[Harm]:
    measured = list(of_requests(view, caller, peer=callee))
    if measured or caller in view.past.traced or any(view.requests("failures", name) for name in (caller, callee)):
        return [harm for harm in measured if _hurts(view, harm)]
    # With no measure of either's requests, a caller's log is all that tells of its failed calls.
    complaints = view.changed(Key(Signal.COMPLAINT, caller, peer=callee))
    return [Harm(HarmKind.FAILURES, complaints)] if complaints else []


def is_felt(view: Comparison, harm: Harm) -> bool:
    """Harm deep down matters by the same rule as a route's: by what it adds to the requests at the top."""
    key, names = harm.key, scope(view)
    if view.context.subject is None and harm.shift.size >= 1 / th.MINOR:
        return True  # The question is about every service.
    above = [name for name in (key.subject, *view.graph.above(key.subject)) if name in names]
    above += [view.context.subject] if view.context.subject and view.requests("failures", view.context.subject) else []
    top = (
        view.context.subject
        if view.context.subject in above
        else max(above, key=lambda name: (view.rate(name) or (0, 0))[1], default="")
    )
    rate, entering = view.rate(key.subject, key.route, key.peer), view.rate(top or "")
    whole = view.requests(harm.measure, top or "") if harm.measure and key.signal is not Signal.COMPLAINT else None
    each = rate[1] / entering[1] if rate and entering and entering[1] else harm.weight
    return whole is None or each * harm.shift.change >= whole.least * (th.MINOR if harm.kind is HarmKind.WAITING else 1)


def _backlogs(view: Comparison, names: list[str]) -> list[Harm]:
    keys = [k for name in names for k in view.keys.get(name, ()) if k.signal is Signal.METRIC]
    shifts = filter(None, (view.changed(key) for key in keys if meaning_of(key).role == "backlog"))
    return [Harm(HarmKind.BACKLOG, s) for s in shifts if (values := view.series(s.key).value)[-1] >= values[0]]


def _is_about(view: Comparison, backlog: Harm, subject: str) -> bool:
    return backlog.key.subject == subject or alert.mentions_backlog(view.context.spec)


def _skipped_steps(view: Comparison, names: list[str]) -> list[Harm]:
    """A new release or setting may just log differently, so a missing line counts only where nothing was changed."""
    edited = {name for c in view.context.changes if c.time >= view.past.window.start for name in c.services}
    keys = [key for name in names for key in view.keys.get(name, ()) if key.signal is Signal.STEP]
    keys = [key for key in keys if key.subject not in edited or not key.detail.partition(THEN)[2].startswith(LOGGED)]
    shifts = filter(None, (view.changed(key, rises=False) for key in keys))
    always = [
        shift
        for shift in shifts
        if shift.usual >= th.ALWAYS and shift.observed <= th.QUIET and not is_error(shift.key.detail.partition(THEN)[2])
    ]
    return [Harm(HarmKind.SKIPPED_STEP, shift) for shift in sorted(always, key=lambda shift: -shift.evidence)]
