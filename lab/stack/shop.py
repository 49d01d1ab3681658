"""One copy of the stack in a namespace of its own, and the things that a scenario can do to it.

users -> nginx -> web -> orders  -> PostgreSQL, catalog, api.payments.example, Redis -> worker, [Kafka -> fulfilment]
                      -> catalog -> PostgreSQL, Redis
                      -> [inventory -> PostgreSQL], [shipping]
"""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lab.live import manifests as shared
from lab.live.api import Api, Object, path
from lab.live.manifests import BACKSTAGE
from lab.servers import wait_for
from lab.stack import images, manifests
from lab.stack.users import Users

PAYMENTS = "api.payments.example"
PARTS = {
    "inventory": {"INVENTORY_URL": "http://inventory:8000"},
    "shipping": {"SHIPPING_URL": "http://shipping:8000"},
    "kafka": {"KAFKA_SERVERS": "kafka:9092"},
    "replica": {"DB_REPLICA_HOST": "postgres-replica"},
    "reporting": {},
    "feeds": {},
}
"""What only some scenarios start, and the settings by which the rest of the shop finds it."""
_PROGRAMS = {
    "worker": ["celery", "-A", "tasks", "worker", "--pool", "solo", "--loglevel", "INFO"],
    **{name: ["python3", f"{name}.py"] for name in ("fulfilment", "reporting", "feeds")},
}
_RESTORE = "cp -a /opt/database/pgdata /data/"
_FOLLOW = (
    f"{_RESTORE} && cd /data/pgdata && touch standby.signal && "
    "echo \"primary_conninfo='host=postgres user=replicator password=lab-replicator-pw'\" >>postgresql.auto.conf"
)
PACE = 1.5
"""Seconds between the starts of two pods, over all shops. Many starting at once would slow the running shops."""
_pacing = threading.Lock()
_opening = threading.Semaphore(2)


