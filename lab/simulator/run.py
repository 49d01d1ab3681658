"""One run of the simulator, from a scenario to a recording."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from inquest.evidence.folder import Manifest, Seen
from inquest.evidence.recording import Recording
from inquest.evidence.tables import Coverage, Evidence, Window, conform
from inquest.resource.base import moment
from lab.shop.scenarios import Act, Scenario
from lab.simulator import acts, alert
from lab.simulator.catalogue import SCENARIOS, Timed, pairs
from lab.simulator.columns import hexadecimal, of_pods, times
from lab.simulator.logs import Journal
from lab.simulator.metrics import HISTORY_STEP, SCRAPES_IN_RATE, Scraper
from lab.simulator.objects import Snapshot
from lab.simulator.size import USUAL, Size, grown
from lab.simulator.traffic import Spans, Traffic
from lab.simulator.world import NAMESPACE, World

BASELINE = (540.0, 720.0)
"""The range of seconds recorded before the onset. It varies so that the recording's start does not tell the onset."""
AFTER = 240.0
"""Seconds recorded after the alert: as long as the verifier may wait by default."""
STAGGER = 30.0
"""A second fault begins up to this many seconds after the first."""
SECOND_READ = 20.0
"""Seconds between the first two snapshots of the objects. A third is taken at the end."""


@dataclass(frozen=True)
class Truth:
    """What really happened. None of it is in the recording."""

    scenario: Scenario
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
    scenario: Scenario | str, *, seed: int = 0, intensity: float = 1.0, size: Size = USUAL, step: float = 15.0
) -> tuple[Recording, Truth]:
    """Play a scenario, or the one of that name. `intensity` scales its switches, and `step` is the scrape interval."""
    if isinstance(scenario, str):
        scenario = _named(scenario)
    if not 0 < intensity <= 1:
        raise ValueError(f"An intensity is above 0 and at most 1, not {intensity}.")
    entropy = [seed, zlib.crc32(" ".join(f"{each.act} {each.target} {each.value}" for each in scenario.steps).encode())]
    rng = np.random.default_rng([*entropy, 0])
    onsets = [rng.uniform(0, STAGGER) if turn else 0.0 for turn in range(len(scenario.steps))]
    noticed = max(onsets, default=0) + alert.delay(scenario, intensity, rng)
    slow = isinstance(scenario, Timed) and scenario.grows_for
    start, end = (noticed if slow else 0) - rng.uniform(*BASELINE), noticed + AFTER

    shop, rates, load = grown(size, end - start)
    replicas = {name: len(range(turn, size.pods, size.services)) for turn, name in enumerate(shop)}
    # Workers keep pace with the load, so that a larger shop is as healthy as the usual one.
    replicas |= {name: max(replicas[name], math.ceil(load)) for name, service in shop.items() if service.workers}
    replicas |= {each.target: max(replicas[each.target], 3) for each in scenario.steps if each.act == Act.BAD_REPLICA}
    world = World(shop, replicas, start - step * (SCRAPES_IN_RATE + 1), end, [*entropy, 1])
    for each, onset in zip(scenario.steps, onsets, strict=True):
        acts.perform(world, scenario, each, onset, intensity)
    acts.disturb(world, spare={each.target for each in scenario.steps})

    journal = Journal(world)
    traffic = Traffic(world, journal)
    traffic.send({page: rate * load for page, rate in rates.items()})

    culprits = {answer.name for answer in scenario.answers}
    spec = alert.question(world, shop, traffic.spans, culprits, noticed)
    # The Investigation of a fault that heals is made only once it has.
    looked = max(noticed, scenario.heals_after or 0) + 1
    window = Window(float(int(world.epoch + start)), float(int(world.epoch + end)))
    moments = (looked, looked + SECOND_READ, window.end - world.epoch)
    scraper = Scraper(world, step)
    padding = round(size.log_lines * (world.end - world.start) / (end - start))
    recent = Evidence(spans=_spans(world, traffic.spans), logs=journal.table(padding)).during(window)
    evidence = Evidence(
        metrics=scraper.table(traffic.spans),
        spans=recent.spans,
        logs=recent.logs,
        objects=pa.concat_tables(Snapshot(world, now).table() for now in moments),
    )
    history = Window(world.epoch + scraper.past[0] - HISTORY_STEP, window.end)
    coverage = [
        Coverage("metrics", "prometheus", window, step=step, lookback=scraper.lookback),
        Coverage("spans", "jaeger", window),
        Coverage("logs", "loki", window),
        Coverage("objects", "kubernetes", Window(world.epoch + looked - 1, window.end)),
    ]
    manifest = Manifest(
        format=1,
        namespace=NAMESPACE,
        start=moment(window.start),
        end=moment(window.end),
        spec=spec,
        coverage=coverage,
        history=Seen(coverage=[Coverage("metrics", "prometheus", history, step=HISTORY_STEP)]),
    )
    victims = frozenset().union(*(alert.upstream(shop, culprit) for culprit in culprits)) - culprits
    recording = Recording(manifest, evidence, asides={"history": scraper.history()})
    return recording, Truth(scenario, intensity, world.epoch, victims)


def _named(name: str) -> Scenario:
    if scenario := SCENARIOS.get(name) or pairs().get(name):
        return scenario
    raise ValueError(f"There is no scenario {name!r}. Choose from {', '.join(SCENARIOS)}, or two joined by '+'.")


def _spans(world: World, batches: list[Spans]) -> pa.Table:
    """The spans that ended while the collector lived and the recording ran, in the order of their starts."""
    start, pod, trace, span, parent, end, error = (
        np.concatenate(column)
        for column in zip(*((*batch.requests, batch.parent, batch.end, batch.error) for batch in batches), strict=True)
    )
    kept = np.flatnonzero(end < min(world.collector_died, world.end))
    kept = kept[np.argsort(start[kept])]
    batch = np.repeat(np.arange(len(batches)), [len(batch.end) for batch in batches])[kept]
    columns = {
        "time": times(world, start[kept]),
        "duration": (end - start)[kept],
        "trace_id": hexadecimal(trace[kept], 32),
        "span_id": hexadecimal(span[kept]),
        "parent_id": hexadecimal(parent[kept]),
        "operation": pa.array([each.operation for each in batches]).take(batch),
        "kind": pa.array(["client" if each.peer else "server" for each in batches]).take(batch),
        "peer": pa.array([each.peer for each in batches]).take(batch),
        "error": error[kept],
    }
    return conform("spans", pa.table(columns | of_pods(world, pod[kept])))
