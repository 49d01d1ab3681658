"""A window of time against the baseline. Detection and proof are this one comparison, on different data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from inquest import thresholds as th
from inquest.catalog.mechanisms import Mechanism
from inquest.evidence.tables import Evidence, Table, Window
from inquest.kube import Cluster
from inquest.kube.findings import Change, Finding
from inquest.resource.hypothesis import Signal
from inquest.resource.spec import Spec
from inquest.signals import Signals, statistics
from inquest.signals.graph import CallGraph
from inquest.signals.meaning import least, meaning_of
from inquest.signals.series import Floats, Key, Series

T = TypeVar("T")
Measure = Literal["failures", "rejections", "latency"]
MEASURES: dict[Measure, tuple[Signal, tuple[str, ...]]] = {
    "failures": (Signal.FAILURES, ("error_ratio",)),
    "rejections": (Signal.REJECTIONS, ("rejected_ratio",)),
    # Means add up along a chain of calls. The highest percentiles are set by a handful of requests.
    "latency": (Signal.DURATION, ("latency_mean", "latency_p90", "latency_p95", "latency_p50", "latency_p99")),
}
"""For each measure of requests, its signal in spans and access logs, and its metrics, best first."""
_FLAGS = frozenset({Signal.FAILURES, Signal.REJECTIONS, Signal.ERRORS, Signal.UNANSWERED, Signal.STEP})
"""The signals whose values are 0 and 1."""


def best(metrics: tuple[str, ...], key: Key, signals: Signals) -> list[str]:
    """The first of the metrics that there is. One percentile misses what another shows, so the median goes with it."""
    signal, subject, _, route, peer = key
    there = [name for name in metrics if (signal, subject, name, route, peer) in signals.measured]
    return there[:1] + [name for name in there[1:] if name == "latency_p50" and there[0] != "latency_mean"]


@dataclass(frozen=True)
class Context:
    """What is known of an incident apart from its telemetry."""

    spec: Spec
    subject: str | None
    """The service or node that was asked about."""
    onset: float
    onset_seen: bool
    """False if no series shows an onset, and it is only presumed."""
    cluster: Cluster
    lead_in: Signals
    """The time between the baseline and the onset, and a little more."""
    telemetry: Evidence
    """What the findings were explained with."""
    findings: Sequence[Finding] = ()
    changes: Sequence[Change] = ()
    mechanisms: Sequence[Mechanism] = ()


@dataclass(frozen=True)
class Shift:
    """How one series in the window compares with its baseline."""

    key: Key
    rises: bool
    usual: float
    observed: float
    least: float
    """The smallest difference that matters."""
    evidence: float
    """The likelihood ratio that the difference is no luck. Zero if it is too small to matter."""
    window: Window
    count: int
    """The samples or events behind `observed`."""

    @property
    def change(self) -> float:
        """The difference, in the direction that was asked about."""
        return self.observed - self.usual if self.rises else self.usual - self.observed

    @property
    def threshold(self) -> float:
        return self.usual + self.least if self.rises else self.usual - self.least

    @property
    def size(self) -> float:
        """The difference, in multiples of the least that matters."""
        return max(self.change, 0.0) / self.least if self.least else 0.0

    @property
    def holds(self) -> bool:
        return self.evidence >= th.DETECTION


@dataclass
class Comparison:
    context: Context
    past: Signals
    present: Signals
    window: Window
    held_back: bool = False
    """A metric's sample is evidence only if all the data behind it lies in the window."""
    _memo: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _shifts: dict[tuple[Key, bool, bool], Shift | None] = field(default_factory=dict, init=False, repr=False)
    _sides: dict[Key, "_Sides"] = field(default_factory=dict, init=False, repr=False)

    def during(self, window: Window) -> "Comparison":
        """The same for a part of the window."""
        part = Comparison(self.context, self.past, self.present, window, self.held_back)
        return self if window == self.window else self.once(window, lambda: part)

    def once(self, name: object, compute: Callable[[], T]) -> T:
        """Remembers what has been worked out about this comparison."""
        if name not in self._memo:
            self._memo[name] = compute()
        result: T = self._memo[name]
        return result

    @cached_property
    def graph(self) -> CallGraph:
        return CallGraph(self.past.edges | self.present.edges | self.context.cluster.edges())

    @cached_property
    def keys(self) -> dict[str, list[Key]]:
        """The series of each subject, on either side."""
        found = defaultdict(list)
        for key in {**self.past.series, **self.present.series}:
            found[key.subject].append(key)
        return found

    def series(self, key: Key) -> Series:
        return self.present.get(key).during(self.window)

    def shift(self, key: Key, *, rises: bool = True, slight: bool = False) -> Shift | None:
        """None if either side has too little data to compare. With `slight`, a part of what matters will do."""
        if (asked := (key, rises, slight)) not in self._shifts:
            self._shifts[asked] = self._compare(key, rises, th.QUIET if slight else 1.0)
        return self._shifts[asked]

    def changed(self, key: Key, *, rises: bool = True) -> Shift | None:
        if key.signal in _FLAGS:  # Most never leave their best value, and need no comparison.
            values = self.present.get(key).value
            if np.count_nonzero(values) == (0 if rises else len(values)):
                return None
        shift = self.shift(key, rises=rises)
        return shift if shift and shift.holds else None

    def metric(self, subject: str, name: str, *, rises: bool = True) -> Shift | None:
        return self.shift(Key(Signal.METRIC, subject, name), rises=rises)

    def shifts(self, subject: str) -> list[Shift]:
        """All that changed about a service or node, in either direction, but for single routes and edges."""
        keys = [key for key in self.keys.get(subject, ()) if not key.route and not key.peer]
        falling = [key for key in keys if key.signal in (Signal.METRIC, Signal.STEP, Signal.LOG)]
        found = [self.changed(key) for key in keys if key.signal is not Signal.STEP]
        return [shift for shift in [*found, *(self.changed(key, rises=False) for key in falling)] if shift]

    def measured(self, measure: Measure, service: str, route: str = "", peer: str = "") -> Iterator[Shift]:
        """The requests as events and as the best metric, whichever can be compared."""
        signal, metrics = MEASURES[measure]
        if events := self.shift(Key(signal, service, "", route, peer)):
            yield events
        key = Key(Signal.METRIC, service, "", route, peer)
        yield from filter(None, (self.shift(key._replace(detail=name)) for name in best(metrics, key, self.past)))

    def requests(self, measure: Measure, service: str, route: str = "", peer: str = "") -> Shift | None:
        """The clearest account of a service's requests, of one route's, or of its calls to a peer."""
        return max(
            self.measured(measure, service, route, peer),
            key=lambda shift: min(shift.evidence, th.proof(th.MAX_TESTS)),
            default=None,
        )

    def rate(self, service: str, route: str = "", peer: str = "") -> tuple[float, float] | None:
        """Requests a second, in the baseline and in the window. None where only a sample of them is known."""
        if shift := self.shift(Key(Signal.METRIC, service, "requests", route, peer)):
            return shift.usual, shift.observed
        key = Key(Signal.FAILURES, service, "", route, peer)
        table = self._table(key)
        before, after = self.past.extent(table, service), self.present.extent(table, service).overlap(self.window)
        if self.past.sampled(table, service) or self.present.sampled(table, service):
            return None
        if not (before.seconds and after.seconds and (key in self.past.series or key in self.present.series)):
            return None
        return len(self.past.get(key)) / before.seconds, len(self.series(key)) / after.seconds

    def busier(self, service: str, route: str = "", peer: str = "") -> bool:
        """Whether these requests have multiplied."""
        rate = self.rate(service, route, peer)
        return bool(rate and rate[1] >= th.FACTOR * rate[0] > 0)

    def _table(self, key: Key) -> Table:
        logged = key.signal in (Signal.LOG, Signal.COMPLAINT)
        served = key.signal in (Signal.FAILURES, Signal.REJECTIONS, Signal.DURATION, Signal.STEP)
        return "logs" if logged or (served and key.subject not in self.present.traced) else "spans"

    def _replaced(self, key: Key, now: Series) -> bool:
        """A pod's log goes with it. An outage is nobody's usual state, so after a restart it needs no baseline."""
        failing = key.signal is Signal.FAILURES and len(now) >= th.FEW and now.value.mean() > th.ALWAYS
        restarted = any(key.subject in c.services and c.time >= self.past.window.start for c in self.context.changes)
        return restarted and (failing or key.signal is Signal.COMPLAINT)

    def _compare(self, key: Key, rises: bool, scale: float) -> Shift | None:
        measure = self._samples if key.signal is Signal.METRIC else self._events
        sides = self._sides.get(key) or measure(key)
        if sides is None:
            return None
        usual, observed, count, blocks = sides
        if count:  # Both directions need the same. A series that is missing may yet be added for a prediction.
            self._sides[key] = sides
        sign, smallest = 1 if rises else -1, scale * least(key, usual, rises=rises)
        if not smallest and rises:  # It was zero, so only its own peaks give a scale.
            smallest = float(np.abs(self.past.get(key).value).max(initial=0)) or abs(observed) / th.UNKNOWN_FACTOR
        evidence = 0.0
        if smallest and sign * (observed - usual) >= smallest:
            before, after, independent, noise = blocks()
            before, after = sign * (before - usual), sign * (after - usual)
            evidence = statistics.evidence(before, after, smallest, independent=independent, noise=noise)
        return Shift(key, rises, usual, observed, smallest, evidence, self.window, count)

    def _samples(self, key: Key) -> "_Sides | None":
        before, after = self.past.get(key), self.series(key)
        if len(before) < th.MIN_BASELINE or not len(after):
            return None
        lookback = self.present.lookback(key.detail)

        def blocks() -> tuple[Floats, Floats, float, float]:
            step = float(before.time[-1] - before.time[0]) / (len(before) - 1)
            stride = statistics.stride(lookback, step)
            fresh = after.within(Window(self.window.start + lookback - 1e-3, np.inf)) if self.held_back else after.value
            taken = fresh[::stride] if self.held_back else fresh[::-stride]
            return before.value, taken, len(before) / stride, 0.0

        return statistics.median(before.value), statistics.mean(after.value), len(after), blocks

    def _events(self, key: Key) -> "_Sides | None":
        before, after, info, table = self.past.get(key), self.series(key), meaning_of(key), self._table(key)
        writer = key.subject if table == "logs" and (key.signal is not Signal.COMPLAINT or key.peer) else None
        earlier, later = self.past.extent(table, writer), self.present.extent(table, writer).overlap(self.window)
        counted = info.role == "log"
        if writer and not earlier.seconds and self._replaced(key, after):
            earlier = Window(self.past.window.end - th.DETAIL, self.past.window.end)
            calm = np.arange(earlier.start, earlier.end) + 1
            before = before if counted else Series(calm, np.zeros(len(calm)))

        def cut(series: Series, window: Window) -> statistics.Blocks:
            return statistics.blocks(series.time, series.value, *window, th.BLOCK, rate=counted)

        if counted:
            if earlier.seconds < th.MIN_BASELINE * th.BLOCK or not later.seconds:
                return None
            usual = statistics.usual_mean(cut(before, earlier).mean) if len(before) else 0.0
            observed = 60 * len(after) / later.seconds
        elif len(before) < th.MIN_BASELINE or not len(after):
            return None
        else:
            usual, observed = statistics.usual_mean(before.value), statistics.mean(after.value)

        def blocks() -> tuple[Floats, Floats, float, float]:
            old, new = cut(before, earlier), cut(after, later)
            if not len(old.mean) or not len(new.mean):
                return np.zeros(1), np.empty(0), 0, 0.0
            # A baseline that happens to hold no such event does not show that there is none.
            if counted:
                noise = (60 / th.BLOCK) ** 2 * (usual * th.BLOCK / 60 + 1 / len(old.mean))
            elif info.unit == "ratio":
                rare = min(usual, 1 - usual) + 1 / (len(before) + 1)
                noise = rare / statistics.median(new.events)
            else:
                noise = usual**2 / len(before)
            return old.mean, new.mean, len(old.mean), noise

        return usual, observed, len(after), blocks


_Sides = tuple[float, float, int, Callable[[], tuple[Floats, Floats, float, float]]]
"""The usual and the observed value, the count, and a way to get what the test needs, which most series never do."""
