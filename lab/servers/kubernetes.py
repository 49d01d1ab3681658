"""A control plane: etcd, the API server with RBAC, and the controller manager. It has no scheduler and no kubelet."""

import base64
import json
import secrets
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx

from lab.servers.certificates import self_signed
from lab.servers.process import UNLIMITED, Server, free_port, wait_for
from lab.servers.tools import ROOT, tool

Object = dict[str, Any]

# Those that act on workloads. The node controllers are left out: they would evict the pods of a Node with no kubelet.
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,endpointslice,endpointslicemirroring,"
    "namespace,garbagecollector,serviceaccount,resourcequota,clusterrole-aggregation"
)


class Etcd(Server):
    ready_path = "/health"

    def __init__(self) -> None:
        super().__init__()
        self._peer = f"http://127.0.0.1:{free_port()}"

    def command(self) -> list[str | Path]:
        return [
            tool("etcd"),
            "--data-dir=data",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self._peer}",
            f"--initial-advertise-peer-urls={self._peer}",
            f"--initial-cluster=default={self._peer}",
        ]


class Controllers(Server):
    def __init__(self, kubeconfig: Path) -> None:
        super().__init__()
        self._kubeconfig = kubeconfig

    def command(self) -> list[str | Path]:
        return [
            tool("kube-controller-manager"),
            f"--kubeconfig={self._kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]

    def ready(self) -> bool:
        return True


class Kubernetes(Server):
    """`start`, `stop` and `restart` act on the API server. `etcd` and `controllers` are servers of their own.

    `api` is an HTTP client with the administrator's rights, and `kubeconfig` is the administrator's too.
    """

    def __init__(self, *, controllers: bool = True, flags: Sequence[str] = ()) -> None:
        super().__init__()
        self.url = f"https://{self.address}"
        self.certificate, self.key = self_signed(self.folder)
        self.token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        self.kubeconfig = self._write_kubeconfig(self.token, "default")
        self.api = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=60,
            limits=UNLIMITED,
        )
        self.etcd = Etcd()
        self.controllers = Controllers(self.kubeconfig) if controllers else None
        self._flags = flags
        self._resources: dict[tuple[str, str], Object] = {}

    def command(self) -> list[str | Path]:
        return [
            tool("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--kubelet-preferred-address-types=InternalIP",
            *self._flags,
        ]

    def ready(self) -> bool:
        return self.api.get("/readyz").is_success

    def start(self, *, wait: bool = True) -> None:
        self.etcd.start()
        super().start(wait=wait)
        if self.controllers and wait:
            self.controllers.start()

    def close(self) -> None:
        if self.controllers:
            self.controllers.close()
        self.api.close()
        super().close()
        self.etcd.close()

    def kubectl(self, *arguments: str | Path, input: str | None = None) -> str:
        """Runs kubectl as the administrator and returns its output. A failure raises with kubectl's message."""
        command: list[str | Path] = [
            tool("kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder / 'cache'}",
        ]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, arguments))}: {done.stderr.strip()}")
        return done.stdout

    def request(self, method: str, path: str, body: Object | None = None, **params: Any) -> Object:
        """One call to the API. PATCH sends a merge patch. A failure raises with the API server's message."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return _answer(self.api.request(method, path, json=body, params=params, headers={"Content-Type": media}))

    def get(self, path: str, **params: Any) -> Object:
        return self.request("GET", path, **params)

    def apply(self, *objects: Mapping[str, Any], namespace: str = "default") -> list[Object]:
        """Creates or updates objects, and returns them as stored. A `status` in one is written too."""
        stored = []
        for body in objects:
            path = self.path(body, namespace)
            answer = self.api.patch(
                path,
                json=body,
                params={"fieldManager": "kubectl", "force": True},
                headers={"Content-Type": "application/apply-patch+yaml"},
            )
            stored.append(_answer(answer))
            if "status" in body:
                stored[-1] = self.request("PATCH", f"{path}/status", {"status": body["status"]}, fieldManager="kubelet")
        return stored

    def path(self, body: Mapping[str, Any], namespace: str = "default") -> str:
        """Where an object lives in the API."""
        version, metadata = body["apiVersion"], body["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, body["kind"]) not in self._resources:
            listed = self.get(root)["resources"]
            self._resources |= {(version, each["kind"]): each for each in listed if "/" not in each["name"]}
        resource = self._resources[version, body["kind"]]
        scope = f"/namespaces/{metadata.get('namespace', namespace)}" if resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}/{metadata['name']}"

    def namespace(self, name: str | None = None) -> str:
        """Creates a namespace that can take pods at once, by default under a new name."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.apply(_named("v1", "Namespace", name), _named("v1", "ServiceAccount", "default"), namespace=name)
        return name

    def install_crds(self) -> None:
        self.kubectl("apply", "-f", ROOT / "crds")
        wait_for(lambda: self.api.get("/apis/inquest.dev/v1alpha1/investigations").is_success, "the CRD to be served")

    def kubeconfig_for(self, account: str, namespace: str = "default", *, rules: Sequence[Object] = ()) -> Path:
        """A kubeconfig for a ServiceAccount, which is created if need be and given `rules` in the whole cluster."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}"
        if not self.api.get(path).is_success:
            self.apply(_named("v1", "ServiceAccount", account), namespace=namespace)
        if rules:
            rbac, role = "rbac.authorization.k8s.io", f"lab-{namespace}-{account}"
            binding = {
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }
            self.apply(
                _named(f"{rbac}/v1", "ClusterRole", role) | {"rules": list(rules)},
                _named(f"{rbac}/v1", "ClusterRoleBinding", role) | binding,
            )
            wait_for(lambda: self._allows(f"system:serviceaccount:{namespace}:{account}", rules[0]), "RBAC to apply")
        granted = self.request("POST", f"{path}/token", {"spec": {"expirationSeconds": 24 * 3600}})
        return self._write_kubeconfig(granted["status"]["token"], namespace)

    def _allows(self, user: str, rule: Object) -> bool:
        """The authorizer learns of a new binding from a watch, so a moment after it is stored."""
        asked = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
        body = {"spec": {"user": user, "resourceAttributes": asked}}
        review = self.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body)
        return bool(review["status"]["allowed"])

    def _write_kubeconfig(self, token: str, namespace: str) -> Path:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}],
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "lab", "user": {"token": token}}],
        }
        file = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        file.write_text(json.dumps(config))
        return file


def _named(version: str, kind: str, name: str) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}}


def _answer(response: httpx.Response) -> Object:
    if response.is_error:
        message = f"{response.request.method} {response.url.path}: {response.status_code} {response.text}"
        raise httpx.HTTPStatusError(message, request=response.request, response=response)
    body: Object = response.json()
    return body
