"""The live source: a cluster and the stores that hold its telemetry.

`Backends` lives as long as the process, and holds connections, discoveries and load caps. Each run gets a
`LiveSource`, which reads the back ends side by side and turns every failure into a gap.
"""

import re
import shlex
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from inquest.errors import InquestError, SettingsError, SourceError
from inquest.evidence.names import Names
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.source import Citation
from inquest.evidence.tables import TELEMETRY, Evidence, Gap, Table, Window
from inquest.settings.sources import SourceSettings
from inquest.sources import links
from inquest.sources.client import Client
from inquest.sources.kubernetes import Kubernetes
from inquest.sources.logstores import LogStore
from inquest.sources.loki import Loki
from inquest.sources.origins import Subject
from inquest.sources.podlogs import PodLogs
from inquest.sources.prometheus import Metrics, Prometheus
from inquest.sources.scope import Scope, locate
from inquest.sources.snapshot import Snapshot, Snapshots
from inquest.sources.spans import Spans
from inquest.sources.spantable import Ports
from inquest.sources.tracestores import Jaeger, Tempo, TraceStore

_NO_METRICS = Evidence(gaps=(Gap("metrics", "No metrics were read: prometheus.url is not set.", unset=True),))
_NO_LOGS = Evidence(gaps=(Gap("logs", "No logs were read: loki.url is not set.", unset=True),))
_NO_SPANS = Evidence(gaps=(Gap("spans", "No traces were read: neither jaeger.url nor tempo.url is set.", unset=True),))


class Backends:
    def __init__(self, settings: SourceSettings, *, context: str | None = None) -> None:
        self.settings = settings
        self.kubernetes: Kubernetes | None = None
        self.no_kubernetes = ""
        """Why there is no `kubernetes`."""
        try:
            self.kubernetes = Kubernetes(settings.kubernetes, context)
        except SettingsError as error:
            if context:
                raise
            self.no_kubernetes = str(error)
        self.default_namespace = self.kubernetes.default_namespace if self.kubernetes else "default"
        self.snapshots = Snapshots(self.kubernetes, settings.aliases) if self.kubernetes else None
        self.prometheus = Prometheus(settings) if settings.prometheus.url else None
        self.loki = Loki(settings) if settings.loki.url else None
        self.logs: list[LogStore] = [self.loki] if self.loki else []
        """Each stands in when those before it fail."""
        self.logs += [PodLogs(self.kubernetes)] if self.kubernetes else []
        self.traces: TraceStore | None = (
            Jaeger(settings) if settings.jaeger.url else Tempo(settings) if settings.tempo.url else None
        )

    def source(self, namespace: str, around: float | None = None) -> "LiveSource":
        """A source for one run. `around` is the time of the incident, at which the stores' conventions are sought."""
        return LiveSource(self, namespace, min(around or time.time(), time.time()))

    def close(self) -> None:
        for store in (self.prometheus, self.loki, self.traces):
            if store:
                store.client.close()
        if self.kubernetes:
            self.kubernetes.close()


