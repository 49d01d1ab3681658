"""Which conventions and exporters a Prometheus has for a namespace, and under which labels."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inquest.catalog.signals import Exporter, Query, exporters
from inquest.errors import SourceError
from inquest.evidence.routes import PROBE_PATH
from inquest.evidence.tables import Gap, Window
from inquest.settings.sources import METRIC_NAMESPACE_LABELS, Convention, SourceSettings
from inquest.sources import intervals
from inquest.sources.client import succeeded
from inquest.sources.feeds import RECENT, TARGET, AnyFeed, RequestFeed, SignalFeed, conventions
from inquest.sources.promapi import PromApi
from inquest.sources.scope import one_of, quote
from inquest.sources.selectors import Selector, Selectors
from inquest.sources.semconv import STREAM, STREAM_MICROSECONDS

NAMES_PER_REQUEST = 100  # Keeps a URL under the 8 KiB that proxies allow.
MAX_LEFT_OUT = 20  # Probes and streams of one feed, for the same reason.
_PROBE = f"(?:{PROBE_PATH.replace('^', '(?:[A-Z]+ )?')}).*"  # A span's name has the method before the path.
_OWNERS = ("service_name", "exported_job", "service", "app", "job")
_SERVER_HINTS = ("addr", "target", "instance", "job")
_NODE_HINTS = ("node", "kubernetes_node", "nodename")


class Found(NamedTuple):
    feeds: list[AnyFeed]
    hidden: float
    """How many of the newest seconds the store does not show."""
    gaps: list[Gap]
    settled: bool
    """Request metrics were found, and every interval was measured."""


class Discovery:
    def __init__(self, api: PromApi, settings: SourceSettings, namespace: str, around: float) -> None:
        self._warnings: list[str] = []
        self._api, self._settings, self._namespace = api.noting(self._warnings), settings, namespace
        self._at = min(time.time(), around + 120)
        self._window = Window(around - 3600, min(time.time(), around + 3600))
        self._present: set[str] = set()
        self._selectors = Selectors(settings, namespace, target_info=False, jobs=())
        self._unplaced: set[str] = set()
        self._ambiguous: set[str] = set()

    def run(self) -> Found:
        each, requests = self._api.client.each, [*self._settings.prometheus.conventions, *conventions()]
        known = {name for convention in requests for name in _names(convention)}
        names = sorted(known | {name for exporter in exporters() for name in _metrics(exporter)} | {"target_info"})
        chunks = [names[start : start + NAMES_PER_REQUEST] for start in range(0, len(names), NAMES_PER_REQUEST)]
        self._present = set().union(*succeeded(each(self._existing, chunks)))
        if "target_info" in self._present:
            jobs = self._api.values("job", f"up{{namespace={quote(self._namespace)}}}", self._window)
            self._selectors = self._selectors._replace(target_info=True, jobs=jobs)

        binds = [partial(self._requests, entry) for entry in self._generations(requests)]
        binds += [partial(self._signals, entry) for entry in exporters() if self._present & set(_metrics(entry))]
        # Generations that share a counter differ in their histogram, so the one that has its histogram is kept.
        distinct: dict[object, AnyFeed] = {}
        for feed in (feed for feeds in succeeded(each(lambda bind: list(bind()), binds)) for feed in feeds):
            key = (feed.main_metric, feed.matchers, feed.join) if isinstance(feed, RequestFeed) else feed.key
            if len(feed.metrics) > len(distinct.setdefault(key, feed).metrics):
                distinct[key] = feed
        recent = succeeded(each(self._measure, distinct.values()))
        # The index remembers a convention for hours after it was replaced. With no successor, its silence is a gap.
        alive = {type(feed) for feed in recent if feed and feed.essential}
        kept = [
            now or old
            for old, now in zip(distinct.values(), recent, strict=True)
            if now or (old.essential and type(old) not in alive)
        ]
        served = [feed for feed in kept if isinstance(feed, RequestFeed) and feed.essential]
        feeds = [feed if feed.step else intervals.assumed(feed) for feed in kept]
        settled = bool(served) and all(feed.step for feed in kept if feed.essential)
        return Found(feeds, self._hidden(), self._gaps(requests, kept, bool(served)), settled)

    def _generations(self, requests: Sequence[Convention]) -> list[Convention]:
        """Those that exist. Of several that share a counter, those whose histogram exists, or else the first."""
        found = [each for each in requests if self._present & set(_names(each))]

        def timed(convention: Convention) -> bool:
            return bool(self._present & set(_names(convention)) - {convention.counter})

        def twins(one: Convention) -> list[Convention]:
            return [each for each in found if (each.counter, each.served) == (one.counter, one.served)]

        return [each for each in found if timed(each) or (each is twins(each)[0] and not any(map(timed, twins(each))))]

    def _existing(self, names: Iterable[str], matchers: Sequence[str] = ()) -> set[str]:
        return self._api.values("__name__", _selector(names, matchers), self._window)

    def _labels(self, names: Iterable[str], matchers: Sequence[str] = ()) -> set[str]:
        return self._api.labels(_selector(names, matchers), self._window)

    def _requests(self, convention: Convention) -> Iterator[AnyFeed]:
        histogram, relayed = convention.histogram, convention.relayed
        choices = [convention.counter] if convention.counter else [f"{histogram}_count", histogram]
        for counter in (name for name in choices if name and name in self._present):
            everywhere = self._labels([counter])
            if convention.peer_labels and not everywhere & set(convention.peer_labels):
                continue
            own = "pod" in convention.service_labels
            for selector in self._selectors.of(everywhere, convention.namespace_labels, relayed=relayed, own=own):
                served = selector._replace(matchers=(*selector.matchers, *filter(None, [convention.served])))
                if not (labels := self._inside([counter], served)):
                    continue
                if selector.unplaced:
                    (self._ambiguous if selector.ambiguous else self._unplaced).add(convention.name)
                else:
                    yield from self._by_service(convention, counter, served, labels)

    def _by_service(
        self, convention: Convention, counter: str, selector: Selector, labels: set[str]
    ) -> Iterator[AnyFeed]:
        """One feed for each label that names services, as pods of one namespace are scraped in several ways."""
        pod = selector.pod or ("pod" if selector.adopted else None)
        candidates = [pod if label == "pod" else label for label in convention.service_labels]
        matchers = selector.matchers
        for label in candidates:
            if not label or label not in labels:
                continue
            own = (*matchers, f'{label}!=""')
            peers = [name for name in convention.peer_labels if name in labels]
            there = [name for name in [convention.peer_namespace_label] if name and name in labels]
            if peers or not convention.peer_labels:
                yield RequestFeed(
                    name=convention.name,
                    matchers=own,
                    join=selector.join,
                    label=label,
                    main_metric=counter,
                    convention=convention,
                    present=self._existing(_names(convention), own),
                    failed=(*_usable(convention.failed, labels)[:1], *convention.also_failed),
                    rejected=_usable(convention.rejected, labels),
                    routes=tuple(name for name in convention.route_labels if name in labels),
                    peers=(*peers, *there) if peers else (),
                    by_pod=label == pod,
                    collected=selector.collected,
                    adopted=selector.adopted,
                )
            matchers = (*matchers, f'{label}=""')
            labels = self._labels([counter], matchers)

    def _signals(self, exporter: Exporter) -> Iterator[AnyFeed]:
        names = self._present.intersection(_metrics(exporter))
        everywhere = self._labels(names)
        own = not exporter.essential and exporter.about != "claim"
        selectors = self._selectors.of(everywhere, METRIC_NAMESPACE_LABELS, own=own)
        if exporter.about == "node":
            selectors = [Selector(('instance!=""', *self._selectors.cluster(everywhere)))]
        for selector in selectors:
            # The administrator's word is for services. It does not hand over the cluster's own processes.
            if selector.unplaced or (selector.adopted and exporter.about != "server"):
                continue
            if not (labels := self._inside(names, selector, shared=exporter.about == "node")):
                continue
            present = self._existing(names, selector.matchers)
            queries: dict[str, Query] = {}
            for query in exporter.queries:
                if present.issuperset(query.metrics) and labels >= query.needs:
                    queries.setdefault(query.signal, query)
            label, hints = _identity(exporter, selector, labels)
            if queries and label:
                yield SignalFeed(
                    name=exporter.name,
                    matchers=selector.matchers,
                    join=selector.join,
                    label=label,
                    main_metric=next(iter(queries.values())).metrics[0],
                    adopted=selector.adopted,
                    exporter=exporter,
                    queries=queries,
                    hints=hints,
                )

    def _inside(self, names: Iterable[str], selector: Selector, *, shared: bool = False) -> set[str]:
        """The labels of the series that it selects, if there are any."""
        series, cluster = _selector(names, selector.matchers), self._settings.cluster
        if not (labels := self._api.labels(series, self._window)):
            return labels
        if selector.join:
            seen = f"count(last_over_time({series}[{RECENT}]){selector.join})"
            if not self._api.instant(seen, self._at):
                return set()
        unsure = not (cluster.name or selector.unplaced) and cluster.label in labels
        if unsure and len(self._api.values(cluster.label, series, self._window)) > 1:
            if shared:  # Two clusters may have nodes of one name.
                return set()
            raise SourceError(f"Prometheus has {self._namespace} in several clusters. Set cluster.name to this one's.")
        return labels

    def _measure(self, feed: AnyFeed) -> AnyFeed | None:
        if isinstance(feed, RequestFeed) and feed.routes:
            feed = self._routes(feed)
        return intervals.measured(self._api, feed, self._at)

    def _routes(self, feed: RequestFeed) -> RequestFeed:
        """Counts each service's routes, and leaves out those that are not requests: probes and long-lived streams."""

        def seen(metric: str, by: str, *matchers: str) -> str:
            return f"sum by ({by}) (last_over_time({feed.selector(metric, *matchers)}[{RECENT}]){feed.join})"

        histogram, seconds = feed.convention.histogram, STREAM_MICROSECONDS / 1e6 / feed.convention.unit
        every = feed.sum(f"last_over_time({feed.selector(feed.main_metric)}[{RECENT}])", feed.routes)
        queries = [f"count by ({feed.group}) ({every})"]
        for label in feed.routes:
            queries.append(seen(feed.main_metric, label, f"{label}=~{quote(_PROBE)}"))
            named = f"{label}=~{quote(f'.*(?:{STREAM.pattern}).*')}"
            total, count = (seen(f"{histogram}_{part}", label, named) for part in ("sum", "count"))
            queries += [f"{total} / {count} >= {seconds:g}"] if f"{histogram}_count" in feed.present else []
        counts, *unwanted = self._api.instants(queries, self._at)
        left_out = []
        for label in feed.routes:
            routes = sorted({each["metric"][label] for found in unwanted for each in found if label in each["metric"]})
            left_out += [one_of(label, routes[:MAX_LEFT_OUT], negated=True)] if routes else []
        sizes = {each["metric"][feed.group]: int(each["value"][1]) for each in counts}
        return replace(feed, left_out=tuple(left_out), route_counts=sizes)

    def _hidden(self) -> float:
        """VictoriaMetrics answers a query about the present as of 30 s ago, under the present's timestamp."""
        now = time.time()
        answer = self._api.instant("vector(time())", now)
        return max(round(now - float(answer[0]["value"][1])), 0) if answer else 0

    def _gaps(self, requests: Sequence[Convention], feeds: Sequence[AnyFeed], served: bool) -> list[Gap]:
        """They name no service, since the series that were left out may be another namespace's."""
        labelled = {feed.main_metric for feed in feeds if not feed.join}
        unplaced = [each for each in requests if each.name in self._unplaced and each.counter not in labelled]
        unplaced = [each for each in unplaced if each.relayed or not served]
        unplaced += [each for each in requests if each.name in self._ambiguous]
        gaps = [Gap("metrics", warning) for warning in sorted(set(self._warnings))]  # Whole feeds may be missing.
        for convention in {each.counter: each for each in reversed(unplaced)}.values():
            fix = convention.namespace_fix or "Add a namespace label to them"
            joined = any(feed.main_metric == convention.counter for feed in feeds if feed.join)
            which = "only those that target_info places were read" if joined else "they were not read"
            unread = f"Prometheus has metrics that name no namespace, so {which}: {convention.name}"
            gaps.append(Gap("metrics", f"{unread}. {fix}, or set prometheus.namespace.", unset=True))
        cluster = self._settings.cluster
        # A mistyped cluster.name hides every series, which others without a namespace would not explain.
        if not served and (cluster.name or all(each.peer_labels for each in unplaced)):
            within = f" with {cluster.label}={quote(cluster.name)} (cluster.name)" if cluster.name else ""
            missing = f"Prometheus has no request metrics for {self._namespace}{within}"
            gaps.append(Gap("metrics", f"{missing}. Add yours under prometheus.conventions.", unset=True))
        return gaps


