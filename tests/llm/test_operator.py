"""The model in a real operator, on a real API server."""

import json
from datetime import UTC, datetime

import httpx

from inquest.llm.ledger import ANNOTATION, LEASE
from lab.servers import Operator, wait_for
from tests.llm.scripted import sql

INVESTIGATION = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation"}


def test_a_finished_run_costs_no_further_call_and_its_tokens_stay_counted(cluster, namespace, model):
    model.script = [sql("select count(*) from objects"), ("abstain", {})]
    env = {
        "INQUEST_MODEL__NAME": f"{model.protocol}:scripted",
        "INQUEST_MODEL__BASE_URL": model.base_url,
        "INQUEST_MODEL__ALWAYS": "true",
        "INQUEST_OPERATOR__NAMESPACES": namespace,
        "INQUEST_PROOF__WAIT": "1s",
    }
    alert = {
        "status": "firing",
        "labels": {"alertname": "Errors", "namespace": namespace, "service": "cart"},
        "startsAt": datetime.now(UTC).isoformat(),
        "fingerprint": "0123456789abcdef",
    }
    path = f"/apis/inquest.dev/v1alpha1/namespaces/{namespace}/investigations"
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    kubeconfig = cluster.kubeconfig_for("operator", namespace, rules=[everything])

    def finished():
        found = cluster.get(path)["items"]
        return found if all(each.get("status", {}).get("phase") == "Inconclusive" for each in found) else None

    def send():
        headers = {"Authorization": f"Bearer {operator.token}"}
        body = {"version": "4", "status": "firing", "alerts": [alert]}
        httpx.post(operator.webhook, json=body, headers=headers, timeout=60).raise_for_status()

    with Operator(cluster, env=env, kubeconfig=kubeconfig) as operator:
        send()
        [first] = wait_for(finished, "the first run")
        use = first["status"]["work"]["model"]
        assert (use["calls"], use["queries"]) == (2, ["select count(*) from objects"])

        operator.restart()
        cluster.kubectl("label", "-n", namespace, "investigation", first["metadata"]["name"], "team=a")
        send()
        # A later Investigation shows that the operator has worked through all of that.
        cluster.apply(INVESTIGATION | {"metadata": {"name": "later"}}, namespace=namespace)
        uses = [each["status"]["work"]["model"] for each in wait_for(finished, "the later run")]

    assert (uses[0], len(uses), len(model.requests)) == (use, 2, 3)
    lease = cluster.get(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{LEASE}")
    tally = json.loads(lease["metadata"]["annotations"][ANNOTATION])
    assert sum(tally.values()) == sum(each["inputTokens"] + each["outputTokens"] for each in uses)
