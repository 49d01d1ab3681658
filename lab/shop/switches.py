"""The ten failure switches, after the OpenTelemetry Demo's feature flags.

A switch is a set of effects on one service. An intensity from 0 to 1 scales every effect in proportion.
"""

from dataclasses import dataclass, replace

STALL_EVERY = 4.0
"""Seconds from the start of one forced garbage collection to the next."""
_SCALED = ("errors", "refused", "delay", "cpu", "stall", "leak")


@dataclass(frozen=True)
class Switch:
    service: str
    route: str | None = None
    """The only route that it affects. None for all."""
    errors: float = 0.0
    """Share of requests that fail in the service's own code."""
    status: int = 500
    message: str = ""
    """What such a failure logs."""
    refused: float = 0.0
    """Share of the time in which the port is closed. The process lives on, and its probes pass."""
    delay: float = 0.0
    """Seconds of waiting added to each request."""
    cpu: float = 0.0
    """Seconds of computing added to each request."""
    stall: float = 0.0
    """Seconds for which the whole process stops to collect garbage, every STALL_EVERY."""
    leak: float = 0.0
    """MiB that each request keeps for ever."""
    drag: float = 0.0
    """Seconds added to each request for every MiB that is kept, as in a runtime that must search a growing heap."""

    def at(self, intensity: float) -> "Switch":
        return replace(self, **{effect: getattr(self, effect) * intensity for effect in _SCALED})


SWITCHES = {
    "paymentFailure": Switch("payment", errors=1.0, message="Payment request failed. Invalid token for charge {id}"),
    "paymentUnreachable": Switch("payment", refused=1.0),
    "cartFailure": Switch(
        "cart", "DELETE /cart", errors=1.0, message="Can't access cart storage: no connection is available for {id}"
    ),
    "productCatalogFailure": Switch(
        "product-catalog", "GET /product", errors=0.5, message="cannot decode product {id}: unexpected end of input"
    ),
    "adFailure": Switch("ad", errors=0.5, message="GetAds failed: StatusRuntimeException: UNAVAILABLE"),
    "adHighCpu": Switch("ad", cpu=0.2),
    "adManualGc": Switch("ad", stall=1.5),
    "emailMemoryLeak": Switch("email", leak=2.0, drag=0.01),
    "recommendationCacheFailure": Switch("recommendation", leak=3.0, delay=0.1),
    "imageSlowLoad": Switch("image-provider", delay=2.0),
}
