"""Jaeger, Tempo and Loki, through httpx."""

import ssl
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import httpx

from inquest.sources.access import Access, tls_context
from inquest.sources.client import HEADERS, IDLE, Attempt, Broken, Client, Params


class HttpClient(Client[httpx.Client]):
    def get(self, path: str, params: Params | None = None) -> bytes:
        return self.call(partial(self._send, path, params))

    def json(self, path: str, params: Params | None = None) -> Any:
        return self.decode(self.get(path, params))

    def _connect(self, access: Access) -> httpx.Client:
        limits = httpx.Limits(max_keepalive_connections=self._limits.concurrency, keepalive_expiry=IDLE)
        return httpx.Client(verify=tls_context(access.tls, self.url), headers=HEADERS, limits=limits)

    def _send(self, path: str, params: Params | None, attempt: Attempt[httpx.Client]) -> bytes:
        client, access, timeout = attempt
        try:
            request = client.build_request(
                "GET",
                self.url + path,
                params=params,
                headers=access.headers,
                timeout=timeout,
                extensions={"sni_hostname": access.tls.server_name} if access.tls.server_name else None,
            )
            with closing(self._headers(client, request, timeout + self._limits.timeout / 2)) as response:
                return self._body(response.status_code, _unpacked(response, self.max_bytes), attempt)
        except httpx.TimeoutException as error:
            raise TimeoutError from error
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
            raise Broken(error, connected=not isinstance(error, httpx.ConnectError)) from error

    def _headers(self, client: httpx.Client, request: httpx.Request, seconds: float) -> httpx.Response:
        """httpx times each read, so headers that trickle could take for ever. Closing the client ends them."""

        def give_up() -> None:
            with self._lock:
                if self._connected and self._connected[1] is client:
                    self._connected = None
            client.close()

        watchdog = threading.Timer(seconds, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            return client.send(request, stream=True)
        except (httpx.TransportError, RuntimeError) as error:
            if client.is_closed:
                raise httpx.ReadTimeout("trickling") from error
            raise
        finally:
            watchdog.cancel()


def _unpacked(response: httpx.Response, max_bytes: int) -> Iterator[bytes]:
    """The body. Some proxies compress it unasked, and a small piece may then unpack to any size."""
    if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
        yield from response.iter_raw()
        return
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for piece in response.iter_raw():
        try:
            yield unpacker.decompress(piece, max_bytes + 1)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from error
        if unpacker.eof:
            return
