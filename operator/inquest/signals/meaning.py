"""What a series measures, and the least change in it that matters."""

from functools import cache
from typing import NamedTuple

from inquest import thresholds as th
from inquest.catalog.signals import signal
from inquest.resource.hypothesis import Signal
from inquest.signals.series import Key


class Meaning(NamedTuple):
    unit: str
    role: str
    description: str = ""
    merge: str = "max"
    of_container: bool = False
    """CPU or memory."""


_FAILURES, _SECONDS, _LINES = Meaning("ratio", "errors"), Meaning("seconds", "latency"), Meaning("lines", "log")
_OF_SIGNAL = {
    **dict.fromkeys((Signal.FAILURES, Signal.REJECTIONS, Signal.ERRORS, Signal.UNANSWERED), _FAILURES),
    **dict.fromkeys((Signal.DURATION, Signal.OWN_TIME, Signal.TRANSIT_TIME), _SECONDS),
    **dict.fromkeys((Signal.LOG, Signal.COMPLAINT), _LINES),
    Signal.STEP: Meaning("ratio", "step"),
}


@cache
def meaning(metric: str) -> Meaning:
    known = signal(metric)
    if known is None:
        return Meaning("", "unknown", metric)
    return Meaning(known.unit, known.role, known.description, known.merge, metric.startswith(("cpu", "memory")))


def meaning_of(key: Key) -> Meaning:
    return _OF_SIGNAL.get(key.signal) or meaning(key.detail)


def least(key: Key, usual: float, *, rises: bool = True) -> float:
    """The smallest difference from the usual value that matters. Zero if any does, as nothing gives a scale."""
    info, size = meaning_of(key), abs(usual)
    factor = th.UNKNOWN_FACTOR if info.role in ("unknown", "log") or info.unit.startswith("bytes") else th.FACTOR
    if not rises:
        return size * (1 - 1 / factor)
    if info.unit == "ratio":
        return max(size * (factor - 1), th.MORE_FAILURES) if info.role == "errors" else th.MORE_OF_LIMIT
    if info.unit == "bytes" and info.of_container:
        return size * th.MORE_MEMORY
    floor = {"backlog": th.BACKLOG, "log": th.NEW_LINES}.get(info.role, 0.5 if info.unit in ("count", "flag") else 0.0)
    return max(size * (factor - 1), floor)
