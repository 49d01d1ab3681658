"""Fills in the files under `manifests/`, and adds what every pod of the stack has."""

import json
from collections.abc import Mapping
from pathlib import Path
from string import Template

import yaml

from lab.live.api import Object
from lab.stack import images
from lab.stack.software import HERE

_DATABASE_USERS = {
    **{name: name for name in ("orders", "catalog", "reporting", "inventory")},
    "worker": "orders",
}
_LIBRARIES = {"celery", "flask", "kafka", "redis", "requests", "sqlalchemy"}
_USES = {
    "web": {"flask", "requests"},
    "catalog": {"flask", "redis", "sqlalchemy"},
    "worker": {"celery", "redis", "sqlalchemy"},
    "fulfilment": {"kafka"},
    "feeds": {"requests"},
}
"""All programs share one set of libraries. To instrument those that one does not use would double its start."""


def render(file: str, **values: object) -> list[Object]:
    values |= {"PG_UID": images.postgres_user(), "JAVA": Path("/usr/bin/java").resolve()}
    texts = {key: json.dumps(value) if isinstance(value, list) else value for key, value in values.items()}
    text = Template((HERE / "manifests" / f"{file}.yaml").read_text()).substitute(texts)
    objects = list(yaml.safe_load_all(text))
    for each in objects:
        if pod := pod_of(each):
            _complete(pod)
    return objects


def pod_of(workload: Object) -> Object | None:
    return workload.get("spec", {}).get("template", {}).get("spec")  # type: ignore[no-any-return]


def change(container: Object, fields: Mapping[str, object]) -> None:
    """`env` is a mapping, and is added to the container's. Other fields replace the container's."""
    for key, value in fields.items():
        if key == "env" and isinstance(value, Mapping):
            container.setdefault("env", []).extend({"name": name, "value": text} for name, text in value.items())
        else:
            container[key] = value


def _complete(pod: Object) -> None:
    pod |= {"enableServiceLinks": False, "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 10}
    volumes = {}
    for container in [*pod.get("initContainers", []), *pod["containers"]]:
        # A request is a weight. With the others' weight, a JVM takes minutes to start on a busy node.
        cpu = "60m" if container["command"][0].endswith("/java") else "10m"
        container.setdefault("resources", {})["requests"] = {"cpu": cpu, "memory": "16Mi"}
        for target, source in images.borrowed(container["image"]).items():
            name = Path(target).name
            volumes[name] = {"name": name, "hostPath": {"path": str(source)}}
            container.setdefault("volumeMounts", []).append({"name": name, "mountPath": target, "readOnly": True})
        if "/shop/" in container["image"]:
            container["envFrom"] = [{"configMapRef": {"name": "shop"}}]
            container["env"] = [*_identity(container["name"]), *container.get("env", [])]
    pod.setdefault("volumes", []).extend(volumes.values())


def _identity(name: str) -> list[Object]:
    """Who a program of the shop is: to its telemetry, as OpenTelemetry's operator would say it, and to PostgreSQL."""
    fields = {"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace"}
    variables: list[Object] = [
        *({"name": key, "valueFrom": {"fieldRef": {"fieldPath": path}}} for key, path in fields.items()),
        {"name": "OTEL_SERVICE_NAME", "value": name},
        {"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "k8s.namespace.name=$(POD_NAMESPACE),k8s.pod.name=$(POD_NAME)"},
    ]
    if name in _USES:
        unused = ",".join(sorted(_LIBRARIES - _USES[name]))
        variables.append({"name": "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "value": unused})
    if user := _DATABASE_USERS.get(name):
        password = {"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "shop", "key": user}}}
        variables += [{"name": "DB_USER", "value": user}, password]
    return variables
