"""Which conventions a Prometheus has for a namespace, under which labels, and how often their values change."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from string import Template
from typing import NamedTuple

import numpy as np

from inquest.errors import SourceError
from inquest.evidence.tables import Gap, Window
from inquest.settings.sources import Convention, SourceSettings
from inquest.sources import conventions
from inquest.sources.conventions import Edges, PodMetrics
from inquest.sources.http import succeeded
from inquest.sources.promapi import PromApi
from inquest.sources.scope import one_of, quote

STEPS = (2, 3, 5, 10, 15, 20, 30, 60, 120, 300)  # Intervals snap to these, so that every replica picks the same.
USUAL_INTERVAL = 15  # Taken until a series has two samples.
SLOWEST_FLUSH = 60  # A collector updates its counters at least this often; longer pauses mean little traffic.
RANGE_INTERVALS = 2.5  # A rate needs two samples, and the half is for jitter.
RECENT = "15m"  # Holds three samples at the slowest interval that Prometheus can use.
_METRIC = re.compile(r"(\w+)\{\$in")


@dataclass(frozen=True)
class Feed:
    """One convention as this Prometheus has it: the queries for one namespace."""

    name: str
    matchers: str
    label: str
    """The label that the queries group by."""
    by_pod: bool
    queries: dict[str, str]
    paced_by: str
    adopted: bool = False
    """Its series name no namespace, and are read on the administrator's word."""
    step: int = 0
    lookback: int = 0

    def query(self, metric: str, *matchers: str, lookback: int = 0) -> str:
        inside = ",".join([self.matchers, *matchers])
        return Template(self.queries[metric]).safe_substitute(
            {"in": inside, "pod": self.label, "range": f"{lookback or self.lookback}s"}
        )


class Found(NamedTuple):
    feeds: list[Feed]
    edges: list[tuple[Edges, str]]
    """With the matcher for the cluster, if there is one."""
    hidden: float
    """How many of the newest seconds the store does not show."""
    gaps: list[Gap]
    settled: bool
    """Request metrics were found, and every interval was measured."""


