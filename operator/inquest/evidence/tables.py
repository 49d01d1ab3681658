"""Evidence: five Arrow tables, with what each covers and what could not be read.

Outside the tables and the resource, a time is a Unix time in seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Literal, NamedTuple, Self, get_args

import pyarrow as pa
import pyarrow.compute as pc

Table = Literal["metrics", "spans", "logs", "calls", "objects"]
TABLES: tuple[Table, ...] = get_args(Table)
TELEMETRY: tuple[Table, ...] = ("metrics", "spans", "logs")

TIME = pa.timestamp("us", "UTC")


def _schema(columns: str) -> pa.Schema:
    types = {"time": TIME, "value": pa.float64(), "duration": pa.float64(), "error": pa.bool_()}
    return pa.schema([(name, types.get(name, pa.string())) for name in columns.split()])


# A metric is about a pod (service and pod set), a whole service (pod null) or a node (service null); `labels` is
# a JSON object. With a `peer` it is about the calls from the service to that peer, as the client sees them, and with a
# `route` about that route alone. A name from another namespace is written `name.namespace`.
#
# A span's kind is server, client, internal, producer or consumer; its peer is the host or service that a client span
# called, without a port. `code` is an HTTP status or the name of a gRPC one, `statement` has no values, and
# `destination` is a queue or topic. `found_by` is null in the sample, whose shares are those of the traffic, and
# `failed` or `slow` in a trace that only a search for such traces found. It is `route` in one that a search for a rare
# route added, whatever its outcome: with the sample, those give that route's own shares, but not the service's.
#
# A log row is one record, so a stack trace is one `line`. Its `exception` is the root cause, as `Type: message`.
SCHEMAS: dict[Table, pa.Schema] = {
    "metrics": _schema("time service pod node metric value namespace labels peer route"),
    "spans": _schema(
        "time duration trace_id span_id parent_id service pod operation kind peer error namespace "
        "route code exception message db_system statement destination version found_by"
    ),
    "logs": _schema("time service pod trace_id line namespace level exception"),
    "calls": _schema("caller callee namespace"),
    "objects": _schema("time kind namespace name body"),
}


def conform(name: Table, table: pa.Table) -> pa.Table:
    """The table in its schema, with nulls for the columns that it lacks."""
    nulls = cache(partial(pa.nulls, len(table)))  # The missing columns of one type share their memory.
    columns = [
        table[column.name].cast(column.type, safe=False) if column.name in table.column_names else nulls(column.type)
        for column in SCHEMAS[name]
    ]
    return pa.table(columns, schema=SCHEMAS[name])


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Window(NamedTuple):
    """The time after `start`, up to and including `end`."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0.0)

    @property
    def halves(self) -> tuple["Window", "Window"]:
        middle = (self.start + self.end) / 2
        return Window(self.start, middle), Window(middle, self.end)

    def overlap(self, other: "Window") -> "Window":
        return Window(max(self.start, other.start), min(self.end, other.end))

    def __str__(self) -> str:
        return f"{iso(self.start)}/{iso(self.end)}"


@dataclass(frozen=True)
class Coverage:
    """A stretch of one table that was read successfully. Silence means something only inside one."""

    table: Table
    source: str
    window: Window
    services: tuple[str, ...] | None = None
    """The services that were asked for; None for all."""
    sampled: bool = False
    """Rows were left out by a cap, so shares hold but counts and absences do not."""
    step: float = 0.0
    """Seconds between a metric's samples."""
    lookback: float = 0.0
    """How far back the data behind one sample reaches, as the range of a PromQL `rate` does."""
    metrics: tuple[str, ...] | None = None
    """The metrics that it is about; None for all."""


@dataclass(frozen=True)
class Gap:
    """Something that could not be seen. The message says why, and names the setting or permission that mends it."""

    table: Table
    message: str
    kind: str | None = None
    """For objects, the kind whose list is missing or incomplete; None for all of them."""
    unset: bool = False
    """The source is not configured or not in the recording, as opposed to having failed."""


def _empty(name: Table) -> Callable[[], pa.Table]:
    """Tables cannot be changed, so one serves for all."""
    return cache(SCHEMAS[name].empty_table)


@dataclass(frozen=True)
class Evidence:
    metrics: pa.Table = field(default_factory=_empty("metrics"))
    spans: pa.Table = field(default_factory=_empty("spans"))
    logs: pa.Table = field(default_factory=_empty("logs"))
    calls: pa.Table = field(default_factory=_empty("calls"))
    objects: pa.Table = field(default_factory=_empty("objects"))
    coverage: tuple[Coverage, ...] = ()
    gaps: tuple[Gap, ...] = ()

    def table(self, name: Table) -> pa.Table:
        return getattr(self, name)

    def __add__(self, other: "Evidence") -> "Evidence":
        """The rows of both. Rows that stand in both are repeated, so add only reads that do not overlap."""
        return Evidence(
            **{name: pa.concat_tables([self.table(name), other.table(name)]) for name in TABLES},
            coverage=tuple(dict.fromkeys(self.coverage + other.coverage)),
            gaps=tuple(dict.fromkeys(self.gaps + other.gaps)),
        )

    def during(self, window: Window, *, undated: bool = False) -> Self:
        """The telemetry of the window, with the rows that have no time if `undated`. Calls and objects stay."""
        start, end = (pa.scalar(round(time * 1e6), TIME) for time in window)
        tables = {}
        for name in (name for name in TELEMETRY if len(self.table(name))):
            time = self.table(name)["time"]
            inside = pc.and_(pc.greater(time, start), pc.less_equal(time, end))
            tables[name] = rows_where(self.table(name), inside.fill_null(undated))
        coverage = tuple(
            replace(covered, window=covered.window.overlap(window)) if covered.table in TELEMETRY else covered
            for covered in self.coverage
            if covered.table not in TELEMETRY or covered.window.overlap(window).seconds
        )
        return replace(self, **tables, coverage=coverage)


def rows_where(table: pa.Table, keep: pa.ChunkedArray) -> pa.Table:
    """Rows that lie together, as those of a table in time order do, are taken without a copy."""
    first, count = max(pc.index(keep, True).as_py(), 0), pc.sum(keep, min_count=0).as_py()
    return table.slice(first, count) if pc.all(keep.slice(first, count), min_count=0).as_py() else table.filter(keep)
