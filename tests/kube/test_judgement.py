"""What must not be blamed, what outranks what, and the dates and flags that the verifier relies on."""

import json
import shlex

import pyarrow as pa
import pytest

from inquest.evidence.tables import Evidence, conform
from inquest.faults import Fault
from tests.kube import broken
from tests.kube.world import DAY, NOW, World, ago, condition


@pytest.fixture
def w():
    return World()


def test_a_healthy_namespace_has_no_findings(w):
    assert w.findings() == []
    assert w.cluster().edges() == {("web", "cart"), ("cart", "db")}
    assert w.cluster().nodes == {"control": set(), "n1": {"web"}, "n2": {"cart", "db"}}


def test_warnings_on_healthy_or_vanished_pods_are_no_findings(w):
    for n in range(250):
        w.event(w.pod("web"), "Unhealthy", "Readiness probe failed: connection refused")
        w.event({"kind": "Pod", "metadata": {"name": f"gone-{n}"}}, "FailedScheduling", "2 Insufficient cpu")
    w.event(w["ReplicaSet", "cart-r1"], "FailedCreate", 'serviceaccount "api" not found')
    assert w.findings() == []


def test_events_of_an_earlier_pod_with_the_same_name_do_not_count(w):
    pod = w.waits(w.roll(age=100), "ContainerCreating")
    w.event({**pod, "metadata": {**pod["metadata"], "uid": "earlier"}}, "FailedMount", 'secret "x" not found')
    assert [finding.fault for finding in w.findings()] == [Fault.POD_NOT_READY] and w.harmful() == []


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in World().objects}))
def test_a_list_that_could_not_be_read_is_not_empty(w, kind):
    w.forbid(kind)
    w.log("web", broken.REFUSED)
    assert w.harmful() == []


def test_a_pod_list_that_broke_off_does_not_mean_no_pods(w):
    broken.selector(w)
    w.forbid("Pod")
    assert w.findings() == []


def test_custom_node_conditions_are_not_read(w):
    w["Node", "n1"]["status"]["conditions"] += [condition("EtcdIsVoter", "True"), condition("GpuReady", "False")]
    assert w.findings() == []


def test_unusual_services_and_parked_workloads_are_not_blamed(w):
    w.add("Service", "legacy", spec={"ports": [{"port": 80}]})
    w.add("Service", "mail", spec={"type": "ExternalName", "externalName": "mail.test", "selector": {"app": "x"}})
    broken.zero(w)
    w.edit("Deployment", "cart", age=30 * DAY)
    assert w.findings() == []


def test_a_workload_that_was_created_at_zero_is_not_blamed(w):
    broken.zero(w)
    w.edit("Deployment", "cart")["metadata"].update(generation=1, creationTimestamp=ago(60))
    assert w.findings() == []


def test_an_outside_host_is_no_wrong_address(w):
    w.app("ad")
    w.app("pay", env={"GATEWAY_ADDR": "api.pay.example:8080", "AD_URL": "https://ad.example.com:8080"})
    assert w.findings() == []


def test_optional_addresses_spare_ports_and_leftover_policies_are_oddities(w):
    w.app("shop-ui", env={"ASSISTANT_ADDR": "assistant:80", "TRACES_URL": "http://jaeger.tracing:4318"})
    w["Service", "cart"]["spec"]["ports"].append({"port": 9100, "targetPort": "metrics"})
    w.add("NetworkPolicy", "lock", spec={"podSelector": {}})
    w.log("shop-ui", "dial tcp: lookup assistant: no such host")
    assert w.findings() and w.harmful() == []


def test_a_harmless_rollout_does_not_make_old_oddities_harmful(w):
    w.app("admin", env={"CART_URL": "http://cart:9999", "DB_ADDR": "db-old:5432"})
    w["Service", "admin"]["spec"]["ports"] = [{"port": 80, "targetPort": 3000}]
    w.roll("admin", image="registry.test/admin:2")
    assert {f.fault for f in w.findings()} == {Fault.WRONG_ADDRESS, Fault.WRONG_TARGET_PORT} and w.harmful() == []


@pytest.mark.parametrize("answered", [True, False])
def test_only_calls_with_no_server_side_tell_that_a_service_is_missed(w, answered):
    broken.zero(w)
    w.edit("Deployment", "cart")["metadata"]["generation"] = 2
    calls = [{"span_id": f"c{n}", "parent_id": None, "peer": "cart.shop", "error": True} for n in range(3)]
    servers = [{"span_id": f"s{n}", "parent_id": f"c{n}"} for n in range(3 * answered)]
    spans = conform("spans", pa.Table.from_pylist([{"time": NOW * 10**6, **span} for span in calls + servers]))
    assert w.cluster().findings(Evidence(spans=spans))[0].weight == (0.45 if answered else 0.9)


