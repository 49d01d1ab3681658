"""The forecast band of a metric: its median, give or take robust deviations, and never less than what matters.

Deviations are taken on a logarithmic scale, since latency and load vary by factors. The median and its absolute
deviation ignore an earlier incident that fills up to half of the baseline.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inquest.analysis.measures.series import Floats
from inquest.analysis.thresholds import SATURATED, Bar, gauge

_MAD_TO_SIGMA = 1.4826
_WIDEST = 0.45
"""The largest deviation, as a logarithm. A baseline that is half incident must not hide a tenfold rise."""


class Band(NamedTuple):
    low: float
    usual: float
    high: float


def median(values: Floats) -> float:
    """As numpy's, at a tenth of its cost on short series."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


Forecaster = Callable[[Floats, float], tuple[float, float]]


def robust(baseline: Floats, offset: float) -> tuple[float, float]:
    """The expected value, and the deviation of the logarithm of a value plus `offset`."""
    usual = median(baseline)
    return usual, _MAD_TO_SIGMA * median(np.abs(np.log((baseline + offset) / (usual + offset))))


def band(metric: str, baseline: Floats, bar: Bar, forecast: Forecaster = robust) -> Band:
    meaning, usual = gauge(metric), median(baseline)
    if baseline.min() < 0:
        width = max(bar.sigmas * _MAD_TO_SIGMA * median(np.abs(baseline - usual)), abs(usual) * meaning.ratio)
        return Band(usual - width, usual, usual + width)
    # A metric of unknown unit that is mostly zero has only its own peaks to be measured by.
    offset = meaning.least / 2 or max(usual, float(baseline.mean()), 1e-9) / 10
    usual, sigma = forecast(baseline, offset)
    noise = math.exp(bar.sigmas * min(sigma, _WIDEST))
    factor, least = meaning.ratio**bar.margin, meaning.least or (0.0 if usual else float(baseline.max()))
    # However restless its past, a resource that nears its limit has left the band.
    ceiling = SATURATED if metric.endswith("_of_limit") else math.inf
    return Band(
        min((usual + offset) / noise - offset, usual / factor, usual - least),
        usual,
        max(min((usual + offset) * noise - offset, ceiling), usual * factor, usual + least),
    )
