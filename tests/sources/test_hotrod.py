"""Jaeger's HotROD example, diagnosed from its own traces, with no metrics, logs or cluster."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx

from inquest.agent.inquiry import Inquiry
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from inquest.settings import Settings
from lab.servers.process import UNLIMITED, Process, free_port, wait_for
from lab.servers.tools import tool

SERVICES = ("customer", "driver", "route", "frontend")
HEALTHY, FAULTY = 30, 16  # Seconds before the fault, and of it before it is investigated.
RATE = 2  # Requests a second.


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

    @contextmanager
    def load(self, seconds):
        """Requests at a steady rate, however long each takes. The block begins once `seconds` worth are answered."""
        url, done, sent = f"http://127.0.0.1:{self.ports['frontend']}/dispatch?customer=123", threading.Event(), []
        with httpx.Client(trust_env=False, timeout=60, limits=UNLIMITED) as client, ThreadPoolExecutor(32) as users:

            def arrive():
                while not done.wait(1 / RATE):
                    sent.append(users.submit(client.get, url))

            arrivals = users.submit(arrive)
            try:
                wait_for(lambda: sum(each.done() for each in sent) >= seconds * RATE, "HotROD to serve")
                yield
            finally:
                done.set()
                arrivals.result()

    @staticmethod
    def _listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0


def slow_database(hotrod):
    hotrod.running["customer"].stop()
    hotrod.start("customer", query="2s")  # Far more than a busy machine adds to a request.


def dead_route(hotrod):
    hotrod.running["route"].stop()


def test_a_slow_database_and_a_dead_service_are_named(connect, jaeger, tmp_path):
    """Each fault is in a HotROD of its own, and both send to one Jaeger."""
    backends = connect(jaeger={"url": jaeger.url, "delay": 2})

    def investigate(fault):
        namespace = fault.__name__.replace("_", "-")
        (tmp_path / namespace).mkdir()
        with HotRod(jaeger, namespace, tmp_path / namespace) as hotrod:
            for name in SERVICES:
                hotrod.start(name)
            with hotrod.load(HEALTHY):
                pass
            time.sleep(1.2)  # For the last spans to be sent.
            spec = Spec(service="frontend", started_at=moment(time.time() + FAULTY))
            fault(hotrod)
            with hotrod.load(FAULTY):
                settings = Settings(proof={"poll": 2})
                return Inquiry(spec, backends.source(namespace), settings).finish()

    with ThreadPoolExecutor() as pool:
        diagnoses = list(pool.map(investigate, [slow_database, dead_route]))
    found = [[(cause.name, cause.fault) for cause in diagnosis.causes] for diagnosis in diagnoses]
    assert found == [[("mysql", "Latency")], [("route", "Unreachable")]], [each.wire() for each in diagnoses]
