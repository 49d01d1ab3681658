import pytest

from inquest.evidence.names import Names
from tests.sources.support import deployment, pod, service


def owned(body, kind, name):
    body["metadata"]["ownerReferences"] = [{"kind": kind, "name": name}]
    return body


def test_a_workload_takes_the_name_that_callers_use():
    versions = [deployment("reviews-v1", "reviews"), deployment("reviews-v2", "reviews"), service("reviews")]
    own = [deployment("db"), service("db"), service("db-headless", "db")]
    names = Names("shop", [deployment("basket-app", "b"), service("cart", "b"), *versions, *own])
    assert names.services == {"cart", "reviews", "db"}
    assert [names.workload(each) for each in ("basket-app", "reviews-v2")] == ["cart", "reviews"]
    assert names.address("db-headless") == "db"


def test_a_service_that_selects_everything_names_nothing():
    names = Names("shop", [deployment("mailer", "all"), deployment("cleaner", "all"), service("metrics", "all")])
    assert names.workload("mailer") == "mailer"


def test_a_broken_selector_keeps_the_name():
    assert Names("shop", [deployment("cart-deployment"), service("cart", "mistyped")]).services == {"cart"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("odd", "cart"),
        ("cart-7d9f8b6c5d-x2x4z", "cart"),
        ("deleted-app-7d9f8b6c5d-x2x4z", "deleted-app"),
        ("db-12", "db"),
        ("agent-x2x4z", "agent"),
        ("report-29301234-x2x4z", "report"),
        ("debug-shell", "debug-shell"),
    ],
)
def test_pods_present_and_gone(name, expected):
    replicas = owned(deployment("cart-abc") | {"kind": "ReplicaSet"}, "Deployment", "cart")
    names = Names("shop", [deployment("cart"), replicas, owned(pod("odd", "cart"), "ReplicaSet", "cart-abc")])
    assert names.pod(name) == expected


@pytest.mark.parametrize("called", ["cart", "shop/cart", "cart.shop", "CartService", "cart-svc", "basket", "trolley"])
def test_the_names_that_telemetry_uses(called):
    env = [{"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "team=a,service.name=basket"}]
    assert (
        Names("shop", [deployment("cart", env=env), deployment("web")], {"trolley": "cart"}).service(called) == "cart"
    )


def test_a_name_that_could_mean_two_services_means_neither():
    names = Names("shop", [deployment("cart"), deployment("cart-service")])
    assert [names.service(each) for each in ("Cart_Service", "cart-service", "other/cart")] == [
        None,
        "cart-service",
        None,
    ]


@pytest.mark.parametrize(
    ("kind", "name", "workload"),
    [
        ("ReplicaSet", "cart-7d9f8b6c5d", ("Deployment", "cart")),
        ("ReplicaSet", "cart-old", ("ReplicaSet", "cart-old")),
        ("Job", "backup-29340120", ("CronJob", "backup")),
        ("Job", "migrate-2", ("Job", "migrate-2")),
        ("StatefulSet", "db", ("StatefulSet", "db")),
        ("Node", "worker", ("Pod", "some-pod")),
    ],
)
def test_the_workload_of_a_pod_whose_owner_was_not_read(kind, name, workload):
    assert Names("shop", [owned(pod("some-pod", "app"), kind, name)]).owner("Pod", "some-pod") == workload
