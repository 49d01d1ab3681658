import asyncio
import json
from datetime import datetime, timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.controller.alerts import Alert, parse
from inquest.controller.api import ApiError
from inquest.controller.intake import Intake
from inquest.controller.stored import Stored
from inquest.resource.investigation import FIRST_ALERTS, MAX_FINGERPRINTS, MAX_RULES
from inquest.resource.spec import Spec
from inquest.settings import Settings
from tests.controller.support import NOW, alert

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
KSM = {"job": "kube-state-metrics", "service": "kps-kube-state-metrics", "container": "kube-state-metrics"}
KSM_POD = {**KSM, "pod": "kps-kube-state-metrics-5d8c7b9f6-x2k4p"}
NODE_EXPORTER = {"job": "node-exporter", "namespace": "monitoring", "pod": "kps-prometheus-node-exporter-x2k4p"}


@pytest.mark.parametrize(
    ("labels", "namespace", "about"),
    [
        ({"namespace": "shop", "service": "cart", "pod": "cart-v2-7d9f8b6c54-x2k4p"}, "shop", "cart"),
        ({"namespace": "shop", "deployment": "cart", **KSM_POD}, "shop", "cart"),
        ({"namespace": "shop", "statefulset": "db", **KSM_POD}, "shop", "db"),
        ({"namespace": "shop", "pod": "cart-7d9f8b6c54-x2k4p", **KSM}, "shop", "cart"),
        ({"namespace": "shop", "pod": "product-catalog-0", **KSM}, "shop", "product-catalog"),
        ({"namespace": "shop", "pod": "log-agent-x2k4p", **KSM}, "shop", "log-agent"),
        ({"namespace": "shop", "pod": "image-proxy", "node": "n1", "job": "kubelet"}, "shop", "image-proxy"),
        ({"namespace": "shop", "resourcequota": "compute", **KSM_POD}, "shop", "compute"),
        ({"namespace": "shop", "service": "kube-state-metrics", "pod": "kube-state-metrics-0"}, "shop", ""),
        ({"namespace": "shop", "persistentvolumeclaim": "data", "node": "n1", "job": "kubelet"}, "shop", "data"),
        ({"namespace": "monitoring", "exported_namespace": "shop", "exported_pod": "ad-0", **KSM_POD}, "shop", "ad"),
        (
            {"namespace": "ingress", "service": "nginx", "exported_namespace": "shop", "exported_service": "web"},
            "shop",
            "web",
        ),
        ({"namespace": "web", "destination_workload_namespace": "shop", "destination_workload": "ad"}, "shop", "ad"),
        ({"k8s_namespace_name": "shop", "service_name": "cart", "job": "otel-collector"}, "shop", "cart"),
        ({"namespace": "shop", "job": "shop/cart"}, "shop", "cart"),
        ({"namespace": "shop", "job": "kubernetes-pods", "app": "cart"}, "shop", "cart"),
        ({"namespace": "shop", "job": "kubernetes-service-endpoints", "service": "cart"}, "shop", "cart"),
        ({"namespace": "monitoring", "node": "n1", **KSM_POD}, None, "n1"),
        ({"instance": "10.0.0.7:9100", **NODE_EXPORTER}, None, "10.0.0.7"),
        ({"namespace": "shop", "job": "cart", "node": "n1"}, "shop", "cart"),
        ({"namespace": "shop", "job": "otel-collector", "service": "cart"}, "shop", "cart"),
        ({"job": "shop/cart"}, "shop", "cart"),
        ({"service_namespace": "shop", "service_name": "cart"}, "shop", "cart"),
        ({"namespace": "otel", "job": "otel-collector", "exported_job": "shop/cart"}, "shop", "cart"),
        ({"namespace": "shop", "service_namespace": "retail", "service_name": "cart"}, "shop", "cart"),
        (
            {"namespace": "web", "destination_service_namespace": "shop", "destination_service_name": "ad"}
            | {"destination_workload": "unknown", "destination_workload_namespace": "unknown"},
            "shop",
            "ad",
        ),
        ({"namespace": "shop", "job_name": "backup-29340120", **KSM_POD}, "shop", "backup"),
        ({"alertname": "KubePodCrashLooping", "namespace": "mon", **KSM_POD}, "mon", "kps-kube-state-metrics"),
        ({"node": "n1"}, None, "n1"),
        ({"service": "cart"}, None, "cart"),
    ],
)
def test_the_target(labels, namespace, about):
    target = Alert(labels=labels).target
    assert (target.namespace, target.about) == (namespace, about)


