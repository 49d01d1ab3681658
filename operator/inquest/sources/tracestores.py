"""The stores that spans come from. Another one needs only the methods of `TraceStore`."""

import json
import math
import re
import shlex
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple, Protocol
from urllib.parse import urlencode

from inquest.errors import SourceError
from inquest.evidence.source import Citation
from inquest.evidence.tables import Window
from inquest.settings.sources import SourceSettings, TraceSettings
from inquest.sources import jaegerjson, otlp
from inquest.sources.access import without_credentials
from inquest.sources.cache import Cache
from inquest.sources.client import Params, Refusal
from inquest.sources.http import HttpClient
from inquest.sources.links import explore
from inquest.sources.sampling import whole_hours
from inquest.sources.scope import quote
from inquest.sources.semconv import Span

SERVICES_LIFETIME = 5.0  # Seconds. The list is cheap, and a service that is missing from it is not searched.
OPERATIONS_LIFETIME = 60.0
# The memory store of Jaeger 2.12 finds nothing for `error=true`. These are the usual marks of a failure.
FAILURE_TAGS = ({"http.response.status_code": "500"}, {"http.status_code": "500"}, {"exception.escaped": "False"})
TRACE_MARGIN = 3600  # Seconds around a window in which Tempo looks for the rest of a trace.


class Query(NamedTuple):
    """Asks for whole traces that have a span of the service which meets every condition."""

    service: str
    window: Window
    limit: int
    namespace: str | None = None
    """A store may ignore it."""
    operation: str | None = None
    failed: bool = False
    slower: float = 0.0
    """The least duration, in seconds."""


class Hits(NamedTuple):
    spans: list[Span]
    complete: bool
    """These are all the traces that match, each of them whole."""
    problem: str = ""
    """What the store says is missing from its answer."""


class Namesakes:
    """What searches have shown of a store in which several namespaces have services of one name."""

    def __init__(self) -> None:
        self.exist = False
        self.tagged: deque[tuple[str, str]] = deque(maxlen=2000)
        """Services, with their namespace, whose spans carry it. A search by namespace misses none of theirs."""


class TraceStore(Protocol):
    client: HttpClient
    namesakes: Namesakes

    @property
    def settings(self) -> TraceSettings: ...

    def services(self, window: Window) -> list[str]: ...

    def operations(self, service: str, window: Window) -> list[str]:
        """The names of the spans in which the service takes requests or messages."""

    def search(self, query: Query) -> Hits: ...

    def cite(self, service: str, window: Window) -> Citation: ...


class Jaeger:
    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self._all, self.client = settings.jaeger, settings, HttpClient.to("Jaeger", settings.jaeger)
        self._services: Cache[list[str]] = Cache(lambda _: SERVICES_LIFETIME)
        self._operations: Cache[list[str]] = Cache(lambda _: OPERATIONS_LIFETIME)
        self._internal = True  # Whether /api/traces can search. It cannot after 2.20.
        self._finds_errors = False  # Whether a search for `error=true` has ever found one.
        self._bracketed = False  # Up to 1.52, attributes are a map in brackets and JSON is refused.
        self.namesakes = Namesakes()

    def services(self, window: Window) -> list[str]:
        def load() -> list[str]:
            try:
                return [*map(str, json.loads(self.client.get("/api/v3/services")).get("services") or [])]
            except (Refusal, ValueError) as error:
                if isinstance(error, Refusal) and error.status not in (301, 302, 307, 308, 404):
                    raise
                raise SourceError(
                    f"There is no Jaeger API at {self.client.url}. Check jaeger.url: it must end in Jaeger's base path "
                    "if there is one, such as /jaeger in Istio's add-on or /jaeger/ui in the OpenTelemetry Demo."
                ) from error

        return self._services.get(None, load)

    def operations(self, service: str, window: Window) -> list[str]:
        def load() -> list[str]:
            listed = self.client.json("/api/v3/operations", {"service": service}).get("operations") or []
            # Some storage back ends do not keep the kind.
            return [str(each["name"]) for each in listed if each.get("spanKind", "") in ("server", "consumer", "")]

        return self._operations.get(service, load)

    def search(self, query: Query) -> Hits:
        # Jaeger 2.12's /api/v3 ignores attributes, so it would fill the sample with other namespaces' traces.
        problems: list[str] = []
        spans = self._search_tags(query, problems) if _attributes(query) and self._internal else self._search(query)
        return Hits(spans, len({span.trace for span in spans}) < query.limit and not problems, *problems[:1])

    def _search(self, query: Query) -> list[Span]:
        # Both spellings are sent: 2.19 renamed the parameters, and each version ignores those that it does not know.
        params = _params(query)
        params |= {re.sub("_(.)", lambda found: found[1].upper(), name): value for name, value in params.items()}
        params["query.searchDepth"] = params["query.search_depth"] = params.pop("query.numTraces")
        attributes, bracketed = _attributes(query), self._bracketed
        if bracketed:
            params |= {f"query.attributes[{name}]": value for name, value in attributes.items()}
        elif attributes:
            params["query.attributes"] = json.dumps(attributes)
        try:
            return otlp.parse(self.client.get("/api/v3/traces", params), self._all.cluster.label)
        except Refusal as refusal:
            if refusal.status == 404 and "no traces found" in refusal.reason.lower():
                return []
            if refusal.status == 400 and attributes and not bracketed:
                self._bracketed = True
                return self._search(query)
            raise

    def _search_tags(self, query: Query, problems: list[str]) -> list[Span]:
        start, end = (round(edge * 1e6) for edge in query.window)
        params = {"service": query.service, "start": start, "end": end, "limit": query.limit}
        params |= {"operation": query.operation} if query.operation else {}
        params |= {"minDuration": f"{query.slower:.6f}s"} if query.slower else {}

        def tagged(tag: dict[str, str]) -> list[Span]:
            tags = json.dumps(_attributes(query._replace(failed=False)) | tag)
            answer = self.client.json("/api/traces", params | {"tags": tags})
            problems.extend(f"Jaeger's answer is partial: {error}" for error in jaegerjson.errors(answer))
            return jaegerjson.parse(answer, self._all.cluster.label)

        try:
            spans = tagged({"error": "true"} if query.failed else {})
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            self._internal = False
            return self._search(query)
        if not query.failed:
            return spans
        self._finds_errors |= any(span.error and span.origin.service == query.service for span in spans)
        return spans if self._finds_errors else [span for tag in FAILURE_TAGS for span in tagged(tag)]

    def cite(self, service: str, window: Window) -> Citation:
        public = self.settings.public_url and without_credentials(self.settings.public_url)
        query = urlencode(_params(Query(service, window, 20)), safe=":")
        page = urlencode({"service": service, "start": int(window.start * 1e6), "end": int(window.end * 1e6)})
        link = explore(self._all, self.settings, {"queryType": "search", "service": service}, window)
        command = shlex.join(["curl", f"{public or self.client.url}/api/v3/traces?{query}"])
        return Citation(command, f"{public}/search?{page}&lookback=custom" if public else link)


