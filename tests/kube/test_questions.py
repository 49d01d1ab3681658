"""An alert's own object is the question: it resolves to a service, and gets an answer or a gap."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

from inquest.evidence.tables import Evidence, conform
from inquest.faults import Fault
from inquest.resource.spec import Spec
from tests.kube import broken
from tests.kube.world import DAY, HOUR, NOW, World, ago, condition


@pytest.fixture
def w():
    return World()


def ask(alert, kind, name):
    return Spec(alert=alert, subject={"kind": kind, "name": name})


def series(metric, *values, **columns):
    """One sample a minute, up to now."""
    rows = [{"time": (NOW - 60 * age) * 10**6, "value": value} for age, value in enumerate(reversed(values))]
    return Evidence(conform("metrics", pa.Table.from_pylist([{"metric": metric, **columns, **row} for row in rows])))


def answers(w, spec, telemetry=None):
    cluster = w.cluster()
    found = cluster.findings(telemetry or w.telemetry(), spec)
    return [finding for finding in found if finding.weight >= 0.5 and cluster.subject(spec) in finding.victims]


def with_claim(w):
    w.roll("db", age=DAY, spec={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]})
    w.add("PersistentVolumeClaim", "data", status={"phase": "Bound", "capacity": {"storage": "5Gi"}})
    return ask("KubePersistentVolumeFillingUp", "PersistentVolumeClaim", "data")


def test_a_subject_resolves_to_its_service_or_node(w):
    with_claim(w)
    broken.scaler(w, broken.AT_LIMIT)
    broken.job(w)
    w.add("PodDisruptionBudget", "keep", spec={"selector": {"matchLabels": {"app": "web"}}})
    w["Node", "n1"]["status"]["addresses"] = [{"address": "10.0.0.7"}]
    subjects = {
        ("PersistentVolumeClaim", "data"): "db",
        ("HorizontalPodAutoscaler", "cart"): "cart",
        ("Job", "export-1"): "export",
        ("PodDisruptionBudget", "keep"): "web",
        ("Pod", "cart-r1-gone"): "cart",
        ("Node", "10.0.0.7"): "n1",
        ("PersistentVolumeClaim", "deleted"): "deleted",
    }
    assert {key: w.cluster().subject(ask("A", *key)) for key in subjects} == subjects
    assert [w.cluster().subject(spec) for spec in (Spec(service="data"), Spec())] == ["db", None]


def test_a_volume_that_fills_up_is_answered_by_its_own_series(w):
    spec = with_claim(w)
    w.crashes(w.pod("web"), "panic")
    own, other = (json.dumps({"claim": name}) for name in ("data", "wal"))
    telemetry = series("volume_of_limit", 0.8, 0.9, 0.95, 0.98, service="db", labels=own)
    (finding,) = answers(w, spec, telemetry + series("volume_of_limit", 1.0, service="db", labels=other))
    assert (finding.name, finding.fault, finding.since) == ("db", Fault.DISK_FULL, NOW - 120)
    assert "claim data of Deployment db is 98% full" in finding.statement
    assert finding.next_steps[0].endswith("kubectl -n shop edit pvc data")
    assert w.cluster().gaps(telemetry, spec) == []
    assert answers(w, spec, series("volume_of_limit", 0.98, 0.4, service="db", labels=own)) == []


@pytest.mark.parametrize(
    ("spec", "metric", "columns", "value", "words"),
    [
        (ask("CPUThrottlingHigh", "Pod", "cart-r1-x"), "cpu_throttled", {"service": "cart"}, 0.6, "throttled in 60%"),
        (ask("TargetDown", "Service", "cart"), "target_up", {"service": "cart"}, 0.0, "cannot be scraped"),
        (ask("NodeFilesystemAlmostOutOfSpace", "Node", "n1"), "disk_of_limit", {"node": "n1"}, 0.97, "97% full"),
        (ask("NodeMemoryHighUtilization", "Node", "n1"), "memory_of_limit", {"node": "n1"}, 0.93, "93% of its memory"),
    ],
)
def test_a_measure_is_answered_by_its_metric_or_by_a_gap(w, spec, metric, columns, value, words):
    telemetry = series(metric, value, value, **columns)
    (finding,) = answers(w, spec, telemetry)
    assert words in finding.statement
    assert w.cluster().findings(telemetry) == [] == answers(w, spec)
    assert "from Prometheus" in w.cluster().gaps(Evidence(), spec)[0].message


@pytest.mark.parametrize("spec", [ask("NodeClockSkewDetected", "Node", "n1"), Spec(alert="KubeCPUOvercommit")])
def test_an_alert_that_cannot_be_answered_says_so(w, spec):
    (gap,) = w.cluster().gaps(Evidence(), spec)
    assert spec.alert in gap.message and "kubectl" in gap.message


def test_a_node_that_flaps_is_answered_by_its_events(w):
    w.event(w["Node", "n1"], "NodeNotReady", "Node n1 status is now: NodeNotReady", first=600)
    (finding,) = answers(w, ask("KubeNodeReadinessFlapping", "Node", "n1"))
    assert (finding.fault, finding.since) == (Fault.NODE_NOT_READY, NOW - 600)


def test_an_autoscaler_at_its_limit_is_a_fault_only_for_its_own_alert(w):
    broken.scaler(w, broken.AT_LIMIT)
    assert answers(w, Spec(service="cart", symptom="errors")) == []
    assert answers(w, ask("KubeHpaMaxedOut", "HorizontalPodAutoscaler", "cart"))[0].fault is Fault.AUTOSCALER_AT_LIMIT


@pytest.mark.parametrize("kind", ["IngressClass", "Service"])
def test_a_kind_that_may_not_be_read_proves_nothing(w, kind):
    route = {"rules": [{"backendRefs": [{"name": "cart", "port": 8080}]}]}
    w.add("HTTPRoute", "cart", spec=route)
    w.add("IngressClass", "nginx")
    w.add("Ingress", "cart", spec={"ingressClassName": "nginx"})
    w.forbid(kind)
    assert w.findings() == []


def test_a_slow_crash_loop_is_dated_by_its_first_crash(w):
    end = {"exitCode": 1, "startedAt": ago(1500), "finishedAt": ago(300), "message": "fatal: lease lost"}
    status = w.roll(age=300 + 6 * 1200)["status"]["containerStatuses"][0]
    status.update(restartCount=6, lastState={"terminated": end}, state={"running": {"startedAt": ago(300)}})
    (finding,) = answers(w, ask("KubePodCrashLooping", "Pod", "cart-r2-x"))
    assert (finding.since, finding.lasting) == (NOW - 300 - 5 * 1200, True)


def test_a_probe_kill_is_known_after_its_events_have_gone_stale(w):
    pod = w.crashes(w.roll(age=HOUR, livenessProbe=broken.HERE), code=137, ran=60)
    w.event(pod, "Killing", "Container app failed liveness probe, will be restarted", age=2400, warning=False)
    assert w.harmful() == [("cart", Fault.LIVENESS_PROBE_FAILING)]


def test_steady_errors_are_only_quoted_where_requests_are_measured(w):
    w.log("cart", "ERROR no such bucket", times=20)
    spec = Spec(service="cart", symptom="uploads fail")
    assert [finding.fault for finding in answers(w, spec)] == [Fault.ERRORS]
    (quoted,) = w.cluster().findings(w.telemetry() + series("requests", 5.0, service="cart"), spec)
    assert "no such bucket" in quoted.statement and quoted.weight < 0.5


def test_a_linked_namespace_is_read_under_qualified_names(w):
    w.roll("web", age=DAY, env=[{"name": "QUEUE", "value": "amqp://mq.data.svc:5672"}])
    w.app("mq", port=5672)
    w.crashes(w.pod("mq"), "panic")
    for (_, name), obj in w.objects.items():
        obj["metadata"] |= {"namespace": "data"} if name.startswith("mq") else {}
    w.add("Namespace", "data")
    cluster = w.cluster()
    assert ("web", "mq.data") in cluster.edges()
    assert (cluster.workload("mq.data"), cluster.workload("web")) == ("deployment/mq -n data", "deployment/web")
    assert w.harmful() == [("mq.data", Fault.CRASH_LOOP)]


def test_a_namespace_that_stays_terminating_quotes_its_condition(w):
    left = condition("NamespaceFinalizersRemaining", "True", message="example.com/keep in 2 resource instances")
    w.add("Namespace", "shop", metadata={"deletionTimestamp": ago(600)}, status={"conditions": [left]})
    assert "example.com/keep" in w.findings()[0].statement


def test_the_manual_has_a_row_for_each_alert_of_the_lab():
    root = Path(__file__).parents[2]
    used = {n for p in (root / "lab/cases/troubles").iterdir() for n in re.findall(r"alertname: (\w+)", p.read_text())}
    assert used <= set(re.findall(r"`(\w+)`", (root / "docs/alerts.md").read_text()))


def test_a_quota_that_has_been_full_for_minutes_needs_no_long_second_look(w):
    written = {"managedFields": [{"manager": "kube-controller-manager", "subresource": "status", "time": ago(600)}]}
    w.add("ResourceQuota", "team", metadata=written, status={"hard": {"pods": "3"}, "used": {"pods": "3"}})
    [finding] = answers(w, ask("KubeQuotaFullyUsed", "ResourceQuota", "team"))
    assert (finding.fault, finding.lasting) == (Fault.POD_QUOTA_EXCEEDED, True)


@pytest.mark.parametrize("log_ends", [5, 280])
@pytest.mark.parametrize(("errors", "steady"), [(8, True), (2, False)])
def test_errors_are_steady_by_the_end_of_the_log_that_was_read(w, log_ends, errors, steady):
    w.log("web", "INFO order stored", times=110, age=log_ends + 30)
    w.log("web", "ERROR the order was not stored", times=errors, age=log_ends)
    assert bool(answers(w, Spec(service="web", symptom="orders fail"))) == steady


@pytest.mark.parametrize(("zone", "culprit"), [("a", "db"), ("b", "n2")])
def test_a_dead_node_keeps_a_pod_pending_only_if_its_volume_could_be_used_there(w, zone, culprit):
    with_claim(w)
    w["PersistentVolumeClaim", "data"]["spec"] = {"volumeName": "disk"}
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]
    w.add("PersistentVolume", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
    w.pod("cart")["spec"]["nodeName"] = "n1"
    dead = w.node("n2", {"zone": zone})
    dead["status"]["conditions"] = [condition("Ready", "Unknown", DAY)]
    w.pending(
        w.pod("db"), "1 node(s) had untolerated taint {unreachable: }, 1 node(s) had volume node affinity conflict"
    )
    assert [finding.name for finding in answers(w, Spec(service="db"))] == [culprit]
