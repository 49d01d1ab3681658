"""What a report shows of the telemetry itself: the call graph, the telling series and the log templates.

They come from the investigation's own comparison, so each band is the one that it judged by.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inquest.agent.prove import verifier_for
from inquest.agent.state import State
from inquest.evidence.tables import Window
from inquest.report.charts import Band, Chart
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.hypothesis import Signal
from inquest.signals import Signals, wording
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.logs import is_error
from inquest.signals.meaning import least, meaning_of
from inquest.signals.series import Floats, Key, Series

MOST_CHARTS, MOST_TEMPLATES = 6, 8  # Two rows of charts, and as many lines as a reader will compare.
LONGEST_TITLE = 120  # Three lines above a chart.
MOST_POINTS = 300  # A point for each pixel of a chart's width.
BUCKETS, LEAST_IN_BUCKET = 60, 4  # Spans are shown in this many steps, or fewer where one would hold so few.

_WORDS = (Signal.LOG, Signal.COMPLAINT)
_OF_REQUESTS = ("errors", "latency", "traffic")


@dataclass(frozen=True)
class Template:
    service: str
    text: str
    change: str
    usual: float
    observed: float


@dataclass(frozen=True)
class Exhibits:
    calls: frozenset[tuple[str, str]] = frozenset()
    charts: Sequence[Chart] = ()
    templates: Sequence[Template] = ()
    onset: float | None = None
    cut: float = 0.0
    gaps: Sequence[str] = ()
    """What the report could not read, beyond the run's own gaps."""


def gather(state: State, diagnosis: Diagnosis) -> Exhibits:
    """The state has looked at its evidence. It need not be the one that came to the diagnosis."""
    view, held = state["view"], (state.get("verifier") or verifier_for(state)).view
    causes = [cause.name for cause in diagnosis.causes]
    way = [name for cause in diagnosis.causes for name in cause.path]
    named = [*causes, view.context.subject or "", *way, *(suspect.name for suspect in diagnosis.suspects)]
    named = [name for name in dict.fromkeys(named) if name]
    shifts = [
        shift
        for name in dict.fromkeys([*named, *sorted(view.keys)])
        for shift in sorted([*view.shifts(name), *held.shifts(name)], key=_interest)
    ]

    onset, end = view.context.onset, held.window.end
    lead_in = max(1.5 * (end - onset), 12 * view.past.metrics.step)
    first = min((series.time[0] for series in view.past.series.values() if len(series)), default=onset)
    window = Window(max(first - 1, onset - lead_in), end)
    # A victim's own resources say little. What its callers feel does.
    meaningful = [each for each in shifts if each.key.subject in causes or meaning_of(each.key).role in _OF_REQUESTS]
    telling = _telling([*_tested(held, diagnosis, named), *(meaningful if causes else shifts)], causes, named)
    read = (view.context.telemetry, held.present.evidence) if state["run"].source.live else ()
    gaps = {gap.message for evidence in read for gap in evidence.gaps}
    sides = (Signals(view.context.telemetry.during(window), window, view.context.cluster, view.past), held.present)
    return Exhibits(
        calls=frozenset(view.graph.edges),
        charts=[chart for shift in telling or _steady(view, named) if (chart := _chart(sides, shift, window))],
        templates=_templates(view, shifts, named),
        onset=diagnosis.work.onset.timestamp() if diagnosis.work.onset else None,
        cut=state["timing"].cut,
        gaps=[f"For this report: {gap}" for gap in sorted(gaps - set(diagnosis.gaps))],
    )


def _interest(shift: Shift) -> tuple[bool, bool, float]:
    """Metrics before samples of spans, and last the logs, which have a table of their own."""
    return shift.key.signal in _WORDS, shift.key.signal is not Signal.METRIC, -shift.size


def _tested(held: Comparison, diagnosis: Diagnosis, named: list[str]) -> list[Shift]:
    """The series behind the checks of the causes, or of the best suspect."""
    claims = "\n".join(check.claim for blamed in diagnosis.causes or diagnosis.suspects[:1] for check in blamed.checks)
    keys = [key for name in named for key in held.keys.get(name, ())]
    keys = [key for key in keys if re.search(f"^{re.escape(wording.measure(key))}:", claims, re.MULTILINE)]
    return [shift for key in keys for rises in (True, False) if (shift := held.changed(key, rises=rises))]


