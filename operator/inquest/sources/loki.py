"""Logs from Loki, under the labels that Promtail, Alloy or OTLP gave them."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence import levels, stacktraces
from inquest.evidence.redaction import redact
from inquest.evidence.source import Citation
from inquest.evidence.tables import Coverage, Evidence, Gap, Window
from inquest.settings.sources import NAMESPACE_LABELS, SourceSettings
from inquest.sources.cache import Cache
from inquest.sources.client import TooLarge, succeeded
from inquest.sources.http import HttpClient
from inquest.sources.links import explore
from inquest.sources.logstores import Stream, budget, literals, logs
from inquest.sources.sampling import slices, whole_hours
from inquest.sources.scope import MAX_FOCUS, Scope, escape, locate, one_of, quote, wanted

POD_LABELS = ("pod", "k8s_pod_name", "kubernetes_pod_name", "pod_name")
CONTAINER_LABELS = ("container", "k8s_container_name", "kubernetes_container_name", "container_name")
WORKLOAD_LABELS = tuple(f"k8s_{kind}_name" for kind in ("deployment", "statefulset", "daemonset", "cronjob"))
SERVICE_LABELS = (*WORKLOAD_LABELS, "service_name", "app", "service", "container", "job")
# An OTLP record's line is its body alone. This gives a pasted query the text that `parse_streams` makes of it.
_WITH_EXCEPTION = "{{__line__}} {{.exception_type}}: {{.exception_message}} {{.exception_stacktrace}}"


class Index(NamedTuple):
    """One label by which a namespace's streams can be told apart."""

    matchers: str
    label: str
    """A pod's label, or else a service's."""
    values: list[str]


class Layout(NamedTuple):
    """How one namespace's streams are labelled. Not all have the same labels: a StatefulSet's have no Deployment."""

    indexes: list[Index]
    """The most exact first."""
    adopted: bool
    """The streams name no namespace, and are read on the administrator's word."""


class Page(NamedTuple):
    streams: list[Stream]
    complete: bool
    warnings: Sequence[str] = ()


