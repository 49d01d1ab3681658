"""What other tests take for granted about the lab's servers."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from lab.servers import ROOT, Prometheus, wait_for
from lab.servers.process import free_port, http

PARENT = """
import signal
from lab.servers import Process
print(Process(["sleep", "600"], None).popen.pid, flush=True)
signal.pause()
"""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_process_ends_even_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        was_alive = alive(child)
        parent.kill()
    assert was_alive
    wait_for(lambda: not alive(child), "the orphan to end", timeout=30)


def test_a_port_is_given_to_one_process_only():
    taken = free_port()
    program = f"""
from lab.servers import process
process.PORTS = [{taken}] * 99 + list(process.PORTS)[::1000]
print(*(process.free_port() for _ in range(5)))
"""
    given = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, check=True).stdout.split()
    assert len({taken, *map(int, given)}) == 6


def test_past_samples_are_taken_after_newer_ones_and_survive_a_restart():
    now = time.time()
    with Prometheus() as prometheus:
        prometheus.write([({"__name__": "today"}, [(now, 1)])])
        prometheus.write([({"__name__": "yesterday"}, [(now - 86_400, 2.5)])])
        prometheus.restart()
        [series] = prometheus.query("yesterday[2d]")
    assert series["values"] == [[pytest.approx(now - 86_400, abs=0.001), "2.5"]]
    assert not prometheus.folder.exists()


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(RuntimeError, match="no-such-flag"), Prometheus(flags=["--no-such-flag"]):
        pass


def test_a_limited_account_can_do_only_what_it_was_granted(cluster, namespace):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    kubeconfig = cluster.kubeconfig_for("reader", namespace, rules=rules)
    cluster.kubectl("--kubeconfig", kubeconfig, "get", "pods")
    with pytest.raises(RuntimeError, match="forbidden"):
        cluster.kubectl("--kubeconfig", kubeconfig, "get", "services")


def test_jaeger_2_stores_an_otlp_span_and_counts_it(jaeger2):
    now, trace = time.time_ns(), "5b" * 16
    span = {"traceId": trace, "spanId": "7c" * 8, "name": "GET /", "kind": 2}
    span |= {"startTimeUnixNano": str(now - 10**6), "endTimeUnixNano": str(now)}
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "counted"}}]}
    jaeger2.write([{"resource": resource, "scopeSpans": [{"spans": [span]}]}])
    wait_for(lambda: "GET /" in http.get(f"{jaeger2.url}/api/v3/traces/{trace}").text, "the span")
    wait_for(
        lambda: 'service_name="counted"' in http.get(f"http://{jaeger2.metrics_address}/metrics").text, "its count"
    )
