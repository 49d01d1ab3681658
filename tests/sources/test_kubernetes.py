import json
import time

import pytest

from inquest.errors import InquestError
from inquest.settings.sources import SourceSettings
from inquest.sources.doctor import examine
from inquest.sources.live import Backends
from inquest.sources.objects import NAMESPACED, SHARED
from tests.sources.support import AHEAD, bodies, calls, column, deployment, everything, gaps, kubeconfig, pod, service


def named(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, **fields, "metadata": {"name": name, **fields.get("metadata", {})}}


def test_the_first_snapshot_is_kept_and_a_later_one_is_read_anew(cluster, connect, namespace):
    cluster.apply(deployment("cart"), service("cart"), namespace=namespace)
    source = connect(cluster.kubeconfig).source(namespace)
    first = source.state()
    assert not first.gaps
    assert len(column(first.objects, "time")) == 1
    edits = bodies(first, "Service")["cart"]["metadata"]["managedFields"]
    assert [sorted(edit) for edit in edits] == [["fieldsV1", "manager", "operation", "time"]]
    assert edits[0]["fieldsV1"] == {"f:spec": {"f:ports": {}, "f:selector": {}}}
    cluster.apply(service("web"), namespace=namespace)
    assert source.state() is first
    assert not len(source.state(time.time() + 60).objects)
    assert bodies(source.state(time.time()), "Service").keys() == {"cart", "web"}


def test_no_secret_is_in_a_snapshot(cluster, connect, namespace):
    env = {"DB_PASSWORD": "hunter1", "DB_URL": "postgres://cart:hunter2@db:5432/cart", "TOKEN_TTL": "30"}
    cart = deployment("cart", env=[{"name": k, "value": v} for k, v in env.items()], args=["--api-key", "hunter3"])
    cart["metadata"]["annotations"] = {"example.com/webhook-token": "hunter4"}
    config = named("v1", "ConfigMap", "config", data={"plain": "hunter5"})
    secret = named("v1", "Secret", "db", stringData={"key": "hunter6"})
    about = {"kind": "Pod", "name": "cart-0", "namespace": namespace}
    event = named("v1", "Event", "probe", involvedObject=about, message="GET http://cart:80/?token=hunter7 failed")
    listed = {"apiVersion": "v1", "kind": "List", "items": [cart, config, secret, event]}
    cluster.kubectl("apply", "-n", namespace, "-f", "-", input=json.dumps(listed))
    state = connect(cluster.kubeconfig).source(namespace).state()
    assert "hunter" not in everything(state)
    assert "config" in bodies(state, "ConfigMap")
    kept = bodies(state, "Deployment")["cart"]["spec"]["template"]["spec"]["containers"][0]["env"]
    assert [each["value"] for each in kept] == ["[redacted]", "postgres://cart:[redacted]@db:5432/cart", "30"]


def test_the_events_of_investigations_are_not_read(cluster, connect, namespace):
    for kind in ("Pod", "Investigation"):
        about = {"kind": kind, "name": "cart", "namespace": namespace}
        cluster.apply(named("v1", "Event", kind.lower(), involvedObject=about), namespace=namespace)
    read = bodies(connect(cluster.kubeconfig).source(namespace).state(), "Event")
    assert read.keys() & {"pod", "investigation"} == {"pod"}


def test_nothing_of_another_tenant_is_in_a_snapshot(cluster, connect, namespace):
    other = cluster.namespace(f"tenant-{namespace}")
    disk = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": f"/{other}"}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scheduler = pod(f"scheduler-{namespace}", "scheduler")
    scheduler["metadata"]["labels"] = {"component": "kube-scheduler"}
    scheduler["spec"]["containers"][0]["args"] = [other]
    cluster.apply(named("v1", "ServiceAccount", "default"), scheduler, pod(other, "x"), namespace="kube-system")
    cluster.apply(deployment("payroll"), namespace=other)
    cluster.apply(
        named("v1", "PersistentVolume", namespace, spec=disk | {"claimRef": {"namespace": other, "name": "payroll"}}),
        named("v1", "PersistentVolumeClaim", "data", spec=claim),
        namespace=namespace,
    )
    state = connect(cluster.kubeconfig).source(namespace).state()
    cluster.request("DELETE", cluster.path(scheduler, "kube-system"))
    assert other not in everything(state)
    assert namespace in bodies(state, "PersistentVolume")
    assert scheduler["metadata"]["name"] in bodies(state, "Pod")
    linked = connect(cluster.kubeconfig, links={namespace: [other]})
    assert column(linked.source(namespace).state().objects, "namespace", kind="Deployment") == {other}
    assert not bodies(linked.source(other).state(), "PersistentVolumeClaim")


