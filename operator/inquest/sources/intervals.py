"""How often a feed's values change, which sets the step and the rate window."""

import math
import re
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from inquest.sources.feeds import RANGE_INTERVALS, RECENT, Feed
from inquest.sources.promapi import PromApi
from inquest.sources.scope import quote

STEPS = (2, 3, 5, 10, 15, 20, 30, 60, 120, 300)  # Intervals snap to these, so that every replica picks the same.
USUAL_INTERVAL = 15  # Taken until a series has two samples.
SLOWEST_FLUSH = 60  # A collector updates its counters at least this often; longer pauses mean little traffic.

F = TypeVar("F", bound=Feed)


def measured(api: PromApi, feed: F, at: float) -> F | None:
    """The step is how often the liveliest series changes. The range also fits the slowest scrape.

    None if there is no recent sample, and the feed as it was if there is only one.
    """
    recent = f"{feed.selector(feed.main_metric)}[{RECENT}]"
    liveliness = f"(changes({recent}) or count_over_time({recent}))" if feed.cached else f"count_over_time({recent})"
    # idelta / irate is the time between a series' last two samples.
    gaps = f"max(min by ({feed.label}) (idelta({recent}) / irate({recent}) > 0{feed.join}))"
    liveliest, slowest = api.instants([f"topk(1, {liveliness}{feed.join})", gaps], at)
    if not liveliest:
        return None
    exact = ",".join(f"{k}={quote(v)}" for k, v in liveliest[0]["metric"].items() if re.fullmatch(r"\w+", k))
    raw = api.instant(f"{feed.main_metric}{{{exact}}}[{RECENT}]", at)
    samples = next((series.get("values") or series.get("histograms") for series in raw), None) or []
    if len(samples) < 2:
        return feed
    times = np.array([sample[0] for sample in samples], float)
    interval = float(np.median(np.diff(times)))
    changed = times[1:][[a[1] != b[1] for a, b in pairwise(samples)]]
    if feed.cached and len(changed) > 3:
        interval = max(interval, min(float(np.quantile(np.diff(changed), 0.25)), SLOWEST_FLUSH))
    longest = _snap(max([interval, *(min(float(each["value"][1]), SLOWEST_FLUSH) for each in slowest)]))
    return replace(feed, interval=longest, step=_snap(interval), lookback=math.ceil(RANGE_INTERVALS * longest))


def assumed(feed: F) -> F:
    return replace(feed, interval=USUAL_INTERVAL, step=USUAL_INTERVAL, lookback=4 * USUAL_INTERVAL)


def _snap(interval: float) -> int:
    return next((step for step in STEPS if step >= interval * 0.9), STEPS[-1])
