"""Who set it off? A change, a Job or a client that came before the harm, and that evidence ties to it."""

import re
from dataclasses import dataclass, field

import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.faults import Fault
from inquest.kube.findings import Change, ChangeKind, Finding
from inquest.mechanism import Explanation
from inquest.mechanism.facts import Site
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.series import Key
from inquest.symptom import HarmKind

_TABLE = re.compile(r'(?i)\b(?:table(?: only)?|from|update|into|on)\s+"?([a-z_][\w.]*)')


@dataclass(frozen=True)
class Trigger:
    statement: str
    culprit: str
    """The place itself, or another workload."""
    fault: str | None = None
    """The name that it gives the fault, if it does."""
    change: Change | None = None
    shifts: list[Shift] = field(default_factory=list)
    """What ties it to the place."""


def find(site: Site, explanation: Explanation) -> Trigger | None:
    shared = explanation.mechanism.shared
    other = (_job(site) or _greedy_client(site, explanation)) if shared else None
    return other or _change(site, explanation) or _surge(site, explanation)


def told(change: Change) -> str:
    return f"{change.statement} at {wording.clock(change.time)}" + (f", by {change.by}" if change.by else "")


def before_finding(view: Comparison, finding: Finding) -> Change | None:
    """The change to the same workload with which a finding in Kubernetes' state began."""
    since = finding.since or view.context.onset
    near = [c for c in view.context.changes if since - th.TAKES_EFFECT <= c.time <= since + th.BLOCK]
    near = [change for change in near if change.fault or change.kind is ChangeKind.CONFIG]
    return next((change for change in reversed(near) if finding.name in change.services), None)


def _change(site: Site, explanation: Explanation) -> Trigger | None:
    """A scale-up is a response, and has no fault's name."""
    for change in witnesses.changes(site.view, site.name):
        if (change.fault or change.kind is ChangeKind.JOB) and not cleared(site, change):
            names = explanation.mechanism.from_change or change.fault is Fault.CPU_THROTTLED
            return Trigger(told(change), site.name, change.fault if names else None, change)
    return None


def cleared(site: Site, change: Change) -> str:
    """Why a change to the place is not what set it off. Empty if it may be."""
    view, signal = site.view, Signal.DURATION if site.harm.kind is HarmKind.WAITING else Signal.FAILURES
    if change.kind is not ChangeKind.ROLLOUT:
        return ""
    shifts = (view.changed(key) for key in view.keys.get(site.name, ()) if key.signal is signal and not key.peer)
    worst = sorted(filter(None, shifts), key=lambda shift: -shift.size)
    counts = (witnesses.well_served(view, change, shift.key) for shift in worst)
    served = next((count for count in counts if count is not None), None)
    if served is not None:
        return f"its new pods served {served} requests well before the harm began" if served else ""
    late = view.context.onset_seen and view.context.onset - change.time > th.MAJORITY * th.TAKES_EFFECT
    return "the harm began well after it" if late else ""


def _job(site: Site) -> Trigger | None:
    """A Job that started just before, still runs, and uses the place: by its address, or by naming its tables."""
    view = site.view
    running = {name for hosted in view.context.cluster.nodes.values() for name in hosted}
    jobs = [(c, name) for name in sorted(running) for c in witnesses.changes(view, name) if c.kind is ChangeKind.JOB]
    linked = [(change, name, link) for change, name in jobs if (link := _uses(view, name, site.name))]
    if len(linked) != 1:
        return None
    [(change, name, link)] = linked
    age = view.series(Key(Signal.METRIC, site.name, "db_longest_transaction"))
    if len(age) and age.time[-1] - age.value[-1] < change.time - th.REPORTING:
        return None  # The transaction that holds things up is older than the Job.
    oldest = view.changed(Key(Signal.METRIC, site.name, "db_longest_transaction"))
    return Trigger(f"{told(change)}, and {link}", name, None, change, [oldest] if oldest else [])


