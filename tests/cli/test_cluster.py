"""The commands against a real API server: users' mistakes, finding the back ends, and an installed Inquest."""

import json
import os

import pytest
import yaml
from click.testing import CliRunner

from inquest.cli import inquest
from lab.servers import Operator
from tests.sources.standins import StandIn
from tests.sources.support import deployment, kubeconfig


@pytest.fixture(autouse=True)
def _alone(cluster, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("INQUEST_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))


def run(*arguments, **env):
    return CliRunner().invoke(inquest, list(arguments), catch_exceptions=False, env={k: str(v) for k, v in env.items()})


def test_each_mistake_is_one_line_that_names_its_cause(cluster, namespace, tmp_path):
    cluster.apply(deployment("pay"), namespace=namespace)
    server = {"server": cluster.url, "certificate-authority": str(cluster.certificate)}
    mistakes = {
        "The namespace nowhere does not exist": (["-n", "nowhere"], cluster.kubeconfig),
        "there is no such file": (["-n", namespace], tmp_path / "absent"),
        "may have expired": (["-n", namespace], kubeconfig(tmp_path, server, {"token": "expired"})),
        "You may not list pods": (["-n", namespace], cluster.kubeconfig_for("nobody", namespace)),
        "no service pya. Did you mean pay?": (["-n", namespace, "--service", "pya"], cluster.kubeconfig),
    }
    for cause, (options, file) in mistakes.items():
        result = run("investigate", *options, KUBECONFIG=file)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.output
        assert cause in result.stderr
    result = run("investigate", "-n", namespace, "--service", "pya", "-ojson", KUBECONFIG=cluster.kubeconfig)
    status = json.loads(result.stdout)["status"]
    assert (result.exit_code, status["reason"], status["summary"] in result.stderr) == (1, "InvalidInput", True)


def test_an_installed_inquest_is_asked_and_shown(cluster, namespace):
    with Operator(cluster):
        assert "has no Investigations" in run("show", "-n", namespace).stderr
        asked = run("investigate", "--in-cluster", "-n", namespace, "-o", "json")
    made = json.loads(asked.stdout)
    name = made["metadata"]["name"]
    assert (asked.exit_code, made["status"]["phase"]) == (3, "Inconclusive")
    for words in ([], [name], [f"inv/{name}", "--follow"]):
        shown = run("show", "-n", namespace, *words)
        assert shown.stdout.splitlines()[0] == f"Inconclusive ({made['status']['reason']})  {namespace}/{name}"
    assert '"gone" not found' in run("show", "gone", "-n", namespace).stderr


def test_doctor_finds_the_back_ends_under_their_base_paths(tmp_path):
    """A stand-in is the API server, because the real one refuses to proxy to an address on loopback."""
    installed = [
        ("monitoring", "kps-kube-prometheus-stack-alertmanager", 8080),
        ("monitoring", "kps-kube-prometheus-stack-prometheus", 9090),
        ("istio-system", "tracing", 80),
        ("logs", "loki-canary", 80),
        ("logs", "loki-gateway", 80),
    ]
    services = [{"metadata": {"namespace": n, "name": s}, "spec": {"ports": [{"port": p}]}} for n, s, p in installed]

    def answer(request):
        service, proxied, path = request.path.rpartition("/services/")[2].partition("/proxy")
        if "/proxy" not in request.path:
            return {"items": services if request.path == "/api/v1/services" else [], "metadata": {"name": "shop"}}
        if "tracing:80/proxy" in request.path:
            return {"services": []} if "/proxy/jaeger/api/v3/" in request.path else "<html>Jaeger UI</html>"
        if service == "loki-gateway:80":
            return 401, "no org id"
        assert proxied
        return {"status": "success", "data": [] if "label" in path else {"resultType": "vector", "result": []}}

    with StandIn(answer) as server:
        file = kubeconfig(tmp_path, {"server": server.url}, {"token": "mine"})
        printed = run("doctor", "-n", "shop", KUBECONFIG=file).stdout
    assert yaml.safe_load(printed.partition("Helm values:")[2])["settings"] == {
        "prometheus": {"url": "http://kps-kube-prometheus-stack-prometheus.monitoring.svc:9090"},
        "jaeger": {"url": "http://tracing.istio-system.svc:80/jaeger"},
    }
    assert "loki.tenant" in printed
    assert "Not set, so no" not in printed
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer mine"}
    assert not [request for request in server.requests if "alertmanager" in request.path or "canary" in request.path]
