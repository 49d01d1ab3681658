"""Log lines on their way into the table, from Loki or from a kubelet."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.redaction import redact_column
from inquest.evidence.tables import TIME, Evidence, Gap, conform

MAX_LINE = 4000  # Characters. A stack trace in one JSON line says what it has to say by then.
READ_LINES = 10_000  # Shared by the services of one read.
SERVICE_LINES = (400, 4000)  # The least and the most for one service. Loki refuses a limit above 5,000.
_TRACE = r"(?i)trace[_.-]?id\W{1,5}(?P<id>[0-9a-f]{32}|[0-9a-f]{16})\b"


class Stream(NamedTuple):
    """Lines of one pod."""

    namespace: str
    service: str
    pod: str | None
    times: pa.Array
    """In nanoseconds."""
    lines: Sequence[str]
    trace: str | None = None


def budget(services: int) -> int:
    return min(max(READ_LINES // max(services, 1), SERVICE_LINES[0]), SERVICE_LINES[1])


def logs(streams: Iterable[Stream]) -> Evidence:
    streams = list(streams)
    if not streams:
        return Evidence()
    owner = pa.array([index for index, stream in enumerate(streams) for _ in stream.lines], pa.int32())
    lines = pa.array([line for stream in streams for line in stream.lines], pa.string())
    clipped = pc.any(pc.greater(pc.utf8_length(lines), MAX_LINE)).as_py()
    # Redaction sees past the clip, so that a secret which straddles it is still known by its end.
    lines = redact_column(pc.utf8_slice_codeunits(lines, 0, 2 * MAX_LINE) if clipped else lines)
    lines = pc.utf8_rtrim(pc.utf8_slice_codeunits(lines, 0, MAX_LINE) if clipped else lines, "\r\n")
    columns = {
        name: pa.array([getattr(stream, name) for stream in streams], pa.string()).take(owner)
        for name in ("namespace", "service", "pod", "trace")
    }
    written = pc.struct_field(pc.extract_regex(lines, _TRACE), "id")
    columns["trace_id"] = pc.utf8_lpad(pc.utf8_lower(pc.coalesce(columns.pop("trace"), written)), 32, "0")
    columns["time"] = pc.divide(pa.concat_arrays([stream.times for stream in streams]), 1000).cast(TIME)
    gaps = (Gap("logs", f"Long lines were cut to {MAX_LINE} characters.", unset=True),) if clipped else ()
    return Evidence(logs=conform("logs", pa.table({**columns, "line": lines})).sort_by("time"), gaps=gaps)
