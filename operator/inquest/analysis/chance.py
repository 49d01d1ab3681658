"""The two tail probabilities that event counts are judged by."""

import math


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


_TERMS = 200
"""Past its mean a tail falls off so fast that later terms add nothing."""


def fisher(hits: int, total: int, usual_hits: int, usual_total: int) -> float:
    """The chance of so many hits or more, if both samples had one rate (Fisher's exact test, one-sided)."""
    if hits * usual_total <= usual_hits * total:
        return 1.0
    both = hits + usual_hits
    whole = _log_choose(total + usual_total, both)
    return sum(
        math.exp(_log_choose(total, k) + _log_choose(usual_total, both - k) - whole)
        for k in range(hits, min(total, both, hits + _TERMS) + 1)
    )


def binomial(hits: int, total: int, rate: float) -> float:
    """The chance of so many hits or more at this rate."""
    if hits <= total * rate or rate <= 0:
        return float(hits <= total * rate)
    return sum(
        math.exp(_log_choose(total, k) + k * math.log(rate) + (total - k) * math.log1p(-rate))
        for k in range(hits, min(total, hits + _TERMS) + 1)
    )
