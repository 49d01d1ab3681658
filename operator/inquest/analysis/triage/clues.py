"""What each shift means, and the scene in which it is read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Comparison, Shift
from inquest.analysis.forecast import median
from inquest.analysis.graph import CallGraph
from inquest.analysis.measures.logs import is_error
from inquest.analysis.measures.paths import LOGGED, THEN
from inquest.analysis.measures.series import Key
from inquest.analysis.measures.traces import OUTGOING
from inquest.evidence.tables import Window
from inquest.faults import Fault
from inquest.kube.findings import Change, Finding
from inquest.resource.hypothesis import Kind, Signal


class Clue(Enum):
    FAILS = auto()
    """Failures start in its own spans."""
    SLOW = auto()
    """Its own time rose."""
    UNANSWERED = auto()
    COMPLAINED_OF = auto()
    TRANSIT = auto()
    OUTGOING = auto()
    """Its own calls lose time in transit."""
    ERRORS = auto()
    """Its error ratio rose, whoever is to blame."""
    LATENCY = auto()
    WAITING = auto()
    """Its calls take longer."""
    CPU = auto()
    THROTTLED = auto()
    MEMORY = auto()
    RESTARTS = auto()
    RETRANSMITS = auto()
    DEMAND = auto()
    QUIET = auto()
    PATH = auto()
    """Requests no longer take a usual step."""
    LOUD = auto()
    """Error lines appeared or multiplied."""
    ODD = auto()
    """Some other line or metric changed."""


FAILING = (Clue.FAILS, Clue.UNANSWERED, Clue.COMPLAINED_OF, Clue.ERRORS)
LAGGING = (Clue.SLOW, Clue.TRANSIT, Clue.LATENCY)
RESOURCES = (Clue.CPU, Clue.THROTTLED, Clue.MEMORY)

_BY_SIGNAL = {
    Signal.ERRORS: (Clue.FAILS, 1.4),
    Signal.UNANSWERED: (Clue.UNANSWERED, 1.5),
    Signal.COMPLAINT: (Clue.COMPLAINED_OF, 0.9),
    Signal.OWN_TIME: (Clue.SLOW, 1.0),
    Signal.TRANSIT_TIME: (Clue.TRANSIT, 1.1),
    Signal.STEP: (Clue.PATH, 1.0),
}
_BY_FAMILY = {
    "errors": Clue.ERRORS,
    "latency": Clue.LATENCY,
    "waiting": Clue.WAITING,
    "cpu": Clue.CPU,
    "throttling": Clue.THROTTLED,
    "memory": Clue.MEMORY,
    "restarts": Clue.RESTARTS,
    "retransmits": Clue.RETRANSMITS,
    "traffic": Clue.DEMAND,
    "other": Clue.ODD,
    "network": Clue.ODD,
}


def read(shift: Shift) -> tuple[Clue, float] | None:
    """The shift's meaning and its weight; None if it is no sign of trouble, as when errors stop."""
    signal, _, detail = shift.key
    if signal is Signal.METRIC:
        meaning = th.gauge(detail)
        if shift.rises or meaning.family == "other":
            # A shortage may come before the harm that it does, but errors and delay cannot.
            old = shift.stale and meaning.family in ("errors", "latency", "other")
            return _BY_FAMILY[meaning.family], meaning.weight * shift.strength * (0.2 if old else 1)
        quiet = meaning.family == "traffic" and shift.observed <= th.QUIET * shift.usual
        return (Clue.QUIET, min(shift.strength, 4.0)) if quiet else None
    if signal is Signal.LOG:
        if is_error(detail):
            return (Clue.LOUD, 0.4 * shift.strength) if shift.rises else None
        return Clue.ODD, 0.15 * shift.strength
    if shift.rises == (signal is Signal.STEP) or (signal is Signal.STEP and is_error(detail.partition(THEN)[2])):
        return None
    clue, weight = _BY_SIGNAL[signal]
    return Clue.OUTGOING if detail == OUTGOING and clue is Clue.TRANSIT else clue, weight * shift.strength


def weight(shift: Shift) -> float:
    return meant[1] if (meant := read(shift)) else 0.0


def after_call(shift: Shift) -> str:
    """The callee after whose answer a request stops short, or nothing if it stops in the service's own code."""
    return next(iter(shift.parties), "") if shift.key.signal is Signal.STEP else ""


def ends_in_log(shift: Shift) -> bool:
    return shift.key.detail.partition(THEN)[2].startswith(LOGGED)


Clues = dict[Clue, list[Shift]]
"""One subject's shifts by meaning, the weightiest first."""


