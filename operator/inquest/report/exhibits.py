"""What a report shows of the telemetry itself: the call graph, the telling series and the log templates.

They come from the investigator's own measures and baseline, so the bands are the ones that it judged by.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inquest.agent.case import Case
from inquest.analysis import phrases, thresholds
from inquest.analysis.detect import Comparison, Shift, looks_back
from inquest.analysis.forecast import Band, band
from inquest.analysis.triage import clues
from inquest.evidence.tables import Window
from inquest.proof.heldback import HeldBack
from inquest.report.charts import Chart
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.hypothesis import Signal
from inquest.signals import Measures
from inquest.signals.logs import is_error
from inquest.signals.metrics import Metrics
from inquest.signals.series import Floats, Key, Series

MOST_CHARTS, MOST_TEMPLATES = 6, 8  # Two rows of charts, and as many lines as a reader will compare.
LONGEST_TITLE = 120  # Three lines above a chart.
MOST_POINTS = 300  # A point for each pixel of a chart's width.
BUCKETS, LEAST_IN_BUCKET = 60, 4  # Spans are shown in this many steps, or fewer where one would hold so few.

_WORDS = (Signal.LOG, Signal.COMPLAINT)
_DURATIONS = (Signal.OWN_TIME, Signal.TRANSIT_TIME)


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


def gather(case: Case, diagnosis: Diagnosis) -> Exhibits:
    """The case has gathered its evidence. It need not be the one that came to the diagnosis."""
    comparison, incident = case.scene.comparison, case.scene.window
    causes = [cause.name for cause in diagnosis.causes]
    way = [name for cause in diagnosis.causes for name in cause.path]
    named = [*causes, case.symptom or "", *way, *(suspect.name for suspect in diagnosis.suspects)]
    named = [name for name in dict.fromkeys(named) if name]
    held = case.verifier.held if case.verifier else HeldBack(case.source, case.cut, case.cluster, case.measures, named)
    # Later cycles listen to signs that are too faint to show.
    widened = case.diagnosis.work.cycle > 0
    shifts = comparison.survey(looks_back(incident), thresholds.detection()) if widened else case.shifts
    rank = {name: place for place, name in enumerate(named)}
    shifts = sorted(shifts, key=lambda shift: (rank.get(shift.key.subject, len(rank)), -_weight(shift, causes)))

    lead_in = max(1.5 * (held.whole.end - incident.start), 12 * case.measures.metrics.step)
    first = min((series.time[0] for series in case.measures.series.values() if len(series)), default=incident.start)
    window = Window(max(first - 1, incident.start - lead_in), held.whole.end)
    meaningful = [*_tested(case, held, diagnosis, named), *(shift for shift in shifts if _weight(shift, causes) > 0)]
    telling = _telling(meaningful, causes or named[:2], named) or _steady(comparison, incident, named)
    gaps = {gap.message for each in (case.measures, held.measures) for gap in each.evidence.gaps if case.source.live}
    return Exhibits(
        calls=case.scene.graph.edges,
        charts=[chart for shift in telling if (chart := _chart(case, held.measures, shift, window))],
        templates=_templates(comparison, shifts, incident, named),
        onset=diagnosis.work.onset.timestamp() if diagnosis.work.onset else None,
        cut=incident.end,
        gaps=[f"For this report: {gap}" for gap in sorted(gaps - set(diagnosis.gaps))],
    )


def _weight(shift: Shift, causes: list[str]) -> float:
    """A victim's own series say little, so what its callers feel comes first. Logs have a table of their own."""
    signal, subject, detail = shift.key
    if signal is Signal.METRIC and subject not in causes:
        family = thresholds.gauge(detail).family
        if family in ("errors", "latency", "network", "other"):
            return 100 + shift.strength if family in ("errors", "latency") else 0
    return clues.weight(shift) * (0.3 if signal in _WORDS else 1)


def _tested(case: Case, held: HeldBack, diagnosis: Diagnosis, named: list[str]) -> list[Shift]:
    """The series behind the checks of the causes, or of the best suspect. Some moved only after the cut."""
    past = case.scene.comparison
    claims = "\n".join(check.claim for blamed in diagnosis.causes or diagnosis.suspects[:1] for check in blamed.checks)
    keys = [key for key in held.measures.series if key.subject in named and phrases.measure(key) in claims]
    keys = [key for key in keys if re.search(re.escape(phrases.measure(key)) + r"(?![\w-])", claims)]
    fresh = Comparison(past.past, past.baseline, held.measures, past.ramps)
    shifts = (fresh.compare(key, rises, held.window, thresholds.detection()) for key in keys for rises in (True, False))
    return [shift for shift in shifts if shift and shift.holds]


