"""What could not be seen. Being blind is never reported as finding nothing."""

from inquest.agent.case import Case
from inquest.analysis import thresholds as th
from inquest.analysis.measures import Measures
from inquest.analysis.measures.series import Floats
from inquest.evidence.tables import Gap, Table, iso
from inquest.resource.diagnosis import MAX_GAPS

_STALLED = 30.0
"""Seconds without a row, from a signal that had one at least every few seconds, after which it has stopped."""


def gaps(case: Case) -> list[str]:
    found = sorted(_gaps(case), key=lambda gap: gap.unset)
    return list(dict.fromkeys(gap.message for gap in found))[:MAX_GAPS]


def blind(case: Case) -> bool:
    saw_something = case.measures.series or case.cluster.taken is not None
    return not saw_something or any(not gap.unset for gap in _gaps(case))


def _gaps(case: Case) -> list[Gap]:
    sides = [case.measures, *([case.verifier.held.measures] if case.verifier else [])]
    found = [*case.state.gaps, *(gap for side in sides for gap in side.evidence.gaps)]
    end = max((covered.window.end for side in sides for covered in side.evidence.coverage), default=0.0)
    signals: list[tuple[Table, str, list[Floats], float]] = [
        ("spans", "Spans", [side.traces.time for side in sides], 0.0),
        ("metrics", "Request metrics", [side.metrics.ticks("requests") for side in sides], case.cut.step),
    ]
    for table, what, times, step in signals:
        last = max((float(part.max()) for part in times if len(part)), default=None)
        if (
            last
            and _until(sides, table, end) - last > max(_STALLED, 3 * step)
            and last > case.scene.onset - th.LOOKBACK
        ):
            found.append(Gap(table, f"{what} of every service stop at {iso(last)}: their collection may be down."))
    if case.symptom and case.symptom not in case.measures.services and case.symptom not in case.scene.graph:
        found.append(Gap("objects", f"No workload or telemetry is named {case.symptom}; is spec.service right?"))
    unknown = {t.hypothesis.name for t in case.trials if t.hypothesis.proposed_by != "rules" and not t.passed}
    for name in sorted(unknown - {key.subject for key in case.measures.series}):
        found.append(Gap("metrics", f"There is no telemetry about {name}, which the model blamed.", unset=True))
    return found


def _until(sides: list[Measures], table: Table, otherwise: float) -> float:
    """How far the table was asked for. A recording that does not say covers only its own rows."""
    return max((c.window.end for side in sides for c in side.evidence.coverage if c.table == table), default=otherwise)
