"""The words of what is newly going wrong at a service: its spans' exceptions and codes, and its log's new errors."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.resource.hypothesis import Signal
from inquest.signals import Signals
from inquest.signals.comparison import Comparison
from inquest.signals.logs import is_error, is_trouble, masked, message
from inquest.signals.requests import REJECTED
from inquest.signals.series import Key

MAX_SPANS = 5000
"""Failed spans whose words are read, spread over the window."""
MAX_QUOTE, MAX_RECORD = 220, 8000
_TELLING_CODE = re.compile(r"[45]\d\d|[A-Z_]{5,}")


@dataclass(frozen=True)
class NewError:
    service: str
    """Who says so."""
    text: str
    """One line, fit to quote."""
    whole: str
    """With its causes, to look for signatures in."""
    count: int
    peer: str | None = None
    """The callee that it is about, if that is known."""
    operation: str = ""
    code: str = ""
    key: Key | None = None
    """The series of its log lines. None if it is from spans."""


def new_errors(view: Comparison, service: str) -> list[NewError]:
    """Spans' words before the log's, and the commonest first."""
    return view.once(("errors", service), lambda: [*_of_spans(view, service), *_of_logs(view, service)])


def _of_spans(view: Comparison, service: str) -> list[NewError]:
    usual, seen = _failed(view.past), _failed(view.present)
    sizes = [max(side.evidence.spans.num_rows, 1) for side in (view.past, view.present)]
    found = []
    for kind, (count, text) in seen.items():
        who, peer, operation, code, _ = kind
        if who == service and count / sizes[1] > th.UNKNOWN_FACTOR * usual.get(kind, (0, ""))[0] / sizes[0]:
            callee = view.present.resolve(peer) if peer else None
            found.append(NewError(service, one_line(text), f"{text} (status {code})", count, callee, operation, code))
    return sorted(found, key=lambda error: -error.count)


_Failures = dict[tuple[str, str, str, str, str], tuple[int, str]]
_FAILED: WeakKeyDictionary[Signals, _Failures] = WeakKeyDictionary()


def _failed(signals: Signals) -> _Failures:
    if signals not in _FAILED:
        _FAILED[signals] = _count_failed(signals)
    return _FAILED[signals]


def _count_failed(signals: Signals) -> _Failures:
    """For each service, peer, operation, code and wording, how many spans failed so, and one's words."""
    spans = signals.evidence.spans
    spans = spans.filter(pc.or_kleene(spans["error"], pc.is_in(spans["code"], REJECTED)))
    stride = len(spans) // MAX_SPANS + 1
    columns = ["service", "peer", "statement", "operation", "code", "exception", "message"]
    counts: Counter[tuple[str, str, str, str, str]] = Counter()
    words = {}
    for row in spans.select(columns).take(pa.array(range(0, len(spans), stride), pa.int64())).to_pylist():
        code = row["code"] if _TELLING_CODE.fullmatch(row["code"] or "") else ""
        kind, said = (row["exception"] or "").rpartition(".")[2], row["message"] or ""
        text = said if kind in said else f"{kind}: {said}".removesuffix(": ")
        text = text or (f"status {code}" if code else "")
        group = (row["service"], row["peer"] or "", row["statement"] or row["operation"] or "", code, masked(text[:80]))
        counts[group] += stride
        words[group] = text
    return {group: (count, words[group]) for group, count in counts.items() if words[group]}


def _of_logs(view: Comparison, service: str) -> list[NewError]:
    keys = [key for key in view.keys.get(service, ()) if key.signal is Signal.LOG and is_trouble(key.detail)]
    found = []
    for key in (key for key in keys if view.changed(key) or _fits_failures(view, key)):
        if record := view.present.logs.record(service, key.detail):
            line, exception = record
            whole = f"{exception or ''}\n{line[-MAX_RECORD:]}"
            found.append(NewError(service, one_line(exception or line), whole, len(view.series(key)), key=key))
    for complaint in view.present.complaints:
        key = Key(Signal.COMPLAINT, service, peer=complaint.target)
        if complaint.caller == service and view.changed(key):
            host = re.compile(rf"(?<![\w.-]){re.escape(complaint.target)}(?![\w-])")
            found = [replace(e, peer=complaint.target) if not e.peer and host.search(e.text) else e for e in found]
            if not any(error.peer == complaint.target for error in found):
                text = complaint.example
                found.append(NewError(service, one_line(text), text, complaint.count, complaint.target, key=key))
    return sorted(found, key=lambda error: (not (error.peer or is_error(error.whole)), -error.count))


def _fits_failures(view: Comparison, lines: Key) -> bool:
    """A replaced pod's log has no baseline. An error in it is new if it comes as often as the added failures do."""
    if view.shift(lines) or len(view.series(lines)) < th.FEW:
        return False
    failing, rate = view.requests("failures", lines.subject), view.rate(lines.subject)
    if not (failing and failing.holds and rate):
        return False
    return len(view.series(lines)) >= th.FITS * failing.change * rate[1] * view.window.seconds


_STAMP = re.compile(r"^[\[\s]*\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?\s*")


def one_line(text: str) -> str:
    """The first line, without its timestamp or the other fields of a structured line."""
    line = " ".join(_STAMP.sub("", message(text).strip()).partition("\n")[0].split())
    return line if len(line) <= MAX_QUOTE else line[: MAX_QUOTE - 1] + "…"


def steady_error(view: Comparison, service: str) -> str:
    """The error that the service logs most, if it does so steadily."""
    keys = [key for key in view.keys.get(service, ()) if key.signal is Signal.LOG and is_error(key.detail)]
    key = max(keys, key=lambda key: len(view.series(key)), default=None)
    if key is None or len(view.series(key)) + len(view.past.get(key)) < th.FEW:
        return ""
    record = view.present.logs.record(service, key.detail)
    return one_line(record[1] or record[0]) if record else ""
