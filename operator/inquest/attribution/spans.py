"""Harm split by spans: each failure goes to where it started, and each added second to the span that spent it."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from inquest import thresholds as th
from inquest.attribution.origins import Origin, Part, Split
from inquest.signals.comparison import Comparison, Measure
from inquest.signals.series import Floats, Ints, Key, Mask, follow, groups
from inquest.signals.statistics import usual_mean
from inquest.signals.traces import Traces

MAX_FAILURES = 2000
"""Failed requests that are followed one by one. Of more, an even sample is taken."""


class Work(NamedTuple):
    """A kind of span."""

    service: str
    callee: str
    operation: str


class Usual(NamedTuple):
    own: float
    duration: float
    bad: float
    """The share that fail or are refused."""
    each: float
    """How many there are for each request of the service."""


_USUAL: WeakKeyDictionary[Traces, dict[Work, Usual]] = WeakKeyDictionary()


def split(view: Comparison, measure: Measure, key: Key) -> Split | None:
    """The harm to the requests or calls that `key` is about. None if their spans are too few, or do not show it."""
    past = view.past.traces
    calls = past.parent[(past.callee >= 0) & (past.service == past.number(key.subject))]
    # Where a service's calls are not linked to its requests, all of their time and failures would look like its own.
    if not len(past.time) or (not key.peer and (calls < 0).sum() > th.MAJORITY * len(calls)):
        return None
    requests = _Requests(view, view.present.traces, key)
    if measure == "latency":
        shifts = [
            shift for shift in view.measured(measure, key.subject, key.route, key.peer) if "_p" not in shift.key.detail
        ]
        added = th.FITS * max((shift.change for shift in shifts), default=0.0)
        if found := requests.waiting(added):
            return found
        # A sample may miss the few requests that take all the time. The searches for slow ones do not.
        searched = _Requests(view, view.present.searched_traces, key, searched=True)
        searched.roots &= ~searched.spans.sampled
        return searched.waiting(added)
    if measure == "failures" and (requests.roots & requests.spans.error).sum() < 2 * th.FEW:
        requests = _Requests(view, view.present.searched_traces, key, searched=True)
    return requests.failures(requests.spans.rejected if measure == "rejections" else requests.spans.error)


def _works(spans: Traces) -> list[tuple[Work, Ints]]:
    names = ["", *spans.names]
    kinds = groups(spans.time, spans.service, spans.callee + 1, spans.operation)
    return [
        (Work(names[service + 1], names[callee], spans.operations[op]), rows) for (service, callee, op), rows in kinds
    ]


def _usual(spans: Traces) -> dict[Work, Usual]:
    requests = np.maximum(np.bincount(spans.service[spans.request], minlength=len(spans.names)), 1)
    bad = spans.error | spans.refused
    return {
        work: Usual(
            usual_mean(spans.own_time[rows]),
            usual_mean(spans.duration[rows]),
            usual_mean(bad[rows].astype(float)),
            len(rows) / requests[spans.service[rows[0]]],
        )
        for work, rows in _works(spans)
    }


class _Kinds:
    """Each span's kind, and what is usual for it."""

    def __init__(self, spans: Traces, past: Traces) -> None:
        self.past = past
        if past not in _USUAL:
            _USUAL[past] = _usual(past)
        found = _works(spans)
        self.works, self.work = [work for work, _ in found], np.zeros(len(spans.time), np.int64)
        for number, (_, rows) in enumerate(found):
            self.work[rows] = number
        usual = [_USUAL[past].get(work) for work in self.works]
        self.new = np.array([each is None for each in usual], bool)
        self.own, self.duration, self.bad, self.each = np.array([e or (0.0,) * 4 for e in usual]).reshape(-1, 4).T
        # A call whose other end is missing takes all of its time itself.
        self.expected: Floats = np.where(spans.unanswered, self.duration[self.work], self.own[self.work])


