"""Inquest works when it is installed outside the checkout, from a wheel or from a git URL.

To stay quick, the new environment borrows its dependencies from the one that runs the tests.
"""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from lab.servers import ROOT, Operator


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built by way of the source archive, so that a file which either lacks is missed."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def home(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("installed")
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", request.param(home), cwd=home)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (packages / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    assert run(python, "-c", "import inquest; print(inquest.__file__)", cwd=home).startswith(str(home))
    return home


def test_the_bundled_demo_finds_its_cause_and_has_its_runbook(home):
    [cause] = json.loads(run(home / "bin" / "inquest", "demo", "-o", "json", cwd=home))["status"]["causes"]
    assert (cause["name"], cause["fault"]) == ("inventory", "SelectorMatchesNoPods")
    assert cause["runbook"] and cause["nextSteps"]


def test_the_operator_finishes_an_investigation(home, cluster, namespace):
    settings = {"INQUEST_OPERATOR__NAMESPACES": namespace, "INQUEST_PROOF__WAIT": "5s"}
    with Operator(cluster, env=settings, program=[home / "bin" / "inquest"]):
        body = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": "empty"}}
        cluster.apply(body | {"spec": {}}, namespace=namespace)
        cluster.kubectl("wait", "inv/empty", "-n", namespace, "--for=condition=Ready", "--timeout=180s")
        assert cluster.get(cluster.path(body, namespace))["status"]["phase"] == "Inconclusive"
