"""Findings in Kubernetes' state as leads. State is read now, so each must be dated against the incident."""

import re
from dataclasses import replace

from inquest.analysis import thresholds as th
from inquest.analysis.measures.series import Key
from inquest.analysis.triage.clues import FAILING, Clue, Clues, Lead, Scene, best
from inquest.evidence.tables import iso
from inquest.faults import Fault
from inquest.kube.findings import Finding
from inquest.resource.hypothesis import Kind, Signal
from inquest.resource.spec import Spec

HARMFUL = 0.5
"""The weight from which a finding is more than an oddity."""
_PLAUSIBLE = 0.4
"""The weight from which it is an inference worth showing."""
_MECHANISM = 100.0
"""A mechanism that is seen outranks any inference from telemetry."""
_FOLLOWS_DEPENDENCIES = {Fault.CRASH_LOOP, Fault.READINESS_PROBE_FAILING, Fault.LIVENESS_PROBE_FAILING}


def asked_about(findings: list[Finding], spec: Spec) -> list[Finding]:
    """A sick node that hosts nothing of this namespace is an oddity, unless the symptom is about that node."""
    words = {spec.service, *re.findall(r"[\w.-]*\w", spec.symptom or "")}
    named = [f for f in findings if f.kind is Kind.NODE and f.name in words and f.weight < HARMFUL and not f.victims]
    return [
        *(replace(f, weight=HARMFUL, victims=frozenset({f.name})) for f in named),
        *(f for f in findings if f not in named),
    ]


def state_leads(scene: Scene, clues: dict[str, Clues]) -> list[Lead]:
    leads: dict[str, Lead] = {}
    for rank, finding in enumerate(scene.findings):
        if finding.name in leads:
            continue
        lead = Lead(finding.kind, finding.name, finding.fault, finding.weight, finding=finding)
        if finding.weight < HARMFUL:
            lead.doubt = "the state alone does not show that it does harm"
            if finding.weight >= _PLAUSIBLE and not _untimely(finding, scene):
                # Log lines name victims as readily as culprits, so without other telemetry an inference goes first.
                past = scene.comparison.past
                lead.weight = (1 if past.metrics.series or len(past.traces.time) else 10) + 1 / (1 + rank)
        elif not (reason := _untimely(finding, scene) or _inherited(finding, scene, clues, leads)):
            lead.weight = _MECHANISM + 1 / (1 + rank)
            if not finding.outage and scene.symptom not in (None, *finding.victims) and finding.name not in clues:
                lead.weight, lead.doubt = finding.weight, "it still serves its callers"
        else:
            lead.cleared = reason
        leads[finding.name] = lead
    return list(leads.values())


def _untimely(finding: Finding, scene: Scene) -> str:
    if finding.since is None:
        current = scene.state_read <= scene.cut + th.LOOKBACK or _felt(finding, scene)
        return "" if current else "it is so now, and nothing shows that it was so then"
    if finding.since > scene.cut + 2 * th.CHANGE_AFTER:
        return f"that began at {iso(finding.since)}, after the incident"
    old = finding.since < scene.onset - (th.CHANGE_BEFORE if scene.onset_seen else th.LOOKBACK)
    if not old or (scene.symptom in finding.victims and (finding.never_worked or not scene.onset_seen)):
        return ""
    if _felt(finding, scene) and not _felt(finding, scene, before=scene.onset_seen):
        return ""
    past = scene.comparison.past
    unmeasured = scene.symptom is None and not past.metrics.series and not len(past.traces.time)
    if not scene.onset_seen and (unmeasured or _felt(finding, scene)):
        return ""
    return f"it has been so since {iso(finding.since)}, long before the onset"


def _felt(finding: Finding, scene: Scene, *, before: bool = False) -> bool:
    """Whether callers fail to reach its victims: in the window, or in the baseline."""
    keys = [Key(signal, name) for signal in (Signal.UNANSWERED, Signal.COMPLAINT) for name in finding.victims]
    sides = (scene.comparison.before(k) if before else scene.comparison.after(k, scene.window) for k in keys)
    return any(side.value.any() for side in sides)


def _inherited(finding: Finding, scene: Scene, clues: dict[str, Clues], earlier: dict[str, Lead]) -> str:
    standing = [lead.finding for lead in earlier.values() if lead.finding and lead.stands]
    if shared := next((other for other in standing if finding.name in other.victims), None):
        return f"that follows from the trouble with {shared.name}"
    if finding.fault in _FOLLOWS_DEPENDENCIES and not scene.change_in(finding.name):
        for callee in scene.graph.callees(finding.name):
            shift = best(clues.get(callee, {}), *FAILING)
            suffers = shift is not None and (finding.name in shift.parties or Clue.FAILS in clues[callee])
            if suffers or any(other.outage and callee in other.victims for other in standing):
                return f"its dependency {callee} is failing"
    return ""
