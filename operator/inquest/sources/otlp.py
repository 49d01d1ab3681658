"""Spans in OTLP's JSON, as every version of Jaeger's /api/v3 and of Tempo writes it.

The dialects differ in the names of lists, in hexadecimal or base64 ids, and in numbers or names for enumerations.
"""

import base64
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

_KINDS: dict[object, str] = {
    key: kind
    for number, kind in enumerate(("internal", "server", "client", "producer", "consumer"), 1)
    for key in (number, f"SPAN_KIND_{kind.upper()}")
}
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
_NAMESPACE, _POD = "k8s.namespace.name", "k8s.pod.name"
_HOSTS = ("host.name", "hostname", "k8s.pod.ip")


class Origin(NamedTuple):
    """What a span says about where it ran."""

    service: str
    namespace: str | None
    pod: str | None
    host: str | None
    cluster: str | None


class Span(NamedTuple):
    trace: str
    id: str
    parent: str | None
    start: int
    """In microseconds, as is `duration`."""
    duration: int
    operation: str
    kind: str | None
    peer: str | None
    error: bool
    origin: Origin


def parse(body: bytes, cluster_attribute: str = "cluster") -> list[Span]:
    spans = []
    for document in _documents(body):
        if document.get("error"):
            raise ValueError("the answer broke off with an error")
        content = document.get("result") or document.get("trace") or document
        for resource in content.get("resourceSpans") or content.get("batches") or []:
            shared = _attributes(resource.get("resource") or {})
            origin = _origin(shared, cluster_attribute)
            for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or []:
                for span in scope.get("spans") or []:
                    own = _attributes(span)
                    # Zipkin has no resource, so spans that came by it carry these themselves.
                    local = not origin.namespace and not origin.pod and (_NAMESPACE in own or _POD in own)
                    spans.append(_span(span, own, _origin(own | shared, cluster_attribute) if local else origin))
    return spans


def _documents(body: bytes) -> Iterator[Any]:
    """One JSON document, or several in a row, as Jaeger streams them."""
    try:
        yield orjson.loads(body)
    except orjson.JSONDecodeError:
        text, decoder, position = body.decode(errors="replace"), json.JSONDecoder(), 0
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            document, position = decoder.raw_decode(text, position)
            yield document


def _attributes(holder: Any) -> dict[str, Any]:
    return {each["key"]: each.get("value") for each in holder.get("attributes") or () if "key" in each}


def _first(attributes: dict[str, Any], *names: str) -> str | None:
    for name in names:
        if (value := attributes.get(name)) and (text := value.get("stringValue")):
            return str(text)
    return None


def _origin(attributes: dict[str, Any], cluster: str) -> Origin:
    return Origin(
        _first(attributes, "service.name") or "unknown_service",
        _first(attributes, _NAMESPACE),
        _first(attributes, _POD),
        _first(attributes, *_HOSTS),
        _first(attributes, "k8s.cluster.name", cluster),
    )


def _span(span: Any, attributes: dict[str, Any], origin: Origin) -> Span:
    start, kind = int(span["startTimeUnixNano"]) // 1000, _KINDS.get(span.get("kind"))
    return Span(
        _id(span["traceId"]).rjust(32, "0"),
        _id(span["spanId"]),
        parent if (parent := _id(span.get("parentSpanId") or "")).strip("0") else None,
        start,
        max(int(span.get("endTimeUnixNano") or 0) // 1000 - start, 0),
        str(span.get("name") or ""),
        kind,
        _first(attributes, *_PEERS) if kind in ("client", "producer") else None,
        _failed(span, kind, attributes),
        origin,
    )


def _failed(span: Any, kind: str | None, attributes: dict[str, Any]) -> bool:
    status, flag = (span.get("status") or {}).get("code"), attributes.get("error") or {}
    if status in (2, "STATUS_CODE_ERROR") or flag.get("boolValue") is True or flag.get("stringValue") == "true":
        return True
    if status in (1, "STATUS_CODE_OK"):
        return False
    # Older instrumentation sets no status. It gives the HTTP code, or notes the error of a request that got none.
    if code := attributes.get("http.response.status_code") or attributes.get("http.status_code"):
        return str(code.get("intValue") or code.get("stringValue")).startswith("5")
    unanswered = kind == "client" and ("http.url" in attributes or "url.full" in attributes)
    return unanswered and any(
        event.get("name") in ("exception", "error") or _first(_attributes(event), "event") == "error"
        for event in span.get("events") or ()
    )


def _id(text: str) -> str:
    """Eight or sixteen bytes in base64 always end in padding, which hexadecimal never has."""
    return base64.b64decode(text).hex() if text.endswith("=") else text.lower()
