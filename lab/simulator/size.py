"""The shop at any size: more services behind the front end, more replicas and more load."""

from dataclasses import dataclass, replace

from lab.shop.topology import ENTRY, OUTSIDE, SHOP, TRAFFIC, Call, Route, Service, Topology

_DEPARTMENT = 7
"""Added services come in binary trees of this many, each behind a page of its own."""
_ROUTE = "GET /items"


@dataclass(frozen=True)
class Size:
    services: int = len(SHOP)
    pods: int = len(SHOP)
    spans: int | None = None
    """About how many spans a healthy run has. None for the shop's usual load."""
    log_lines: int = 0
    """Routine lines are added until there are this many."""

    def __post_init__(self) -> None:
        if not len(SHOP) <= self.services <= self.pods:
            raise ValueError(f"A size needs at least {len(SHOP)} services, and a pod for each.")


USUAL = Size()
TENFOLD = Size(services=150, pods=150, spans=500_000, log_lines=220_000)
LARGE = Size(services=200, pods=2000, spans=1_080_000, log_lines=1_010_000)
"""A little over, so that a run in which a fault cuts traces short still has a million spans and lines."""


def grown(size: Size, seconds: float) -> tuple[Topology, dict[str, float], float]:
    """The topology, the requests a second to each page, and the factor on those that gives the size's spans."""
    shop, traffic = dict(SHOP), dict(TRAFFIC)
    names = [f"backend-{number:03}" for number in range(size.services - len(SHOP))]
    for first in range(0, len(names), _DEPARTMENT):
        department = names[first : first + _DEPARTMENT]
        for place, name in enumerate(department):
            calls = tuple(Call(callee, _ROUTE) for callee in department[2 * place + 1 : 2 * place + 3])
            route = Route(0.004 + 0.003 * place, calls, "listed {n} items for account {id}")
            shop[name] = Service({_ROUTE: route}, ("plain", "logfmt", "json")[place % 3])
        page = f"GET /api/{department[0]}"
        for caller, call in ((ENTRY, Call("frontend", page)), ("frontend", Call(department[0], _ROUTE))):
            shop[caller] = replace(shop[caller], routes={**shop[caller].routes, page: Route(0.002, (call,))})
        traffic[page] = 1.0
    usual = seconds * sum(rate * _spans(shop, Call(ENTRY, page)) for page, rate in traffic.items())
    return shop, traffic, size.spans / usual if size.spans else 1.0


def _spans(shop: Topology, call: Call) -> int:
    if call.service in OUTSIDE:
        return 1
    return 2 + sum(_spans(shop, onward) for onward in shop[call.service].routes[call.route].calls)