@pytest.fixture
def without_endpoints(cluster, namespace):
    kinds = [kind.plural for kind in (*NAMESPACED, *SHARED) if kind.name != "EndpointSlice"]
    rule = {"apiGroups": ["*"], "resources": [*kinds, "namespaces"], "verbs": ["get", "list"]}
    return cluster.kubeconfig_for("reader", namespace, rules=[rule])


def test_a_forbidden_list_is_a_gap_that_names_the_permission(cluster, connect, namespace, without_endpoints):
    cluster.apply(service("cart"), namespace=namespace)
    backends = connect(without_endpoints)
    state = backends.source(backends.default_namespace).state()
    (gap,) = state.gaps
    assert gap.kind == "EndpointSlice"
    assert f"may not list endpointslices.discovery.k8s.io in {namespace}" in gap.message
    assert "cart" in bodies(state, "Service")


def test_doctor_says_what_it_found_and_what_mends_each_gap(
    cluster, connect, prometheus, serve, namespace, without_endpoints
):
    cluster.apply(deployment("cart"), deployment("db"), namespace=namespace)
    prometheus.write([calls(namespace, "cart", 3, time.time() + AHEAD)])
    loki = serve(lambda _: (401, "no org id"))
    checks = examine(connect(without_endpoints, prometheus={"url": prometheus.url}, loki={"url": loki.url}), namespace)
    passed = " ".join(f"{check.message} {check.fix}" for check in checks if check.ok)
    for expected in ("2 services", "span metrics, every 15 s", "from cart. Invisible: db.", "Set jaeger.url"):
        assert expected in passed
    failed = [f"{check.message} {check.fix}" for check in checks if not check.ok]
    wanted = ("endpointslices", "persistentvolumes", "storageclasses", "pods/log", "Check loki.tenant.")
    assert all(part in line for part, line in zip(wanted, failed, strict=True))


def many_pods(breaks):
    def answer(request):
        if request.path != "/api/v1/namespaces/big/pods":
            return {"items": [], "metadata": {"name": "big"}}
        first = int(request.query.get("continue", 0))
        if first and breaks:
            return 410, {"kind": "Status", "message": "The provided continue parameter is too old"}
        items = [pod(f"cart-{index}", "cart", "node-1") for index in range(first, first + int(request.query["limit"]))]
        for item in items:
            item["metadata"] |= {"namespace": "big", "managedFields": [{"fieldsV1": {"f": "x" * 3000}}]}
        return {"items": items, "metadata": {"continue": str(first + 500) if first < 13_500 else ""}}

    return answer


def test_a_list_that_breaks_on_its_second_page_is_incomplete(connect, serve, tmp_path):
    state = connect(kubeconfig(tmp_path, {"server": serve(many_pods(breaks=True)).url})).source("big").state()
    assert len(bodies(state, "Pod")) == 500
    assert [(gap.kind, "incomplete" in gap.message) for gap in state.gaps] == [("Pod", True)]


def test_fourteen_thousand_pods_are_read_a_page_at_a_time_up_to_the_limit(connect, serve, tmp_path):
    server = serve(many_pods(breaks=False))
    state = connect(kubeconfig(tmp_path, {"server": server.url})).source("big").state()
    assert len(bodies(state, "Pod")) == 5000
    assert [(gap.kind, "kubernetes.max_objects" in gap.message) for gap in state.gaps] == [("Pod", True)]
    assert sum(request.path.endswith("big/pods") for request in server.requests) == 10
    assert state.objects.nbytes < 2_000_000


def test_a_kubeconfig_with_relative_paths_and_a_credential_plugin(cluster, connect, namespace, tmp_path):
    (tmp_path / "ca.crt").write_bytes(cluster.certificate.read_bytes())
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": cluster.token}}
    plugin = {"exec": {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}}
    file = kubeconfig(tmp_path, {"server": cluster.url, "certificate-authority": "ca.crt"}, plugin)
    assert not connect(file).source(namespace).state().gaps


def test_an_api_server_that_is_down_is_one_gap_for_every_kind(connect, serve, tmp_path):
    state = connect(kubeconfig(tmp_path, {"server": serve(lambda _: (503, "starting")).url})).source("shop").state()
    assert ([gap.kind for gap in state.gaps], state.coverage) == ([None], ())


def test_bad_input_is_named(cluster, connect):
    assert "no-kubeconfig cannot be used" in gaps(connect().source("shop").state())
    with pytest.raises(InquestError, match="not the name of a namespace"):
        connect(cluster.kubeconfig).source("shop/secrets?")
    with pytest.raises(InquestError, match="mistyped"):
        Backends(SourceSettings(), context="mistyped")
