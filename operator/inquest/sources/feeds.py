"""A feed is one convention or exporter as a Prometheus has it for one namespace. This module writes its PromQL."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from string import Template
from typing import Self

from inquest.catalog.files import load
from inquest.catalog.signals import Exporter, Query
from inquest.evidence.names import POD_SUFFIX
from inquest.settings.sources import NAMESPACE_LABELS, Convention
from inquest.sources.scope import quote

RANGE_INTERVALS = 2.25  # A rate needs two samples, and the quarter is for jitter.
RECENT = "15m"  # Holds three samples at the slowest interval that Prometheus can use.
PERCENTILE = "latency_p95"
RATIOS = {
    "error_ratio": ("failed", "requests"),
    "rejected_ratio": ("rejected", "requests"),
    "latency_mean": ("seconds", "timed"),
}
"""The two parts of each ratio. They are read apart, so that the series of one service add up exactly."""
TARGET = "job, instance, exported_job, exported_instance"
"""The labels that tell one process's series from another's."""
_WORKLOAD = f"(.+?)(?:{POD_SUFFIX})?"


@cache
def conventions() -> tuple[Convention, ...]:
    entries = load("conventions")
    return tuple(Convention(**entry) for entry in entries["servers"] + entries["clients"])


@dataclass(frozen=True, kw_only=True, eq=False)
class Feed:
    name: str
    matchers: tuple[str, ...]
    join: str = ""
    """With the matchers, it keeps the namespace's series. See `Selector`."""
    label: str
    """The label that says whose a series is."""
    main_metric: str
    """The metric whose presence and interval stand for all."""
    adopted: bool = False
    """Its series name no namespace, and are read on the administrator's word."""
    interval: int = 0
    """Seconds between two samples of the slowest series."""
    step: int = 0
    lookback: int = 0

    @property
    def key(self) -> tuple[str, tuple[str, ...], str]:
        return self.name, self.matchers, self.join

    @property
    def cached(self) -> bool:
        """Whether its values may change less often than they are scraped."""
        raise NotImplementedError

    def selector(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{','.join([*self.matchers, *matchers])}}}"

    def at_step(self, step: int) -> Self:
        """The same at a coarser step. The windows then touch, so that nothing between two samples is lost."""
        return replace(self, step=step, lookback=max(self.lookback, step))


@dataclass(frozen=True, kw_only=True, eq=False)
class SignalFeed(Feed):
    exporter: Exporter
    queries: Mapping[str, Query]
    hints: tuple[str, ...] = ()
    """Further labels that may tell whose a series is."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.queries)

    @property
    def essential(self) -> bool:
        return self.exporter.essential

    @property
    def cached(self) -> bool:
        return self.exporter.cached

    @property
    def by_pod(self) -> bool:
        return self.label in NAMESPACE_LABELS.values()

    def query(self, metric: str, *matchers: str) -> str:
        query = self.queries[metric]
        by = ", ".join(dict.fromkeys([self.label, *self.hints, *query.labels.values()]))
        terms = {"in": ",".join([*self.matchers, *matchers]), "by": by, "range": f"{self.lookback}s"}
        text = Template(query.text).safe_substitute(terms)
        if self.join and self.by_pod:  # The answer has lost the labels that the join needs.
            return f"({text}) and on ({self.label}) ({self.selector(query.metrics[0], *matchers)}{self.join})"
        return f"({text}){self.join}" if self.join else text

    def fresh(self, metric: str) -> str:
        """Prometheus repeats a gauge's last value for five minutes. A sample must not rest on one that old."""
        if "[$range]" in (query := self.queries[metric]).text:
            return self.query(metric)
        recent = f"last_over_time({self.selector(query.metrics[0])}[{self.lookback}s])"
        return f"({self.query(metric)}) and on ({self.label}) {recent}"


