"""How the commands in a verdict's next steps are tried, on a real API server."""

import pytest

from lab.live import monitoring, steps
from lab.live.api import connect


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        ("-n shop logs deployment/web --since=30m | grep drop", "reads"),
        ("--namespace=shop rollout history deployment/web", "reads"),
        ("-n shop exec postgres-0 -- psql -c 'SELECT * FROM pg_locks'", "reads"),
        ("-n shop exec postgres-0 -- psql -c 'SELECT pg_terminate_backend(7)'", "changes"),
        ("-n shop rollout undo deployment/web", "changes"),
        ("delete job backfill -n shop", "changes"),
        ("-n shop edit configmap/nginx", "needs a person"),
        ("-n shop exec -it web -- sh", "needs a person"),
        ("-n shop top pods", "needs metrics-server"),
    ],
)
def test_a_command_is_told_by_its_effect(command, effect):
    [arguments] = steps.commands(f"Compare with max_connections: kubectl {command}")
    assert steps.effect(arguments) == effect


@pytest.fixture
def check(cluster, namespace, monkeypatch):
    """The alert fires for as long as the ConfigMap `broken` exists."""
    monkeypatch.setattr(steps, "ENDS_WITHIN", 0)
    monkeypatch.setattr(monitoring, "firing", lambda api, *_: "broken" in api.kubectl("-n", namespace, "get", "cm"))
    with connect(cluster.kubeconfig) as api:
        for name in ("broken", "innocent"):
            api.kubectl("-n", namespace, "create", "configmap", name)

        def check(*commands, own=namespace):
            cause = {"nextSteps": [f"Run this: kubectl -n {namespace} {command}" for command in commands]}
            investigation = {"metadata": {"namespace": namespace}, "status": {"causes": [cause]}}
            return steps.problems(steps.check(api, [investigation], [own]))

        yield check


def test_a_read_that_fails_is_a_problem_and_a_later_fix_is_not_applied(check):
    [problem] = check("get configmap/broken", "logs deployment/postgres", "delete configmap/broken")
    assert '"postgres" not found' in problem
    assert not check("get configmap/broken")


def test_a_fix_must_end_the_alert(check):
    [problem] = check("delete configmap/innocent")
    assert "did not end the symptom" in problem
    assert not check("delete configmap/broken", "get configmap/broken")


def test_a_fix_outside_the_shop_is_not_applied(check):
    [problem] = check("delete configmap/broken", own="another")
    assert "outside the shop" in problem
    assert not check("get configmap/broken")
