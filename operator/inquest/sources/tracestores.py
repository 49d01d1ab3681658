"""The stores that spans come from. Another one needs only `services`, `search` and `cite`."""

import math
import shlex
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple, Protocol
from urllib.parse import urlencode

from inquest.evidence.source import Citation
from inquest.evidence.tables import Window
from inquest.settings.sources import SourceSettings, TraceSettings
from inquest.sources import otlp
from inquest.sources.cache import Cache
from inquest.sources.http import Client, Refusal, without_credentials
from inquest.sources.links import explore
from inquest.sources.otlp import Span
from inquest.sources.scope import quote

SERVICES_LIFETIME = 5.0  # Seconds. The list is cheap, and a service that is missing from it is not searched.


class Hits(NamedTuple):
    spans: list[Span]
    complete: bool
    """These are all the traces that match, each of them whole."""


class Namesakes:
    """What searches have shown of a store in which several namespaces have services of one name."""

    def __init__(self) -> None:
        self.exist = False
        self.tagged: deque[tuple[str, str]] = deque(maxlen=2000)
        """Services, with their namespace, whose spans carry it. A search by namespace misses none of theirs."""


class TraceStore(Protocol):
    client: Client
    namesakes: Namesakes

    @property
    def settings(self) -> TraceSettings: ...

    def services(self, window: Window) -> list[str]: ...

    def search(self, service: str, window: Window, limit: int, namespace: str | None) -> Hits:
        """Whole traces with a span of the service, whatever their outcome. A store may ignore `namespace`."""

    def cite(self, service: str, window: Window) -> Citation: ...


class Jaeger:
    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self._all, self.client = settings.jaeger, settings, Client.to("Jaeger", settings.jaeger)
        self._services: Cache[list[str]] = Cache(lambda _: SERVICES_LIFETIME)
        self._bracketed = False  # Up to 1.52, attributes are a map in brackets and JSON is refused.
        self.namesakes = Namesakes()

    def services(self, window: Window) -> list[str]:
        return self._services.get(None, lambda: [*map(str, self.client.json("/api/v3/services").get("services") or [])])

    def search(self, service: str, window: Window, limit: int, namespace: str | None) -> Hits:
        # Both spellings are sent: 2.19 renamed the parameters, and each version ignores those that it does not know.
        params = _query(service, window, limit)
        params |= {
            "query.serviceName": service,
            "query.startTimeMin": params["query.start_time_min"],
            "query.startTimeMax": params["query.start_time_max"],
            "query.searchDepth": str(limit),
            "query.search_depth": str(limit),
        }
        bracketed = self._bracketed
        if namespace and bracketed:
            params["query.attributes[k8s.namespace.name]"] = namespace
        elif namespace:
            params["query.attributes"] = f'{{"k8s.namespace.name":{quote(namespace)}}}'
        try:
            spans = otlp.parse(self.client.get("/api/v3/traces", params), self._all.cluster.label)
        except Refusal as refusal:
            if refusal.status == 404 and "no traces found" in refusal.reason.lower():
                return Hits([], True)
            if refusal.status == 400 and namespace and not bracketed:
                self._bracketed = True
                return self.search(service, window, limit, namespace)
            raise
        return Hits(spans, len({span.trace for span in spans}) < limit)

    def cite(self, service: str, window: Window) -> Citation:
        public = self.settings.public_url and without_credentials(self.settings.public_url)
        query = urlencode(_query(service, window, 20), safe=":")
        page = urlencode({"service": service, "start": int(window.start * 1e6), "end": int(window.end * 1e6)})
        link = explore(self._all, self.settings, {"queryType": "search", "service": service}, window)
        command = shlex.join(["curl", f"{public or self.client.url}/api/v3/traces?{query}"])
        return Citation(command, f"{public}/search?{page}&lookback=custom" if public else link)


def _query(service: str, window: Window, limit: int) -> dict[str, str]:
    start, end = (datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z") for time in window)
    query = {"service_name": service, "start_time_min": start, "start_time_max": end, "num_traces": str(limit)}
    return {f"query.{name}": value for name, value in query.items()}


class Tempo:
    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self._all, self.client = settings.tempo, settings, Client.to("Tempo", settings.tempo)
        self._services: Cache[list[str]] = Cache(lambda _: 6 * SERVICES_LIFETIME)
        self.namesakes = Namesakes()

    def services(self, window: Window) -> list[str]:
        # Whole hours, so that a run's reads share the answer.
        hours = {"start": int(window.start // 3600 * 3600), "end": int(window.end // 3600 * 3600 + 3600)}

        def load() -> list[str]:
            answer = self.client.json("/api/v2/search/tag/resource.service.name/values", hours)
            return [str(each["value"]) for each in answer.get("tagValues") or []]

        return self._services.get(tuple(hours.values()), load)

    def search(self, service: str, window: Window, limit: int, namespace: str | None) -> Hits:
        params = {"start": math.floor(window.start), "end": math.ceil(window.end), "limit": limit, "spss": 1}
        answer = self.client.json("/api/search", {"q": _traceql(service, namespace), **params})
        found, jobs = answer.get("traces") or [], answer.get("metrics") or {}
        spans, complete = [], len(found) < limit and jobs.get("completedJobs", 0) >= jobs.get("totalJobs", 0)
        for summary in found[:limit]:
            try:
                trace = f"{int(summary['traceID'], 16):032x}"
                spans += otlp.parse(self.client.get(f"/api/traces/{trace}"), self._all.cluster.label)
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
                complete = False
        return Hits(spans, complete)

    def cite(self, service: str, window: Window) -> Citation:
        query = _traceql(service, None)
        return Citation(query, explore(self._all, self.settings, {"queryType": "traceql", "query": query}, window))


def _traceql(service: str, namespace: str | None) -> str:
    inside = f" && resource.k8s.namespace.name={quote(namespace)}" if namespace else ""
    return f"{{resource.service.name={quote(service)}{inside}}}"
