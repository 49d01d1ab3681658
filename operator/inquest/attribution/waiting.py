"""A service that is slow or does not answer may be waiting for a dependency. This finds that dependency."""

import math
from dataclasses import replace

from inquest import thresholds as th
from inquest.attribution import flow, witnesses
from inquest.attribution.lookups import failed_lookups
from inquest.attribution.origins import Place
from inquest.faults import Fault
from inquest.kube.complaints import client_error
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key

SYMPTOMS = frozenset({Fault.CRASH_LOOP, Fault.READINESS_PROBE_FAILING, Fault.LIVENESS_PROBE_FAILING})
"""Findings that a sound workload shows too, when it waits for a dependency."""


def silent(view: Comparison, name: str, caller: str) -> Place:
    """A service that does not answer may be waiting itself."""
    found = witnesses.findings(view, name)
    if any(finding.fault not in SYMPTOMS for finding in found) or _short_itself(view, name):
        return Place(name)
    waited = view.requests("latency", caller, peer=name)
    if place := behind(view, name, seconds=th.FITS * waited.change if waited else 0.0):
        return place
    possible = list(dict.fromkeys([*view.graph.callees(name), *witnesses.unknown_callees(view, name)]))
    # Of what it may be calling unseen, whatever serves requests would show its trouble. A data store may not.
    unseen = [c for c in possible if (c in view.graph.callees(name) or _is_store(view, c)) and not _seen_well(view, c)]
    failing = [callee for callee in possible if view.changed(Key(Signal.COMPLAINT, callee))]
    # One that hangs soon fails its probes, and from then on its callers are refused at once.
    stuck = view.changed(Key(Signal.METRIC, name, "in_flight")) or view.changed(
        Key(Signal.COMPLAINT, name, ClientError.TIMED_OUT)
    )
    probes = (client_error(" ".join((finding.statement, *finding.evidence[:1]))) for finding in found)
    hangs = witnesses.is_slow(view, caller, name) or stuck or ClientError.TIMED_OUT in probes
    crashes = any(finding.fault is Fault.CRASH_LOOP for finding in found)
    awaited = [] if crashes else failing if witnesses.changes(view, name) else [*failing, *unseen]
    return Place(name, doubt=f"it may be waiting for {awaited[0]}" if hangs and awaited else "")


def _is_store(view: Comparison, name: str) -> bool:
    return name in view.context.cluster.services and not view.rate(name)


def _short_itself(view: Comparison, name: str) -> bool:
    """Whether its own signals show a shortage that waiting for a dependency does not bring about."""
    own = (m for m in view.context.mechanisms if m.side != "callee" and not m.fills_when_waiting)
    return bool(witnesses.at_limit(view, name)) or any(witnesses.shown(view, name, each) for each in own)


def _seen_well(view: Comparison, name: str) -> bool:
    """It serves its other clients. A database may block only some statements, so its own metrics must agree."""
    clients = witnesses.others(view, "latency", ((caller, name) for caller in view.graph.callers(name)))
    holding = (sign.metric for each in view.context.mechanisms if each.holds_up_callers for sign in each.signals)
    watched = name in view.past.traced or any(view.metric(name, metric) for metric in holding)
    return bool(clients) and not any(clients) and watched


def behind(view: Comparison, name: str, *, but: str = "", quietly: bool = False, seconds: float = 0.0) -> Place | None:
    """The dependency in trouble that the service waits for or makes up for, if there is one.

    With `quietly`, only one whose trouble shows in its own metrics and in no span of the service.
    A slow one must add at least `seconds` to a call, and a fair part of the time that the service has lost.
    """
    return view.once(
        ("behind", name, but, quietly, seconds), lambda: _behind(view, name, {name, but}, quietly, seconds)
    )


def _behind(view: Comparison, name: str, passed: set[str], quietly: bool, seconds: float) -> Place | None:
    known = [callee for callee in view.graph.callees(name) if callee not in passed]
    others = [other for other in witnesses.unknown_callees(view, name) if other not in passed]
    for callee in [c for c in (*known, *others) if not quietly or (name, c) not in view.past.traces.edges]:
        if witnesses.holds_up(view, callee):
            apart = (c for c in known if callee not in (c, *view.graph.below(c)))
            failing = next((c for c in apart if _trouble(view, c, math.inf)), None)
            return Place(callee, through=name, doubt=f"{name} could also be waiting for {failing}" if failing else "")
    own = view.requests("latency", name)
    least = max(seconds, th.FACTOR * own.usual, th.MINOR * own.change) if own else seconds
    sizes = sorted((_trouble(view, callee, least), callee) for callee in ([] if quietly else known))
    if not sizes or not sizes[-1][0]:
        return None
    size, worst = sizes[-1]
    place = _behind(view, worst, {*passed, worst}, quietly, seconds) or Place(worst, doubt=_unproven(view, worst))
    rivals = [c for each, c in sizes[:-1] if each >= th.FITS * size and place.name not in (c, *view.graph.below(c))]
    return replace(
        place, through=name, doubt=f"{name} could also be waiting for {rivals[0]}" if rivals else place.doubt
    )


def _unproven(view: Comparison, name: str) -> str:
    """Why a slow service may in turn be waiting, where no spans show where its time goes."""
    slow = view.requests("latency", name)
    if name in view.past.traced or not (slow and slow.holds) or _short_itself(view, name):
        return ""
    parts = flow.split(view, "latency", slow.key)
    return max(parts, key=lambda origin: parts[origin]).doubt if parts else ""


def _trouble(view: Comparison, callee: str, least: float) -> float:
    """How badly the callee serves its clients, in multiples of what would hold this one up. Zero if it does not."""
    if witnesses.is_down(view, callee):
        return 1 / th.MORE_FAILURES
    sizes = [0.0]
    edges = [(caller, "", callee) for caller in view.graph.callers(callee) if not _never_sent(view, caller, callee)]
    for requests in [(callee, "", ""), *edges]:
        failing = view.requests("failures", *requests)
        if failing and failing.holds and failing.change >= th.MINOR:
            sizes.append(failing.size)
        # Time that its own measure does not show is lost on the way to it.
        slow = view.requests("latency", callee) or view.requests("latency", *requests)
        if slow and slow.holds and slow.change >= least:
            sizes.append(min(slow.change / (least or slow.usual), 1 / th.MORE_FAILURES))
    return max(sizes)


def _never_sent(view: Comparison, caller: str, callee: str) -> bool:
    """The calls fail inside the caller, or in the lookup of the name, so they say nothing of the callee."""
    signed = witnesses.signature(view, caller, callee)
    return bool((signed and signed[0].side == "caller") or failed_lookups(view, caller, callee))
