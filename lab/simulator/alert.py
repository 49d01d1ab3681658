"""The question that an alert would ask: when it fires, and about which service."""

import numpy as np

from inquest.resource.base import moment
from inquest.resource.spec import Spec
from lab.shop.scenarios import Act
from lab.shop.switches import SWITCHES
from lab.shop.topology import ENTRY, SHOP, Topology, callees
from lab.simulator.catalogue import Timed, only_leaks
from lab.simulator.traffic import Spans
from lab.simulator.world import World

NOTICED = (30.0, 150.0)
"""The range of seconds that a rule's window and its `for` clause put between a fault and its alert."""
MEMORY_ALERT = (0.5, 0.9)
"""The range of shares of the limit at which a leak is noticed."""
MORE_ERRORS = 0.03
SLOWER = 1.5
ERRORS, LATENCY, MEMORY = SYMPTOMS = ("error rate is high", "latency is high", "memory use is high")
_LEAKING_RATE = 0.8
"""About how many requests a second a leaking pod serves."""


def delay(scenario: Timed, intensity: float, rng: np.random.Generator) -> float:
    """Seconds from the last fault's onset to the alert."""
    if scenario.grows_for:
        return scenario.grows_for
    if scenario.noticed:
        return rng.uniform(*scenario.noticed)
    if scenario.heals_after:
        return scenario.heals_after * rng.uniform(0.3, 0.7)
    waits = [rng.uniform(*NOTICED)]
    for step in scenario.steps:
        if step.act == Act.SWITCH and (leak := SWITCHES[step.value].at(intensity).leak):
            room = SHOP[step.target].memory_limit * rng.uniform(*MEMORY_ALERT) - SHOP[step.target].memory
            waits.append(room / (leak * _LEAKING_RATE))
    return max(waits)


def upstream(shop: Topology, name: str) -> set[str]:
    """The services whose requests can reach this one."""
    callers = {caller for caller, service in shop.items() if name in callees(service)}
    return callers.union(*(upstream(shop, caller) for caller in callers))


def question(world: World, shop: Topology, spans: list[Spans], scenario: Timed, noticed: float) -> Spec:
    options = _alerts(world, shop, spans, scenario, noticed)
    service, symptom = options[world.rng.integers(len(options))]
    return Spec(service=service, symptom=symptom, started_at=moment(world.epoch + noticed))


def _alerts(world: World, shop: Topology, spans: list[Spans], scenario: Timed, noticed: float) -> list[tuple[str, str]]:
    """An alert is on a service that looks worse than before the onset, and on a culprit only if no other does.

    With several culprits, it is a service that depends on them all. With none, a false alert may name any service.
    """
    culprits = [answer.name for answer in scenario.answers]
    if only_leaks(scenario) and culprits:
        return [(culprits[0], MEMORY)]
    if scenario.mentions and culprits:
        return [(culprits[0], f"{scenario.mentions} is high")]
    if scenario.twists and not culprits:
        # An alert on the resource that changed would make the change the symptom, and so no longer harmless.
        return [(scenario.twists[0].target, symptom) for symptom in (ERRORS, LATENCY)]
    serving = [name for name, service in shop.items() if service.routes]
    showing = {name: symptom for name in serving if (symptom := _symptom(world, name, spans, noticed))}
    above = [upstream(shop, culprit) for culprit in culprits if upstream(shop, culprit)]
    options = [(name, symptom) for name, symptom in showing.items() if all(name in callers for callers in above)]
    if not options and len(culprits) == 1:
        options = [(name, symptom) for name, symptom in showing.items() if name in culprits]
    if not options and culprits:
        errors, slower = _worsening(ENTRY, spans, noticed)
        return [(ENTRY, ERRORS if errors / MORE_ERRORS > (slower - 1) / (SLOWER - 1) else LATENCY)]
    return options or [(name, symptom) for name in serving for symptom in SYMPTOMS]


def _symptom(world: World, name: str, spans: list[Spans], noticed: float) -> str | None:
    errors, slower = _worsening(name, spans, noticed)
    if errors > MORE_ERRORS:
        return ERRORS
    if slower > SLOWER:
        return LATENCY
    return MEMORY if any(pod.leak for pod in world.workloads[name].pods) else None


def _worsening(name: str, spans: list[Spans], noticed: float) -> tuple[float, float]:
    """Between the onset and the alert: by how much the service's error ratio rose, and by what factor its latency."""
    served = [batch for batch in spans if batch.service == name and batch.peer is None]
    start, end, error = (
        np.concatenate(column)
        for column in zip(*((batch.requests.time, batch.end, batch.error) for batch in served), strict=True)
    )
    before, after = end < 0, (end >= 0) & (end <= noticed)
    if not (before.any() and after.any()):
        return 0.0, 1.0
    return error[after].mean() - error[before].mean(), (end - start)[after].mean() / (end - start)[before].mean()
