"""One copy of the shop in a namespace, as ordinary Deployments and Services, and the ways to break it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from lab import manifests
from lab.demo.running import Pod
from lab.demo.site import COLLECTOR, Site
from lab.demo.topology import PAGES, SHOPPERS, TOPOLOGY, behind
from lab.servers import wait_for
from lab.servers.kubernetes import Object
from lab.servers.process import http
from lab.shop.collector import PORT as COLLECTOR_PORT
from lab.shop.switches import Switch
from lab.shop.topology import EXTERNAL, PORT, address_variable, callees


def container(name: str, *command: str, env: Mapping[str, str] | None = None) -> Object:
    return {
        "name": name,
        "image": f"shop.example/{name}:1.0",
        "command": ["python", *command],
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
    }


def deployment(name: str, *containers: Object, replicas: int = 1) -> Object:
    body = manifests.deployment(name, {"containers": list(containers)}, replicas=replicas)
    body["metadata"]["labels"] = {"app": name}
    return body


def service(name: str, **spec: object) -> Object:
    ports = [{"name": "http", "port": PORT}]
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": ports, **spec}}


class Shop:
    """The services behind `pages`, less those for which `hosts` gives an address elsewhere.

    `workloads` may be edited until `open` applies them. `slowness` multiplies each service's own time.
    """

    def __init__(
        self,
        site: Site,
        namespace: str,
        pages: Sequence[str] = PAGES,
        *,
        hosts: Mapping[str, str] | None = None,
        collector: str = COLLECTOR,
        slowness: float = 1,
    ) -> None:
        self.site, self.namespace, self._pages = site, site.cluster.namespace(namespace), pages
        self._hosts = hosts or {}
        self._collector, self._slowness = collector, slowness
        self._reached = set().union(*(behind("frontend", page) for page in pages))
        self.workloads: dict[str, Object] = {}
        for name in sorted(self._reached - {EXTERNAL, *self._hosts}):
            self.add(name)

    def add(self, name: str) -> None:
        self.workloads[name] = deployment(name, self._container(name, callees(TOPOLOGY[name])))

    def open(self) -> None:
        for name, workload in self.workloads.items():
            self.apply(workload, service(name, selector={"app": name}))

    def wait_until_open(self) -> None:
        wait_for(lambda: all(map(self._reachable, self._reached)), f"the shop in {self.namespace} to open")

    def let_shoppers_in(self) -> None:
        """Waits until every service can be reached, so that the baseline holds no errors."""
        self.wait_until_open()
        if self._pages:
            self.apply(deployment(SHOPPERS, self._container(SHOPPERS, ["frontend"], *self._pages)))

    def wait_for_shoppers(self) -> None:
        if self._pages:
            wait_for(lambda: self._has(SHOPPERS) and self.logged(SHOPPERS, "starting"), "the shoppers to start")

    def apply(self, *objects: Object) -> None:
        self.site.cluster.apply(*objects, namespace=self.namespace)

    def pod(self, name: str) -> Pod:
        pods = self.site.node.pods
        return next(pod for pod in list(pods.values()) if (pod.namespace, pod.app) == (self.namespace, name))

    def logged(self, name: str, text: str) -> int:
        """How many of the service's log lines hold the text."""
        return sum(text in line for _, line in self.pod(name).containers[name].lines)

    def break_selector(self, name: str) -> None:
        self.apply(service(name, selector={"app": f"{name}-v2"}))

    def switch(self, switch: Switch) -> None:
        """Changes how a running service behaves, in a way that no Kubernetes object shows."""
        port = self.pod(switch.service).containers[switch.service].admin_port
        http.post(f"http://127.0.0.1:{port}/control", json={"switch": asdict(switch)}).raise_for_status()

    def crash(self, name: str) -> None:
        """Kills the service halfway through a write, so that it cannot read its state when it starts again."""
        pod = self.pod(name)
        pod.state_file.write_text('{"switch": ')
        pod.containers[name].kill()

    def _container(self, name: str, calls: Collection[str], *arguments: str) -> Object:
        env = {address_variable(callee): self._address(callee) for callee in calls if callee in self._reached}
        env["COLLECTOR_ADDR"] = f"{self._collector}:{COLLECTOR_PORT}"
        env["SLOWNESS"] = str(self._slowness)
        return container(name, "-m", "lab.demo.pod", name, *arguments, env=env) | {
            "ports": [{"name": "http", "containerPort": PORT}],
            "readinessProbe": {"tcpSocket": {"port": PORT}},
        }

    def _address(self, name: str) -> str:
        return f"{self._hosts.get(name, name)}:{PORT}"

    def _has(self, name: str) -> bool:
        return any((pod.namespace, pod.app) == (self.namespace, name) for pod in list(self.site.node.pods.values()))

    def _reachable(self, name: str) -> bool:
        try:
            return bool(self.site.node.network.resolve(self._hosts.get(name, name), PORT, self.namespace))
        except OSError:
            return False