class Discovery:
    def __init__(self, api: PromApi, settings: SourceSettings, namespace: str, around: float) -> None:
        self._api, self._settings, self._namespace = api, settings, namespace
        self._at = min(time.time(), around + 120)
        self._window = Window(around - 3600, min(time.time(), around + 3600))
        self._present: set[str] = set()
        self._unplaced: list[str] = []

    def run(self) -> Found:
        requests = [*self._settings.prometheus.conventions, *conventions.REQUESTS]
        names = {name for convention in requests for name in _names(convention)}
        names |= {name for pods in conventions.PODS for _, query in pods.queries for name in _METRIC.findall(query)}
        names |= {edges.metric for edges in conventions.EDGES}
        self._present = self._existing(names)

        binds = [partial(self._requests, each) for each in requests if self._present & set(_names(each))]
        binds += [partial(self._pods, each) for each in conventions.PODS if each.paced_by in self._present]
        bound = succeeded(self._api.client.each(lambda bind: bind(), binds))
        # Generations that share a counter differ in their histogram, so the one that has its histogram is kept.
        distinct: dict[tuple[str, str], Feed] = {}
        for feed in (feed for feeds in bound for feed in feeds):
            if len(feed.queries) > len(distinct.setdefault((feed.paced_by, feed.matchers), feed).queries):
                distinct[feed.paced_by, feed.matchers] = feed
        recent = succeeded(self._api.client.each(self._pace, distinct.values()))
        # The index remembers a convention for hours after it was replaced. With no successor, its silence is a gap.
        alive = {feed.by_pod for feed in recent if feed}
        paced = [
            now or old for old, now in zip(distinct.values(), recent, strict=True) if now or old.by_pod not in alive
        ]
        hidden = self._hidden()
        feeds = [
            replace(feed, step=feed.step or USUAL_INTERVAL, lookback=feed.lookback or 4 * USUAL_INTERVAL)
            for feed in paced
        ]
        edges = [
            (each, "".join(self._cluster(self._api.labels(each.metric, self._window))))
            for each in conventions.EDGES
            if each.metric in self._present
        ]
        gaps = [] if any(not feed.by_pod for feed in feeds) else [self._no_requests()]
        return Found(feeds, edges, hidden, gaps, not gaps and all(feed.step for feed in paced))

    def _existing(self, names: Iterable[str], *matchers: str) -> set[str]:
        return self._api.values("__name__", f"{{{','.join([one_of('__name__', names), *matchers])}}}", self._window)

    def _requests(self, convention: Convention) -> list[Feed]:
        histogram = convention.histogram
        choices = [convention.counter] if convention.counter else [f"{histogram}_count", histogram]
        feeds = []
        for counter in (name for name in choices if name and name in self._present):
            for matchers, labels, adopted in self._place(counter, convention.namespace_labels, convention):
                if label := next((name for name in convention.service_labels if name in labels), None):
                    failed = next((each for each in convention.failed if re.split(r"\W", each)[0] in labels), None)
                    queries = _red(convention, counter, label, failed, self._existing(_names(convention), matchers))
                    feeds.append(Feed(convention.name, matchers, label, False, queries, counter, adopted))
        return feeds

    def _pods(self, pods: PodMetrics) -> list[Feed]:
        feeds = []
        for matchers, labels, _ in self._place(pods.paced_by, list(conventions.POD_LABELS)):
            present = self._existing(_METRIC.findall(" ".join(query for _, query in pods.queries)), matchers)
            queries: dict[str, str] = {}
            for name, query in pods.queries:
                if present.issuperset(_METRIC.findall(query)):
                    queries.setdefault(name, query)
            if label := next((name for name in conventions.POD_LABELS.values() if name in labels), None):
                feeds.append(Feed(pods.name, matchers, label, True, queries, pods.paced_by))
        return feeds

    def _place(
        self, metric: str, candidates: Sequence[str], convention: Convention | None = None
    ) -> list[tuple[str, set[str], bool]]:
        """Each set of matchers that finds the namespace's series, their labels, and whether they were adopted."""
        everywhere = self._api.labels(metric, self._window)
        common = [*self._cluster(everywhere), *([convention.served] if convention and convention.served else [])]
        existing = [label for label in candidates if label in everywhere]
        tries = [
            ([f"{label}={quote(self._namespace)}", *(f'{higher}=""' for higher in existing[:index])], False)
            for index, label in enumerate(existing)
        ]
        if convention:
            blank = [f'{label}=""' for label in existing if not (convention.relayed and label == "namespace")]
            # OTLP writes service.namespace and service.name into one label.
            for job in [label for label in convention.service_labels if label.endswith("job")]:
                if job in everywhere:
                    # Where the job is `exported_job`, a collector was scraped, and `namespace` is its own.
                    others = [each for each in blank if job == "job" or each != 'namespace=""']
                    tries.append(([f"{job}=~{quote(f'{self._namespace}/.+')}", *others], False))
            if self._settings.prometheus.namespace in (self._namespace, "*"):
                tries.append((blank, True))
            elif not blank:
                self._unplaced.append(convention.name)
        placed = []
        for matchers, adopted in tries:
            inside = ",".join(matchers + common) or 'job=~".*"'
            if labels := self._api.labels(f"{metric}{{{inside}}}", self._window):
                self._refuse_mixed_clusters(f"{metric}{{{inside}}}", labels)
                placed.append((inside, labels, adopted))
        return placed

    def _cluster(self, labels: set[str]) -> list[str]:
        name, label = self._settings.cluster.name, self._settings.cluster.label
        return [f"{label}={quote(name)}"] if name and label in labels else []

    def _refuse_mixed_clusters(self, selector: str, labels: set[str]) -> None:
        name, label = self._settings.cluster.name, self._settings.cluster.label
        if not name and label in labels and len(self._api.values(label, selector, self._window)) > 1:
            raise SourceError(f"Prometheus has {self._namespace} in several clusters. Set cluster.name to this one's.")

    def _pace(self, feed: Feed) -> Feed | None:
        """The step is how often the liveliest series changes. The range also fits the slowest scrape.

        None if there is no recent sample.
        """
        recent = f"{feed.paced_by}{{{feed.matchers}}}[{RECENT}]"
        liveliest = self._api.instant(f"topk(1, changes({recent}) or count_over_time({recent}))", self._at)
        if not liveliest:
            return None
        exact = ",".join(f"{k}={quote(v)}" for k, v in liveliest[0]["metric"].items() if re.fullmatch(r"\w+", k))
        raw = self._api.instant(f"{feed.paced_by}{{{exact}}}[{RECENT}]", self._at)
        samples = next((series.get("values") or series.get("histograms") for series in raw), None) or []
        if len(samples) < 2:
            return feed
        times = np.array([sample[0] for sample in samples], float)
        interval = float(np.median(np.diff(times)))
        changed = times[1:][[a[1] != b[1] for a, b in pairwise(samples)]]
        if len(changed) > 3 and "restarts" not in feed.queries:
            interval = max(interval, min(float(np.quantile(np.diff(changed), 0.25)), SLOWEST_FLUSH))
        # idelta / irate is the time between a series' last two samples.
        gaps = f"min by ({feed.label}) (idelta({recent}) / irate({recent}) > 0)"
        slowest = [float(each["value"][1]) for each in self._api.instant(f"max({gaps})", self._at) if "value" in each]
        longest = max([interval, *(min(gap, max(SLOWEST_FLUSH, interval)) for gap in slowest)])
        return replace(feed, step=_snap(interval), lookback=math.ceil(RANGE_INTERVALS * _snap(longest)))

    def _hidden(self) -> float:
        """VictoriaMetrics answers a query about the present as of 30 s ago, under the present's timestamp."""
        now = time.time()
        answer = self._api.instant("vector(time())", now)
        return max(round(now - float(answer[0]["value"][1])), 0) if answer else 0

    def _no_requests(self) -> Gap:
        cluster = self._settings.cluster
        where = f"{self._namespace} with {cluster.label}={quote(cluster.name)} (cluster.name)" if cluster.name else None
        mend = "Add yours under prometheus.conventions"
        if self._unplaced:
            mend = f"Add k8s.namespace.name to its {self._unplaced[0]}, which name none, or set prometheus.namespace"
        return Gap("metrics", f"Prometheus has no request metrics for {where or self._namespace}. {mend}.", unset=True)


