"""Metrics: request rate, errors and latency by service, and resources by pod."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence.redaction import redact_evidence
from inquest.evidence.tables import TIME, Coverage, Evidence, Gap, Window, conform, iso
from inquest.settings.sources import Convention, SourceSettings
from inquest.sources import promql
from inquest.sources.cache import Cache
from inquest.sources.conventions import POD_LABELS
from inquest.sources.discovery import USUAL_INTERVAL, Discovery, Feed, Found
from inquest.sources.http import Client, succeeded
from inquest.sources.promapi import Answer, Grid, PromApi, Values
from inquest.sources.scope import Scope, locate, one_of, quote

MAX_POINTS = 2400  # Of one series in one read. A longer window is read at a multiple of the step.
HISTORY_POINTS = 288  # Every five minutes for a day.
MAX_AD_HOC_SERIES = 200  # More than a person or a model can compare.
_NAMESPACE_LABELS = [*Convention(name="").namespace_labels, "destination_workload_namespace"]
_SERVICE_LABELS = ["service_name", "destination_workload", "deployment", "workload", "exported_service", "service"]


class Row(NamedTuple):
    """One series of the metrics table."""

    metric: str
    values: Values
    service: str | None
    pod: str | None = None
    node: str | None = None
    labels: str | None = None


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
        self._owners: dict[tuple[str, bool], tuple[str, str]] = {}
        self._spellings: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def found(self, namespace: str) -> Found:
        found = self._found.get(namespace) or self._prometheus.discover(namespace, self._around)
        return self._found.setdefault(namespace, found) if found.settled else found

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        feeds = [_coarsen(feed, window, MAX_POINTS) for feed in found.feeds]
        asks = [(feed, metric) for feed in feeds for metric in feed.queries]
        answers = iter(self._api.client.each(lambda ask: self._range(ask[0].query(ask[1]), window, ask[0].step), asks))
        evidence = Evidence(
            calls=self._calls(scopes, scope, found, window), gaps=() if scope.linked else (*found.gaps,)
        )
        for feed in feeds:
            evidence += self._feed(scope, feed, window, {metric: next(answers) for metric in feed.queries})
        for name, query in self._settings.queries.items():
            evidence += self.query([scope], name, query, window)
        return evidence

    def history(self, scope: Scope, window: Window) -> Evidence:
        found = self.found(scope.namespace)
        window = self._available(window, found)
        if not (feed := next((feed for feed in found.feeds if "memory" in feed.queries), None)):
            return Evidence()
        step = 60 * math.ceil(max(window.seconds / HISTORY_POINTS, feed.step) / 60)
        metrics = tuple(metric for metric in ("memory", "memory_of_limit") if metric in feed.queries)
        answers = succeeded(self._api.client.each(lambda name: self._range(feed.query(name), window, step), metrics))
        # The largest pod's, since a sum would rise and fall with the number of replicas.
        largest: dict[tuple[str, str], Values] = {}
        for metric, answer in zip(metrics, answers, strict=True):
            for labels, values in answer.series:
                key = metric, scope.qualify(scope.names.pod(labels.get(feed.label, "")))
                largest[key] = np.fmax(largest.get(key, values), values)
        rows = [Row(metric, values, service) for (metric, service), values in largest.items()]
        source = f"Prometheus ({feed.name})"
        covered = Coverage("metrics", source, window, step=step, lookback=feed.lookback, metrics=metrics)
        return _evidence(scope, rows, Grid.over(window, step), covered, answers[0].warnings)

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

    def cite(self, scopes: Sequence[Scope], subject: str, metric: str) -> str | None:
        scope, service = locate(scopes, subject)
        feeds = [feed for feed in self.found(scope.namespace).feeds if metric in feed.queries]
        for feed in sorted(feeds, key=lambda feed: self._owners.get((subject, False)) != (feed.name, feed.matchers)):
            if feed.label.endswith(("pod", "pod_name")):
                pods = quote(service) if service in scope.names.nodes else f"~{quote(scope.pods(service))}"
                return feed.query(metric, f"{feed.label}={pods}")
            return feed.query(metric, one_of(feed.label, self._spellings.get((subject, feed.name)) or [service]))
        return None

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

    def _feed(self, scope: Scope, feed: Feed, window: Window, answers: dict[str, Answer | SourceError]) -> Evidence:
        read = {metric: answer for metric, answer in answers.items() if not isinstance(answer, SourceError)}
        gaps = [Gap("metrics", str(error)) for error in answers.values() if isinstance(error, SourceError)]
        rows = list(self._pod_rows(scope, feed, read) if feed.by_pod else self._service_rows(scope, feed, read))
        grid, source = Grid.over(window, feed.step), f"Prometheus ({feed.name})"
        covered = Coverage("metrics", source, window, step=feed.step, lookback=feed.lookback, metrics=tuple(read))
        if not feed.by_pod:
            with self._lock:
                owned = [name for (name, pods), by in self._owners.items() if by == (feed.name, feed.matchers)]
            several = sum(not each.by_pod for each in self.found(scope.namespace).feeds) > 1
            covered = replace(covered, services=tuple(sorted(owned)) if several or scope.linked else None)
        elif scope.linked:
            covered = replace(covered, services=tuple(sorted(map(scope.qualify, scope.names.services))))
        evidence = _evidence(scope, rows, grid, covered, [note for answer in read.values() for note in answer.warnings])
        if evidence.coverage and window.end - (last := evidence.coverage[-1].window.end) > feed.lookback + feed.step:
            gaps.append(Gap("metrics", f"{source} has nothing for {scope.namespace} after {iso(last)}."))
        elif (
            not (evidence.coverage or gaps) and window.seconds > feed.lookback + feed.step and window.end > self._around
        ):
            gaps.append(Gap("metrics", f"{source} has nothing for {scope.namespace} at the time of the symptom."))
        return evidence + Evidence(gaps=tuple(gaps))

    def _owns(self, feed: Feed, name: str) -> bool:
        with self._lock:
            return self._owners.setdefault((name, feed.by_pod), (feed.name, feed.matchers)) == (
                feed.name,
                feed.matchers,
            )

    def _pod_rows(self, scope: Scope, feed: Feed, answers: dict[str, Answer]) -> Iterator[Row]:
        for metric, answer in answers.items():
            for labels, values in answer.series:
                if (pod := labels.get(feed.label)) and self._owns(feed, f"{metric} {scope.namespace}"):
                    yield Row(metric, values, scope.qualify(scope.names.pod(pod)), pod, scope.names.nodes.get(pod))

    def _service_rows(self, scope: Scope, feed: Feed, answers: dict[str, Answer]) -> Iterator[Row]:
        parts: defaultdict[str, defaultdict[str, dict[str, Values]]] = defaultdict(lambda: defaultdict(dict))
        for metric, answer in answers.items():
            for labels, values in answer.series:
                name = labels.get(feed.label)
                if name and (not feed.adopted or scope.adopts(self._settings.namespace, name)):
                    service = scope.qualify(scope.names.pod(name)) if feed.label == "pod" else scope.service(name)
                    parts[service][metric][name] = values
                    self._spellings[service, feed.name].add(name)
        for service, metrics in parts.items():
            for metric, series in metrics.items() if self._owns(feed, service) else ():
                yield Row(metric, _merge(metric, series, metrics.get("requests", {})), service)

    def _calls(self, scopes: Sequence[Scope], scope: Scope, found: Found, window: Window) -> pa.Table:
        rows = []
        for edges, cluster in found.edges if window.seconds >= 1 else ():
            matchers = ",".join(filter(None, [f"{edges.caller_namespace}={quote(scope.namespace)}", cluster]))
            calls = f"count_over_time({edges.metric}{{{matchers}}}[{max(int(window.seconds), 120)}s])"
            query = f"topk(2000, count by ({edges.caller}, {edges.callee}, {edges.callee_namespace}) ({calls}))"
            for result in self._api.client.each(lambda query: self._api.instant(query, window.end), [query]):
                for labels in (each["metric"] for each in ([] if isinstance(result, SourceError) else result)):
                    caller, callee = labels.get(edges.caller), labels.get(edges.callee)
                    there = labels.get(edges.callee_namespace, "unknown")
                    if caller and callee and not {caller, callee} & {"unknown", "PassthroughCluster"}:
                        other = next((each for each in scopes if each.namespace == there), None)
                        foreign = callee if there == "unknown" else f"{callee}.{there}"
                        rows.append((scope.service(caller), other.service(callee) if other else foreign))
        columns = {"caller": [row[0] for row in rows], "callee": [row[1] for row in rows]}
        return conform("calls", pa.table({**columns, "namespace": [scope.namespace] * len(rows)}))

    def _query(self, scopes: Sequence[Scope], name: str, query: str, window: Window) -> Evidence:
        scope, confined = self.confine(scopes, query, window)
        found = self.found(scope.namespace)
        window = self._available(window, found)
        step = min((feed.step for feed in found.feeds), default=USUAL_INTERVAL)
        step *= max(math.ceil(window.seconds / step / MAX_POINTS), 1)
        vector = confined.query if confined.vector else f"vector({confined.query})"
        answer, rows = self._range(vector, window, step, MAX_AD_HOC_SERIES), []
        for labels, values in answer.series:
            pod = next((labels[label] for label in POD_LABELS.values() if label in labels), None)
            called = next((labels[label] for label in (*_SERVICE_LABELS, "app", "job") if label in labels), None)
            service = scope.qualify(scope.names.pod(pod)) if pod else scope.service(called) if called else None
            node = labels.get("node") or scope.names.nodes.get(pod or "")
            rows.append(
                Row(name, values, service, pod, node, orjson.dumps(labels, option=orjson.OPT_SORT_KEYS).decode())
            )
        lookback = max(confined.reach, step)
        covered = Coverage("metrics", "Prometheus", window, step=step, lookback=lookback, metrics=(name,))
        return redact_evidence(_evidence(scope, rows, Grid.over(window, step), covered, answer.warnings))


def _coarsen(feed: Feed, window: Window, points: int) -> Feed:
    step = feed.step * max(math.ceil(window.seconds / feed.step / points), 1)
    return replace(feed, step=step, lookback=max(feed.lookback, step))


def _merge(metric: str, series: dict[str, Values], requests: dict[str, Values]) -> Values:
    """One series for a service that has several, as its versions or its pods do."""
    values = np.array(list(series.values()))
    if len(values) == 1 or metric == "latency_p95":
        return np.asarray(np.fmax.reduce(values))
    if metric == "requests":
        return np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0))
    weights = np.array([requests.get(name, np.ones(values.shape[1])) for name in series]) + 0 * values
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * weights, 0) / np.nansum(weights, 0))


def _evidence(scope: Scope, rows: list[Row], grid: Grid, covered: Coverage, warnings: list[str]) -> Evidence:
    """Only the stretches in which some series has a sample count as covered: elsewhere the store was blind."""
    gaps = tuple(Gap("metrics", warning) for warning in dict.fromkeys(warnings))
    if not rows:
        return Evidence(gaps=gaps)
    values = np.array([row.values for row in rows])
    which, when = np.nonzero(~np.isnan(values))
    columns = {
        name: pa.array([getattr(row, name) for row in rows], pa.string()).take(which)
        for name in ("service", "pod", "node", "metric", "labels")
    }
    columns["time"] = pa.array((grid.first + when * grid.step) * 1_000_000, TIME)
    columns["value"], columns["namespace"] = values[which, when], pa.repeat(scope.namespace, len(which))
    edges = np.flatnonzero(np.diff(np.r_[False, ~np.isnan(values).all(0), False])).tolist()
    stretches = [
        Window(grid.time(first - 1), grid.time(end - 1) if end < grid.size else math.inf).overlap(covered.window)
        for first, end in zip(edges[::2], edges[1::2], strict=True)
    ]
    coverage = tuple(replace(covered, window=stretch, sampled=bool(warnings)) for stretch in stretches)
    return Evidence(metrics=conform("metrics", pa.table(columns)), coverage=coverage, gaps=gaps)