def test_a_crash_for_want_of_database_connections_is_not_the_clients_fault(w):
    w.app("orders")
    w.crashes(w.pod("orders"), "SQLNonTransientConnectionException: Too many connections")
    assert w.findings() and w.harmful() == []


def test_a_server_error_is_no_sign_that_the_way_to_the_service_is_broken(w):
    w.add("NetworkPolicy", "lock", age=60, spec={"podSelector": {}})
    w.log("web", "cart:8080 answered 500")
    assert w.findings() and w.harmful() == []


def test_an_ordinary_start_is_no_harm(w):
    pod = w.unready(w.roll(age=8, keep_old=True), age=8)
    w.event(pod, "Unhealthy", f"Readiness probe failed: {broken.CLOSED}", age=2)
    assert w.harmful() == []
    assert w.findings()[0].settling


def test_a_stuck_rollout_is_no_outage_while_old_pods_serve(w):
    w.waits(w.roll(keep_old=True, image="registry.test/cart:2"), "ErrImagePull", "not found")
    (finding,) = w.findings()
    assert (finding.outage, finding.never_worked, finding.since) == (False, False, NOW - 300)
    assert "image registry.test/cart:1 became registry.test/cart:2" in finding.evidence[0]


def test_a_sidecars_single_oom_kill_is_an_oddity(w):
    end = {"reason": "OOMKilled", "exitCode": 137, "startedAt": ago(DAY), "finishedAt": ago(30)}
    sidecar = {"name": "proxy", "ready": True, "restartCount": 1, "state": {"running": {"startedAt": ago(29)}}}
    w.pod()["status"]["containerStatuses"].append({**sidecar, "lastState": {"terminated": end}})
    assert w.findings()[0].fault is Fault.OUT_OF_MEMORY and w.harmful() == []


def test_a_probe_that_times_out_is_only_a_symptom(w):
    w.event(w.unready(w.pod(), age=40), "Unhealthy", "Readiness probe failed: context deadline exceeded")
    assert w.findings() and w.harmful() == []


def test_a_crash_for_want_of_an_outside_host_names_that_host(w):
    w.crashes(w.pod(), "fatal: dial tcp pay.example.com:443: i/o timeout")
    assert [(f.kind, f.name, f.victims) for f in w.findings()] == [("External", "pay.example.com", {"cart"})]


def test_a_crash_loop_quotes_its_end_and_its_rollout(w):
    w.crashes(w.roll(env=[{"name": "MODE", "value": "hunter2"}]), "booting", "panic: bad MODE", code=2)
    (finding,) = w.findings()
    assert "exits with code 2" in finding.statement
    assert {"Log: booting", "Log: panic: bad MODE"} <= set(finding.evidence)
    assert "env MODE added" in finding.evidence[0] and "hunter2" not in repr(finding)
    assert finding.next_steps[0].endswith("kubectl -n shop rollout undo deployment/cart")


def test_an_old_crash_loop_is_dated_from_its_start_and_ranks_below_a_new_fault(w):
    w.app("report")
    w.crashes(w.pod("report"), "panic", restarts=280)
    broken.selector(w)
    new, old = w.findings()
    assert (new.name, new.since, new.never_worked) == ("cart", NOW - 60, False)
    assert (old.name, old.since, old.never_worked) == ("report", NOW - DAY, True)
    assert old.weight >= 0.5


def test_a_new_crash_loop_in_an_old_pod_is_dated_by_its_back_off(w):
    w.event(w.crashes(w.pod(), "panic"), "BackOff", "Back-off restarting failed container", first=200)
    assert [(finding.since, finding.never_worked) for finding in w.findings()] == [(NOW - 200, False)]


def test_a_young_pod_that_worked_before_it_crashed_is_dated_by_its_first_crash(w):
    pod = w.crashes(w.roll(age=140), "panic", restarts=3, ran=7)
    w.event(pod, "BackOff", "Back-off restarting failed container", first=70)
    assert w.findings()[0].since == NOW - 70


def test_a_service_edit_is_dated_by_its_endpoints_where_the_object_does_not_say(w):
    broken.selector(w)
    del w["Service", "cart"]["metadata"]["managedFields"]
    changed = {"endpoints.kubernetes.io/last-change-trigger-time": ago(45)}
    w["EndpointSlice", "cart"]["metadata"]["annotations"] = changed
    assert w.findings()[0].since == NOW - 45


def test_a_broken_selector_cites_its_callers_and_gives_a_patch(w):
    broken.selector(w)
    w.log("web", broken.REFUSED)
    (finding,) = w.findings()
    assert finding.evidence[1].startswith("web logged 5 failed calls to cart (refused)")
    assert json.loads(shlex.split(finding.next_steps[0])[-1])[0]["value"] == {"app": "cart"}


