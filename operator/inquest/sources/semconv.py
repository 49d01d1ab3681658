"""What a span's attributes mean, under OpenTelemetry's old and new semantic conventions, OpenTracing's and Envoy's."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from inquest.evidence import routes
from inquest.sources.statements import without_values

Attributes = Mapping[str, str]

MAX_TEXT = 2000  # Characters of a message or a name. Redaction sees this much; the table keeps less.
STREAM_MICROSECONDS = 60e6  # Proxies end an ordinary request by then. A stream that fails sooner is a failed request.

# What a client span called, most telling first: its address, the name that it was given, or the kind of system.
_PEERS = (
    "server.address",
    "net.peer.name",
    "service.peer.name",
    "peer.service",
    "peer.hostname",
    "url.full",
    "http.url",
    "http.host",
    "peer.address",
    "network.peer.address",
    "net.peer.ip",
    "db.system.name",
    "db.system",
    "messaging.system",
)
_GRPC_CODES = (
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
    "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
)  # fmt: skip
_GRPC_NAMES = {str(key): name for number, name in enumerate(_GRPC_CODES) for key in (number, name)}
# The codes that blame the server. The others are gRPC's 4xx.
_GRPC_FAILURES = ("UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS")
_TYPED = re.compile(r"((?:[\w$]+(?:\.|::))*[A-Z][\w$]*[a-z][\w$]*): (.*)", re.DOTALL)
STREAM = re.compile(r"(?i)stream|watch|subscribe|listen|socket|\b(?:events|sse|ws)\b")
_PROBE_PATH, _PROBE_AGENT = re.compile(routes.PROBE_PATH), re.compile(routes.PROBE_AGENT)

_path, _statement = lru_cache(4096)(routes.path), lru_cache(1024)(without_values)


class Origin(NamedTuple):
    """What a span says about where it ran."""

    service: str
    namespace: str | None
    pod: str | None
    host: str | None
    cluster: str | None
    searchable: bool
    """The namespace is in `k8s.namespace.name`, by which a store can be searched."""


class Raw(NamedTuple):
    """A span as any store gives it."""

    trace: str
    id: str
    parent: str | None
    start: int
    """In microseconds, as is `duration`."""
    duration: int
    name: str
    kind: str | None
    failed: bool | None
    """The status, or None if it is unset."""
    status_message: str | None
    attributes: Attributes
    events: Sequence[Attributes]
    """Each has its name under `event`."""


class Span(NamedTuple):
    trace: str
    id: str
    parent: str | None
    start: int
    duration: int
    operation: str
    kind: str | None
    peer: str | None
    error: bool
    origin: Origin
    route: str | None
    code: str | None
    exception: str | None
    message: str | None
    db_system: str | None
    statement: str | None
    destination: str | None
    version: str | None
    probe: bool
    """It begins the trace of a health check or a metrics scrape."""
    stream: bool


def origin(attributes: Attributes, cluster: str) -> Origin:
    service, own = attributes.get("service.name") or "unknown_service", attributes.get("k8s.namespace.name")
    # An Istio proxy's id is sidecar~ADDRESS~POD.NAMESPACE~DOMAIN.
    proxy = attributes.get("node_id", "").split("~")
    return Origin(
        service,
        own or attributes.get("istio.namespace"),
        attributes.get("k8s.pod.name") or (proxy[2].rpartition(".")[0] if len(proxy) == 4 else None),
        _first(attributes, "host.name", "hostname", "k8s.pod.ip"),
        _first(attributes, "k8s.cluster.name", cluster),
        bool(own),
    )


def span(raw: Raw, resource: Attributes, where: Origin, cluster: str) -> Span:
    own = raw.attributes
    # Spans that came by Zipkin, which has no resource, and those of Istio's proxies say themselves where they ran.
    if not where.namespace and ("k8s.namespace.name" in own or "k8s.pod.name" in own or "istio.namespace" in own):
        where = origin({**own, **resource}, cluster)
    code, route = _code(own), _route(raw)
    error = _failed(raw, code)
    exception, message = _exception(raw, error)
    system, statement = _first(own, "db.system.name", "db.system"), _first(own, "db.query.text", "db.statement")
    return Span(
        raw.trace,
        raw.id,
        raw.parent,
        raw.start,
        raw.duration,
        raw.name,
        raw.kind,
        _first(own, *_PEERS) if raw.kind in ("client", "producer") else None,
        error,
        where,
        route,
        code,
        exception,
        message,
        system,
        statement and _statement(statement[: 2 * MAX_TEXT], system or own.get("db.type")),
        _first(own, "messaging.destination.template", "messaging.destination.name", "messaging.destination"),
        resource.get("service.version") or _first(own, "service.version", "istio.canonical_revision"),
        not raw.parent and _is_probe(raw, route),
        code == "101" or (raw.duration >= STREAM_MICROSECONDS and _is_stream(raw, route)),
    )


def names_probe(name: str) -> bool:
    """Whether a route or an operation, such as `GET /healthz`, is that of a probe."""
    return bool(_PROBE_PATH.search(name.rpartition(" ")[2]))


def _first(attributes: Attributes, *names: str) -> str | None:
    for name in names:
        if value := attributes.get(name):
            return value
    return None


def _code(own: Attributes) -> str | None:
    # A failed gRPC call has the HTTP status 200, so its own code comes first.
    if grpc := _first(own, "rpc.response.status_code", "rpc.grpc.status_code", "grpc.status_code"):
        return _GRPC_NAMES.get(grpc.upper(), grpc)
    http = _first(own, "http.response.status_code", "http.status_code")
    return None if http == "0" else http  # Envoy writes 0 where there was no answer.


def _route(raw: Raw) -> str | None:
    own = raw.attributes
    if rpc := own.get("rpc.method"):
        return f"{own['rpc.service']}/{rpc}" if own.get("rpc.service") else rpc
    if not (method := _first(own, "http.request.method", "http.method")):
        return None
    if template := _first(own, "http.route", "url.template"):
        return f"{method} {template}"
    url = _first(own, "url.path", "http.target", "url.full", "http.url")
    return url and f"{method} {_path(url[:MAX_TEXT])}"


def _failed(raw: Raw, code: str | None) -> bool:
    if code in _GRPC_NAMES and code != "OK":
        return code in _GRPC_FAILURES
    if code and code.startswith("4"):
        return False
    if raw.failed or raw.attributes.get("error") == "true":
        return True
    if raw.failed is False:
        return False
    # Older instrumentation sets no status. It gives the HTTP code, or notes the error of a request that got none.
    if code:
        return code.startswith("5")
    unanswered = raw.kind == "client" and ("http.url" in raw.attributes or "url.full" in raw.attributes)
    return unanswered and any(event.get("event") in ("exception", "error") for event in raw.events)


def _exception(raw: Raw, error: bool) -> tuple[str | None, str | None]:
    """The type and the message."""
    for event in reversed(raw.events):
        if event.get("event") in ("exception", "error"):
            kind = _first(event, "exception.type", "error.kind")
            message = _first(event, "exception.message", "message", "error.object", "error")
            if kind or message:
                return kind, message and message.strip()[:MAX_TEXT]
    if not error:
        return None, None
    own = raw.attributes
    message = raw.status_message or _first(own, "otel.status_description", "error.message", "grpc.message")
    if not message and own.get("response_flags", "-") != "-":
        message = f"Envoy response flags {own['response_flags']}"
    message = message and message.strip()[:MAX_TEXT]
    if message and (typed := _TYPED.fullmatch(message)):
        return typed[1], typed[2]
    kind = own.get("error.type", "")  # It repeats the status code where there was no exception.
    return None if not kind or kind.isdigit() or kind in _GRPC_NAMES else kind, message


def _is_probe(raw: Raw, route: str | None) -> bool:
    agent = _first(raw.attributes, "user_agent.original", "http.user_agent", "user_agent") or ""
    return bool(_PROBE_AGENT.match(agent)) or (names_probe(route or raw.name) and not agent.startswith("Mozilla"))


def _is_stream(raw: Raw, route: str | None) -> bool:
    messages = sum(event.get("event") in ("message", "rpc.message") for event in raw.events)
    return bool(route) and (messages > 2 or bool(STREAM.search(f"{route} {raw.name}")))
