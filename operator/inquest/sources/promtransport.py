"""Sends prometheus-api-client's requests through the shared HTTP client, with its credentials and limits."""

import threading
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from prometheus_api_client.prometheus_connect import PrometheusConnect
from requests.adapters import BaseAdapter

from inquest.evidence.redaction import redact
from inquest.sources.http import Client


class _Parsed(requests.Response):
    """An answer that the client has already parsed, several times faster than `requests` would."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.status_code, self._body, self._content = 200, body, b""

    def json(self, **_: Any) -> Any:
        return self._body


class Transport(BaseAdapter):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client, self._last = client, threading.local()

    @property
    def warnings(self) -> list[str]:
        """Those of this thread's last answer, which PrometheusConnect drops."""
        return list(self._last.warnings)

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        url = urlsplit(str(request.url))
        body = self._client.json(url.path[url.path.rindex("/api/v1/") :], dict(parse_qsl(url.query)))
        if body["status"] != "success":
            raise ValueError("not a success")
        body.setdefault("data", None)
        notes = [redact(str(note))[:300] for note in body.get("warnings") or []]
        notes += ["some storage nodes did not answer"] if body.get("isPartial") else []
        # Thanos's warnings say that data is missing. PromQL's own remarks on a query do not.
        self._last.warnings = [note for note in notes if not note.startswith(("PromQL info", "PromQL warning"))]
        return _Parsed(body)

    def close(self) -> None:
        """The client belongs to the caller."""


def connect(client: Client) -> tuple[PrometheusConnect, Transport]:
    session, transport = requests.Session(), Transport(client)
    session.trust_env = False  # Proxies and credentials are the client's business.
    prometheus = PrometheusConnect(client.url, session=session)
    session.adapters.clear()
    session.mount("http", transport)
    return prometheus, transport
