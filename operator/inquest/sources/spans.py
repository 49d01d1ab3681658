"""Spans: a sample of whole traces for each service in focus, and searches for what a sample misses.

The sample is taken whatever a trace's outcome, so its shares are those of the traffic. A trace passes through many
services, so most have their sample once the first few were searched, and are not searched themselves. Where the sample
is not all that there is, searches add failed traces, slow ones and those of rare routes, marked in `found_by`.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from inquest.errors import SourceError
from inquest.evidence.source import Citation
from inquest.evidence.tables import Coverage, Evidence, Gap, Window
from inquest.sources.sampling import SLICES, slices
from inquest.sources.scope import MAX_FOCUS, Scope, locate, wanted
from inquest.sources.semconv import Span, names_probe
from inquest.sources.spantable import Placer, Ports, service_name
from inquest.sources.tracestores import Hits, Query, TraceStore
from inquest.thresholds import BLOCK

BUDGET_SERVICES = 8  # A read of fewer services than this spends their share of traces on those that it has.
SLICE_TRACES = 6  # A larger budget buys more slices of this many traces, which place an onset more closely,
FINE_SLICE = BLOCK  # down to the blocks of time that count as one observation.
WAVES = (2, 3)  # Services searched first, and next; the rest follow together.
MAX_TRACE_SPANS = 2000  # A longer trace is a batch job, whose first spans show its shape.
MAX_SPANS = 100_000  # In one read.
MAIN_SERVICES = 3  # The most wanted service and those where traces begin get the full sample and the further searches.
FAILED_TRACES, SLOW_TRACES = 12, 6  # For each service: enough to show what they have in common.
SLOW = 2.0  # Times the 95th percentile of the service's sample, so that a healthy tail does not fill the search.
ROUTE_TRACES = 10  # A route with fewer traces than this is searched by name,
ROUTE_SEARCHES = 12  # up to this many routes in one read.

Aliases = dict[str, list[tuple[str, str]]]
"""For each service, its names in the store, each with its namespace."""


class Search(NamedTuple):
    service: str
    query: Query


class Spans:
    """One read."""

    def __init__(self, store: TraceStore, scopes: Sequence[Scope], cluster: str | None, ports: Ports) -> None:
        self._store, self._scopes = store, scopes
        self._placer = Placer(store, scopes, cluster, ports)
        self._section = store.client.section
        self._traces: dict[str, list[Span]] = {}
        self._found_by: dict[str, str] = {}
        self._problems: list[str] = []
        self._failed: set[str] = set()

    def read(self, window: Window, focus: Collection[str] | None) -> Evidence:
        window = Window(window.start, min(window.end, time.time() - self._store.settings.delay))
        if not window.seconds:
            return Evidence()
        aliases = self._aliases(window, focus)
        services = list(aliases)
        budget = round(self._store.settings.traces * min(max(BUDGET_SERVICES / max(len(services), 1), 1), 4))
        parts = slices(window, max(min(budget // SLICE_TRACES, int(window.seconds // FINE_SLICE)), SLICES))
        # Services where traces begin see every request, so they get the budget, and the others what they still lack.
        first, rest = services[:1], services[1:]
        capped = self._spread(aliases, first, parts, budget)
        entries = [name for name in rest if name in self._entries()][:MAIN_SERVICES]
        capped |= self._spread(aliases, entries, parts, budget)
        others = [name for name in rest if name not in entries]
        capped |= self._spread(aliases, others, slices(window), min(budget, SLICES * SLICE_TRACES))
        sampled, failed = {name for name, full in capped.items() if full}, self._failed
        main = dict.fromkeys([*first, *(name for name in services if name in self._entries())])
        self._search_further(
            {name: aliases[name] for name in list(main)[:MAIN_SERVICES] if name in sampled - failed}, window
        )
        table = self._placer.table([span for trace in self._traces.values() for span in trace], self._found_by)

        # A name is confirmed by Kubernetes or by a span of this namespace: the store's list is everyone's.
        seen = set(table["service"].unique().to_pylist())
        known = {scope.qualify(name) for scope in self._scopes for name in scope.names.services}
        unplaced = self._placer.unplaced()
        blind = {name for name in services if name not in seen and unplaced & {alias for alias, _ in aliases[name]}}
        if blind & known:
            self._problems.append(
                f"The spans of {', '.join(sorted(blind & known)[:5])} name no namespace or known pod, and were left "
                f"out. Add the attribute k8s.namespace.name, or set {self._section}.namespace."
            )
        read = [name for name in services if name in seen | known and name not in blind | (failed - seen)]
        sampled |= failed
        coverage = [
            Coverage("spans", self._store.client.name, window, tuple(names), partial)
            for partial, names in (
                (False, [name for name in read if name not in sampled]),
                (True, sorted(seen - set(read) | sampled & set(read))),
            )
            if names
        ]
        gaps = [Gap("spans", problem) for problem in dict.fromkeys(self._problems)]
        return Evidence(spans=table, coverage=tuple(coverage), gaps=tuple(gaps)).during(window)

    def cite(self, subject: str, window: Window) -> Citation:
        aliases = self._aliases(window, [subject]).get(subject)
        return self._store.cite(aliases[0][0] if aliases else locate(self._scopes, subject)[1], window)

    def _aliases(self, window: Window, focus: Collection[str] | None) -> Aliases:
        """Those of the services to read that the store knows."""
        with self._store.client.parsing():
            listed = self._store.services(window)
        known: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for scope in self._scopes:
            for alias in listed:
                known[service_name(scope, alias)].append((alias, scope.namespace))
        names = [scope.qualify(name) for scope, name in wanted(self._scopes, focus)]
        home = self._scopes[0]
        if focus is None and (self._store.settings.namespace == home.namespace or not known.keys() & names):
            names += [service_name(home, alias) for alias in sorted(listed)]
        return {name: known[name] for name in [name for name in dict.fromkeys(names) if name in known][:MAX_FOCUS]}

    def _spread(
        self, aliases: Aliases, services: list[str], parts: list[Window], budget: int
    ) -> dict[str, list[Window]]:
        """Where traffic is young or comes in bursts, most slices are empty, and their share goes to the others."""
        capped = self._sample(aliases, dict.fromkeys(services, parts), budget)
        finer = {
            name: [piece for part in full for piece in slices(part, len(parts) // len(full))]
            for name, full in capped.items()
            if 0 < len(full) <= len(parts) / 2
        }
        return capped | self._sample(aliases, finer, budget)

    def _entries(self) -> set[str]:
        """The services in which the sample's traces begin."""
        roots = (span for spans in self._traces.values() for span in spans if not span.parent)
        return {place.service for span in roots if (place := self._placer.place(span.origin))}

    def _sample(self, aliases: Aliases, plan: dict[str, list[Window]], budget: int) -> dict[str, list[Window]]:
        """Searches each service's slices, and gives those that have more traces than were taken."""
        services, first, second = list(plan), WAVES[0], sum(WAVES)
        limits = {name: max(budget // len(parts), 2) for name, parts in plan.items()}
        capped: dict[str, list[Window]] = {name: [] for name in services}
        for wave in filter(None, (services[:first], services[first:second], services[second:])):
            starts, searches = self._starts(), []
            for name, part in [(each, part) for each in wave for part in plan[each]]:
                if sum(part.start < start <= part.end for start in starts[name]) >= limits[name]:
                    capped[name].append(part)
                else:
                    searches += [
                        Search(name, Query(alias, part, limits[name], space)) for alias, space in aliases[name]
                    ]
            results = self._store.client.each(lambda search: self._search(search.query), searches)
            for (name, query), hits in zip(searches, results, strict=True):
                if isinstance(hits, SourceError):
                    self._failed.add(name)
                    self._problems.append(str(hits))
                elif not (self._keep(hits.spans) and hits.complete) and query.window not in capped[name]:
                    capped[name].append(query.window)
        return capped

    def _search_further(self, aliases: Aliases, window: Window) -> None:
        client, requests = self._store.client, self._requests(window)
        whole = [(name, Query(alias, window, 0, space)) for name, each in aliases.items() for alias, space in each]
        listed = client.each(lambda each: self._store.operations(each[1].service, window), whole)
        routes: list[tuple[int, Query]] = []
        outliers: list[Query] = []
        for (name, query), operations in zip(whole, listed, strict=True):
            counts = Counter(span.operation for span in requests[name])
            # Without the store's list, the routes that the sample has met are still searched.
            names = dict.fromkeys([*counts, *([] if isinstance(operations, SourceError) else sorted(operations))])
            rare = [each for each in names if each and counts[each] < ROUTE_TRACES and not names_probe(each)]
            routes += enumerate(query._replace(limit=ROUTE_TRACES, operation=each) for each in rare)
            outliers.append(query._replace(limit=FAILED_TRACES, failed=True))
            if durations := [span.duration / 1e6 for span in requests[name]]:
                slower = max(SLOW * float(np.quantile(durations, 0.95)), 0.001)
                outliers.append(query._replace(limit=SLOW_TRACES, slower=slower))
        # Services take turns. Routes come first: a trace keeps its first mark, and theirs says nothing of its outcome.
        queries = [query for _, query in sorted(routes, key=lambda turn: turn[0])[:ROUTE_SEARCHES]]
        queries += sorted(outliers, key=lambda query: not query.failed)
        for query, hits in zip(queries, client.each(self._search, queries), strict=True):
            if isinstance(hits, SourceError):
                self._problems.append(str(hits))
                continue
            new = {span.trace for span in hits.spans if _matches(span, query)} - self._traces.keys()
            self._keep([span for span in hits.spans if span.trace in new])
            self._found_by |= dict.fromkeys(new, "route" if query.operation else "failed" if query.failed else "slow")

    def _search(self, query: Query) -> Hits:
        """Searches by namespace too where namesakes would fill the sample, unless that would miss the service."""
        namesakes, key = self._store.namesakes, (query.service, str(query.namespace))

        def ask(namespace: str | None) -> Hits:
            hits = self._store.search(query._replace(namespace=namespace))
            self._problems += filter(None, [hits.problem])
            origins = {span.origin for span in hits.spans if span.origin.service == query.service}
            found = {origin.namespace for origin in origins if origin.searchable}
            namesakes.exist |= bool(found - {query.namespace})
            if query.namespace in found and key not in namesakes.tagged:
                namesakes.tagged.append(key)
            return hits

        broad = None if namesakes.exist else ask(None)
        if broad and (broad.complete or not namesakes.exist):
            return broad
        narrow = ask(query.namespace)
        return narrow if key in namesakes.tagged else broad or ask(None)

    def _keep(self, spans: list[Span]) -> bool:
        """Keeps what belongs to requests, and says whether there was room for all of it."""
        probes = {span.trace for span in spans if span.probe}
        traces: defaultdict[str, dict[tuple[str, str | None], Span]] = defaultdict(dict)
        for span in spans:
            if span.trace not in probes and not span.stream:
                traces[span.trace][span.id, span.kind] = span
            else:
                self._placer.place(span.origin)  # It may still show that the service's spans name no namespace.
        room, whole = MAX_SPANS - sum(map(len, self._traces.values())), True
        for trace, distinct in traces.items():
            kept = list(distinct.values())
            if len(kept) > MAX_TRACE_SPANS:
                self._problems.append(f"Traces were cut to their first {MAX_TRACE_SPANS} spans.")
                kept, whole = sorted(kept, key=lambda span: span.start)[:MAX_TRACE_SPANS], False
            if (more := len(kept) - len(self._traces.get(trace, ()))) > room:
                self._problems.append(f"Only {MAX_SPANS} spans were read. Lower {self._section}.traces.")
                return False
            if more > 0:
                self._traces[trace], room = kept, room - more
        return whole

    def _starts(self) -> defaultdict[str, list[float]]:
        """For each service, when each trace of the sample reached it from another.

        Where traces begin, those that a callee's search found lack the requests that never call it, and do not count.
        """
        starts: defaultdict[str, list[float]] = defaultdict(list)
        for spans in self._traces.values():
            reached = {place.service: span.start for span in spans if (place := self._placer.place(span.origin))}
            roots = {place.service for span in spans if not span.parent and (place := self._placer.place(span.origin))}
            for service in reached.keys() - roots:
                starts[service].append(reached[service] / 1e6)
        return starts

    def _requests(self, window: Window) -> defaultdict[str, list[Span]]:
        """For each service, the spans in which it took a request or a message."""
        requests: defaultdict[str, list[Span]] = defaultdict(list)
        for spans in self._traces.values():
            for span in spans:
                entry = span.kind in ("server", "consumer") or not span.parent
                if entry and window.start < span.start / 1e6 <= window.end and (at := self._placer.place(span.origin)):
                    requests[at.service].append(span)
        return requests


def _matches(span: Span, query: Query) -> bool:
    """A store may ignore a condition, or take a 404 for a failure."""
    return (
        span.origin.service == query.service
        and span.origin.namespace in (None, query.namespace)
        and query.operation in (None, span.operation)
        and (span.error or not query.failed)
        and span.duration >= query.slower * 1e6 - 1
        and not span.stream
    )
