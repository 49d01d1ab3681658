"""Loki as a single process, with its data on disk."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lab.servers.process import OnPath, free_port, http

Stream = tuple[Mapping[str, str], Iterable[tuple[float, str]]]
"""Labels, and (Unix seconds, line) pairs."""


class Loki(OnPath):
    """With `tenants`, every request needs an X-Scope-OrgID header. `limits` overrides Loki's `limits_config`."""

    programs = ("loki",)
    ready_path = "/ready"

    def __init__(self, *, tenants: bool = False, limits: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.push_url = f"{self.url}/loki/api/v1/push"
        index = {"prefix": "index_", "period": "24h"}
        config = {
            "auth_enabled": tenants,
            "analytics": {"reporting_enabled": False},
            "server": {
                "http_listen_address": "127.0.0.1",
                "http_listen_port": self.port,
                "grpc_listen_address": "127.0.0.1",
                "grpc_listen_port": free_port(),
                "log_level": "warn",
            },
            "common": {
                "instance_addr": "127.0.0.1",
                "path_prefix": str(self.folder),
                "replication_factor": 1,
                "ring": {"kvstore": {"store": "inmemory"}},
                "storage": {"filesystem": {"chunks_directory": "chunks", "rules_directory": "rules"}},
            },
            "schema_config": {
                "configs": [
                    {
                        "from": "2020-01-01",
                        "store": "tsdb",
                        "object_store": "filesystem",
                        "schema": "v13",
                        "index": index,
                    }
                ]
            },
            # Lines up to a day old are accepted in any order, and can be read at once.
            "ingester": {"lifecycler": {"min_ready_duration": "0s"}, "max_chunk_age": "48h"},
            "querier": {"query_ingesters_within": "0s"},
            "limits_config": {"ingestion_rate_mb": 100, "ingestion_burst_size_mb": 100, **(limits or {})},
        }
        (self.folder / "loki.yaml").write_text(json.dumps(config))

    def command(self) -> list[str | Path]:
        return [self.program(), "-config.file=loki.yaml"]

    def write(self, streams: Iterable[Stream], *, tenant: str | None = None) -> None:
        body = [
            {"stream": labels, "values": [[str(round(at * 1e6) * 1000), line] for at, line in lines]}
            for labels, lines in streams
        ]
        answer = http.post(self.push_url, json={"streams": body}, headers={"X-Scope-OrgID": tenant} if tenant else {})
        if answer.is_error:
            raise RuntimeError(f"Loki refused the lines: {answer.text}")