def _telling(shifts: list[Shift], culprits: list[str], named: list[str]) -> list[Shift]:
    """One series of a kind for each service: up to three for a culprit, and one for each of the others in turn."""
    kinds: dict[tuple[str, str], Shift] = {}
    for shift in shifts:
        signal, subject, detail = shift.key
        if subject in named or not named:
            kinds.setdefault((subject, thresholds.gauge(detail).family if signal is Signal.METRIC else signal), shift)
    taken: Counter[str] = Counter()
    turns = []
    for shift in sorted(kinds.values(), key=lambda shift: shift.key.signal in _WORDS):
        subject = shift.key.subject
        turns.append((taken[subject] // (3 if subject in culprits else 1), shifts.index(shift)))
        taken[subject] += 1
    return [shifts[place] for place in sorted(place for _, place in sorted(turns)[:MOST_CHARTS])]


def _steady(comparison: Comparison, incident: Window, named: list[str]) -> list[Shift]:
    """Where nothing moved, the symptom's own series show that."""
    keys = [key for key in comparison.past.metrics.series if key.subject in named[:1]]
    keys.sort(key=lambda key: thresholds.gauge(key.detail).family not in ("traffic", "errors", "latency"))
    compared = (comparison.compare(key, True, incident, thresholds.detection()) for key in keys)
    return [shift for shift in compared if shift][:3]


def _chart(case: Case, fresh: Measures, shift: Shift, window: Window) -> Chart | None:
    key, comparison = shift.key, case.scene.comparison
    before, after = comparison.past.get(key), fresh.get(key)
    if ramp := case.ramps.get(key):
        window = Window(ramp.start - (window.end - ramp.start) / 4, window.end)
        before = Metrics(case.past.history(window).metrics).series.get(key, before)
    series = Series(np.append(before.time, after.time), np.append(before.value, after.value)).during(window)
    if key.signal is Signal.METRIC:
        low, usual, high = band(key.detail, comparison.before(key).value, thresholds.detection())
        low, stride = max(low, 0.0) if usual >= 0 else low, len(series) // MOST_POINTS + 1
        time, value = series.time[::stride], series.value[::stride]
    else:
        usual, ceiling = shift.usual, 2 * shift.usual if key.signal in _WORDS else 1.0
        low, high = (0.0, shift.threshold) if shift.rises else (shift.threshold, ceiling)
        measured = (comparison.past, fresh)
        time, value = _rates(measured, key, series, window) if key.signal in _WORDS else _steps(key, series, window)
    title = textwrap.shorten(phrases.measure(key), LONGEST_TITLE, placeholder="…")
    title += " (p90)" if key.signal in _DURATIONS else ""
    return Chart(key, title, time, value, Band(low, usual, high), shift.observed, window) if len(time) else None


def _rates(measured: Sequence[Measures], key: Key, series: Series, window: Window) -> tuple[Floats, Floats]:
    """Lines a minute, in the steps in which logs were read. The rest are unknown, not zero."""
    counts, edges = np.histogram(series.time, BUCKETS // 2, window)
    writer = key.subject if key.signal is Signal.LOG else None
    seen = np.array([sum(each.covered("logs", writer, Window(*step)) for each in measured) for step in pairwise(edges)])
    known = seen >= 0.9 * (edges[1] - edges[0])
    return ((edges[:-1] + edges[1:]) / 2)[known], 60 * counts[known] / seen[known]


def _steps(key: Key, series: Series, window: Window) -> tuple[Floats, Floats]:
    if not len(series):
        return series.time, series.value
    width = max(
        window.seconds / BUCKETS, LEAST_IN_BUCKET * float(np.median(np.diff(series.time, prepend=series.time[0])))
    )
    starts = np.flatnonzero(np.diff(series.time // width)) + 1
    values = [
        np.quantile(part, 0.9) if key.signal in _DURATIONS else part.mean() for part in np.split(series.value, starts)
    ]
    return np.array([part.mean() for part in np.split(series.time, starts)]), np.array(values)


def _templates(comparison: Comparison, shifts: list[Shift], incident: Window, named: list[str]) -> list[Template]:
    """Two changed lines of each service at most, and then the errors that were always there."""
    changed: list[Template] = []
    for shift in sorted(shifts, key=lambda shift: not (shift.rises and is_error(shift.key.detail))):
        signal, service, text = shift.key
        if signal is Signal.LOG and text and sum(each.service == service for each in changed) < 2:
            verbs = ("multiplied", "appeared") if shift.rises else ("thinned out", "stopped")
            verb = verbs[not (shift.usual and shift.observed)]
            changed.append(Template(service, text, verb, shift.usual, shift.observed))
    changed.sort(key=lambda each: named.index(each.service) if each.service in named else len(named))
    loud = sorted(_chronic(comparison, incident), key=lambda each: -each.observed)[:2]
    return changed[: MOST_TEMPLATES - len(loud)] + loud


def _chronic(comparison: Comparison, incident: Window) -> Iterator[Template]:
    for key in comparison.past.series:
        if key.signal is Signal.LOG and is_error(key.detail):
            shift = comparison.compare(key, True, incident, thresholds.detection())
            if shift and shift.usual >= 1 and shift.usual / 2 <= shift.observed <= shift.usual * 2:
                yield Template(key.subject, key.detail, "as before", shift.usual, shift.observed)
