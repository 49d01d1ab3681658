"""The real operator and agent follow incidents to their end. The tests play the kubelet and the services' metrics.

The incidents are played side by side, and the operator is killed while it follows all of them.
"""

import re
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace

import pytest

from lab.servers import Operator
from lab.servers.process import wait_for
from tests.controller.support import Receiver, Space, metric, settings
from tests.controller.test_real_agent import without_its_config_map, workload
from tests.sources.support import calls

SCRAPE, RATE, FAILING = 5, 20, 0.5
QUICK = {"operator__follow_interval": "1s", "operator__calm": "5s", "proof__poll": "2s"}


class Traffic(threading.Thread):
    """In each namespace, half of cart's requests have failed for two minutes, and do so until `ends` has it."""

    def __init__(self, prometheus, namespaces):
        super().__init__(daemon=True)
        self.prometheus, self.namespaces, self.ends, self.over = prometheus, namespaces, {}, threading.Event()
        self.onset = int(time.time()) // SCRAPE * SCRAPE - 120
        self.first = self.next = self.onset - 900
        self.write()

    def write(self):
        times = range(self.next, int(time.time()) + 1, SCRAPE)
        self.next += len(times) * SCRAPE
        for namespace in self.namespaces if times else ():
            end = self.ends.get(namespace, float("inf"))
            bad = [(at, RATE * FAILING * max(min(at, end) - self.onset, 0)) for at in times]
            good = [(at, RATE * (at - self.first) - count) for at, count in bad]
            labels = [calls(namespace, "cart", 0, 0, failed=failed)[0] for failed in (True, False)]
            self.prometheus.write(zip(labels, (bad, good), strict=True))

    def stop(self):
        self.over.set()
        self.join()

    def run(self):
        while not self.over.wait(0.5):
            self.write()


def select(space, app):
    space.kubectl("patch", "service", "cart", "-p", f'{{"spec": {{"selector": {{"app": "{app}"}}}}}}')


def condition(status):
    return next((each for each in status.get("conditions", []) if each["type"] == "Recovered"), {})


def faults(status):
    return [(cause["name"], cause["fault"]) for cause in status.get("causes", [])]


@pytest.fixture(scope="module")
def played(control_plane, prometheus):
    fixed, twice, unmeasured, lasting = spaces = [Space(control_plane, control_plane.namespace()) for _ in range(4)]
    with Receiver() as receiver:
        routes = {
            "plain": {"url": f"{receiver.url}/plain"},
            "slack": {"url": f"{receiver.url}/slack", "format": "slack"},
        }
        env = settings(notify=routes, operator__namespaces=[space.name for space in spaces], **QUICK)
        for space in spaces:
            workload(space, "cart")
        with Operator(control_plane, prometheus=prometheus, env=env) as operator, ExitStack() as stack:
            stack.callback(lambda: print(operator.output(), *(space.all() for space in spaces), sep="\n"))
            for space in spaces:
                select(space, "cart-v2")
            traffic = Traffic(prometheus, [fixed.name, twice.name, lasting.name])
            traffic.start()
            stack.callback(traffic.stop)
            for space in spaces:
                space.create("cart")
            for space in spaces:
                assert faults(space.ended("cart")) == [("cart", "SelectorMatchesNoPods")]
                space.until("cart", lambda status: "message" in condition(status) and "Pending" not in str(status))
            described = fixed.kubectl("describe", "investigation", "cart")

            operator.stop()
            twice.kubectl("delete", "pod", "cart-0", "--wait=false")
            without_its_config_map(twice, "cart")
            for space in (fixed, twice, unmeasured):
                select(space, "cart")
            traffic.ends[fixed.name] = ended = time.time()
            operator.start()

            for space in (fixed, unmeasured):
                space.until("cart", lambda status: condition(status)["status"] == "True")
            select(unmeasured, "cart-v3")
            unmeasured.create("again", service="cart")
            twice.until("cart", lambda status: "earlier" in status and status["phase"] == "Confirmed")
            unmeasured.ended("again")
            wait_for(lambda: "Pending" not in str([space.all() for space in spaces]), "the notifications")

            def told(space, route):
                found = [(headers["Idempotency-Key"], body) for path, headers, body in receiver.taken if path == route]
                uid = space.cluster.get(f"{space.path}/cart")["metadata"]["uid"]
                return [body for key, body in found if key.startswith(uid)]

            yield SimpleNamespace(
                fixed=fixed,
                twice=twice,
                unmeasured=unmeasured,
                lasting=lasting,
                operator=operator,
                described=described,
                harmed=(traffic.onset, ended),
                told=told,
            )
    for space in spaces:
        control_plane.request("DELETE", space.path)