@dataclass(frozen=True, kw_only=True, eq=False)
class RequestFeed(Feed):
    convention: Convention
    present: Collection[str]
    """The convention's metrics that exist."""
    failed: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    by_pod: bool = False
    collected: bool = False
    """It comes from a collector in the namespace, so only the namespace's own services are taken."""
    left_out: tuple[str, ...] = ()
    """Matchers that drop probes and streams."""
    route_counts: Mapping[str, int] = field(default_factory=dict)
    """How many routes each value of `group` has."""
    plain: bool = False
    """Use `rate` alone, which gives the same wherever no series is new."""

    @property
    def metrics(self) -> tuple[str, ...]:
        parts = self.parts()
        ratios = [name for name, (part, _) in RATIOS.items() if part in parts]
        return "requests", *ratios, *([PERCENTILE] if PERCENTILE in parts else [])

    @property
    def essential(self) -> bool:
        return not self.peers

    @property
    def cached(self) -> bool:
        return self.label != "pod"

    @property
    def group(self) -> str:
        """The label that names the service in an answer."""
        return "workload" if self.by_pod else self.label

    def parts(self, by: Sequence[str] | None = None, *matchers: str) -> dict[str, str]:
        """The queries from which the metrics are worked out. Without `by`, they add up all that matches."""
        convention, counter, histogram = self.convention, self.main_metric, self.convention.histogram
        matchers, unit = (*self.left_out, *matchers), "" if convention.unit == 1 else f" * {convention.unit:g}"

        def total(metric: str, choices: Sequence[str] = ("",)) -> str:
            rates = (self._rate(metric, *matchers, *filter(None, [choice])) for choice in choices)
            return self.sum(" or ".join(rates), by)

        def count(choices: Sequence[str] = ("",)) -> str:
            return f"histogram_count({total(counter, choices)})" if counter == histogram else total(counter, choices)

        parts = {"requests": count()}
        if convention.failed_counter:
            parts["failed"] = total(convention.failed_counter)
        elif self.failed:
            parts["failed"] = count(self.failed)
        if self.rejected:
            parts["rejected"] = count(self.rejected)
        if f"{histogram}_count" in self.present:
            parts["seconds"] = total(f"{histogram}_sum") + unit
            if counter != f"{histogram}_count":
                parts["timed"] = total(f"{histogram}_count")
            if f"{histogram}_bucket" in self.present:
                buckets = f"rate({self.selector(f'{histogram}_bucket', *matchers)}[{self.lookback}s])"
                parts[PERCENTILE] = f"histogram_quantile(0.95, {self.sum(buckets, by, 'le')}){unit}"
        elif histogram and histogram in self.present:  # A native histogram.
            parts["seconds"] = f"histogram_sum({total(histogram)}){unit}"
            if counter != histogram:
                parts["timed"] = f"histogram_count({total(histogram)})"
            parts[PERCENTILE] = f"histogram_quantile(0.95, {total(histogram)}){unit}"
        return parts

    def query(self, metric: str, *matchers: str) -> str:
        parts = self.parts(None, *matchers)
        if metric not in RATIOS:
            return parts[metric]
        part, whole = (parts.get(name, parts["requests"]) for name in RATIOS[metric])
        return f"{part} / {whole}" if metric == "latency_mean" else f"({part} or vector(0)) / {whole}"

    def sum(self, vector: str, by: Sequence[str] | None, *more: str) -> str:
        vector = f"({vector}){self.join}" if self.join else vector
        if by is not None and self.by_pod:
            vector = f'label_replace({vector}, "{self.group}", "$1", "{self.label}", {quote(_WORKLOAD)})'
        labels = [*([] if by is None else [self.group, *by]), *more]
        return f"sum by ({', '.join(labels)}) ({vector})" if labels else f"sum({vector})"

    def new(self, metric: str, *matchers: str) -> str:
        """The rate of the series that have just appeared, in a process that was seen before.

        A series is created by its first event, and `rate` never counts the events before its first sample.
        """
        since = max(self.lookback - math.ceil((RANGE_INTERVALS - 1) * self.interval), self.interval)
        series = self.selector(metric, *matchers)
        unseen = f"{series} unless last_over_time({series}[{RECENT}] offset {since}s)"
        return f"({unseen} and on ({TARGET}) {self.selector(self.main_metric)} offset {since}s) / {since}"

    def _rate(self, metric: str, *matchers: str) -> str:
        rate = f"rate({self.selector(metric, *matchers)}[{self.lookback}s])"
        return rate if self.plain else f"{self.new(metric, *matchers)} or {rate}"


AnyFeed = RequestFeed | SignalFeed
