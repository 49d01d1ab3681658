"""Spans on their way into the table: each is placed in a namespace and a service, or else left out."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.redaction import redact_column
from inquest.evidence.tables import TIME, conform
from inquest.sources import peers
from inquest.sources.scope import Scope
from inquest.sources.semconv import Origin, Span
from inquest.sources.tracestores import TraceStore

MAX_NAME = 200
MAX_TEXT = 1000  # Characters of an operation, a message or a statement.
_TEXTS = ("operation", "route", "code", "exception", "message", "db_system", "statement", "destination", "version")

Ports = dict[tuple[str, str], set[str]]
"""For a caller and a port of its own machine, the services that have answered there during the run."""


class Place(NamedTuple):
    scope: Scope
    service: str
    pod: str | None


def service_name(scope: Scope, alias: str) -> str:
    """What Inquest calls a service of the store. Istio's proxies add the namespace to its name."""
    return scope.service(alias if scope.names.service(alias) else alias.removesuffix(f".{scope.namespace}"))[:MAX_NAME]


class Placer:
    def __init__(self, store: TraceStore, scopes: Sequence[Scope], cluster: str | None, ports: Ports) -> None:
        self._store, self._scopes, self._cluster, self._ports = store, scopes, cluster, ports
        self._by_namespace = {scope.namespace: scope for scope in scopes}
        self._places: dict[Origin, Place | None] = {}

    def unplaced(self) -> set[str]:
        """The store's names for the services whose spans were left out because they name no namespace."""
        return {origin.service for origin, place in self._places.items() if not place and not origin.namespace}

    def place(self, origin: Origin) -> Place | None:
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
                return Place(scope, service or service_name(scope, origin.service), pod)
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

    def table(self, spans: Sequence[Span], found_by: Mapping[str, str]) -> pa.Table:
        for origin in {span.origin for span in spans}:
            self.place(origin)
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
            "found_by": [found_by.get(span.trace) for span, _ in kept],
            "kind": [span.kind for span, _ in kept],
            "peer": [peer(span, place) for span, place in kept],
            "namespace": [place.scope.namespace for _, place in kept],
        }
        columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        columns["peer"] = redact_column(columns["peer"])
        for name in _TEXTS:
            whole = pa.array([getattr(span, name) for span, _ in kept], pa.string())
            # Redaction sees past the cut, so that a secret which straddles it is still known by its end.
            clean = redact_column(pc.utf8_slice_codeunits(whole, 0, 2 * MAX_TEXT))
            columns[name] = pc.utf8_slice_codeunits(clean, 0, MAX_TEXT)
        columns["time"] = pa.array([span.start for span, _ in kept], TIME)
        columns["duration"] = pc.divide(pa.array([float(span.duration) for span, _ in kept], pa.float64()), 1e6)
        columns["error"] = pa.array([span.error for span, _ in kept], pa.bool_())
        return conform("spans", pa.table(columns))
