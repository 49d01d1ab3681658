"""Memory that has climbed for hours, steadily or in a sawtooth. Any recent baseline is already part of such a leak."""

from dataclasses import dataclass

import numpy as np

from inquest.analysis.forecast import median
from inquest.analysis.measures.metrics import Metrics
from inquest.analysis.measures.series import Key, Series
from inquest.analysis.thresholds import MIN_BASELINE, gauge

_MIN_SAMPLES = 8
_GROWTH = 1.5
"""The factor by which memory must have grown."""
_CLIMBING = 0.8
"""The share of intervals in which it must have grown. The rest may be noise, or restarts."""
_PARTS = 12


@dataclass(frozen=True)
class Ramp:
    start: float
    before: Series
    """The level that it started from."""


def ramps(history: Metrics) -> dict[Key, Ramp]:
    found = {key: _ramp(key, series) for key, series in history.series.items() if gauge(key.detail).family == "memory"}
    return {key: ramp for key, ramp in found.items() if ramp}


def _ramp(key: Key, series: Series) -> Ramp | None:
    value = series.value
    if len(value) < _MIN_SAMPLES:
        return None
    base, top = float(np.quantile(value, 0.05)), float(value[-max(len(value) // _PARTS, 2) :].max())
    if top < max(base * _GROWTH, base + 2 * gauge(key.detail).least):
        return None
    low = value <= base + 0.1 * (top - base)
    # A sawtooth returns to the base at each restart, so the climb began after the last lasting stay there.
    stays = np.flatnonzero(np.convolve(low, np.ones(_MIN_SAMPLES), "full")[: len(low)] >= _MIN_SAMPLES)
    start = int(stays[-1]) if len(stays) else 0
    climb = value[start:]
    stride = max(len(climb) // _PARTS, 1)
    levels = np.array([median(part) for part in np.array_split(climb, len(climb) // stride)])
    noticeable = 0.01 * (top - base)
    steady = len(levels) >= _MIN_SAMPLES and (np.diff(levels) > noticeable).mean() >= _CLIMBING
    restarts = np.diff(climb) < -0.5 * (top - base)
    sawtooth = len(climb) >= _MIN_SAMPLES and restarts.any() and (np.diff(climb) > noticeable).mean() >= _CLIMBING
    if not (steady or sawtooth):
        return None
    return Ramp(float(series.time[start]), series[: max(start + 1, MIN_BASELINE)])