def _params(query: Query) -> dict[str, str]:
    start, end = (datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z") for time in query.window)
    params = {
        "service_name": query.service,
        "operation_name": query.operation,
        "start_time_min": start,
        "start_time_max": end,
        "duration_min": query.slower and f"{query.slower:.6f}s",
        "num_traces": query.limit,
    }
    return {f"query.{name}": str(value) for name, value in params.items() if value}


def _attributes(query: Query) -> dict[str, str]:
    attributes = {"k8s.namespace.name": query.namespace, "error": "true" if query.failed else None}
    return {name: value for name, value in attributes.items() if value}


class Tempo:
    def __init__(self, settings: SourceSettings) -> None:
        self.settings, self._all, self.client = settings.tempo, settings, HttpClient.to("Tempo", settings.tempo)
        self._services: Cache[list[str]] = Cache(lambda _: 6 * SERVICES_LIFETIME)
        self._operations: Cache[list[str]] = Cache(lambda _: OPERATIONS_LIFETIME)
        self.namesakes = Namesakes()

    def services(self, window: Window) -> list[str]:
        hours = whole_hours(window)
        return self._services.get(tuple(hours.values()), lambda: self._values("resource.service.name", hours))

    def operations(self, service: str, window: Window) -> list[str]:
        params = whole_hours(window) | {"q": f"{{resource.service.name={quote(service)} && kind=server}}"}
        return self._operations.get(tuple(params.values()), lambda: self._values("name", params))

    def search(self, query: Query) -> Hits:
        start, end, limit = math.floor(query.window.start), math.ceil(query.window.end), query.limit
        params = {"q": _traceql(query), "start": start, "end": end, "limit": limit, "spss": 1}
        answer = self.client.json("/api/search", params)
        found, jobs = answer.get("traces") or [], answer.get("metrics") or {}
        # A search that has found enough stops early too.
        unfinished = len(found) < limit and jobs.get("completedJobs", 0) < jobs.get("totalJobs", 0)
        spans, complete = [], len(found) < limit and not unfinished
        # Without these times, Tempo looks for the id in every block that it has.
        around = {"start": start - TRACE_MARGIN, "end": end + TRACE_MARGIN}
        for summary in found[:limit]:
            try:
                trace = f"{int(summary['traceID'], 16):032x}"
                spans += otlp.parse(self.client.get(f"/api/traces/{trace}", around), self._all.cluster.label)
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
                complete = False
        return Hits(spans, complete, "Tempo did not finish a search, so traces may be missing." * unfinished)

    def cite(self, service: str, window: Window) -> Citation:
        query = _traceql(Query(service, window, 0))
        return Citation(query, explore(self._all, self.settings, {"queryType": "traceql", "query": query}, window))

    def _values(self, tag: str, params: Params) -> list[str]:
        answer = self.client.json(f"/api/v2/search/tag/{tag}/values", params)
        return [str(each["value"]) for each in answer.get("tagValues") or []]


def _traceql(query: Query) -> str:
    conditions = [
        f"resource.service.name={quote(query.service)}",
        query.namespace and f"resource.k8s.namespace.name={quote(query.namespace)}",
        query.operation and f"name={quote(query.operation)}",
        "status=error" if query.failed else None,
        f"duration>={math.ceil(query.slower * 1000)}ms" if query.slower else None,
    ]
    return f"{{{' && '.join(filter(None, conditions))}}}"
