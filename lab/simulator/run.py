"""One run of the simulator, from a scenario to a recording."""

import math
import zlib
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pyarrow as pa

from inquest.evidence.folder import Manifest, Seen
from inquest.evidence.recording import Recording
from inquest.evidence.tables import Coverage, Evidence, Gap, Window
from inquest.resource.base import moment
from lab.shop.scenarios import Act, Scenario
from lab.simulator import acts, alert, spans, twists
from lab.simulator.catalogue import SCENARIOS, Timed, pairs, timed
from lab.simulator.logs import Journal
from lab.simulator.metrics import HISTORY_STEP, SCRAPES_IN_RATE, Scraper
from lab.simulator.objects import Snapshot
from lab.simulator.sampling import TRACES, WHOLE, Sample
from lab.simulator.size import USUAL, Size, grown
from lab.simulator.traffic import Traffic
from lab.simulator.world import NAMESPACE, World

BASELINE = (540.0, 720.0)
"""The range of seconds recorded before the onset. It varies so that the recording's start does not tell the onset."""
LATE_BASELINE = 0.25
"""The share of a late alert's delay that is added to the baseline."""
AFTER = 240.0
"""Seconds recorded after the alert: as long as the verifier may wait by default."""
STAGGER = 30.0
"""A second fault begins up to this many seconds after the first."""
LATEST = 6 * 3600.0
SECOND_READ = 20.0
"""Seconds between the first two snapshots of the objects. A third is taken at the end."""


class Variant(StrEnum):
    """The telemetry that the shop has beside logs, its servers' request metrics and its containers' metrics."""

    TRACES = "traces"
    MESH = "mesh"  # Request metrics by edge, and no spans.
    NO_TRACES = "no-traces"


@dataclass(frozen=True)
class Truth:
    """What really happened. None of it is in the recording."""

    scenario: Timed
    """It holds the right answers, and judges a diagnosis with `right` and `wrong`."""
    intensity: float
    onset: float
    """The Unix time at which the first step was taken."""
    victims: frozenset[str]
    """The services that depend on a culprit and are not one."""

    @property
    def culprits(self) -> frozenset[str]:
        return frozenset(answer.name for answer in self.scenario.answers)


def simulate(
    scenario: Scenario | str,
    *,
    seed: int = 0,
    intensity: float = 1.0,
    size: Size = USUAL,
    step: float = 15.0,
    late: float = 0.0,
    variant: Variant = Variant.TRACES,
) -> tuple[Recording, Truth]:
    """Play a scenario, or the one of that name.

    `intensity` scales its switches, `step` is the scrape interval, and the alert comes no sooner than `late` seconds
    after the onset.
    """
    scenario = timed(_named(scenario) if isinstance(scenario, str) else scenario)
    if not 0 <= late <= LATEST:
        raise ValueError(f"An alert is from 0 to {LATEST:.0f} seconds late, not {late}.")
    if not 0 < intensity <= 1:
        raise ValueError(f"An intensity is above 0 and at most 1, not {intensity}.")
    words = [f"{each.act} {each.target} {each.value}" for each in scenario.steps]
    words += [f"{each.change} {each.target}" for each in scenario.twists]
    entropy = [seed, zlib.crc32(" ".join(words).encode())]
    rng = np.random.default_rng([*entropy, 0])
    onsets = [rng.uniform(0, STAGGER) if turn else 0.0 for turn in range(len(scenario.steps))]
    noticed = max(onsets, default=0) + alert.delay(scenario, intensity, rng)
    held_up = max(late - noticed, 0)
    if scenario.heals_after and scenario.answers:
        # It still ends just after its alert.
        scenario = replace(scenario, heals_after=scenario.heals_after + held_up)
    noticed += held_up
    start = (noticed if scenario.grows_for else 0) - rng.uniform(*BASELINE) - held_up * LATE_BASELINE
    end = noticed + AFTER

    shop, rates, load = grown(size, end - start)
    shop = twists.prepare(shop, scenario.twists)
    replicas = {name: len(range(turn, size.pods, size.services)) for turn, name in enumerate(shop)}
    # Workers keep pace with the load, so that a larger shop is as healthy as the usual one.
    replicas |= {name: max(replicas[name], math.ceil(load)) for name, service in shop.items() if service.workers}
    replicas |= {each.target: max(replicas[each.target], 3) for each in scenario.steps if each.act == Act.BAD_REPLICA}
    world = World(shop, replicas, start - step * (SCRAPES_IN_RATE + 1), end, [*entropy, 1])
    for each, onset in zip(scenario.steps, onsets, strict=True):
        acts.perform(world, scenario, each, onset, intensity)
    for twist in scenario.twists:
        twists.perform(world, twist, noticed)
    acts.disturb(world, spare={each.target for each in scenario.steps} | {each.target for each in scenario.twists})

    journal = Journal(world)
    traffic = Traffic(world, journal)
    traffic.send({page: rate * load for page, rate in rates.items()})

    culprits = {answer.name for answer in scenario.answers}
    spec = alert.question(world, shop, traffic.spans, scenario, noticed)
    # The Investigation of a fault that heals is made only once it has.
    looked = max(noticed, scenario.heals_after or 0) + 1
    window = Window(float(int(world.epoch + start)), float(int(world.epoch + end)))
    moments = (looked, looked + SECOND_READ, window.end - world.epoch)
    scraper = Scraper(world, step)
    padding = round(size.log_lines * (world.end - world.start) / (end - start))
    sample, traced = _sample(traffic, noticed - WHOLE) if held_up else Sample(), variant == Variant.TRACES
    recent = Evidence(logs=journal.table(sample, padding, traced=traced))
    recent = (replace(recent, spans=spans.table(world, traffic, sample)) if traced else recent).during(window)
    evidence = Evidence(
        metrics=scraper.table(traffic.spans, mesh=variant == Variant.MESH),
        spans=recent.spans,
        logs=recent.logs,
        objects=pa.concat_tables(Snapshot(world, now).table() for now in moments),
    )
    history = Window(world.epoch + scraper.past[0] - HISTORY_STEP, window.end)
    coverage = [
        Coverage("metrics", "prometheus", window, step=step, lookback=scraper.lookback),
        *(sample.coverage("spans", "jaeger", window, world.epoch) if traced else ()),
        *sample.coverage("logs", "loki", window, world.epoch),
        Coverage("objects", "kubernetes", Window(world.epoch + looked - 1, window.end)),
    ]
    manifest = Manifest(
        format=1,
        namespace=NAMESPACE,
        start=moment(window.start),
        end=moment(window.end),
        spec=spec,
        coverage=coverage,
        gaps=[] if traced else [Gap("spans", "No trace store is configured.", unset=True)],
        history=Seen(coverage=[Coverage("metrics", "prometheus", history, step=HISTORY_STEP)]),
    )
    victims = frozenset().union(*(alert.upstream(shop, culprit) for culprit in culprits)) - culprits
    recording = Recording(manifest, evidence, asides={"history": scraper.history(evidence.metrics)})
    return recording, Truth(scenario, intensity, world.epoch, victims)


def _named(name: str) -> Scenario:
    if scenario := SCENARIOS.get(name) or pairs().get(name):
        return scenario
    raise ValueError(f"There is no scenario {name!r}. Choose from {', '.join(SCENARIOS)}, or two joined by '+'.")


def _sample(traffic: Traffic, until: float) -> Sample:
    traces = sum(np.count_nonzero((batch.parent == 0) & (batch.requests.time <= until)) for batch in traffic.spans)
    return Sample(until, TRACES / max(traces, TRACES))
