"""What the alert measures, by its expression or else its words. Only here can CPU, memory or disk be the symptom."""

import re

import numpy as np

from inquest import thresholds as th
from inquest.resource.hypothesis import Signal
from inquest.resource.spec import Spec
from inquest.signals.comparison import Comparison, Measure, Shift
from inquest.signals.meaning import meaning
from inquest.signals.series import Key

_REQUESTS: dict[Measure, str] = {
    "failures": r"error|\b5xx|availab|(requests?|calls?) (are )?fail|fail\w* (requests?|rat)",
    "latency": r"latency|slow|time[ds]? ?out|\bp9\d",
}
_RESOURCES = {
    r"memory|\boom": ("memory", "memory_of_limit"),
    r"cpu|throttl": ("cpu_of_limit", "cpu_throttled"),
    r"disk|volume": ("volume_of_limit", "disk_of_limit"),
}


def _words(spec: Spec) -> str:
    return " ".join(filter(None, (spec.alert, spec.symptom, spec.expression))).lower()


def mentions_backlog(spec: Spec) -> bool:
    return bool(re.search(r"queue|backlog|lag\b|behind", _words(spec)))


def measures(spec: Spec) -> set[Measure]:
    """The measures of requests that the question speaks of."""
    return {measure for measure, pattern in _REQUESTS.items() if re.search(pattern, (spec.symptom or "").lower())}


def keys(spec: Spec, subject: str, known: list[Key]) -> list[Key]:
    """The subject's metrics that the alert is about: a resource that it speaks of, or a metric that it names."""
    words = _words(spec)
    names = {name for pattern, metrics in _RESOURCES.items() if re.search(pattern, words) for name in metrics}
    names |= {word for word in re.findall(r"[\w:]+", words) if meaning(word).role == "unknown"}
    return [
        key
        for key in known
        if key.subject == subject and key == Key(Signal.METRIC, subject, key.detail)
        if key.detail.lower() in names
    ]


def shifts(view: Comparison) -> list[Shift]:
    """A resource that stepped up and stays well below its limit harms nobody, whatever an alert says of it."""
    subject = view.context.subject or ""
    changed = filter(None, map(view.changed, keys(view.context.spec, subject, view.keys.get(subject, []))))
    return [shift for shift in changed if meaning(shift.key.detail).role == "unknown" or runs_short(view, shift)]


def runs_short(view: Comparison, shift: Shift) -> bool:
    """Whether the resource is near its limit, or keeps climbing."""
    near_limit = meaning(shift.key.detail).unit == "ratio" and view.series(shift.key).value.max() >= th.SATURATED
    return near_limit or keeps_climbing(view, shift)


def keeps_climbing(view: Comparison, shift: Shift) -> bool:
    """A step climbs in one part of the window only. A restart that wipes a leak is no climb, and is left out."""
    values = view.series(shift.key).value
    climbs = (values[1:] - values[:-1]).clip(0)
    parts = (climbs[: len(climbs) // 2], climbs[len(climbs) // 2 :])
    steady = all(part.sum() >= th.MINOR * shift.change for part in parts) and (climbs > 0).mean() > th.MAJORITY
    return shift.key.detail.startswith("memory") and steady


def refills(view: Comparison, service: str) -> bool:
    """A leak that restarts have wiped before has the same mean as in the baseline. It still climbs to the limit."""
    values = view.series(Key(Signal.METRIC, service, "memory_of_limit")).value
    if len(values) < th.FEW:
        return False
    climbs = np.diff(values).clip(0)
    return bool(values.max() >= th.SATURATED and np.median(climbs) * len(climbs) > th.MAJORITY)
