"""The lab's scenarios, and those that only a simulator has time for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

from inquest.faults import Fault
from lab.shop import scenarios
from lab.shop.scenarios import Act, Answer, Scenario, Step
from lab.shop.switches import STALL_EVERY, SWITCHES
from lab.shop.topology import ENTRY, OUTSIDE, SHOP, Call

FAINTEST = 0.1
"""A fault is real if it hits this share of requests or, where it hits them all, has this share of its strength."""
UNKNOWN_METRIC = "ledger_tombstones"


class Change(StrEnum):
    """A thing that only the simulator does to a service. It happens at the onset unless it says otherwise."""

    MEMORY_STEP = "memory-step"  # Its memory rises and stays, well under the limit.
    CPU_STEP = "cpu-step"  # A background thread starts to compute, on a core that requests do not need.
    UNKNOWN_METRIC = "unknown-metric"  # A gauge of its own rises by orders of magnitude.
    NETWORK_DELAY = "network-delay"  # All that it sends, calls and answers alike, arrives `amount` seconds late.
    EARLIER_ROLLOUT = "earlier-rollout"  # A rolling update that changes nothing, just before the onset.
    SCALE_UP = "scale-up"  # A replica is added between the onset and the alert, and warms up.
    RETIRE_HOSTS = "retire-hosts"  # Two outside hosts that it calls are taken out of DNS.


@dataclass(frozen=True)
class Twist:
    change: Change
    target: str
    amount: float = 0.0


@dataclass(frozen=True)
class Timed(Scenario):
    """A scenario whose fault is not simply on from its onset, or that has more to it than the lab can do."""

    grows_for: float | None = None
    """Seconds that the switch's leak takes to come near the limit, whatever the intensity."""
    bursts: tuple[float, float] | None = None
    """Seconds for which the fault is on, and from the start of one burst to the next."""
    noticed: tuple[float, float] | None = None
    """The range of seconds after the onset in which the alert fires."""
    twists: tuple[Twist, ...] = ()
    mentions: str | None = None
    """What the status must name, whatever its verdict."""


def timed(scenario: Scenario) -> Timed:
    return Timed(**vars(scenario))


def _beside(name: str, change: Change, target: str) -> Timed:
    """One of the lab's faults, and a change that has no part in it."""
    return Timed(**vars(scenarios.FAULTS[name]), twists=(Twist(change, target),))


def _alone(change: Change, target: str, *faults: Fault, mentions: str | None = None) -> Timed:
    answers = (Answer(target, faults),) if faults else ()
    return Timed((), answers, twists=(Twist(change, target),), mentions=mentions)


def _slow_network(target: str, seconds: float) -> Timed:
    twists = (Twist(Change.NETWORK_DELAY, target, seconds), Twist(Change.SCALE_UP, target))
    return Timed((), (Answer(target, (Fault.NETWORK_DELAY,)),), twists=twists)


_LEAK, _PAYMENT = scenarios.FAULTS["emailMemoryLeak"], scenarios.FAULTS["paymentFailure"]

