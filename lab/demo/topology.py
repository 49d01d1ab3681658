"""A shop small enough to start in seconds, and deep enough for a cause to lie three calls from its symptom.

    frontend ─┬─ cart ─── inventory ─── stock-db
              ├─ catalog, currency
              └─ checkout ─── currency, payment ─── api.paygate.example

Own times are tens of milliseconds, well above what a busy machine adds to them.
"""

from dataclasses import replace

from lab.shop.topology import OUTSIDE, SHOP, Call, Route, Service, Topology

SHOPPERS = "shoppers"
BROWSE, ADD_TO_CART, PAY = PAGES = "GET /products", "POST /cart", "POST /checkout"
RATE = 1.5
"""Requests a second to each page."""

_CONVERT = Call("currency", "POST /convert")

TOPOLOGY: Topology = {
    SHOPPERS: Service({}),
    "frontend": Service(
        {
            BROWSE: Route(0.03, (Call("catalog", "GET /products"), _CONVERT)),
            ADD_TO_CART: Route(0.03, (Call("cart", "POST /cart"),)),
            PAY: Route(0.03, (Call("checkout", "POST /orders"),)),
        },
        "json",
    ),
    "catalog": Service({"GET /products": Route(0.05, done="listed {n} products")}, "logfmt"),
    "currency": replace(SHOP["currency"], routes={_CONVERT.route: Route(0.03)}, cpu=0),
    "cart": Service({"POST /cart": Route(0.04, (Call("inventory", "POST /reserve"),), "added item for user {id}")}),
    "inventory": Service(
        {"POST /reserve": Route(0.04, (Call("stock-db", "POST /query"),), "reserved {n} of item {id}")}, "logfmt"
    ),
    "stock-db": Service({"POST /query": Route(0.03, done="transaction {id} committed")}),
    "checkout": Service(
        {"POST /orders": Route(0.04, (_CONVERT, Call("payment", "POST /charge")), "order {id} placed")}, "json"
    ),
    "payment": Service({"POST /charge": replace(SHOP["payment"].routes["POST /charge"], seconds=0.06)}, "json"),
    **OUTSIDE,
}


def slowed(factor: float) -> Topology:
    """The same shop, with every service's own time multiplied."""
    return {
        name: replace(each, routes={key: replace(r, seconds=r.seconds * factor) for key, r in each.routes.items()})
        for name, each in TOPOLOGY.items()
    }


def behind(service: str, route: str) -> set[str]:
    """The service, and all that a request to this route reaches."""
    return {service}.union(*(behind(call.service, call.route) for call in TOPOLOGY[service].routes[route].calls))
