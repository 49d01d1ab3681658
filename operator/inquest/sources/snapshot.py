"""One snapshot of a run's namespaces, with the nodes, volumes and control plane that they depend on."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.names import WORKLOADS, Names
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.tables import TIME, Coverage, Evidence, Gap, Window
from inquest.sources import objects
from inquest.sources.cache import Cache
from inquest.sources.excerpts import state_of, statuses, with_log_excerpts
from inquest.sources.kubernetes import NOTHING, Kubernetes, Listing
from inquest.sources.objects import Kind, Object
from inquest.sources.scope import Container, Scope

SHARED_ROWS_A_SECOND = 200  # Runs share a list of nodes for a time that grows with it: 5 s for a thousand.


class Snapshot(NamedTuple):
    evidence: Evidence
    scopes: list[Scope]
    log_gaps: tuple[Gap, ...] = ()
    """Why log excerpts are missing from the objects."""


class Snapshots:
    def __init__(self, kubernetes: Kubernetes, aliases: Mapping[str, str]) -> None:
        self.kubernetes, self._aliases = kubernetes, aliases
        self._shared: Cache[Listing] = Cache(lambda listing: len(listing.objects) / SHARED_ROWS_A_SECOND)

    def take(self, namespaces: Sequence[str], redactor: ObjectRedactor, *, fresh: bool) -> Snapshot:
        taken, kubernetes = time.time(), self.kubernetes

        def shared(kind: Kind) -> Listing:
            load = partial(kubernetes.list, kind, "", ObjectRedactor())
            return load() if fresh else self._shared.get(kind, load)

        reads = [(k, partial(kubernetes.list, k, name, redactor)) for name in namespaces for k in objects.NAMESPACED]
        reads += [(objects.NAMESPACE, partial(kubernetes.namespace, name, redactor)) for name in namespaces]
        reads += [
            (kind, partial(shared, kind))
            for kind in objects.SHARED
            if kind.namespace not in namespaces or kind.name == "Lease"
        ]
        table, gaps = self._read(reads)
        if not len(table) and len({gap.message for gap in gaps}) == 1:
            gaps = [replace(gaps[0], kind=None)]
        needed = [objects.INGRESS_CLASS] if len(_select(table, "Ingress")) else []
        if len(_select(table, "PersistentVolumeClaim")):
            needed += [objects.VOLUME._replace(trim=partial(objects.volume, namespaces)), objects.STORAGE_CLASS]
        if needed:
            more, more_gaps = self._read([(kind, partial(kubernetes.list, kind, "", redactor)) for kind in needed])
            table, gaps = pa.concat_tables([table, more]), gaps + more_gaps

        scopes = [self._scope(table, name, linked=name != namespaces[0]) for name in namespaces]
        table, log_gaps = with_log_excerpts(kubernetes, table, scopes)
        table = table.set_column(0, "time", pa.repeat(pa.scalar(round(taken * 1e6), TIME), len(table)))
        coverage = (Coverage("objects", "Kubernetes", Window(taken - 1e-3, taken)),) if len(table) else ()
        return Snapshot(Evidence(objects=table, coverage=coverage, gaps=tuple(dict.fromkeys(gaps))), scopes, log_gaps)

    def _read(self, reads: Sequence[tuple[Kind, Callable[[], Listing]]]) -> tuple[pa.Table, list[Gap]]:
        listings = [
            Listing(NOTHING, Gap("objects", str(got), kind.gap or kind.name)) if isinstance(got, SourceError) else got
            for (kind, _), got in zip(reads, self.kubernetes.api.each(lambda read: read[1](), reads), strict=True)
        ]
        return pa.concat_tables([table for table, _ in listings]), [gap for _, gap in listings if gap]

    def _scope(self, table: pa.Table, namespace: str, *, linked: bool) -> Scope:
        table = table.filter(pc.equal(table["namespace"], namespace))
        containers: list[Container] = []

        def items() -> Iterator[Object]:
            for item in _parsed(_select(table, *WORKLOADS, "ReplicaSet", "Job", "Service", "Pod")):
                if item["kind"] == "Pod":
                    containers.extend(containers_of(item))
                yield item

        return Scope(Names(namespace, items(), self._aliases), linked, containers)


def _select(table: pa.Table, *kinds: str) -> pa.Table:
    return table.filter(pc.is_in(table["kind"], pa.array(kinds)))


def _parsed(table: pa.Table) -> Iterator[Object]:
    return (orjson.loads(body.as_py()) for body in table["body"])


def containers_of(pod: Object) -> Iterator[Container]:
    def when(state: Object, field: str) -> float:
        return datetime.fromisoformat(state[field]).timestamp() if state.get(field) else 0.0

    for status in statuses(pod):
        running, ended = state_of(status, "state", "running"), state_of(status, "state", "terminated")
        previous = state_of(status, "lastState", "terminated")
        finished_init = ended.get("exitCode") == 0 and status in (pod["status"].get("initContainerStatuses") or [])
        if (running or ended or previous) and not finished_init:
            # A waiting container's log is already that of its last run.
            restarted = when(previous, "finishedAt") if previous and (running or ended) else None
            healthy = bool(status.get("ready")) and not previous
            started = when(previous or running or ended, "startedAt")
            finished = None if running else when(ended or previous, "finishedAt") or None
            lost = status.get("restartCount", 0) > (restarted is not None)
            yield Container(pod["metadata"]["name"], status["name"], started, restarted, healthy, finished, lost)
