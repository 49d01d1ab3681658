"""Real servers for the demo, the tests and the benchmarks, with no root and no Docker.

Each is a context manager that listens on free loopback ports and keeps its files in a folder of its own. Between
entering and leaving, `stop()` and `start()` bring it back on the same ports with the same data.

    with Kubernetes() as cluster, Prometheus() as prometheus, Operator(cluster, prometheus=prometheus):
        cluster.kubectl("get", "investigations", "--all-namespaces")
"""

from lab.servers.alertmanager import Alertmanager
from lab.servers.inquest import Operator
from lab.servers.jaeger import Jaeger, Jaeger2
from lab.servers.kubernetes import Kubernetes
from lab.servers.loki import Loki
from lab.servers.process import Process, Server, free_port, wait_for
from lab.servers.prometheus import Prometheus, VictoriaMetrics
from lab.servers.tools import ROOT, tool

__all__ = [
    "ROOT",
    "Alertmanager",
    "Jaeger",
    "Jaeger2",
    "Kubernetes",
    "Loki",
    "Operator",
    "Process",
    "Prometheus",
    "Server",
    "VictoriaMetrics",
    "free_port",
    "tool",
    "wait_for",
]
