"""Spans in OTLP's JSON, as every version of Jaeger's /api/v3 and of Tempo writes it.

The dialects differ in the names of lists, in hexadecimal or base64 ids, and in numbers or names for enumerations.
"""

import base64
import json
from collections.abc import Iterator
from typing import Any

import orjson

from inquest.sources import semconv
from inquest.sources.semconv import Raw, Span

_KINDS: dict[object, str] = {
    key: kind
    for number, kind in enumerate(("internal", "server", "client", "producer", "consumer"), 1)
    for key in (number, f"SPAN_KIND_{kind.upper()}")
}
_FAILED: dict[object, bool] = {1: False, "STATUS_CODE_OK": False, 2: True, "STATUS_CODE_ERROR": True}


def parse(body: bytes, cluster_attribute: str = "cluster") -> list[Span]:
    spans = []
    for document in _documents(body):
        if document.get("error"):
            raise ValueError("the answer broke off with an error")
        content = document.get("result") or document.get("trace") or document
        for resource in content.get("resourceSpans") or content.get("batches") or []:
            shared = _attributes(resource.get("resource") or {})
            origin = semconv.origin(shared, cluster_attribute)
            for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or []:
                spans += [semconv.span(_raw(s), shared, origin, cluster_attribute) for s in scope.get("spans") or []]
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


def _attributes(holder: Any) -> dict[str, str]:
    """Strings, integers and booleans, all as text."""
    return {
        each["key"]: "true" if value is True else str(value)
        for each in holder.get("attributes") or ()
        for kind, value in (each.get("value") or {}).items()
        if kind in ("stringValue", "intValue", "boolValue") and "key" in each
    }


def _raw(span: Any) -> Raw:
    start, status = int(span["startTimeUnixNano"]) // 1000, span.get("status") or {}
    return Raw(
        _id(span["traceId"]).rjust(32, "0"),
        _id(span["spanId"]),
        parent if (parent := _id(span.get("parentSpanId") or "")).strip("0") else None,
        start,
        max(int(span.get("endTimeUnixNano") or 0) // 1000 - start, 0),
        str(span.get("name") or ""),
        _KINDS.get(span.get("kind")),
        _FAILED.get(status.get("code")),
        str(status.get("message") or "") or None,
        _attributes(span),
        [{"event": str(event.get("name")), **_attributes(event)} for event in span.get("events") or ()],
    )


def _id(text: str) -> str:
    """Eight or sixteen bytes in base64 always end in padding, which hexadecimal never has."""
    return base64.b64decode(text).hex() if text.endswith("=") else text.lower()
