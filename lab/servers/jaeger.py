"""Jaeger 1, which has no OTLP intake and takes Zipkin JSON, and Jaeger 2, which takes OTLP."""

import json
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
            # Spans are then stored in order, so once the last can be found, all can.
            "--collector.num-workers=1",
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


class Jaeger2(Server):
    """`url` answers queries, under `base_path` if given. Spans are kept in memory.

    `otlp_url` is an SDK's OTEL_EXPORTER_OTLP_ENDPOINT, `zipkin_url` takes Zipkin v2 JSON, and Prometheus can scrape
    the span metrics from `metrics_address`.
    """

    def __init__(self, *, base_path: str = "") -> None:
        super().__init__()
        otlp, zipkin, grpc, self.metrics_address = (f"127.0.0.1:{free_port()}" for _ in range(4))
        self.url += base_path
        self.otlp_url, self.zipkin_url = f"http://{otlp}", f"http://{zipkin}/api/v2/spans"
        config = jaeger2_config(query=self.address, grpc=grpc, otlp=otlp, metrics=self.metrics_address, flush="1s")
        config["extensions"]["jaeger_query"]["base_path"] = base_path or "/"
        config["receivers"]["zipkin"] = {"endpoint": zipkin}
        config["service"]["pipelines"]["traces"]["receivers"].append("zipkin")
        (self.folder / "jaeger.json").write_text(json.dumps(config))

    def environment(self) -> dict[str, str]:
        return super().environment() | JAEGER2_UNTRACED

    def command(self) -> list[str | Path]:
        return [tool("jaeger"), "--config=jaeger.json"]

    def ready(self) -> bool:
        intake = http.post(f"{self.otlp_url}/v1/traces", json={})
        return intake.is_success and http.get(f"{self.url}/api/v3/services").is_success

    def write(self, resource_spans: Sequence[Mapping[str, Any]]) -> None:
        """Sends OTLP JSON's `resourceSpans`. They can be found a moment later."""
        http.post(f"{self.otlp_url}/v1/traces", json={"resourceSpans": resource_spans}).raise_for_status()


JAEGER2_UNTRACED = {"OTEL_TRACES_SAMPLER": "always_off"}
"""Left alone, Jaeger traces its own queries and sends them to the default OTLP port."""


def jaeger2_config(
    *, query: str, grpc: str, otlp: str, metrics: str, flush: str = "15s", max_traces: int = 200_000
) -> dict[str, Any]:
    """One process that stores spans and counts them, with the span metrics' default names and labels."""
    return {
        "extensions": {
            "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": max_traces}}}},
            "jaeger_query": {"storage": {"traces": "memory"}, "http": {"endpoint": query}, "grpc": {"endpoint": grpc}},
        },
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": otlp}}}},
        "processors": {"batch": {}},
        # Without an expiry, the series of every closed shop would be scraped for ever.
        "connectors": {"spanmetrics": {"metrics_flush_interval": flush, "metrics_expiration": "5m"}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}, "prometheus": {"endpoint": metrics}},
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {
                "traces": {
                    "receivers": ["otlp"],
                    "processors": ["batch"],
                    "exporters": ["jaeger_storage_exporter", "spanmetrics"],
                },
                "metrics": {"receivers": ["spanmetrics"], "exporters": ["prometheus"]},
            },
            "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}},
        },
    }
