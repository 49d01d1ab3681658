"""A pod that runs on the played node: its containers, and the status and Events that a kubelet writes for it."""

import secrets
import threading
from collections.abc import Callable
from functools import partial

from lab.demo.container import Container, Line, stamp
from lab.demo.network import Network
from lab.servers import Kubernetes
from lab.servers.kubernetes import Object


class Pod:
    def __init__(
        self,
        cluster: Kubernetes,
        network: Network,
        body: Object,
        address: str,
        on_line: Callable[["Pod", Container, Line], None],
    ) -> None:
        self._cluster, self.body, self.address = cluster, body, address
        self.namespace, self.name = body["metadata"]["namespace"], body["metadata"]["name"]
        self.app = body["metadata"].get("labels", {}).get("app", self.name)
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.state_file = network.folder / f"{self.namespace}.{self.name}.state"
        env = {"POD_NAME": self.name, "POD_NAMESPACE": self.namespace}
        env |= {"NETWORK": str(network.folder), "STATE_FILE": str(self.state_file)}
        self.containers = {
            spec["name"]: Container(spec, env, self._report, partial(on_line, self))
            for spec in body["spec"]["containers"]
        }
        self._started = self._ready_since = stamp()
        self._ready = False
        self._lock = threading.Lock()

    def stop(self) -> None:
        for container in self.containers.values():
            container.stop()

    def _report(self, changed: Container) -> None:
        with self._lock:
            statuses = [container.status for container in self.containers.values()]
            if (ready := all(status["ready"] for status in statuses)) != self._ready:
                self._ready, self._ready_since = ready, stamp()
            conditions = dict.fromkeys(("PodScheduled", "Initialized"), (True, self._started))
            conditions |= dict.fromkeys(("ContainersReady", "Ready"), (ready, self._ready_since))
            status = {
                "phase": "Running",
                "podIP": self.address,
                "podIPs": [{"ip": self.address}],
                "startTime": self._started,
                "containerStatuses": statuses,
                "conditions": [
                    {"type": kind, "status": str(holds), "lastTransitionTime": since}
                    for kind, (holds, since) in conditions.items()
                ],
            }
            self._cluster.request("PATCH", f"{self.path}/status", {"status": status}, fieldManager="kubelet")
        if "waiting" in changed.status["state"]:
            self.warn("BackOff", f"Back-off restarting failed container {changed.name} in pod {self.name}")

    def warn(self, reason: str, message: str) -> None:
        """Records a Warning Event about the pod."""
        metadata, now = self.body["metadata"], stamp()
        event = {
            "metadata": {"name": f"{self.name}.{secrets.token_hex(8)}"},
            "involvedObject": {"kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": metadata["uid"]},
            "source": {"component": "kubelet", "host": self.body["spec"]["nodeName"]},
            **{"type": "Warning", "reason": reason, "message": message},
            **{"count": 1, "firstTimestamp": now, "lastTimestamp": now},
        }
        self._cluster.request("POST", f"/api/v1/namespaces/{self.namespace}/events", event)
