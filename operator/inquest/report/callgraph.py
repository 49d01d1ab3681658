"""The call graph, laid out in layers so that callers come before their callees.

It is Sugiyama's method at its plainest: rank by the longest path, give a long edge a waypoint in each layer that it
crosses, order each layer by its neighbours' places, and then pull every node towards its neighbours.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

Call = tuple[str, str]
Point = tuple[float, float]
Slot = str | tuple[Call, int]
"""A service, or the waypoint of a call in a layer."""

LETTER = 7.3  # The width of a letter of the 12 px monospaced label.
HEIGHT, PADDING, GUTTER, MARGIN = 30, 20, 10, 6
SWEEPS = 8  # Orders and places have settled by then in graphs of the size that is shown.


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    role: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    nodes: list[Node]
    curves: list[tuple[str, bool]]
    """Each call's SVG path, and whether it is on the way from a cause to the symptom."""


def nearest(calls: Collection[Call], wanted: Sequence[str], most: int) -> list[str]:
    """The wanted services, and as many others as fit, those that lie closest to them first."""
    neighbours: dict[str, list[str]] = defaultdict(list)
    for caller, callee in sorted(calls):
        neighbours[caller].append(callee)
        neighbours[callee].append(caller)
    found = list(dict.fromkeys(wanted or sorted(neighbours, key=lambda name: -len(neighbours[name]))[:1]))
    for name in found:
        if len(found) >= most:
            break
        found.extend(each for each in dict.fromkeys(neighbours[name]) if each not in found)
    return found[:most]


def draw(roles: Mapping[str, str], calls: Collection[Call], hot: Collection[Call], *, downward: bool) -> Drawing:
    """`roles` has the services to draw, most important first. The layers run to the right, or downward."""
    calls = sorted(call for call in calls if set(call) <= roles.keys() and call[0] != call[1])
    ranks = _ranks(list(roles), calls)
    layers: list[list[Slot]] = [
        [name for name in roles if ranks[name] == rank] for rank in range(max(ranks.values()) + 1)
    ]
    routes: dict[Call, list[Slot]] = {}
    for call in calls:
        first, last = sorted(call, key=ranks.__getitem__)
        routes[call] = [first, *((call, rank) for rank in range(ranks[first] + 1, ranks[last])), last]
        for rank in range(ranks[first] + 1, ranks[last]):
            layers[rank].append((call, rank))

    labels = {name: name if len(name) <= 24 else f"{name[:12]}…{name[-11:]}" for name in roles}
    widths = {name: len(label) * LETTER + PADDING for name, label in labels.items()}
    across, along = (widths, dict.fromkeys(roles, HEIGHT)) if downward else (dict.fromkeys(roles, HEIGHT), widths)
    sizes: dict[Slot, float] = defaultdict(float, across.items())
    places = _places(layers, routes, hot, sizes)
    bands, reach = [], float(MARGIN)
    for layer in layers:
        depth = max(along[slot] for slot in layer if isinstance(slot, str))
        bands.append((reach, reach + depth))
        reach += depth + (34 if downward else 56)

    def point(distance: float, slot: Slot) -> Point:
        return (places[slot], distance) if downward else (distance, places[slot])

    def ends(slot: Slot) -> tuple[Point, Point]:
        start, end = bands[ranks[slot] if isinstance(slot, str) else slot[1]]
        return point(start, slot), point(end, slot)

    curves = []
    for call, route in routes.items():
        points = [end for slot in route for end in ends(slot)][1:-1]
        curves.append((_curve(points if route[0] == call[0] else points[::-1], downward=downward), call in hot))
    nodes = []
    for name, role in roles.items():
        start, end = bands[ranks[name]]
        width = widths[name] if downward else end - start
        nodes.append(Node(name, labels[name], role, *point((start + end) / 2, name), width))
    size = (bands[-1][1] + MARGIN, max(place + sizes[slot] / 2 for slot, place in places.items()) + MARGIN)
    width, height = size[::-1] if downward else size
    return Drawing(width, height, nodes, sorted(curves, key=lambda curve: curve[1]))


def _ranks(names: list[str], calls: list[Call]) -> dict[str, int]:
    """One more than the deepest caller's. A call that would close a cycle does not count."""
    ranks: dict[str, int] = {}

    def rank(name: str, below: frozenset[str]) -> int:
        if name not in ranks:
            callers = [caller for caller, callee in calls if callee == name and caller not in below]
            ranks[name] = 1 + max((rank(caller, below | {name}) for caller in callers), default=-1)
        return ranks[name]

    return {name: rank(name, frozenset()) for name in names}


def _places(
    layers: list[list[Slot]], routes: Mapping[Call, list[Slot]], hot: Collection[Call], sizes: Mapping[Slot, float]
) -> dict[Slot, float]:
    """The middle of each slot, across its layer. The way from a cause pulls hardest, and so runs straightest."""
    before: dict[Slot, list[Slot]] = defaultdict(list)
    after: dict[Slot, list[Slot]] = defaultdict(list)
    for call, route in routes.items():
        for first, second in list(pairwise(route)) * (8 if call in hot else 1):
            after[first].append(second)
            before[second].append(first)
    places: dict[Slot, float] = {slot: 0.0 for layer in layers for slot in layer}
    for sweep in range(SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            pulls = {slot: after[slot] + before[slot] if sweep else before[slot] for slot in layer}
            wishes = {slot: fmean([places[each] for each in pulls[slot] or [slot]]) for slot in layer}
            layer.sort(key=wishes.__getitem__)
            # Crowded once from each side, and the mean of the two keeps the gaps without drifting.
            forward, backward = _crowded(layer, wishes, sizes, 1), _crowded(layer[::-1], wishes, sizes, -1)
            places |= {slot: (forward[slot] + backward[slot]) / 2 for slot in layer}
    least = min(place - sizes[slot] / 2 for slot, place in places.items())
    return {slot: place - least + MARGIN for slot, place in places.items()}


def _crowded(
    order: list[Slot], wishes: Mapping[Slot, float], sizes: Mapping[Slot, float], sign: int
) -> dict[Slot, float]:
    places = {order[0]: wishes[order[0]]}
    for previous, slot in pairwise(order):
        room = (sizes[previous] + sizes[slot]) / 2 + GUTTER
        places[slot] = sign * max(sign * wishes[slot], sign * places[previous] + room)
    return places


def _curve(points: list[Point], *, downward: bool) -> str:
    parts = ["M{:.1f} {:.1f}".format(*points[0])]
    for (x0, y0), (x1, y1) in pairwise(points):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        controls = (x0, y, x1, y) if downward else (x, y0, x, y1)
        parts.append("C" + " ".join(f"{number:.1f}" for number in (*controls, x1, y1)))
    return "".join(parts)
