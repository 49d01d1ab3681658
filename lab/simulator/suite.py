"""The set of runs that a seed stands for: incidents at every strength, healthy runs, and pairs of faults."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from inquest.evidence.recording import Recording
from lab.shop.scenarios import Scenario
from lab.simulator.catalogue import FAULTS, HARMLESS, pairs, weakest
from lab.simulator.run import Truth, Variant, simulate

Group = Literal["incident", "healthy", "pair"]

WEAK = 1.5
"""A weak fault is at most this many times the weakest that is real: 10 to 15% of payments fail."""
STEPS = (5.0, 15.0, 30.0)
"""Scrape intervals that clusters commonly have."""
LATENESS = {"prompt": 0.0, "20m": 1200.0, "3h": 10800.0}
"""The least seconds from a fault to its alert."""
LATENESS_SHARES = (0.7, 0.2, 0.1)
VARIANT_SHARES = (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Case:
    name: str
    """The seed, the number within it and the scenario, as in `3-017-paymentFailure`."""
    group: Group
    scenario: str
    seed: int
    intensity: float
    weak: bool
    step: float
    lateness: str = "prompt"
    variant: Variant = Variant.TRACES

    @property
    def id(self) -> str:
        return f"{self.name}-{self.lateness}-{self.variant}"

    def simulate(self) -> tuple[Recording, Truth]:
        late = LATENESS[self.lateness]
        return simulate(
            self.scenario, seed=self.seed, intensity=self.intensity, step=self.step, late=late, variant=self.variant
        )


def cases(seed: int, *, incidents: int = 150, healthy: int = 50, two_faults: int = 30) -> list[Case]:
    """Scenarios take turns, and so do weak, middling and full strength.

    Lateness and variant are drawn. Smaller counts give a subset of the cases.
    """
    both = list(pairs().items())
    menus: dict[Group, tuple[list[tuple[str, Scenario]], int]] = {
        "incident": ([(name, fault) for name, fault in FAULTS.items() if len(fault.answers) == 1], incidents),
        "healthy": (list(HARMLESS.items()), healthy),
        "pair": ([both[turn] for turn in np.random.default_rng(seed).permutation(len(both))], two_faults),
    }
    found = []
    for place, (group, (menu, count)) in enumerate(menus.items()):
        for number in range(count):
            rng = np.random.default_rng([seed, place, number])
            lap, turn = divmod(number, len(menu))
            name, scenario = menu[turn]
            low = 1.0 if group == "healthy" else weakest(scenario)
            middle = min(low * WEAK, 1.0)
            band = (lap + turn) % 3
            intensity = (rng.uniform(low, middle), rng.uniform(middle, 1), 1.0)[band]
            own_seed, step = int(rng.integers(2**32)), STEPS[rng.integers(len(STEPS))]
            lateness = list(LATENESS)[rng.choice(len(LATENESS), p=LATENESS_SHARES)]
            variant = list(Variant)[rng.choice(len(Variant), p=VARIANT_SHARES)]
            weak = band == 0 and low < 1
            found.append(
                Case(f"{seed}-{number:03}-{name}", group, name, own_seed, intensity, weak, step, lateness, variant)
            )
    return found
