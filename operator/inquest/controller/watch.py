"""Hearing of changes: kopf's watch, checked against a periodic list.

kopf is used for its event handlers alone, so it adds no finalizers or annotations and needs no peering. A watch can
die without a sound, and from inside that looks like a quiet cluster. The list tells the two apart, hands on what was
missed, and so gives liveness something true to report.
"""

import asyncio
import itertools
import logging
import signal
import time
from collections.abc import Callable
from typing import Any, NoReturn

import kopf

from inquest.controller.api import Api, ApiError, Gone, scopes
from inquest.controller.reconciler import RETRY, Reconciler
from inquest.controller.stored import Ref, Stored
from inquest.resource.investigation import GROUP, PLURAL, VERSION
from inquest.settings.controller import OperatorSettings

log = logging.getLogger(__name__)


class Watch:
    def __init__(self, settings: OperatorSettings, api: Api, reconciler: Reconciler) -> None:
        self._settings, self._api, self._reconciler = settings, api, reconciler
        self._versions: dict[Ref, str] = {}
        # Each listed namespace has a watch of its own; the key None stands for the one on all namespaces.
        self._heard: dict[str | None, float] = {}
        self._missing_since: dict[str | None, float] = {}

    def lag(self) -> float:
        """For how long a watch has said nothing although it has missed a change."""
        return max((time.monotonic() - since for since in self._missing_since.values()), default=0.0)

    async def follow(self, on_signal: Callable[[], None]) -> NoReturn:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True  # so that no right to list CRDs or namespaces is needed
        settings.networking.connect_timeout = 10
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = itertools.repeat(RETRY)
        settings.watching.reconnect_backoff = 0.5
        settings.watching.chunk_size = 200
        settings.queueing.idle_timeout = 1
        settings.process.ultimate_exiting_timeout = None

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.ConnectionInfo:
            return self._api.login()

        @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
        async def event(event: kopf.RawEvent, **_: Any) -> None:
            stored = Stored(dict(event["object"]))
            scope = stored.ref.namespace if self._settings.namespaces else None
            self._heard[scope] = time.monotonic()
            self._missing_since.pop(scope, None)
            if event["type"] == "DELETED":
                self._deleted(stored.ref)
            else:
                self._changed(stored)

        while True:
            tasks = await kopf.spawn_tasks(
                registry=registry,
                settings=settings,
                standalone=True,
                clusterwide=not self._settings.namespaces,
                namespaces=self._settings.namespaces,
            )
            for number in (signal.SIGINT, signal.SIGTERM):  # kopf has just taken them for itself
                asyncio.get_running_loop().add_signal_handler(number, on_signal)
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            log.warning("The watch ended, and is started again.")
            await asyncio.sleep(RETRY)

    async def audit(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._settings.resync)
            for scope in scopes(self._settings.namespaces):
                try:
                    await self._compare(scope)
                except ApiError as error:
                    self._missing_since.pop(scope, None)  # the fault is not the watch's, and a restart would not help
                    log.warning("%s", error)

    async def _compare(self, scope: str | None) -> None:
        began = time.monotonic()
        known = {ref: version for ref, version in self._versions.items() if scope in (None, ref.namespace)}
        listed = {each.ref: each.metadata["resourceVersion"] async for each in self._api.list(scope, whole=False)}
        missed = [ref for ref in known | listed if listed.get(ref) != self._versions.get(ref) == known.get(ref)]
        # A sound watch misses deletions when it has to start afresh, so those are not held against it.
        if any(ref in listed for ref in missed) and self._heard.get(scope, 0.0) < began:
            self._missing_since.setdefault(scope, began)
        for ref in missed:
            try:
                stored = await self._api.get(ref)
            except Gone:
                self._deleted(ref)
                continue
            if self._versions.get(ref) == known.get(ref):  # Or else the watch has brought a newer one meanwhile.
                self._changed(stored)

    def _changed(self, stored: Stored) -> None:
        self._versions[stored.ref] = stored.metadata["resourceVersion"]
        try:
            self._reconciler.changed(stored)
        except ValueError:
            log.exception("Its status cannot be read.", extra={"investigation": stored.ref})

    def _deleted(self, ref: Ref) -> None:
        self._versions.pop(ref, None)
        self._reconciler.deleted(ref)
