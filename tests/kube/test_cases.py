"""The lab's everyday troubles, from the snapshots that `python -m lab.cases --snapshots` took on a real node."""

from pathlib import Path

import pytest

from inquest.controller.alerts import Alert
from inquest.evidence.recording import Recording
from inquest.evidence.tables import Window
from inquest.kube import Cluster
from lab.cases.case import load

CASES = load()
SNAPSHOTS = Path(__file__).with_name("snapshots")


def recorded(name, minutes):
    """The recording, and the question as the operator would put it."""
    case, recording = CASES[name], Recording.open(SNAPSHOTS / f"{name}.{minutes}")
    spec = recording.manifest.spec
    if case.alert:
        rows = [row for row in recording.state().objects.to_pylist() if row["namespace"] == name]
        pods, jobs = ([row["name"] for row in rows if row["kind"] == kind] for kind in ("Pod", "Job"))
        alert = Alert(labels=case.labels(pods, jobs))
        spec = spec.model_copy(update={"service": alert.target.service, **alert.question})
    return recording, spec


def status(recording, spec):
    """What both snapshots show about the subject and what it calls."""
    first, second = (Cluster(recording.state(after), recording.namespace) for after in (None, 0))
    telemetry = recording.read(Window(0, first.taken))
    found, again = first.findings(telemetry, spec), second.findings(recording.read(Window(0, second.taken)), spec)
    subject = first.subject(spec)
    needed = {subject, *(callee for caller, callee in first.edges() if caller == subject)}
    lasting = {(f.name, f.fault) for f in again if f.weight >= 0.5 and not f.settling}
    causes = [f for f in found if f.weight >= 0.5 and f.victims & needed and (f.name, f.fault) in lasting]
    return {
        "causes": [{"name": f.name, "fault": f.fault, "told": [f.statement, f.evidence, f.next_steps]} for f in causes],
        "gaps": [gap.message for gap in first.gaps(telemetry, spec)],
    }


@pytest.mark.parametrize("minutes", [2, 20])
@pytest.mark.parametrize("name", CASES)
def test_the_findings_hold_the_answer(name, minutes):
    assert CASES[name].misses(status(*recorded(name, minutes))) == []
