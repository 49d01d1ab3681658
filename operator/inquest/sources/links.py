"""Links that open a query in Prometheus's or Grafana's own pages."""

import json
import math
from datetime import UTC, datetime
from urllib.parse import urlencode

from inquest.evidence.tables import Window
from inquest.settings.sources import Backend, SourceSettings
from inquest.sources.access import without_credentials

LEAD_IN = 600  # Seconds shown before a graph's window, so that the change can be seen.


def explore(settings: SourceSettings, backend: Backend, query: dict[str, str], window: Window) -> str | None:
    if not (settings.grafana.public_url and backend.datasource):
        return None
    pane = {
        "datasource": backend.datasource,
        "queries": [{"refId": "A", "datasource": {"uid": backend.datasource}, **query}],
        "range": {"from": str(int(window.start * 1000)), "to": str(int(window.end * 1000))},
    }
    params = {"schemaVersion": 1, "panes": json.dumps({"a": pane}, separators=(",", ":"))}
    return f"{without_credentials(settings.grafana.public_url)}/explore?{urlencode(params)}"


def graph(settings: SourceSettings, promql: str, window: Window) -> str | None:
    window = Window(window.start - LEAD_IN, window.end)
    link = explore(settings, settings.prometheus, {"expr": promql}, window)
    if link or not settings.prometheus.public_url:
        return link
    end = datetime.fromtimestamp(math.ceil(window.end), UTC).strftime("%Y-%m-%d %H:%M:%S")
    params = {"g0.expr": promql, "g0.tab": 0, "g0.range_input": f"{math.ceil(window.seconds)}s", "g0.end_input": end}
    return f"{without_credentials(settings.prometheus.public_url)}/graph?{urlencode(params)}"
