import signal
import socket
import threading
from contextlib import ExitStack, suppress
from datetime import datetime

import pytest

from lab.servers.process import http, wait_for
from tests.controller.support import Scripted, alert, metric, post

RULES = [
    {
        "apiGroups": ["inquest.dev"],
        "resources": ["investigations"],
        "verbs": ["get", "list", "watch", "create", "delete"],
    },
    {"apiGroups": ["inquest.dev"], "resources": ["investigations/status"], "verbs": ["update"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]


def health(operator):
    return http.get(f"{operator.url}/healthz")


def test_replicas_share_the_work_and_a_frozen_one_cannot_overwrite_its_successor(control_plane, space):
    with (
        Scripted(control_plane, operator__claim="2s") as first,
        Scripted(control_plane, operator__claim="30s", operator__workers=2) as second,
    ):
        second.signal(signal.SIGSTOP)
        space.create("long", "hang")
        cut = space.reaches("long", "Verifying")["work"]["cut"]
        first.signal(signal.SIGSTOP)
        second.signal(signal.SIGCONT)
        wait_for(lambda: second.calls(space.name, "resume"), "the takeover")
        space.release("long")
        verdict = space.ended("long")
        assert (verdict["work"]["cut"], verdict["workflow"]["takeovers"]) == (cut, 1)

        first.signal(signal.SIGCONT)
        wait_for(lambda: first.calls(space.name, "end"), "the frozen replica's own verdict")
        names = [f"n{number}" for number in range(20)]
        for name in names:
            space.create(name)
        assert {space.ended(name)["phase"] for name in names} == {"Confirmed"}
        assert sorted(first.calls(space.name, "start") + second.calls(space.name, "start")) == sorted([*names, "long"])
        assert space.status("long") == verdict
        assert metric(first, "inquest_investigations_total") + metric(second, "inquest_investigations_total") == 21


def test_a_restart_resumes_open_runs_and_repeats_no_finished_one(control_plane, space):
    with Scripted(control_plane, operator__claim="2s") as operator:
        firing = alert(namespace=space.name, service="done")
        post(operator, firing).raise_for_status()
        (done,) = space.reviewed()  # Its alert is marked as answered a moment after the verdict.
        name, verdict = done["metadata"]["name"], done["status"]
        space.create("open", "wait")
        cut = space.reaches("open", "Verifying")["work"]["cut"]

        operator.env["INQUEST_OPERATOR__CLAIM"] = "1h"
        operator.restart()
        post(operator, firing).raise_for_status()
        space.edit(name, labels={"seen": "yes"})
        wait_for(lambda: operator.calls(space.name, "resume"), "the takeover")
        space.create("stuck", "hang")
        space.reaches("stuck", "Verifying")

        assert operator.stop(grace=60) == 0
        assert not any("claim" in each["status"]["workflow"] for each in space.all())
        space.release("open")
        space.release("stuck")
        operator.start()
        assert (space.ended("open")["work"]["cut"], space.ended("stuck")["phase"]) == (cut, "Confirmed")
        assert operator.calls(space.name, "start") == ["done", "open", "stuck"]
        assert space.status(name) == verdict


def test_a_run_that_keeps_killing_replicas_is_given_up(control_plane, space):
    space.create("a", "die")
    lapsed = {"replica": "gone", "until": "2020-01-01T00:00:00Z"}
    status = {"phase": "Verifying", "workflow": {"claim": lapsed, "deadline": "2100-01-01T00:00:00Z", "takeovers": 5}}
    control_plane.request("PATCH", f"{space.path}/a/status", {"status": status})
    with Scripted(control_plane):
        assert space.ended("a")["summary"].startswith("6 replicas died in this run")


def test_the_deadline_ends_a_run_and_a_stuck_worker_fails_liveness(control_plane, space):
    with Scripted(control_plane, operator__deadline="3s", operator__resync="0.3s") as operator:
        assert health(operator).is_success
        space.create("stuck", "hang")
        space.create("patient", "wait")
        stuck, patient = space.ended("stuck"), space.ended("patient")
        assert (stuck["phase"], stuck["reason"]) == ("Failed", "DeadlineExceeded")
        assert (patient["phase"], patient["reason"]) == ("Inconclusive", "DeadlineExceeded")
        assert patient["suspects"][0]["name"] == "cart"
        wait_for(lambda: "worker has been stuck" in health(operator).text, "liveness to fail")
        space.settle()
        space.release("stuck")
        wait_for(lambda: health(operator).is_success, "liveness to return")
        assert space.status("stuck") == stuck


class Relay(ExitStack):
    """Passes TCP on to the API server, until `silence` makes the connections that are open swallow everything."""

    def __init__(self, port):
        super().__init__()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port, self._target, self._era = self._listener.getsockname()[1], port, 0
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """One on which the client speaks is reset, as a firewall that has forgotten it would. A watch never speaks."""
        self._era += 1

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.enter_context(self._listener.accept()[0])
                server = self.enter_context(socket.create_connection(("127.0.0.1", self._target)))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pump, args=(*ends, self._era), daemon=True).start()

    def _pump(self, source, sink, asking, era):
        with suppress(OSError):
            while data := source.recv(65536):
                if era == self._era:
                    sink.sendall(data)
                elif asking:
                    source.shutdown(socket.SHUT_RDWR)


def test_a_silently_dead_watch_misses_nothing_and_fails_liveness(control_plane, space, tmp_path):
    with Relay(control_plane.port) as relay:
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(control_plane.kubeconfig.read_text().replace(f":{control_plane.port}", f":{relay.port}"))
        with Scripted(control_plane, kubeconfig, operator__resync="0.5s") as operator:
            space.settle()
            space.settle()
            wait_for(lambda: health(operator).is_success, "a sound watch")
            relay.silence()
            space.create("a")
            assert space.ended("a")["phase"] == "Confirmed"
            wait_for(lambda: "watch has been missing" in health(operator).text, "liveness to fail", timeout=60)
            assert operator.calls(space.name, "start").count("a") == 1


def test_an_api_server_outage_loses_neither_alerts_nor_verdicts(control_plane, space):
    with Scripted(control_plane) as operator:
        space.create("a", "hang")
        space.reaches("a", "Verifying")
        control_plane.stop()
        try:
            space.release("a")
            refused = post(operator, firing := alert(namespace=space.name, service="cart"))
            assert (refused.status_code, refused.json()["stored"]) == (503, 0)
            assert health(operator).is_success
        finally:
            control_plane.start()
        assert space.ended("a")["phase"] == "Confirmed"
        wait_for(lambda: post(operator, firing).is_success, "the retry to be taken")
        assert space.ended(space.all()[1]["metadata"]["name"])["phase"] == "Confirmed"
        assert operator.calls(space.name, "start") == ["a", "cart"]


def test_listed_namespaces_need_only_a_role_and_only_alerts_expire(control_plane, new_space):
    served, other = new_space(), new_space()
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "inquest"}}
    binding = {"roleRef": {"kind": "Role", "name": "inquest"}, "subjects": [{"kind": "ServiceAccount", "name": "op"}]}
    control_plane.apply(
        rbac | {"kind": "Role", "rules": RULES}, rbac | {"kind": "RoleBinding", **binding}, namespace=served.name
    )
    account = control_plane.kubeconfig_for("op", served.name)
    with Scripted(control_plane, account, operator__namespaces=served.name, operator__retention="3s") as operator:
        other.create("a")
        served.create("mine")
        served.ended("mine")
        assert post(operator, alert(namespace=other.name)).json() == {"stored": 0, "skipped": 1, "refused": 0}
        homeless = post(operator, alert(node="node-1"))
        assert (homeless.status_code, "webhook.home" in homeless.text) == (422, True)
        assert metric(operator, 'inquest_alerts_total{outcome="refused",reason="NoHome"}') == 1

        firing = alert(namespace=served.name, service="cart")
        post(operator, firing).raise_for_status()
        name = served.all()[0]["metadata"]["name"]
        first = served.ended(name)

        def kept_alive_by_resends():
            post(operator, firing).raise_for_status()
            seconds = (datetime.fromisoformat(s["triggers"]["lastFiring"]) for s in (served.status(name), first))
            return (next(seconds) - next(seconds)).total_seconds() > 4

        wait_for(kept_alive_by_resends, "the retention to pass")
        assert operator.calls(served.name, "start") == ["mine", "cart"]
        wait_for(lambda: [each["metadata"]["name"] for each in served.all()] == ["mine"], "the expiry")
        assert other.status("a") == {}
        assert "orbidden" not in operator.output()


def test_a_port_that_is_taken_is_named(control_plane):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RuntimeError, match=r"webhook\.port \d+ cannot"),
    ):
        Scripted(control_plane, webhook__port=taken.getsockname()[1]).__enter__()


def test_a_cause_that_is_proven_at_the_deadline_is_stored(control_plane, space):
    with Scripted(control_plane, operator__deadline=3, operator__namespaces=[space.name]):
        space.create("a", "proven, and wait for a second suspect")
        status = space.ended("a")
    assert (status["phase"], status["answer"]) == ("Confirmed", "Confirmed: inventory (SelectorMatchesNoPods)")
    assert "operator.deadline" in status["gaps"][0]
    assert "resumeAt" not in status["work"]
