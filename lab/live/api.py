"""A small client for any cluster. It goes through `kubectl proxy`, which knows every way to log in."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from lab.servers import Process, free_port, tool, wait_for
from lab.servers.tools import output

Object = dict[str, Any]


class Api:
    def __init__(self, kubeconfig: Path, port: int) -> None:
        self.kubeconfig = kubeconfig
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def request(self, method: str, path: str, body: object = None, media: str = "json", **params: str) -> Any:
        headers = {"Content-Type": f"application/{media}"}
        answer = self.http.request(method, path, json=body, params=params, headers=headers)
        if answer.is_error:
            raise RuntimeError(f"{method} {path}: {answer.status_code} {answer.text}")
        return answer.json() if answer.content else None

    def create(self, namespace: str, *objects: Object) -> list[Object]:
        return [self.request("POST", path(each["apiVersion"], each["kind"], namespace), each) for each in objects]

    def patch(self, version: str, kind: str, namespace: str, name: str, change: Object) -> None:
        self.request("PATCH", f"{path(version, kind, namespace)}/{name}", change, "strategic-merge-patch+json")

    def items(self, version: str, kind: str, namespace: str, **params: str) -> list[Object]:
        return list(self.request("GET", path(version, kind, namespace), **params)["items"])

    def wait_until_ready(self, namespace: str, *names: str, kind: str = "Deployment") -> None:
        def ready() -> bool:
            found = {each["metadata"]["name"]: each for each in self.items("apps/v1", kind, namespace)}
            return all(found[name]["status"].get("readyReplicas") == found[name]["spec"]["replicas"] for name in names)

        wait_for(ready, f"{', '.join(names)} in {namespace}", every=2)

    def logs(self, namespace: str) -> str:
        pods = [
            f"{path('v1', 'Pod', namespace)}/{pod['metadata']['name']}" for pod in self.items("v1", "Pod", namespace)
        ]
        return "".join(self.http.get(f"{pod}/log").text for pod in pods)

    def kubectl(self, *arguments: str, timeout: float = 60) -> str:
        return output(tool("kubectl"), f"--kubeconfig={self.kubeconfig}", *arguments, timeout=timeout, input="")

    def helm(self, *arguments: str | Path, values: str) -> None:
        environment = os.environ | {"KUBECONFIG": str(self.kubeconfig)}
        command = [tool("helm"), *arguments, "--values=-"]
        done = subprocess.run(command, input=values, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)

    def answers(self) -> bool:
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False


@contextmanager
def connect(kubeconfig: Path) -> Iterator[Api]:
    port = free_port()
    command = [str(tool("kubectl")), f"--kubeconfig={kubeconfig}", "proxy", f"--port={port}"]
    with Process(command, kubeconfig.with_name("proxy.log")):
        api = Api(kubeconfig, port)
        wait_for(api.answers, "kubectl proxy")
        yield api


def path(version: str, kind: str, namespace: str) -> str:
    scope = "" if kind == "Namespace" or kind.startswith("Cluster") else f"/namespaces/{namespace}"
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{kind.lower()}s"