class Loki:
    def __init__(self, settings: SourceSettings) -> None:
        self._all, self._settings, self.client = settings, settings.loki, HttpClient.to("Loki", settings.loki)
        self._layouts: Cache[Layout] = Cache(lambda _: 20)

    def layout(self, namespace: str, window: Window) -> Layout:
        hours = whole_hours(Window(window.start - 3600, window.end))
        with self.client.parsing():
            return self._layouts.get((namespace, *hours.values()), lambda: self._discover(namespace, hours))

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window, focus: Collection[str] | None) -> Evidence:
        window = Window(window.start, min(window.end, time.time() - self._settings.delay))
        if not window.seconds:
            return Evidence()
        layout = self.layout(scope.namespace, window)
        shipped = self.services(scope, layout)
        asked = wanted(scopes, focus)
        services = [name for there, name in asked if there is scope]
        if focus is None and not services:
            services = sorted(shipped)[:MAX_FOCUS]
        # A new pod may be missing from the layout, so each service that has one is asked for.
        running = {scope.names.pod(pod) for pod in scope.names.nodes}
        selectors = {name: self._selector(scope, layout, name) for name in services if name in {*shipped, *running}}
        limit = budget(max(len(asked), len(services)))

        def read(service: str) -> Page:
            return self._sample(scope, service, selectors[service], window, limit)

        pages = dict(zip(selectors, self.client.each(read, selectors), strict=True))
        got = {name: page for name, page in pages.items() if not isinstance(page, SourceError)}
        covered = {name: page for name, page in got.items() if page.streams or name in shipped}
        coverage = [
            Coverage("logs", "Loki", window, names, sampled)
            for sampled in (False, True)
            if (names := tuple(scope.qualify(name) for name, page in covered.items() if page.complete != sampled))
        ]
        gaps = [Gap("logs", str(page)) for page in pages.values() if isinstance(page, SourceError)]
        gaps += [Gap("logs", warning) for page in got.values() for warning in page.warnings]
        streams = (stream for page in got.values() for stream in page.streams)
        return logs(streams) + Evidence(coverage=tuple(coverage), gaps=tuple(gaps))

    def services(self, scope: Scope, layout: Layout) -> set[str]:
        """Lesser labels name the same streams again, so they count only for services that Kubernetes knows."""
        names = {
            name
            for index in layout.indexes
            for name in _values(scope, index)
            if index is layout.indexes[0] or index.label in WORKLOAD_LABELS or name in scope.names.services
        }
        return {name for name in names if not layout.adopted or scope.adopts(self._settings.namespace, name)}

    def cite(self, scopes: Sequence[Scope], subject: str, template: str, window: Window) -> Citation:
        scope, service = locate(scopes, subject)
        query = self._selector(scope, self.layout(scope.namespace, window), service)
        if texts := literals(template):
            query += f" | line_format {quote(_WITH_EXCEPTION)}" if query.startswith("{k8s_namespace_name=") else ""
            query += f" |~ {quote('.*'.join(map(escape, texts)))}" if texts[1:] else f" |= {quote(texts[0])}"
        return Citation(query, explore(self._all, self._settings, {"expr": query}, window))

    def _discover(self, namespace: str, hours: dict[str, int]) -> Layout:
        def ask(path: str, selector: str | None = None) -> list[str]:
            answer = self.client.json(
                f"/loki/api/v1/{path}", hours | ({"query": f"{{{selector}}}"} if selector else {})
            )
            if answer["status"] != "success":
                raise ValueError("not a success")
            return [*map(str, answer.get("data") or [])]

        labels, cluster = ask("labels"), self._all.cluster
        ours = f",{cluster.label}={quote(cluster.name)}" if cluster.name and cluster.label in labels else ""
        known = dict.fromkeys(["namespace", *NAMESPACE_LABELS])  # A log agent's `namespace` is never a collector's.
        tries = [f"{label}={quote(namespace)}{ours}" for label in known if label in labels]
        names = [label for label in (*POD_LABELS, *SERVICE_LABELS) if label in labels]
        if adopted := bool(not tries and names and self._settings.namespace in (namespace, "*")):
            tries = [f'{names[0]}=~".+"{ours}']
        for matchers in tries:
            if not ours and cluster.label in labels and len(ask(f"label/{cluster.label}/values", matchers)) > 1:
                raise SourceError(f"Loki has {namespace} in several clusters. Set cluster.name to this one's.")
        pairs = [(matchers, label) for label in names for matchers in tries]
        answers = succeeded(self.client.each(lambda pair: ask(f"label/{pair[1]}/values", pair[0]), pairs))
        if indexes := [Index(*pair, values) for pair, values in zip(pairs, answers, strict=True) if values]:
            return Layout(indexes, adopted)
        advice = (
            "loki.tenant and cluster.name" if tries or not labels else "that streams name it, or set loki.namespace"
        )
        raise SourceError(f"Loki has no logs for the namespace {namespace}. Check {advice}.")

    def _selector(self, scope: Scope, layout: Layout, service: str) -> str:
        index = next((each for each in layout.indexes if service in _values(scope, each)), layout.indexes[0])
        if index.label in POD_LABELS:
            return f"{{{index.matchers},{index.label}=~{quote(scope.pods(service))}}}"
        return f"{{{index.matchers},{one_of(index.label, _values(scope, index).get(service) or [service])}}}"

    def _sample(self, scope: Scope, service: str, selector: str, window: Window, limit: int) -> Page:
        def page(window: Window, limit: int) -> Page:
            # Loki includes the start and excludes the end; a window does the opposite.
            start, end = (round(edge * 1e6) * 1000 + 1000 for edge in window)
            params = {"query": selector, "start": start, "end": end, "limit": limit, "direction": "backward"}
            try:
                answer = self.client.json("/loki/api/v1/query_range", params)
            except TooLarge:
                if limit < 20:
                    raise
                return page(window, limit // 20)._replace(complete=False)
            streams = parse_streams(answer, scope, service)
            whole = sum(len(each["values"]) for each in answer["data"]["result"]) < limit
            notes = [redact(str(note))[:300] for note in answer.get("warnings") or []]
            warnings = [f"Loki warned that its answer may be partial: {note}" for note in notes]
            return Page(streams, whole and not warnings, warnings)

        parts = slices(window)
        if (first := page(window, limit)).complete or len(parts) == 1:
            return first
        pages, left = [], limit
        for index, part in enumerate(parts):
            pages.append(page(part, left // (len(parts) - index)))
            left -= sum(len(stream.lines) for stream in pages[-1].streams)
        streams = [stream for each in pages for stream in each.streams]
        return Page(streams, all(each.complete for each in pages), [note for each in pages for note in each.warnings])


def _values(scope: Scope, index: Index) -> dict[str, list[str]]:
    """For each service, the label's values that mean it."""
    values: dict[str, list[str]] = {}
    for value in index.values:
        name = scope.names.pod(value) if index.label in POD_LABELS else scope.names.service(value)
        values.setdefault(name or value.removeprefix(f"{scope.namespace}/"), []).append(value)
    return values


def parse_streams(answer: Any, scope: Scope, service: str) -> list[Stream]:
    """Loki gives structured metadata as further labels, so lines that differ in it come as streams of their own."""
    streams = []
    for each in answer["data"]["result"]:
        labels, values = {name: str(value) for name, value in each["stream"].items()}, each["values"][::-1]
        pod, container = (next(filter(None, map(labels.get, names)), None) for names in (POD_LABELS, CONTAINER_LABELS))
        # The pattern for `cart` also fits the pods of a StatefulSet named `cart-25467`, say.
        foreign = pod in scope.names.nodes and scope.names.pod(pod) != service and service in scope.names.services
        if foreign or not values:
            continue
        trace, kind = labels.get("exception_stacktrace", ""), labels.get("exception_type")
        exception = stacktraces.root_cause(trace) or (
            kind and stacktraces.exception(kind, labels.get("exception_message"))
        )
        more = f"\n{trace or exception}" if trace or exception else ""
        streams.append(
            Stream(
                scope.namespace,
                scope.qualify(service),
                pod,
                pa.array([int(value[0]) for value in values], pa.int64()),
                [value[1] + more for value in values],
                container,
                labels.get("trace_id"),
                _level(labels),
                exception,
            )
        )
    return streams


def _level(labels: dict[str, str]) -> str | None:
    named = (levels.named(labels.get(name)) for name in ("severity_text", "level", "detected_level"))
    return levels.numbered(labels.get("severity_number")) or next(filter(None, named), None)
