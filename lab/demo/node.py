"""Plays the parts of a cluster that need root: scheduler, kubelet, kube-proxy and log agent, for one node.

It acts on what the real controllers write. Each Pod gets a process for each container, and its status follows those
processes. Each EndpointSlice becomes a route. Pods' addresses exist only in the API: all traffic stays on loopback.
"""

import contextlib
import ipaddress
import json
import shutil
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import httpx

from lab.demo.container import Container, Line, stamp
from lab.demo.kubelet import KubeletApi
from lab.demo.network import Network
from lab.demo.running import Pod
from lab.servers import Kubernetes, Loki
from lab.servers.kubernetes import Object
from lab.shop.service import DRAIN

NAME = "node-1"
POD_ADDRESSES = ipaddress.ip_network("10.244.0.0/16")
HEARTBEAT = 10
"""Seconds between renewals of the node's Lease, as the kubelet has it."""
SHIP_EVERY = 1
"""Seconds between batches of log lines, as Promtail and Alloy have it."""


class Node:
    def __init__(self, cluster: Kubernetes, loki: Loki | None = None) -> None:
        self.cluster, self.loki = cluster, loki
        self.folder = Path(tempfile.mkdtemp(prefix="inquest-node-"))
        self.network = Network(self.folder)
        self.pods: dict[tuple[str, str], Pod] = {}
        self._unshipped: deque[tuple[tuple[str, ...], Line]] = deque()
        self.api = KubeletApi(self.pods, cluster.certificate, cluster.key)
        self._addresses = POD_ADDRESSES.hosts()
        self._slices: dict[str, dict[str, Object]] = defaultdict(dict)
        self._stopped, self._lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        self._register()
        jobs: list[Callable[[], object]] = [
            self.api.serve_forever,
            lambda: self._watch("/api/v1/pods", self._on_pod),
            lambda: self._watch("/apis/discovery.k8s.io/v1/endpointslices", self._on_slice),
            lambda: self._repeat(self._renew, HEARTBEAT),
            lambda: self._repeat(self._ship, SHIP_EVERY),
        ]
        for job in jobs:
            threading.Thread(target=job, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped.set()
        for pod in self.pods.values():
            pod.stop()
        self.api.shutdown()
        self.api.server_close()
        shutil.rmtree(self.folder)

    def _register(self) -> None:
        now, room = stamp(), {"cpu": "64", "memory": "64Gi", "pods": "500"}
        health = {"Ready": True, "MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.api.server_port}},
            "capacity": room,
            "allocatable": room,
            "conditions": [
                {"type": kind, "status": str(holds), "lastHeartbeatTime": now, "lastTransitionTime": now}
                for kind, holds in health.items()
            ],
        }
        self.cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME}, "status": status})
        # Every new Node is tainted as not ready, and the controller that would lift the taint is not running.
        self.cluster.request("PATCH", f"/api/v1/nodes/{NAME}", {"spec": {"taints": None}})

    def _renew(self) -> None:
        spec = {"holderIdentity": NAME, "leaseDurationSeconds": 40, "renewTime": stamp(timespec="microseconds")}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}, "spec": spec}
        self.cluster.apply(lease, namespace=self.cluster.namespace("kube-node-lease"))

    def _collect(self, pod: Pod, container: Container, line: Line) -> None:
        if self.loki:
            self._unshipped.append(((pod.namespace, pod.name, container.name, pod.app), line))

    def _ship(self) -> None:
        streams = defaultdict(list)
        while self._unshipped:
            labels, line = self._unshipped.popleft()
            streams[labels].append(line)
        if self.loki and streams:
            names = "namespace", "pod", "container", "app"
            self.loki.write((dict(zip(names, labels, strict=True)), lines) for labels, lines in streams.items())

    def _repeat(self, job: Callable[[], None], every: float) -> None:
        while not self._stopped.is_set():
            with self._until_stopped():
                job()
            self._stopped.wait(every)

    def _watch(self, path: str, handle: Callable[[Object, bool], None]) -> None:
        """A watch opens with every current object, so one that the API server ends is simply begun again."""
        while not self._stopped.is_set():
            with self._until_stopped(), self.cluster.api.stream("GET", f"{path}?watch=true", timeout=None) as stream:
                for event in map(json.loads, stream.iter_lines()):
                    with self._lock:
                        if self._stopped.is_set():
                            return
                        if event["type"] != "ERROR":
                            handle(event["object"], event["type"] == "DELETED")

    @contextlib.contextmanager
    def _until_stopped(self) -> Iterator[None]:
        """Once the node has stopped, the servers go too, and a call that is under way may fail."""
        try:
            yield
        except httpx.TransportError:
            if not self._stopped.is_set():
                raise

    def _on_pod(self, body: Object, deleted: bool) -> None:
        metadata = body["metadata"]
        key = metadata["namespace"], metadata["name"]
        path = "/api/v1/namespaces/{}/pods/{}".format(*key)
        if deleted:
            if pod := self.pods.pop(key, None):
                pod.stop()
        elif "deletionTimestamp" in metadata:
            threading.Timer(DRAIN, self._remove, [path]).start()
        elif "nodeName" not in body["spec"]:
            self.cluster.api.post(f"{path}/binding", json={"metadata": {"name": key[1]}, "target": {"name": NAME}})
        elif body["spec"]["nodeName"] == NAME and key not in self.pods:
            self.pods[key] = pod = Pod(self.cluster, self.network, body, str(next(self._addresses)), self._collect)
            for container in pod.containers.values():
                container.start()

    def _remove(self, path: str) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self.cluster.api.delete(path, params={"gracePeriodSeconds": 0})

    def _on_slice(self, body: Object, deleted: bool) -> None:
        metadata = body["metadata"]
        host = f"{metadata['labels']['kubernetes.io/service-name']}.{metadata['namespace']}"
        self._slices[host][metadata["name"]] = {} if deleted else body
        containers = {pod.address: next(iter(pod.containers.values())) for pod in self.pods.values()}
        routes = defaultdict(list)
        for each in self._slices[host].values():
            for endpoint in each.get("endpoints") or []:
                if endpoint["conditions"].get("ready") and (container := containers.get(endpoint["addresses"][0])):
                    for port in each["ports"]:
                        routes[port["port"]].append(container.port)
        self.network.publish(host, routes)
