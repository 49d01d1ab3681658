"""The stores that logs come from, and their lines on the way into the table."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.records import MAX_RECORD, records
from inquest.evidence.redaction import redact_column
from inquest.evidence.source import Citation
from inquest.evidence.tables import TIME, Evidence, Gap, Window, conform
from inquest.sources.client import Client
from inquest.sources.scope import Scope

MAX_LINE = 4000  # Characters, of a line that holds no stack trace.
MAX_TRACE_LINE = 4 * MAX_RECORD  # A trace in one JSON line has its root cause at the end.
READ_LINES = 10_000  # Shared by the services of one read.
SERVICE_LINES = (400, 4000)  # The least and the most for one service. Loki refuses a limit above 5,000.
_TRACE = r"(?i)trace[_.-]?id\W{1,5}(?P<id>[0-9a-f]{32}|[0-9a-f]{16})\b"


class LogStore(Protocol):
    """Another store needs only these. It makes `Stream`s of its lines, and hands them to `logs`."""

    @property
    def client(self) -> Client[Any]: ...

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window, focus: Collection[str] | None) -> Evidence:
        """The records of one of the scopes, for those of the services in focus that lie in it."""

    def cite(self, scopes: Sequence[Scope], subject: str, template: str, window: Window) -> Citation:
        """A query for the subject's lines that fit the template."""


class Stream(NamedTuple):
    """Lines of one container, oldest first."""

    namespace: str
    service: str
    pod: str | None
    times: pa.Array
    """In nanoseconds."""
    lines: Sequence[str]
    container: str | None = None
    trace_id: str | None = None
    """From structured metadata, as are the rest."""
    level: str | None = None
    exception: str | None = None


def budget(services: int) -> int:
    return min(max(READ_LINES // max(services, 1), SERVICE_LINES[0]), SERVICE_LINES[1])


def literals(template: str) -> list[str]:
    """What a stored line has of a template: its first line, around the wildcards and what redaction masked."""
    return [text for text in re.split(r"<\*>|\[redacted[^\]]*\]", template.partition("\n")[0]) if text]


def logs(streams: Iterable[Stream]) -> Evidence:
    streams = list(streams)
    if not streams:
        return Evidence()
    times = pa.concat_arrays([stream.times for stream in streams])
    order = pc.sort_indices(times)
    owner = np.repeat(np.arange(len(streams)), [len(stream.lines) for stream in streams])[order.to_numpy()]
    columns = {
        name: pa.array([getattr(stream, name) for stream in streams], pa.string()).take(owner)
        for name in ("namespace", "service", "pod", "trace_id", "level", "exception")
    }
    keys = [f"{stream.service} {stream.pod} {stream.container}" for stream in streams]
    writers = pa.array(keys).dictionary_encode().indices.to_numpy()[owner]
    lines = pa.array([line for stream in streams for line in stream.lines], pa.string())
    # Redaction sees past the cut, so that a secret which straddles it is still known by its end.
    lines = pc.utf8_rtrim(redact_column(pc.utf8_slice_codeunits(lines, 0, MAX_TRACE_LINE)), "\r\n").take(order)
    written = pc.struct_field(pc.extract_regex(lines, _TRACE), "id")
    columns["trace_id"] = pc.utf8_lpad(pc.utf8_lower(pc.coalesce(columns["trace_id"], written)), 32, "0")
    columns["exception"] = redact_column(columns["exception"])
    columns["time"] = pc.divide(times.take(order), 1000).cast(TIME)
    table = records(conform("logs", pa.table({**columns, "line": lines})), writers)

    lines = table["line"]
    long = pc.and_(pc.greater(pc.utf8_length(lines), MAX_LINE), table["exception"].is_null())
    if not pc.any(long).as_py():
        return Evidence(logs=table)
    lines = pc.if_else(long, pc.utf8_slice_codeunits(lines, 0, MAX_LINE), lines)
    gap = Gap("logs", f"Long lines were cut to {MAX_LINE} characters.", unset=True)
    return Evidence(logs=table.set_column(table.column_names.index("line"), "line", lines), gaps=(gap,))
