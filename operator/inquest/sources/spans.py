"""Spans: a sample of whole traces for each service in focus, scoped as it enters.

Nothing searches for errors or slow calls, so the shares in the sample are those of the traffic. A trace passes
through many services, so most have their sample once the first few were searched, and are not searched themselves.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.redaction import redact_evidence
from inquest.evidence.source import Citation
from inquest.evidence.tables import TIME, Coverage, Evidence, Gap, Window, conform
from inquest.sources import peers
from inquest.sources.otlp import Origin, Span
from inquest.sources.sampling import SLICES, slices
from inquest.sources.scope import MAX_FOCUS, Scope, locate, wanted
from inquest.sources.tracestores import Hits, TraceStore

BUDGET_SERVICES = 8  # A read of fewer services than this spends their share of traces on those that it has.
SLICE_TRACES = 6  # A larger budget buys more slices of this many traces, which place an onset more closely,
FINE_SLICE = 30.0  # down to slices of this many seconds.
WAVES = (2, 3)  # Services searched first, and next; the rest follow together.
MAX_TRACE_SPANS = 2000  # A longer trace is a batch job, whose first spans show its shape.
MAX_SPANS = 100_000  # In one read.
MAX_NAME = 200


Ports = dict[tuple[str, str], set[str]]
"""For a caller and a port of its own machine, the services that have answered there during the run."""


class Place(NamedTuple):
    scope: Scope
    service: str
    pod: str | None


class Search(NamedTuple):
    service: str
    alias: str
    """The service's name in the store."""
    namespace: str
    window: Window


