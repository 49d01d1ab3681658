"""Evidence turned into series. The investigator and the verifier measure with the same code, on different data."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.analysis.measures.logs import Logs
from inquest.analysis.measures.metrics import Metrics
from inquest.analysis.measures.paths import steps
from inquest.analysis.measures.series import EMPTY, Key, Series, identify
from inquest.analysis.measures.traces import Traces, distinct
from inquest.evidence.tables import Coverage, Evidence, Table, Window
from inquest.kube import Cluster
from inquest.kube.findings import Complaint
from inquest.resource.hypothesis import Signal

_RATE_STEP = 10.0
_LARGE = 500_000
"""Rows from which the allocator holds on to enough freed memory that it is worth giving back."""
SERVER_ERROR = "server error"
"""The detail of complaints about a callee that did answer."""


class Measures:
    def __init__(self, evidence: Evidence, cluster: Cluster, like: "Measures | None" = None) -> None:
        """With `like`, watch the steps that were usual there, and expect the services that reported there."""
        self.evidence = evidence
        self._lookbacks: dict[str, float] = {}
        self._covered: dict[tuple[Table, str | None, Window], float] = {}
        spans, lines = (
            table.filter(pc.and_(table["time"].is_valid(), table["service"].is_valid()))
            if table["time"].null_count or table["service"].null_count
            else table
            for table in (evidence.spans, evidence.logs)
        )
        spans = distinct(spans)
        span_traces, line_traces = identify(spans["trace_id"], lines["trace_id"])
        # Arrow searches the lines without the interpreter's lock, so that goes on beside the rest.
        with ThreadPoolExecutor(2) as pool:
            logs, complaints = pool.submit(Logs, lines, line_traces), pool.submit(cluster.complaints, evidence)
            self.metrics = Metrics(evidence.metrics)
        self.logs = logs.result()
        self.services = {key.subject for key in self.metrics.series} - self.metrics.nodes
        self.services |= {*self.logs.names, *pc.unique(spans["service"]).to_pylist(), *cluster.services}
        self.services |= like.services if like else set()
        """Everything that is known to run here. Any other callee is outside."""

        def resolve(address: str) -> str:
            return address if address in self.services else cluster.resolve(address) or self._by_dns_name(address)

        self.traces = Traces(spans, span_traces, resolve)
        if len(spans) + len(lines) > _LARGE:
            pa.default_memory_pool().release_unused()
        whole_logs = {name for name in self.logs.names if not self.sampled("logs", name)}
        watched = [key for key in like.series if key.signal is Signal.STEP] if like else None
        self.series: dict[Key, Series] = {
            **self.metrics.series,
            **dict(self.traces.series()),
            **dict(self.logs.series()),
            **dict(steps(self.traces, self.logs, whole_logs, watched)),
        }
        self.edges = set(self.traces.edges)
        self.edges |= set(zip(evidence.calls["caller"].to_pylist(), evidence.calls["callee"].to_pylist(), strict=True))
        self._examples: dict[Key, str] = {}
        self._add_complaints(complaints.result())
        self._add_silences(like or self)
        self._add_span_rates(like or self)

    def get(self, key: Key) -> Series:
        return self.series.get(key, EMPTY)

    def first_seen(self, service: str | None) -> float:
        """When the service first showed itself. One that only logs may just have had nothing to say until then."""
        return self._first_seen.get(service, self._first_seen[None])

    @cached_property
    def _first_seen(self) -> dict[str | None, float]:
        first: dict[str | None, float] = {None: math.inf}
        for key, series in self.series.items():
            time = series.time.item(0) if len(series) else math.inf
            for name in (None, key.subject) if key.signal in (Signal.METRIC, Signal.OWN_TIME) else (None,):
                first[name] = min(first.get(name, math.inf), time)
        return first

    def example(self, key: Key) -> str | None:
        """A real line behind a series of log lines."""
        return self.logs.example(key.subject, key.detail) if key.signal is Signal.LOG else self._examples.get(key)

    def covered(self, table: Table, service: str | None, window: Window) -> float:
        """The seconds of the window in which the service's rows, or anyone's, would have been seen."""
        if (table, service, window) not in self._covered:
            total, reached = 0.0, window.start
            for start, end in sorted(covered.window.overlap(window) for covered in self._coverage(table, service)):
                total += max(end - max(start, reached), 0.0)
                reached = max(reached, end)
            self._covered[table, service, window] = total
        return self._covered[table, service, window]

    def sampled(self, table: Table, service: str) -> bool:
        return any(covered.sampled for covered in self._coverage(table, service))

    def lookback(self, metric: str) -> float:
        """How far back the data behind one of the metric's samples reaches."""
        if metric not in self._lookbacks:
            about = (c for c in self._coverage("metrics", None) if c.metrics is None or metric in c.metrics)
            self._lookbacks[metric] = min((covered.lookback for covered in about), default=0.0)
        return self._lookbacks[metric]

    def _coverage(self, table: Table, service: str | None) -> list[Coverage]:
        return [
            covered
            for covered in self.evidence.coverage
            if covered.table == table and (service is None or covered.services is None or service in covered.services)
        ]

    def _by_dns_name(self, address: str) -> str:
        name, _, domain = address.partition(".")
        return name if name in self.services and "svc" in domain.split(".") else address

    def _add_complaints(self, complaints: list[Complaint]) -> None:
        lines: dict[Key, list[tuple[float, int]]] = {}
        callers: list[str] = []
        for complaint in complaints:
            self.edges.add((complaint.caller, complaint.target))
            callers.append(complaint.caller)
            for detail in ("", SERVER_ERROR if complaint.answered else complaint.error):
                key = Key(Signal.COMPLAINT, complaint.target, detail)
                self._examples.setdefault(key, f"{complaint.caller} logs: {complaint.example}")
                lines.setdefault(key, []).extend((time, len(callers) - 1) for time in complaint.times)
        for key, found in lines.items():
            time, who = np.array(sorted(found)).reshape(-1, 2).T
            self.series[key] = Series(time, np.ones(len(time)), who.astype(np.int64), callers)

    def _add_silences(self, known: "Measures") -> None:
        """A request rate that vanishes is zero, but only while others still report and no query has failed."""
        ticks = self.metrics.ticks("requests")
        if any(gap.table == "metrics" and not gap.unset for gap in self.evidence.gaps):
            return
        for key in [key for key in known.metrics.series if key.detail == "requests"]:
            series = self.get(key)
            missing = ticks[ticks > series.time[-1] + 1.5 * self.metrics.step] if len(series) else ticks
            if len(missing):
                self.series[key] = Series(np.append(series.time, missing), np.append(series.value, 0 * missing))

    def _add_span_rates(self, known: "Measures") -> None:
        """Where no metric counts requests, spans do, unless they are a sample."""
        traces = self.traces
        if not len(traces.time) or len(known.metrics.ticks("requests")):
            return
        ticks = np.arange(traces.time.min(), traces.time.max(), _RATE_STEP)
        for name in known.traces.instrumented if len(ticks) > 1 else ():
            if not self.sampled("spans", name):
                counts, _ = np.histogram(self.get(Key(Signal.OWN_TIME, name)).time, ticks)
                self.series[Key(Signal.METRIC, name, "requests")] = Series(ticks[1:], counts / _RATE_STEP)
