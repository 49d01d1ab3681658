"""Where does it start? Harm is conserved: a failed request has one origin, and an added second has one owner.

A harm is split into shares of places, and what they leave is unexplained. Both the rules and the verifier measure so,
each on its own side of the cut.
"""

from dataclasses import replace

from inquest import thresholds as th
from inquest.attribution import flow, unfinished, witnesses
from inquest.attribution.origins import Origin, Part, Place, Share, Split
from inquest.attribution.places import locate
from inquest.resource.hypothesis import Kind, Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key
from inquest.symptom import Harm, HarmKind

_NEGLIGIBLE = 0.005
"""A smaller part of a harm is left unexplained, as placing it would cost more than it tells."""


def shares(view: Comparison, harm: Harm, whole: Comparison | None = None) -> list[Share]:
    """The largest first. A part of a window may be too short for metrics to testify, so the `whole` can place it."""
    witness = whole or view
    return view.once(("shares", harm.kind, harm.key, witness.window), lambda: _shares(view, harm, witness))


def _shares(view: Comparison, harm: Harm, witness: Comparison) -> list[Share]:
    found: dict[str, Share] = {}
    for origin, fraction in _split(view, harm).items():
        if fraction >= _NEGLIGIBLE:
            place = place_of(witness, harm, origin)
            found.setdefault(place.name, Share(place.name, place.kind)).origins[origin] = fraction, place
    return sorted(found.values(), key=lambda share: (-share.fraction, share.name))


def place_of(view: Comparison, harm: Harm, origin: Origin) -> Place:
    if harm.measure is None and origin.part is Part.OWN:
        return Place(origin.service, doubt=origin.doubt)
    place = locate(view, origin, harm.measure or "latency")
    # A busy node makes calls slower, and does not add any. Failures are a slow place's only through one that waits.
    slower = harm.kind is HarmKind.WAITING and origin.part is not Part.MORE_CALLS
    awaited = place.through and origin.part in (Part.UNANSWERED, Part.TRANSIT)
    return _common_slowdown(view, place, origin) if slower or awaited else place


def _split(view: Comparison, harm: Harm) -> Split:
    if harm.measure:
        return flow.split(view, harm.measure, harm.key)
    if harm.kind is HarmKind.SKIPPED_STEP:
        return unfinished.skipped_step(view, harm)
    if harm.kind is HarmKind.BACKLOG:
        return unfinished.backlog(view, harm)
    return {Origin(Part.OWN, harm.key.subject): 1.0}


def _common_slowdown(view: Comparison, place: Place, origin: Origin) -> Place:
    """Services that each become slow by themselves, all at once, share a cause: a caller's network, or a node."""
    slow = view.once("slow alone", lambda: _slow_alone(view))
    # Calls that time out are in no measure of its own time, so it may be far slower than the others.
    waited_for = origin.part in (Part.CALL, Part.UNANSWERED) or place.through
    failing = waited_for and view.changed(Key(Signal.UNANSWERED, place.name))
    if place.name not in slow or failing or (place.through and witnesses.holds_up(view, place.name)):
        return place
    on_the_way = Key(Signal.TRANSIT_TIME, origin.service, peer=origin.peer)
    in_transit = origin.part is Part.TRANSIT and not place.through
    work = view.shift(on_the_way if in_transit else Key(Signal.OWN_TIME, place.name, origin.operation))
    own = max(slow[place.name], work.observed / work.usual if work and work.usual else 0.0)
    alike = {place.name, *(name for name, factor in slow.items() if factor >= own**th.MAJORITY)}
    if len(alike) < th.MIN_BASELINE:
        return place
    # A server's time includes reading the request, so it rises with a slow client.
    hub = max(alike, key=lambda name: shift.change if (shift := view.requests("latency", name)) else 0.0)
    if (
        hub not in view.past.traced
        and view.graph.callers(hub)
        and len(alike & {*view.graph.callees(hub)}) >= th.MAJORITY * (len(alike) - 1)
    ):
        return Place(hub, doubt="what it calls became slow at the same time", on_its_links=True)
    nodes = {node: hosted for node, hosted in view.context.cluster.nodes.items() if place.name in hosted}
    hosts = [node for node, hosted in nodes.items() if len(alike & hosted) > th.MAJORITY * len(alike)]
    if len(strained := [node for node in hosts if witnesses.strained(view, node)]) == 1:
        return Place(strained[0], Kind.NODE, through=place.name)
    others = wording.listing(sorted(alike - {place.name})[:3])
    doubt = place.doubt or f"{others} became slow at the same time, so they may share a cause"
    return replace(place, doubt=doubt, among_many=True)


def _slow_alone(view: Comparison) -> dict[str, float]:
    """The factor by which each service has slowed down in its own work."""
    found = {}
    for name in view.present.services:
        shift = view.shift(Key(Signal.OWN_TIME, name))
        if shift is None and (shift := view.requests("latency", name)):
            below = (view.requests("latency", callee) for callee in view.graph.callees(name))
            shift = None if any(each and each.change >= th.FITS * shift.change for each in below) else shift
        if shift and shift.usual and shift.size >= th.MAJORITY:
            found[name] = shift.observed / shift.usual
    return found