def test_describe_has_the_answer_harm_why_trigger_and_first_step_in_25_lines(played):
    first = "\n".join(played.described.partition("\nStatus:\n")[2].splitlines()[:25])
    for line in (
        r"Answer: +Confirmed: cart \(SelectorMatchesNoPods\)",
        "Harm: 50% of cart's requests fail",
        "Why: Service cart selects no pods",
        r"Trigger: \w",
        "First step: .* patch service cart",
    ):
        assert re.search(line, first), first


def test_recovered_has_the_time_the_duration_the_harm_and_the_fix(played):
    status, (onset, ended) = played.fixed.status("cart"), played.harmed
    recovery = status["recovery"]
    assert (status["phase"], condition(status)["reason"]) == ("Confirmed", "Recovered")
    assert condition(status)["message"] == recovery["message"]
    assert re.fullmatch(r"Service cart was edited at .*, by kubectl-patch", recovery["change"])
    assert recovery["change"] != status["causes"][0].get("trigger")
    late = status["work"]["watch"]["lag"] + SCRAPE
    first, last = (datetime.fromisoformat(each).timestamp() for each in (status["work"]["onset"], recovery["endedAt"]))
    assert 0 <= last - ended <= late
    assert first == pytest.approx(onset, abs=SCRAPE)
    assert recovery["durationSeconds"] == last - first
    # It counts the requests that failed while the operator was down, too.
    failed = re.fullmatch(r"about ([\d,]+) failed requests at cart", recovery["totalHarm"])[1]
    assert int(failed.replace(",", "")) == pytest.approx(RATE * FAILING * (ended - onset), rel=0.1)


def test_without_telemetry_the_state_shows_the_recovery(played):
    status = played.unmeasured.status("cart")
    assert "symptom" not in status["work"]["watch"]
    assert "Service cart was edited" in status["recovery"]["change"]
    assert "totalHarm" not in status["recovery"]


def test_a_second_fault_is_diagnosed_with_the_first_verdict_in_view(played):
    status = played.twice.status("cart")
    assert faults(status) == [("cart", "MissingConfigMap")]
    (earlier,) = status["earlier"]
    assert earlier["answer"] == "Confirmed: cart (SelectorMatchesNoPods)"
    assert "but the symptom goes on" in earlier["outcome"]
    assert status["work"]["cut"] >= earlier["until"]
    assert status["brief"][-1].startswith("Earlier: Confirmed: cart (SelectorMatchesNoPods)")


def test_an_incident_that_lasts_is_followed_without_reading_the_state_again(played):
    status = played.lasting.status("cart")
    assert (condition(status)["status"], condition(status)["reason"]) == ("False", "Following")
    assert status["recovery"]["work"]["looks"] > 3
    assert "reads" not in status["recovery"]["work"]


def test_everything_is_told_once_and_counted(played):
    events = {
        name: [body["event"] for body in played.told(getattr(played, name), "/plain")]
        for name in ("fixed", "twice", "unmeasured", "lasting")
    }
    assert events == {
        "fixed": ["Verdict", "Recovered"],
        "twice": ["Verdict", "SymptomPersists", "Verdict"],
        "unmeasured": ["Verdict", "Recovered"],
        "lasting": ["Verdict"],
    }
    verdict, recovered = played.told(played.fixed, "/slack")
    lead = verdict["blocks"][1]["text"]["text"]
    assert re.findall(r"^([\w ]+):", lead, re.MULTILINE) == ["Harm", "Why", "Trigger", "First step"]
    assert recovered["text"].startswith(f"Recovered in {played.fixed.name}: cart")
    assert "Just before: Service cart was edited" in recovered["blocks"][1]["text"]["text"]
    counted = [f'inquest_outcomes_total{{outcome="{each}"}}' for each in ("Recovered", "SymptomPersists")]
    assert [metric(played.operator, series) for series in counted] == [2, 1]


def test_a_cause_that_comes_back_says_when_it_was_confirmed_and_what_ended_it(played):
    before, again = played.unmeasured.status("cart"), played.unmeasured.status("again")
    assert "seenBefore" not in before["causes"][0]
    told = again["causes"][0]["seenBefore"]
    assert f"on {before['workflow']['finishedAt'][:10]} at" in told
    assert told.endswith(f"by Investigation cart. It ended after this: {before['recovery']['change']}.")
