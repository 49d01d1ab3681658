"""When a symptom began and ended, found with no baseline given.

The calm level is that of the earliest third of the data, or of all before the time of notice if that is lower: the
episode may fill more than half of what was read, and an earlier incident may sit at its start.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from inquest.analysis import thresholds as th
from inquest.analysis.forecast import band, median
from inquest.analysis.measures import Measures
from inquest.analysis.measures.logs import is_error
from inquest.analysis.measures.series import Floats, Ints, Key, Series
from inquest.evidence.tables import Window
from inquest.resource.hypothesis import Signal

BUCKET = 5.0
"""Seconds of spans or lines that make one sample, where there are no metrics."""
COARSE = 45.0
"""From this step on, one sample is as long as a blip, and a calm one ends an episode."""
_FAINT = 0.15
"""An error ratio up to this may be the work of a few stray failures."""
_SYMPTOMS = ("errors", "latency", "cpu", "throttling", "memory")


@dataclass(frozen=True)
class Episode:
    key: Key
    window: Window
    """From the last calm sample to the last troubled one."""
    step: float
    """Seconds between the samples of its own series."""
    ongoing: bool
    """It lasts to the end of the data."""
    weight: float
    risen: float
    """Since when it has been at least half as bad as at the time of notice."""
    waning: float | None = None
    """If most of the harm was done in its first half, the time by which half of it was done."""
    faint: bool = False
    """Most requests succeeded throughout. Luck then decides which samples show it, so it may outlast its window."""


def is_harm(key: Key) -> bool:
    """Whether users feel it."""
    return key.detail == "error_lines" or th.gauge(key.detail).family in ("errors", "latency")


def symptoms(measures: Measures, service: str | None) -> list[tuple[Key, Series]]:
    """The series in which people notice trouble: of one service, or of all."""
    found = [
        (key, _without_strays(series, key, measures))
        for key, series in measures.metrics.series.items()
        if service in (None, key.subject) and th.gauge(key.detail).family in _SYMPTOMS and "p99" not in key.detail
    ]
    if any(is_harm(key) for key, _ in found):
        return found
    return found + (list(_from_spans(measures, service)) or list(_from_logs(measures, service)))


def _without_strays(series: Series, key: Key, measures: Measures) -> Series:
    """Every service fails a request now and then. An error ratio that a stray few account for is taken as calm."""
    requests = measures.get(key._replace(detail="requests"))
    if key.detail != "error_ratio" or not len(requests):
        return series
    reach = max(measures.lookback(key.detail), measures.metrics.step)
    requests_in_reach = np.interp(series.time, requests.time, requests.value) * reach
    failures = series.value * requests_in_reach
    real = (failures > 2.5 + 3 * th.BACKGROUND_ERRORS * requests_in_reach) | (series.value > _FAINT)
    return Series(series.time, np.where(real, series.value, 0.0))


def _from_spans(measures: Measures, service: str | None) -> Iterator[tuple[Key, Series]]:
    """Its calls count as well as its answers: one that falls back or swallows errors still answers with success."""
    traces = measures.traces
    signs = (
        ("error_ratio", traces.error, traces.entry),
        ("latency_mean", traces.duration, traces.entry),
        ("error_ratio", traces.error, traces.callee >= 0),
    )
    for index, name in enumerate(traces.names):
        for metric, value, where in signs if service in (None, name) else ():
            if len(rows := np.flatnonzero(where & (traces.service == index))):
                slots, slot, counts = np.unique(traces.time[rows] // BUCKET, return_inverse=True, return_counts=True)
                yield (
                    Key(Signal.METRIC, name, metric),
                    Series((slots + 1) * BUCKET, np.bincount(slot, value[rows]) / counts),
                )


def _from_logs(measures: Measures, service: str | None) -> Iterator[tuple[Key, Series]]:
    logs = measures.logs
    failing = np.array([is_error(text) for text in logs.templates], bool)[logs.template]
    for index, name in enumerate(logs.names):
        if service in (None, name):
            slots = np.arange(logs.time.min() // BUCKET, logs.time.max() // BUCKET + 1)
            slot = (logs.time[failing & (logs.service == index)] // BUCKET - slots[0]).astype(np.int64)
            yield (
                Key(Signal.METRIC, name, "error_lines"),
                Series((slots + 1) * BUCKET, np.bincount(slot, minlength=len(slots)).astype(float)),
            )


def episodes(series: Iterable[tuple[Key, Series]], noticed: float, measures: Measures) -> list[Episode]:
    """The stretches in which any of the series is above its band."""
    return [episode for key, one in series for episode in _episodes(key, one, noticed, measures.lookback(key.detail))]


def _episodes(key: Key, series: Series, noticed: float, lookback: float) -> Iterator[Episode]:
    metric, time, value = key.detail, series.time, series.value
    known = int(time.searchsorted(noticed, "right"))
    if known < th.MIN_BASELINE or value.max() <= value.min() + th.gauge(metric).least:
        return
    calm = min(value[: max(known // 3, th.MIN_BASELINE)], value[:known], key=median)
    _, usual, high = band(metric, calm, th.detection())
    if not len(troubled := np.flatnonzero(value > high)):
        return
    step = median(np.diff(time))
    size = np.log2((np.maximum(value, usual) + high - usual + 1e-12) / (high + 1e-12))
    # Stray samples just over the band are noise, and must not string an episode out into the past.
    troubled = troubled[size[troubled] >= _typical(size[troubled]) / 4]
    gap = 1.5 * step if step >= COARSE else max(th.BURST_GAP, 1.5 * step)
    for run in np.split(troubled, np.flatnonzero(np.diff(time[troubled]) > gap) + 1):
        run = _core(run, value - usual)
        start, end = time[run[0]] - step, time[run[-1]]
        ongoing = bool(time[-1] - end <= max(np.diff(time[run], prepend=start).max() - step, step / 2))
        if not ongoing:
            end = max(end - max(lookback - step, 0), time[run[0]])
        if len(run) >= (1 if step >= COARSE or ongoing else 2):
            weight = float(size[run].sum()) * step * th.gauge(metric).weight
            # With next to no calm before it, it may be the tail of something else, or the series starting up.
            weight *= min(max(start - time[0], step) / th.BURST_GAP, 1.0) ** 2
            if th.gauge(metric).family == "latency":
                weight *= min((median(value[run]) - usual) / (2 * th.NOTICEABLE), 1.0)
            harm = np.cumsum(value[run] - usual)
            half = float(time[run[harm.searchsorted(harm[-1] / 2)]])
            waning = half - lookback / 2 if half < start + 0.45 * (time[run[-1]] - start) else None
            faint = metric == "error_ratio" and bool(value[run].max() < 0.5)
            seen = int(np.clip(time.searchsorted(noticed), run[0], run[-1]))
            lower = np.flatnonzero(value[run[0] : seen] - usual < (value[seen] - usual) / 2)
            risen = float(time[run[0] + lower.max(initial=-1) + 1])
            yield Episode(key, Window(float(start), float(end)), step, ongoing, weight, risen, waning, faint)


def _core(run: Ints, excess: Floats) -> Ints:
    """Without the lesser stretches at its ends. A fault's bursts are alike, while noise beside it is smaller."""
    stretches = np.split(run, np.flatnonzero(np.diff(run) > 2) + 1)
    weights = np.array([excess[stretch].sum() for stretch in stretches])
    kept = np.flatnonzero(weights >= weights.max() / 3)
    return np.concatenate(stretches[kept[0] : kept[-1] + 1])


def _typical(sizes: Floats) -> float:
    """The size of the samples that make up most of the trouble."""
    ordered = np.sort(sizes)
    return float(ordered[np.cumsum(ordered).searchsorted(ordered.sum() / 2)])


def around(found: list[Episode], noticed: float, slack: float, *, prefer_current: float = 4.0) -> Episode | None:
    """The weightiest episode that was under way within `slack` seconds of the time of notice.

    It starts with the earliest of the comparable episodes that overlap it, since trouble takes a moment to spread.
    """
    near = (e for e in found if e.window.start <= noticed + th.MIN_SEEN and e.window.end >= noticed - slack)
    if (
        main := max(
            near, key=lambda e: e.weight * (prefer_current if e.ongoing or e.window.end >= noticed else 1), default=None
        )
    ) is None:
        return None
    start, end = main.window
    alike = (e.window.start for e in found if e.weight >= main.weight / 2 and e.window.overlap(main.window).seconds)
    return replace(main, window=Window(min([start, *(time for time in alike if time >= start - th.BURST_GAP)]), end))
