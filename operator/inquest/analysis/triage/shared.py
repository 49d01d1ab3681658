"""Causes that no one service's own clues show: demand, DNS, a node, and a caller that goes wrong between calls."""

from collections.abc import Iterator

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
from inquest.analysis.triage.clues import (
    LAGGING,
    Clue,
    Clues,
    Lead,
    Scene,
    after_call,
    best,
    delay,
    errors_heard,
    read,
    weight,
)
from inquest.analysis.triage.links import slow_links
from inquest.faults import Fault
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Kind, Signal

CLUSTER_DNS = "kube-dns"
"""The Service of the cluster's DNS has this name whichever server is behind it."""
_SURGE = 2.0
"""The factor by which demand must rise at the edge. Daily swings are slower, and retries add less."""
_OVERLOAD = 0.25
"""Seconds of added delay from which a surge does harm. Any queue grows a little with load."""
_LOSSY = 2.0
"""Retransmissions a second from which a node's link is losing packets."""


def shared_causes(scene: Scene, clues: dict[str, Clues], origins: list[Lead]) -> Iterator[tuple[Lead, list[Lead]]]:
    """Each such cause, with the origins that it accounts for."""
    yield from _surge(scene, clues, origins)
    yield from _lookups(scene, origins)
    yield from _node(scene, clues, origins)
    yield from _bad_answers(origins)
    yield from ((lead, []) for lead in slow_links(scene, clues))


def _over(origins: list[Lead]) -> float:
    return 1.5 * max(lead.weight for lead in origins)


def _surge(scene: Scene, clues: dict[str, Clues], origins: list[Lead]) -> Iterator[tuple[Lead, list[Lead]]]:
    busy = {name for name, mine in clues.items() if Clue.DEMAND in mine}
    doors = [
        name
        for name in sorted(busy)
        if (demand := clues[name][Clue.DEMAND][0]).observed >= _SURGE * demand.usual
        and (name in scene.graph or name == scene.symptom)
        and not any(scene.reports(Signal.METRIC, caller, "requests") for caller in scene.graph.callers(name))
    ]
    for door in doors:
        reached = {door, *scene.graph.below(door)} if scene.mapped else busy
        loaded = [
            lead
            for lead in origins
            if lead.name in reached and (lead.name in busy or busy & {*scene.graph.callers(lead.name)})
        ]
        if not loaded:
            continue
        senders = scene.graph.callers(door)
        sender = senders[0] if len(senders) == 1 else door
        lead = Lead(Kind.SERVICE, sender, Fault.TRAFFIC_SURGE, _over(loaded), {Clue.DEMAND: clues[door][Clue.DEMAND]})
        if not any(_overloaded(shift) for origin in loaded for shift in origin.shifts):
            lead.cleared = "the services bear the added load"
        if not scene.mapped:
            lead.doubt = "with no call graph, it is not known where the traffic comes from"
        yield lead, loaded


def _overloaded(shift: Shift) -> bool:
    """Most of the time, one request in ten fails or waits."""
    clue, _ = read(shift) or (None, 0)
    lasting = shift.hits >= shift.total * (0.5 if shift.key.signal is Signal.METRIC else 0.1) and shift.hits >= 2
    if clue in LAGGING:
        return lasting and shift.change >= _OVERLOAD and shift.strength >= 1.5
    return lasting and clue in (Clue.FAILS, Clue.ERRORS, Clue.UNANSWERED) and shift.observed >= 0.1


def _lookups(scene: Scene, origins: list[Lead]) -> Iterator[tuple[Lead, list[Lead]]]:
    """Names that fail to resolve say more about who asks than about their owners."""
    lost = [lead for lead in origins if ClientError.LOOKUP in errors_heard(lead.clues)]
    shifts = [s for lead in lost for s in lead.clues[Clue.COMPLAINED_OF] if s.key.detail == ClientError.LOOKUP]
    askers = {caller for shift in shifts for caller in shift.parties}
    if len(lost) > 1:
        others_resolve = len(askers) == 1 and scene.change_in(min(askers)) is not None
        name = min(askers) if others_resolve else CLUSTER_DNS
        yield Lead(Kind.SERVICE, name, Fault.DNS_FAILURE, _over(lost), {Clue.COMPLAINED_OF: shifts}), lost
        return
    for lead in origins:
        shift = best(lead.clues, Clue.UNANSWERED, Clue.COMPLAINED_OF)
        if shift and len(shift.parties) == 1 and not scene.reports(Signal.UNANSWERED, lead.name):
            caller = min(shift.parties)
            new = lead.name not in scene.comparison.past.services
            if new and (change := scene.change_in(caller)) and change.fault:
                yield Lead(Kind.SERVICE, caller, change.fault, _over([lead]), lead.clues, change=change), [lead]


def _node(scene: Scene, clues: dict[str, Clues], origins: list[Lead]) -> Iterator[tuple[Lead, list[Lead]]]:
    """Services that lag for no reason of their own, and all on one node, have that node in common."""
    lagging = [
        lead
        for lead in origins
        if delay(lead.clues) >= th.NOTICEABLE and not best(lead.clues, Clue.FAILS, Clue.CPU, Clue.MEMORY)
    ]
    if not lagging or len(scene.nodes) < 2:
        return
    strongest = max(lead.weight for lead in lagging)
    lagging = [lead for lead in lagging if lead.weight >= strongest / 2]
    lossy = {n: s for n in scene.nodes for s in clues.get(n, {}).get(Clue.RETRANSMITS, ()) if s.observed >= _LOSSY}
    worst = max(lossy, key=lambda node: lossy[node].observed, default=None)
    for node, hosted in scene.nodes.items():
        if worst not in (None, node):
            continue
        here, own = [lead for lead in lagging if lead.name in hosted], clues.get(node, {})
        loses = node == worst
        if not loses and (len(here) < 2 or len(here) < len(lagging)):
            continue
        evidence = {clue: [s for lead in here or lagging for s in lead.clues.get(clue, ())] for clue in LAGGING}
        evidence = {clue: sorted(shifts, key=weight, reverse=True) for clue, shifts in evidence.items() if shifts}
        fault = Fault.PACKET_LOSS if loses else Fault.CPU_SATURATION if Clue.CPU in own else Fault.NETWORK_DELAY
        lead = Lead(Kind.NODE, node, fault, _over(lagging), evidence | own)
        if not loses and not best(own, Clue.CPU, Clue.MEMORY):
            lead.weight = strongest * 0.95
            lead.doubt = "its services lag together, but nothing measured on the node shows why"
        if len(here) < 2:
            lead.doubt = "the loss may be that of one pod on it"
        yield lead, lagging if lead.weight > strongest else []


def _bad_answers(origins: list[Lead]) -> Iterator[tuple[Lead, list[Lead]]]:
    """When requests of several kinds stop right after one callee's answer, the answer is the likelier fault."""
    for origin in origins:
        stops = origin.clues.get(Clue.PATH, [])
        callee = after_call(stops[0]) if stops else ""
        if callee and len(after := [shift for shift in stops if after_call(shift) == callee]) > 1:
            lead = Lead(Kind.SERVICE, callee, Fault.BEHAVIOUR_CHANGE, _over([origin]), {Clue.PATH: after})
            lead.doubt = f"{origin.name} may as well be at fault in how it handles the answer"
            yield lead, []
