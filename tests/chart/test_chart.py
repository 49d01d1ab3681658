"""The chart, with real Helm against a real API server. Its pod runs in the live lab."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from inquest.settings import Settings, load
from inquest.sources.live import Backends
from lab.servers import ROOT, Kubernetes, Operator, Prometheus, tool, wait_for

CHART = ROOT / "charts" / "inquest"
INSTALL = (ROOT / "docs" / "install.md").read_text()
EXAMPLES = re.findall(r"```yaml\n# values.yaml\n(.*?)```", INSTALL, re.DOTALL)
INVESTIGATION = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": "one"}, "spec": {}}


def helm(*arguments, values=None):
    command = [tool("helm"), *arguments, "--values=-"]
    done = subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def render(values=None):
    text = helm("template", "inquest", CHART, "--namespace=inquest", values=values)
    return [each for each in yaml.safe_load_all(text) if each]


def one(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def install(cluster, namespace, values=None, chart=CHART):
    where = [f"--namespace={namespace}", f"--kubeconfig={cluster.kubeconfig}"]
    return helm("upgrade", "--install", "inquest", chart, *where, values=values)


def may(cluster, user, verb, resource, namespace="", group=""):
    resource, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace}
    review = {"spec": {"user": user, "resourceAttributes": asked}}
    return cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@pytest.fixture(scope="module")
def installed(cluster):
    """The namespace and the notes of an install with no values, where the restricted level is enforced."""
    name = cluster.namespace()
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    return name, install(cluster, name)


def test_its_pod_is_admitted_at_the_restricted_level(cluster, installed):
    (pod,) = wait_for(lambda: cluster.get(f"/api/v1/namespaces/{installed[0]}/pods")["items"], "the pod")
    assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_it_can_neither_read_secrets_nor_change_workloads(cluster, installed):
    user = f"system:serviceaccount:{installed[0]}:inquest"
    wait_for(lambda: may(cluster, user, "list", "pods", "default"), "the right to list pods")
    for namespace in ("default", installed[0]):
        assert not any(may(cluster, user, verb, "secrets", namespace) for verb in ("get", "list", "watch"))
        assert not may(cluster, user, "create", "pods/exec", namespace)
        for group, resource in (("", "pods"), ("", "services"), ("", "configmaps"), ("apps", "deployments")):
            for verb in ("create", "update", "patch", "delete"):
                assert not may(cluster, user, verb, resource, namespace, group)


def test_the_security_page_lists_exactly_what_is_granted():
    rules = [r for each in render() if each["kind"].endswith("Role") for r in each["rules"]]
    table = (ROOT / "docs" / "security.md").read_text().split("## Permissions")[1].split("\n\n")[1]
    listed = {name for row in table.splitlines() for name in re.findall(r"`(.+?)`", row.split("|")[3])}
    assert listed == {resource for rule in rules for resource in rule["resources"]}


def test_a_scoped_install_works_in_its_namespaces_and_nowhere_else(cluster, namespace, monkeypatch):
    served, linked, other = (cluster.namespace() for _ in range(3))
    install(cluster, namespace, {"namespaces": [served], "settings": {"links": {served: [linked]}}})
    user = f"system:serviceaccount:{namespace}:inquest"
    for each in (served, linked):  # The authorizer learns of a binding a moment after it is stored.
        wait_for(lambda each=each: may(cluster, user, "get", "pods/log", each), "the right to read logs")
    assert not may(cluster, user, "create", "events", linked)
    assert not may(cluster, user, "list", "pods", other)

    kubeconfig = cluster.kubeconfig_for("inquest", namespace)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    backends = Backends(Settings())
    assert not backends.source(served).state().gaps
    assert backends.source(other).state().gaps
    backends.close()

    settings = cluster.get(f"/api/v1/namespaces/{namespace}/configmaps/inquest")["data"]["settings.yaml"]
    scope = {"INQUEST_OPERATOR__NAMESPACES": json.dumps(yaml.safe_load(settings)["operator"]["namespaces"])}
    with Operator(cluster, kubeconfig=kubeconfig, env=scope):
        cluster.apply(INVESTIGATION, namespace=served)
        cluster.kubectl("wait", "inv/one", "--for=condition=Ready", "--timeout=120s", "-n", served)
    assert cluster.get(cluster.path(INVESTIGATION, served))["status"]["phase"] == "Inconclusive"


def test_without_cluster_reads_it_makes_nothing_outside_its_namespaces():
    objects = render({"namespaces": ["shop"], "rbac": {"clusterReads": False}})
    assert {each["metadata"].get("namespace") for each in objects} == {"shop", "inquest"}


def test_editors_can_ask_but_cannot_forge_a_verdict(cluster, installed, namespace):
    cluster.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor", "-n", namespace)
    wait_for(lambda: may(cluster, "editor", "create", "investigations", namespace, "inquest.dev"), "aggregation")
    assert not may(cluster, "editor", "update", "investigations/status", namespace, "inquest.dev")


def test_the_token_survives_an_upgrade_and_new_settings_restart_the_pod(cluster, namespace):
    def state():
        token = cluster.get(f"/api/v1/namespaces/{namespace}/secrets/inquest-webhook")["data"]["token"]
        return token, cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/inquest")["spec"]["template"]

    install(cluster, namespace)
    token, template = state()
    notes = install(cluster, namespace, {"settings": {"prometheus": {"url": "http://prometheus:9090"}}})
    assert state()[0] == token
    assert state()[1] != template
    assert "settings.jaeger.url" in notes
    assert "settings.prometheus.url" not in notes


def test_with_an_existing_secret_two_renderings_are_identical():
    values = {"webhook": {"existingSecret": "mine"}}
    assert render(values) == render(values)
    assert render() != render()


def test_the_documented_command_upgrades_the_crd_that_helm_leaves(tmp_path):
    older = shutil.copytree(CHART, tmp_path / "inquest")
    (file,) = (older / "crds").iterdir()
    crd = yaml.safe_load(file.read_text())
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["summary"]
    file.write_text(yaml.safe_dump(crd))
    command = re.search(r"^kubectl (apply .*) crds/$", INSTALL, re.MULTILINE)[1].split()

    with Kubernetes(controllers=False) as cluster:

        def keeps_a_summary():
            stored = cluster.request("PATCH", f"{cluster.path(INVESTIGATION)}/status", {"status": {"summary": "x"}})
            return "summary" in stored.get("status", {})

        install(cluster, "default", chart=older)
        (before,) = cluster.apply(INVESTIGATION)
        install(cluster, "default")
        assert not keeps_a_summary()
        cluster.kubectl(*command, ROOT / "crds")
        wait_for(keeps_a_summary, "the new schema")
        assert cluster.apply(INVESTIGATION)[0]["metadata"]["uid"] == before["metadata"]["uid"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda text: text.partition(":")[0])
def test_each_example_gives_valid_objects_and_settings(cluster, example, tmp_path):
    objects = render(yaml.safe_load(example))
    for each in objects:
        if not each["apiVersion"].startswith("monitoring.coreos.com"):
            each["metadata"]["namespace"] = "default"
            collection = cluster.path(each).rpartition("/")[0]
            cluster.request("POST", collection, each, dryRun="All", fieldValidation="Strict")
    file = tmp_path / "settings.yaml"
    file.write_text(one("ConfigMap", objects)["data"]["settings.yaml"])
    mounts = one("Deployment", objects)["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    for path in re.findall(r"/etc/inquest/\S+", file.read_text()):
        assert any(path.startswith(mount["mountPath"]) for mount in mounts)
    assert load(file).webhook.token_file


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"namespaces": ["Shop!"]}, "namespaces"),
        ({"settings": {"promethus": {"url": "http://p"}}}, "promethus"),
        ({"settings": {"operator": {"namespaces": ["shop"]}}}, "Set `namespaces`"),
        ({"settings": {"webhook": {"token": "x"}}}, "webhook.existingSecret"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    with pytest.raises(RuntimeError, match=named):
        render(values)


def test_the_schema_knows_every_section_of_the_settings():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert {*schema["properties"]["settings"]["propertyNames"]["enum"], "runbooks"} == set(Settings.model_fields)


def test_prometheus_takes_the_rules_and_inquest_has_their_metrics():
    groups = one("PrometheusRule", render({"prometheusRule": {"enabled": True}}))["spec"]["groups"]
    with Prometheus(rules=groups):
        pass
    defined = (ROOT / "operator/inquest/controller/metrics.py").read_text()
    used = set(re.findall(r"inquest_(\w+?)(?:_total)?\{", json.dumps(groups)))
    assert len(used) == 5
    assert not [name for name in used if not re.search(rf'"(inquest_)?{name}(_total)?"', defined)]


@pytest.mark.skipif(not shutil.which("amtool"), reason="amtool is not on PATH")
def test_the_route_in_the_notes_adds_inquest_and_keeps_the_default_receiver(installed, tmp_path):
    namespace, notes = installed
    pasted = notes[notes.index("route:") : notes.index("TOKEN") + len("TOKEN")]
    assert pasted.replace(namespace, "inquest") in INSTALL
    config = yaml.safe_load(pasted)
    config["route"]["receiver"] = "pager"
    config["receivers"].append({"name": "pager"})
    (file := tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config))
    command = ["amtool", "config", "routes", "test", f"--config.file={file}", "namespace=any"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "inquest,pager"
