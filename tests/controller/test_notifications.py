import json
from contextlib import ExitStack

import pytest

from lab.servers.process import wait_for
from tests.controller.scripted import SUMMARY
from tests.controller.support import Receiver, Scripted, alert, post


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def replicas(control_plane, receiver):
    control_plane.namespace("payments")
    routes = {
        "all": {"url": f"{receiver.url}/all/s3cr3tpath", "token": "letmein"},
        "team": {"url": f"{receiver.url}/team", "format": "slack", "labels": {"team": "shop"}},
        "payments": {"url": f"{receiver.url}/payments", "namespaces": ["payments"], "phases": ["Inconclusive"]},
    }
    with ExitStack() as stack:
        yield [stack.enter_context(Scripted(control_plane, notify=routes)) for _ in range(2)]


@pytest.fixture(autouse=True)
def _fresh(receiver, replicas):
    receiver.code, receiver.tries, receiver.taken = 200, 0, []


def deliveries(space, name):
    def settled(status):
        workflow = status.get("workflow", {})
        return "finishedAt" in workflow and "Pending" not in str(workflow)

    return {each["route"]: each for each in space.until(name, settled)["workflow"].get("notifications", [])}


def test_an_alert_resent_100_times_is_one_investigation_and_one_message(replicas, receiver, space):
    for number in range(100):
        firing = alert(namespace=space.name, service="cart", notes={"summary": f"{number}% fail"})
        post(replicas[number % 2], firing).raise_for_status()
    (investigation,) = space.all()
    name = investigation["metadata"]["name"]
    assert deliveries(space, name)["all"]["state"] == "Sent"

    space.edit(name, annotations={"inquest.dev/rerun": "1"})
    space.until(name, lambda status: "rerun" in status["workflow"])
    assert deliveries(space, name)["all"]["attempts"] == 1
    ((_, headers, body),) = receiver.taken
    assert (body["metadata"]["name"], body["status"]["summary"]) == (name, SUMMARY)
    assert headers["Authorization"] == "Bearer letmein"
    assert headers["Idempotency-Key"].startswith(investigation["metadata"]["uid"])


def test_routes_choose_by_namespace_label_and_phase(receiver, space, new_space):
    payments = new_space("payments")
    space.create("ours", labels={"team": "shop"})
    space.create("calm", "healthy", labels={"team": "shop"})
    payments.create("calm", "healthy")
    assert deliveries(space, "ours").keys() == {"all", "team"}
    assert deliveries(space, "calm") == {}
    assert deliveries(payments, "calm").keys() == {"payments"}
    assert sorted(path for path, _, _ in receiver.taken) == ["/all/s3cr3tpath", "/payments", "/team"]


def test_text_stays_text_in_slack(receiver, space):
    space.create("a", "loud", labels={"team": "shop"})
    deliveries(space, "a")
    (message,) = (body for path, _, body in receiver.taken if path == "/team")
    assert "&lt;!channel&gt; &lt;https://example.com|click&gt; *now* &amp;" in message["text"]
    assert message["mrkdwn"] is False
    assert message["blocks"][0]["text"]["text"].count("Confirmed") == 1
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    assert "<" not in json.dumps(message)
    assert message["blocks"][-1]["text"]["text"] == f"kubectl -n {space.name} describe investigation a"


def test_a_message_that_is_refused_is_abandoned_aloud(replicas, receiver, space):
    receiver.code = 400
    space.create("a")
    assert (deliveries(space, "a")["all"]["state"], receiver.tries) == ("Abandoned", 1)
    (event,) = wait_for(lambda: space.events("a", "NotAnnounced"), "the Event")
    assert event["message"] == "Route all: The receiver answered 400."
    assert "s3cr3tpath" not in json.dumps(space.all()) + "".join(replica.output() for replica in replicas)


def test_retries_outlast_a_restart(replicas, receiver, space):
    receiver.code = 503
    space.create("a")
    space.until("a", lambda status: "answered 503" in str(status))
    assert [replica.stop(grace=60) for replica in replicas] == [0, 0]
    receiver.code = 200
    replicas[0].start()
    assert deliveries(space, "a")["all"].keys() == {"route", "state", "verdict", "attempts"}
    assert len(receiver.taken) == 1
