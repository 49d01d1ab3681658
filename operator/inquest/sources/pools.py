"""Time limits and errors of urllib3, on which both `kubernetes` and `prometheus-api-client` send their requests."""

import http.client
import io
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import urllib3
from urllib3.exceptions import HTTPError, InsecureRequestWarning, NewConnectionError

from inquest.errors import SourceError
from inquest.sources.client import IDLE, Broken

CHUNK = 1 << 18
OVERTIME = 1.5  # Times the timeout. An answer that began in time may take a little longer to arrive.

urllib3.disable_warnings(InsecureRequestWarning)  # Verification is off only where a setting says so.


class _Reader(io.RawIOBase):
    """A socket's timeout is for each read, so an answer that trickles could take for ever."""

    def __init__(self, raw: Any, seconds: float) -> None:
        self._raw, self._deadline = raw, time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_Reader(self.fp.detach(), OVERTIME * (sock.gettimeout() or IDLE)))


def limit(manager: urllib3.PoolManager) -> None:
    """Gives each of the manager's answers a deadline, and lets its idle connections expire."""
    manager.pool_classes_by_scheme = {name: _limited(pool) for name, pool in manager.pool_classes_by_scheme.items()}


def _limited(pool: Any) -> Any:
    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        response_class, used = _Response, 0.0

        def getresponse(self) -> Any:
            self.used = time.monotonic()
            return super().getresponse()

        @property
        def is_connected(self) -> bool:
            return time.monotonic() - self.used < IDLE and super().is_connected

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


@contextmanager
def chunks(response: urllib3.HTTPResponse) -> Iterator[Iterator[bytes]]:
    """The body, unpacked a piece at a time. The connection is used again only if all of it was read."""
    with closing(response):
        yield response.stream(CHUNK, decode_content=True)


@contextmanager
def plain_errors(wrapper: type[Exception]) -> Iterator[None]:
    """Raises TimeoutError or Broken for what lies inside urllib3's errors, and a library's `wrapper` of them."""
    try:
        yield
    except (wrapper, HTTPError) as error:
        chain: list[BaseException] = [error]
        while (inner := chain[-1].__cause__ or chain[-1].__context__) and not isinstance(inner, SourceError):
            chain.append(inner)
        if any(isinstance(each, TimeoutError) for each in chain):
            raise TimeoutError from error
        raise Broken(chain[-1], connected=not any(isinstance(each, NewConnectionError) for each in chain)) from error