def gather(shifts: Iterable[Shift]) -> dict[str, Clues]:
    clues: dict[str, Clues] = {}
    for shift in sorted(shifts, key=weight, reverse=True):
        if meant := read(shift):
            clues.setdefault(shift.key.subject, {}).setdefault(meant[0], []).append(shift)
    return clues


def best(clues: Clues, *kinds: Clue) -> Shift | None:
    return max((clues[kind][0] for kind in kinds if kind in clues), key=weight, default=None)


def delay(clues: Clues, *kinds: Clue) -> float:
    """The most seconds that any of these clues, or any sign of lag, adds to a request."""
    return max((shift.change for kind in kinds or LAGGING for shift in clues.get(kind, ())), default=0.0)


def beginnings(shifts: Iterable[Shift]) -> dict[str, float]:
    """When each subject's weightiest shift began."""
    return {s.key.subject: s.began for s in sorted(shifts, key=weight) if s.began is not None and weight(s)}


def striking(clues: Clues) -> Shift | None:
    """A metric of unknown meaning that rose about eightfold and stayed there."""
    risen = (s for s in clues.get(Clue.ODD, ()) if s.key.signal is Signal.METRIC and s.rises and not s.stale)
    lasting = (s for s in risen if s.strength >= 3 and s.hits >= max(0.8 * s.total, 2))
    return next((s for s in lasting if th.gauge(s.key.detail).family == "other"), None)


def errors_heard(clues: Clues) -> list[str]:
    """The client errors that callers newly log about the subject, the commonest first."""
    complaints = sorted(clues.get(Clue.COMPLAINED_OF, ()), key=lambda shift: -shift.hits)
    return [shift.key.detail for shift in complaints if shift.key.detail]


@dataclass(frozen=True)
class Scene:
    """What is known of the incident besides its shifts."""

    symptom: str | None
    graph: CallGraph
    comparison: Comparison
    window: Window
    onset: float
    onset_seen: bool
    """Some series shows the onset. Otherwise it is presumed."""
    cut: float
    state_read: float
    """When the findings were read, which may be long after the incident."""
    findings: list[Finding]
    changes: list[Change]
    nodes: dict[str, frozenset[str]]
    began: dict[str, float] = field(default_factory=dict)
    """When each service's own trouble began, where that is known."""

    @property
    def mapped(self) -> bool:
        """Whether there is a call graph that reaches the symptom."""
        return self.symptom in self.graph if self.symptom else bool(self.graph.edges)

    def reports(self, signal: Signal, subject: str, detail: str = "") -> bool:
        """Whether the series existed before the onset."""
        return len(self.comparison.before(Key(signal, subject, detail))) > 0

    def factor(self, subject: str, metric: str) -> float | None:
        return self.comparison.factor(Key(Signal.METRIC, subject, metric), self.window)

    def level(self, subject: str, metric: str, *, usual: bool = False) -> float:
        return self.comparison.level(Key(Signal.METRIC, subject, metric), None if usual else self.window)

    def burden(self, service: str, metric: str, window: Window) -> float | None:
        """Failures, or seconds of waiting, that a rise in the error ratio or the mean latency adds each second."""
        key = Key(Signal.METRIC, service, metric)
        before, after = self.comparison.before(key).value, self.comparison.after(key, window).value
        if not len(before) or not len(after) or not (rate := self.level(service, "requests")):
            return None
        return max(float(after.max()) - median(before), 0.0) * rate

    def change_in(self, service: str) -> Change | None:
        """The last change to the service just before the onset."""
        earliest = self.onset - th.CHANGE_BEFORE
        latest = min(self.began.get(service, self.onset + th.CHANGE_AFTER) + 5, self.cut)
        near = (c for c in self.changes if c.fault and service in c.services and earliest <= c.time <= latest)
        return max(near, key=lambda change: change.time, default=None)


@dataclass
class Lead:
    """A possible culprit."""

    kind: Kind
    name: str
    fault: Fault
    weight: float
    clues: Clues = field(default_factory=dict)
    """Its own; for a victim, those that it inherited."""
    finding: Finding | None = None
    change: Change | None = None
    cleared: str = ""
    """Why it is not where the trouble starts: it is a victim, or a bystander."""
    victim_of: str = ""
    doubt: str = ""
    """Why it cannot be confirmed, though the trouble may start with it."""

    close_call: bool = False
    """The only doubt is a rival that is nearly as weighty."""

    @property
    def shifts(self) -> list[Shift]:
        return sorted((shift for shifts in self.clues.values() for shift in shifts), key=weight, reverse=True)

    @property
    def stands(self) -> bool:
        return not self.cleared and not self.doubt
