"""Compare a window with the baseline, series by series and in both directions.

Detection and proof are this same comparison: they differ in the data that they are given and in the bar.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from inquest.analysis import thresholds as th
from inquest.analysis.chance import binomial, fisher
from inquest.analysis.forecast import Band, band, median
from inquest.analysis.measures import Measures
from inquest.analysis.measures.series import Floats, Key, Mask, Series
from inquest.analysis.ramps import Ramp
from inquest.evidence.tables import Window
from inquest.resource.hypothesis import Signal


@dataclass(frozen=True)
class Shift:
    """How one series in a window compares with its baseline."""

    key: Key
    rises: bool
    window: Window
    holds: bool
    """The change clears the bar."""
    usual: float
    observed: float
    """A metric's value, a duration, a share of requests, or lines a minute."""
    threshold: float
    hits: int
    total: int
    strength: float = 0.0
    """The size of the change, in doublings."""
    parties: Counter[str] = field(default_factory=Counter)
    """The pods, callers or callees of the hits."""
    began: float | None = None
    """When the hits became frequent."""
    stale: bool = False
    """The series was already at this level when the baseline ended."""

    @property
    def change(self) -> float:
        return abs(self.observed - self.usual)


class Comparison:
    """The baseline in `past`, against windows of `present`."""

    def __init__(
        self, past: Measures, baseline: Window, present: Measures, ramps: dict[Key, Ramp], *, trim: bool = False
    ) -> None:
        """With `trim`, a metric's sample counts only if all the data behind it lies inside the window."""
        self._trim = trim
        self.past, self.baseline, self.present, self.ramps = past, baseline, present, ramps
        self._before: dict[Key, Series] = {}
        self._bands: dict[tuple[Key, th.Bar], Band] = {}

    def before(self, key: Key) -> Series:
        if key not in self._before:
            ramp = self.ramps.get(key)
            self._before[key] = ramp.before if ramp else self.past.get(key).during(self.baseline)
        return self._before[key]

    def after(self, key: Key, window: Window) -> Series:
        if key.signal is Signal.METRIC and self._trim:
            window = Window(window.start + self.present.lookback(key.detail), window.end)
        return self.present.get(key).during(window)

    def factor(self, key: Key, window: Window) -> float | None:
        """The series' mean in the window over its usual value, whether or not that is a shift."""
        before, after = self.before(key), self._roughly(key, window)
        usual = median(before.value) if len(before) else 0.0
        return float(after.mean()) / usual if len(after) and usual > 0 else None

    def level(self, key: Key, window: Window | None = None) -> float:
        """The series' mean in the window, or in the baseline. Zero without samples."""
        values = self._roughly(key, window) if window else self.before(key).value
        return float(values.mean()) if len(values) else 0.0

    def _roughly(self, key: Key, window: Window) -> Floats:
        """For context, though not for proof, the last sample will do even if it reaches back past the window."""
        values = self.after(key, window).value
        return values if len(values) else self.present.get(key).within(window)[-1:]

    def survey(self, windows: Iterable[Window], bar: th.Bar) -> list[Shift]:
        """Every shift, from the first of the windows that shows it."""
        if not (windows := list(windows)):
            return []
        widest = max(windows, key=lambda window: window.seconds)
        stopped = (key for key in self.past.series if key.signal is Signal.LOG)
        found = (
            self.first(key, rises, windows, bar)
            for key in dict.fromkeys([*self.present.series, *stopped])
            for rises in self._directions(key, widest, bar)
        )
        return [shift for shift in found if shift and shift.holds]

    def first(self, key: Key, rises: bool, windows: Iterable[Window], bar: th.Bar) -> Shift | None:
        """The comparison in the first window in which it holds; failing that, in the first that has data."""
        missed = None
        for window in windows:
            shift = self.compare(key, rises, window, bar)
            if shift and shift.holds:
                return shift
            missed = missed or shift
            if shift and not shift.hits:
                break
        return missed

    def compare(self, key: Key, rises: bool, window: Window, bar: th.Bar) -> Shift | None:
        """None where either side has no data, which is never evidence."""
        before, after = self.before(key), self.after(key, window)
        if key.signal in (Signal.LOG, Signal.COMPLAINT):
            return self._count(key, rises, window, bar, before, after)
        # Calls to an address that nobody called before can fail too.
        if not len(after) or (len(before) < th.MIN_BASELINE and key.signal is not Signal.UNANSWERED):
            return None
        if key.signal is Signal.METRIC:
            return self._gauge(key, rises, window, bar, before, after)
        if key.signal in (Signal.OWN_TIME, Signal.TRANSIT_TIME):
            return _duration(key, window, bar, before, after) if rises else None
        if key.signal is Signal.UNANSWERED and len(before) < th.MIN_BASELINE:
            witnesses = [self.before(Key(Signal.ERRORS, caller)) for caller in after.parties()]
            if not (requests := max(map(len, witnesses), default=0)) or before.value.any():
                return None
            before = Series(np.zeros(requests), np.zeros(requests))
        return _share(key, rises, window, bar, before, after)

    def _directions(self, key: Key, window: Window, bar: th.Bar) -> list[bool]:
        """Whether the series may have risen (True) or fallen (False): a quick way out for the many that did neither."""
        after = self.present.get(key).within(window)
        if key.signal in (Signal.LOG, Signal.COMPLAINT):
            stopped = key.signal is Signal.LOG and len(self.before(key)) >= 2 * th.MIN_BASELINE
            return [True] * (len(after) >= bar.events) + [False] * stopped
        if not len(after):
            return []
        if key.signal in (Signal.ERRORS, Signal.UNANSWERED):
            return [True] * bool(np.count_nonzero(after) >= bar.events)
        if key.signal is Signal.STEP:
            return [False] * bool(len(after) - np.count_nonzero(after) >= bar.events)
        meaning = th.gauge(key.detail) if key.signal is Signal.METRIC else th.SLOW_SPAN
        if (peak := after.max()) < meaning.least and meaning.family not in _TWO_SIDED:
            return []
        if len(before := self.before(key).value) < th.MIN_BASELINE:
            return []
        usual = median(before)
        rises = usual < 0 or peak > max(usual * meaning.ratio, usual + meaning.least)
        falls = meaning.family in _TWO_SIDED and (usual <= 0 or after.min() < usual / meaning.ratio)
        return [True] * bool(rises) + [False] * bool(falls)

    def _gauge(self, key: Key, rises: bool, window: Window, bar: th.Bar, before: Series, after: Series) -> Shift:
        if (key, bar) not in self._bands:
            self._bands[key, bar] = band(key.detail, before.value, bar)
        low, usual, high = self._bands[key, bar]
        sign, threshold = (1, high) if rises else (-1, low)
        outside = sign * after.value > sign * threshold
        hits, total = int(np.count_nonzero(outside)), len(after)
        observed = median(after.value[outside] if hits else after.value)
        shift = Shift(key, rises, window, False, usual, observed, threshold, hits, total)
        # Among many samples a quarter will do, since a fault may come in bursts.
        if hits < total * (0.5 if total < 12 else 0.25) or hits < min(bar.events - 1, total):
            return shift

        # A rate smears one burst over several samples, which are then not so many witnesses.
        brief = hits < total / 2 and np.ptp(after.time[outside]) < 2 * self.present.lookback(key.detail)
        if brief and bar.spread:
            return shift

        # Some series leave any band now and then. One earlier excursion is an incident; several are a habit.
        earlier = sign * before.value > max(sign * threshold, sign * (usual + observed) / 2)
        edges = np.flatnonzero(np.diff(earlier, prepend=False, append=False))
        lengths = edges[1::2] - edges[::2]
        rate = len(lengths) / len(before) if len(lengths) > 1 else 0.0
        # Nothing is proven by what the series did as long, more than once, before the trouble began.
        if bar.spread and np.count_nonzero(lengths >= max(hits, 2)) > 1:
            return shift
        if binomial(hits, total, rate) > math.sqrt(bar.chance) / 2:
            return shift
        if (witnesses := self._requests_behind(key, after[outside])) < bar.events:
            return shift
        if key.detail == "error_ratio" and bar.spread and math.isfinite(witnesses):
            requests = round(witnesses * total / float(after.value[outside].sum()))
            if binomial(int(witnesses), requests, max(float(before.value.mean()), th.BACKGROUND_ERRORS)) > bar.chance:
                return shift
        floor = th.gauge(key.detail).least / 2 or max(abs(usual), abs(observed)) / 30
        size = abs(math.log2((abs(observed) + floor) / (abs(usual) + floor)))
        sure = math.sqrt(hits / total) * (1 - rate) * (1 - 1 / (1 + witnesses / th.FEW_REQUESTS))
        last = before.value[before.time >= self.baseline.end - max(th.BURST_GAP, self.past.metrics.step - 1)]
        stale = key not in self.ramps and len(last) and (sign * last >= sign * (usual + 0.8 * (observed - usual))).all()
        return replace(shift, holds=True, strength=size * sure, began=_began(after[outside]), stale=bool(stale))

    def _requests_behind(self, key: Key, samples: Series) -> float:
        """How many requests set these values: at low traffic, a ratio or a percentile is one request's luck."""
        requests = self.present.get(Key(Signal.METRIC, key.subject, "requests"))
        step, family = self.present.metrics.step or self.past.metrics.step, th.gauge(key.detail).family
        if family not in ("errors", "latency") or not len(requests) or not step:
            return math.inf
        share = samples.value if family == "errors" else th.tail(key.detail)
        # A rate of zero beside a value means that the rate counts only some requests, such as those that succeed.
        rate = np.interp(samples.time, requests.time, requests.value)
        rate[rate <= 0] = requests.value.max() or math.inf
        behind = float((share * rate).sum()) * step + 0.5
        # However few requests there are, each window that does not overlap the others took one.
        windows = len(samples) * step / max(self.present.lookback(key.detail), step, 30.0)
        return behind if family == "errors" else max(behind, windows)

    def _count(self, key: Key, rises: bool, window: Window, bar: th.Bar, before: Series, after: Series) -> Shift | None:
        """Lines are set against time and the request rate; capped logs, against the service's other lines."""
        writer = key.subject if key.signal is Signal.LOG else next(iter(after.parties()), None)
        lived = Window(max(self.baseline.start, self.past.first_seen(writer)), self.baseline.end)
        then, now = self.past.covered("logs", writer, lived), self.present.covered("logs", writer, window)
        if min(then, now) < 1:
            return None
        usual, observed = 60 * len(before) / then, 60 * len(after) / now
        threshold = usual * (th.EVENT_FACTOR if rises else th.STOP_FACTOR**2)
        hits = (len(after) if observed > usual else 0) if rises else int(observed < usual / 2)
        shift = Shift(key, rises, window, False, usual, observed, threshold, hits, len(after))
        # Complaints stand for failed requests, so they must be as large a share of the traced ones as failures must.
        served = len(self.after(Key(Signal.ERRORS, key.subject), window)) if key.signal is Signal.COMPLAINT else 0
        if (
            (observed <= threshold or len(after) < max(bar.events, bar.share * served))
            if rises
            else observed >= threshold
        ):
            return shift

        everything = Key(Signal.LOG, writer or "")
        capped = self.past.sampled("logs", everything.subject) or self.present.sampled("logs", everything.subject)
        if key.detail and (capped or not rises) and key.signal is Signal.LOG:
            then, now = len(self.before(everything)), len(self.after(everything, window))
        elif capped and not (rises and not len(before)):
            return None
        elif rises:
            now *= max(self.factor(Key(Signal.METRIC, everything.subject, "requests"), window) or 1, 1)
        if not then or not now:
            return None
        more, fewer, odds = (len(after), len(before), now / then) if rises else (len(before), len(after), then / now)
        factor = (more + 0.5) / (fewer * odds + 0.5)
        holds = (
            more >= th.EVENT_FACTOR * fewer * odds
            and binomial(more, more + fewer, odds / (1 + odds)) <= bar.chance
            and (not rises or _spread_out(after.time, window, bar))
        )
        return replace(shift, holds=holds, strength=min(math.log2(factor), 5.0), parties=after.parties())


