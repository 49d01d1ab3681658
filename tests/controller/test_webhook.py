import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from inquest.controller.webhook import MAX_BODY
from lab.servers import Alertmanager
from lab.servers.alertmanager import documented_route
from lab.servers.process import http, wait_for
from tests.controller.support import Scripted, alert, metric, post

FILTERS = {"webhook__ignore": {"severity": "info|none"}, "webhook__match": {"cluster": "(prod)?"}}


@pytest.fixture(scope="module")
def operator(control_plane):
    with Scripted(control_plane, **FILTERS) as operator:
        yield operator


@pytest.fixture(scope="module")
def twin(control_plane, tmp_path_factory):
    """A second replica, which takes its token from a file."""
    file = tmp_path_factory.mktemp("twin") / "token"
    with Scripted(control_plane, webhook__token_file=str(file), **FILTERS) as twin:
        file.write_text(f"\ufeff{twin.token}\r\n")
        twin.file = file
        yield twin


def ledger(space, name):
    space.reviewed()
    return space.status(name)["triggers"]


def only(space):
    (investigation,) = space.reviewed()
    return investigation


def names(space):
    return [each["metadata"]["name"] for each in space.all() and space.reviewed()]


def test_a_group_becomes_one_investigation_of_its_target(operator, space):
    notes = {"summary": "51% fail.\n\x1b[2JDSN is postgres://shop:hunter2secret@db/shop"}
    firing = alert(namespace=space.name, service="frontend", severity="page", team="not a label value", notes=notes)
    firing["startsAt"] = "2026-03-01T07:29:50.123456789+05:30"
    assert post(operator, firing).json() == {"stored": 1, "skipped": 0, "refused": 0}
    made = only(space)
    assert made["metadata"]["name"] == "alert-20260301-1"
    assert made["metadata"]["labels"] == {
        "alertname": "HighErrorRate",
        "severity": "page",
        "inquest.dev/origin": "alert",
    }
    assert (made["spec"]["service"], made["spec"]["startedAt"]) == ("frontend", "2026-03-01T01:59:50Z")
    assert made["spec"]["symptom"].startswith("HighErrorRate on frontend: 51% fail. DSN is postgres://")
    assert ledger(space, "alert-20260301-1")["count"] == 1
    assert "hunter2secret" not in json.dumps(space.all()) + operator.output()


def test_200_pod_alerts_and_flapping_siblings_are_one_incident_and_a_later_one_is_another(operator, space):
    def crash(number, **times):
        suffix = f"{number:05}".translate(str.maketrans("013", "bcd"))  # Kubernetes never uses these three digits.
        labels = {"namespace": space.name, "pod": f"cart-7d9f8b6c54-{suffix}"}
        return alert("KubePodCrashLooping", **times, **labels) | {"fingerprint": f"{number:016x}"}

    post(operator, *map(crash, range(200)), truncatedAlerts=7).raise_for_status()
    (name,) = names(space)
    for start in (2, 9, 18):
        sibling = {"namespace": space.name, "service": "ad"}
        post(operator, alert("Slow", start, **sibling)).raise_for_status()
        post(operator, alert("Slow", start, ended=start + 1, **sibling), crash(0, ended=3)).raise_for_status()
    assert (names(space), only(space)["spec"]["service"]) == ([name], "cart")
    triggers = ledger(space, name)
    crashes, slow = triggers["alerts"]
    assert (triggers["count"], triggers["withheld"], slow["concerns"]) == (201, 7, "ad")
    assert (crashes["resolved"], crashes["firing"].split()) == (f"{0:016x}", [f"{n:016x}" for n in range(1, 200)])

    post(operator, crash(0, at=50), crash(1)).raise_for_status()
    (later,) = set(names(space)) - {name}
    assert (ledger(space, later)["count"], ledger(space, name)["count"]) == (1, 201)


