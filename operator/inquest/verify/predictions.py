"""A hypothesis's own predictions, as series that can be compared."""

from difflib import get_close_matches

from inquest.evidence.source import Source
from inquest.resource.hypothesis import Prediction, Signal
from inquest.signals import Signals
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.metrics import Metrics
from inquest.signals.series import EMPTY, Key

UNMEASURED = (Signal.SHARE, Signal.STATE)
"""The verifier tests these for every hypothesis, and no series stands behind them."""


def key_of(prediction: Prediction) -> Key:
    return Key(prediction.signal, prediction.subject, prediction.detail, prediction.route, prediction.peer)


def measure(view: Comparison, prediction: Prediction, source: Source) -> Shift | None:
    key = key_of(prediction)
    if (key not in view.past.series and key not in view.present.series) or prediction.promql:
        for side in (view.past, view.present):
            _watch(side, key, prediction, source)
    return view.shift(key, rises=prediction.direction == "rises")


def _watch(side: Signals, key: Key, prediction: Prediction, source: Source) -> None:
    if key.signal is Signal.LOG:
        side.watch(key, side.logs.containing(key.subject, key.detail))
    elif key.signal is Signal.METRIC and prediction.promql and key not in side.series:
        rows = source.metric(key.detail, prediction.promql, side.window).during(side.window).metrics
        side.watch(key, Metrics(rows).series.get(key, EMPTY))


def unmeasurable(before_cut: Comparison, prediction: Prediction, past: Source) -> str:
    """Why the prediction matches no series before the cut, with the nearest that would. Empty if it matches one."""
    key = key_of(prediction)
    if key.signal in UNMEASURED:
        return ""
    measure(before_cut, prediction, past)
    if len(before_cut.past.get(key)) or len(before_cut.present.get(key)):
        return ""
    known = {other.detail for other in before_cut.keys.get(key.subject, ()) if other.signal is key.signal}
    if not before_cut.keys.get(key.subject):
        near = get_close_matches(key.subject, list(before_cut.keys), cutoff=0.3)
        return f"There is no telemetry about {key.subject}." + (f" Nearest: {', '.join(near)}." if near else "")
    near = get_close_matches(key.detail, sorted(known), cutoff=0)
    offer = f"Nearest details: {', '.join(map(repr, near))}." if near else f"It has no {key.signal} series."
    return f"{key.subject} has no {key.signal} series {key.detail!r} before the cut. {offer}"
