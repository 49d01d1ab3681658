"""The day's tokens, on a real API server and in a file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from inquest.errors import SourceError
from inquest.llm.ledger import ANNOTATION, LEASE, FileLedger, LeaseLedger

LEASES = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
RULES = [LEASES | {"verbs": ["create"]}, LEASES | {"verbs": ["get", "update"], "resourceNames": [LEASE]}]


@pytest.fixture
def lease_ledger(cluster, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_for("ledger", namespace, rules=RULES)))
    return lambda: LeaseLedger(namespace)


@pytest.fixture
def file_ledger():
    return FileLedger


@pytest.mark.parametrize("kind", ["lease_ledger", "file_ledger"])
def test_replicas_and_restarts_share_one_limit(request, kind):
    new = request.getfixturevalue(kind)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: new().add(100, limit=1000), range(16))) == 10
    assert new().add(-150)
    assert [new().add(100, limit=1000) for _ in range(2)] == [True, False]


def test_a_new_day_starts_at_zero(cluster, namespace, lease_ledger):
    metadata = {"name": LEASE, "annotations": {ANNOTATION: '{"2001-01-01": 1000}'}}
    cluster.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}, namespace=namespace)
    assert lease_ledger().add(1000, limit=1000)


def test_a_missing_permission_is_named(cluster, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_for("ledger", namespace, rules=RULES[:1])))
    with pytest.raises(SourceError, match='cannot get resource "leases"'):
        LeaseLedger(namespace).add(1)