class Spans:
    """One read."""

    def __init__(self, store: TraceStore, scopes: Sequence[Scope], cluster: str | None, ports: Ports) -> None:
        self._store, self._scopes, self._cluster = store, scopes, cluster
        self._by_namespace = {scope.namespace: scope for scope in scopes}
        self._ports = ports
        self._section = store.client.section
        self._traces: dict[str, list[Span]] = {}
        self._places: dict[Origin, Place | None] = {}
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
        capped = self._sample(aliases, dict.fromkeys(services, parts), budget)
        # Where traffic is young or comes in bursts, most slices are empty, and their share goes to the others.
        finer = {
            name: [piece for part in full for piece in slices(part, len(parts) // len(full))]
            for name, full in capped.items()
            if 0 < len(full) <= len(parts) / 2
        }
        capped |= self._sample(aliases, finer, budget)
        sampled, failed = {name for name, full in capped.items() if full}, self._failed
        table = self._table()

        # A name is confirmed by Kubernetes or by a span of this namespace: the store's list is everyone's.
        seen = set(table["service"].unique().to_pylist())
        known = {scope.qualify(name) for scope in self._scopes for name in scope.names.services}
        unplaced = {o.service for o, place in self._places.items() if not place and not o.namespace}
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
        return redact_evidence(Evidence(spans=table, coverage=tuple(coverage), gaps=tuple(gaps)).during(window))

    def cite(self, subject: str, window: Window) -> Citation:
        aliases = self._aliases(window, [subject]).get(subject)
        return self._store.cite(aliases[0][0] if aliases else locate(self._scopes, subject)[1], window)

    def _aliases(self, window: Window, focus: Collection[str] | None) -> dict[str, list[tuple[str, str]]]:
        """For each service to read that the store knows, its names there and its namespace."""
        with self._store.client.parsing():
            listed = self._store.services(window)
        known: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for scope in self._scopes:
            for alias in listed:
                known[scope.service(alias)].append((alias, scope.namespace))
        names = [scope.qualify(name) for scope, name in wanted(self._scopes, focus)]
        home = self._scopes[0]
        if focus is None and (self._store.settings.namespace == home.namespace or not known.keys() & names):
            names += [home.service(alias) for alias in sorted(listed)]
        return {name: known[name] for name in [name for name in dict.fromkeys(names) if name in known][:MAX_FOCUS]}

    def _sample(
        self, aliases: dict[str, list[tuple[str, str]]], plan: dict[str, list[Window]], budget: int
    ) -> dict[str, list[Window]]:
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
                    searches += [Search(name, *alias, part) for alias in aliases[name]]
            results = self._store.client.each(lambda search: self._search(search, limits[search.service]), searches)
            for search, hits in zip(searches, results, strict=True):
                if isinstance(hits, SourceError):
                    self._failed.add(search.service)
                    self._problems.append(str(hits))
                elif not (self._keep(hits.spans) and hits.complete) and search.window not in capped[search.service]:
                    capped[search.service].append(search.window)
        return capped

    def _search(self, search: Search, limit: int) -> Hits:
        """Searches by namespace too where namesakes would fill the sample, unless that would miss the service."""
        namesakes, key = self._store.namesakes, (search.alias, search.namespace)

        def ask(namespace: str | None) -> Hits:
            hits = self._store.search(search.alias, search.window, limit, namespace)
            found = {span.origin.namespace for span in hits.spans if span.origin.service == search.alias}
            namesakes.exist |= bool(found - {search.namespace, None})
            if search.namespace in found and key not in namesakes.tagged:
                namesakes.tagged.append(key)
            return hits

        broad = None if namesakes.exist else ask(None)
        if broad and (broad.complete or not namesakes.exist):
            return broad
        narrow = ask(search.namespace)
        return narrow if key in namesakes.tagged else broad or ask(None)

    def _keep(self, spans: list[Span]) -> bool:
        """Whether all were kept."""
        traces: defaultdict[str, dict[tuple[str, str | None], Span]] = defaultdict(dict)
        for span in spans:
            traces[span.trace][span.id, span.kind] = span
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
        """For each service, when each trace of the sample reached it."""
        starts: defaultdict[str, list[float]] = defaultdict(list)
        for spans in self._traces.values():
            reached = {place.service: span.start for span in spans if (place := self._place(span.origin))}
            for service, start in reached.items():
                starts[service].append(start / 1e6)
        return starts

    def _place(self, origin: Origin) -> Place | None:
        if origin not in self._places:
            self._places[origin] = self._locate(origin)
        return self._places[origin]

    def _locate(self, origin: Origin) -> Place | None:
        if self._cluster and origin.cluster not in (None, self._cluster):
            return None
        for scope in self._scopes:
            pod = origin.pod or (origin.host if origin.host in scope.names.nodes else None)
            if origin.namespace:
                inside = origin.namespace == scope.namespace
            else:
                inside = pod in scope.names.nodes or scope.adopts(self._store.settings.namespace, origin.service)
            if inside:
                # A pod decides only where the name is unknown, as `unknown_service:java` is.
                by_pod = pod and not scope.names.service(origin.service) and scope.names.pod(pod)
                service = scope.qualify(by_pod) if by_pod and by_pod in scope.names.services else None
                return Place(scope, service or scope.service(origin.service)[:MAX_NAME], pod)
        return None

    def _drop_other_clusters(self) -> None:
        """With no name for this cluster, it is the one whose pods Kubernetes knows."""
        places = {origin: place for origin, place in self._places.items() if place and origin.cluster}
        if self._cluster or len({origin.cluster for origin in places}) < 2:
            return
        ours = {origin.cluster for origin, place in places.items() if place.pod in place.scope.names.nodes}
        if len(ours) != 1:
            raise SourceError(f"{self._store.client.name} has this namespace in several clusters. Set cluster.name.")
        self._places |= {origin: None for origin in places if origin.cluster not in ours}

    def _table(self) -> pa.Table:
        spans = [span for trace in self._traces.values() for span in trace]
        for origin in {span.origin for span in spans}:
            self._place(origin)
        self._drop_other_clusters()
        served = {(s.trace, s.parent): s.origin for s in spans if s.kind in ("server", "consumer")}
        kept = [(span, place) for span in spans if (place := self._places[span.origin])]
        local_port = cache(peers.local_port)
        resolve = cache(lambda namespace, address: peers.resolve(self._scopes, self._by_namespace[namespace], address))

        def answered(span: Span) -> str | None:
            if span.kind != "client" or not (callee := served.get((span.trace, span.id))):
                return None
            if there := self._places[callee]:
                return there.service
            foreign = callee.namespace and callee.namespace not in self._by_namespace
            return f"{callee.service[:MAX_NAME]}.{callee.namespace}" if foreign else None

        for span, place in kept:
            if span.peer and (port := local_port(span.peer)) and (name := answered(span)):
                self._ports.setdefault((place.service, port), set()).add(name)

        def peer(span: Span, place: Place) -> str | None:
            if (name := answered(span)) or not span.peer:
                return name
            listeners = self._ports.get((place.service, local_port(span.peer) or ""), ())
            return min(listeners) if len(listeners) == 1 else resolve(place.scope.namespace, span.peer)

        texts = {
            "trace_id": [span.trace for span, _ in kept],
            "span_id": [span.id for span, _ in kept],
            "parent_id": [span.parent for span, _ in kept],
            "service": [place.service for _, place in kept],
            "pod": [place.pod for _, place in kept],
            "operation": [span.operation[: 4 * MAX_NAME] for span, _ in kept],
            "kind": [span.kind for span, _ in kept],
            "peer": [peer(span, place) for span, place in kept],
            "namespace": [place.scope.namespace for _, place in kept],
        }
        columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        columns["time"] = pa.array([span.start for span, _ in kept], TIME)
        columns["duration"] = pc.divide(pa.array([float(span.duration) for span, _ in kept], pa.float64()), 1e6)
        columns["error"] = pa.array([span.error for span, _ in kept], pa.bool_())
        return conform("spans", pa.table(columns))
