"""What a model or an outside agent starts from."""

from dataclasses import replace

from inquest import thresholds as th
from inquest.agent import rules
from inquest.agent.state import State
from inquest.attribution import shares
from inquest.evidence.source import Past
from inquest.llm.brief import Brief
from inquest.signals import wording

MAX_OBSERVATIONS = 60


def brief(state: State) -> Brief:
    run, view, candidates = state["run"], state["view"], state["candidates"]
    context = view.context
    harms = [
        f"{harm}; it starts at " + ", ".join(f"{s.name} ({wording.percent(s.fraction)})" for s in found[:3])
        for harm in state["harms"][:3]
        if (found := shares(view, harm))
    ]
    changes = [change.statement for change in context.changes if change.time >= context.onset - th.LOOKBACK]
    shifts = [wording.change(candidate.shift) for candidate in candidates if candidate.shift]
    lines = [*harms, *(finding.statement for finding in context.findings[:8]), *changes[-4:], *shifts]
    failed = [each for each in state.get("trials", ()) if not each.outcome.proof and not each.outcome.open]
    return Brief(
        spec=run.spec,
        source=Past(run.source, state["timing"].cut),
        evidence=replace(context.telemetry, objects=state["question"].state.objects),
        baseline=view.past.window,
        incident=view.window,
        edges=view.graph.edges,
        observations=tuple(lines[:MAX_OBSERVATIONS]),
        leads=tuple(rules.propose(candidates, faint=True)),
        failed=tuple(each.hypothesis for each in failed),
    )
