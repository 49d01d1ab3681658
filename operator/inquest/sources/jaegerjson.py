"""Spans in the JSON of Jaeger's own pages, /api/traces. From 1.53 to 2.18 no other API can search by attribute."""

from typing import Any

from inquest.errors import SourceError
from inquest.evidence.redaction import redact
from inquest.sources import semconv
from inquest.sources.semconv import Raw, Span


def errors(answer: Any) -> list[str]:
    return [redact(str(error.get("msg")))[:300] for error in answer.get("errors") or ()]


def parse(answer: Any, cluster_attribute: str) -> list[Span]:
    if answer.get("errors") and not answer["data"]:
        raise SourceError(f"Jaeger's search failed: {errors(answer)[0]}")
    spans = []
    for trace in answer["data"] or []:
        resources = {
            key: {**_tags(process.get("tags")), "service.name": str(process["serviceName"])}
            for key, process in trace["processes"].items()
        }
        origins = {key: semconv.origin(resource, cluster_attribute) for key, resource in resources.items()}
        for span in trace["spans"]:
            key = span["processID"]
            spans.append(semconv.span(_raw(span), resources[key], origins[key], cluster_attribute))
    return spans


def _tags(tags: Any) -> dict[str, str]:
    return {tag["key"]: "true" if tag["value"] is True else str(tag["value"]) for tag in tags or ()}


def _raw(span: Any) -> Raw:
    tags = _tags(span.get("tags"))
    parents = [each["spanID"] for each in span.get("references") or () if each["traceID"] == span["traceID"]]
    return Raw(
        span["traceID"].rjust(32, "0"),
        span["spanID"].rjust(16, "0"),
        parents[0].rjust(16, "0") if parents else None,
        int(span["startTime"]),
        max(int(span["duration"]), 0),
        str(span["operationName"]),
        tags.get("span.kind"),
        {"OK": False, "ERROR": True}.get(tags.get("otel.status_code", "")),
        None,
        tags,
        [_tags(log.get("fields")) for log in span.get("logs") or ()],
    )