FAULTS: dict[str, Scenario] = scenarios.FAULTS | {
    "slowLeak": Timed(_LEAK.steps, _LEAK.answers, grows_for=6 * 3600),
    "bursts": Timed(_PAYMENT.steps, _PAYMENT.answers, bursts=(20, 60), noticed=(70, 200)),
    "errorsBesideMemoryStep": _beside("paymentFailure", Change.MEMORY_STEP, "checkout"),
    "errorsWithCpuStep": _beside("productCatalogFailure", Change.CPU_STEP, "product-catalog"),
    "latencyBesideCpuStep": _beside("imageSlowLoad", Change.CPU_STEP, ENTRY),
    "latencyBesideMemoryStep": _beside("adHighCpu", Change.MEMORY_STEP, "cart"),
    "errorsThenScaleUp": _beside("adFailure", Change.SCALE_UP, "ad"),
    "latencyThenScaleUp": _beside("imageSlowLoad", Change.SCALE_UP, "image-provider"),
    "rolloutThenErrors": _beside("paymentFailure", Change.EARLIER_ROLLOUT, "checkout"),
    "rolloutThenLatency": _beside("adHighCpu", Change.EARLIER_ROLLOUT, "frontend"),
    "rolloutThenSilence": _beside("quietService", Change.EARLIER_ROLLOUT, "cart"),
    # The first has three callers and calls nobody. The second is delayed both ways, so its caller times out.
    "networkDelayAtLeaf": _slow_network("product-catalog", 2),
    "networkDelayMidway": _slow_network("shipping", 2),
    "networkDelayShort": _slow_network("cart", 0.3),
    "retiredHosts": _alone(Change.RETIRE_HOSTS, "frontend", Fault.WRONG_ADDRESS),
    # No request suffers, but the alert is about this very metric.
    "unknownMetricAlert": _alone(Change.UNKNOWN_METRIC, "inventory", Fault.OTHER, mentions=UNKNOWN_METRIC),
}
HARMLESS: dict[str, Scenario] = scenarios.HARMLESS | {
    "healthy": Scenario(()),
    # It is over long before anybody looks, so there is nothing left to prove or to mend.
    "blip": Timed(_PAYMENT.steps, heals_after=6, noticed=(45, 90)),
    "memoryStep": _alone(Change.MEMORY_STEP, "cart"),
    "cpuStep": _alone(Change.CPU_STEP, "checkout"),
    "harmlessScaleUp": _alone(Change.SCALE_UP, "frontend"),
    "unknownMetric": _alone(Change.UNKNOWN_METRIC, "inventory", mentions=UNKNOWN_METRIC),
}
SCENARIOS = FAULTS | HARMLESS


def weakest(scenario: Scenario) -> float:
    """The lowest intensity at which each of the scenario's switches is still a real fault. 1 if it has none."""
    if isinstance(scenario, Timed) and scenario.grows_for:
        return 1.0
    switches = [SWITCHES[step.value] for step in scenario.steps if step.act == Act.SWITCH]
    shares = [switch.errors or switch.refused or switch.stall / STALL_EVERY or 1.0 for switch in switches]
    if isinstance(scenario, Timed) and scenario.bursts:
        shares = [share * scenario.bursts[0] / scenario.bursts[1] for share in shares]
    return FAINTEST / min(shares, default=FAINTEST)


def only_leaks(scenario: Scenario) -> bool:
    """Whether no request suffers until the limit is reached, so that only an alert on memory makes it a fault."""
    switches = [SWITCHES[step.value] for step in scenario.steps if step.act == Act.SWITCH]
    return bool(switches) and all(switch.leak and not switch.delay for switch in switches)


def pairs() -> dict[str, Scenario]:
    """Every two faults that harm requests and that no request meets both of, so that neither hides the other."""
    single = {
        name: scenario
        for name, scenario in scenarios.FAULTS.items()
        if len(scenario.steps) == 1
        and scenario.steps[0].act != Act.TRAFFIC
        and not scenario.heals_after
        and not only_leaks(scenario)
    }
    return {
        f"{name}+{other_name}": Scenario(one.steps + other.steps, one.answers + other.answers)
        for (name, one), (other_name, other) in combinations(single.items(), 2)
        if one.steps[0].target != other.steps[0].target and not _pages(one.steps[0]) & _pages(other.steps[0])
    }


def _pages(step: Step) -> set[str]:
    """The entry's routes whose requests meet the step's fault."""
    route = SWITCHES[step.value].route if step.act == Act.SWITCH else None
    return {
        page
        for page in SHOP[ENTRY].routes
        for call in _reached(Call(ENTRY, page))
        if call.service == step.target and route in (None, call.route)
    }


def _reached(call: Call) -> Iterator[Call]:
    yield call
    for onward in {**SHOP, **OUTSIDE}[call.service].routes[call.route].calls:
        yield from _reached(onward)
