"""Kubernetes' state is confirmed by a second read, and only where it bears on the question."""

import json

import pytest

from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence, iso
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from tests.agent.sketch import START, causes, inquire, snapshot, table
from tests.kube.world import World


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


def test_a_proxy_that_fails_every_request_since_its_rollout_needs_no_log_from_before():
    world = World()
    world.roll("web", age=150)
    line = '10.1.0.1 - - [15/Jan/2027:08:00:00 +0000] "GET /items HTTP/1.1" 502 0 "-" "-"'
    logs = [{"time": tick / 2, "service": "web", "line": line} for tick in range(-290, 0)]
    spec = Spec(service="web", started_at=moment(START - 30))
    manifest = Manifest(format=1, namespace="shop", start=moment(START - 145), end=moment(START), spec=spec)
    diagnosis = inquire(Recording(manifest, Evidence(logs=table("logs", logs), objects=snapshot(world, 0)))).finish()
    assert diagnosis.harm.startswith("100% of web's requests fail, since")
    assert [*diagnosis.causes, *diagnosis.suspects][0].fault == "BadRollout"
