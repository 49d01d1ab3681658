"""Stands for cluster DNS and kube-proxy. Pods import this, so it needs only the standard library.

The node keeps a file for each host name, which maps each of its ports to the loopback ports behind it. A pod reads
the file on every call, so a change to an EndpointSlice shows on the next one.
"""

import json
import random
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Network:
    folder: Path

    def publish(self, host: str, ports: Mapping[int, list[int]]) -> None:
        draft = self.folder / f".{host}"
        draft.write_text(json.dumps(ports))
        draft.replace(self.folder / host)

    def resolve(self, host: str, port: int, namespace: str) -> tuple[str, int]:
        """Tries the name in the caller's namespace first, as a pod's resolver does."""
        for file in (self.folder / f"{host}.{namespace}", self.folder / host):
            if file.exists():
                if backends := json.loads(file.read_bytes()).get(str(port)):
                    return "127.0.0.1", random.choice(backends)
                raise ConnectionRefusedError
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
