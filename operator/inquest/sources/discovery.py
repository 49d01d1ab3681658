"""Which conventions and exporters a Prometheus has for a namespace, under which labels, and at what interval."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inquest.catalog.files import load
from inquest.catalog.signals import Exporter, Query, exporters
from inquest.errors import SourceError
from inquest.evidence.tables import Gap, Window
from inquest.settings.sources import NAMESPACE_LABELS, Convention, SourceSettings
from inquest.sources.feeds import RANGE_INTERVALS, RECENT, TARGET, Feed, RequestFeed, SignalFeed, conventions
from inquest.sources.http import succeeded
from inquest.sources.promapi import PromApi
from inquest.sources.scope import one_of, quote

STEPS = (2, 3, 5, 10, 15, 20, 30, 60, 120, 300)  # Intervals snap to these, so that every replica picks the same.
USUAL_INTERVAL = 15  # Taken until a series has two samples.
SLOWEST_FLUSH = 60  # A collector updates its counters at least this often; longer pauses mean little traffic.
NAMES_PER_REQUEST = 100  # Keeps a URL under the 8 KiB that proxies allow.
_JOBS = ("exported_job", "job")
_OWNERS = ("service_name", "exported_job", "service", "app", "job")
_SERVER_HINTS = ("addr", "target", "instance")
_NODE_HINTS = ("node", "kubernetes_node", "nodename")


class Found(NamedTuple):
    feeds: list[Feed]
    hidden: float
    """How many of the newest seconds the store does not show."""
    gaps: list[Gap]
    settled: bool
    """Request metrics were found, and every interval was measured."""
    unplaced: list[RequestFeed]
    """Request metrics that name no namespace, and so are not read."""


class Place(NamedTuple):
    """One way in which series belong to the namespace."""

    matchers: tuple[str, ...]
    pod: str | None = None
    """The label for their pod. Beside another label for the namespace, `pod` would be a collector's."""
    join: str = ""
    adopted: bool = False
    unplaced: bool = False


