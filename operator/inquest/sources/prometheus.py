"""Metrics: requests by service, route and edge, resources by pod, and what exporters say of their servers."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence.redaction import redact_evidence
from inquest.evidence.tables import Coverage, Evidence, Gap, Window, conform, iso
from inquest.settings.sources import METRIC_NAMESPACE_LABELS, NAMESPACE_LABELS, OWN_NAMESPACE_LABELS, SourceSettings
from inquest.sources import promql
from inquest.sources.batches import plan_queries, run_queries
from inquest.sources.cache import Cache
from inquest.sources.discovery import Discovery, Found
from inquest.sources.feeds import PERCENTILE, AnyFeed, RequestFeed
from inquest.sources.fetched import Fetched
from inquest.sources.intervals import USUAL_INTERVAL
from inquest.sources.origins import Origins, Subject
from inquest.sources.promapi import Grid, PromApi
from inquest.sources.scope import Scope, locate, quote
from inquest.sources.series import Row, as_evidence, as_json, by_service, request_rows, signal_rows

MAX_POINTS = 2400  # Of one series in one read. A longer window is read at a multiple of the step.
HISTORY_POINTS = 288  # Every five minutes for a day.
HISTORY = ("requests", "error_ratio", "rejected_ratio", "latency_mean", "queue_length", "memory", "memory_of_limit")
MAX_AD_HOC_SERIES = 200  # More than a person or a model can compare.
_NAMESPACE_LABELS = (*METRIC_NAMESPACE_LABELS, "destination_workload_namespace")
_SERVICE_LABELS = ["service_name", "destination_workload", "deployment", "workload", "exported_service", "service"]


class Prometheus:
    """What all runs share."""

    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self.api = settings, PromApi(settings.prometheus)
        self.client = self.api.client
        # Conventions change with deployments, so rarely; a namespace whose metrics are just arriving, in seconds.
        self._found: Cache[Found] = Cache(lambda found: 120 if found.settled else 5)
        self._labels: Cache[set[str]] = Cache(lambda labels: 120 if labels else 5)

    def discover(self, namespace: str, around: float) -> Found:
        epoch = None if time.time() - around < 600 else around // 600
        with self.client.parsing():
            return self._found.get((namespace, epoch), Discovery(self.api, self.settings, namespace, around).run)

    def labels(self, metric: str, window: Window) -> set[str]:
        """A query is confined by these, so a list that may be partial will not do."""

        def load() -> set[str]:
            warnings: list[str] = []
            series, around = f"{{__name__={quote(metric)}}}", Window(window.start - 3600, window.end)
            found = self.api.noting(warnings).labels(series, around)
            if warnings:
                raise SourceError(warnings[0])
            return found

        return self._labels.get((metric, window.end // 3600), load)


class Metrics:
    """One run's metrics. It holds on to what it first found, so that its reads can be compared."""

    def __init__(self, prometheus: Prometheus, around: float) -> None:
        self._prometheus, self._around = prometheus, around
        self._settings, self._api = prometheus.settings.prometheus, prometheus.api
        self._found: dict[str, Found] = {}
        self._fetched: defaultdict[str, Fetched] = defaultdict(Fetched)
        self.origins = Origins()

    def found(self, namespace: str) -> Found:
        found = self._found.get(namespace) or self._prometheus.discover(namespace, self._around)
        return self._found.setdefault(namespace, found) if found.settled else found

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window, focus: Collection[str] = ()) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        feeds = [feed.at_step(_step(feed.step, window, MAX_POINTS)) for feed in found.feeds]
        evidence = Evidence(gaps=tuple(gap for gap in found.gaps if not (scope.linked and gap.unset)))
        for feed, rows, read in self._feeds(scopes, scope, feeds, window, focus):
            evidence += read + Evidence(calls=_calls(scope, rows), gaps=self._silence(scope, feed, window, read))
        for name, query in self._settings.queries.items():
            evidence += self.query([scope], name, query, window)
        return evidence

    def history(self, scopes: Sequence[Scope], scope: Scope, window: Window) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        feeds = [feed.at_step(_step(max(feed.step, 60), window, HISTORY_POINTS)) for feed in found.feeds]
        reads = [read for _, _, read in self._feeds(scopes, scope, feeds, window, only=HISTORY)]
        own = self._settings.queries.items()
        return sum((*reads, *(self.query([scope], *each, window, HISTORY_POINTS) for each in own)), Evidence())

    def query(
        self, scopes: Sequence[Scope], name: str, query: str, window: Window, points: int = MAX_POINTS
    ) -> Evidence:
        """Anyone's PromQL. It reads the run's namespace, or the linked one that it names."""
        try:
            with self._api.client.parsing():
                return self._query(scopes, name, query, window, points)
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
                chosen += [f"{higher}=~{quote(f'{scope.namespace}|')}" for higher in OWN_NAMESPACE_LABELS]
            if cluster.name and (cluster.label in labels or not labels):
                chosen.append(f"{cluster.label}={quote(cluster.name)}")
            return chosen

        return scope, promql.confine(query, matchers)

    def cite(self, scopes: Sequence[Scope], subject: Subject, window: Window) -> str | None:
        """PromQL that gives the values that were read."""
        scope, service = locate(scopes, subject.name)
        owner = self.origins.owners().get(subject._replace(route=None))
        usable = (
            feed
            for feed in self.found(scope.namespace).feeds
            if subject.metric in feed.metrics
            and (feed.key == owner.key if owner else not subject.peer and not getattr(feed, "peers", ()))
        )
        if not (feed := next(usable, None)):
            return None
        matchers = self.origins.matchers(scope, feed, subject, service)
        if isinstance(feed, RequestFeed) and subject.metric != PERCENTILE:
            # The short form is far easier to read, and gives the same unless a series appeared in the window.
            counters = filter(None, [feed.main_metric, feed.convention.failed_counter])
            new = [feed.sum(feed.new(counter, *feed.left_out, *matchers), None) for counter in counters]
            grid = Grid.over(window, _step(feed.step, window, MAX_POINTS))
            with self._api.client.parsing():
                feed = replace(feed, plain=not any(each.series for each in self._api.ranges(new, grid, 1, "")))
        return feed.query(subject.metric, *matchers)

    def _available(self, window: Window, found: Found) -> Window:
        return Window(window.start, min(window.end, time.time() - max(found.hidden, self._settings.delay)))

    def _feeds(
        self,
        scopes: Sequence[Scope],
        scope: Scope,
        feeds: Sequence[AnyFeed],
        window: Window,
        focus: Collection[str] = (),
        only: Collection[str] = (),
    ) -> Iterator[tuple[AnyFeed, list[Row], Evidence]]:
        """Reads the feeds side by side. With `only`, just those metrics, and for whole services."""
        planned = {feed: plan_queries(scope, feed, focus, only) for feed in feeds}
        servers = sum(isinstance(feed, RequestFeed) and feed.essential for feed in feeds)
        fetched = None if only else self._fetched[scope.namespace]
        for feed, answers in run_queries(self._api, scope, planned, window, self._settings.max_series, fetched).items():
            rows: list[Row] = []
            for view, parts in answers.views.items():
                if isinstance(feed, RequestFeed):
                    rows += request_rows(scopes, scope, feed, view, parts, self._settings.namespace)
                else:
                    rows += signal_rows(scope, feed, parts, self._settings.namespace)
            read = {row.metric for row in rows} if answers.gaps else only or feed.metrics
            metrics = tuple(metric for metric in feed.metrics if metric in read)
            rows = self.origins.claim(feed, rows)
            source = f"Prometheus ({feed.name})"
            covered = Coverage("metrics", source, window, step=feed.step, lookback=feed.lookback, metrics=metrics)
            # A feed speaks only for its own services, unless it is the one that every service would be in.
            if scope.linked or not feed.essential or (isinstance(feed, RequestFeed) and servers > 1):
                owned = {subject.name for subject, owner in self.origins.owners().items() if owner.key == feed.key}
                covered = replace(covered, services=tuple(sorted(owned)))
            rows = by_service(rows) if only else rows
            evidence = as_evidence(scope, rows, Grid.over(window, feed.step), covered, answers.warnings)
            yield feed, rows, evidence + Evidence(gaps=tuple(answers.gaps))

    def _silence(self, scope: Scope, feed: AnyFeed, window: Window, read: Evidence) -> tuple[Gap, ...]:
        """A feed that describes every service must have data up to the present, unless others answer in its place."""
        if not feed.essential:
            return ()
        owners = {
            owner.key for owner in self.origins.owners().values() if type(owner) is type(feed) and owner.essential
        }
        if owners and feed.key not in owners:
            return ()
        nothing, patience = f"Prometheus ({feed.name}) has nothing for {scope.namespace}", feed.lookback + feed.step
        if read.coverage and window.end - (last := read.coverage[-1].window.end) > patience:
            return (Gap("metrics", f"{nothing} after {iso(last)}."),)
        if not (read.coverage or read.gaps) and window.seconds > patience and window.end > self._around:
            return (Gap("metrics", f"{nothing} at the time of the symptom."),)
        return ()

    def _query(self, scopes: Sequence[Scope], name: str, query: str, window: Window, points: int) -> Evidence:
        scope, confined = self.confine(scopes, query, window)
        found = self.found(scope.namespace)
        window = self._available(window, found)
        step = _step(min((feed.step for feed in found.feeds), default=USUAL_INTERVAL), window, points)
        vector = confined.query if confined.vector else f"vector({confined.query})"
        (result,) = self._api.ranges([vector], Grid.over(window, step), MAX_AD_HOC_SERIES, "Aggregate the query")
        rows = []
        for labels, values in result.series:
            pod = next((labels[label] for label in NAMESPACE_LABELS.values() if label in labels), None)
            called = next((labels[label] for label in (*_SERVICE_LABELS, "app", "job") if label in labels), None)
            service = scope.qualify(scope.names.pod(pod)) if pod else scope.service(called) if called else None
            node = labels.get("node") or scope.names.nodes.get(pod or "")
            rows.append(Row(name, values, service, pod, node, as_json(labels)))
        lookback = max(confined.reach, step)
        covered = Coverage("metrics", "Prometheus", window, step=step, lookback=lookback, metrics=(name,))
        return redact_evidence(as_evidence(scope, rows, Grid.over(window, step), covered, result.warnings))


def _step(step: int, window: Window, points: int) -> int:
    return step * max(math.ceil(window.seconds / step / points), 1)


def _calls(scope: Scope, rows: list[Row]) -> pa.Table:
    edges = [row for row in rows if row.peer and row.metric == "requests" and not np.isnan(row.values).all()]
    columns = {"caller": [row.service for row in edges], "callee": [row.peer for row in edges]}
    return conform("calls", pa.table({**columns, "namespace": [scope.namespace] * len(edges)}))
