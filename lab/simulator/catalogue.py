"""The lab's scenarios, and those that only a simulator has time for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from lab.shop import scenarios
from lab.shop.scenarios import Act, Scenario, Step
from lab.shop.switches import STALL_EVERY, SWITCHES
from lab.shop.topology import ENTRY, OUTSIDE, SHOP, Call

FAINTEST = 0.1
"""A fault is real if it hits this share of requests or, where it hits them all, has this share of its strength."""


@dataclass(frozen=True)
class Timed(Scenario):
    """A scenario whose fault is not simply on from its onset."""

    grows_for: float | None = None
    """Seconds that the switch's leak takes to come near the limit, whatever the intensity."""
    bursts: tuple[float, float] | None = None
    """Seconds for which the fault is on, and from the start of one burst to the next."""
    noticed: tuple[float, float] | None = None
    """The range of seconds after the onset in which the alert fires."""


_LEAK, _PAYMENT = scenarios.FAULTS["emailMemoryLeak"], scenarios.FAULTS["paymentFailure"]

FAULTS: dict[str, Scenario] = scenarios.FAULTS | {
    "slowLeak": Timed(_LEAK.steps, _LEAK.answers, grows_for=6 * 3600),
    "bursts": Timed(_PAYMENT.steps, _PAYMENT.answers, bursts=(20, 60), noticed=(70, 200)),
}
HARMLESS: dict[str, Scenario] = scenarios.HARMLESS | {
    "healthy": Scenario(()),
    # It is over long before anybody looks, so there is nothing left to prove or to mend.
    "blip": Timed(_PAYMENT.steps, heals_after=6, noticed=(45, 90)),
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


def pairs() -> dict[str, Scenario]:
    """Every two faults that no request meets both of, so that neither causes or hides the other."""
    single = {
        name: scenario
        for name, scenario in scenarios.FAULTS.items()
        if len(scenario.steps) == 1 and scenario.steps[0].act != Act.TRAFFIC and not scenario.heals_after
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
