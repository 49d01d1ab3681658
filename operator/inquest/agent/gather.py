"""The reads before the cut: the baseline, and the incident."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.evidence.source import Past
from inquest.evidence.tables import Evidence, Table, Window
from inquest.kube import Cluster
from inquest.signals import Signals
from inquest.symptom.onset import Timing, lookback


@dataclass(frozen=True)
class Gathered:
    baseline: Signals
    lead_in: Signals
    incident: Signals
    telemetry: Evidence
    """All of it, with the log lines that have no time."""
    focus: list[str] | None
    settled: bool = True
    """False if it was read so soon after the cut that late rows may be missing."""


def gather(
    past: Past, timing: Timing, cluster: Cluster, subject: str | None, focus: list[str] | None, *, details: bool = True
) -> Gathered:
    """Without `details`, only metrics are read."""
    onset, incident = timing.onset, timing.incident
    # Each read is capped by itself, so two reads keep a short incident from drowning in the baseline.
    turn = min(onset + 2 * th.REPORTING, incident.start)
    long, short = (Window(onset - seconds - th.REPORTING, turn) for seconds in (lookback(timing.step), th.DETAIL))
    reads: list[tuple[Window, list[Table]]] = [(long, ["metrics"]), (incident, ["metrics"])]
    if details:
        reads += [(short, ["spans", "logs"]), (incident, ["spans", "logs"])]
    with ThreadPoolExecutor(len(reads)) as pool:
        metrics, now, *more = pool.map(lambda read: past.read(read[0], read[1], focus), reads)
    if not len(metrics.metrics) and turn < incident.start:
        metrics = past.history(long)
    before, since = (metrics + more[0].during(short), now + more[1]) if more else (metrics, now)
    before, since = (replace(side, calls=now.calls) for side in (before, since))

    # Telemetry trails what it reports, so the last moments before the onset are no baseline. A young one is kept.
    firsts = [first for rows in (before.metrics, before.spans) if (first := _first(rows, subject))]
    end = onset - min(th.REPORTING, max(onset - max(firsts, default=short.start), 0) / th.FEW)
    calm, leading = Window(long.start, end), Window(end, min(onset + 2 * th.REPORTING, timing.cut))
    telemetry = replace(before + since, calls=now.calls)
    baseline = Signals(before.during(calm), calm, cluster)
    return Gathered(
        baseline=baseline,
        lead_in=Signals(replace(telemetry, metrics=Evidence().metrics).during(leading), leading, cluster, baseline),
        incident=Signals(since.during(incident), incident, cluster, baseline),
        telemetry=telemetry,
        focus=focus,
    )


def _first(rows: pa.Table, subject: str | None) -> float | None:
    """When the subject's rows begin, or else anyone's: it may be younger than its neighbours."""
    own = pc.min(rows["time"].filter(pc.equal(rows["service"], subject or "")))
    first = own if own.is_valid else pc.min(rows["time"])
    return first.value / 1e6 if first.is_valid else None
