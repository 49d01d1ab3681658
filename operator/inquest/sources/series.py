"""Prometheus's series as rows of the metrics table: whose each is, and how those of one service add up."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from inquest.catalog.signals import signal
from inquest.evidence import routes
from inquest.evidence.redaction import redact
from inquest.evidence.tables import TIME, Coverage, Evidence, Gap, Window, conform
from inquest.sources import peers
from inquest.sources.feeds import PERCENTILE, RATIOS, AnyFeed, RequestFeed, SignalFeed
from inquest.sources.promapi import Answer, Grid, Values
from inquest.sources.scope import Scope

MAX_ROUTES = 30  # Of one service: more than a person compares, and few enough for paths that hold ids.
_NO_PEER = ("", "unknown", "PassthroughCluster", "BlackHoleCluster", "none")
_RAW_PATHS = ("path", "http_target")  # Labels that may hold the path itself, ids and all.
_NO_CALLER = ("unknown", "user")
_METHOD = re.compile(r"^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (?=/)")

Labels = Mapping[str, str]
View = Literal["service", "route", "peer"]


class Row(NamedTuple):
    """One series of the metrics table."""

    metric: str
    values: Values
    service: str | None
    pod: str | None = None
    node: str | None = None
    labels: str | None = None
    peer: str | None = None
    route: str | None = None
    origins: Sequence[Labels] = ()
    """The labels of the series that it was made from."""


def service_of(scope: Scope, feed: AnyFeed, name: str) -> str:
    """The service that a feed's answer calls `name`."""
    if feed.by_pod:
        return scope.qualify(scope.names.stem(name) if isinstance(feed, RequestFeed) else scope.names.pod(name))
    # OTLP writes service.namespace before the name, and it need not be the Kubernetes namespace.
    short = name.rpartition("/")[2] if feed.label.endswith("job") and not scope.names.service(name) else name
    return scope.service(short)


def request_rows(
    scopes: Sequence[Scope], scope: Scope, feed: RequestFeed, view: View, parts: Mapping[str, Answer], owner: str | None
) -> Iterator[Row]:
    """`owner` is the namespace of data that names none."""
    keys: dict[frozenset[tuple[str, str]], tuple[str, str] | None] = {}
    groups: defaultdict[tuple[str, str], defaultdict[str, list[Values]]] = defaultdict(lambda: defaultdict(list))
    origins: defaultdict[tuple[str, str], list[Labels]] = defaultdict(list)

    def identify(labels: Labels) -> tuple[str, str] | None:
        name = labels.get(feed.group)
        if not name or (feed.adopted and not scope.adopts(owner, name)) or (view == "peer" and name in _NO_CALLER):
            return None
        if feed.collected and scope.names.services and not scope.names.service(name):
            return None
        detail = _peer(scopes, scope, feed, labels) if view == "peer" else _route(feed, labels)
        return (service_of(scope, feed, name), detail or "") if detail or view == "service" else None

    for part, answer in parts.items():
        for labels, values in answer.series:
            if (identity := frozenset(labels.items())) not in keys:
                keys[identity] = key = identify(labels)
                if key:
                    origins[key].append(labels)
            if key := keys[identity]:
                groups[key][part].append(values)
    totals = {
        # Percentiles do not add up. A service's is that of its slowest part, and a route or an edge then has none.
        key: {
            part: each[0] if len(each) == 1 else _MERGES["max" if part == PERCENTILE else "sum"](np.array(each))
            for part, each in group.items()
            if part != PERCENTILE or len(each) == 1 or view == "service"
        }
        for key, group in groups.items()
        if "requests" in group
    }
    whole = {
        part: "timed" if part == "timed" and part in feed.parts() else "requests" for part in ("requests", "timed")
    }
    for key in _busiest(totals) if view == "route" else totals:
        peer, route = (key[1] if view == each else None for each in ("peer", "route"))
        for metric, values in _metrics(totals[key], parts, whole):
            yield Row(metric, values, key[0], peer=peer, route=route, origins=origins[key])


def signal_rows(scope: Scope, feed: SignalFeed, answers: Mapping[str, Answer], owner: str | None) -> Iterator[Row]:
    subjects: dict[tuple[str | None, ...], list[tuple[str | None, str | None, str | None]]] = {}
    # Without a pod, the instance keeps apart the series of a service's several processes.
    by_instance = feed.exporter.about == "pod" and not feed.by_pod
    for metric, answer in answers.items():
        kept, rows = feed.queries[metric].labels, dict[object, Row]()
        for labels, values in answer.series:
            if (identity := tuple(map(labels.get, (feed.label, *feed.hints)))) not in subjects:
                subjects[identity] = _subjects(scope, feed, labels, owner)
            own = {ours: redact(labels[theirs]) for ours, theirs in kept.items() if theirs in labels}
            own |= _instance(labels) if by_instance else {}
            for subject in subjects[identity]:
                row = Row(metric, values, *subject, as_json(own) if own else None, origins=[labels])
                # A server that is scraped twice, or by two exporters, must not count twice.
                if first := rows.get(key := (*subject, row.labels)):
                    row = row._replace(values=np.fmax(first.values, values), origins=[*first.origins, labels])
                rows[key] = row
        yield from rows.values()


