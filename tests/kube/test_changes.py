import pytest

from inquest.faults import Fault
from tests.kube.world import NOW, World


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
