"""Staying with a confirmed incident until its symptom ends, its cause goes without it, or the time is up.

A replica books each look in the status before it takes it, so several replicas cost the sources no more than one. The
write that stores an outcome also lists who is owed it. A replica that dies in between has lost only that look.
"""

import asyncio
import time
from collections.abc import Callable

from inquest.controller import metrics, notifications
from inquest.controller.api import Api
from inquest.controller.events import Events
from inquest.controller.stored import Json, Stored
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis, Phase
from inquest.resource.recovery import Outcome, Recovery
from inquest.resource.spec import Spec
from inquest.settings.controller import OperatorSettings

AT_ONCE = 2  # looks. They have threads of their own, so a slow back end cannot keep the workers from new incidents.

Look = Callable[[str, Spec, Diagnosis, Recovery, bool], Recovery]
"""Measures again, from a namespace, a spec, the verdict, what is known so far and whether it is the last time."""

_EVENTS = {
    Outcome.RECOVERED: "The symptom has ended.",
    Outcome.CAUSE_REMAINS: "The symptom has ended, though the cause is still there.",
    Outcome.PERSISTS: "The cause is gone, but the symptom goes on.",
    Outcome.EXPIRED: "No recovery was seen within operator.follow.",
}


def next_look(stored: Stored) -> float | None:
    if stored.status.get("phase") != Phase.CONFIRMED or "watch" not in stored.status.get("work", {}):
        return None
    if (recovery := stored.recovery).outcome is not Outcome.FOLLOWING:
        return None
    return recovery.work.next_look.timestamp() if recovery.work.next_look else 0.0


class Follower:
    def __init__(self, limits: OperatorSettings, api: Api, events: Events, look: Look) -> None:
        self._limits, self._api, self._events, self._look = limits, api, events, look
        self._turn = asyncio.Semaphore(AT_ONCE)

    async def follow(self, stored: Stored) -> None:
        booked: Recovery | None = None

        def book(stored: Stored) -> Json:
            nonlocal booked
            booked, due = None, next_look(stored)
            if due is None or due > time.time():
                return stored.status
            booked = stored.recovery
            booked.work.next_look = moment(time.time() + self._limits.follow_interval + 0.999)
            return stored.showing(stored.diagnosis, stored.workflow, time.time(), booked)

        async with self._turn:
            stored = await self._api.update(stored, book)
            if booked is None:
                return
            finished, verdict = stored.workflow.finished_at, Diagnosis.model_validate(stored.diagnosis)
            last = not finished or time.time() >= finished.timestamp() + self._limits.follow
            found = await asyncio.to_thread(self._look, stored.ref.namespace, stored.spec, verdict, booked, last)
        stands = False

        def note(stored: Stored) -> Json:
            nonlocal stands
            if not (stands := "recovery" in stored.status and stored.recovery == booked):
                return stored.status
            workflow = stored.workflow
            # A verdict that was announced as recovered needs no second message.
            if found.outcome not in (Outcome.FOLLOWING, Outcome.EXPIRED) and stored.explained:
                workflow.notifications = notifications.sequel(workflow, found.outcome)
            return stored.showing(stored.diagnosis, workflow, time.time(), found)

        await self._api.insist(stored, note)
        if stands and found.outcome is not Outcome.FOLLOWING:
            metrics.OUTCOMES.labels(found.outcome).inc()
            self._events.say(stored.ref, found.outcome, _EVENTS[found.outcome], warning=not found.outcome.recovered)