class Discovery:
    def __init__(self, api: PromApi, settings: SourceSettings, namespace: str, around: float) -> None:
        self._api, self._settings, self._namespace = api, settings, namespace
        self._at = min(time.time(), around + 120)
        self._window = Window(around - 3600, min(time.time(), around + 3600))
        self._present: set[str] = set()
        self._unplaced: list[RequestFeed] = []

    def run(self) -> Found:
        each, requests = self._api.client.each, [*self._settings.prometheus.conventions, *conventions()]
        known = {name for convention in requests for name in _names(convention)}
        names = sorted(known | {name for exporter in exporters() for name in _metrics(exporter)} | {"target_info"})
        chunks = [names[start : start + NAMES_PER_REQUEST] for start in range(0, len(names), NAMES_PER_REQUEST)]
        self._present = set().union(*succeeded(each(self._existing, chunks)))

        binds = [partial(self._requests, entry) for entry in requests if self._present & set(_names(entry))]
        binds += [partial(self._signals, entry) for entry in exporters() if self._present & set(_metrics(entry))]
        # Generations that share a counter differ in their histogram, so the one that has its histogram is kept.
        distinct: dict[object, RequestFeed | SignalFeed] = {}
        for feed in (feed for feeds in succeeded(each(lambda bind: list(bind()), binds)) for feed in feeds):
            key = (feed.paced_by, feed.matchers, feed.join) if isinstance(feed, RequestFeed) else id(feed)
            if len(feed.metrics) > len(distinct.setdefault(key, feed).metrics):
                distinct[key] = feed
        recent = succeeded(each(self._pace, distinct.values()))
        # The index remembers a convention for hours after it was replaced. With no successor, its silence is a gap.
        alive = {_purpose(feed) for feed in recent if feed} | {None}
        paced = [
            now or old for old, now in zip(distinct.values(), recent, strict=True) if now or _purpose(old) not in alive
        ]
        usual = {"interval": USUAL_INTERVAL, "step": USUAL_INTERVAL, "lookback": 4 * USUAL_INTERVAL}
        feeds = [feed if feed.step else replace(feed, **usual) for feed in paced]  # type: ignore[arg-type]
        gaps = [] if any(_purpose(feed) == "requests" for feed in feeds) else [self._no_requests()]
        return Found(feeds, self._hidden(), gaps, not gaps and all(feed.step for feed in paced), self._unplaced)

    def _existing(self, names: Iterable[str], matchers: Sequence[str] = ()) -> set[str]:
        return self._api.values("__name__", _selector(names, matchers), self._window)

    def _labels(self, names: Iterable[str], matchers: Sequence[str] = ()) -> set[str]:
        return self._api.labels(_selector(names, matchers), self._window)

    def _requests(self, convention: Convention) -> Iterator[RequestFeed]:
        histogram = convention.histogram
        choices = [convention.counter] if convention.counter else [f"{histogram}_count", histogram]
        for counter in (name for name in choices if name and name in self._present):
            everywhere = self._labels([counter])
            if convention.peer_labels and not everywhere & set(convention.peer_labels):
                continue
            probes = quote(load("conventions")["probes"])
            served = [convention.served] if convention.served else []
            served += [f"{label}!~{probes}" for label in convention.route_labels if label in everywhere]
            for place in self._places(everywhere, convention.namespace_labels, convention.relayed):
                matchers = (*place.matchers, *served)
                if labels := self._inside([counter], place._replace(matchers=matchers)):
                    yield from self._by_service(convention, counter, place._replace(matchers=matchers), labels)

    def _by_service(
        self, convention: Convention, counter: str, place: Place, labels: set[str]
    ) -> Iterator[RequestFeed]:
        """One feed for each label that names services, as pods of one namespace are scraped in several ways."""
        pod = place.pod or ("pod" if place.adopted else None)
        candidates = [pod if label == "pod" else label for label in convention.service_labels]
        matchers = place.matchers
        for label in (label for label in candidates if label and label in labels):
            own = (*matchers, f'{label}!=""')
            if matchers != place.matchers and label not in (labels := self._labels([counter], matchers)):
                continue
            matchers = (*matchers, f'{label}=""')
            peers = [name for name in convention.peer_labels if name in labels]
            if convention.peer_labels and not peers:
                continue
            feed = RequestFeed(
                name=convention.name,
                matchers=own,
                label=label,
                paced_by=counter,
                convention=convention,
                present=self._existing(_names(convention), own),
                failed=(*_usable(convention.failed, labels)[:1], *convention.also_failed),
                rejected=_usable(convention.rejected, labels),
                routes=tuple(name for name in convention.route_labels if name in labels),
                peers=(*peers, *([there] if (there := convention.peer_namespace_label) in labels and there else [])),
                by_pod=label == pod,
                adopted=place.adopted,
                join=place.join,
            )
            if place.unplaced:
                self._unplaced.append(feed)
                return
            yield feed

    def _signals(self, exporter: Exporter) -> Iterator[SignalFeed]:
        names = self._present.intersection(_metrics(exporter))
        everywhere = self._labels(names)
        places = self._places(everywhere, list(NAMESPACE_LABELS), relayed=False)
        if exporter.about == "node":
            places = [Place(('instance!=""', *self._cluster(everywhere)))]
        for place in places:
            if place.unplaced or place.adopted or not (labels := self._inside(names, place)):
                continue
            present = self._existing(names, place.matchers)
            queries: dict[str, Query] = {}
            for query in exporter.queries:
                if present.issuperset(query.metrics) and labels >= query.needs:
                    queries.setdefault(query.signal, query)
            label, hints = _identity(exporter, place, labels)
            if queries and label:
                paced_by = next(iter(queries.values())).metrics[0]
                yield SignalFeed(
                    name=exporter.name,
                    matchers=place.matchers,
                    label=label,
                    paced_by=paced_by,
                    exporter=exporter,
                    queries=queries,
                    hints=hints,
                    join=place.join,
                )

    def _places(self, labels: set[str], candidates: Sequence[str], relayed: bool) -> list[Place]:
        namespace, existing = self._namespace, [label for label in candidates if label in labels]
        places = [
            Place((f"{label}={quote(namespace)}", *_blank(existing[:index])), NAMESPACE_LABELS.get(label))
            for index, label in enumerate(existing)
        ]
        # Where a collector was scraped, `namespace` is its own.
        unnamed = _blank(label for label in existing if label != "namespace")
        scraped = relayed or "exported_job" in labels
        ours, others = quote(f"{namespace}/.+"), []
        # OTLP writes service.namespace and service.name into one label.
        for job in (label for label in _JOBS if label in labels):
            collector = [f"namespace!={quote(namespace)}"] if relayed or job == "exported_job" else ['namespace=""']
            places.append(Place((f"{job}=~{ours}", *others, *unnamed, *(collector if "namespace" in existing else []))))
            others.append(f"{job}!~{ours}")
        rest = [*unnamed, *others]
        if "namespace" in existing:
            rest += [f"namespace!={quote(namespace)}"] if scraped else ['namespace=""']
            rest += ['exported_job!=""'] if scraped and not relayed else []
        if self._settings.prometheus.namespace in (namespace, "*"):
            places.append(Place(tuple(rest), adopted=True))
        else:
            if "target_info" in self._present:
                places.append(Place(tuple(rest), join=self._join()))
            places.append(Place(tuple(rest), unplaced=True))
        return [place._replace(matchers=(*place.matchers, *self._cluster(labels))) for place in places]

    def _join(self) -> str:
        """`target_info` has each process's resource attributes. One that two namespaces claim belongs to neither."""
        ours, info = quote(self._namespace), f"on ({TARGET}) last_over_time(target_info"
        theirs = f'k8s_namespace_name!={ours},k8s_namespace_name!=""'
        return f" and {info}{{k8s_namespace_name={ours}}}[{RECENT}]) unless {info}{{{theirs}}}[{RECENT}])"

    def _inside(self, names: Iterable[str], place: Place) -> set[str]:
        """The labels of the series in that place, if it has any."""
        selector, cluster = _selector(names, place.matchers), self._settings.cluster
        if not (labels := self._api.labels(selector, self._window)):
            return labels
        if place.join and not self._api.instant(f"count({selector}{place.join})", self._at):
            return set()
        unsure = not (cluster.name or place.unplaced) and cluster.label in labels
        if unsure and len(self._api.values(cluster.label, selector, self._window)) > 1:
            if place.matchers == ('instance!=""',):  # Nodes are matched by name.
                return labels
            raise SourceError(f"Prometheus has {self._namespace} in several clusters. Set cluster.name to this one's.")
        return labels

    def _cluster(self, labels: set[str]) -> list[str]:
        name, label = self._settings.cluster.name, self._settings.cluster.label
        return [f"{label}={quote(name)}"] if name and label in labels else []

    def _pace(self, feed: RequestFeed | SignalFeed) -> Feed | None:
        """The step is how often the liveliest series changes. The range also fits the slowest scrape.

        None if there is no recent sample.
        """
        recent = f"{feed.selector(feed.paced_by)}[{RECENT}]"
        liveliest = self._api.instant(f"topk(1, (changes({recent}) or count_over_time({recent})){feed.join})", self._at)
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
        if len(changed) > 3 and (not feed.by_pod if isinstance(feed, RequestFeed) else feed.exporter.cached):
            interval = max(interval, min(float(np.quantile(np.diff(changed), 0.25)), SLOWEST_FLUSH))
        # idelta / irate is the time between a series' last two samples.
        gaps = f"min by ({feed.label}) ((idelta({recent}) / irate({recent}) > 0){feed.join})"
        slowest = [float(each["value"][1]) for each in self._api.instant(f"max({gaps})", self._at) if "value" in each]
        longest = _snap(max([interval, *(min(gap, max(SLOWEST_FLUSH, interval)) for gap in slowest)]))
        return replace(feed, interval=longest, step=_snap(interval), lookback=math.ceil(RANGE_INTERVALS * longest))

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
            mend = (
                f"Add k8s.namespace.name to its {self._unplaced[0].name}, which name none, or set prometheus.namespace"
            )
        return Gap("metrics", f"Prometheus has no request metrics for {where or self._namespace}. {mend}.", unset=True)


