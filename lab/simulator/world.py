"""The simulated cluster: workloads, their revisions and pods, and what is wrong with them when.

Times are seconds from the onset. Nothing here is stepped through: each thing knows its whole life, and can be asked
about any number of instants at once.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab.shop.switches import Switch
from lab.shop.topology import OUTSIDE, PORT, Service, Topology, address_variable, callees

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

NAMESPACE = "shop"
NEVER = math.inf
DAY = 86400.0
START_UP = 3.0
"""Seconds from a container's start to its first passed readiness probe."""
BACKOFF_RESET = 600.0
"""Seconds of running after which the kubelet forgets a container's crashes."""
PODS_PER_NODE = 50
_NAME_LETTERS = np.array(list("bcdfghjklmnpqrstvwxz2456789"))


@dataclass(frozen=True)
class Revision:
    """A Deployment's pod template."""

    number: int
    hash: str
    created: float
    addresses: dict[str, str]
    """The value of each callee's variable."""
    memory_limit: float
    cpu_limit: float
    tag: str = "1.4.2"
    probe: str = "/healthz"


@dataclass(frozen=True)
class Crash:
    started: float
    at: float
    restarted: float
    reason: str


@dataclass(frozen=True)
class Burn:
    """Computing that serves no request."""

    start: float
    end: float
    cores: float


@dataclass
class Pod:
    index: int
    name: str
    service: str
    node: str
    revision: Revision
    created: float
    started: float
    """NEVER if its image cannot be pulled."""
    memory: float
    """Its usual working set, in MiB."""
    passes_probe: bool = True
    deleted: float = NEVER
    crashes: list[Crash] = field(default_factory=list)
    leaked_at: Floats = field(default_factory=lambda: np.empty(0))
    leak: float = 0.0
    """MiB kept at each of `leaked_at`."""
    burns: list[Burn] = field(default_factory=list)

    @property
    def ip(self) -> str:
        return f"10.244.{self.index // 250}.{self.index % 250 + 2}"

    def age(self, time: Floats) -> Floats:
        """Seconds for which the container has run. Negative while there is none."""
        age = time - self.started
        if self.crashes:
            starts = np.array([self.started, *(crash.restarted for crash in self.crashes)])
            age = time - starts[np.searchsorted([crash.at for crash in self.crashes], time, "right")]
        return np.where(time < self.deleted, age, -1.0)

    def ready(self, time: Floats) -> Mask:
        return (self.age(time) >= START_UP) & self.passes_probe

    def crash(self, at: float, reason: str) -> None:
        """The kubelet restarts it at once the first time, then backs off from 10 s to 5 minutes."""
        started = self.crashes[-1].restarted if self.crashes else self.started
        last = self.crashes[-1].restarted - self.crashes[-1].at if self.crashes else 0
        wait = min(max(2 * last, 10), 300) if last and at - started < BACKOFF_RESET else 1
        self.crashes.append(Crash(started, at, at + wait, reason))


@dataclass(frozen=True)
class Effect:
    """A switch that is on for a while."""

    switch: Switch
    start: float
    end: float = NEVER
    bursts: tuple[float, float] | None = None
    pod: int | None = None
    """The only pod that it affects. None for all."""

    def on(self, time: Floats) -> Mask:
        on = (time >= self.start) & (time < self.end)
        return on & ((time - self.start) % self.bursts[1] < self.bursts[0]) if self.bursts else on