def test_an_alert_asks_about_its_object_and_its_expression():
    labels = {"alertname": "KubePersistentVolumeFillingUp", "namespace": "shop", "persistentvolumeclaim": "data"}
    url = "http://prometheus:9090/graph?g0.expr=used+%2F+size+%3E+0.9&g0.tab=1"
    (read,) = parse(json.dumps({"alerts": [{"labels": labels, "generatorURL": url}]}).encode()).alerts
    assert Spec(**read.question).wire() == {
        "subject": {"kind": "PersistentVolumeClaim", "name": "data"},
        "alert": "KubePersistentVolumeFillingUp",
        "expression": "used / size > 0.9",
    }


def test_grafanas_alerts_about_its_own_queries_are_skipped():
    assert Alert(labels={"alertname": "DatasourceNoData", "namespace": "shop"}).skipped(Settings().webhook)


class Memory:
    """Holds objects in place of the API server, so that a property can be tried on thousands of messages."""

    def __init__(self):
        self.objects, self._clock = {}, count()

    async def list(self, namespace, labels):
        for stored in list(self.objects.values()):
            yield stored

    async def get(self, ref):
        return self.objects[ref.name]

    async def create(self, namespace, body):
        name = body["metadata"]["name"]
        assert name not in self.objects
        created = NOW + timedelta(seconds=next(self._clock))
        body["metadata"] |= {"namespace": namespace, "uid": name, "creationTimestamp": created.isoformat()}
        self.objects[name] = Stored(json.loads(json.dumps(body)))
        return self.objects[name]

    async def update(self, stored, change):
        self.objects[stored.ref.name] = Stored(stored.body | {"status": change(stored)})

    async def request(self, method, path):
        raise ApiError(404, "no such pod")

    def take(self, *messages):
        intake = Intake(Settings(), self)

        async def in_turn():
            for alerts in messages:
                await intake.store("shop", parse(json.dumps({"alerts": alerts}).encode()).alerts)

        asyncio.run(in_turn())
        return [stored.triggers for stored in self.objects.values()]


def listed(triggers):
    return sorted(key for rule in triggers.alerts for key in f"{rule.firing} {rule.resolved}".split())


def alerts(minutes):
    one = st.builds(alert, st.sampled_from("ABC"), minutes, service=st.sampled_from("xyz"), shard=st.sampled_from("12"))
    return st.lists(one, min_size=1, max_size=6)


@QUICK
@given(
    st.lists(alerts(st.floats(0, 5)), min_size=1, max_size=5),
    st.lists(alerts(st.floats(30, 35)), max_size=5),
    st.randoms(),
)
def test_each_incident_gets_one_investigation_with_all_its_alerts_in_any_order(first, second, random):
    messages = (first + second) * 2
    random.shuffle(messages)
    expected = [sorted({Alert(**each).key for sent in incident for each in sent}) for incident in (first, second)]
    assert sorted(map(listed, Memory().take(*messages))) == sorted(filter(None, expected))


@QUICK
@given(st.lists(alerts(st.floats(-200, 50)), min_size=1, max_size=6))
def test_whatever_the_times_resends_found_nothing_and_no_alert_is_lost(messages):
    memory = Memory()
    once = memory.take(*messages)
    assert len(memory.take(*messages)) == len(once)
    assert {key for triggers in once for key in listed(triggers)} == {Alert(**a).key for m in messages for a in m}


