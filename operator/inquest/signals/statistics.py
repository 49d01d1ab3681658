"""The one statistical test: are blocks of time bad more often than the baseline allows?

A block is bad if its mean is past a threshold. The baseline bounds the chance of that, and the evidence is the
likelihood ratio of "bad at some higher rate" against that chance. Its running maximum obeys Ville's inequality, so it
may be looked at after every block. A large change is rarer by luck than a small one, so the ratio is averaged over a
ladder of thresholds; an average of such ratios is one too.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inquest import thresholds as th
from inquest.signals.series import Floats

_LADDER = np.array([1.0, 2.0, 4.0, 8.0, 16.0])[:, None]
"""Multiples of the least change that matters."""
_RATES = np.array([0.3, 0.6, 0.98, 0.98])[:, None, None]
"""How often blocks may be bad in a fault: now and then, often, or, as in most faults, nearly always."""
PARTS = 5
"""A usual value is the middle one of this many parts' means, so that an earlier incident in two does not count."""


class Blocks(NamedTuple):
    end: Floats
    mean: Floats
    events: Floats
    """How many there are in each."""


def median(values: Floats) -> float:
    """As numpy's, at a tenth of its cost on short series."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def mean(values: Floats) -> float:
    """As numpy's, at a third of its cost on short series."""
    return float(np.add.reduce(values, dtype=float)) / len(values)


def usual_mean(values: Floats) -> float:
    """The mean of values in time order, but for a stretch of outliers."""
    if len(values) <= PARTS:
        return median(values.astype(float))
    bounds = [part * len(values) // PARTS for part in range(PARTS + 1)]
    sums: list[float] = np.add.reduceat(values, bounds[:-1], dtype=float).tolist()
    return sorted(total / (end - start) for total, (start, end) in zip(sums, pairwise(bounds), strict=True))[PARTS // 2]


def stride(lookback: float, step: float) -> int:
    """Every how many samples share no data. A rate runs from the first scrape in its window, a step short of it."""
    return max(math.ceil(max(lookback - step, th.BLOCK) / max(step, 1.0) - 0.1), 1)


def blocks(time: Floats, value: Floats, start: float, end: float, width: float, *, rate: bool = False) -> Blocks:
    """The whole blocks that have events; with `rate` all of them, with the events a minute for a mean."""
    number = max(int((end - start) / width + 1e-6), 0)
    index = np.ceil((time - start) / width).astype(np.int64) - 1
    inside = (index >= 0) & (index < number)
    count = np.bincount(index[inside], minlength=number).astype(float)
    ends = start + width * np.arange(1, number + 1)
    if rate:
        return Blocks(ends, count * 60 / width, count)
    kept = count > 0
    return Blocks(ends[kept], np.bincount(index[inside], value[inside], number)[kept] / count[kept], count[kept])


def evidence(baseline: Floats, observed: Floats, least: float, *, independent: float, noise: float = 0.0) -> float:
    """The likelihood ratio that the observed blocks are higher. Both sides are differences from the usual value.

    The baseline's blocks amount to `independent` observations, and a block's mean has at least the variance `noise`.
    """
    if not len(observed):
        return 0.0
    thresholds = _LADDER * least
    spread = max(mean(np.square(np.maximum(baseline, 0))) * 2, noise)
    by_spread = spread / (spread + np.square(thresholds))  # Cantelli's inequality, which holds for any distribution.
    seen = np.add.reduce(baseline >= thresholds, axis=1, keepdims=True) / len(baseline) * independent
    by_count = (seen + np.sqrt(seen) + 1) / (independent + 1)  # A standard error above what the baseline showed.
    chance = np.minimum(np.maximum(np.minimum(by_spread, by_count), th.HICCUP), 1 - th.HICCUP)
    rate = np.maximum(_RATES, chance)
    steps = np.where(observed >= thresholds, np.log(rate / chance), np.log((1 - rate) / (1 - chance)))
    ratios = np.exp(np.minimum(steps.cumsum(axis=2), 100))
    return float(np.add.reduce(ratios, axis=(0, 1)).max()) / (len(_RATES) * len(_LADDER))
