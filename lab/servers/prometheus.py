"""Prometheus and VictoriaMetrics. Both take past samples by remote write."""

import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lab.servers.process import OnPath, Server, http
from lab.servers.tools import tool

Series = tuple[Mapping[str, str], Iterable[tuple[float, float]]]
"""Labels, `__name__` among them, and (Unix seconds, value) pairs, oldest first."""


class MetricStore(Server):
    def write(self, series: Iterable[Series]) -> None:
        """Stores samples up to two days old. A series takes none that is older than its newest."""
        import pyarrow

        body = pyarrow.compress(b"".join(_encode(*each) for each in series), "snappy", asbytes=True)
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        answer = http.post(f"{self.url}/api/v1/write", content=body, headers=headers)
        if answer.is_error:
            raise RuntimeError(f"{self.name} refused the samples: {answer.text}")

    def query(self, promql: str) -> list[dict[str, Any]]:
        answer = http.post(f"{self.url}/api/v1/query", data={"query": promql}).raise_for_status()
        return list(answer.json()["data"]["result"])


class Prometheus(MetricStore):
    """`config` is prometheus.yml, and `rules` a list of rule groups."""

    ready_path = "/-/ready"

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        *,
        rules: Sequence[Mapping[str, Any]] = (),
        flags: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._flags = flags
        self.configure(config, rules=rules)

    def configure(self, config: Mapping[str, Any] | None, *, rules: Sequence[Mapping[str, Any]] = ()) -> None:
        """Replaces the configuration, also while it runs."""
        (self.folder / "rules.yml").write_text(json.dumps({"groups": rules}))
        (self.folder / "prometheus.yml").write_text(json.dumps({"rule_files": ["rules.yml"], **(config or {})}))
        if self.process:
            http.post(f"{self.url}/-/reload").raise_for_status()

    def command(self) -> list[str | Path]:
        return [
            tool("prometheus"),
            f"--web.listen-address={self.address}",
            "--web.enable-lifecycle",
            "--web.enable-remote-write-receiver",
            # A sample is accepted if it is at most half a block older than the newest one.
            "--storage.tsdb.min-block-duration=4d",
            "--storage.tsdb.max-block-duration=4d",
            *self._flags,
        ]


class VictoriaMetrics(OnPath, MetricStore):
    programs = ("victoria-metrics", "victoria-metrics-prod")
    ready_path = "/health"

    def command(self) -> list[str | Path]:
        return [
            self.program(),
            f"-httpListenAddr={self.address}",
            "-storageDataPath=data",
            "-memory.allowedBytes=256MB",
        ]

    def write(self, series: Iterable[Series]) -> None:
        super().write(series)
        http.get(f"{self.url}/internal/force_flush").raise_for_status()


def _encode(labels: Mapping[str, str], samples: Iterable[tuple[float, float]]) -> bytes:
    """One TimeSeries of remote write's protobuf message."""
    parts = [_field(1, _field(1, key.encode()) + _field(2, value.encode())) for key, value in sorted(labels.items())]
    parts += [_field(2, struct.pack("<BdB", 0x09, value, 0x10) + _varint(round(at * 1000))) for at, value in samples]
    return _field(1, b"".join(parts))


def _field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