def looks_back(window: Window) -> list[Window]:
    """The window, then its last half and quarter: the true onset may lie anywhere in it."""
    return [Window(window.end - window.seconds / part, window.end) for part in (1, 2, 4)]


_TWO_SIDED = ("traffic", "network", "other")
"""Kinds of metric in which a fall can be trouble. Fewer errors, or less delay or load, never are."""


def _until_first(before: Series, hit: Mask) -> Series:
    """A symptom shows late, so a baseline whose only hits are in its last moments is cut short of them."""
    first = int(hit.argmax())
    early = hit[first] and first >= 2 * th.MIN_BASELINE and before.time[-1] - before.time[first] <= th.LATE_ONSET
    return before[:first] if early else before


def _began(hits: Series) -> float | None:
    """A stray early hit is not the beginning, so the slight ones and the first tenth are passed over."""
    times = hits.time[hits.value >= median(hits.value) / 10] if len(hits) else hits.time
    return float(times[len(times) // 10]) if len(times) else None


def _spread_out(times: Floats, window: Window, bar: th.Bar) -> bool:
    """Whether the events are more than one hiccup, and in a long window, more than one hiccup and a stray."""
    if bar.spread and window.seconds >= th.LONG_WINDOW and len(times) > bar.events:
        return bool(min(times[-1] - times[1], times[-2] - times[0]) >= 2 * bar.spread)
    return bool(times[-1] - times[0] >= bar.spread)


def _events(
    bar: th.Bar, share: float, window: Window, before: Mask, after: Series, hit: Mask
) -> tuple[bool, Counter[str]]:
    """Whether the hits are many enough, spread out, and too many for the baseline's rate."""
    hits, earlier = after[hit], int(np.count_nonzero(before))
    holds = (
        len(hits) >= max(bar.events, share * len(after))
        and _spread_out(hits.time, window, bar)
        and fisher(len(hits), len(after), earlier, len(before)) <= bar.chance
    )
    return holds, hits.parties() if holds else Counter()


def _share(key: Key, rises: bool, window: Window, bar: th.Bar, before: Series, after: Series) -> Shift:
    before = _until_first(before, (before.value > 0) == rises) if rises else before
    usual, observed = (int(np.count_nonzero(side.value)) / len(side) for side in (before, after))
    hit = (after.value > 0) == rises
    if rises:
        threshold = max(min(usual * th.EVENT_FACTOR, (1 + usual) / 2), bar.share)
        strength = math.log2((observed + 0.01) / (usual + 0.01))
    else:
        threshold = usual * th.STOP_FACTOR**bar.margin
        # A step that always came and now never does is a branch in the code. One that merely thins is a mix of traffic.
        strength = usual * (1 - observed / (usual or 1)) ** 3 * (1.5 + min(math.log2(len(after)), 4.0))
    shift = Shift(
        key, rises, window, False, usual, observed, threshold, int(np.count_nonzero(hit)), len(after), strength
    )
    if not ((observed >= threshold) if rises else (observed <= threshold and usual > 0)):
        return shift
    holds, parties = _events(bar, bar.share, window, (before.value > 0) == rises, after, hit)
    return replace(shift, holds=holds, parties=parties, began=_began(after[hit]))


def _duration(key: Key, window: Window, bar: th.Bar, before: Series, after: Series) -> Shift:
    """Slow spans are counted, not averaged, so that pauses and one slow replica show as well as a general delay."""
    usual = median(before.value)
    threshold = max(usual * th.SLOW_SPAN.ratio**bar.margin, usual + th.SLOW_SPAN.least)
    if not (slow := after.value > threshold).any():
        return Shift(key, True, window, False, usual, median(after.value), threshold, 0, len(after))
    # Jitter crosses a low threshold often, and would drown a few requests that take a hundred times as long.
    threshold = max(threshold, float(np.sort(after.value[slow])[int(slow.sum() * 0.75)]) / 4)
    slow, earlier = after.value > threshold, _until_first(before, before.value > threshold).value > threshold
    share, observed = float(slow.mean()), median(after.value[slow])
    holds, parties = _events(
        bar,
        max(bar.share * (1 if observed > 10 * usual else 2), min(th.EVENT_FACTOR * earlier.mean(), 0.9)),
        window,
        earlier,
        after,
        slow,
    )
    floor = th.SLOW_SPAN.least / 2
    strength = (
        math.log2((usual + (share - earlier.mean()) * (observed - usual) + floor) / (usual + floor)) if holds else 0
    )
    hits = after[slow]
    return Shift(
        key, True, window, holds, usual, observed, threshold, len(hits), len(after), strength, parties, _began(hits)
    )
