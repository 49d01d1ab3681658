"""Evidence turned into series. The investigator and the verifier measure with the same code, on different data."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from inquest.evidence.batches import give_back
from inquest.evidence.tables import Coverage, Evidence, Table, Window, rows_where
from inquest.kube import Cluster
from inquest.kube.findings import Complaint
from inquest.resource.hypothesis import Signal
from inquest.signals.logs import Logs
from inquest.signals.meaning import meaning
from inquest.signals.metrics import Metrics
from inquest.signals.requests import access_series
from inquest.signals.series import EMPTY, Key, Series, identify
from inquest.signals.steps import steps
from inquest.signals.traces import Traces, distinct

_COSTLY = (Signal.LOG, Signal.STEP)
SERVER_ERROR = "server error"
"""The detail of complaints about a callee that did answer."""


class Signals:
    """The series of one stretch of time."""

    def __init__(self, evidence: Evidence, window: Window, cluster: Cluster, like: "Signals | None" = None) -> None:
        """With `like`, watch the steps that were usual there, and expect the services that reported there."""
        self.evidence, self.window, self._cluster, self._like = evidence, window, cluster, like
        self._extents: dict[tuple[Table, str | None], Window] = {}
        self._lookbacks: dict[str, float] = {}
        spans, lines = (
            rows_where(table, pc.and_(table["time"].is_valid(), table["service"].is_valid()))
            if table["time"].null_count or table["service"].null_count
            else table
            for table in (evidence.spans, evidence.logs)
        )
        if spans["found_by"].null_count < len(spans):
            spans = spans.filter(pc.equal(spans["found_by"], "route").fill_null(True))
        spans = distinct(spans)
        span_traces, line_traces = identify(spans["trace_id"], lines["trace_id"])
        traced = {*pc.unique(spans["service"]).to_pylist(), *(like.traced if like else ())}
        self.traced: frozenset[str] = frozenset(traced)
        """The services that send spans."""
        # Arrow searches the lines without the interpreter's lock, so that goes on beside the rest.
        with ThreadPoolExecutor(1) as pool:
            complaints = pool.submit(cluster.complaints, evidence)
            self.logs = Logs(lines, line_traces)
            self.metrics: Metrics = Metrics(evidence.metrics, like.metrics if like else None)
            self.services: set[str] = {key.subject for key in self.metrics.series} - self.metrics.nodes
            """Everything that is known to run here. Any other callee is outside."""
            self.services |= {*self.logs.names, *traced, *cluster.services, *(like.services if like else ())}
            self.traces = Traces(spans, span_traces, self.resolve)
            self.measured: dict[Key, Series] = {
                **self.metrics.series,
                **dict(access_series(lines, traced)),
                **dict(self.traces.series()),
            }
            """All series but those of log templates and steps, which are costly and made when first asked for."""
        self.complaints = complaints.result()
        self.measured |= _complaint_series(self.complaints)
        self._add_silences(like or self)
        give_back(len(spans) + len(lines) + len(evidence.metrics))
        self.calls = set(zip(evidence.calls["caller"].to_pylist(), evidence.calls["callee"].to_pylist(), strict=True))
        self.calls |= {(key.subject, key.peer) for key in self.metrics.series if key.peer} | self.traces.edges
        """The edges from telemetry that sees all of a service's calls."""
        self.edges = self.calls | {(complaint.caller, complaint.target) for complaint in self.complaints}

    def get(self, key: Key) -> Series:
        return (self.series if key.signal in _COSTLY else self.measured).get(key, EMPTY)

    @cached_property
    def series(self) -> dict[Key, Series]:
        """Every series."""
        whole_logs = {name for name in self.logs.names if not self.sampled("logs", name)}
        watched = [key for key in self._like.series if key.signal is Signal.STEP] if self._like else None
        every = {
            **{key: series for key, series in self.measured.items() if key.signal is not Signal.COMPLAINT},
            **dict(self.logs.series()),
            **dict(steps(self.traces, self.logs, whole_logs, watched)),
            **self.measured,
        }
        give_back(len(self.traces.time) + len(self.logs.time))
        return every

    def resolve(self, address: str) -> str:
        """The service at an address, or else the address."""
        return address if address in self.services else self._cluster.resolve(address) or self._by_dns_name(address)

    @cached_property
    def searched_traces(self) -> Traces:
        """The sample's traces and those that searches for failed and slow ones found: more origins, but no rates."""
        spans = self.evidence.spans
        if spans["found_by"].null_count == len(spans):
            return self.traces
        spans = distinct(spans.filter(pc.and_(spans["time"].is_valid(), spans["service"].is_valid())))
        return Traces(spans, identify(spans["trace_id"])[0], self.resolve)

    def watch(self, key: Key, series: Series) -> None:
        """Adds a series that a prediction asks for."""
        self.measured[key] = self.series.setdefault(key, series)

    def extent(self, table: Table, service: str | None = None) -> Window:
        """The time in which the service's rows, or anyone's, would have been seen."""
        if (table, service) not in self._extents:
            starts = [covered.window.start for covered in self._coverage(table, service)]
            ends = [covered.window.end for covered in self._coverage(table, service)]
            seen = self.window.overlap(Window(min(starts), max(ends))) if starts else None
            self._extents[table, service] = seen or Window(self.window.start, self.window.start)
        return self._extents[table, service]

    def sampled(self, table: Table, service: str) -> bool:
        return any(covered.sampled for covered in self._coverage(table, service))

    def lookback(self, metric: str) -> float:
        """How far back the data behind one of the metric's samples reaches."""
        if metric not in self._lookbacks:
            about = (c for c in self._coverage("metrics", None) if c.metrics is None or metric in c.metrics)
            gauge = meaning(metric).unit in ("count", "flag", "bytes") and metric != "restarts"
            self._lookbacks[metric] = min(
                (min(c.step, c.lookback) if gauge else c.lookback for c in about), default=0.0
            )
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

    def _add_silences(self, known: "Signals") -> None:
        """A request rate that vanishes is zero, but only while others still report and no query has failed."""
        ticks = self.metrics.ticks.time
        if any(gap.table == "metrics" and not gap.unset for gap in self.evidence.gaps):
            return
        for key in [key for key in known.metrics.series if key.detail == "requests"]:
            series, step = self.get(key), known.metrics.steps[key] or self.metrics.step
            missing = ticks[ticks > (series.time[-1] if len(series) else self.window.start) + 1.5 * step]
            if len(missing):
                self.measured[key] = Series(np.append(series.time, missing), np.append(series.value, 0 * missing))


def _complaint_series(complaints: list[Complaint]) -> dict[Key, Series]:
    """By target, by target and error, and by edge."""
    lines: dict[Key, list[tuple[float, int]]] = defaultdict(list)
    for number, complaint in enumerate(complaints):
        error = SERVER_ERROR if complaint.answered else complaint.error
        keys = (
            Key(Signal.COMPLAINT, complaint.target),
            Key(Signal.COMPLAINT, complaint.target, error),
            Key(Signal.COMPLAINT, complaint.caller, peer=complaint.target),
        )
        for key in keys:
            lines[key].extend((time, number) for time in complaint.times)
    callers, series = [complaint.caller for complaint in complaints], {}
    for key, found in lines.items():
        time, who = np.array(sorted(found)).reshape(-1, 2).T
        series[key] = Series(time, np.ones(len(time)), who.astype(np.int64), callers)
    return series