def _identity(exporter: Exporter, place: Place, labels: set[str]) -> tuple[str | None, tuple[str, ...]]:
    """The label that says whose an exporter's series are, and those that may help."""
    if exporter.about == "node":
        return "instance", tuple(label for label in _NODE_HINTS if label in labels)
    if exporter.about == "claim":
        return "persistentvolumeclaim", ()
    hints = [label for label in _SERVER_HINTS if label in labels and exporter.about == "server"]
    if place.pod in labels:
        return place.pod, (*hints, *(["job"] if hints else []))
    label = next((label for label in _OWNERS if label in labels), None)
    if exporter.essential:
        return None, ()
    return label, tuple(dict.fromkeys([*hints, *TARGET.split(", ")]))


def _purpose(feed: Feed) -> str | None:
    if isinstance(feed, RequestFeed):
        return None if feed.peers else "requests"
    return "resources" if isinstance(feed, SignalFeed) and feed.exporter.essential else None


def _selector(names: Iterable[str], matchers: Sequence[str]) -> str:
    return f"{{{','.join([one_of('__name__', names), *matchers])}}}"


def _blank(labels: Iterable[str]) -> list[str]:
    return [f'{label}=""' for label in labels]


def _usable(matchers: Sequence[str], labels: set[str]) -> tuple[str, ...]:
    return tuple(matcher for matcher in matchers if re.split(r"\W", matcher)[0] in labels)


def _metrics(exporter: Exporter) -> list[str]:
    return [name for query in exporter.queries for name in query.metrics]


def _names(convention: Convention) -> list[str]:
    suffixes = ("", "_count", "_bucket") if convention.histogram else ()
    return [*filter(None, [convention.counter]), *(f"{convention.histogram}{suffix}" for suffix in suffixes)]


def _snap(interval: float) -> int:
    return next((step for step in STEPS if step >= interval * 0.9), STEPS[-1])