@pytest.mark.parametrize("crashes", [True, False])
def test_a_victim_ranks_below_its_dependency_and_says_so(w, crashes):
    w.waits(w.roll("db"), "ErrImagePull", "not found")
    if crashes:
        w.crashes(w.pod(), "fatal: dial tcp db:5432: connect: connection refused")
    else:
        w.event(w.unready(w.pod(), age=200), "Unhealthy", "Readiness probe failed: statuscode: 503")
    assert w.harmful() == [("db", Fault.IMAGE_NOT_FOUND)]
    assert "may follow from this: Deployment db cannot pull" in w.findings()[1].statement


def test_a_crash_of_its_own_stands_beside_a_broken_dependency(w):
    w.waits(w.roll("db"), "ErrImagePull", "not found")
    w.crashes(w.pod(), "panic: index out of range")
    assert {name for name, _ in w.harmful()} == {"cart", "db"}


def test_a_dead_node_accounts_for_its_pods_and_for_those_that_wait_for_it(w):
    broken.node(condition("Ready", "Unknown"))(w)
    w.crashes(w.pod(), "panic")
    w.pending(w.roll("web"), "1 node(s) had untolerated taint {node.kubernetes.io/unreachable: }, 1 Insufficient cpu")
    (finding,) = w.findings()
    assert (finding.name, finding.victims, finding.since) == ("n2", {"web", "cart", "db"}, NOW - 60)


def test_a_database_that_rejects_all_its_clients_is_the_cause(w):
    for name in ("orders", "billing"):
        w.app(name, env={"DB_HOST": "db"})
        w.crashes(w.pod(name), *["password authentication failed for user shop (postgres)"] * 2)
    assert w.harmful() == [("db", Fault.CREDENTIALS_REJECTED)]


def test_a_cordon_that_stops_several_workloads_is_the_nodes_fault(w):
    w["Node", "n2"]["spec"]["unschedulable"] = True
    for name in ("cart", "db"):
        w.pending(w.roll(name, spec={"nodeSelector": {"kubernetes.io/hostname": "n2"}}), "1 were unschedulable")
    assert w.harmful() == [("n2", Fault.NODE_CORDONED)]


def test_a_service_whose_port_was_edited_is_blamed_and_not_its_callers(w):
    w.edit("Service", "cart", ports=[{"port": 80, "targetPort": 8080}])
    w.log("web", "dial tcp cart:8080: i/o timeout")
    assert w.harmful() == [("cart", Fault.WRONG_TARGET_PORT)]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_other_kinds_of_workload_are_explained_too(w, kind):
    wanted = {"spec": {"replicas": 1}} if kind == "StatefulSet" else {"status": {"desiredNumberScheduled": 2}}
    w.event(w.add(kind, "queue", **wanted), "FailedCreate", 'is forbidden: serviceaccount "queue" not found')
    assert w.harmful() == [("queue", Fault.MISSING_SERVICE_ACCOUNT)]


@pytest.mark.parametrize(
    ("speaker", "probed", "message", "blamed"),
    [
        ("app", False, "connection refused", True),
        ("exporter", False, "connection refused", False),
        ("app", True, "connection refused", False),
        ("app", False, 'column "id" does not exist', False),
    ],
    ids=["closed", "a sidecar's port", "the probe reaches it", "the database answers"],
)
def test_a_port_is_closed_only_if_its_own_container_listens_elsewhere_and_calls_get_no_answer(
    w, speaker, probed, message, blamed
):
    pod = w.pod("db")
    pod["spec"]["containers"].append({"name": "exporter", "ports": [{"containerPort": 9187}]})
    if not probed:
        del pod["spec"]["containers"][0]["readinessProbe"]
    statuses = pod["status"]["containerStatuses"]
    statuses.append({"name": "exporter", "ready": True, "state": {"running": {"startedAt": ago(DAY)}}})
    next(each for each in statuses if each["name"] == speaker)["state"]["running"]["listens"] = "Listening on [::]:9187"
    call = {"time": NOW * 10**6, "service": "cart", "peer": "db", "error": True, "message": message}
    spans = conform("spans", pa.Table.from_pylist([call | {"span_id": str(number)} for number in range(20)]))
    found = [(each.name, each.fault) for each in w.cluster().findings(Evidence(spans=spans))]
    assert found == [("db", Fault.WRONG_TARGET_PORT)] * blamed


@pytest.mark.parametrize(("name", "found"), [("http", [("cart", Fault.WRONG_TARGET_PORT)]), ("metrics", [])])
def test_a_service_that_is_turned_to_the_metrics_port_is_wrong_unless_it_is_for_metrics(w, name, found):
    w.pod()["spec"]["containers"][0]["ports"].append({"name": "metrics", "containerPort": 9464})
    w.edit("Service", "cart", ports=[{"name": name, "port": 8080, "targetPort": 9464}])
    assert w.harmful() == found