def test_a_late_alert_joins_only_if_the_verdict_explains_it(operator, space):
    post(operator, alert(namespace=space.name, service="frontend")).raise_for_status()
    space.ended(first := names(space)[0])
    post(operator, alert("Late", 15, namespace=space.name, service="cart")).raise_for_status()
    assert ledger(space, first)["count"] == 2
    post(operator, alert("Late", 25, namespace=space.name, service="email")).raise_for_status()
    assert sorted(each["spec"]["service"] for each in space.all()) == ["email", "frontend"]


def test_a_resend_after_deletion_is_stored_again(operator, space):
    post(operator, firing := alert(namespace=space.name)).raise_for_status()
    before = names(space)
    space.cluster.request("DELETE", space.path)
    post(operator, firing).raise_for_status()
    assert names(space) == before


def test_the_pod_s_owner_is_the_target_whatever_its_name_suggests(operator, space):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "redis-6"}}
    space.cluster.apply(pod | {"spec": {"containers": [{"name": "a", "image": "a"}]}}, namespace=space.name)
    post(operator, alert(namespace=space.name, pod="redis-6")).raise_for_status()
    assert only(space)["spec"]["service"] == "redis-6"


def test_alerts_about_a_node_or_with_no_namespace_go_home(operator, new_space, space):
    home = new_space("default")
    exporter = {"job": "kube-state-metrics", "namespace": space.name, "pod": "kube-state-metrics-5d8c7b9f6-x2k4p"}
    post(operator, alert("KubeNodeNotReady", node="node-1", **exporter), alert("KubeAPIDown", 1)).raise_for_status()
    assert space.all() == []
    assert only(home)["spec"]["symptom"] == "KubeNodeNotReady on node-1; KubeAPIDown"


def test_grafana_s_message_works_with_the_token_as_a_password(operator, space):
    firing = alert(namespace=space.name, service="cart", grafana_folder="Shop") | {"values": {"B": 44.2}}
    message = {"version": "1", "orgId": 1, "state": "alerting", "title": "[FIRING:1]", "alerts": [firing]}
    http.post(f"{operator.webhook}/", json=message, auth=("grafana", operator.token)).raise_for_status()
    assert only(space)["spec"]["service"] == "cart"


def test_heartbeats_filtered_alerts_and_lone_endings_make_nothing(operator, space):
    here = {"namespace": space.name}
    alerts = [alert("Watchdog", **here), alert("InfoInhibitor", **here), alert(ended=1, **here)]
    alerts += [alert(severity="info", **here), alert(cluster="production-copy", **here)]
    assert post(operator, *alerts).json() == {"stored": 0, "skipped": 5, "refused": 0}
    assert space.all() == []


def test_a_refusal_is_explained_and_counted_and_spares_the_other_alerts(operator, space):
    refused, answered = 'inquest_alerts_total{outcome="refused"', 'inquest_webhook_requests_total{code="422"}'
    before = metric(operator, refused), metric(operator, answered)
    answer = post(operator, alert(namespace="nowhere"), alert(namespace="a/b"), alert(namespace=space.name))
    assert (answer.status_code, answer.json()["stored"], answer.json()["refused"]) == (422, 1, 2)
    assert 'namespaces "nowhere" not found' in answer.json()["error"]
    assert (metric(operator, refused), metric(operator, answered)) == (before[0] + 2, before[1] + 1)


