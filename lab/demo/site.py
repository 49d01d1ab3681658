"""Everything but the shop: the control plane, the played node, the stores of telemetry, and the operator."""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from lab.demo.node import NAME, Node
from lab.servers import ROOT, Jaeger, Kubernetes, Loki, Operator, Prometheus, Server, free_port
from lab.shop.collector import PORT as COLLECTOR_PORT
from lab.shop.topology import EXTERNAL, PORT

COLLECTOR = "collector.observability"
SCRAPE_INTERVAL = "2s"
"""Far shorter than in a real cluster, so that half a minute makes a baseline."""


class Collector(Server):
    """The shop's collector, which passes spans on to Jaeger and counts them for Prometheus."""

    ready_path = "/metrics"

    def __init__(self, jaeger: Jaeger) -> None:
        super().__init__()
        self._jaeger = jaeger

    def command(self) -> list[str | Path]:
        jaeger = urlsplit(self._jaeger.zipkin_url)
        run = f"Collector('127.0.0.1', {jaeger.port}).run('127.0.0.1', {self.port})"
        return [sys.executable, "-Sc", f"import asyncio; from lab.shop.collector import Collector; asyncio.run({run})"]

    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(ROOT)}


class Gateway(Server):
    """The card processor, which is outside the cluster and sends no telemetry."""

    ready_path = "/healthz"

    def __init__(self) -> None:
        super().__init__()
        self.service_port = free_port()

    def command(self) -> list[str | Path]:
        return [sys.executable, "-Sm", "lab.demo.pod", EXTERNAL]

    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(ROOT), "LISTEN_PORT": str(self.service_port), "ADMIN_PORT": str(self.port)}


class Site:
    """Logs go to Loki where it is on PATH. Elsewhere Inquest reads them through the API server."""

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self._settings = settings
        self._configuring = threading.Lock()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.cluster, self.prometheus, self.jaeger = Kubernetes(), Prometheus(), Jaeger()
            self.loki = Loki() if Loki.find() else None
            self.operator = Operator(
                self.cluster, prometheus=self.prometheus, jaeger=self.jaeger, loki=self.loki, env=self._settings
            )
            servers = [each for each in (self.cluster, self.prometheus, self.jaeger, self.loki) if each]
            for server in (*servers, self.operator):
                stack.callback(server.close)
            for server in servers:
                server.start(wait=False)
            for server in servers:
                server.start()
            self.operator.start(wait=False)
            self.node = stack.enter_context(Node(self.cluster, self.loki))
            self._collectors: list[Collector] = []
            self._alerting: tuple[Sequence[str], Sequence[Mapping[str, Any]]] = [], []
            self.stack = stack
            self.add_collector(COLLECTOR)
            self.add_gateway(EXTERNAL)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def add_collector(self, host: str) -> Collector:
        """Starts a collector that pods reach under this name."""
        collector = self.stack.enter_context(Collector(self.jaeger))
        self.node.network.publish(host, {COLLECTOR_PORT: [collector.port]})
        with self._configuring:
            self._collectors.append(collector)
            self._configure()
        return collector

    def add_gateway(self, host: str) -> Gateway:
        """Starts a card processor that pods reach under this name."""
        gateway = self.stack.enter_context(Gateway())
        self.node.network.publish(host, {PORT: [gateway.service_port]})
        return gateway

    def alert(self, alertmanager: Server, *rules: Mapping[str, Any]) -> None:
        """Has Prometheus evaluate these alerting rules."""
        with self._configuring:
            self._alerting = [alertmanager.address], rules
            self._configure()

    def _configure(self) -> None:
        alertmanagers, rules = self._alerting
        kubelet = {
            "job_name": "kubelet",
            "scheme": "https",
            "metrics_path": "/metrics/cadvisor",
            "tls_config": {"ca_file": str(self.cluster.certificate)},
            "static_configs": [{"targets": [f"127.0.0.1:{self.node.api.server_port}"], "labels": {"node": NAME}}],
        }
        collectors = {"job_name": "collector", "static_configs": [{"targets": [c.address for c in self._collectors]}]}
        config = {
            "global": {"scrape_interval": SCRAPE_INTERVAL, "evaluation_interval": SCRAPE_INTERVAL},
            "scrape_configs": [kubelet, collectors],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        }
        self.prometheus.configure(config, rules=[{"name": "shop", "rules": rules}])
