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
from inquest.evidence.redaction import ObjectRedactor, redact
from inquest.evidence.tables import TIME, Coverage, Evidence, Gap, Window
from inquest.sources import objects
from inquest.sources.cache import Cache
from inquest.sources.kubernetes import NOTHING, Kubernetes, Listing
from inquest.sources.objects import Kind, Object
from inquest.sources.scope import Container, Scope

LAST_LINES = 40  # Enough for a stack trace.
LAST_BYTES = 4096  # As much as Kubernetes itself keeps in a termination message.
MAX_CRASHES = 12  # Containers whose last lines are fetched, two to a service: replicas crash alike.
SHARED_ROWS_A_SECOND = 200  # Runs share a list of nodes for a time that grows with it: 5 s for a thousand.


class Snapshot(NamedTuple):
    evidence: Evidence
    scopes: list[Scope]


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
        if len(_select(table, "PersistentVolumeClaim")):
            storage = objects.VOLUME._replace(trim=partial(objects.volume, namespaces)), objects.STORAGE_CLASS
            more, more_gaps = self._read([(kind, partial(kubernetes.list, kind, "", redactor)) for kind in storage])
            table, gaps = pa.concat_tables([table, more]), gaps + more_gaps

        scopes = [self._scope(table, name, linked=name != namespaces[0]) for name in namespaces]
        table = self._with_last_lines(table, scopes)
        table = table.set_column(0, "time", pa.repeat(pa.scalar(round(taken * 1e6), TIME), len(table)))
        coverage = (Coverage("objects", "Kubernetes", Window(taken - 1e-3, taken)),) if len(table) else ()
        return Snapshot(Evidence(objects=table, coverage=coverage, gaps=tuple(dict.fromkeys(gaps))), scopes)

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

    def _with_last_lines(self, table: pa.Table, scopes: Sequence[Scope]) -> pa.Table:
        """Gives crashed containers their last lines as a termination message, as `FallbackToLogsOnError` would."""
        crashes: list[tuple[int, Object, Object, Object]] = []
        services: list[str] = []
        for scope in scopes:
            ailing = pa.array([container.pod for container in scope.containers if not container.healthy], pa.string())
            here = pc.and_(pc.equal(table["kind"], "Pod"), pc.equal(table["namespace"], scope.namespace))
            rows = pc.indices_nonzero(pc.and_(here, pc.is_in(table["name"], ailing)).combine_chunks())
            for row in rows.to_pylist():
                pod = orjson.loads(table["body"][row].as_py())
                service = scope.qualify(scope.names.pod(pod["metadata"]["name"]))
                for status in _statuses(pod):
                    end = _state(status, "state", "terminated") or _state(status, "lastState", "terminated")
                    room = len(crashes) < MAX_CRASHES and services.count(service) < 2
                    if room and end.get("exitCode") and not end.get("message"):
                        crashes.append((row, pod, status, end))
                        services.append(service)

        def fetch(crash: tuple[int, Object, Object, Object]) -> None:
            _, pod, status, end = crash
            previous = not _state(status, "state", "terminated")
            params = {"container": status["name"], "previous": previous, "tailLines": LAST_LINES, "limitBytes": 1 << 21}
            text = self.kubernetes.log(pod["metadata"]["namespace"], pod["metadata"]["name"], params)
            if text and not text.startswith(b"unable to retrieve container logs"):
                end["message"] = redact(text.decode(errors="replace"))[-LAST_BYTES:]

        self.kubernetes.kubelets.each(fetch, crashes)
        changed = {row: orjson.dumps(pod) for row, pod, _, end in crashes if end.get("message")}
        if not changed:
            return table
        mask = pa.array([row in changed for row in range(len(table))])
        bodies = pa.array([changed[row] for row in sorted(changed)], pa.string())
        return table.set_column(4, "body", pc.replace_with_mask(table["body"].combine_chunks(), mask, bodies))


def _select(table: pa.Table, *kinds: str) -> pa.Table:
    return table.filter(pc.is_in(table["kind"], pa.array(kinds)))


def _parsed(table: pa.Table) -> Iterator[Object]:
    return (orjson.loads(body.as_py()) for body in table["body"])


def _statuses(pod: Object) -> list[Object]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])]


def _state(status: Object, which: str, name: str) -> Object:
    return (status.get(which) or {}).get(name) or {}


def containers_of(pod: Object) -> Iterator[Container]:
    def when(state: Object, field: str) -> float:
        return datetime.fromisoformat(state[field]).timestamp() if state.get(field) else 0.0

    for status in _statuses(pod):
        running, ended = _state(status, "state", "running"), _state(status, "state", "terminated")
        previous = _state(status, "lastState", "terminated")
        finished_init = ended.get("exitCode") == 0 and status in (pod["status"].get("initContainerStatuses") or [])
        if (running or ended or previous) and not finished_init:
            # A waiting container's log is already that of its last run.
            restarted = when(previous, "finishedAt") if previous and (running or ended) else None
            healthy = bool(status.get("ready")) and not previous
            started = when(previous or running or ended, "startedAt")
            finished = None if running else when(ended or previous, "finishedAt") or None
            lost = status.get("restartCount", 0) > (restarted is not None)
            yield Container(pod["metadata"]["name"], status["name"], started, restarted, healthy, finished, lost)
