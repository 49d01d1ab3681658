"""Whose harm it is. Three principles decide: both ends testify, compare with siblings, and silence is passed on."""

import math
from collections.abc import Iterable
from dataclasses import replace

from inquest import thresholds as th
from inquest.attribution import answers, witnesses
from inquest.attribution.lookups import failed_lookups
from inquest.attribution.origins import Origin, Part, Place
from inquest.attribution.reconfigured import logged_change
from inquest.attribution.waiting import behind, silent
from inquest.catalog.mechanisms import Mechanism
from inquest.resource.hypothesis import Kind, Signal
from inquest.signals import SERVER_ERROR
from inquest.signals.comparison import Comparison, Measure
from inquest.signals.errors import NewError, new_errors
from inquest.signals.series import Key


def locate(view: Comparison, origin: Origin, measure: Measure) -> Place:
    place = _locate(view, origin, measure)
    outside = place.name not in view.present.services and "." in place.name
    return replace(place, kind=Kind.EXTERNAL if outside else place.kind)


def _locate(view: Comparison, origin: Origin, measure: Measure) -> Place:
    service, peer = origin.service, origin.peer
    if origin.part is Part.OWN:
        return _own(view, origin, measure)
    if origin.part is Part.QUEUE:
        seconds = th.FITS * witnesses.pace(view, peer, service)
        return behind(view, service, but=peer, seconds=seconds) or Place(service, doubt=origin.doubt)
    if origin.part is Part.MORE_CALLS:
        # Calls multiply to make up for a dependency that fails or misses, never for one that is merely slow.
        failing = view.requests("failures", service, peer=peer)
        retried = Place(peer, through=service) if failing and failing.holds and failing.change >= th.MINOR else None
        return behind(view, service, but=peer, seconds=math.inf) or retried or Place(service, doubt=origin.doubt)
    if origin.part is Part.GAVE_UP:
        return Place(service)
    if origin.doubt:
        return Place(peer, doubt="" if witnesses.is_down(view, peer) else origin.doubt)
    signed = witnesses.signature(view, service, peer)
    if signed and signed[0].side == "caller":
        return _saturated(view, service, signed[0]) if origin.part is not Part.REJECTED else _rejected(view, origin)
    if signed and signed[0].side == "callee" and (signed[1].peer == peer or _is_of_kind(view, peer, signed[0])):
        return Place(peer)
    if origin.part is Part.REJECTED:
        return _rejected(view, origin)
    if origin.part is Part.TRANSIT and (measure == "latency" or witnesses.is_slow(view, service, peer)):
        return _slow_edge(view, service, peer)
    return _one_sided(view, origin, measure)


def _own(view: Comparison, origin: Origin, measure: Measure) -> Place:
    """Its own, unless its errors speak of a dependency. If not all of its calls are measured, it must say so itself."""
    name = origin.service
    signed = witnesses.signature(view, name)
    if signed and signed[0].side == "callee" and (measure != "latency" or origin.doubt):
        return _addressee(view, name, *signed)
    if signed and signed[0].side != "callee":
        return _saturated(view, name, signed[0])
    if other := answers.misled_by(view, name):
        return Place(name, doubt=f"it gets wrong answers from {other.name}") if measure == "latency" else other
    if not origin.doubt:
        return (behind(view, name, quietly=True) if measure == "latency" else None) or Place(name)
    errors = new_errors(view, name)
    thrown = measure != "latency" and errors and not any(error.peer or _about_a_call(error) for error in errors)
    short = witnesses.at_limit(view, name) or any(
        witnesses.shown(view, name, each) for each in view.context.mechanisms if each.side != "callee"
    )
    return behind(view, name, quietly=True) or Place(name, doubt="" if thrown or short else origin.doubt)


def _about_a_call(error: NewError) -> bool:
    words = ("://", "connect", "timeout", "timed out", "upstream", "sql", "socket", "rpc")
    return any(word in error.whole.lower() for word in words)


def _saturated(view: Comparison, name: str, mechanism: Mechanism) -> Place:
    """A pool or a set of workers also runs out when what it is used for has become slow."""
    return (behind(view, name) if mechanism.fills_when_waiting else None) or Place(name)


def _addressee(view: Comparison, caller: str, mechanism: Mechanism, error: NewError) -> Place:
    """The dependency that an error came from: the one that it names, or the only one of its kind."""
    known = view.graph.callees(caller)
    found = [error.peer] if error.peer else [name for name in known if name in error.whole and "." in name]
    for candidates in (known, sorted(view.present.services - {caller})):
        found = found or [name for name in candidates if _is_of_kind(view, name, mechanism)]
    if len(found) > 1:
        found = [name for name in found if witnesses.strained(view, name) or new_errors(view, name)] or found
    if len(found) == 1:
        return Place(found[0], through=caller)
    if mechanism.kind and _is_of_kind(view, caller, mechanism):
        return Place(caller)
    return Place(caller, doubt="its errors come from a dependency, and nothing shows which")


def _is_of_kind(view: Comparison, name: str, mechanism: Mechanism) -> bool:
    """Whether it is a database, a cache or a broker, by its exporter's metrics."""
    metrics = (key.detail for key in view.keys.get(name, ()) if key.signal is Signal.METRIC)
    return bool(mechanism.kind) and any(metric.startswith(f"{mechanism.kind}_") for metric in metrics)


