"""Metrics: requests by service, route and edge, resources by pod, and what exporters say of their servers."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence.redaction import redact_evidence
from inquest.evidence.tables import Coverage, Evidence, Gap, Window, conform, iso
from inquest.settings.sources import NAMESPACE_LABELS, SourceSettings
from inquest.sources import promql
from inquest.sources.cache import Cache
from inquest.sources.discovery import USUAL_INTERVAL, Discovery, Found
from inquest.sources.feeds import PERCENTILE, Feed, RequestFeed, SignalFeed
from inquest.sources.http import Client
from inquest.sources.promapi import Answer, Grid, PromApi
from inquest.sources.scope import Scope, locate, one_of, quote
from inquest.sources.series import Labels, Row, as_evidence, as_json, request_rows, signal_rows

MAX_POINTS = 2400  # Of one series in one read. A longer window is read at a multiple of the step.
HISTORY_POINTS = 288  # Every five minutes for a day.
HISTORY = ("requests", "error_ratio", "rejected_ratio", "latency_mean", "queue_length", "memory", "memory_of_limit")
MAX_AD_HOC_SERIES = 200  # More than a person or a model can compare.
_NAMESPACE_LABELS = [*NAMESPACE_LABELS, "destination_workload_namespace"]
_SERVICE_LABELS = ["service_name", "destination_workload", "deployment", "workload", "exported_service", "service"]


class Ask(NamedTuple):
    """One query of a read."""

    feed: Feed
    by: str
    part: str
    query: str


class Subject(NamedTuple):
    """What a row is about. One feed answers for each, so that nothing is counted twice."""

    name: str | None
    metric: str
    peer: str | None = None
    route: str | None = None


class Prometheus:
    """What all runs share."""

    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self.client = settings, Client.to("Prometheus", settings.prometheus)
        self.api = PromApi(self.client)
        # Conventions change with deployments, so rarely; a namespace whose metrics are just arriving, in seconds.
        self._found: Cache[Found] = Cache(lambda found: 120 if found.settled else 5)
        self._labels: Cache[set[str]] = Cache(lambda labels: 120 if labels else 5)

    def discover(self, namespace: str, around: float) -> Found:
        epoch = None if time.time() - around < 600 else around // 600
        with self.client.parsing():
            return self._found.get((namespace, epoch), Discovery(self.api, self.settings, namespace, around).run)

    def labels(self, metric: str, window: Window) -> set[str]:
        selector, hour = f"{{__name__={quote(metric)}}}", window.end // 3600
        return self._labels.get(
            (metric, hour), lambda: self.api.labels(selector, Window(window.start - 3600, window.end))
        )


class Metrics:
    """One run's metrics. It holds on to what it first found, so that its reads can be compared."""

    def __init__(self, prometheus: Prometheus, around: float) -> None:
        self._prometheus, self._around = prometheus, around
        self._settings, self._api = prometheus.settings.prometheus, prometheus.api
        self._lock = threading.Lock()
        self._found: dict[str, Found] = {}
        self._owners: dict[Subject, Feed] = {}
        self._origins: defaultdict[Subject, dict[str, Labels]] = defaultdict(dict)

    def found(self, namespace: str) -> Found:
        found = self._found.get(namespace) or self._prometheus.discover(namespace, self._around)
        return self._found.setdefault(namespace, found) if found.settled else found

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        feeds = [feed.at_step(_step(feed.step, window, MAX_POINTS)) for feed in found.feeds]
        evidence = Evidence(gaps=() if scope.linked else (*found.gaps,))
        for feed, rows, read in self._feeds(scopes, scope, feeds, window):
            evidence += read + Evidence(calls=_calls(scope, rows), gaps=self._silence(scope, feed, window, read))
        for name, query in self._settings.queries.items():
            evidence += self.query([scope], name, query, window)
        return evidence

    def history(self, scopes: Sequence[Scope], scope: Scope, window: Window) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        feeds = [feed.at_step(_step(max(feed.step, 60), window, HISTORY_POINTS)) for feed in found.feeds]
        return sum((read for _, _, read in self._feeds(scopes, scope, feeds, window, HISTORY)), Evidence())

    def query(self, scopes: Sequence[Scope], name: str, query: str, window: Window) -> Evidence:
        """Anyone's PromQL. It reads the run's namespace, or the linked one that it names."""
        try:
            with self._api.client.parsing():
                return self._query(scopes, name, query, window)
        except SourceError as error:
            return Evidence(gaps=(Gap("metrics", f"{name}: {error}"),))

    def confine(self, scopes: Sequence[Scope], query: str, window: Window) -> tuple[Scope, promql.Confined]:
        named = promql.namespaces(query)
        scope = next((scope for scope in scopes if scope.namespace in named), scopes[0])
        cluster = self._prometheus.settings.cluster

        def matchers(metric: str | None) -> list[str]:
            labels = self._prometheus.labels(metric, window) if metric else set()
            existing = [label for label in _NAMESPACE_LABELS if label in labels]
            chosen = [f"{existing[0] if existing else 'namespace'}={quote(scope.namespace)}"]
            if not existing:
                adopted = labels and self._settings.namespace == scope.namespace
                chosen = ['namespace=""'] if adopted else chosen
                # Labels that outrank `namespace` must not contradict it.
                chosen += [f"{higher}=~{quote(f'{scope.namespace}|')}" for higher in _NAMESPACE_LABELS[:2]]
            if cluster.name and (cluster.label in labels or not labels):
                chosen.append(f"{cluster.label}={quote(cluster.name)}")
            return chosen

        return scope, promql.confine(query, matchers)

    def cite(
        self, scopes: Sequence[Scope], name: str, metric: str, peer: str | None = None, route: str | None = None
    ) -> str | None:
        scope, service = locate(scopes, name)
        subject = Subject(name, metric, peer, route)
        feeds = [feed for feed in self.found(scope.namespace).feeds if isinstance(feed, RequestFeed | SignalFeed)]
        owner = self._owners.get(subject)
        usable = (feed for feed in feeds if metric in feed.metrics and (not owner or owner.key == feed.key))
        if not (feed := next((each for each in usable if bool(getattr(each, "peers", ())) == bool(peer)), None)):
            return None
        origins = list(self._origins.get(subject, {}).values())
        details = (feed.peers if peer else feed.routes if route else ()) if isinstance(feed, RequestFeed) else ()
        matchers = [one_of(label, {each.get(label, "") for each in origins}) for label in details if origins]
        pods = feed.label in NAMESPACE_LABELS.values()
        if pods and service in scope.names.nodes:
            matchers.append(f"{feed.label}={quote(service)}")
        elif pods and (isinstance(feed, RequestFeed) or not origins or feed.exporter.about != "server"):
            matchers.append(f"{feed.label}=~{quote(scope.pods(service))}")
        else:
            matchers.append(one_of(feed.label, {each[feed.label] for each in origins} or {service}))
        return feed.query(metric, *matchers)

    def _available(self, window: Window, found: Found) -> Window:
        return Window(window.start, min(window.end, time.time() - max(found.hidden, self._settings.delay)))

    def _range(self, query: str, window: Window, step: int, limit: int | None = None) -> Answer:
        grid, most = Grid.over(window, step), limit or self._settings.max_series
        if not grid.size:
            return Answer([], [])
        series, warnings = self._api.range(f"topk({most + 1}, {query})", grid)
        warnings = [f"Prometheus warned that its answer may be partial: {warning}" for warning in warnings]
        if len(series) > most:
            mend = "Aggregate the query" if limit else "Raise prometheus.max_series"
            warnings.append(f"Only {most} series of a query were read. {mend}.")
        return Answer(series[:most], warnings)

    def _feeds(
        self, scopes: Sequence[Scope], scope: Scope, feeds: list[Feed], window: Window, only: Collection[str] = ()
    ) -> Iterable[tuple[Feed, list[Row], Evidence]]:
        """Reads the feeds side by side. With `only`, just those metrics, and for whole services."""
        asks = [ask for feed in feeds for ask in _asks(scope, feed, only)]
        answers = self._api.client.each(lambda ask: self._range(ask.query, window, ask.feed.step), asks)
        parts: defaultdict[Feed, defaultdict[str, dict[str, Answer]]] = defaultdict(lambda: defaultdict(dict))
        gaps: defaultdict[Feed, list[Gap]] = defaultdict(list)
        for ask, answer in zip(asks, answers, strict=True):
            if isinstance(answer, SourceError):
                gaps[ask.feed].append(Gap("metrics", str(answer)))
                # Without it, a mean would be worked out from the wrong count.
                answer = Answer([], []) if ask.part == "timed" else answer
            if isinstance(answer, Answer):
                parts[ask.feed][ask.by][ask.part] = answer
        servers = sum(isinstance(feed, RequestFeed) and not feed.peers for feed in feeds)
        for feed in dict.fromkeys(ask.feed for ask in asks):
            rows: list[Row] = []
            for by, read in parts[feed].items():
                if isinstance(feed, RequestFeed):
                    rows += request_rows(scopes, scope, feed, read, self._settings.namespace, by)
                elif isinstance(feed, SignalFeed):
                    rows += signal_rows(scope, feed, read)
            metrics = tuple(dict.fromkeys(row.metric for row in rows))
            rows = self._owned(feed, rows)
            covered = Coverage(
                "metrics", f"Prometheus ({feed.name})", window, step=feed.step, lookback=feed.lookback, metrics=metrics
            )
            # A feed speaks only for its own services, unless it is the one that every service would be in.
            if scope.linked or not _essential(feed) or (isinstance(feed, RequestFeed) and servers > 1):
                with self._lock:
                    owned = {subject.name for subject, by in self._owners.items() if by.key == feed.key}
                covered = replace(covered, services=tuple(sorted(filter(None, owned))))
            # Routes are a selection anyway, so one that was cut short leaves the service's own rows whole.
            notes = [note for by, read in parts[feed].items() if by != "route" for a in read.values() for note in a[1]]
            rows = _largest(rows) if only else rows
            evidence = as_evidence(scope, rows, Grid.over(window, feed.step), covered, notes)
            yield feed, rows, evidence + Evidence(gaps=tuple(gaps[feed]))

    def _owned(self, feed: Feed, rows: list[Row]) -> list[Row]:
        """The rows for which no other feed answers."""
        kept = []
        with self._lock:
            for row in rows:
                subject = Subject(row.service or row.node, row.metric, row.peer, row.route)
                whole = Subject(subject.name, "requests", row.peer) if isinstance(feed, RequestFeed) else subject
                if self._owners.setdefault(whole, feed).key == feed.key:
                    self._owners[subject] = feed
                    if row.pod is None or (isinstance(feed, SignalFeed) and feed.exporter.about == "server"):
                        self._origins[subject].update((as_json(labels), labels) for labels in row.origins)
                    kept.append(row)
        return kept

    def _silence(self, scope: Scope, feed: Feed, window: Window, read: Evidence) -> tuple[Gap, ...]:
        """A feed that describes every service must have data up to the present."""
        nothing, patience = f"Prometheus ({feed.name}) has nothing for {scope.namespace}", feed.lookback + feed.step
        with self._lock:
            owns = any(by.key == feed.key for by in self._owners.values())
            replaced = not owns and any(type(by) is type(feed) and _essential(by) for by in self._owners.values())
        if not _essential(feed) or replaced:
            return ()
        if read.coverage and window.end - (last := read.coverage[-1].window.end) > patience:
            return (Gap("metrics", f"{nothing} after {iso(last)}."),)
        if not (read.coverage or read.gaps) and window.seconds > patience and window.end > self._around:
            return (Gap("metrics", f"{nothing} at the time of the symptom."),)
        return ()

    def _query(self, scopes: Sequence[Scope], name: str, query: str, window: Window) -> Evidence:
        scope, confined = self.confine(scopes, query, window)
        found = self.found(scope.namespace)
        window = self._available(window, found)
        step = min((feed.step for feed in found.feeds), default=USUAL_INTERVAL)
        step *= max(math.ceil(window.seconds / step / MAX_POINTS), 1)
        vector = confined.query if confined.vector else f"vector({confined.query})"
        answer, rows = self._range(vector, window, step, MAX_AD_HOC_SERIES), []
        for labels, values in answer.series:
            pod = next((labels[label] for label in NAMESPACE_LABELS.values() if label in labels), None)
            called = next((labels[label] for label in (*_SERVICE_LABELS, "app", "job") if label in labels), None)
            service = scope.qualify(scope.names.pod(pod)) if pod else scope.service(called) if called else None
            node = labels.get("node") or scope.names.nodes.get(pod or "")
            rows.append(Row(name, values, service, pod, node, as_json(labels)))
        lookback = max(confined.reach, step)
        covered = Coverage("metrics", "Prometheus", window, step=step, lookback=lookback, metrics=(name,))
        return redact_evidence(as_evidence(scope, rows, Grid.over(window, step), covered, answer.warnings))


