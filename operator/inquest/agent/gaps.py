"""What could not be seen. Being blind is never reported as finding nothing."""

from inquest import thresholds as th
from inquest.agent.state import State
from inquest.evidence.tables import Gap, Table, iso
from inquest.resource.diagnosis import MAX_GAPS
from inquest.signals.comparison import Comparison
from inquest.signals.series import Floats
from inquest.symptom import alert, of_requests, scope


def messages(found: list[Gap]) -> list[str]:
    return list(dict.fromkeys(gap.message for gap in sorted(found, key=lambda gap: gap.unset)))[:MAX_GAPS]


def gaps(state: State) -> list[Gap]:
    view, verifier, question = state["view"], state.get("verifier"), state["question"]
    sides = [view.past, view.present, *([verifier.view.present] if verifier else [])]
    found = [*question.state.gaps, *(verifier.state.gaps if verifier else ())]
    found += [gap for side in sides for gap in side.evidence.gaps]
    found += question.cluster.gaps(view.context.telemetry, state["run"].spec)
    signals: list[tuple[Table, str, list[Floats], float]] = [
        ("spans", "Spans", [side.traces.time for side in (*sides, view.context.lead_in)], 0.0),
        ("metrics", "Request metrics", [side.metrics.ticks.time for side in sides], state["timing"].step),
    ]
    for table, what, times, step in signals:
        last = max((float(part.max()) for part in times if len(part)), default=None)
        asked = [covered.window.end for side in sides for covered in side.evidence.coverage if covered.table == table]
        # A recording that does not say what was asked for covers only its own rows.
        until = max(asked if state["run"].source.live or table == "metrics" else [*asked[-1:]], default=0.0)
        if last and until - last > max(th.REPORTING, th.MIN_BASELINE * step):
            found.append(Gap(table, f"{what} of every service stop at {iso(last)}: their collection may be down."))
    subject = question.subject
    if (
        subject
        and view.present.services
        and subject not in {*view.present.services, *question.cluster.nodes, state["run"].source.namespace}
        and subject not in view.graph
    ):
        found.append(Gap("objects", f"No workload or telemetry is named {subject}; is spec.service right?"))
    elif not state["harms"] and (why := _unmeasured(state, view)):
        found.append(Gap("metrics", why))
    elif not (view.present.services or question.cluster.services or view.context.findings):
        found.append(
            Gap("objects", f"No workload or telemetry was found in namespace {state['run'].source.namespace}.")
        )
    blamed = {
        t.hypothesis.name
        for t in state.get("trials", ())
        if t.hypothesis.proposed_by != "rules" and not t.outcome.proof
    }
    for name in sorted(blamed - view.keys.keys()):
        found.append(Gap("metrics", f"There is no telemetry about {name}, which the model blamed.", unset=True))
    return found


def _unmeasured(state: State, view: Comparison) -> str:
    """Why the symptom could not be measured. Empty if it could."""
    verifier, spec, taken = state.get("verifier"), state["run"].spec, state["question"].cluster.taken
    sides = [view, *([verifier.view] if verifier else [])]
    if any(next(of_requests(side, name), None) for side in sides for name in scope(side)):
        return ""
    if taken is None or taken > view.window.end + th.LOOKBACK:
        return f"No source has request data from both before and after {iso(view.context.onset)}."
    if alert.measures(spec) and not spec.subject and not view.context.findings:
        whose = f"{view.context.subject}'s" if view.context.subject else "any"
        return f"No metric, span or access log measures {whose} requests before and after {iso(view.context.onset)}."
    return ""
