"""Jaeger's HotROD example, diagnosed from its own traces, with no metrics, logs or cluster."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import httpx
import pytest

from inquest.agent.inquiry import Inquiry
from inquest.resource.spec import Spec
from inquest.settings import Settings
from lab.servers.process import Process, free_port, wait_for
from lab.servers.tools import tool

SERVICES = ("customer", "driver", "route", "frontend")
HEALTHY, FAULTY = 20, 26  # Seconds.
REQUESTS = 24  # The fewest in each, which a busy machine takes longer to serve.


class HotRod(ExitStack):
    def __init__(self, jaeger, namespace, folder):
        super().__init__()
        self.folder, self.ports, self.running = folder, {name: free_port() for name in SERVICES}, {}
        self.env = {"JAEGER_ENDPOINT": jaeger.thrift_url, "JAEGER_TAGS": f"k8s.namespace.name={namespace}"}

    def start(self, name, query="30ms"):
        flags = [f"--{each}-service-port={port}" for each, port in self.ports.items()]
        command = [tool("example-hotrod"), name, *flags, "-M", "-W", "10", "-D", query]
        self.running[name] = self.enter_context(Process(command, self.folder / f"{name}.log", self.env))
        wait_for(lambda: self._listens(self.ports[name]), f"HotROD's {name}")

    def load(self, seconds):
        url, until, served = (
            f"http://127.0.0.1:{self.ports['frontend']}/dispatch?customer=123",
            time.time() + seconds,
            [],
        )

        def user(_):
            with httpx.Client(trust_env=False, timeout=60) as client:
                while time.time() < until or len(served) < REQUESTS:
                    served.append(client.get(url))
                    time.sleep(0.5)

        with ThreadPoolExecutor() as users:
            list(users.map(user, range(3)))

    @staticmethod
    def _listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0


def slow_database(hotrod):
    time.sleep(1.2)  # For the last spans to be sent.
    hotrod.running["customer"].stop()
    hotrod.start("customer", query="900ms")


def dead_route(hotrod):
    time.sleep(1.2)
    hotrod.running["route"].stop()


FAULTS = {"slow-database": (slow_database, "mysql"), "dead-route": (dead_route, "route")}


@pytest.fixture(scope="module")
def incidents(jaeger, tmp_path_factory):
    """Each fault in a HotROD of its own, side by side. Gives the time at which each was noticed."""

    def run(fault):
        with HotRod(jaeger, fault, folders[fault]) as hotrod:
            for name in SERVICES:
                hotrod.start(name)
            hotrod.load(HEALTHY)
            FAULTS[fault][0](hotrod)
            hotrod.load(FAULTY)
            time.sleep(2)
            return datetime.now(UTC)

    folders = {fault: tmp_path_factory.mktemp(fault) for fault in FAULTS}
    with ThreadPoolExecutor() as pool:
        return dict(zip(FAULTS, pool.map(run, FAULTS), strict=True))


@pytest.mark.parametrize("fault", FAULTS)
def test_hotrod(connect, jaeger, incidents, fault):
    source = connect(jaeger={"url": jaeger.url, "delay": 2}).source(fault)
    source.now = incidents[fault].timestamp  # The load has ended since, which is no part of the incident.
    spec = Spec(service="frontend", started_at=incidents[fault])
    diagnosis = Inquiry(spec, source, Settings(proof={"wait": 0})).finish()
    assert [cause.name for cause in diagnosis.causes] == [FAULTS[fault][1]], diagnosis.summary
