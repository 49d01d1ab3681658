"""Triggers that add load: a surge from outside, a caller's retries, or one client that takes most of something."""

from collections import Counter

from inquest import thresholds as th
from inquest.faults import Fault
from inquest.mechanism import Explanation, Trigger
from inquest.mechanism.facts import Site
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.series import Key


def greedy_client(site: Site, explanation: Explanation) -> Trigger | None:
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


def added_load(site: Site, explanation: Explanation) -> Trigger | None:
    """A surge shows where requests enter. Retries and an internal client add load only further in."""
    view = site.view
    if not _load_can_cause(site, explanation):
        return None
    chain, doors, demand = _busier_path(site)
    if not doors:
        full = explanation.mechanism.fault == Fault.WORKERS_BUSY
        route = _busy_route(site, full=full)
        queues = full or view.changed(Key(Signal.METRIC, site.name, "in_flight"))
        return route if not queues or (route and route.culprit != site.name) else _retries(site) or route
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
    above = (site.name, *view.graph.above(site.name)) if view.busier(site.name) else ()
    chain = [name for name in above if view.busier(name)]
    doors = [name for name in chain if not any(view.rate(caller) for caller in view.graph.callers(name))]
    return chain, doors, view.metric(doors[0], "requests") if doors else None


def _retries(site: Site) -> Trigger | None:
    """The place works as fast as ever. A caller that is no busier sends it far more calls, and they fail."""
    view, caller = site.view, _main_client(site.view, site.name)
    own, failing = view.requests("latency", site.name), view.requests("failures", caller, peer=site.name)
    if not (view.busier(site.name) and own and own.size < 1 and failing and failing.holds):
        return None
    rate, broken = view.rate(site.name), view.requests("failures", site.name)
    if (broken and broken.holds) or not rate or not view.rate(caller) or view.busier(caller):
        return None
    statement = (
        f"{caller} retries its failed calls, so {site.name} gets {rate[1] / rate[0]:.1f} times its usual requests"
    )
    return Trigger(statement, caller, Fault.RETRY_STORM, shifts=[failing])


def _busy_route(site: Site, *, full: bool) -> Trigger | None:
    """A route that is new, or that fills the workers with far more requests, and takes most of the place's time."""
    view, name = site.view, site.name
    routes = sorted({key.route for key in view.keys.get(name, ()) if key.route})
    took = {route: float(view.series(Key(Signal.DURATION, name, route=route)).value.sum()) for route in routes}
    heavy = next((route for route in routes if took[route] > th.MAJORITY * sum(took.values())), None)
    if not heavy or len(view.past.get(Key(Signal.DURATION, name))) < 1 / th.MORE_FAILURES:
        return None
    new = not len(view.past.get(Key(Signal.DURATION, name, route=heavy)))
    # A metric's route may lack the method that the span's name has.
    if not new and not (full and any(view.busier(name, route) for route in (heavy, heavy.partition(" ")[2]) if route)):
        return None
    # A client that serves requests itself only passes on what it is asked.
    client = _main_client(view, name, heavy)
    culprit = client if full and client and not view.requests("latency", client) else name
    who = f" from {culprit}" * (culprit != name)
    return Trigger(
        f"Requests{who} for {heavy} {'began' if new else 'multiplied'}, and take most of {wording.of(name)} time",
        culprit,
    )


def _main_client(view: Comparison, name: str, route: str = "") -> str:
    """The service that sends most of these requests, by spans. Empty if none does."""
    spans = view.present.traces
    served = spans.request & (spans.service == spans.number(name)) & (spans.time > view.window.start)
    if route:
        served &= spans.operation == (spans.operations.index(route) if route in spans.operations else -1)
    # A caller that still waits has not sent its span yet. A request with no parent at all comes from outside.
    parents = spans.parent[served & ((spans.parent >= 0) | spans.table["parent_id"].is_null().to_numpy())]
    counts = Counter(spans.service[parents[parents >= 0]].tolist())
    return next((spans.names[who] for who, count in counts.items() if count > th.MAJORITY * len(parents)), "")
