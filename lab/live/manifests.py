"""The Kubernetes objects of one shop.

Each shop also has a collector and a card processor of its own, so that one can fail without disturbing another shop.
They run in another namespace, out of an Investigation's sight.
"""

import json
from typing import Any

from lab import manifests
from lab.live.api import Object
from lab.live.images import REGISTRY, TAG
from lab.manifests import named
from lab.shop import collector
from lab.shop.service import ADMIN_PORT
from lab.shop.topology import ENTRY, EXTERNAL, LOAD_GENERATOR, PORT, SHOP, address_variable, callees

IMAGE = f"{REGISTRY}/shop:{TAG}"
BACKSTAGE = "backstage"
MONITORING = "monitoring"
CONFIGURED = "shipping"
"""The service that reloads a ConfigMap."""


def namespace(name: str) -> Object:
    return named("v1", "Namespace", name)


def service(name: str, *ports: int) -> Object:
    listed = [{"name": f"http-{port}", "port": port, "targetPort": port} for port in ports]
    return named("v1", "Service", name, spec={"selector": {"app": name}, "ports": listed})


def deployment(name: str, container: Object, *, replicas: int = 1, role: str = "", **pod: Any) -> Object:
    pod |= {
        "containers": [{"name": name, **container}],
        "terminationGracePeriodSeconds": 8,
        "enableServiceLinks": False,
    }
    return manifests.deployment(name, pod, replicas=replicas, **({"role": role} if role else {}))


def python(*arguments: str) -> Object:
    return {"image": IMAGE, "command": ["python3", "-S", *arguments], "resources": {"requests": {"cpu": "10m"}}}


def configuration(rate: str) -> Object:
    return named("v1", "ConfigMap", CONFIGURED, data={"config.json": json.dumps({"rate": rate})})


def backstage(shop: str) -> list[Object]:
    """The card processor's Service comes first."""
    relay = python("-m", "lab.shop.collector", f"jaeger.{MONITORING}:{collector.PORT}")
    return [
        service(f"{shop}-paygate", PORT),
        service(f"{shop}-collector", collector.PORT),
        deployment(f"{shop}-paygate", python("-m", "lab.shop.service", EXTERNAL)),
        deployment(f"{shop}-collector", relay | {"ports": [{"containerPort": collector.PORT}]}, role="collector"),
    ]


def workload(name: str, shop: str, *, gateway: str, replicas: int = 1) -> list[Object]:
    described = SHOP[name]
    called = [ENTRY] if name == LOAD_GENERATOR else callees(described)
    values = {address_variable(callee): f"{callee}:{PORT}" for callee in called}
    values |= {"COLLECTOR_ADDR": f"{shop}-collector.{BACKSTAGE}:{collector.PORT}", "STATE_FILE": "/tmp/state"}
    volumes: list[Object] = [{"name": "tmp", "emptyDir": {}}]
    if name == CONFIGURED:
        values["CONFIG_FILE"] = "/config/config.json"
        volumes.append({"name": "config", "configMap": {"name": CONFIGURED}})
    downward = {"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace"}
    container: Object = python("-m", "lab.shop.service", name) | {
        "env": [{"name": key, "value": value} for key, value in values.items()]
        + [{"name": key, "valueFrom": {"fieldRef": {"fieldPath": field}}} for key, field in downward.items()],
        "ports": [{"name": "http", "containerPort": PORT}, {"name": "admin", "containerPort": ADMIN_PORT}],
        "readinessProbe": {
            "httpGet": {"path": "/healthz", "port": ADMIN_PORT},
            "periodSeconds": 5,
            "timeoutSeconds": 3,
        },
        "volumeMounts": [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes],
    }
    container["resources"]["limits"] = {"cpu": str(described.cpu_limit), "memory": f"{described.memory_limit}Mi"}
    aliases = [{"ip": gateway, "hostnames": [EXTERNAL]}] if EXTERNAL in called else []
    pods = deployment(
        name, container, replicas=replicas, volumes=volumes, hostAliases=aliases, automountServiceAccountToken=False
    )
    return [pods, service(name, PORT)] if described.routes else [pods]


def crashing(name: str) -> Object:
    return deployment(name, python("-c", "raise SystemExit('FATAL cannot open /data/reports.db: no such file')"))
