"""A replica's spans and log lines. Spans follow OpenTelemetry's conventions, in the form of its Zipkin exporter."""

import asyncio
import json
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

EXPORT_EVERY = 2.0
"""Seconds between batches of spans. OpenTelemetry's SDKs wait five."""


def new_id(digits: int = 16) -> str:
    return f"{random.getrandbits(digits * 4):0{digits}x}"


@dataclass
class Span:
    trace: str
    tags: dict[str, str]
    id: str = field(default_factory=new_id)

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace}-{self.id}-01"

    def fail(self, kind: str, description: str = "") -> None:
        self.tags |= {"otel.status_code": "ERROR", "error": description or "true", "error.type": kind}


@dataclass
class Telemetry:
    service: str
    style: str
    resource: Mapping[str, str]
    write: Callable[[str], object]
    batch: list[dict[str, Any]] = field(default_factory=list)

    @contextmanager
    def span(self, name: str, kind: str, traceparent: str | None, tags: dict[str, str]) -> Iterator[Span]:
        trace, parent = traceparent.split("-")[1:3] if traceparent else (new_id(32), None)
        span, began = Span(trace, tags), time.time()
        yield span
        self.batch.append(
            {
                "traceId": trace,
                "id": span.id,
                **({"parentId": parent} if parent else {}),
                "name": name,
                "kind": kind,
                "timestamp": int(began * 1e6),
                "duration": int((time.time() - began) * 1e6),
                "localEndpoint": {"serviceName": self.service},
                "tags": {**self.resource, **span.tags},
            }
        )

    async def export(self, send: Callable[[bytes], Any]) -> None:
        while True:
            await asyncio.sleep(EXPORT_EVERY)
            batch, self.batch = self.batch, []
            if not batch:
                continue
            try:
                await send(json.dumps(batch).encode())
            except OSError as error:
                self.log("warn", f"Failed to export {len(batch)} spans to the collector: {describe(error)}")

    def log(self, level: str, message: str, span: Span | None = None) -> None:
        """Writes a line, with `{id}` and `{n}` in the message filled in."""
        message = message.replace("{id}", new_id(10)).replace("{n}", str(random.randint(1, 9)))
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        fields = {"time": now, "level": level, "msg": message} | ({"trace_id": span.trace} if span else {})
        if self.style == "json":
            self.write(json.dumps(fields))
        elif self.style == "logfmt":
            self.write(
                " ".join(f"{key}={json.dumps(value) if ' ' in value else value}" for key, value in fields.items())
            )
        else:
            self.write(f"{now} {level.upper():5} {message}")


def describe(error: OSError) -> str:
    """An error in the words of the C library, as most clients report it."""
    if isinstance(error, TimeoutError):
        return "Request timed out"
    if isinstance(error, ConnectionRefusedError):
        return "Connection refused"
    return "Connection reset by peer" if isinstance(error, ConnectionError) else error.strerror or str(error)
