"""The shop's program, with every service in one event loop and real HTTP between them."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from dataclasses import asdict

from inquest.faults import Fault
from lab.servers import free_port
from lab.shop import web
from lab.shop.collector import Collector
from lab.shop.scenarios import FAULTS, HARMLESS
from lab.shop.service import Replica
from lab.shop.switches import SWITCHES
from lab.shop.topology import ENTRY, LOAD_GENERATOR, OUTSIDE, SHOP, TRAFFIC


async def listening(port):
    async with asyncio.timeout(60):
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            await asyncio.sleep(0.02)


@asynccontextmanager
async def shop(lines):
    topology = {name: service for name, service in {**SHOP, **OUTSIDE}.items() if name != LOAD_GENERATOR}
    ports = {name: free_port() for name in topology}

    async def resolve(host, _):
        return "127.0.0.1", ports[host]

    replicas = {name: Replica(name, topology, env={}, resolve=resolve, write=lines.append) for name in topology}
    tasks = [asyncio.create_task(each.run("127.0.0.1", ports[name], 0)) for name, each in replicas.items()]
    await asyncio.gather(*map(listening, ports.values()))
    yield replicas, lambda route: web.request("127.0.0.1", ports[ENTRY], route, {})
    for task in tasks:
        task.cancel()


def failed(replicas, kind):
    spans = [span for replica in replicas.values() for span in replica.telemetry.batch]
    return {s["localEndpoint"]["serviceName"] for s in spans if s["kind"] == kind and "error" in s["tags"]}


def test_a_healthy_shop_serves_every_route():
    async def run():
        async with shop([]) as (_, visit):
            return {await visit(route) for route in TRAFFIC}

    assert asyncio.run(run()) == {200}


def test_a_switch_fails_the_chain_above_it_and_is_never_named(monkeypatch):
    monkeypatch.setattr("lab.shop.telemetry.EXPORT_EVERY", 600)
    lines = []

    async def run():
        async with shop(lines) as (replicas, visit):
            replicas["payment"].control({"switch": asdict(SWITCHES["paymentFailure"])})
            assert await visit("POST /api/checkout") == 500
            assert failed(replicas, "SERVER") == {"payment", "checkout", "frontend", ENTRY}
            assert failed(replicas, "CLIENT") == {"checkout", "frontend", ENTRY}
            replicas["payment"].control({"switch": None})
            assert await visit("POST /api/checkout") == 200

    asyncio.run(run())
    assert any("Invalid token" in line for line in lines)
    assert not any("paymentFailure" in line for line in lines)


def test_the_collector_counts_spans_into_buckets():
    collector = Collector("127.0.0.1", 0)
    tags = {"k8s.namespace.name": "shop", "k8s.pod.name": "cart-1"}
    span = {"name": "GET /cart", "kind": "SERVER", "localEndpoint": {"serviceName": "cart"}, "tags": tags}
    batch = json.dumps([span | {"duration": 10_000}, span | {"duration": 10_001}]).encode()
    asyncio.run(collector._handle("POST /api/v2/spans", {}, batch))
    metrics = asyncio.run(collector._handle("GET /metrics", {}, b""))[1].decode()
    assert 'le="10"} 1\n' in metrics
    assert 'le="50"} 2\n' in metrics


def test_an_answer_is_right_only_when_complete_and_exact():
    both = [("payment", Fault.ERRORS), ("image-provider", Fault.LATENCY)]
    two = FAULTS["twoFaults"]
    assert two.right(both)
    assert not two.right(both[:1])
    assert not two.wrong(both[:1])
    assert two.wrong([*both, ("checkout", Fault.ERRORS)])
    assert two.wrong([("payment", Fault.LATENCY)])
    assert HARMLESS["trafficFalls"].right([])
    assert HARMLESS["trafficFalls"].wrong(both)