@dataclass
class Shop:
    api: Api
    namespace: str
    data_namespace: str
    """PostgreSQL's."""
    parts: Collection[str] = ()
    containers: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    traces: bool = True
    users: Users = field(init=False)

    @property
    def namespaces(self) -> list[str]:
        return list(dict.fromkeys([self.namespace, self.data_namespace]))

    def open(self) -> None:
        """Starts the shop. Its users come once it works."""
        with _opening:
            self.api.create("", *map(shared.namespace, self.namespaces))
            self._start_stores()
            self._start_services()
        address = self.api.request("GET", f"{path('v1', 'Service', self.namespace)}/nginx")["spec"]["clusterIP"]
        self.users = Users(self.namespace, address, self.parts)
        wait_for(lambda: self.users.request("/products") == 200, "the first page", every=1)
        wait_for(lambda: self.users.checkout() == 201, "the first order", every=1)
        if "inventory" in self.parts:
            wait_for(lambda: self.users.request("/stock/1") == 200, "the first stock", every=1)
        self.users.arrive()

    def close(self) -> None:
        if hasattr(self, "users"):
            self.users.leave()
        self.api.kubectl("delete", "--wait=false", "--ignore-not-found", "namespace", *self.namespaces)
        self.api.kubectl(
            "delete", "--wait=false", "--ignore-not-found", f"-n={BACKSTAGE}", "deploy,svc", self.namespace
        )

    def kubectl(self, *arguments: str) -> str:
        return self.api.kubectl(f"--namespace={self.namespace}", *arguments)

    def sql(self, statement: str, server: str = "postgres") -> str:
        psql = ["psql", "--host=/tmp", "--no-align", "--tuples-only", "shop", f"--command={statement}"]
        return self.api.kubectl(f"--namespace={self.data_namespace}", "exec", f"{server}-0", "-c=postgres", "--", *psql)

    def redis(self, *command: str) -> str:
        return self.run("redis", "redis-cli", *command)

    def run(self, name: str, *command: str) -> str:
        """Runs a command in one of a Deployment's pods."""
        return self.kubectl("exec", f"deployment/{name}", f"--container={name}", "--", *command)

    def spawn(self, name: str, python: str) -> None:
        """Leaves Python code running in one of a Deployment's pods."""
        self.run(name, "sh", "-c", 'setsid python3 -S -c "$0" >/dev/null 2>&1 &', python)

    def release(self, name: str, tag: str) -> None:
        self.kubectl("set", "image", f"deployment/{name}", f"{name}={images.REGISTRY}/shop/{name}:{tag}")

    def job(self, name: str, *command: str) -> None:
        """Starts a Job, in which psql is logged in."""
        self._create("job", NAME=name, COMMAND=list(command))

    def payments(self, mode: str) -> None:
        """`hang`, `expired`, or the status of most answers."""
        write = ["sh", "-c", 'printf %s "$0" >/tmp/mode', mode]
        self.api.kubectl(f"--namespace={BACKSTAGE}", "exec", f"deployment/{self.namespace}", "--", *write)

    def _start_stores(self) -> None:
        api, linked = self.api, self.data_namespace != self.namespace
        host = f"postgres.{self.data_namespace}.svc.cluster.local" if linked else "postgres"
        config, secret = manifests.render("config", DB_HOST=host, TRACES="otlp" if self.traces else "none")
        config["data"] |= {key: value for part in self.parts for key, value in PARTS[part].items()}
        authority = api.request("GET", f"{path('v1', 'ConfigMap', BACKSTAGE)}/authority")["data"]
        api.create(self.namespace, config, secret, shared.named("v1", "ConfigMap", "authority", data=authority))
        api.create(self.data_namespace, *manifests.render("postgres", NAME="postgres", RESTORE=["sh", "-c", _RESTORE]))
        self._create("redis")
        if "replica" in self.parts:
            api.create(
                self.data_namespace,
                *manifests.render("postgres", NAME="postgres-replica", RESTORE=["sh", "-c", _FOLLOW]),
            )
        if "kafka" in self.parts:
            self._create("kafka")
            api.wait_until_ready(self.namespace, "kafka", kind="StatefulSet")

    def _start_services(self) -> None:
        payments = self.api.create(BACKSTAGE, *manifests.render("payments", NAME=self.namespace))[1]
        orders = manifests.render("service", NAME="orders", REPLICAS=1, METRICS="prometheus")
        _reach_payments(orders[0]["spec"]["template"]["spec"], payments["spec"]["clusterIP"])
        started = self._apply(orders)
        started += self._create("service", NAME="catalog", REPLICAS=1, METRICS="prometheus")
        started += self._create("service", NAME="web", REPLICAS=2, METRICS="none")
        started += self._create("nginx")
        for name in ("inventory", "shipping"):
            started += self._create(name) if name in self.parts else []
        self.api.wait_until_ready(self.data_namespace, "postgres", kind="StatefulSet")
        self.api.wait_until_ready(self.namespace, "redis", "catalog")
        wanted = {"worker", *self.parts, *(["fulfilment"] if "kafka" in self.parts else [])}
        for name in wanted & _PROGRAMS.keys():
            started += self._create("worker", NAME=name, COMMAND=_PROGRAMS[name])
        self.api.wait_until_ready(self.namespace, *started)

    def _create(self, file: str, **values: object) -> list[str]:
        return self._apply(manifests.render(file, **values))

    def _apply(self, objects: list[Object]) -> list[str]:
        """Gives the names of the Deployments."""
        for each in objects:
            if pod := manifests.pod_of(each):
                manifests.change(pod["containers"][0], self.containers.get(each["metadata"]["name"], {}))
        with _pacing:
            self.api.create(self.namespace, *objects)
            time.sleep(PACE * sum(each["spec"].get("replicas", 1) for each in objects if each["kind"] == "Deployment"))
        return [each["metadata"]["name"] for each in objects if each["kind"] == "Deployment"]


def _reach_payments(pod: Object, address: str) -> None:
    """The lab has no public DNS and no public certificate authority."""
    pod["hostAliases"] = [{"ip": address, "hostnames": [PAYMENTS]}]
    pod["volumes"].append({"name": "authority", "configMap": {"name": "authority"}})
    pod["containers"][0]["volumeMounts"].append({"name": "authority", "mountPath": "/etc/ssl/certs"})
    manifests.change(pod["containers"][0], {"env": {"REQUESTS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt"}})