def _telling(shifts: list[Shift], causes: list[str], named: list[str]) -> list[Shift]:
    """One series of a kind for each service: up to three for a culprit, and one for each of the others in turn."""
    kinds: dict[tuple[str, str], Shift] = {}
    for shift in shifts:
        if shift.key.subject in named or not named:
            kinds.setdefault((shift.key.subject, meaning_of(shift.key).role), shift)
    taken: Counter[str] = Counter()
    turns = []
    for shift in sorted(kinds.values(), key=lambda shift: shift.key.signal in _WORDS):
        subject = shift.key.subject
        turns.append((taken[subject] // (3 if subject in (causes or named[:2]) else 1), shifts.index(shift)))
        taken[subject] += 1
    return [shifts[place] for place in sorted(place for _, place in sorted(turns)[:MOST_CHARTS])]


def _steady(view: Comparison, named: list[str]) -> list[Shift]:
    """Where nothing moved, the symptom's own series show that."""
    keys = [key for key in view.past.metrics.series if key.subject in named[:1] and not key.route and not key.peer]
    keys.sort(key=lambda key: meaning_of(key).role not in _OF_REQUESTS)
    return [shift for key in keys if (shift := view.shift(key))][:3]


def _chart(sides: tuple[Signals, Signals], shift: Shift, window: Window) -> Chart | None:
    key, usual = shift.key, shift.usual
    before, after = (side.get(key) for side in sides)
    series = Series(np.append(before.time, after.time), np.append(before.value, after.value)).during(window)
    if key.signal is Signal.METRIC:
        stride = len(series) // MOST_POINTS + 1
        time, value = series.time[::stride], series.value[::stride]
    else:
        time, value = _rates(sides, key, series, window) if key.signal in _WORDS else _steps(series, window)
    low = usual - least(key, usual, rises=False)
    high = shift.threshold if shift.rises else usual + least(key, usual)
    title = textwrap.shorten(wording.measure(key), LONGEST_TITLE, placeholder="…")
    return Chart(key, title, time, value, Band(low, usual, high), shift.observed, window) if len(time) else None


def _rates(sides: tuple[Signals, Signals], key: Key, series: Series, window: Window) -> tuple[Floats, Floats]:
    """Lines a minute, in the steps in which logs were read. The rest are unknown, not zero."""
    counts, edges = np.histogram(series.time, BUCKETS // 2, window)
    writer = key.subject if key.signal is Signal.LOG or key.peer else None
    covered = [each for side in sides for each in side.evidence.coverage if each.table == "logs"]
    read = {each.window for each in covered if writer is None or each.services is None or writer in each.services}
    seen = np.array([sum(each.overlap(Window(*step)).seconds for each in read) for step in pairwise(edges)])
    width = edges[1] - edges[0]
    known = seen >= 0.9 * width
    return ((edges[:-1] + edges[1:]) / 2)[known], 60 * counts[known] / np.minimum(seen[known], width)


def _steps(series: Series, window: Window) -> tuple[Floats, Floats]:
    if not len(series):
        return series.time, series.value
    pause = float(np.median(np.diff(series.time, prepend=series.time[0])))
    starts = np.flatnonzero(np.diff(series.time // max(window.seconds / BUCKETS, LEAST_IN_BUCKET * pause))) + 1
    time, value = (np.array([part.mean() for part in np.split(each, starts)]) for each in (series.time, series.value))
    return time, value


def _templates(view: Comparison, shifts: list[Shift], named: list[str]) -> list[Template]:
    """Two changed lines of each service at most, and then the errors that were always there."""
    changed: list[Template] = []
    for shift in sorted(shifts, key=lambda shift: not (shift.rises and is_error(shift.key.detail))):
        service, text = shift.key.subject, shift.key.detail
        listed = [each.text for each in changed if each.service == service]
        if shift.key.signal is Signal.LOG and text and text not in listed and len(listed) < 2:
            verbs = ("multiplied", "appeared") if shift.rises else ("thinned out", "stopped")
            verb = verbs[not (shift.usual and shift.observed)]
            changed.append(Template(service, text, verb, shift.usual, shift.observed))
    changed.sort(key=lambda each: named.index(each.service) if each.service in named else len(named))
    loud = sorted(_chronic(view), key=lambda each: -each.observed)[:2]
    return changed[: MOST_TEMPLATES - len(loud)] + loud


def _chronic(view: Comparison) -> Iterator[Template]:
    for key in view.past.series:
        if key.signal is Signal.LOG and is_error(key.detail):
            shift = view.shift(key)
            if shift and shift.usual >= 1 and shift.usual / 2 <= shift.observed <= shift.usual * 2:
                yield Template(key.subject, key.detail, "as before", shift.usual, shift.observed)
