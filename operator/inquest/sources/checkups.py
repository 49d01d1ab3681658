"""The cheap reads by which a confirmed incident is followed. Each is one request, with no discovery."""

import hashlib
import math
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from inquest.errors import SourceError
from inquest.evidence.names import Names
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.tables import Window
from inquest.sources import objects
from inquest.sources.live import Backends
from inquest.sources.promapi import Grid
from inquest.sources.scope import Scope
from inquest.sources.spantable import service_name
from inquest.sources.tracestores import Query

MAX_POINTS = 600  # A first look goes back to the onset, at a coarser step if that is long ago.
MAX_SERIES = 200  # One for each pod of a large service.
TRACES = 100  # Enough to see two failures in a hundred requests.
KINDS = {kind.name: kind for kind in (*objects.NAMESPACED, objects.SHARED[0])}

Floats = NDArray[np.float64]


class Checkups:
    def __init__(self, backends: Backends) -> None:
        self.backends = backends
        self._alias = lru_cache(1024)(self._find_alias)

    def metrics(self, queries: Sequence[str], window: Window, step: int) -> tuple[Grid, list[Floats]]:
        """For each query, a row of values for each of its series."""
        if not (prometheus := self.backends.prometheus):
            raise SourceError("prometheus.url is not set.")
        window = Window(window.start, window.end - self.backends.settings.prometheus.delay)
        grid = Grid.over(window, step * max(math.ceil(window.seconds / step / MAX_POINTS), 1))
        with prometheus.client.parsing():
            answers = prometheus.api.ranges(queries, grid, MAX_SERIES, "The service has too many")
        if warnings := [warning for answer in answers for warning in answer.warnings]:
            raise SourceError(warnings[0])
        blank = np.full(grid.size, np.nan)
        return grid, [np.array([series.values for series in answer.series] or [blank]) for answer in answers]

    def requests(self, namespace: str, service: str, window: Window) -> tuple[Floats, Floats]:
        """For a sample of the service's requests, whether each failed, and its seconds."""
        if not (store := self.backends.traces):
            raise SourceError("Neither jaeger.url nor tempo.url is set.")
        window = Window(window.start - store.settings.delay, window.end - store.settings.delay)
        with store.client.parsing():
            alias = self._alias(namespace, service)
            narrow = namespace if (alias, namespace) in store.namesakes.tagged else None
            spans = store.search(Query(alias, window, TRACES, narrow)).spans
        served = [
            (span.error, span.duration / 1e6)
            for span in spans
            if span.origin.service == alias and span.origin.namespace in (None, namespace)
            if (span.kind in ("server", "consumer") or not span.parent) and not (span.probe or span.stream)
        ]
        failed, seconds = np.array(served, float).reshape(-1, 2).T
        return failed, seconds

    def objects(self, namespace: str, watched: str) -> pa.Table:
        """`watched` is a kind, or `Node/NAME`."""
        if not (kubernetes := self.backends.kubernetes):
            raise SourceError(self.backends.no_kubernetes)
        kind, _, name = watched.partition("/")
        chosen = KINDS[kind]._replace(selector=(("fieldSelector", f"metadata.name={name}"),)) if name else KINDS[kind]
        listing = kubernetes.list(chosen, namespace, ObjectRedactor())
        if listing.gap:
            raise SourceError(listing.gap.message)
        return listing.objects

    def _find_alias(self, namespace: str, service: str) -> str:
        """What the trace store calls the service."""
        store, source = self.backends.traces, self.backends.source(namespace)
        assert store
        listed = store.services(Window(source.now() - 3600, source.now()))
        if service in listed:
            return service
        plain = Scope(Names(namespace, [], self.backends.settings.aliases))
        for scope in (plain, source.scopes[0]):
            if found := [alias for alias in listed if service_name(scope, alias) == service]:
                return found[0]
        raise SourceError(f"{store.client.name} has no spans of {service}.")


def digest(table: pa.Table, namespace: str, watched: str, workloads: Collection[str]) -> str:
    """It changes with an object's spec or conditions, and when a pod of the workloads comes, goes or gets ready."""
    kind, _, name = watched.partition("/")
    here = pc.equal(table["name"], name) if name else pc.equal(table["namespace"], namespace)
    table = table.filter(pc.and_(pc.equal(table["kind"], kind), here))
    marks = []
    for called, body in sorted(zip(table["name"].to_pylist(), table["body"].to_pylist(), strict=True)):
        if kind != "Pod" or called.startswith(tuple(workloads)):
            item = orjson.loads(body)
            status = item.get("status") or {}
            conditions = [(each.get("type"), each.get("status")) for each in status.get("conditions") or ()]
            started = [each.get("started") for each in status.get("containerStatuses") or ()]
            spec = None if kind == "Pod" else item.get("spec") or item["metadata"].get("resourceVersion")
            marks.append((called, spec, status.get("phase"), conditions, started))
    return hashlib.sha256(orjson.dumps(marks, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
