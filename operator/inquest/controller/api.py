"""The controller's requests to the API server: the Kubernetes client, called from the event loop.

Every change of a status goes through `update`, and so has a `resourceVersion` precondition.
"""

import asyncio
import logging
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import kopf
from kubernetes.client import Configuration
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_fixed

from inquest.controller import metrics
from inquest.controller.stored import Json, Ref, Stored
from inquest.errors import InquestError, SourceError
from inquest.settings.sources import Limits
from inquest.sources.access import tls_context
from inquest.sources.client import Attempt, Refusal, Unreachable
from inquest.sources.kubeclient import METADATA_ONLY, KubeClient, access, investigations

TIMEOUT = 10  # seconds: a healthy API server answers in milliseconds, and every caller can try again
THREADS = 32  # requests at once: the webhook takes half of them at most
PAGE = 200  # objects: a few megabytes at most
MAX_OBJECT = 3 << 19  # bytes: the most that etcd stores
STARTUP_TRIES = 15  # half a minute for an API server that is restarting
CRD_TRIES = 3  # a few seconds for a CRD that was only just applied

T = TypeVar("T")

log = logging.getLogger(__name__)


class ApiError(InquestError):
    """The API server refused a request, or could not be reached (code 0)."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Gone(ApiError):
    """The API server says that the object, or its namespace, does not exist or is being deleted."""


class _Direct(KubeClient):
    """Sends each read at once, and once. The controller has its own retries, and must not rest while claims lapse."""

    def call(self, send: Callable[[Attempt[Any]], T]) -> T:
        return self.once(send)


class Api:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._client = _Direct(configuration, Limits(timeout=TIMEOUT, concurrency=THREADS))
        self._client.max_bytes = PAGE * MAX_OBJECT
        self._threads = ThreadPoolExecutor(THREADS, "inquest-api")

    def login(self) -> kopf.ConnectionInfo:
        """The current credentials, with the same TLS context as every other connection to the API server."""
        config, now = self._configuration, access(self._configuration)
        scheme, _, token = now.headers.get("Authorization", "").partition(" ")

        class Login(kopf.ConnectionInfo):
            def as_ssl_context(self) -> ssl.SSLContext:
                return tls_context(now.tls, config.host)

        return Login(server=config.host, scheme=scheme or None, token=token or None, proxy_url=now.proxy)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    async def wait_until_served(self, namespace: str | None) -> None:
        """For the start: fails if the namespace's Investigations cannot be listed soon."""

        def enough(state: RetryCallState) -> bool:
            error: Any = state.outcome and state.outcome.exception()
            if error.code == 404 and state.attempt_number >= CRD_TRIES:
                raise InquestError("The cluster has no Investigation CRD: run `kubectl apply -f crds/`.") from error
            log.warning("%s", error)
            return state.attempt_number >= STARTUP_TRIES

        retry = retry_if_exception(lambda error: isinstance(error, ApiError))
        read = partial(self._client.get, investigations(namespace), {"limit": 1})
        await AsyncRetrying(retry=retry, wait=wait_fixed(2), stop=enough, reraise=True)(self._run, read)

    async def request(self, method: str, path: str, body: Json | None = None) -> Json:
        send = partial(self._client.json, path) if body is None else partial(self._client.write, method, path, body)
        return dict(await self._run(send))

    async def list(self, namespace: str | None, *, whole: bool = True, labels: str = "") -> AsyncIterator[Stored]:
        params, more = {"limit": PAGE, "labelSelector": labels}, True
        pages = self._client.pages(investigations(namespace), params, headers=None if whole else METADATA_ONLY)
        while more:
            items, more = await self._run(partial(next, pages))
            for item in items:
                yield Stored(item)

    async def get(self, ref: Ref) -> Stored:
        return _same(ref, await self.request("GET", investigations(ref.namespace, ref.name)))

    async def create(self, namespace: str, body: Json) -> Stored:
        return Stored(await self.request("POST", investigations(namespace), body))

    async def delete(self, stored: Stored) -> None:
        """Delete it, unless it has changed since it was read."""
        conditions = {"preconditions": {key: stored.metadata[key] for key in ("uid", "resourceVersion")}}
        await self.request("DELETE", investigations(stored.ref.namespace, stored.ref.name), conditions)

    async def update(self, stored: Stored, change: Callable[[Stored], Json]) -> Stored:
        """Replace the status with what `change` makes of the object. It is called in a thread, once for each try."""
        ref, abandoned = stored.ref, threading.Event()

        def fields(body: Json) -> Json | None:
            if abandoned.is_set():
                return None
            current = _same(ref, body)
            return None if (status := change(current)) == current.status else {"status": status}

        path = investigations(ref.namespace, ref.name)
        try:
            update = partial(self._client.update, path, fields, known=stored.body, subresource="status")
            return Stored(await self._run(update))
        finally:
            abandoned.set()  # A thread cannot be cancelled, but it need not try again.

    async def insist(self, stored: Stored, change: Callable[[Stored], Json]) -> Stored:
        """`update`, for work that must not be lost: it outlasts an outage, and fails only if it can never succeed."""

        def may_pass(error: BaseException) -> bool:
            return isinstance(error, ApiError) and not isinstance(error, Gone) and error.code not in (400, 413, 422)

        return await AsyncRetrying(retry=retry_if_exception(may_pass), wait=wait_fixed(1))(self.update, stored, change)

    async def _run(self, request: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(2 * TIMEOUT):  # It may have to wait for a thread.
                return await asyncio.get_running_loop().run_in_executor(self._threads, request)
        except (SourceError, TimeoutError) as error:
            failure = _translated(error)
            if failure.code != 409 and not isinstance(failure, Gone):
                metrics.API_ERRORS.inc()
            raise failure from error


def scopes(namespaces: list[str]) -> list[str | None]:
    """What to list and watch: each of the namespaces, or with None all of them at once."""
    return [*namespaces] or [None]


def _same(ref: Ref, body: Json) -> Stored:
    stored = Stored(body)
    if ref.uid and stored.ref != ref:
        raise Gone(404, f"{ref} was deleted, and another has its name.")
    return stored


def _translated(error: Exception) -> ApiError:
    if not isinstance(error, Refusal):
        cause = error.cause if isinstance(error, Unreachable) else str(error)
        return ApiError(0, f"The API server cannot be reached: {cause or 'timed out'}")
    # A 404 that names nothing is about the route, as while the API server starts, and not about the object.
    details = error.details or {}
    ending = any(cause.get("reason") == "NamespaceTerminating" for cause in details.get("causes", []))
    if ending or (error.status == 404 and "name" in details):
        return Gone(error.status, error.reason)
    return ApiError(error.status, f"The API server answered {error.status}: {error.reason}")
