"""Metrics as Prometheus would give them: of requests by service or edge, cAdvisor's by pod, and a day of memory.

Rates look back over several scrapes and quantiles come from histogram buckets, so they lag and blur as real ones do.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import conform
from inquest.sources.prometheus import HISTORY
from lab.simulator.columns import of_pods, times
from lab.simulator.traffic import Spans, throttled_periods
from lab.simulator.world import DAY, NAMESPACE, Floats, Ints, Pod, Workload, World

SCRAPES_IN_RATE = 4
HISTORY_STEP = 300.0
STEP_TAKES = 10.0
"""Seconds in which a step of memory is allocated."""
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

    def history(self, scraped: pa.Table) -> pa.Table:
        """The memory of each workload's fullest pod over a day, and a sample a minute of requests and own gauges."""
        own = [name for workload in self.world.inside for name in workload.gauges]
        of_requests = pa.array([*own, *(name for name in HISTORY if not name.startswith("memory"))])
        requests = scraped.filter(pc.is_in(scraped["metric"], of_requests))
        seconds = np.rint(requests["time"].cast(pa.int64()).to_numpy() / 1e6)
        tables = [requests.filter(seconds % 60 < self.step)]
        pods = [[pod.index for pod in workload.pods] for workload in self.world.workloads.values()]
        for metric, unit in {"memory": 1, "memory_of_limit": self._memory_limit}.items():
            values = self._past_memory / unit
            fullest = np.array([np.fmax.reduce(values[rows]) for rows in pods])
            tables.append(
                conform("metrics", self._rows(metric, fullest, self.past, _named(list(self.world.workloads))))
            )
        return pa.concat_tables(tables).sort_by("time")

    def table(self, spans: list[Spans], *, mesh: bool) -> pa.Table:
        """With a `mesh`, what clients see is by edge. Without, it is one percentile of all a service's calls."""
        served, calls = [each for each in spans if not each.peer], [each for each in spans if each.peer]
        of_calls = (
            self._of_requests([each for each in calls if each.resolved], by_peer=True)
            if mesh
            else self._of_requests(calls, only={"latency_p95": "client_latency_p95"})
        )
        tables = [*self._of_requests(served), *of_calls, *self._of_pods(spans), *self._gauges()]
        return pa.concat_tables(conform("metrics", table) for table in tables).sort_by("time")

    def _of_requests(
        self, batches: list[Spans], *, by_peer: bool = False, only: dict[str, str] | None = None
    ) -> Iterator[pa.Table]:
        """Rate, errors and duration. `only` picks some of the metrics, and renames them."""
        keys = [(batch.service, batch.peer if by_peer else None) for batch in batches]
        rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
        row = np.repeat([rows[key] for key in keys], [len(batch.end) for batch in batches])
        end = np.concatenate([batch.end for batch in batches])
        duration = end - np.concatenate([batch.requests.time for batch in batches])
        errors = np.concatenate([batch.error for batch in batches])
        bucket = np.searchsorted(BUCKETS[1:-1], duration)
        histogram = self._rate(row * (len(BUCKETS) - 1) + bucket, len(rows) * (len(BUCKETS) - 1), end)
        histogram = histogram.reshape(len(rows), len(BUCKETS) - 1, -1)
        requests = histogram.sum(axis=1)
        divisor = np.where(requests > 0, requests, np.nan)
        series = {
            "requests": np.where(requests.any(axis=1, keepdims=True), requests, np.nan),
            "error_ratio": self._rate(row, len(rows), end, errors) / divisor,
            "latency_mean": self._rate(row, len(rows), end, duration) / divisor,
            "latency_p50": _quantile(histogram, 0.5),
            "latency_p95": _quantile(histogram, 0.95),
        }
        labels = _named([service for service, _ in rows]) | {"peer": pa.array([peer for _, peer in rows], pa.string())}
        collected = self.times < self.world.collector_died
        for metric, name in (only or {metric: metric for metric in series}).items():
            yield self._rows(name, np.where(collected, series[metric], np.nan), self.times, labels)

    def _gauges(self) -> Iterator[pa.Table]:
        for workload in self.world.inside:
            for metric, (before, after) in workload.gauges.items():
                values = np.where(self.times < 0, before, after) * self.world.rng.lognormal(0, 0.08, len(self.times))
                yield self._rows(metric, np.rint([values]), self.times, _named([workload.name]))

    def _burnt(self, pod: Pod) -> Floats:
        """The cores that the pod used beside serving requests, as each sample's rate shows them."""
        used = np.zeros(len(self.times))
        for burn in pod.burns:
            overlap = np.minimum(self.times, burn.end) - np.maximum(self.times - self.lookback, burn.start)
            used += burn.cores * overlap.clip(0) / self.lookback
        return used

    def _of_pods(self, spans: list[Spans]) -> Iterator[pa.Table]:
        world, rng, count = self.world, self.world.rng, len(self.world.pods)
        pod = np.concatenate([batch.requests.pod for batch in spans])
        end = np.concatenate([batch.end for batch in spans])
        work = np.concatenate([batch.cpu for batch in spans])
        cpu_limit = np.array([[pod.revision.cpu_limit] for pod in world.pods])
        shape = (count, len(self.times))

        cpu = self._rate(pod, count, end, work) + IDLE_CPU * rng.lognormal(0, 0.2, shape)
        cpu += np.array([self._burnt(pod) for pod in world.pods])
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
        labels = of_pods(world, np.arange(count))
        for metric, values in series.items():
            yield self._rows(metric, np.where(np.isnan(self._memory), np.nan, values), self.times, labels)

    def _working_set(self, workload: Workload, pod: Pod, time: Floats) -> Floats:
        """The working set in bytes, and NaN while no container runs."""
        age = pod.age(time)
        warm = 1 - 0.15 * np.exp(-np.maximum(age, 0) / 60)
        usual = pod.memory * warm * self.world.wander(time, 0.04, (600, DAY))
        kept = np.searchsorted(pod.leaked_at, time) - np.searchsorted(pod.leaked_at, time - age)
        used = usual * self.world.rng.normal(1, 0.005, len(time)) + kept * pod.leak + workload.creep * time.clip(0)
        used += workload.memory_step * (time / STEP_TAKES).clip(0, 1)
        return np.where(age >= 0, np.minimum(used, pod.revision.memory_limit) * MIB, np.nan)

    def _rate(self, row: Ints, rows: int, time: Floats, weights: np.ndarray | None = None) -> Floats:
        """For each row and each sample, the weights of the events in its look-back, a second."""
        slots = len(self._edges) + 1
        added = np.bincount(row * slots + np.searchsorted(self._edges, time), weights, rows * slots)
        counter = added.reshape(rows, slots).cumsum(axis=1)[:, :-1]
        return (counter[:, SCRAPES_IN_RATE:] - counter[:, :-SCRAPES_IN_RATE]) / self.lookback

    def _rows(self, metric: str, values: Floats, time: Floats, labels: dict[str, pa.Array]) -> pa.Table:
        """A row for each value that is a number. `labels` say what each row of `values` is about."""
        row, column = np.nonzero(np.isfinite(values))
        columns = {
            "time": times(self.world, time[column]),
            "metric": pa.repeat(metric, len(row)),
            "value": values[row, column],
        }
        return pa.table(columns | {name: label.take(row) for name, label in labels.items()})


def _named(services: Sequence[str]) -> dict[str, pa.Array]:
    return {"service": pa.array(services), "namespace": pa.repeat(NAMESPACE, len(services))}


def _quantile(histogram: Floats, share: float) -> Floats:
    """PromQL's `histogram_quantile`, over the second axis."""
    below = np.concatenate([np.zeros_like(histogram[:, :1]), histogram.cumsum(axis=1)], axis=1)
    rank = share * below[:, -1:]
    bucket = (below[:, 1:] >= rank).argmax(axis=1, keepdims=True)
    low, high = (np.take_along_axis(below, bucket + side, axis=1) for side in (0, 1))
    inside = (rank - low) / np.where(high > low, high - low, np.nan)
    return (BUCKETS[bucket] + inside * np.diff(BUCKETS)[bucket])[:, 0]
