"""The steps that look: detect, triage, gather and consult. Once the cut is placed they read only before it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from inquest.agent.case import Case
from inquest.analysis import phrases
from inquest.analysis import thresholds as th
from inquest.analysis.detect import Comparison, looks_back
from inquest.analysis.episodes import COARSE
from inquest.analysis.graph import CallGraph
from inquest.analysis.measures import Measures
from inquest.analysis.measures.metrics import Metrics
from inquest.analysis.ramps import ramps
from inquest.analysis.triage import triage as rank
from inquest.analysis.triage.clues import Scene, beginnings
from inquest.analysis.triage.state import asked_about
from inquest.evidence.source import Past
from inquest.evidence.tables import Window, iso
from inquest.kube import Cluster
from inquest.proof.cut import place
from inquest.resource.base import moment
from inquest.resource.diagnosis import Phase

FOCUS = (16, 60)
"""Services whose spans and logs are read: at first, and once the search has widened."""


def detect(case: Case) -> None:
    """Read the state and the aggregates, find the onset and place the cut."""
    work, spec = case.diagnosis.work, case.spec
    case.state = case.source.state()
    case.cluster = Cluster(case.state, case.source.namespace)
    case.symptom = (case.cluster.resolve(spec.service) or spec.service) if spec.service else None
    noticed = spec.started_at.timestamp() if spec.started_at else None
    stored = work.cut.timestamp() if work.cut else None
    case.cut = cut = place(case.source, case.cluster, case.symptom, noticed, stored)
    case.past, case.metrics = Past(case.source, cut.time), cut.before
    case.ramps = ramps(Metrics(case.past.history(Window(cut.time - th.DAY, cut.time)).metrics))
    work.cut, work.onset = moment(cut.time), moment(cut.onset) if cut.onset else None
    case.diagnosis.phase, case.diagnosis.reason = Phase.INVESTIGATING, None
    onset = f"The trouble began at about {iso(cut.onset)}" if cut.onset else "No series shows an onset"
    case.tell("Detected", f"{onset}. Data after {iso(cut.time)} is held back for the proof.")


def triage(case: Case) -> None:
    """Choose this cycle's baseline, and from the aggregates, the services that deserve a closer look."""
    cycle, cut = case.diagnosis.work.cycle, case.cut
    noticed = min(case.spec.started_at.timestamp(), cut.time) if case.spec.started_at else cut.time
    presumed = noticed - max(th.PRESUMED_DELAYS[cycle], cut.step * (1 if cut.step > th.PRESUMED_DELAYS[0] else 0))
    # A later baseline than the true one can only hide a change, so trying one is safe.
    onset = presumed
    if cut.onset and (cycle != 2 or presumed < cut.onset):
        onset = cut.onset - (0 if cut.step >= COARSE else th.REPORTING_DELAY + cut.lookback / 2)
    if cut.step >= COARSE:
        # Coarse samples date the onset only to within a step, and spans may not reach back much further than that.
        onset = max(min(onset, presumed), presumed - cut.step * (cycle != 2) * (0.25 if cycle == 0 else 10))
    case.onset_seen = cut.onset is not None
    reach = max(th.LOOKBACK * (3 if cycle == th.MAX_CYCLES else 1), th.BASELINE_SAMPLES * cut.step)
    case.baseline = Window(onset - reach, onset)
    if cycle == th.MAX_CYCLES:
        longer = case.past.read(Window(case.baseline.start, cut.time), ["metrics"])
        if len(longer.metrics) > 1.2 * len(case.metrics.metrics):
            case.metrics, case.gathered = longer, None
    if not case.source.live:
        return

    if cycle == 0 or not hasattr(case, "measures"):
        case.measures = Measures(case.metrics, case.cluster)
    _assess(case)
    graph, symptom = case.scene.graph, [case.symptom] if case.symptom else []
    suspects = [n for lead in case.leads for n in (sorted(lead.finding.victims) if lead.finding else [lead.name])]
    near = [name for suspect in suspects for name in (*graph.callers(suspect), *graph.callees(suspect))]
    rest = [*graph.below(case.symptom or ""), *sorted(case.measures.services)] if cycle or not suspects else []
    case.focus = list(dict.fromkeys([*symptom, *suspects, *near, *rest]))[: FOCUS[bool(cycle)]] or None
    if not len(case.metrics.metrics):
        case.focus = None if len(case.measures.services) <= FOCUS[1] else case.focus
    case.tell("Triaged", f"Looking closer at {phrases.listing((case.focus or ['every service'])[:6])}.")


def gather(case: Case) -> None:
    """Read spans and logs from before and since the onset, and weigh everything."""
    onset, cut = case.baseline.end, case.cut.time
    # A recording holds no more than it holds, and reading all of it is free.
    start = onset - th.RAW_BASELINE if case.source.live else 0.0
    had = case.gathered
    if had is None or had[0].start > start or {*(case.focus or ())} - {*(had[1] or case.focus or ())}:
        # Each read is capped by itself, so two reads keep the short incident from drowning in the baseline.
        with ThreadPoolExecutor(2) as pool:
            windows = (Window(start, onset), Window(onset, cut))
            before, since = pool.map(lambda window: case.past.read(window, ["spans", "logs"], case.focus), windows)
        evidence = replace(case.metrics + before.during(windows[0]) + since, calls=since.calls)
        case.measures, case.gathered = Measures(evidence, case.cluster), (Window(start, cut), case.focus)
    _assess(case)
    case.first_leads = case.first_leads or case.leads
    evidence = case.measures.evidence
    counts = f"{len(case.measures.metrics.series)} series, {len(evidence.spans)} spans, {len(evidence.logs)} log lines"
    case.tell("Gathered", f"Read {counts} and {len(case.state.objects)} objects; {len(case.shifts)} series shifted.")


def consult(case: Case) -> None:
    """Find the runbooks for the leads. They are advice: nothing that is read or tested depends on them."""
    for lead in case.leads[:5]:
        text = f"{lead.name} {phrases.statement(lead, case.scene)} {case.spec.symptom or ''}"
        case.runbooks[lead.name] = case.library.search(text, lead.fault)


def _assess(case: Case) -> None:
    measures, cluster = case.measures, case.cluster
    incident = Window(case.baseline.end, case.cut.time)
    comparison = Comparison(measures, case.baseline, measures, case.ramps)
    known = case.scene.findings if hasattr(case, "scene") and case.scene.comparison.past is measures else None
    case.scene = Scene(
        symptom=case.symptom,
        graph=CallGraph(measures.edges | cluster.edges()),
        comparison=comparison,
        window=incident,
        onset=incident.start,
        onset_seen=case.onset_seen,
        cut=incident.end,
        state_read=cluster.taken or incident.end,
        findings=asked_about(cluster.findings(measures.evidence), case.spec) if known is None else known,
        changes=cluster.changes(),
        nodes=cluster.nodes,
    )
    case.shifts = comparison.survey(looks_back(incident), case.bar)
    case.scene.began.update(beginnings(case.shifts))
    case.leads = rank(case.scene, case.shifts)