def _red(convention: Convention, counter: str, label: str, failed: str | None, present: set[str]) -> dict[str, str]:
    def total(metric: str, matcher: str = "", by: str = "") -> str:
        return f"sum by ({label}{by}) (rate({metric}{{$in{matcher}}}[$range]))"

    def count(matcher: str = "") -> str:
        return f"histogram_count({total(counter, matcher)})" if counter == histogram else total(counter, matcher)

    histogram, unit = convention.histogram, "" if convention.unit == 1 else f" * {convention.unit:g}"
    queries = {"requests": count()}
    if failed:
        queries["error_ratio"] = f"({count(f',{failed}')} or 0 * {count()}) / {count()}"
    if f"{histogram}_count" in present:
        queries["latency_mean"] = f"{total(f'{histogram}_sum')} / {total(f'{histogram}_count')}{unit}"
        if f"{histogram}_bucket" in present:
            queries["latency_p95"] = f"histogram_quantile(0.95, {total(f'{histogram}_bucket', by=', le')}){unit}"
    elif histogram in present:
        queries["latency_mean"] = f"histogram_sum({total(histogram)}) / histogram_count({total(histogram)}){unit}"
        queries["latency_p95"] = f"histogram_quantile(0.95, {total(histogram)}){unit}"
    return queries


def _names(convention: Convention) -> list[str]:
    suffixes = ("", "_count", "_bucket") if convention.histogram else ()
    return [*filter(None, [convention.counter]), *(f"{convention.histogram}{suffix}" for suffix in suffixes)]


def _snap(interval: float) -> int:
    return next((step for step in STEPS if step >= interval * 0.9), STEPS[-1])