def test_a_malformed_alert_loses_no_other(operator, space):
    good, endless, garbled = (alert(name, namespace=space.name) for name in ("Good", "Endless", "Garbled"))
    endless["endsAt"], garbled["annotations"] = "9999-12-31T23:59:59-12:00", {"summary": "half a pair: \ud83d"}
    body = json.dumps({"alerts": [None, {"labels": []}, good | {"startsAt": "soon"}, endless, garbled, good]})
    answer = http.post(operator.webhook, content=body, headers={"Authorization": f"Bearer {operator.token}"})
    assert (answer.status_code, answer.json()["stored"], answer.json()["refused"]) == (422, 3, 3)
    assert "alerts.2.startsAt" in answer.json()["error"]
    assert {rule["alert"] for rule in ledger(space, names(space)[0])["alerts"]} == {"Good", "Endless", "Garbled"}


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic !", "Token {}", b"Bearer \xff"])
def test_without_the_token_nothing_is_taken(operator, space, header):
    header = header.format(operator.token) if isinstance(header, str) else header
    message = {"alerts": [alert(namespace=space.name)]}
    assert (
        http.post(operator.webhook, json=message, headers={"Authorization": header} if header else {}).status_code
        == 401
    )
    assert space.all() == []


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"", 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        (b"{}", 400, "alerts: Field required"),
        (b'{"alerts": [{"labels": {"a": 1}}]}', 400, "alerts.0.labels.a"),
        (b'{"alerts": [{"labels": {}, "startsAt": "2027-01-01T00:00:00"}]}', 400, "alerts.0.startsAt"),
        (b'{"alerts": [%b]}' % b",".join([b'{"labels": {}}'] * 20_001), 400, "at most 20000"),
        (b" " * (MAX_BODY + 1), 413, "16 MiB"),
        ([b" " * 2**20] * 17, 413, "16 MiB"),
        (b'\xef\xbb\xbf{"alerts":\r\n[]}', 200, "stored"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(operator, body, code, cause):
    answer = http.post(operator.webhook, content=body, headers={"Authorization": f"Bearer {operator.token}"})
    assert (answer.status_code, cause in answer.text) == (code, True), answer.text


@pytest.mark.skipif(not Alertmanager.find(), reason="alertmanager is not on PATH")
def test_a_real_alertmanager_s_groups_join_and_resolve(operator, space):
    with Alertmanager(operator.webhook, operator.token) as alertmanager:
        alerts = [{"labels": {"alertname": name, "namespace": space.name, "service": "cart"}} for name in "AB"]
        alertmanager.fire(*alerts, {"labels": {"alertname": "Watchdog", "namespace": space.name}})
        (name,) = wait_for(lambda: names(space), "the Investigation")
        space.until(name, lambda status: status.get("triggers", {}).get("count") == 2)
        alertmanager.fire(alerts[0] | {"endsAt": datetime.now(UTC).isoformat()})
        rules = space.until(name, lambda status: "resolved" in str(status["triggers"]))["triggers"]["alerts"]
        assert {rule["alert"]: "firing" in rule for rule in rules} == {"A": False, "B": True}
        assert names(space) == [name]


@pytest.mark.skipif(not Alertmanager.find(), reason="alertmanager is not on PATH")
def test_the_documented_route_does_not_hold_an_alert_behind_one_that_already_fires(operator, space):
    with Alertmanager(operator.webhook, operator.token, route=documented_route() | {"group_interval": "5m"}) as sender:
        sender.fire({"labels": {"alertname": "First", "namespace": space.name, "service": "cart"}})
        (name,) = wait_for(lambda: names(space), "the Investigation")
        sender.fire({"labels": {"alertname": "Second", "namespace": space.name, "service": "cart"}})
        space.until(name, lambda status: status.get("triggers", {}).get("count") == 2)


def test_two_replicas_found_one_investigation_and_lose_no_alert(operator, twin, new_space):
    spaces = [new_space() for _ in range(4)]
    sends = [
        ((operator, twin)[number % 2], alert(f"Rule{number % 5}", number / 10, namespace=space.name, shard=str(number)))
        for space in spaces
        for number in range(20)
    ]
    with ThreadPoolExecutor(10) as threads:
        assert {answer.status_code for answer in threads.map(lambda send: post(*send), sends)} == {200}
    assert [ledger(space, only(space)["metadata"]["name"])["count"] for space in spaces] == [20] * 4


def test_the_token_file_may_be_rotated_and_an_empty_one_admits_nobody(twin):
    twin.file.write_text("")
    answer = http.post(twin.webhook, json={"alerts": []}, auth=("", ""))
    assert (answer.status_code, "no webhook.token" in answer.text) == (401, True)
    twin.file.write_text("rotated\n")
    assert post(twin).status_code == 401
    twin.token = "rotated"
    assert post(twin).status_code == 200
