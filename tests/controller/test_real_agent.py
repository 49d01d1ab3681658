"""The real operator with the real agent, on a cluster where the tests play the kubelet."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lab.servers import Operator
from lab.servers.process import wait_for
from tests.controller.support import Receiver, Space, alert, post, settings
from tests.sources.support import deployment, pod, service

SECRETS = ("Zq7xK2pw", "ann@example.com", "4111111111111111", "\\u001b")


def ago(minutes):
    """From the present, since the API server dates the objects that a test makes, and no fault precedes its object."""
    return (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def operator(control_plane, receiver):
    routes = {"pager": {"url": receiver.url, "labels": {"severity": "critical"}, "format": "slack"}}
    with Operator(control_plane, env=settings(notify=routes, kubernetes__timeout="60s")) as operator:
        yield operator


def workload(space, name, state=None, node=None, **container):
    """A Deployment with its Service and one pod, which is ready unless its container has another `state`."""
    ready = state is None
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": ago(10)}]
    status = {"name": "app", "image": "app:1", "imageID": "", "ready": ready, "restartCount": 0}
    status |= state or {"state": {"running": {"startedAt": ago(10)}}}
    only = pod(f"{name}-0", name, node, status={"conditions": conditions, "containerStatuses": [status]})
    only["status"]["phase"] = "Running" if ready or "lastState" in status else "Pending"
    only["spec"]["containers"][0] |= container
    owner, _ = space.cluster.apply(deployment(name, replicas=1, **container), service(name), namespace=space.name)
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": owner["metadata"]["uid"]}
    only["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    space.cluster.apply(only, namespace=space.name)


def without_its_config_map(space, name, node="worker"):
    waiting = {"reason": "CreateContainerConfigError", "message": 'configmap "settings" not found'}
    workload(space, name, {"state": {"waiting": waiting}}, node, envFrom=[{"configMapRef": {"name": "settings"}}])


def culprits(status):
    return [cause["name"] for cause in status.get("causes", [])]


def test_an_outage_after_a_harmless_alert_is_diagnosed_and_told_with_nothing_leaked(operator, receiver, space):
    workload(space, "ad")
    noise = alert("Noise", namespace=space.name, service="ad", severity="info") | {"startsAt": ago(1)}
    post(operator, noise).raise_for_status()
    (harmless,) = space.reviewed()
    assert harmless["status"]["phase"] == "Inconclusive"

    last = "FATAL: bad login \x1b[31mpassword\x1b[0m=Zq7xK2pw for ann@example.com, card 4111111111111111"
    ended = {"exitCode": 1, "reason": "Error", "message": last, "startedAt": ago(1), "finishedAt": ago(1)}
    state = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ended}}
    workload(space, "pay", state | {"restartCount": 9})
    outage = alert("Down", namespace=space.name, service="pay", severity="critical") | {"startsAt": ago(0)}
    post(operator, outage).raise_for_status()
    _, second = space.reviewed()
    assert (culprits(second["status"]), second["metadata"]["labels"]["severity"]) == (["pay"], "critical")
    ((_, _, message),) = receiver.taken
    assert "bad login" in json.dumps(second["status"])
    events = wait_for(lambda: space.events(second["metadata"]["name"], "Confirmed"), "the last Event")
    public = json.dumps([events, space.events(second["metadata"]["name"])]) + operator.output()
    assert "bad login" not in public
    assert not [secret for secret in SECRETS if secret in json.dumps([second, message]) + public]


def test_runs_that_are_rebuilt_while_they_wait_spend_no_more_tests(operator, space):
    without_its_config_map(space, "cart")
    names = [f"run-{number}" for number in range(20)]
    for name in names:
        space.create(name, service="cart")
    verdicts = [space.ended(name) for name in names]
    assert [(culprits(status), status["work"]["tests"]) for status in verdicts] == [(["cart"], 1)] * len(names)


@pytest.fixture(scope="module", autouse=True)
def passing_fault(operator, control_plane):
    """A run that met a node's passing fault first. It waits for two second reads, while the other tests go on."""
    space = Space(control_plane, control_plane.namespace())

    def node(ready):
        conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": ago(0)}]
        body = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": space.name}}
        space.cluster.apply(body | {"status": {"conditions": conditions}})

    node("Unknown")
    without_its_config_map(space, "cart", node=space.name)
    space.create("cart")
    space.until("cart", lambda status: status.get("reason"))
    node("True")
    yield space
    control_plane.request("DELETE", space.path)
    control_plane.request("DELETE", f"/api/v1/nodes/{space.name}")


def test_a_passing_fault_does_not_hide_a_lasting_one(passing_fault):
    assert culprits(passing_fault.ended("cart")) == ["cart"]


def test_a_time_of_which_nothing_was_seen_is_missing_data(operator, space):
    workload(space, "cart")
    space.create("cart", startedAt=ago(30 * 24 * 60))
    status = space.ended("cart")
    assert (status["reason"], bool(status["gaps"])) == ("MissingData", True)