@dataclass
class Workload:
    """A Deployment, with its Service and its ConfigMap."""

    name: str
    service: Service
    created: float
    replicas: int
    revisions: list[Revision] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    selector_broken: float = NEVER
    port_broken: float = NEVER
    scaled_to_zero: float = NEVER
    config_edited: float = NEVER
    creep: float = 0.0
    """MiB a second that each pod has been leaking since the onset."""
    memory_step: float = 0.0
    """MiB that each pod took at the onset."""
    network_delay: float = 0.0
    """Seconds by which all that it sends has been late since the onset."""
    gauges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Metrics of its own, before the onset and after."""
    scaled_up: float = NEVER
    """When it got one replica more than `replicas`."""
    outside: bool = False
    retired: float = NEVER
    """When its name was taken out of DNS."""


class World:
    def __init__(self, shop: Topology, replicas: dict[str, int], start: float, end: float, seed: list[int]) -> None:
        self.rng, self.start, self.end = np.random.default_rng(seed), start, end
        self.epoch = 1_767_225_600 + self.rng.uniform(0, 300 * DAY)
        """The Unix time of the onset: some moment of 2026."""
        self.nodes = [f"node-{n + 1}" for n in range(max(3, sum(replicas.values()) // PODS_PER_NODE))]
        self.pods: list[Pod] = []
        self.workloads: dict[str, Workload] = {}
        self.traffic_changes: list[tuple[float, float]] = []
        """When the load changes, and by what factor."""
        self.collector_died = NEVER
        for name, service in {**shop, **OUTSIDE}.items():
            self.deploy(name, service, replicas.get(name, 1), outside=name in OUTSIDE)

    @property
    def inside(self) -> list[Workload]:
        """The workloads of the cluster. An outside host is modelled as one too, but nothing of it is recorded."""
        return [workload for workload in self.workloads.values() if not workload.outside]

    def deploy(self, name: str, service: Service, replicas: int = 1, *, outside: bool = False) -> Workload:
        """A workload that has run, unchanged, for more than a day."""
        created = -DAY * self.rng.uniform(1.2, 9)
        addresses = {address_variable(callee): f"{callee}:{PORT}" for callee in callees(service)}
        revision = Revision(1, self._suffix(10), created, addresses, service.memory_limit, service.cpu_limit)
        workload = self.workloads[name] = Workload(name, service, created, replicas, [revision], outside=outside)
        for _ in range(replicas):
            self._schedule(workload, created)
        return workload

    def roll_out(self, workload: Workload, at: float, *, surge: bool = False, **changes: Any) -> list[Pod]:
        """Replace the pods, and return the new ones. With `surge`, the old ones stay until those are ready."""
        last, old = workload.revisions[-1], list(workload.pods)
        workload.revisions.append(replace(last, number=last.number + 1, hash=self._suffix(10), created=at, **changes))
        new = [self._schedule(workload, at) for _ in range(workload.replicas)]
        gone = max(pod.started for pod in new) + START_UP + 1 if surge else at
        for pod in old:
            pod.deleted = min(pod.deleted, gone)
        return new

    def scale_up(self, workload: Workload, at: float) -> Pod:
        workload.scaled_up = at
        return self._schedule(workload, at)

    def wander(self, time: Floats, amount: float, periods: tuple[float, float] = (200, 3000)) -> Floats:
        """A new smooth, random factor within 1 ± amount."""
        period, phase = self.rng.uniform(*periods, (3, 1)), self.rng.uniform(0, 2 * np.pi, (3, 1))
        return 1 + amount * np.sin(2 * np.pi * time / period + phase).mean(axis=0)

    def _schedule(self, workload: Workload, at: float) -> Pod:
        revision = workload.revisions[-1]
        pod = Pod(
            index=len(self.pods),
            name=f"{workload.name}-{revision.hash}-{self._suffix(5)}",
            service=workload.name,
            node=self.nodes[self.rng.integers(len(self.nodes))],
            revision=revision,
            created=at,
            started=at + self.rng.uniform(1, 3),
            memory=workload.service.memory * self.rng.uniform(0.95, 1.1),
        )
        self.pods.append(pod)
        workload.pods.append(pod)
        return pod

    def _suffix(self, length: int) -> str:
        return "".join(_NAME_LETTERS[self.rng.integers(len(_NAME_LETTERS), size=length)])
