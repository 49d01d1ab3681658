"""Kubernetes' state is confirmed by a second read, and only where it bears on the question."""

import json

import pytest

from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence, iso
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from tests.agent.sketch import START, causes, inquire, table


def node(name, ready):
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": iso(START - 300)}
    condition |= {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
    return {"kind": "Node", "metadata": {"name": name}, "spec": {}, "status": {"conditions": [condition]}}


def diagnose(symptom, *reads):
    rows = [
        {"time": time, "kind": "Node", "name": body["metadata"]["name"], "body": json.dumps(body)}
        for time, ready in reads
        for body in (node("node-1", ready), node("node-10", "True"))
    ]
    spec = Spec(symptom=symptom, started_at=moment(START))
    manifest = Manifest(format=1, namespace="home", start=moment(START), end=moment(START + reads[-1][0]), spec=spec)
    return inquire(Recording(manifest, Evidence(objects=table("objects", rows)))).finish()


def test_an_alert_about_a_node_is_confirmed_in_a_namespace_with_no_workloads():
    diagnosis = diagnose("KubeNodeNotReady on node-1: not ready.", (0, "Unknown"), (20, "Unknown"))
    assert causes(diagnosis) == {("node-1", "KubeletDown")}
    assert diagnosis.causes[0].kind == "Node"


@pytest.mark.parametrize(
    ("symptom", "reads"),
    [
        ("node-1 is down", [(0, "Unknown")]),
        ("node-1 is down", [(0, "Unknown"), (1, "Unknown")]),
        ("node-1 is down", [(0, "Unknown"), (20, "True")]),
        ("node-10 is slow", [(0, "Unknown"), (20, "Unknown")]),
    ],
    ids=["one read", "too soon", "passed", "another node"],
)
def test_state_alone_is_not_always_enough(symptom, reads):
    diagnosis = diagnose(symptom, *reads)
    assert not diagnosis.causes
    assert diagnosis.suspects[0].name == "node-1"
