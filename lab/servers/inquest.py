"""`inquest operator` as a child process, set up through its environment as in a pod."""

import secrets
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.servers.kubernetes import Kubernetes
from lab.servers.process import Server


class Operator(Server):
    """`url` and `token` are the webhook's. `env` adds settings, and `program` runs another installation."""

    def __init__(
        self,
        cluster: Kubernetes,
        *,
        prometheus: Server | None = None,
        jaeger: Server | None = None,
        loki: Server | None = None,
        env: Mapping[str, str] | None = None,
        kubeconfig: Path | None = None,
        program: Sequence[str | Path] = (sys.executable, "-m", "inquest"),
    ) -> None:
        super().__init__()
        self.token = secrets.token_hex(16)
        self.webhook = f"{self.url}/alerts"
        self._cluster, self._program = cluster, program
        stores = {"PROMETHEUS": prometheus, "JAEGER": jaeger, "LOKI": loki}
        self.env = {
            "KUBECONFIG": str(kubeconfig or cluster.kubeconfig),
            "INQUEST_WEBHOOK__HOST": "127.0.0.1",
            "INQUEST_WEBHOOK__PORT": str(self.port),
            "INQUEST_WEBHOOK__TOKEN": self.token,
            **{f"INQUEST_{name}__URL": store.url for name, store in stores.items() if store},
            **(env or {}),
        }

    def command(self) -> list[str | Path]:
        return [*self._program, "operator"]

    def environment(self) -> dict[str, str]:
        """The caller's own Inquest settings, proxy and cluster are left out: they point at other servers."""
        inherited = {
            name: value
            for name, value in super().environment().items()
            if not name.startswith(("INQUEST_", "KUBERNETES_")) and not name.lower().endswith("_proxy")
        }
        return inherited | self.env

    def start(self, *, wait: bool = True) -> None:
        if not self.log.exists():
            self._cluster.install_crds()
        super().start(wait=wait)

    def ready(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port), timeout=5):
            return True
