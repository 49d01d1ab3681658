"""Metrics as Prometheus would give them: span metrics by service, cAdvisor's by pod, and a day of memory.

Rates look back over several scrapes and quantiles come from histogram buckets, so they lag and blur as real ones do.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from inquest.evidence.tables import conform
from lab.simulator.columns import of_pods, times
from lab.simulator.traffic import Spans, throttled_periods
from lab.simulator.world import DAY, NAMESPACE, Floats, Ints, Pod, Workload, World

SCRAPES_IN_RATE = 4
HISTORY_STEP = 300.0
MIB = 2**20
IDLE_CPU = 0.001
BYTES_PER_SPAN = 900
BUCKETS = np.array([0, 2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10000, 15000]) / 1000
"""The default bounds of the OpenTelemetry Collector's span metrics."""


class Scraper:
    def __init__(self, world: World, step: float) -> None:
        self.world, self.step, self.lookback = world, step, step * SCRAPES_IN_RATE
        first = np.ceil((world.epoch + world.start) / step) * step - world.epoch
        self._edges = np.arange(first, world.end, step)
        self.times = self._edges[SCRAPES_IN_RATE:]
        """When there are samples: from the first moment at which a rate has all the data that it looks back on."""
        last = np.floor((world.epoch + world.end) / HISTORY_STEP) * HISTORY_STEP - world.epoch
        self.past = np.arange(last - DAY, last + 1, HISTORY_STEP)
        moments = np.concatenate([self.past, self.times])
        memory = np.full((len(world.pods), len(moments)), np.nan)
        for workload in world.inside:
            for pod in workload.pods:
                memory[pod.index] = self._working_set(workload, pod, moments)
        self._past_memory, self._memory = np.hsplit(memory, [len(self.past)])
        self._memory_limit = np.array([[pod.revision.memory_limit * MIB] for pod in world.pods])

    def history(self) -> pa.Table:
        """The memory of each workload's fullest pod, over the day before the recording's end."""
        tables, pods = [], [[pod.index for pod in workload.pods] for workload in self.world.workloads.values()]
        for metric, unit in {"memory": 1, "memory_of_limit": self._memory_limit}.items():
            values = self._past_memory / unit
            fullest = np.array([np.fmax.reduce(values[rows]) for rows in pods])
            tables.append(conform("metrics", self._rows(metric, fullest, self.past, by_pod=False)))
        return pa.concat_tables(tables).sort_by("time")

    def table(self, spans: list[Spans]) -> pa.Table:
        tables = [*self._of_services(spans), *self._of_pods(spans)]
        return pa.concat_tables(conform("metrics", table) for table in tables).sort_by("time")

    def _of_services(self, spans: list[Spans]) -> Iterator[pa.Table]:
        names = {name: row for row, name in enumerate(self.world.workloads)}
        for server in (True, False):
            batches = [batch for batch in spans if (batch.peer is None) == server]
            row = np.concatenate([np.full(len(batch.end), names[batch.service]) for batch in batches])
            end = np.concatenate([batch.end for batch in batches])
            duration = end - np.concatenate([batch.requests.time for batch in batches])
            bucket = np.searchsorted(BUCKETS[1:-1], duration)
            histogram = self._rate(row * (len(BUCKETS) - 1) + bucket, len(names) * (len(BUCKETS) - 1), end)
            histogram = histogram.reshape(len(names), len(BUCKETS) - 1, -1)
            requests = histogram.sum(axis=1)
            divisor = np.where(requests > 0, requests, np.nan)
            series = {"client_latency_p95": _quantile(histogram, 0.95)}
            if server:
                errors = np.concatenate([batch.error for batch in batches])
                series = {
                    "requests": np.where(requests.any(axis=1, keepdims=True), requests, np.nan),
                    "error_ratio": self._rate(row, len(names), end, errors) / divisor,
                    "latency_mean": self._rate(row, len(names), end, duration) / divisor,
                    "latency_p50": _quantile(histogram, 0.5),
                    "latency_p95": _quantile(histogram, 0.95),
                }
            collected = self.times < self.world.collector_died
            for metric, values in series.items():
                yield self._rows(metric, np.where(collected, values, np.nan), self.times, by_pod=False)

    def _of_pods(self, spans: list[Spans]) -> Iterator[pa.Table]:
        world, rng, count = self.world, self.world.rng, len(self.world.pods)
        pod = np.concatenate([batch.requests.pod for batch in spans])
        end = np.concatenate([batch.end for batch in spans])
        work = np.concatenate([batch.cpu for batch in spans])
        cpu_limit = np.array([[pod.revision.cpu_limit] for pod in world.pods])
        shape = (count, len(self.times))

        cpu = self._rate(pod, count, end, work) + IDLE_CPU * rng.lognormal(0, 0.2, shape)
        cpu = np.minimum(cpu * rng.lognormal(0, 0.04, shape), cpu_limit)
        handled = self._rate(pod, count, end)
        throttled = self._rate(pod, count, end, throttled_periods(work, cpu_limit[pod, 0]))
        series = {
            "cpu": cpu,
            "cpu_of_limit": cpu / cpu_limit,
            # Probes and timers wake the process in about one period a second.
            "cpu_throttled": throttled / (throttled + handled + 1),
            "memory": self._memory,
            "memory_of_limit": self._memory / self._memory_limit,
            "network_rx": (handled + 0.3) * BYTES_PER_SPAN * rng.lognormal(0, 0.05, shape),
            "network_tx": (handled + 0.3) * BYTES_PER_SPAN * 1.6 * rng.lognormal(0, 0.05, shape),
        }
        for metric, values in series.items():
            yield self._rows(metric, np.where(np.isnan(self._memory), np.nan, values), self.times, by_pod=True)

    def _working_set(self, workload: Workload, pod: Pod, time: Floats) -> Floats:
        """The working set in bytes, and NaN while no container runs."""
        age = pod.age(time)
        warm = 1 - 0.15 * np.exp(-np.maximum(age, 0) / 60)
        usual = pod.memory * warm * self.world.wander(time, 0.04, (600, DAY))
        kept = np.searchsorted(pod.leaked_at, time) - np.searchsorted(pod.leaked_at, time - age)
        used = usual * self.world.rng.normal(1, 0.005, len(time)) + kept * pod.leak + workload.creep * time.clip(0)
        return np.where(age >= 0, np.minimum(used, pod.revision.memory_limit) * MIB, np.nan)

    def _rate(self, row: Ints, rows: int, time: Floats, weights: np.ndarray | None = None) -> Floats:
        """For each row and each sample, the weights of the events in its look-back, a second."""
        slots = len(self._edges) + 1
        added = np.bincount(row * slots + np.searchsorted(self._edges, time), weights, rows * slots)
        counter = added.reshape(rows, slots).cumsum(axis=1)[:, :-1]
        return (counter[:, SCRAPES_IN_RATE:] - counter[:, :-SCRAPES_IN_RATE]) / self.lookback

    def _rows(self, metric: str, values: Floats, time: Floats, *, by_pod: bool) -> pa.Table:
        """A row for each value that is a number. `values` has a row for each pod, or else for each workload."""
        row, column = np.nonzero(np.isfinite(values))
        columns = {
            "time": times(self.world, time[column]),
            "metric": pa.repeat(metric, len(row)),
            "value": values[row, column],
            "service": pa.array(list(self.world.workloads)).take(np.zeros_like(row) if by_pod else row),
            "namespace": pa.repeat(NAMESPACE, len(row)),
        }
        return pa.table(columns | of_pods(self.world, row) if by_pod else columns)


def _quantile(histogram: Floats, share: float) -> Floats:
    """PromQL's `histogram_quantile`, over the second axis."""
    below = np.concatenate([np.zeros_like(histogram[:, :1]), histogram.cumsum(axis=1)], axis=1)
    rank = share * below[:, -1:]
    bucket = (below[:, 1:] >= rank).argmax(axis=1, keepdims=True)
    low, high = (np.take_along_axis(below, bucket + side, axis=1) for side in (0, 1))
    inside = (rank - low) / np.where(high > low, high - low, np.nan)
    return (BUCKETS[bucket] + inside * np.diff(BUCKETS)[bucket])[:, 0]