def _step(step: int, window: Window, points: int) -> int:
    return step * max(math.ceil(window.seconds / step / points), 1)


def _essential(feed: Feed) -> bool:
    return not feed.peers if isinstance(feed, RequestFeed) else isinstance(feed, SignalFeed) and feed.exporter.essential


def _asks(scope: Scope, feed: Feed, only: Collection[str]) -> list[Ask]:
    if isinstance(feed, SignalFeed):
        if feed.exporter.about == "node" and (scope.linked or not scope.names.nodes):
            return []
        return [Ask(feed, "", name, feed.query(name)) for name in feed.metrics if not only or name in only]
    assert isinstance(feed, RequestFeed)
    views: dict[str, Sequence[str]] = {"peer": feed.peers} if feed.peers else {"": (), "route": feed.routes}
    return [
        Ask(feed, by, part, query)
        for by, labels in views.items()
        if not by or (labels and not only)
        for part, query in feed.parts(labels).items()
        if not (only and part == PERCENTILE)
    ]


def _largest(rows: list[Row]) -> list[Row]:
    """Each service's largest pod, since a sum would rise and fall with the number of replicas."""
    merged: dict[tuple[str | None, ...], Row] = {}
    for row in rows:
        if row.service:
            first = merged.get(key := (row.service, row.metric, row.labels), row)
            merged[key] = row._replace(values=np.fmax(first.values, row.values), pod=None, node=None)
    return list(merged.values())


def _calls(scope: Scope, rows: list[Row]) -> pa.Table:
    edges = [row for row in rows if row.peer and row.metric == "requests" and not np.isnan(row.values).all()]
    columns = {"caller": [row.service for row in edges], "callee": [row.peer for row in edges]}
    return conform("calls", pa.table({**columns, "namespace": [scope.namespace] * len(edges)}))
