"""Alertmanager, alone, with one webhook receiver."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lab.servers.process import OnPath, http


def documented_route() -> dict[str, Any]:
    """The route that the manual tells users to paste."""
    manual = (Path(__file__).parents[2] / "docs" / "install.md").read_text()
    (block,) = re.findall(r"```yaml\n(route:.*?)```", manual, re.DOTALL)
    return dict(yaml.safe_load(block)["route"])


class Alertmanager(OnPath):
    """Posts each group to `webhook` with a bearer token. `route` overrides the routing's settings."""

    programs = ("alertmanager", "prometheus-alertmanager")
    ready_path = "/-/ready"

    def __init__(self, webhook: str, token: str, *, route: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        receiver = {"url": webhook, "http_config": {"authorization": {"credentials": token}}}
        grouping = {"group_by": ["namespace", "alertname"], "group_wait": "1s", "group_interval": "2s"}
        config = {
            "route": {"receiver": "inquest", **grouping, **(route or {})},
            "receivers": [{"name": "default"}, {"name": "inquest", "webhook_configs": [receiver]}],
        }
        (self.folder / "alertmanager.yml").write_text(json.dumps(config))

    def command(self) -> list[str | Path]:
        return [
            self.program(),
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]

    def fire(self, *alerts: Mapping[str, Any]) -> None:
        """Each alert has `labels`, and may have `annotations`, `startsAt` and `endsAt`."""
        http.post(f"{self.url}/api/v2/alerts", json=alerts).raise_for_status()
