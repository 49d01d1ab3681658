"""An episode: the stretch of one series in which the symptom shows, with a calm time before it."""

import math
from dataclasses import dataclass

import numpy as np

from inquest import thresholds as th
from inquest.evidence.tables import Window
from inquest.signals import statistics
from inquest.signals.meaning import least, meaning_of
from inquest.signals.series import Floats, Key, Series

_CALM = 0.2
"""The quantile of a series that stands for calm until the episode is known, so that it may fill most of the window."""
_PAUSE = 0.5
"""What a calm sample takes from a stretch's score, where a bad one adds at least 1: a fault may come in bursts."""


@dataclass(frozen=True)
class Episode:
    key: Key
    onset: float
    """The last time at which the series was calm."""
    shown: float
    """The first at which it was not."""
    ended: float | None
    under_way: float
    """When a fair part of its harm had been done. Noise before it makes it look older, and does not move this."""
    bulk: float
    """When most of its harm had been done. A lesser disturbance after it prolongs it, and does not move this."""
    evidence: float
    score: float
    """Grows with its length, and slowly with its size."""


def find(key: Key, series: Series, lookback: float, noticed: Window, scale: float = 1.0) -> Episode | None:
    """The strongest episode that overlaps `noticed`, at `scale` times the least change that matters.

    The data behind a sample reaches `lookback` back.
    """
    after, before = noticed
    time, value = series.time, series.value.astype(float)
    if len(time) <= th.MIN_BASELINE:
        return None
    step = statistics.median(np.diff(time))
    if time[-1] >= before - step:  # A coarse series may have no sample as recent as the notice.
        after = min(after, time[-1])
    usual = float(np.sort(value)[int(_CALM * len(value))])
    stretch = _stretch(time, value, usual, scale * least(key, usual), after, before)
    if stretch and stretch[0] >= th.MIN_BASELINE:
        usual = statistics.median(value[: stretch[0]])
        # An earlier, lesser disturbance that runs into the episode is not its onset.
        level = float(np.quantile(value[stretch[0] : stretch[1]], 1 - _CALM)) - usual
        stretch = _stretch(time, value, usual, max(scale * least(key, usual), _CALM * level), after, before)
    smallest = scale * least(key, usual)
    # Nor is an earlier incident, or a run of spikes: a long episode shows in each of its parts.
    while stretch and (calm := _last_calm(key, time, value, stretch, usual + smallest)):
        later = _stretch(time[calm:], value[calm:], usual, smallest, after, before)
        stretch = later and (later[0] + calm, later[1] + calm, later[2])
    if not stretch or stretch[0] < th.MIN_BASELINE or time[stretch[0] - 1] > before:
        return None
    start, end, score = stretch
    stride = statistics.stride(lookback, step)
    sides = value[:start] - usual, value[start:end][::-stride] - usual
    change = float(sides[1].mean())
    evidence = statistics.evidence(*sides, smallest, independent=start / stride)
    if change < smallest or evidence < th.DETECTION:
        return None
    onset = max(time[start - 1], time[start] - 2 * step) - _CALM * lookback
    # One calm sample at the end may be a pause.
    ended = max(time[end - 1] - lookback * (1 - _CALM), time[start]) if end < len(time) - 1 else None
    done = (value[start:end] - usual).clip(0).cumsum()
    under_way, bulk = time[start + np.searchsorted(done, np.array([_CALM, 1 - _CALM]) * done[-1])] - lookback / 2
    seconds = min((end - start) * step, th.DETAIL) / (end - start)
    times = float(onset), float(time[start]), ended and float(ended), float(under_way), float(bulk)
    return Episode(key, *times, evidence, score * seconds)


def _last_calm(key: Key, time: Floats, value: Floats, stretch: tuple[int, int, float], threshold: float) -> int:
    """The index just past the last calm part of a long stretch; 0 if it has none."""
    start, end, _ = stretch
    count = min(statistics.PARTS, end - start, int((time[end - 1] - time[start]) / th.RECENT))
    parts = np.array_split(np.arange(start, end), count) if count > 1 else []
    # Failures come in bursts, and count by their sum. A few slow requests must not pass for a slow stretch.
    level = np.mean if meaning_of(key).role == "errors" else np.median
    return next((int(part[-1]) + 1 for part in reversed(parts[:-1]) if level(value[part]) < threshold), 0)


def _stretch(
    time: Floats, value: Floats, usual: float, smallest: float, after: float, before: float
) -> tuple[int, int, float] | None:
    """The run of samples with the highest score: its first index, the one past its last, and that score."""
    if not smallest or value.max() < usual + smallest:
        return None
    size = (value - usual) / smallest
    gain = np.where(size >= 1, 1 + np.log(np.maximum(size, 1)) / math.e, -_PAUSE)
    total = np.concatenate([[0.0], gain.cumsum()])
    starts = np.where(np.concatenate([[-np.inf], time[:-1]]) <= before, total[:-1], np.inf)
    lowest = np.minimum.accumulate(starts)
    scores = np.where((time >= after) & (size >= 1), total[1:] - lowest, -np.inf)
    last = int(scores.argmax())
    if scores[last] <= 0:
        return None
    first = last - int(starts[: last + 1][::-1].argmin())
    return first, last + 1, float(scores[last])
