import json

import pytest

from inquest.controller.runs import MAX_KEPT
from lab.servers.process import wait_for
from tests.controller.scripted import PROVEN, SUMMARY
from tests.controller.support import Scripted, metric

RERUN = "inquest.dev/rerun"


@pytest.fixture(scope="module")
def operator(control_plane):
    with Scripted(control_plane, operator__workers=2) as operator:
        yield operator


def test_kubectl_waits_for_the_verdict_and_shows_it_first(operator, space):
    created = space.create("frontend")
    space.kubectl("wait", "inv/frontend", "--for=condition=Ready", "--timeout=90s")
    space.kubectl("wait", "inv/frontend", "--for=condition=Confirmed", "--timeout=0")
    row = space.kubectl("get", "inv").splitlines()[1].split()
    assert row[:4] == ["frontend", "Confirmed", "inventory", "SelectorMatchesNoPods"]

    wait_for(lambda: space.events("frontend", "Confirmed"), "the last Event")
    status, events = space.kubectl("describe", "inv/frontend").split("\nStatus:\n")[1].split("Events:")
    assert status.splitlines()[0].split(None, 1) == ["Answer:", f"Confirmed: {SUMMARY}"]
    assert status.index("Causes:") < status.index("Suspects:") < status.index("Work:") < status.index("Workflow:")
    assert "Detected" in events
    assert events.strip().endswith("Cause: Service inventory (SelectorMatchesNoPods).")

    (stored,) = space.all()
    assert stored["status"]["work"]["onset"] == created["metadata"]["creationTimestamp"]  # the default of startedAt
    assert "claim" not in stored["status"]["workflow"]
    assert not {"finalizers", "annotations"} & stored["metadata"].keys()


def test_an_inconclusive_run_is_ready_but_not_confirmed(operator, space):
    space.create("a", "healthy")
    assert {c["type"]: c["status"] for c in space.ended("a")["conditions"]} == {"Ready": "True", "Confirmed": "False"}


def test_the_cut_is_stored_before_the_agent_goes_on(operator, space):
    space.create("a", "hang")
    wait_for(lambda: operator.calls(space.name, "cut"), "the cut", every=0.01)
    assert "cut" in space.status("a")["work"]
    space.release("a")


def test_a_rerun_runs_once_for_each_value_and_other_edits_run_nothing(operator, space):
    space.create("a")
    space.ended("a")
    space.edit("a", labels={"team": "shop"}, annotations={"note": "seen"})
    for value in ("1", "1", "x" * 300):
        space.edit("a", annotations={RERUN: value})
        space.until("a", lambda s, v=value: s["workflow"].get("rerun", "")[:9] == v[:9] and s["phase"] == "Confirmed")
    space.edit("a", annotations={RERUN: None})
    space.settle()
    assert operator.calls(space.name, "start") == ["a", "a", "a", "marker"]


def test_two_reruns_asked_for_in_mid_run_give_one_more_run(operator, space):
    space.create("a", "work")
    space.reaches("a", "Verifying")
    space.edit("a", annotations={RERUN: "1"})
    space.edit("a", annotations={RERUN: "2"})
    space.release("a")
    space.until("a", lambda status: status["workflow"].get("rerun") == "2" and status["phase"] == "Confirmed")
    assert operator.calls(space.name, "start") == ["a", "a"]


def test_waiting_holds_no_worker_and_only_a_few_runs_keep_their_evidence(operator, space):
    names = [f"w{number}" for number in range(MAX_KEPT + 2)]
    for group in (names[:2], names[2:]):  # runs that are created together start in any order
        for name in group:
            space.create(name, "wait")
        for name in group:
            assert space.until(name, lambda status: "resumeAt" in status.get("work", {}))["reason"] == "AwaitingData"
    wait_for(lambda: {"w0", "w1"} <= set(operator.calls(space.name, "resume")), "the two oldest to be rebuilt")
    for name in names:
        space.release(name)
    assert {space.ended(name)["phase"] for name in names} == {"Confirmed"}
    assert set(operator.calls(space.name, "resume")) == {"w0", "w1"}


def test_a_busy_namespace_does_not_hold_up_a_quiet_one(operator, new_space):
    busy, quiet = new_space(), new_space()
    for number in range(6):
        busy.create(f"b{number}", "work")
        busy.reaches(f"b{number}", "Verifying" if number < 2 else "Pending")
    quiet.create("q")
    quiet.reaches("q", "Pending")
    wait_for(lambda: metric(operator, 'inquest_runs{state="queued"}') == 5, "all the others to queue")
    assert metric(operator, 'inquest_runs{state="working"}') == 2
    busy.release("b0")
    assert quiet.ended("q")["phase"] == "Confirmed"


def test_deleting_stops_the_run(operator, space):
    space.create("a", "work")
    space.reaches("a", "Verifying")
    space.kubectl("delete", "inv/a", "--timeout=30s")
    wait_for(lambda: operator.calls(space.name, "stopped"), "the agent to stop")
    space.create("a", "healthy")
    assert space.ended("a")["phase"] == "Inconclusive"


def test_a_crash_is_explained_and_no_secret_is_repeated(operator, space):
    space.create("a", "raise, with password=hunter2secret")
    status = space.ended("a")
    assert (status["phase"], status["reason"]) == ("Failed", "InternalError")
    assert "cannot reach postgres://" in status["summary"]
    (event,) = wait_for(lambda: space.events("a", "Failed"), "the last Event")
    assert event["type"] == "Warning"
    lines = [json.loads(line) for line in operator.output().splitlines()]
    assert any(line.get("investigation") == f"{space.name}/a" and "traceback" in line for line in lines)
    assert "hunter2secret" not in json.dumps(status)
    assert "postgres" not in json.dumps([space.events("a"), lines])


def test_a_crash_does_not_lose_a_cause_that_was_proven(operator, space):
    space.create("a", "proven, then raise")
    status = space.ended("a")
    assert (status["phase"], status["answer"], status["summary"]) == ("Confirmed", PROVEN, SUMMARY)
    assert status["gaps"][0].startswith("The run ended early. RuntimeError")


def test_a_verdict_that_the_schema_refuses_ends_explained(operator, space):
    space.create("a", "overflow")
    status = space.ended("a")
    assert status["phase"] == "Failed"
    assert "status.gaps" in status["summary"]


def test_tests_spent_by_an_outside_agent_stay_spent(operator, space):
    space.create("a", "work")
    space.reaches("a", "Verifying")
    space.set_status("a", work={"tests": 7})
    space.release("a")
    assert space.ended("a")["work"]["tests"] == 7
