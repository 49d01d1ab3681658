"""The operator's requests to the API server, in plain JSON.

The `kubernetes` package finds the credentials. Its models are not used: they cost more memory than the rest of the
operator. Every change of a status goes through `update`, and so has a `resourceVersion` precondition.
"""

import asyncio
import json
import random
import ssl
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
import kopf
from kubernetes.client import Configuration

from inquest.controller import metrics
from inquest.controller.stored import Json, Ref, Stored
from inquest.errors import InquestError
from inquest.resource.investigation import GROUP, PLURAL, VERSION
from inquest.sources.http import tls_context
from inquest.sources.kubernetes import access

TIMEOUT = 10  # seconds: a healthy API server answers in milliseconds, and every caller can try again
PAGE = 200  # objects: a few megabytes at most
CONFLICTS = 12  # each one means that another writer got through, so this many in a row is rare even in a storm
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(InquestError):
    """The API server refused a request, or could not be reached (code 0)."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Gone(ApiError):
    """The API server says that the object, or its namespace, does not exist or is being deleted."""


class Api:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        login = self.login()
        self._server = login.server.rstrip("/")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=login.as_ssl_context()),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT),
            proxy=login.proxy_url,
        )

    def login(self) -> kopf.ConnectionInfo:
        """The current credentials, with the same TLS context as every other connection to the API server."""
        config, now = self._configuration, access(self._configuration)
        scheme, _, token = now.headers.get("Authorization", "").partition(" ")

        class Login(kopf.ConnectionInfo):
            def as_ssl_context(self) -> ssl.SSLContext:
                return tls_context(now.tls, config.host)

        return Login(server=config.host, scheme=scheme or None, token=token or None, proxy_url=now.proxy)

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: Json | None = None, *, accept: str = "application/json", **params: Any
    ) -> Json:
        try:
            async with self._session.request(
                method,
                self._server + path,
                json=body,
                params=params,
                headers={"Accept": accept, **access(self._configuration).headers},
                server_hostname=self._configuration.tls_server_name,
            ) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            metrics.API_ERRORS.inc()
            raise ApiError(0, f"The API server cannot be reached: {str(error) or 'timed out'}") from error
        answer: Json = json.loads(text) if response.content_type == "application/json" else {"message": text}
        if response.ok:
            return answer
        # A 404 that names nothing is about the route, as while the API server starts, and not about the object.
        details = answer.get("details", {})
        ending = any(cause.get("reason") == "NamespaceTerminating" for cause in details.get("causes", []))
        if ending or (response.status == 404 and "name" in details):
            raise Gone(response.status, answer["message"])
        if response.status != 409:
            metrics.API_ERRORS.inc()
        raise ApiError(response.status, f"The API server answered {response.status}: {answer.get('message', '')[:600]}")

    async def list(self, namespace: str | None, *, whole: bool = True, labels: str = "") -> AsyncIterator[Stored]:
        params: Json = {"limit": PAGE, "labelSelector": labels}
        while True:
            accept = "application/json" if whole else METADATA_ONLY
            page = await self.request("GET", path(namespace), accept=accept, **params)
            for item in page["items"] or []:
                yield Stored(item)
            if not page["metadata"].get("continue"):
                return
            params["continue"] = page["metadata"]["continue"]

    async def get(self, ref: Ref) -> Stored:
        stored = Stored(await self.request("GET", f"{path(ref.namespace)}/{ref.name}"))
        if ref.uid and stored.ref != ref:
            raise Gone(404, f"{ref} was deleted, and another has its name.")
        return stored

    async def create(self, namespace: str, body: Json) -> Stored:
        return Stored(await self.request("POST", path(namespace), body))

    async def delete(self, stored: Stored) -> None:
        """Delete it, unless it has changed since it was read."""
        conditions = {"preconditions": {key: stored.metadata[key] for key in ("uid", "resourceVersion")}}
        await self.request("DELETE", f"{path(stored.ref.namespace)}/{stored.ref.name}", conditions)

    async def update(self, stored: Stored, change: Callable[[Stored], Json]) -> Stored:
        """Replace the status with what `change` makes of the object, reading it again after each conflict."""
        for attempt in range(CONFLICTS):
            status = change(stored)
            if status == stored.status:
                return stored
            body = stored.body | {"status": status, "metadata": stored.metadata | {"managedFields": None}}
            try:
                return Stored(await self.request("PUT", f"{path(stored.ref.namespace)}/{stored.ref.name}/status", body))
            except ApiError as error:
                if error.code != 409:
                    raise
            await asyncio.sleep(random.uniform(0, 0.01 * attempt))
            stored = await self.get(stored.ref)
        raise ApiError(409, f"{stored.ref} keeps being changed by others.")

    async def insist(self, stored: Stored, change: Callable[[Stored], Json]) -> Stored:
        """`update`, for work that must not be lost: it outlasts an outage, and fails only if it can never succeed."""
        while True:
            try:
                return await self.update(stored, change)
            except ApiError as error:
                if isinstance(error, Gone) or error.code in (400, 413, 422):
                    raise
            await asyncio.sleep(1)


def scopes(namespaces: list[str]) -> list[str | None]:
    """What to list and watch: each of the namespaces, or with None all of them at once."""
    return [*namespaces] or [None]


def path(namespace: str | None) -> str:
    return f"/apis/{GROUP}/{VERSION}{f'/namespaces/{namespace}' if namespace else ''}/{PLURAL}"
