"""Jaeger all-in-one. This version has no OTLP intake, so spans go in as Zipkin JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lab.servers.process import Server, free_port, http
from lab.servers.tools import tool


class Jaeger(Server):
    """`url` answers queries, `zipkin_url` takes Zipkin v2 JSON, and `thrift_url` is for Jaeger's own clients.

    Spans are kept in memory. With `durable` they are kept on disk, and survive a restart.
    """

    def __init__(self, *, durable: bool = False) -> None:
        super().__init__()
        self._durable = durable
        self._zipkin, self._thrift, self._grpc, self._collector = (f"127.0.0.1:{free_port()}" for _ in range(4))
        self.zipkin_url = f"http://{self._zipkin}/api/v2/spans"
        self.thrift_url = f"http://{self._thrift}/api/traces"

    def environment(self) -> dict[str, str]:
        # Left alone, Jaeger traces its own queries and sends them to the default agent port.
        storage = "badger" if self._durable else "memory"
        return super().environment() | {"SPAN_STORAGE_TYPE": storage, "JAEGER_DISABLED": "true"}

    def command(self) -> list[str | Path]:
        unused = ["admin.http.host-port", "http-server.host-port"] + [
            f"processor.{protocol}.server-host-port"
            for protocol in ("jaeger-binary", "jaeger-compact", "zipkin-compact")
        ]
        on_disk = ["--badger.ephemeral=false", "--badger.directory-key=keys", "--badger.directory-value=values"]
        return [
            tool("jaeger-all-in-one"),
            f"--query.http-server.host-port={self.address}",
            f"--query.grpc-server.host-port={self._grpc}",
            f"--collector.zipkin.host-port={self._zipkin}",
            f"--collector.http-server.host-port={self._thrift}",
            f"--collector.grpc-server.host-port={self._collector}",
            # A full queue drops spans without a word, and loading the past sends many at once.
            "--collector.queue-size=500000",
            "--log-level=warn",
            *(f"--{flag}=127.0.0.1:0" for flag in unused),
            *(on_disk if self._durable else []),
        ]

    def ready(self) -> bool:
        # /api/v3 goes through a gRPC connection of Jaeger's own, which comes up a little later.
        return http.get(f"{self.url}/api/v3/services").is_success and http.post(self.zipkin_url, json=[]).is_success

    def write(self, spans: Sequence[Mapping[str, Any]]) -> None:
        """Sends Zipkin v2 spans. They can be found a moment later."""
        http.post(self.zipkin_url, json=spans).raise_for_status()
