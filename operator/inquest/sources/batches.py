"""The queries of one read, sent in few requests."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inquest.errors import SourceError
from inquest.evidence.tables import Gap, Window
from inquest.sources.feeds import PERCENTILE, AnyFeed, RequestFeed, SignalFeed
from inquest.sources.fetched import Fetched, part_of
from inquest.sources.promapi import Answer, Grid, PromApi
from inquest.sources.scope import MAX_FOCUS, Scope, one_of, quote
from inquest.sources.series import View, service_of
from inquest.thresholds import DETAIL

MAX_ROUTE_SERIES = 500  # Of one feed in one read. Beyond it, routes are read only for the services in focus.
MAX_BATCH_TEXT = 4000  # Characters. Encoded, they keep a URL under the 8 KiB that proxies allow.
MAX_BATCH_SAMPLES = 100_000  # Larger queries go alone, so that Prometheus runs them side by side.


class Query(NamedTuple):
    view: View
    part: str
    query: str


@dataclass
class Answers:
    """One feed's answers, by view and part."""

    views: defaultdict[View, dict[str, Answer]] = field(default_factory=lambda: defaultdict(dict))
    gaps: list[Gap] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [note for parts in self.views.values() for answer in parts.values() for note in answer.warnings]


def plan_queries(scope: Scope, feed: AnyFeed, focus: Collection[str], only: Collection[str]) -> list[Query]:
    """With `only`, just those metrics, and for whole services."""
    if isinstance(feed, SignalFeed):
        if feed.exporter.about == "node" and not scope.names.nodes:
            return []
        return [Query("service", name, feed.fresh(name)) for name in feed.metrics if not only or name in only]
    views: dict[View, dict[str, str]] = {}
    if not feed.peers:
        views["service"] = feed.parts(())
    if feed.peers and not only:
        views["peer"] = feed.parts(feed.peers)
    elif feed.routes and not only and (matchers := _with_routes(scope, feed, focus)) is not None:
        views["route"] = feed.parts(feed.routes, *matchers)
    return [
        # Most series of failures stay at zero, which is also what their absence means.
        Query(view, part, f"{query} > 0" if part in ("failed", "rejected") else query)
        for view, parts in views.items()
        for part, query in parts.items()
        if not (only and part == PERCENTILE)
    ]


def run_queries(
    api: PromApi, scope: Scope, planned: dict[AnyFeed, list[Query]], window: Window, limit: int, fetched: Fetched | None
) -> dict[AnyFeed, Answers]:
    """With `fetched`, only what it lacks is asked for. Its first read reaches further back, to the usual baseline."""
    asked, wide = time.time(), Window(window.start - DETAIL * (fetched is not None and not fetched), window.end)
    answers = {feed: Answers() for feed, all in planned.items() if all}
    batches: list[tuple[AnyFeed, list[Query]]] = []
    for feed in answers:
        grid, missing = Grid.over(window, feed.step), []
        for each in planned[feed]:
            if fetched and (known := fetched.get(each.query, grid)):
                answers[feed].views[each.view][each.part] = known
            elif grid.size:
                missing.append(each)
        batches += [(feed, batch) for batch in _batches(scope, feed, missing, wide)]

    def send(item: tuple[AnyFeed, list[Query]]) -> list[Answer]:
        grid = Grid.over(wide, item[0].step)
        return api.ranges([each.query for each in item[1]], grid, limit, "Raise prometheus.max_series")

    for (feed, batch), results in zip(batches, api.client.each(send, batches), strict=True):
        if isinstance(results, SourceError):
            answers[feed].gaps.append(Gap("metrics", str(results)))
            continue
        whole, grid = Grid.over(wide, feed.step), Grid.over(window, feed.step)
        for each, result in zip(batch, results, strict=True):
            answers[feed].views[each.view][each.part] = result if whole == grid else part_of(result, whole, grid)
            if fetched is not None:
                fetched.keep(each.query, whole, result, asked)
    return answers


def _batches(scope: Scope, feed: AnyFeed, queries: Sequence[Query], window: Window) -> Iterator[list[Query]]:
    series = len(scope.names.nodes if isinstance(feed, SignalFeed) else scope.names.services)
    most = MAX_BATCH_SAMPLES // max(series * Grid.over(window, feed.step).size, 1)
    batch: list[Query] = []
    for query in queries:
        if batch and (len(batch) >= most or sum(len(each.query) + 60 for each in (*batch, query)) > MAX_BATCH_TEXT):
            yield batch
            batch = []
        batch.append(query)
    if batch:
        yield batch


def _with_routes(scope: Scope, feed: RequestFeed, focus: Collection[str]) -> list[str] | None:
    """Matchers for the services whose routes are read; None if there is no such service."""
    counts = {name: count for name, count in feed.route_counts.items() if count <= MAX_ROUTE_SERIES}
    if len(counts) == len(feed.route_counts) and sum(counts.values()) <= MAX_ROUTE_SERIES:
        return []
    rank = {service: index for index, service in enumerate(focus)}
    wanted = [name for name in counts if service_of(scope, feed, name) in rank or len(counts) <= MAX_FOCUS]
    chosen: list[str] = []
    room = MAX_ROUTE_SERIES
    for name in sorted(wanted, key=lambda name: (rank.get(service_of(scope, feed, name), len(rank)), name)):
        if counts[name] <= room and len(chosen) < MAX_FOCUS // 2:
            chosen.append(name)
            room -= counts[name]
    if chosen and feed.by_pod:
        return [f"{feed.label}=~{quote(scope.pods(*map(scope.names.stem, chosen)))}"]
    return [one_of(feed.label, chosen)] if chosen else None
