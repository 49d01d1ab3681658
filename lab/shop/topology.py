"""Who calls whom in the shop, how long each step takes, and how much traffic there is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

PORT = 8080
LOAD_GENERATOR = "load-generator"
ENTRY = "frontend-proxy"
EXTERNAL = "api.paygate.example"
"""The card processor: a host outside the cluster, which sends no telemetry."""
SPREAD = 0.25
"""Sigma of the log-normal factor on every own time."""
TIMEOUT = 3.0
"""Seconds that a caller waits for an answer."""
QUEUE_WAIT = 1.0
"""Seconds that a request waits for a worker before it is turned away with 503."""


@dataclass(frozen=True)
class Call:
    service: str
    route: str
    optional: bool = False
    """The caller logs a failure and carries on. Otherwise it stops there and fails too."""


@dataclass(frozen=True)
class Route:
    """One endpoint: it does its own work, then makes its calls one after another."""

    seconds: float
    """Median own time."""
    calls: tuple[Call, ...] = ()
    done: str = ""
    """Logged on success. `{id}` stands for an identifier and `{n}` for a small number."""


@dataclass(frozen=True)
class Service:
    routes: Mapping[str, Route]
    logs: Literal["plain", "logfmt", "json"] = "plain"
    memory: int = 12
    """Usual working set, in MiB."""
    memory_limit: int = 128
    cpu_limit: float = 1.0
    cpu: float = 0.0
    """Seconds of computing in each request, beside the cost of serving it."""
    workers: int | None = None
    """Requests that one replica works on at once. None for no limit."""
    noise: str = ""
    """An error that it logs all day without failing any request."""
    noise_share: float = 0.0
    """Share of requests that log it."""
    collects_garbage: bool = False
    """It logs its garbage collector's pauses, as a JVM does."""


Topology = Mapping[str, Service]

TRAFFIC = {
    "GET /api/products": 0.6,
    "GET /api/recommendations": 0.6,
    "GET /api/ads": 1.0,
    "POST /api/cart": 0.8,
    "POST /api/checkout": 1.0,
    "GET /images": 0.8,
}
"""Requests a second that the load generator sends to each of the entry's routes, evenly paced with some jitter."""

_PRODUCT = Call("product-catalog", "GET /product")
_PRODUCTS = Call("product-catalog", "GET /products")
_CONVERT = Call("currency", "POST /convert")
_CHECKOUT = (
    Call("cart", "GET /cart"),
    _PRODUCT,
    _CONVERT,
    Call("shipping", "POST /ship"),
    Call("payment", "POST /charge"),
    Call("cart", "DELETE /cart"),
    Call("email", "POST /confirmation", optional=True),
)
_PAGES = {
    "GET /api/products": Route(0.004, (_PRODUCTS, _CONVERT)),
    "GET /api/recommendations": Route(0.004, (Call("recommendation", "GET /recommendations"),)),
    "GET /api/ads": Route(0.003, (Call("ad", "GET /ads"),)),
    "POST /api/cart": Route(0.004, (_PRODUCT, Call("cart", "POST /cart"))),
    "POST /api/checkout": Route(0.005, (Call("checkout", "POST /orders"),), "order page rendered for session {id}"),
}

SHOP: Topology = {
    LOAD_GENERATOR: Service({}),
    ENTRY: Service(
        {route: Route(0.001, (Call("frontend", route),)) for route in _PAGES}
        | {"GET /images": Route(0.001, (Call("image-provider", "GET /images"),))}
    ),
    "frontend": Service(_PAGES, "json"),
    "image-provider": Service({"GET /images": Route(0.008, done="served /static/products/{id}.jpg")}),
    "ad": Service({"GET /ads": Route(0.012, done="Targeted ad request received, {n} ads")}, collects_garbage=True),
    "product-catalog": Service(
        {"GET /products": Route(0.014), "GET /product": Route(0.008, done="product {id} found")}, "logfmt"
    ),
    "recommendation": Service(
        {"GET /recommendations": Route(0.025, (_PRODUCTS,), "Returning {n} recommendations")}, memory_limit=256
    ),
    "cart": Service(
        {
            "GET /cart": Route(0.006, done="GetCart called with userId={id}"),
            "POST /cart": Route(0.008, (Call("inventory", "POST /reserve"),), "AddItem called with userId={id}"),
            "DELETE /cart": Route(0.006, done="EmptyCart called with userId={id}"),
        },
        memory=56,
    ),
    "inventory": Service({"POST /reserve": Route(0.010, done="reserved {n} of item {id}")}, "logfmt"),
    "currency": Service(
        {"POST /convert": Route(0.004, done="Convert conversion successful")},
        cpu=0.003,
        noise="Failed to refresh exchange rates: feed answered 429, using the rates cached {n} minutes ago",
        noise_share=0.7,
    ),
    "checkout": Service({"POST /orders": Route(0.012, _CHECKOUT, "order {id} placed with {n} items")}, "json"),
    "payment": Service(
        {"POST /charge": Route(0.16, (Call(EXTERNAL, "POST /v1/authorize"),), "Transaction {id} complete")},
        "json",
        workers=1,  # About six charges a second: the shop bears triple traffic, and not eight times.
    ),
    "shipping": Service(
        {"POST /ship": Route(0.010, (Call("quote", "POST /quote"),), "tracking id {id} created")}, "logfmt"
    ),
    "quote": Service({"POST /quote": Route(0.007, done="Calculated quote for {n} items")}),
    "email": Service({"POST /confirmation": Route(0.020, done="Order confirmation {id} sent")}, memory_limit=256),
}

OUTSIDE: Topology = {EXTERNAL: Service({"POST /v1/authorize": Route(0.030)})}


def callees(service: Service) -> list[str]:
    return sorted({call.service for route in service.routes.values() for call in route.calls})


def address_variable(callee: str) -> str:
    """The environment variable in which a caller finds `host:port` of the callee."""
    return "GATEWAY_ADDR" if callee == EXTERNAL else f"{callee.upper().replace('-', '_')}_ADDR"
