"""Prometheus, through prometheus-api-client. Its session limits the size of an answer, and sees the warnings."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import requests
from prometheus_api_client.prometheus_connect import PrometheusConnect
from requests.adapters import HTTPAdapter
from requests.cookies import RequestsCookieJar

from inquest.evidence.redaction import redact
from inquest.sources import pools
from inquest.sources.access import Access, tls_context
from inquest.sources.client import HEADERS, Attempt, Client

T = TypeVar("T")


class Connections(HTTPAdapter):
    """What lasts from one request to the next, with the TLS context that every back end gets."""

    def __init__(self, url: str, access: Access, size: int) -> None:
        context = tls_context(access.tls, url)
        self._tls = {"ssl_context": context, "cert_reqs": context.verify_mode}
        self._server_name = access.tls.server_name
        super().__init__(pool_maxsize=size)
        self.cookies = RequestsCookieJar()  # A load balancer may use one to keep a client with one replica.
        proxy = requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url))
        self.proxies = {"all": proxy if "://" in proxy else f"http://{proxy}"} if proxy else {}
        pools.limit(self.proxy_manager_for(self.proxies["all"]) if proxy else self.poolmanager)

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, _ = super().build_connection_pool_key_attributes(*args, **options)
        return host, self._tls | {"server_hostname": self._server_name} if host["scheme"] == "https" else {}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context does the verifying. `requests` would add the public authorities to a private one."""


class PromClient(Client[Connections]):
    def ask(self, request: Callable[[PrometheusConnect], T]) -> tuple[T, list[str]]:
        """The library's result, and the warnings of missing data that it drops."""
        with self.parsing():
            return self.call(partial(self._send, request))

    def _connect(self, access: Access) -> Connections:
        return Connections(self.url, access, self._limits.concurrency)

    def _send(self, request: Callable[[PrometheusConnect], T], attempt: Attempt[Connections]) -> tuple[T, list[str]]:
        connections, access, timeout = attempt
        warnings: list[str] = []

        def read(response: Any, **_: Any) -> None:
            with pools.chunks(response.raw) as chunks:
                answer = self.decode(self._body(response.status_code, chunks, attempt))
            if answer["status"] != "success" or response.status_code != 200:
                raise ValueError("not a success")
            warnings.extend(_warnings(answer))
            response.json = lambda: {"data": None} | answer  # Parsed once, and faster than `requests` would.

        session = requests.Session()
        session.trust_env = False  # Or a .netrc would replace the credentials of the settings.
        session.cookies, session.hooks = connections.cookies, {"response": [read]}
        headers, proxies = HEADERS | access.headers, connections.proxies
        prometheus = PrometheusConnect(self.url, headers, proxy=proxies, session=session, timeout=cast(int, timeout))
        session.adapters.clear()  # The library's own would retry a second time.
        session.mount("http", connections)
        with pools.plain_errors(requests.RequestException):
            return request(prometheus), warnings


def _warnings(answer: Any) -> list[str]:
    notes = [redact(str(note))[:300] for note in answer.get("warnings") or []]
    notes += ["some storage nodes did not answer"] if answer.get("isPartial") else []
    # Thanos's warnings say that data is missing. PromQL's own remarks on a query do not.
    notes = [note for note in notes if not note.startswith(("PromQL info", "PromQL warning"))]
    return [f"Prometheus warned that its answer may be partial: {note}" for note in notes]
