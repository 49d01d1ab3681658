"""A new user's first commands."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from inquest.cli.terminal import Exit
from lab.servers import ROOT
from lab.servers.tools import output
from lab.stack import scenario
from lab.stack.oncall.site import Site, expect
from lab.stack.shop import PARTS, PAYMENTS

_SERVES = [r"\(requests, error_ratio", "routes: ", "spans: "]
_DATABASE = [r"PostgreSQL \(server_up"]
READ = {
    "nginx": [r"nginx \(server_up", "log records: "],
    "web": [*_SERVES, "log records: "],
    "orders": [*_SERVES, "log records: "],
    "catalog": [*_SERVES, "log records: "],
    "inventory": [*_SERVES, r"HikariCP \(", r"JVM \("],
    "shipping": _SERVES,
    "worker": ["spans: ", "log records: "],
    "fulfilment": ["spans: "],
    "feeds": ["spans: ", "log records: "],
    "reporting": ["log records: "],
    "postgres": [*_DATABASE, "client spans of .*orders"],
    "postgres-replica": [*_DATABASE, "replica_lag"],
    "redis": [r"Redis \(server_up", "queues: celery", "client spans of .*catalog"],
    "kafka": [r"Kafka \(server_up", "queues: orders"],
    PAYMENTS: ["client spans of orders"],
}
"""For each workload of the stack, and the outside API, what `doctor` must say that it reads."""


def install(out: Path) -> None:
    """The first of the two commands. It is run before the node starts, since the node has no network."""
    output(sys.executable, "-m", "venv", out / "venv")
    output(out / "venv" / "bin" / "pip", "install", ROOT)


def first_minute(site: Site) -> list[str]:
    """After `pip install`, one command with only a KUBECONFIG clears a healthy shop, and diagnoses a broken one."""
    fault = scenario.load()["rollout-exception"]
    environment = {"KUBECONFIG": str(site.api.kubeconfig), "PATH": os.defpath, "HOME": str(site.out)}

    def investigate(namespace: str, state: str) -> tuple[subprocess.CompletedProcess[str], str]:
        command, began = [site.out / "venv" / "bin" / "inquest", "investigate", "-n", namespace], time.monotonic()
        done = subprocess.run(command, env=environment, cwd=site.out, capture_output=True, text=True)
        (site.out / f"first-minute-{state}.txt").write_text(done.stderr + done.stdout)
        answer = " ".join(done.stdout.splitlines()[:2]) or done.stderr[-500:]
        return done, f"When {state}, in {time.monotonic() - began:.0f} s: {answer}"

    with site.shop() as (shop, _):
        healthy, before = investigate(shop.namespace, "healthy")
        site.break_shop(shop, fault)
        broken, after = investigate(shop.namespace, "broken")
    expect(healthy.returncode == Exit.INCONCLUSIVE, before)
    expect(broken.returncode == Exit.OK and f"{fault.answer.culprit} ({fault.answer.fault})" in after, after)
    expect(re.search(fault.answer.why, broken.stdout), "The answer does not name the release.")
    for server in ("prometheus", "jaeger"):
        expect(f"Using http://{server}.monitoring.svc" in broken.stderr, f"It did not find {server}.")
    return [before, after]


def doctor(site: Site) -> list[str]:
    """With only the URLs set, `inquest doctor` says what it reads of every service, data store and queue."""
    with site.shop(PARTS) as (shop, _):
        command = [sys.executable, "-m", "inquest", "doctor", "-n", shop.namespace, "-o", "json"]
        done = subprocess.run(command, env=site.environment, capture_output=True, text=True)
        listed = [
            each for kind in ("Deployment", "StatefulSet") for each in site.api.items("apps/v1", kind, shop.namespace)
        ]
    (site.out / "doctor.txt").write_text(done.stderr + done.stdout)
    checks = [json.loads(line) for line in done.stdout.splitlines()]
    said = {check["subject"]: check["message"] for check in checks}
    names = [each["metadata"]["name"] for each in listed] + [PAYMENTS]
    unsaid = [f"{name} ({text})" for name in names for text in READ[name] if not re.search(text, said.get(name, ""))]
    failed = [check["message"] for check in checks if not check["ok"]]
    expect(done.returncode == Exit.OK, f"It failed: {' '.join(failed) or done.stderr[-500:]}")
    expect(not unsaid, f"It does not say that it reads {', '.join(unsaid)}.")
    return [f"It says what it reads of {', '.join(names)}."]
