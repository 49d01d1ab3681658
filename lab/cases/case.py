"""A case: the objects that show a trouble, the question, and the right answer. Each is a file in `troubles/`.

An object with an `apiVersion` is applied as it is. One without is short for a workload or a Service: see `expand`.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from lab.live import images

Object = dict[str, Any]
FOLDER = Path(__file__).with_name("troubles")
IMAGE = f"{images.REGISTRY}/shop:{images.TAG}"
KUBE_STATE_METRICS = {"job": "kube-state-metrics", "service": "kps-kube-state-metrics"}


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    """Of the file, and of the namespace."""
    answer: str
    """What a person would conclude."""
    report: str | None = None
    """The public report that it was rebuilt from."""
    symptom: str
    service: str | None = None
    alert: dict[str, str] | None = None
    """Labels, if an alert asks. `$POD` and `$JOB` stand for the service's first pod and Job."""
    culprit: str | None
    """What must be confirmed, and nothing else."""
    faults: list[str] = []
    mentions: list[str] = []
    never: list[str] = []
    first: str = ""
    """A script that runs before the objects are applied. `k` is kubectl in the case's namespace."""
    objects: list[Object]
    then: str = ""
    """A script that breaks them, once they have run for a while."""

    def manifest(self) -> str:
        items = [item for short in self.objects for item in expand(short)]
        placed = [item | {"metadata": {"namespace": self.name} | item["metadata"]} for item in items]
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": placed})

    def labels(self, pods: Sequence[str], jobs: Sequence[str]) -> dict[str, str]:
        """The alert's labels. It comes from kube-state-metrics unless it names another job."""
        names = {"$POD": pods, "$JOB": jobs}
        own = {
            label: min(name for name in names[value] if name.startswith(self.service or ""))
            if value in names
            else value
            for label, value in (self.alert or {}).items()
        }
        return {"namespace": self.name, "severity": "warning"} | ({} if "job" in own else KUBE_STATE_METRICS) | own

    def misses(self, status: Object) -> list[str]:
        """How an Investigation's status differs from the right answer."""
        causes = status.get("causes", [])
        told = [status.get(key) for key in ("summary", "causes", *(() if causes else ("suspects", "gaps")))]
        text = json.dumps(told, ensure_ascii=False).lower()
        found = [f"confirms {cause['name']}" for cause in causes if cause["name"] != self.culprit]
        found += [f"calls it {c['fault']}" for c in causes if self.faults and c["fault"] not in self.faults]
        found += ["confirms nothing"] * bool(self.culprit and not causes)
        found += [f"lacks {word!r}" for word in self.mentions if word.lower() not in text]
        return found + [f"says {word!r}" for word in self.never if word.lower() in text]


def load() -> dict[str, Case]:
    paths = sorted(FOLDER.glob("*.yaml"))
    return {path.stem: Case(name=path.stem, **yaml.load(path.read_text(), yaml.CSafeLoader)) for path in paths}


def expand(short: Object) -> list[Object]:
    """A workload, and a Service of the same name if it has a `port`.

    `kind` is Deployment unless given. `run` is a shell script, by default a web server on the port. `container`, `pod`,
    `spec`, `metadata` and `service` add to those parts; `service: null` leaves the Service out.
    """
    if "apiVersion" in short:
        return [short]
    name, kind, port = short["name"], short.get("kind", "Deployment"), short.get("port")
    labels = short.get("labels", {"app": name})
    main = {"name": "main", "run": short.get("run", f"exec httpd -f -p {port}" if port else "exec sleep 99999")}
    main |= {"env": [{"name": key, "value": value} for key, value in short.get("env", {}).items()]}
    main |= {"ports": [{"containerPort": port}] if port else []} | short.get("container", {})
    pod = {"terminationGracePeriodSeconds": 1, "securityContext": {"runAsUser": 0}} | short.get("pod", {})
    pod["containers"] = [_container(each) for each in (main, *pod.get("containers", ()))]
    pod["initContainers"] = [_container(each) for each in pod.get("initContainers", ())]
    template = {"metadata": {"labels": labels}, "spec": {"restartPolicy": "Never"} | pod if "Job" in kind else pod}
    replicated = {"selector": {"matchLabels": labels}, "template": template}
    spec = {
        "Pod": pod,
        "Job": {"template": template},
        "CronJob": {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template} | short.get("job", {})}},
        "StatefulSet": replicated | {"serviceName": name},
    }.get(kind, replicated) | short.get("spec", {})
    version = "v1" if kind == "Pod" else "batch/v1" if "Job" in kind else "apps/v1"
    metadata = {"name": name, "labels": labels} | short.get("metadata", {})
    workload = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}
    if not port or (service := short.get("service", {})) is None:
        return [workload]
    routing = {"selector": labels, "ports": [{"port": port}]} | service
    return [{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": routing}, workload]


def _container(short: Object) -> Object:
    rest = {key: value for key, value in short.items() if key != "run"}
    return {"image": IMAGE, "command": ["sh", "-c", short["run"]]} | rest