_KINDS: WeakKeyDictionary[Traces, _Kinds] = WeakKeyDictionary()


class _Requests:
    """The requests that a harm is about, with the spans below them."""

    def __init__(self, view: Comparison, spans: Traces, key: Key, *, searched: bool = False) -> None:
        """With `searched`, also those that are not part of the sample."""
        if spans not in _KINDS or _KINDS[spans].past is not view.past.traces:
            _KINDS[spans] = _Kinds(spans, view.past.traces)
        self.view, self.kinds, self.spans = view, _KINDS[spans], spans
        chosen = spans.callee == spans.number(key.peer) if key.peer else spans.request
        if key.route:  # A metric's route may lack the method that the span's name has.
            fits = [name == key.route or name.endswith(f" {key.route}") for name in spans.operations]
            chosen = chosen & np.array(fits, bool)[spans.operation]
        elif not searched:
            chosen = chosen & spans.sampled
        # A request that outlasts the data has lost its later spans.
        inside = (spans.time > view.window.start) & (spans.time <= view.window.end)
        whole = spans.time + spans.duration <= view.present.window.end
        self.roots: Mask = chosen & (spans.service == spans.number(key.subject)) & inside & whole

    @cached_property
    def _below(self) -> tuple[Ints, Floats]:
        """The spans of these requests, and the part of each one's time for which its request waited."""
        spans, index = self.spans, np.arange(len(self.roots))
        top = self.roots | (spans.parent < 0)
        above = np.where(top, index, spans.parent)
        weight = np.where(top, 1.0, spans.awaited / np.maximum(spans.duration, 1e-12))
        for _ in range(len(index).bit_length()):  # Each round doubles the distance.
            if top[above].all():
                break
            weight, above = weight * weight[above], above[above]
        rows = np.flatnonzero(self.roots[above])
        return rows, weight[rows]

    def waiting(self, least: float) -> Split | None:
        """None unless these requests take at least `least` seconds longer than usual, on average."""
        spans, kinds, roots = self.spans, self.kinds, np.flatnonzero(self.roots)
        total = float((spans.duration[roots] - kinds.duration[kinds.work[roots]]).sum())
        if len(roots) < th.MIN_BASELINE or total < least * len(roots):
            return None
        rows, weight = self._below
        work = kinds.work[rows]
        added = weight * (spans.own_time[rows] - kinds.expected[rows])
        parts: Split = defaultdict(float)
        label = work * 2 + spans.unanswered[rows]
        sums, (_, firsts) = np.bincount(label, added), np.unique(label, return_index=True)
        for row, seconds in zip(rows[firsts], sums[label[firsts]], strict=True):
            parts[self._origin(row)] += seconds
        for origin, seconds in self._more_calls(rows, total - float(added.sum())).items():
            parts[origin] += seconds
        return _fractions(parts, total)

    def _more_calls(self, rows: Ints, seconds: float) -> Split:
        """What slower spans leave unexplained may be more of them: calls that a service has multiplied."""
        spans, kinds = self.spans, self.kinds
        now = (spans.time > self.view.window.start) & (spans.time <= self.view.window.end)
        requests = np.maximum(np.bincount(spans.service[spans.request & now], minlength=len(spans.names)), 1)
        counts = np.bincount(kinds.work[now], minlength=len(kinds.works))
        calls = rows[spans.callee[rows] >= 0]
        parts: Split = {}
        for number, ours in zip(*np.unique(kinds.work[calls], return_counts=True), strict=True):
            work = kinds.works[number]
            each = counts[number] / requests[spans.number(work.service)]
            if each >= th.FACTOR * kinds.each[number] > 0:
                origin = Origin(Part.MORE_CALLS, *work)
                parts[origin] = ours * (1 - kinds.each[number] / each) * kinds.duration[number]
        scale = min(max(seconds, 0.0) / (sum(parts.values()) or 1.0), 1.0)
        return {origin: value * scale for origin, value in parts.items()}

    def failures(self, failed: Mask) -> Split | None:
        kinds = self.kinds
        roots = np.flatnonzero(self.roots & failed)
        if len(roots) < th.MIN_BASELINE:
            return None
        parts: Split = defaultdict(float)
        ends = follow(self._failed_child)[roots]
        served = np.bincount(kinds.work[self._below[0]], minlength=len(kinds.works))
        counts = np.bincount(kinds.work[ends], minlength=len(kinds.works))
        # Of each kind's failures, as many as are usual are the background.
        excess = np.maximum(counts - kinds.bad * served, 0) / np.maximum(counts, 1)
        stride = len(ends) // MAX_FAILURES + 1
        for row in ends[::stride]:
            parts[self._failure(row)] += excess[kinds.work[row]] * stride
        return _fractions(parts, len(roots) - float(kinds.bad[kinds.work[self.roots]].sum()))

    @cached_property
    def _failed_child(self) -> Ints:
        """For each span, the last child that failed or was refused; or itself."""
        spans = self.spans
        bad = spans.error | spans.refused
        index = np.arange(len(bad))
        # Instrumentation often leaves the spans between a failed call and its failed request unmarked.
        passes = ~bad & ~spans.request & (spans.callee < 0) & (spans.parent >= 0)
        landing = follow(np.where(passes, spans.parent, index))
        children = np.flatnonzero(bad & (spans.parent >= 0) & ~spans.consumes)
        children = children[np.lexsort(((spans.time + spans.duration)[children], spans.error[children]))]
        index[landing[spans.parent[children]]] = children
        return index

    @cached_property
    def _slowest(self) -> Ints:
        """For each span, the one below it, or itself, that accounts for most of its added time."""
        spans, kinds = self.spans, self.kinds
        added = spans.duration - kinds.duration[kinds.work]
        children = np.flatnonzero((spans.parent >= 0) & ~spans.consumes)
        children = children[added[children] > (spans.own_time - kinds.expected)[spans.parent[children]]]
        children = children[np.argsort(added[children], kind="stable")]
        index = np.arange(len(added))
        index[spans.parent[children]] = children
        return follow(index)

    def _failure(self, row: int) -> Origin:
        spans = self.spans
        origin, parent = self._origin(row), spans.parent[row]
        if spans.refused[row] and not spans.error[row] and not origin.peer:
            caller = spans.names[spans.service[parent]] if parent >= 0 else ""
            return Origin(Part.REJECTED, caller, origin.service, origin.operation) if caller else origin
        if origin.part is not Part.TRANSIT or spans.own_time[row] >= th.MAJORITY * spans.duration[row]:
            return origin
        # The call failed and the callee did not: the caller stopped waiting. That is the callee's if it became slow.
        server = spans.remote[row]
        work = self.kinds.works[self.kinds.work[server]]
        slower = self.view.requests("latency", work.service, work.operation)
        if slower and slower.holds:
            return self._origin(self._slowest[server])
        return (
            origin._replace(part=Part.GAVE_UP) if spans.duration[server] >= th.ALWAYS * spans.duration[row] else origin
        )

    def _origin(self, row: int) -> Origin:
        work = self.kinds.works[self.kinds.work[row]]
        if not work.callee:
            return Origin(Part.OWN, work.service, operation=work.operation)
        if self.kinds.new[self.kinds.work[row]] and not (self.spans.error[row] or self.spans.refused[row]):
            return Origin(Part.MORE_CALLS, *work)
        silent = Part.UNANSWERED if work.callee in self.view.present.traced else Part.CALL
        return Origin(Part.TRANSIT if self.spans.answered[row] else silent, *work)


def _fractions(parts: Split, total: float) -> Split:
    positive = {origin: float(value) for origin, value in parts.items() if value > 0}
    whole = max(total, sum(positive.values()))
    return {origin: value / whole for origin, value in positive.items()}
