"""The lab's everyday troubles, from the snapshots that `python -m lab.cases --snapshots` took on a real node."""

from pathlib import Path

import pytest

from inquest.agent.inquiry import Inquiry
from inquest.controller.alerts import Alert
from inquest.evidence.recording import Recording
from inquest.settings import Settings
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


@pytest.mark.parametrize("snapshot", sorted(path.name for path in SNAPSHOTS.iterdir()))
def test_the_answer_is_right(snapshot):
    name, minutes = snapshot.split(".")
    recording, spec = recorded(name, minutes)
    status = Inquiry(spec, recording, Settings()).finish().wire()
    assert CASES[name].misses(status) == [], status["summary"]


def test_every_case_has_a_snapshot_at_two_minutes_and_at_twenty():
    assert {path.name for path in SNAPSHOTS.iterdir()} == {f"{name}.{age}" for name in CASES for age in (2, 20)}