def _rejected(view: Comparison, origin: Origin) -> Place:
    """Either side may have changed its credentials or its paths. The one that was changed did, or the odd one out."""
    caller, callee = origin.service, origin.peer
    others = witnesses.others(
        view, "rejections", ((name, callee) for name in view.graph.callers(callee) if name != caller)
    )
    changed = [name for name in (caller, callee) if witnesses.was_changed(view, name)]
    if len(changed) == 1:
        return Place(changed[0])
    if others:
        return Place(callee if any(others) else caller)
    signed = witnesses.signature(view, caller, callee)
    if signed and callee not in view.present.services:
        return Place(caller)
    return Place(callee, doubt=f"{caller} could also be sending the wrong requests")


def _slow_edge(view: Comparison, caller: str, callee: str) -> Place:
    """Time is lost between two services. It is the network or the queue of the one whose other edges lose it too."""
    lost = witnesses.transit(view, caller, callee) or 0.0

    def slow(edges: Iterable[tuple[str, str]]) -> list[bool]:
        delays = (witnesses.transit(view, *edge) for edge in edges if edge != (caller, callee))
        return [delay >= th.FITS * lost for delay in delays if delay is not None]

    incoming = {name: slow((other, name) for other in view.graph.callers(name)) for name in (caller, callee)}
    outgoing = {name: slow((name, other) for other in view.graph.callees(name)) for name in (caller, callee)}

    def fit(name: str) -> float:
        """A delay may be in one direction only."""
        same, other = (incoming, outgoing) if name == callee else (outgoing, incoming)
        if same[name] and not _most(same[name]):
            return -1.0
        return sum(same[name]) + (sum(other[name]) if _most(other[name]) else 0)

    if fit(caller) > fit(callee):
        return Place(caller)
    if fit(callee) < 0:
        return Place(callee, doubt=f"only the calls from {caller} are slow, and its other calls are not")
    # Requests also wait outside a service whose workers are all waiting for something else. That must fit the time
    # that they take inside it, and the whole wait if the service has just been changed, which would explain it too.
    inside = view.requests("latency", callee)
    seconds = th.FITS * max(inside.change if inside else 0.0, lost if witnesses.was_changed(view, callee) else 0.0)
    return (None if _most(outgoing[callee]) else behind(view, callee, seconds=seconds)) or Place(callee)


def _most(verdicts: list[bool]) -> bool:
    return sum(verdicts) > th.MAJORITY * len(verdicts) or (len(verdicts) == 2 and any(verdicts))


def _one_sided(view: Comparison, origin: Origin, measure: Measure) -> Place:
    """Only the caller has a record of these calls, so the callee's own signals and the siblings of both decide."""
    caller, callee = origin.service, origin.peer
    errors = [error for error in new_errors(view, caller) if error.peer == callee]
    if dns := failed_lookups(view, caller, callee):
        return dns
    if any(error.code.startswith("5") for error in errors) and origin.part is Part.CALL:
        return Place(callee)  # It answered, and said that the fault is its own.
    clients = witnesses.others(view, measure, ((name, callee) for name in view.graph.callers(callee) if name != caller))
    # A caller that is itself the trouble holds up its other calls by a like amount.
    waited = view.requests("latency", caller, peer=callee)
    siblings = ((caller, name) for name in view.graph.callees(caller) if name != callee)
    callees = witnesses.others(view, measure, siblings, th.MINOR * waited.change if waited else 0.0)
    if not (witnesses.is_down(view, callee) or any(clients)):
        if (len(callees) > 1 and all(callees)) or (callees and all(callees) and clients):
            return Place(caller)
        if witnesses.was_changed(view, caller) and (place := _changed_caller(view, caller, callee, bool(clients))):
            return place
        if clients and not _one_statement(view, origin, measure) and not _agrees(view, callee, origin):
            return behind(view, callee) or Place(caller, doubt=_may_wait(view, origin, measure))
    may_wait = origin.part is Part.UNANSWERED or view.graph.callees(callee)
    return silent(view, callee, caller) if may_wait else Place(callee)


def _changed_caller(view: Comparison, caller: str, callee: str, serves_others: bool) -> Place | None:
    """The caller has new code or settings, and only its calls fail. None if its new pods reached the callee."""
    if (caller, callee) not in view.past.edges and callee not in view.past.services:
        return Place(caller)
    served = witnesses.served_since_change(view, caller, callee)
    well = serves_others or (callee in view.context.cluster.services and not witnesses.changes(view, callee))
    if served == 0 and (well or witnesses.broke_on_handover(view, caller, callee)):
        return Place(caller)
    answered = view.changed(Key(Signal.COMPLAINT, callee, SERVER_ERROR))
    if served or well or answered or witnesses.is_slow(view, caller, callee):
        return None
    return Place(callee, doubt=f"it may be the new pods of {caller}, which were never seen to reach it")


def _agrees(view: Comparison, callee: str, origin: Origin) -> bool:
    signs = (witnesses.strained, new_errors, logged_change)
    return origin.part is Part.CALL and any(sign(view, callee) for sign in signs)


def _may_wait(view: Comparison, origin: Origin, measure: Measure) -> str:
    """Another client that is served proves little if it asks for other things."""
    waits = measure == "latency" or witnesses.is_slow(view, origin.service, origin.peer)
    return f"{origin.peer} may be slow on just these calls" if waits else ""


def _one_statement(view: Comparison, origin: Origin, measure: Measure) -> bool:
    """Whether this statement is slow and others to the same peer are not: the peer spends that time on it."""
    keys = [key for key in view.keys.get(origin.peer, ()) if key.signal is Signal.OWN_TIME and key.detail]
    slower = {key.detail: shift.holds for key in keys if (shift := view.shift(key)) and shift.count >= th.FEW}
    return (
        measure == "latency"
        and " " in origin.operation
        and slower.get(origin.operation, False)
        and not all(slower.values())
    )
