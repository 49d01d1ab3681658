"""`query` and `verify` on a real API server and a real Prometheus."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
from mcp import Client

from inquest.evidence.tables import iso
from inquest.mcp.cluster import StatusAccount
from inquest.mcp.investigations import ClusterTools
from inquest.mcp.server import create_server
from inquest.settings import Settings, load
from inquest.sources.live import Backends

CLAIM = ("cart", "CpuSaturation", "--rises", "metric=cpu")


@pytest.fixture
def cut(cluster, prometheus, namespace, monkeypatch):
    """Cart's CPU jumps two minutes before the cut. `clock` shows each sample's time, here and next door."""
    cluster.install_crds()
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("INQUEST_PROMETHEUS__URL", prometheus.url)
    cut = int(time.time()) - 300
    times = range(cut - 1200, cut + 300, 15)
    pod = {"namespace": namespace, "pod": "cart-0", "container": "cart"}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "cart"}, "spec": {"ports": [{"port": 80}]}}
    cluster.apply(service, namespace=namespace)
    cpu = [(at, 0.02 * (at - times[0]) + 0.9 * max(at - cut + 120, 0)) for at in times]
    prometheus.write(
        [
            ({"__name__": "container_cpu_usage_seconds_total", **pod}, cpu),
            ({"__name__": "clock", **pod}, [(at, at) for at in times]),
            ({"__name__": "clock", **pod, "namespace": f"{namespace}-next"}, [(at, -1) for at in times]),
        ]
    )
    return cut


@pytest.fixture
def investigation(cluster, namespace, cut):
    body = {
        "apiVersion": "inquest.dev/v1alpha1",
        "kind": "Investigation",
        "metadata": {"name": "slow"},
        "spec": {"service": "cart", "startedAt": iso(cut - 30)},
        "status": {"phase": "Inconclusive", "summary": "kept", "work": {"cut": iso(cut), "tests": 2}},
    }
    cluster.apply(body, namespace=namespace)
    return lambda: cluster.get(cluster.path(body, namespace))["status"]


@pytest.mark.parametrize("promql", ["clock", "clock offset -4m", "clock @ {later}", 'clock{{namespace=~".+-next"}}'])
def test_promql_reaches_neither_past_the_cut_nor_another_namespace(shell, namespace, cut, investigation, promql):
    load = f"seen={promql.format(later=cut + 240)}"
    query = "select value from metrics where metric = 'seen'"
    result = shell("query", "inv/slow", "-n", namespace, "--promql", load, query, "-o", "json")
    values = [json.loads(line)["value"] for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert bool(values) == (promql == "clock")
    assert all(0 < value <= cut for value in values)


def test_verify_spends_from_the_investigations_status(shell, namespace, cut, investigation):
    for _ in range(2):  # No request suffers. The same claim keeps its number.
        assert shell("verify", "investigation/slow", "-n", namespace, *CLAIM).stdout == "fail\n"
    status = investigation()
    assert (status["phase"], status["summary"]) == ("Inconclusive", "kept")
    assert (status["work"]["cut"], status["work"]["tests"]) == (iso(cut), 3)
    assert [test["number"] for test in status["work"]["tested"]] == [3]


def test_without_a_target_the_server_lists_starts_reads_and_explores(namespace, investigation):
    async def session(tools):
        async with Client(create_server(tools)) as client:

            async def call(name, **arguments):
                return (await client.call_tool(name, {"namespace": namespace, **arguments})).content[0].text

            started = (await call("start", service="pay")).split("\t")[1]
            assert {line.split("\t")[1] for line in (await call("list")).splitlines()} == {"slow", started}
            assert json.loads(await call("read", investigation=started))["spec"] == {"service": "pay"}
            assert json.loads(await call("read", investigation="slow"))["status"]["summary"] == "kept"
            assert "no cut yet" in await call("brief", investigation=started)
            assert 'metric detail="cpu"' in await call("signals", investigation="slow", subject="cart")
            assert "not found" in await call("read", investigation="gone")

    with closing(ClusterTools(load(None), None, None)) as tools:
        anyio.run(session, tools)


def test_concurrent_tests_are_each_counted(namespace, investigation):
    account = StatusAccount(Backends(Settings()).kubernetes.api, namespace, "slow")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: account.update(lambda work: setattr(work, "tests", work.tests + 1)), range(4)))
    assert investigation()["work"]["tests"] == 6


def test_without_an_investigation_a_later_time_does_not_move_the_cut(shell, namespace, cut):
    def latest(started_at):
        query = "select max(time) from metrics"
        return shell("query", f"namespace/{namespace}", "--service", "cart", "--started-at", iso(started_at), query)

    first = latest(cut - 30).stdout
    assert iso(cut - 200) < first.split()[-1] < iso(cut + 200)
    assert latest(cut + 280).stdout == first


def test_a_missing_investigation_is_named(shell, namespace, cut):
    assert '"gone" not found' in shell("query", "inv/gone", "-n", namespace, "select 1").stderr
