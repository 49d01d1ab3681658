"""The steps that look. Once the cut is placed they read only before it."""

from dataclasses import replace

from inquest import symptom
from inquest import thresholds as th
from inquest.agent import gather as reads
from inquest.agent import ranking
from inquest.agent.state import Question, Run, State
from inquest.catalog.mechanisms import mechanisms
from inquest.evidence.source import Past
from inquest.evidence.tables import iso
from inquest.kube import Cluster
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis, Phase, Work
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Context
from inquest.symptom import onset

FOCUS = (16, 60)
"""Services whose spans and logs are read: at first, and once the search has widened."""


def tell(run: Run, work: Work, step: str, message: str, phase: Phase = Phase.INVESTIGATING) -> None:
    if run.on_step:
        run.on_step(step, message, Diagnosis(phase=phase, work=work))


def read_state(state: State) -> State:
    """A later read by the verifier takes the place of the first: the state has no past to hold back."""
    run, verifier = state["run"], state.get("verifier")
    if verifier and len(verifier.state.objects):
        objects = verifier.state
    elif "question" in state and state["question"].cluster.taken:
        return {}
    else:
        objects = run.source.state()
    cluster = Cluster(objects, run.source.namespace)
    return {"question": Question(objects, cluster, cluster.subject(run.spec))}


def detect(state: State) -> State:
    """Find the onset and place the cut, unless the status has them."""
    run, question, work = state["run"], state["question"], state["work"]
    if "timing" in state:
        return {}
    timing = onset.locate(run.source, run.spec, question.subject, question.cluster)
    if work.cut:
        cut = work.cut.timestamp()
        start = work.onset or work.presumed_onset
        began = start.timestamp() if start else timing.onset if timing.onset < cut else cut - th.PRESUMED
        seen = work.onset is not None if start else timing.onset_seen and timing.onset < cut
        timing = replace(timing, cut=cut, onset=began, onset_seen=seen)
    # The status keeps whole seconds, and a resumed run must go by the same.
    timing = replace(timing, cut=moment(timing.cut + 0.999).timestamp(), onset=moment(timing.onset).timestamp())
    began_at = {"onset" if timing.onset_seen else "presumed_onset": moment(timing.onset)}
    placed = work.model_copy(update={"cut": moment(timing.cut), **began_at})
    if not work.tested:
        since = f"The symptom began at about {iso(timing.onset)}" if timing.onset_seen else "No series shows an onset"
        tell(run, placed, "Detected", f"{since}. Data after {iso(timing.cut)} is held back for the proof.")
    return {"timing": timing, "work": placed}


def gather(state: State) -> State:
    """In a large namespace, metrics first say whose spans and logs are worth reading."""
    run, question, timing, work = state["run"], state["question"], state["timing"], state["work"]
    past, most = Past(run.source, timing.cut), FOCUS[bool(work.cycle)]
    had = state.get("gathered")
    # Rows that were late can only have come if the run has waited for them.
    current = had and (had.settled or not work.waited)
    if had and current and (had.focus is None or len(had.focus) >= min(most, len(had.baseline.services))):
        return {}
    focus = None
    if len(question.cluster.services) > most or (had and had.focus):
        view = _compare(
            state, had or reads.gather(past, timing, question.cluster, question.subject, None, details=False)
        )
        named = [
            n for c in ranking.rank(view, timing.cut) for n in (c.name, *sorted(c.finding.victims if c.finding else ()))
        ]
        near = [other for name in named[:most] for other in (*view.graph.callers(name), *view.graph.callees(name))]
        wanted = [*filter(None, [question.subject]), *named[: most // 2], *near, *symptom.scope(view)]
        focus = list(dict.fromkeys([*wanted, *sorted(view.present.services)]))[:most]
    settled = not run.source.live or run.source.now() >= timing.cut + th.SEEN
    gathered = replace(reads.gather(past, timing, question.cluster, question.subject, focus), settled=settled)
    if not had and not work.tested:
        rows, series = gathered.telemetry, len(gathered.incident.metrics.series)
        counts = f"{series} series, {len(rows.spans)} spans, {len(rows.logs)} log lines"
        tell(run, work, "Gathered", f"Read {counts} and {len(question.state.objects)} objects.")
    return {"gathered": gathered}


def _compare(state: State, gathered: reads.Gathered) -> Comparison:
    run, question, timing = state["run"], state["question"], state["timing"]
    context = Context(
        spec=run.spec,
        subject=question.subject,
        onset=timing.onset,
        onset_seen=timing.onset_seen,
        cluster=question.cluster,
        lead_in=gathered.lead_in,
        telemetry=gathered.telemetry,
        findings=question.cluster.findings(gathered.telemetry, run.spec),
        changes=question.cluster.changes(),
        mechanisms=(*run.library.mechanisms, *mechanisms()),
    )
    return Comparison(context, gathered.baseline, gathered.incident, timing.incident)


def measure(state: State) -> State:
    """What hurts?"""
    old, gathered = state.get("view"), state["gathered"]
    if old and old.present is gathered.incident and old.context.cluster is state["question"].cluster:
        return {}
    view = _compare(state, gathered)
    return {"view": view, "harms": symptom.harms(view)}


def attribute(state: State) -> State:
    """Where does it start?"""
    view, work = state["view"], state["work"]
    candidates = view.once("ranked", lambda: ranking.rank(view, state["timing"].cut))
    if state["harms"] and not work.tested and not work.cycle:
        harm = wording.sentence(str(state["harms"][0]))
        tell(
            state["run"],
            work,
            "Triaged",
            f"{harm} Looking closer at {wording.listing([c.name for c in candidates[:3]] or ['every service'])}.",
        )
    return {"candidates": candidates}