class LiveSource:
    live = True

    def __init__(self, backends: Backends, namespace: str, around: float) -> None:
        self.namespace, self._backends, self._settings = namespace, backends, backends.settings
        linked = [*self._settings.links.get(namespace, []), *self._settings.links.get("*", [])]
        self._namespaces = list(dict.fromkeys([namespace, *linked]))
        for name in self._namespaces:
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise InquestError(f"{name[:80]!r} is not the name of a namespace.")
        self.metrics = Metrics(backends.prometheus, around) if backends.prometheus else None
        self._lock, self._redactor = threading.Lock(), ObjectRedactor()
        self._first: Snapshot | None = None
        self._ports: Ports = {}
        self._asked: dict[str, str] = dict(self._settings.prometheus.queries)

    def now(self) -> float:
        return time.time()

    @property
    def scopes(self) -> list[Scope]:
        """Names come from the first snapshot, so that a service keeps its name throughout the run."""
        return self._snapshot().scopes

    def state(self, not_before: float | None = None) -> Evidence:
        if not_before is None:
            return self._snapshot().evidence
        return self._take(fresh=True).evidence if time.time() >= not_before else Evidence()

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        scopes, backends = self.scopes, self._backends
        reads: list[Callable[[], Evidence]] = []
        if "metrics" in tables:
            read = partial(Metrics.read, scopes=scopes, window=window, focus=focus or ())
            reads += [partial(self._metrics, partial(read, scope=scope)) for scope in scopes]
        if "spans" in tables and (store := backends.traces):
            spans = Spans(store, scopes, self._settings.cluster.name, self._ports)
            reads.append(partial(_guard, "spans", store.client, partial(spans.read, window, focus)))
        elif "spans" in tables:
            reads.append(lambda: _NO_SPANS)
        if "logs" in tables:
            reads += [partial(self._logs, index, window, focus) for index in range(len(scopes))]
        with ThreadPoolExecutor(max(len(reads), 1), "inquest-read") as pool:
            return sum(pool.map(lambda read: read(), reads), Evidence())

    def history(self, window: Window) -> Evidence:
        reads = (partial(Metrics.history, scopes=self.scopes, scope=scope, window=window) for scope in self.scopes)
        return sum(map(self._metrics, reads), Evidence())

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        self._asked[name] = promql
        return self._metrics(lambda metrics: metrics.query(self.scopes, name, promql, window))

    def cite(
        self,
        table: Table,
        subject: str,
        detail: str,
        window: Window,
        *,
        peer: str | None = None,
        route: str | None = None,
    ) -> Citation:
        scopes, backends = self.scopes, self._backends
        try:
            if table == "metrics" and self.metrics:
                query = self.metrics.cite(scopes, Subject(subject, detail, peer, route), window)
                if not query and detail in self._asked:
                    query = self.metrics.confine(scopes, self._asked[detail], window)[1].query
                if query:
                    return Citation(query, links.graph(self._settings, query, window))
            if table in ("spans", "calls") and backends.traces:
                return Spans(backends.traces, scopes, self._settings.cluster.name, self._ports).cite(subject, window)
        except SourceError:
            pass  # The read has already listed it as a gap. What Kubernetes shows is the next best thing.
        for store in backends.logs if table == "logs" else ():
            with suppress(SourceError):
                return store.cite(scopes, subject, detail, window)
        scope, service = locate(scopes, subject)
        return Citation(shlex.join(["kubectl", "describe", "-n", scope.namespace, f"service/{service}"]))

    def _snapshot(self) -> Snapshot:
        with self._lock:
            # One that holds nothing is not kept: the API server may be back by the next read.
            if not (self._first and len(self._first.evidence.objects)):
                self._first = self._take(fresh=False)
            return self._first

    def _take(self, *, fresh: bool) -> Snapshot:
        problem = self._backends.no_kubernetes
        if snapshots := self._backends.snapshots:
            try:
                with snapshots.kubernetes.api.parsing():
                    return snapshots.take(self._namespaces, self._redactor, fresh=fresh)
            except SourceError as error:
                problem = str(error)
        names = [Names(name, [], self._settings.aliases) for name in self._namespaces]
        scopes = [Scope(each, each.namespace != self.namespace) for each in names]
        return Snapshot(Evidence(gaps=(Gap("objects", problem),)), scopes)

    def _metrics(self, read: Callable[[Metrics], Evidence]) -> Evidence:
        if not (self.metrics and self._backends.prometheus):
            return _NO_METRICS
        return _guard("metrics", self._backends.prometheus.client, partial(read, self.metrics))

    def _logs(self, index: int, window: Window, focus: Collection[str] | None) -> Evidence:
        evidence, scopes = Evidence(), self.scopes
        for store in self._backends.logs:
            evidence += _guard("logs", store.client, partial(store.read, scopes, scopes[index], window, focus))
            if evidence.coverage or not evidence.gaps:
                break
        if evidence.coverage and not (index or evidence.gaps):  # The store works, but the kubelets may not have.
            evidence += Evidence(gaps=self._snapshot().log_gaps)
        return evidence if self._backends.logs else _NO_LOGS


def _guard(table: Table, client: Client[Any], read: Callable[[], Evidence]) -> Evidence:
    try:
        with client.parsing():
            return read()
    except SourceError as error:
        return Evidence(gaps=(Gap(table, str(error)),))