def by_service(rows: Sequence[Row]) -> list[Row]:
    """One series for each service, metric and set of labels, whichever pods it had."""
    groups: defaultdict[tuple[str, str, str | None], list[Values]] = defaultdict(list)
    for row in rows:
        if row.service:
            groups[row.metric, row.service, row.labels].append(row.values)
    merges = {metric: _MERGES[info.merge if (info := signal(metric)) else "max"] for metric, _, _ in groups}
    return [
        Row(metric, merges[metric](np.array(values)), service, labels=labels)
        for (metric, service, labels), values in groups.items()
    ]


def as_json(labels: Labels) -> str:
    return orjson.dumps(labels, option=orjson.OPT_SORT_KEYS).decode()


def _add(values: Values) -> Values:
    return np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0))


_MERGES: dict[str, Callable[[Values], Values]] = {"sum": _add, "max": np.fmax.reduce, "min": np.fmin.reduce}


def as_evidence(scope: Scope, rows: Sequence[Row], grid: Grid, covered: Coverage, warnings: Sequence[str]) -> Evidence:
    """Only the stretches in which some series has a sample count as covered: elsewhere the store was blind."""
    gaps = tuple(Gap("metrics", warning) for warning in dict.fromkeys(warnings))
    if not rows:
        return Evidence(gaps=gaps)
    values = np.array([row.values for row in rows])
    which, when = np.nonzero(np.isfinite(values))
    columns = {
        name: pa.array([getattr(row, name) for row in rows], pa.string()).take(which)
        for name in ("service", "pod", "node", "metric", "labels", "peer", "route")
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


def _metrics(
    totals: Mapping[str, Values], parts: Mapping[str, Answer], wholes: Mapping[str, str]
) -> Iterator[tuple[str, Values]]:
    yield "requests", totals["requests"]
    for metric, (part, whole) in RATIOS.items():
        below = totals.get(wholes[whole])
        if part in parts and below is not None:
            above = totals.get(part, np.nan * below)
            # No series of failures means none failed, unless the answer was cut short.
            above = above if parts[part].warnings or part == "seconds" else np.nan_to_num(above)
            with np.errstate(invalid="ignore", divide="ignore"):
                ratio = above / below
            yield metric, ratio if part == "seconds" else np.minimum(ratio, np.where(below > 0, 1, np.nan))
    if PERCENTILE in totals:
        yield PERCENTILE, totals[PERCENTILE]


def _busiest(totals: Mapping[tuple[str, str], Mapping[str, Values]]) -> list[tuple[str, str]]:
    """Each service's routes with the largest share of its requests, of its failures or of its time."""
    services: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in sorted(totals):
        services[key[0]].append(key)
    kept = []
    for keys in services.values():
        if len(keys) > MAX_ROUTES:
            measures = ("requests", "failed", "seconds")
            sums = np.array([[np.nansum(totals[key].get(part, 0)) for part in measures] for key in keys])
            shares = (sums / np.where(sums.any(0), sums.sum(0), 1)).max(1)
            kept += [keys[index] for index in np.argsort(-shares, kind="stable")[:MAX_ROUTES]]
        else:
            kept += keys
    return kept


def _route(feed: RequestFeed, labels: Labels) -> str | None:
    label = next((label for label in feed.routes if label in labels), None)
    route = _METHOD.sub("", labels[label]) if label else None
    return redact(routes.path(route) if label in _RAW_PATHS else route) if route else None


def _peer(scopes: Sequence[Scope], scope: Scope, feed: RequestFeed, labels: Labels) -> str | None:
    convention = feed.convention
    address = next((labels[name] for name in convention.peer_labels if labels.get(name, "") not in _NO_PEER), None)
    there = labels.get(convention.peer_namespace_label or "", "unknown")
    if address and "." not in address and there not in ("unknown", scope.namespace):
        address = f"{address}.{there}.svc"
    return peers.resolve(scopes, scope, address) if address else None


def _instance(labels: Labels) -> dict[str, str]:
    instance = labels.get("exported_instance") or labels.get("instance")
    return {"instance": redact(instance)} if instance else {}


def _subjects(
    scope: Scope, feed: SignalFeed, labels: Labels, owner: str | None
) -> list[tuple[str | None, str | None, str | None]]:
    """The service, pod and node of a series."""
    names, name, about = scope.names, labels.get(feed.label), feed.exporter.about
    if not name or (feed.adopted and not scope.adopts(owner, name)):
        return []
    if about == "node":
        nodes = (names.node(peers.split(labels[label])[0]) for label in (*feed.hints, feed.label) if label in labels)
        return [(None, None, node)] if (node := next(filter(None, nodes), None)) else []
    if about == "claim":
        return [(scope.qualify(service), None, None) for service in names.mounting(name)]
    service, pod = service_of(scope, feed, name), name if feed.by_pod else None
    if about == "server" and names.exports(exporter := service.removesuffix(f".{scope.namespace}")):
        # An exporter of many servers is told which one to probe, and the series carry that address.
        hosts = (peers.split(labels[label])[0] for label in feed.hints if label in labels and label != "job")
        if server := names.watched(exporter, hosts):
            return [(scope.qualify(server), None, None)]
    return [(service, pod, names.nodes.get(pod or ""))]
