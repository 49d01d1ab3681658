"""Sets cases up on a running node, and asks the real operator about them."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from lab.cases.case import Case, Object
from lab.servers import Process, free_port, tool, wait_for
from lab.servers.tools import ROOT

HOME = "default"
"""Where alerts about nodes are investigated."""


def kubectl(*words: str, text: str | None = None) -> str:
    return subprocess.run([tool("kubectl"), *words], input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def set_up(case: Case) -> None:
    kubectl("create", "namespace", case.name)
    kubectl("-n", case.name, "wait", "--for=create", "serviceaccount/default")
    run(case, case.first)
    kubectl("apply", "-f", "-", text=case.manifest())


def run(case: Case, script: str) -> None:
    if script:
        start = f'k() {{ "{tool("kubectl")}" -n {case.name} "$@"; }}\n'
        subprocess.run(["sh", "-ec", start + script], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def operator(log: Path) -> Iterator[httpx.Client]:
    """Runs the operator, and gives a client of its webhook."""
    kubectl("apply", "-f", str(ROOT / "crds"))
    kubectl("wait", "--for=condition=Established", "crd/investigations.inquest.dev")
    port, token = free_port(), secrets.token_hex(16)
    os.environ.update(INQUEST_WEBHOOK__PORT=str(port), INQUEST_WEBHOOK__TOKEN=token, INQUEST_WEBHOOK__HOME=HOME)
    headers = {"Authorization": f"Bearer {token}"}
    with (
        Process([sys.executable, "-m", "inquest", "operator"], log),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60) as webhook,
    ):
        wait_for(lambda: _ready(webhook), "the operator", every=1)
        yield webhook


def ask(case: Case, webhook: httpx.Client) -> Object:
    """The finished Investigation."""
    home = HOME if case.alert and case.alert["alertname"].startswith(("KubeNode", "Node")) else case.name
    kubectl("-n", home, "delete", "inv", "--all")
    if case.alert:
        pods, jobs = (
            kubectl("-n", case.name, "get", kind, "-o", "jsonpath={.items[*].metadata.name}").split()
            for kind in ("pods", "jobs")
        )
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        alert = {"labels": case.labels(pods, jobs), "annotations": {"summary": case.symptom}, "startsAt": now}
        webhook.post("/alerts", json={"alerts": [alert]}).raise_for_status()
    else:
        spec = {"service": case.service, "symptom": case.symptom}
        question = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": "asked"}}
        kubectl("-n", home, "create", "-f", "-", text=json.dumps(question | {"spec": spec}))
    kubectl("-n", home, "wait", "inv", "--all", "--for=condition=Ready", "--timeout=6m")
    return dict(json.loads(kubectl("-n", home, "get", "inv", "-o", "json"))["items"][0])


def _ready(webhook: httpx.Client) -> bool:
    try:
        return webhook.get("/readyz").is_success
    except httpx.TransportError:
        return False
