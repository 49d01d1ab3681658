import pytest

from inquest.faults import Fault
from tests.kube.world import NOW, World, ago


def changes(world):
    return [(NOW - change.time, change.statement, change.fault) for change in world.cluster().changes()]


def test_creating_a_namespace_is_no_change():
    assert changes(World()) == []


def test_a_rollout_tells_its_difference_without_values():
    w = World()
    w.roll(
        env=[{"name": "DB_URL", "value": "hunter2"}], args=["--key=hunter2"], resources={"limits": {"memory": "1Gi"}}
    )
    difference = "args added, env DB_URL changed and memory limit 256Mi became 1Gi"
    assert changes(w) == [(300, f"Deployment cart rolled out revision 2: {difference}", Fault.BAD_ROLLOUT)]


@pytest.mark.parametrize(
    ("limits", "fault"),
    [
        ({"memory": "32Mi"}, Fault.OUT_OF_MEMORY),
        ({"memory": "256Mi", "cpu": "10m"}, Fault.CPU_THROTTLED),
        ({"memory": "1Gi"}, Fault.BAD_ROLLOUT),
        ({}, Fault.BAD_ROLLOUT),
        ({"memory": "32Mi", "cpu": "10m"}, Fault.BAD_ROLLOUT),
    ],
)
def test_a_rollout_that_only_lowers_one_limit_is_named_after_it(limits, fault):
    w = World()
    w.roll(resources={"limits": limits})
    assert changes(w)[0][2] is fault


def test_a_rollback_is_dated_by_its_pods_and_not_by_the_old_replica_set():
    w = World()
    w.roll(age=40)
    w["ReplicaSet", "cart-r2"]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    assert [age for age, _, _ in changes(w)] == [40]


def test_scaling_is_told_from_the_scaling_within_a_rollout():
    w = World()
    w.roll()
    for age, what in [(300, "up replica set cart-r2 to 1"), (290, "down replica set cart-r1 from 1 to 0")]:
        w.event(w["Deployment", "cart"], "ScalingReplicaSet", f"Scaled {what}", age=age, warning=False)
    w.event(w["Deployment", "cart"], "ScalingReplicaSet", "Scaled down replica set cart-r2 to 0 from 1", warning=False)
    assert changes(w)[1:] == [(10, "Deployment cart was scaled down from 1 to 0", Fault.SCALED_TO_ZERO)]


def test_edits_name_the_services_that_they_touch():
    w = World()
    w["Deployment", "cart"]["spec"]["template"]["spec"]["volumes"] = [{"configMap": {"name": "rules"}}]
    for name in ("rules", "unused"):
        w.add("ConfigMap", name)
        w.edit("ConfigMap", name, age=30)
    w.edit("Service", "db", age=20)
    w.add("NetworkPolicy", "lock", age=10, spec={"podSelector": {"matchLabels": {"app": "web"}}})
    assert [(change.statement, *change.services) for change in w.cluster().changes()] == [
        ("ConfigMap rules was edited", "cart"),
        ("Service db was edited", "db"),
        ("NetworkPolicy lock was created", "web"),
    ]


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/cart"}},
        {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}},
        {"labels": {"helm.toolkit.fluxcd.io/name": "shop"}},
        {"managedFields": [{"manager": "argocd-controller"}]},
    ],
)
def test_what_git_manages_is_reverted_in_git(marks):
    w = World()
    w.crashes(w.roll(), "panic")
    w["Deployment", "cart"]["metadata"].update(marks)
    for found in (w.cluster().changes()[0], w.findings()[0]):
        assert found.next_steps[0].startswith("Revert the rollout in Git")
        assert "rollout undo" not in str(found.next_steps)


def test_a_change_says_what_made_it():
    w = World()
    w.roll(image="registry.test/cart:2")
    w["Deployment", "cart"]["metadata"]["managedFields"] = [
        {"manager": "helm", "time": ago(301), "fieldsV1": {"f:spec": {"f:template": {}}}},
        {"manager": "labeller", "time": ago(300), "fieldsV1": {"f:spec": {}}},
    ]
    (change,) = w.cluster().changes()
    assert (change.kind, change.by) == ("rollout", "helm")
    assert change.difference == ("image registry.test/cart:1 became registry.test/cart:2",)
    assert [w.cluster().revision(pod) for pod in ("cart-r2-x", "cart-r1-gone", "other")] == ["2", "1", None]


@pytest.mark.parametrize(("source", "told"), [("configMapRef", "ConfigMap rules was edited"), ("secretRef", "Secret")])
def test_a_restart_is_told_as_what_the_pods_read_anew(source, told):
    w = World()
    for holder in (w["Deployment", "cart"], w["ReplicaSet", "cart-r1"]):
        holder["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{source: {"name": "rules"}}]
    w.add("ConfigMap", "rules")
    w.edit("ConfigMap", "rules", age=900)
    w["Deployment", "cart"]["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": "x"}
    w.roll()
    (change,) = w.cluster().changes()
    assert (change.kind, change.time) == ("config", NOW - 300) and told in change.statement
    assert "rules" in change.next_steps[0] and "rollout undo" not in str(change.next_steps)


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["sh", "-c", "psql -U shop -h db -c 'vacuum full'"]},
        {"env": [{"name": "DSN", "value": "user=shop host=db dbname=shop"}]},
        {"env": [{"name": "PGHOST", "value": "db"}]},
        {"args": ["--url=jdbc:postgresql://db.shop.svc.cluster.local/shop"]},
    ],
)
def test_a_job_that_starts_is_a_change_and_a_caller(container):
    w = World()
    template = {"spec": {"containers": [container]}}
    w.add("Job", "backfill", age=40, spec={"template": template}, status={"startTime": ago(40), "active": 1})
    (change,) = w.cluster().changes()
    assert (change.kind, change.time, change.services) == ("job", NOW - 40, {"backfill"})
    assert "patch job backfill" in change.next_steps[0]
    assert ("backfill", "db") in w.cluster().edges() and w.cluster().workload("backfill") == "job/backfill"


@pytest.mark.parametrize(("edited", "told"), [(7200, True), (30, False)])
def test_a_rollout_also_brings_the_variables_that_were_edited_before_it(edited, told):
    w = World()
    w.add("ConfigMap", "settings")
    w.edit("ConfigMap", "settings", age=edited)
    for template in (w["Deployment", "cart"]["spec"]["template"], w["ReplicaSet", "cart-r1"]["spec"]["template"]):
        template["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    w.roll(age=300, image="registry.test/cart:2")
    [rollout] = [change for change in w.cluster().changes() if "rolled out" in change.statement]
    assert ("ConfigMap settings edited" in rollout.statement, len(rollout.next_steps)) == (told, 1 + told)
