import signal
import socket
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from lab.servers.process import http, wait_for
from tests.controller.scripted import PROVEN
from tests.controller.support import Scripted, alert, metric, post, serve_investigations

RULES = [
    {
        "apiGroups": ["inquest.dev"],
        "resources": ["investigations"],
        "verbs": ["get", "list", "watch", "create", "delete"],
    },
    {"apiGroups": ["inquest.dev"], "resources": ["investigations/status"], "verbs": ["update"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]


def ago(**span):
    return f"{datetime.now(UTC) - timedelta(**span):%Y-%m-%dT%H:%M:%SZ}"


def health(operator):
    return http.get(f"{operator.url}/healthz")


def test_replicas_share_the_work_and_a_frozen_one_cannot_overwrite_its_successor(control_plane, space):
    patient = {"operator__claim": "1h", "operator__namespaces": space.name}  # A claim lapses only when the test says.
    with Scripted(control_plane, **patient) as first, Scripted(control_plane, operator__workers=2, **patient) as second:
        second.signal(signal.SIGSTOP)
        space.create("long", "hang")
        wait_for(lambda: first.calls(space.name, "cut"), "the cut")
        cut = space.status("long")["work"]["cut"]
        first.signal(signal.SIGSTOP)
        space.set_status("long", workflow={"claim": {"until": ago(seconds=1)}})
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

        def counted():
            return sum(metric(replica, "inquest_investigations_total") for replica in (first, second))

        wait_for(lambda: counted() >= 21, "the last verdict to be counted")
        assert counted() == 21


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
    workflow = {"claim": lapsed, "deadline": "2100-01-01T00:00:00Z", "takeovers": 5}
    space.set_status("a", phase="Verifying", workflow=workflow)
    with Scripted(control_plane):
        assert space.ended("a")["summary"].startswith("6 replicas died in this run")


def test_the_deadline_ends_a_run_with_what_is_known_and_a_stuck_worker_fails_liveness(control_plane, space):
    with Scripted(control_plane, operator__deadline="6s", operator__resync="0.3s") as operator:
        space.settle()
        wait_for(lambda: health(operator).is_success, "the watch to catch up")
        space.create("stuck", "hang")
        space.create("patient", "wait")
        space.create("proven", "proven, and wait for a second suspect")
        stuck, patient, proven = map(space.ended, ("stuck", "patient", "proven"))
        assert (stuck["phase"], stuck["reason"]) == ("Failed", "DeadlineExceeded")
        assert (patient["phase"], patient["reason"]) == ("Inconclusive", "DeadlineExceeded")
        assert patient["suspects"][0]["name"] == "cart"
        assert (proven["phase"], proven["answer"]) == ("Confirmed", PROVEN)
        assert "operator.deadline" in proven["gaps"][0]
        assert "resumeAt" not in proven["work"]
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


def watches(cluster):
    """How many watches of Investigations the API server has open."""
    wanted = "apiserver_longrunning_requests{", 'resource="investigations"', 'verb="WATCH"'
    lines = cluster.api.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))


def test_a_silently_dead_watch_misses_nothing_and_fails_liveness(control_plane, space, tmp_path):
    with Relay(control_plane.port) as relay:
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(control_plane.kubeconfig.read_text().replace(f":{control_plane.port}", f":{relay.port}"))
        with Scripted(control_plane, kubeconfig, operator__resync="0.5s") as operator:
            wait_for(lambda: watches(control_plane), "the watch to open")
            space.settle()
            wait_for(lambda: health(operator).is_success, "a sound watch")
            relay.silence()
            space.create("a")
            assert space.ended("a")["phase"] == "Confirmed"
            edits = count()

            def fails():
                # A request that is reset excuses the watch until it misses another change.
                space.edit("a", labels={"edit": str(next(edits))})
                return "watch has been missing" in health(operator).text

            wait_for(fails, "liveness to fail")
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
            serve_investigations(control_plane)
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
    with Scripted(control_plane, account, operator__namespaces=served.name, operator__retention="1h") as operator:
        other.create("a")
        served.create("mine")
        served.ended("mine")
        assert post(operator, alert(namespace=other.name)).json() == {"stored": 0, "skipped": 1, "refused": 0}
        homeless = post(operator, alert(node="node-1"))
        assert (homeless.status_code, "webhook.home" in homeless.text) == (422, True)
        assert metric(operator, 'inquest_alerts_total{outcome="refused",reason="NoHome"}') == 1

        firing = alert(namespace=served.name, service="cart")
        post(operator, firing).raise_for_status()
        name = served.reviewed()[0]["metadata"]["name"]
        served.set_status(name, workflow={"finishedAt": ago(hours=2)}, triggers={"lastFiring": ago(minutes=50)})
        post(operator, firing).raise_for_status()
        served.settle()
        assert served.status(name)["triggers"]["lastFiring"] > ago(minutes=10)  # The resend has kept it alive.
        assert operator.calls(served.name, "start") == ["mine", "cart", "marker"]

        served.set_status("mine", workflow={"finishedAt": ago(hours=2)})
        served.set_status(name, triggers={"lastFiring": ago(minutes=59, seconds=58)})
        wait_for(lambda: [each["metadata"]["name"] for each in served.all()] == ["mine"], "the expiry")
        assert other.status("a") == {}
        assert "orbidden" not in operator.output()


def test_a_port_that_is_taken_is_named(control_plane):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RuntimeError, match=r"webhook\.port \d+ cannot"),
    ):
        Scripted(control_plane, webhook__port=taken.getsockname()[1]).__enter__()
