"""Events, posted in the background and in order, so that no run waits for one. The status is the record; an Event
that cannot be posted is counted and dropped.
"""

import asyncio
import logging
import time
from typing import NoReturn

from inquest.controller import metrics
from inquest.controller.api import Api, ApiError
from inquest.controller.stored import Json, Ref
from inquest.resource.base import moment
from inquest.resource.investigation import GROUP, KIND, VERSION

BACKLOG = 2000  # the steps of a few hundred runs
MESSAGE = 1024  # characters: what the API server allows in an Event's note

log = logging.getLogger(__name__)


class Events:
    def __init__(self, api: Api, replica: str) -> None:
        self._api, self._replica = api, replica
        self._queue: asyncio.Queue[Json] = asyncio.Queue(BACKLOG)

    def say(self, ref: Ref, reason: str, message: str, *, warning: bool = False) -> None:
        log.log(logging.WARNING if warning else logging.INFO, "%s: %s", reason, message, extra={"investigation": ref})
        now = moment(time.time()).isoformat()
        event = {
            # Within one second `kubectl describe` keeps the order of the names.
            "metadata": {"name": f"{ref.name[:200].rstrip('.-')}.{time.time_ns():x}", "namespace": ref.namespace},
            "involvedObject": {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, **ref._asdict()},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:MESSAGE],
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "source": {"component": "inquest"},
            "reportingInstance": self._replica,
        }
        try:
            self._queue.put_nowait(event)
        except asyncio.QueueFull:
            metrics.EVENTS_DROPPED.inc()

    async def post(self) -> NoReturn:
        while True:
            event = await self._queue.get()
            try:
                await self._api.request("POST", f"/api/v1/namespaces/{event['metadata']['namespace']}/events", event)
            except ApiError as error:
                metrics.EVENTS_DROPPED.inc()
                log.warning("An Event was dropped. %s", error)
            self._queue.task_done()

    async def flush(self) -> None:
        await self._queue.join()
