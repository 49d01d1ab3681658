"""Logs from Loki, under the labels that Promtail, Alloy or OTLP gave them."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence.source import Citation
from inquest.evidence.tables import Coverage, Evidence, Gap, Window
from inquest.settings.sources import SourceSettings
from inquest.sources.cache import Cache
from inquest.sources.http import Client, TooLarge
from inquest.sources.lines import Stream, budget, logs
from inquest.sources.links import explore
from inquest.sources.sampling import slices
from inquest.sources.scope import MAX_FOCUS, Scope, locate, one_of, quote, wanted

NAMESPACE_LABELS = ("namespace", "k8s_namespace_name", "kubernetes_namespace_name", "kubernetes_namespace")
POD_LABELS = ("pod", "k8s_pod_name", "kubernetes_pod_name", "pod_name")
SERVICE_LABELS = ("k8s_deployment_name", "service_name", "app", "service", "container", "job")


class Layout(NamedTuple):
    """How one namespace's streams are labelled."""

    matchers: str
    label: str
    """A pod's label, or else a service's."""
    values: list[str]
    adopted: bool
    """The streams name no namespace, and are read on the administrator's word."""


class Page(NamedTuple):
    streams: list[Stream]
    complete: bool


class Loki:
    def __init__(self, settings: SourceSettings) -> None:
        self._all, self._settings, self.client = settings, settings.loki, Client.to("Loki", settings.loki)
        self._layouts: Cache[Layout] = Cache(lambda _: 20)

    def layout(self, namespace: str, window: Window) -> Layout:
        # Whole hours, so that a run's reads share the answer.
        hours = {"start": int(window.start // 3600 * 3600 - 3600), "end": int(window.end // 3600 * 3600 + 3600)}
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
        streams = (stream for page in got.values() for stream in page.streams)
        return logs(streams) + Evidence(coverage=tuple(coverage), gaps=tuple(gaps))

    def services(self, scope: Scope, layout: Layout) -> set[str]:
        names = {_service(scope, layout, value) for value in layout.values}
        return {name for name in names if not layout.adopted or scope.adopts(self._settings.namespace, name)}

    def cite(self, scopes: Sequence[Scope], subject: str, text: str, window: Window) -> Citation:
        scope, service = locate(scopes, subject)
        query = self._selector(scope, self.layout(scope.namespace, window), service)
        query += f" |= {quote(text)}" if text else ""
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
        tries = [f"{label}={quote(namespace)}{ours}" for label in NAMESPACE_LABELS if label in labels]
        names = [label for label in (*POD_LABELS, *SERVICE_LABELS) if label in labels]
        if adopted := bool(not tries and names and self._settings.namespace in (namespace, "*")):
            tries = [f'{names[0]}=~".+"{ours}']
        for matchers in tries:
            if not ours and cluster.label in labels and len(ask(f"label/{cluster.label}/values", matchers)) > 1:
                raise SourceError(f"Loki has {namespace} in several clusters. Set cluster.name to this one's.")
            for label in names:
                if values := ask(f"label/{label}/values", matchers):
                    return Layout(matchers, label, values, adopted)
        mend = "loki.tenant and cluster.name" if tries or not labels else "that streams name it, or set loki.namespace"
        raise SourceError(f"Loki has no logs for the namespace {namespace}. Check {mend}.")

    def _selector(self, scope: Scope, layout: Layout, service: str) -> str:
        if layout.label in POD_LABELS:
            return f"{{{layout.matchers},{layout.label}=~{quote(scope.pods(service))}}}"
        values = [value for value in layout.values if _service(scope, layout, value) == service]
        return f"{{{layout.matchers},{one_of(layout.label, values or [service])}}}"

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
                return Page(page(window, limit // 20).streams, False)
            streams = parse_streams(answer, scope, service)
            whole = sum(len(each["values"]) for each in answer["data"]["result"]) < limit
            return Page(streams, whole and not answer.get("warnings"))

        parts = slices(window)
        if (first := page(window, limit)).complete or len(parts) == 1:
            return first
        pages, left = [], limit
        for index, part in enumerate(parts):
            pages.append(page(part, left // (len(parts) - index)))
            left -= sum(len(stream.lines) for stream in pages[-1].streams)
        return Page([stream for each in pages for stream in each.streams], all(each.complete for each in pages))


def _service(scope: Scope, layout: Layout, value: str) -> str:
    if layout.label in POD_LABELS:
        return scope.names.pod(value)
    return scope.names.service(value) or value.removeprefix(f"{scope.namespace}/")


def parse_streams(answer: Any, scope: Scope, service: str) -> list[Stream]:
    streams = []
    for each in answer["data"]["result"]:
        labels, values = each["stream"], each["values"]
        pod = next((str(labels[label]) for label in POD_LABELS if label in labels), None)
        # The pattern for `cart` also fits the pods of a StatefulSet named `cart-25467`, say.
        if values and (
            pod not in scope.names.nodes or scope.names.pod(pod) == service or service not in scope.names.services
        ):
            times = pa.array([int(value[0]) for value in values], pa.int64())
            lines = [value[1] for value in values]
            streams.append(Stream(scope.namespace, scope.qualify(service), pod, times, lines, labels.get("trace_id")))
    return streams