label_names = st.sampled_from(["alertname", "service", "pod", "node", "job", "instance", "severity"]) | st.text()
times = st.datetimes().map(lambda time: f"{time.isoformat()}-11:00") | st.text(max_size=3) | st.none()
any_alert = st.fixed_dictionaries(
    {"labels": st.dictionaries(label_names, st.text() | st.just("é" * 5000))},
    optional={
        "status": st.sampled_from(["firing", "resolved"]),
        "annotations": st.dictionaries(st.just("summary"), st.text() | st.just("x " * 5000)),
        "fingerprint": st.text(),
        "startsAt": times,
        "endsAt": times,
    },
)


@settings(QUICK, max_examples=200)
@given(st.lists(any_alert, max_size=3))
def test_any_alert_is_refused_or_stored_as_printable_text(alerts):
    message = parse(json.dumps({"alerts": alerts}).encode())
    assert len(message.alerts) + len(message.malformed) == len(alerts)
    memory = Memory()
    assert bool(memory.take(alerts)) == any(each.firing for each in message.alerts)
    assert all(stored.body["spec"]["symptom"].isprintable() for stored in memory.objects.values())


def test_the_ledger_is_bounded_and_counts_what_it_has_no_room_for():
    notes = {"summary": "🔥" * 5000}
    flood = [
        alert(f"Rule{n % 100}" + "🔥" * 500, service=f"{n % 100}" + "🔥" * 500, shard=str(n), notes=notes)
        for n in range(4100)
    ]
    memory = Memory()
    (triggers,) = memory.take(flood, flood, flood[-7:])
    assert (len(triggers.alerts), triggers.count, triggers.unlisted) == (MAX_RULES, MAX_FINGERPRINTS, 100)
    assert len(next(iter(memory.objects.values())).metadata["annotations"][FIRST_ALERTS].encode()) < 256 * 1024


def test_a_great_many_unlisted_alerts_are_estimated_and_their_resends_are_not_counted():
    flood = [alert(shard=str(n)) for n in range(MAX_FINGERPRINTS + 5000)]
    memory = Memory()
    (once,), (twice,) = memory.take(flood), memory.take(flood)
    assert once.unlisted == twice.unlisted == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize("together", [True, False])
def test_a_backlog_of_old_alerts_is_one_investigation(together):
    backlog = [alert(f"Rule{n}", 45 - 7 * n if together else -90 * n, service=f"s{n}") for n in range(1, 16)]
    memory = Memory()
    assert [each.count for each in memory.take(*([backlog] if together else zip(backlog)))] == [15]
    spec = next(iter(memory.objects.values())).body["spec"]
    assert datetime.fromisoformat(spec["startedAt"]) == datetime.fromisoformat(backlog[0]["startsAt"])


def test_the_investigation_has_the_labels_of_its_most_severe_alert():
    memory = Memory()
    memory.take([alert("Noise", severity="info"), alert("Outage", 0.5, severity="critical", team="shop")])
    assert next(iter(memory.objects.values())).labels.items() >= {"alertname": "Outage", "team": "shop"}.items()


def test_a_namespace_that_never_stops_alerting_still_gets_new_investigations():
    assert len(Memory().take(*([alert(f"Rule{n}", 4 * n)] for n in range(12)))) == 2


def test_an_alert_that_has_fired_for_days_swallows_no_new_incident():
    chronic = alert("Old") | {"startsAt": (NOW - timedelta(days=3)).isoformat()}
    assert [triggers.count for triggers in Memory().take([chronic], [chronic, alert("New")], [chronic])] == [1, 1]


def test_without_a_majority_the_whole_namespace_is_investigated():
    memory = Memory()
    memory.take([alert(service="cart"), alert(service="ad")])
    assert "service" not in next(iter(memory.objects.values())).body["spec"]