def _identity(exporter: Exporter, selector: Selector, labels: set[str]) -> tuple[str | None, tuple[str, ...]]:
    """The label that says whose an exporter's series are, and those that may help."""
    if exporter.about == "node":
        return "instance", tuple(label for label in _NODE_HINTS if label in labels)
    if exporter.about == "claim":
        return "persistentvolumeclaim", ()
    hints = [label for label in _SERVER_HINTS if label in labels and exporter.about == "server"]
    if selector.pod in labels:
        return selector.pod, tuple(hints)
    owner = next((label for label in _OWNERS if label in labels and not exporter.essential), None)
    return owner, tuple(dict.fromkeys([*hints, *TARGET.split(", ")]))


def _selector(names: Iterable[str], matchers: Sequence[str]) -> str:
    return f"{{{','.join([one_of('__name__', names), *matchers])}}}"


def _usable(matchers: Sequence[str], labels: set[str]) -> tuple[str, ...]:
    return tuple(matcher for matcher in matchers if re.split(r"\W", matcher)[0] in labels)


def _metrics(exporter: Exporter) -> list[str]:
    return [name for query in exporter.queries for name in query.metrics]


def _names(convention: Convention) -> list[str]:
    suffixes = ("", "_count", "_bucket") if convention.histogram else ()
    return [*filter(None, [convention.counter]), *(f"{convention.histogram}{suffix}" for suffix in suffixes)]
