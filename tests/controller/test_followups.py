"""Every firing alert is explained by a confirmed cause, or investigated. An alert's summary is the agent's script."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from lab.servers.process import wait_for
from tests.controller.support import Receiver, Scripted, alert, post


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def replicas(control_plane, receiver):
    pager = {"url": f"{receiver.url}/pager", "labels": {"severity": "critical"}}
    with ExitStack() as stack:
        notify = {"all": {"url": f"{receiver.url}/all"}, "pager": pager}
        yield [stack.enter_context(Scripted(control_plane, notify=notify)) for _ in range(2)]


@pytest.fixture
def fire(replicas, receiver, space):
    receiver.taken = []

    def fire(service, script="", at=50, severity="warning", replica=0, **more):
        labels = {"namespace": space.name, "service": service, "severity": severity}
        post(replicas[replica], alert(at=at, notes={"summary": script}, **labels, **more)).raise_for_status()

    return fire


def states(investigation):
    return {rule["concerns"]: rule["state"] for rule in investigation["status"]["triggers"]["alerts"]}


def told(receiver):
    return sorted((path, body["status"]["causes"][0]["name"]) for path, _, body in receiver.taken)


@pytest.mark.parametrize("victim", ["email", "ad"])
@pytest.mark.parametrize("during_the_run", [False, True])
def test_a_harmless_alert_does_not_swallow_the_outage_that_follows(fire, receiver, space, victim, during_the_run):
    fire("ad", "healthy, but wait" if during_the_run else "healthy", severity="info")
    wait_for(lambda: "cut" in str(space.all()), "the run") if during_the_run else space.reviewed()
    fire(victim, "own cause", at=52, severity="critical", name="Outage")
    space.release("ad")
    first, second = space.reviewed()
    assert (first["status"]["reason"], first["metadata"]["labels"]["severity"]) == ("NoAnomaly", "info")
    assert (second["spec"]["service"], second["metadata"]["labels"]["severity"]) == (victim, "critical")
    assert (states(first), states(second)) == ({"ad": "Investigated"}, {victim: "Explained"})
    assert told(receiver) == [("/all", victim), ("/pager", victim)]


def test_an_alert_that_fires_again_after_a_false_start_is_investigated_again(fire, replicas, space):
    fire("ad", "healthy")
    space.reviewed()
    fire("ad", ended=51)
    for _ in range(3):
        fire("ad", at=54)
        assert len(space.reviewed()) == 1
    assert sum(len(each.calls(space.name, "start")) for each in replicas) == 2


def test_a_second_fault_gets_its_own_diagnosis(fire, receiver, space):
    fire("frontend")
    space.reviewed()
    fire("email", "own cause", at=51)
    assert list(map(states, space.reviewed())) == [{"frontend": "Explained"}, {"email": "Explained"}]
    assert told(receiver) == [("/all", "email"), ("/all", "inventory")]


@pytest.mark.parametrize(("ended", "resolved", "again"), [(30, False, True), (30, True, False), (600, False, False)])
def test_an_alert_that_long_outlasts_the_recovery_is_investigated_again(fire, receiver, space, ended, resolved, again):
    fire("frontend", at=20)
    (first,) = space.reviewed()
    if resolved:
        fire("frontend", at=20, ended=31)
    recovery = {"outcome": "Recovered", "endedAt": alert(at=ended)["startsAt"]}
    space.cluster.request(
        "PATCH", f"{space.path}/{first['metadata']['name']}/status", {"status": {"recovery": recovery}}
    )
    wait_for(lambda: len(space.all()) > 1, "the follow-up") if again else space.settle()
    later = [each["spec"]["startedAt"] >= first["status"]["workflow"]["finishedAt"] for each in space.reviewed()]
    assert later == [False] + [True] * again
    assert len(told(receiver)) == 1 + again


def test_siblings_of_one_cause_leave_one_investigation_and_one_message(fire, receiver, space):
    fire("frontend")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: fire(f"caller-{n}", at=50 + n / 10, replica=n % 2), range(12)))
    (investigation,) = space.reviewed()
    assert investigation["status"]["triggers"]["count"] == 13
    assert told(receiver) == [("/all", "inventory")]


def test_a_worse_alert_that_the_cause_explains_reaches_its_own_route_with_no_new_run(fire, receiver, replicas, space):
    fire("frontend")
    space.reviewed()
    fire("cart", at=51, severity="critical")
    assert list(map(states, space.reviewed())) == [{"frontend": "Explained", "cart": "Explained"}]
    assert told(receiver) == [("/all", "inventory"), ("/pager", "inventory")]
    assert [name for each in replicas for name in each.calls(space.name, "start")] == ["frontend"]
