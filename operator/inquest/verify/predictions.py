"""A hypothesis's own predictions, as series that can be compared."""

import json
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


def offered(before_cut: Comparison, subject: str) -> list[tuple[Key, Shift | None]]:
    """All that can be predicted about a subject, each in the direction in which it moved, the clearest change first."""

    def compare() -> list[tuple[Key, Shift | None]]:
        found = []
        for key in sorted(before_cut.keys.get(subject, ())):
            shift = before_cut.shift(key)
            found.append((key, before_cut.shift(key, rises=False) if shift and shift.change < 0 else shift))
        return sorted(found, key=lambda each: (-each[1].evidence, -each[1].size) if each[1] else (1, 0))

    return before_cut.once(("offered", subject), compare)


def spelled(key: Key) -> str:
    """The series, in the fields of a prediction."""
    fields = {"peer": key.peer, "route": key.route, "detail": key.detail}
    return " ".join(
        [key.signal, *(f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in fields.items() if text)]
    )


def unknown(before_cut: Comparison, subject: str) -> str:
    near = get_close_matches(subject, list(before_cut.keys), cutoff=0.3)
    return f"There is no telemetry about {subject}." + (f" Nearest: {', '.join(near)}." if near else "")


def unmeasurable(before_cut: Comparison, prediction: Prediction, past: Source) -> str:
    """Why the prediction matches no series before the cut, with the nearest that would. Empty if it matches one."""
    key = key_of(prediction)
    if key.signal in UNMEASURED:
        return ""
    measure(before_cut, prediction, past)
    if len(before_cut.past.get(key)) or len(before_cut.present.get(key)):
        return ""
    if not (keys := before_cut.keys.get(key.subject)):
        return unknown(before_cut, key.subject)
    alike = [spelled(other) for other in keys if other.signal is key.signal and other != key]
    near = get_close_matches(spelled(key), alike, cutoff=0)
    signals = ", ".join(sorted({other.signal for other in keys if other != key}))
    offer = f"Nearest: {'; '.join(near)}." if near else f"Its signals are {signals}."
    return f"{key.subject} has no series {spelled(key)} before the cut. {offer}"