def _uses(view: Comparison, job: str, place: str) -> str:
    spans = view.past.traces.table
    statements = pc.unique(spans.filter(pc.equal(spans["peer"], place))["statement"].drop_null()).to_pylist()
    tables = {table.lower() for statement in statements for table in _TABLE.findall(statement)}
    for side in (view.context.lead_in, view.present):
        logs = side.evidence.logs
        for line in logs.filter(pc.equal(logs["service"], job))["line"][:200].to_pylist():
            if named := tables & {table.lower() for table in _TABLE.findall(line)}:
                return f"works on table {min(named)}"
    return f"is a client of {place}" if place in view.graph.callees(job) else ""


def _greedy_client(site: Site, explanation: Explanation) -> Trigger | None:
    view, key = site.view, Key(Signal.METRIC, site.name, "db_client_connections")
    shift = view.changed(key)
    if explanation.mechanism.fault != Fault.CONNECTIONS_EXHAUSTED or not shift:
        return None
    before, now = view.past.metrics.by_label(key), view.present.metrics.by_label(key)
    added = {view.present.resolve(label): value - before.get(label, 0.0) for label, value in now.items()}
    greedy = [
        name for name, more in added.items() if name in view.present.services and more > th.MAJORITY * shift.change
    ]
    if len(greedy) != 1:
        return None
    statement = f"{greedy[0]} holds {added[greedy[0]]:.0f} more connections to {site.name} than it did"
    return Trigger(statement, greedy[0], shifts=[shift])


def _surge(site: Site, explanation: Explanation) -> Trigger | None:
    """More demand at the place that comes from outside. Retries add demand too, but only further in."""
    view = site.view
    if not _load_can_cause(site, explanation):
        return None
    chain, doors, demand = _busier_path(site)
    if not doors:
        return _busy_route(site)
    if (demand and not demand.holds) or not any((s := view.requests("latency", name)) and s.holds for name in chain):
        return None
    senders = view.graph.callers(doors[0])
    culprit = senders[0] if len(senders) == 1 else doors[0]
    statement = wording.change(demand) if demand else f"{doors[0]} gets far more requests than it did"
    return Trigger(statement, culprit, Fault.TRAFFIC_SURGE, shifts=[demand] if demand else [])


def surge_in_doubt(site: Site, explanation: Explanation) -> bool:
    """Demand from outside looks far higher, on too few samples to be sure yet."""
    demand = _busier_path(site)[2] if _load_can_cause(site, explanation) else None
    return bool(demand and not demand.holds)


def _load_can_cause(site: Site, explanation: Explanation) -> bool:
    mechanism = explanation.mechanism
    return site.harm.measure is not None and (explanation.general or mechanism.fills_when_waiting or mechanism.shared)


def _busier_path(site: Site) -> tuple[list[str], list[str], Shift | None]:
    """The place and its callers that get more requests, those of them at which requests enter, and the rise there."""
    view = site.view
    above = (site.name, *view.graph.above(site.name)) if busier(view, site.name) else ()
    chain = [name for name in above if busier(view, name)]
    doors = [name for name in chain if not any(view.rate(caller) for caller in view.graph.callers(name))]
    return chain, doors, view.metric(doors[0], "requests") if doors else None


def _busy_route(site: Site) -> Trigger | None:
    """A client that nothing measures shows only by the route that it asks for."""
    view = site.view
    routes = {key.route for key in view.keys.get(site.name, ()) if key.route}
    took = {route: float(view.series(Key(Signal.DURATION, site.name, route=route)).value.sum()) for route in routes}
    new = [route for route in sorted(routes) if not len(view.past.get(Key(Signal.DURATION, site.name, route=route)))]
    if len(view.past.get(Key(Signal.DURATION, site.name))) < 1 / th.MORE_FAILURES:
        return None
    heavy = next((route for route in new if took[route] > th.MAJORITY * sum(took.values())), None)
    return (
        Trigger(f"Requests for {heavy} began, and take most of {wording.of(site.name)} time", site.name)
        if heavy
        else None
    )


def busier(view: Comparison, name: str) -> bool:
    rate = view.rate(name)
    return bool(rate and rate[1] >= th.FACTOR * rate[0] > 0)
