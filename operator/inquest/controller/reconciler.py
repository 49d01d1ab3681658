"""What each Investigation needs next, and when: a run, a review of its alerts, a notification, a look or its expiry.

It acts on current state. A change or a timer only wakes an Investigation's task, which reads the object afresh and
does the one thing that is due. Between duties, all that is kept of an Investigation is a timer.
"""

import asyncio
import logging
import time
from typing import Literal

from inquest.controller.api import ApiError, Gone
from inquest.controller.claims import claimable_at
from inquest.controller.following import Follower, next_look
from inquest.controller.followups import FollowUps, next_review
from inquest.controller.notifications import Notifier, next_delivery
from inquest.controller.runs import Replica, Run
from inquest.controller.stored import Ref, Stored
from inquest.settings.controller import ControllerSettings

RETRY = 2.0  # seconds after a failure: soon, yet an API server that is coming back is not flooded
SURPRISE = 60.0  # seconds after an error that is not the API server's, and so is unlikely to pass

Duty = Literal["run", "review", "notify", "watch", "expire"]

log = logging.getLogger(__name__)


def next_duty(stored: Stored, settings: ControllerSettings) -> tuple[float, Duty] | None:
    if "deletionTimestamp" in stored.metadata:
        return None
    duties: list[tuple[float, Duty]] = []
    if (at := next_review(stored, settings.webhook.join)) is not None:
        duties.append((at, "review"))
    # A follow-up is announced only once its review has found it to be news.
    if (delivery := next_delivery(stored)) and not ((ledger := stored.triggers) and ledger.provisional):
        duties.append((delivery[0], "notify"))
    if (at := claimable_at(stored)) is not None:
        duties.append((at, "run"))
    if (at := next_look(stored)) is not None:
        duties.append((at, "watch"))
    if not duties and (triggers := stored.triggers) and (finished := stored.workflow.finished_at):
        duties.append((max(triggers.last_firing, finished).timestamp() + settings.operator.retention, "expire"))
    return min(duties, default=None)


class Reconciler:
    def __init__(self, replica: Replica, follower: Follower) -> None:
        self._follower = follower
        self._replica = replica
        self._notifier = Notifier(replica.settings.notify, replica.api, replica.events)
        self._follow_ups = FollowUps(replica.settings, replica.api, replica.events)
        self._timers: dict[Ref, asyncio.TimerHandle] = {}
        self._tasks: dict[Ref, asyncio.Task[None]] = {}
        self._seeing_through: set[Ref] = set()
        self._woken: set[Ref] = set()
        self._stopping = False

    def changed(self, stored: Stored) -> None:
        if "deletionTimestamp" in stored.metadata:
            self.deleted(stored.ref)
        else:
            duty = next_duty(stored, self._replica.settings)
            self._plan(stored.ref, duty[0] - time.time() if duty else None)

    def deleted(self, ref: Ref) -> None:
        self._plan(ref, None)
        if (task := self._tasks.get(ref)) and ref not in self._seeing_through:
            task.cancel()

    async def stop(self) -> None:
        """Hand the runs back. A review or a notification under way is seen through, or it would be done twice."""
        self._stopping = True
        for ref, task in self._tasks.items():
            if ref not in self._seeing_through:
                task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _plan(self, ref: Ref, delay: float | None) -> None:
        if timer := self._timers.pop(ref, None):
            timer.cancel()
        if delay is not None:
            self._timers[ref] = asyncio.get_running_loop().call_later(max(delay, 0), self._wake, ref)

    def _wake(self, ref: Ref) -> None:
        self._plan(ref, None)
        if ref in self._tasks:
            self._woken.add(ref)
        elif not self._stopping:
            self._tasks[ref] = asyncio.create_task(self._attend(ref))
            self._tasks[ref].add_done_callback(lambda _: self._attended(ref))

    def _attended(self, ref: Ref) -> None:
        del self._tasks[ref]
        self._seeing_through.discard(ref)
        if ref in self._woken:
            self._woken.remove(ref)
            self._wake(ref)

    async def _attend(self, ref: Ref) -> None:
        try:
            stored = await self._replica.api.get(ref)
            duty = next_duty(stored, self._replica.settings)
            if duty is None or duty[0] > time.time():
                self.changed(stored)
                return
            if duty[1] == "run":
                await Run(self._replica, stored).carry_out()
            elif duty[1] == "watch":
                await self._follower.follow(stored)
            elif duty[1] == "review":
                self._seeing_through.add(ref)
                await self._follow_ups.review(stored)
            elif duty[1] == "notify":
                self._seeing_through.add(ref)
                await self._notifier.attempt(stored)
            else:
                await self._replica.api.delete(stored)
                log.info("Expired.", extra={"investigation": ref})
            self._woken.add(ref)
        except Gone:
            self._plan(ref, None)
        except ApiError as error:
            log.warning("%s", error, extra={"investigation": ref})
            self._plan(ref, RETRY)
        except Exception:
            log.exception("It could not be attended to.", extra={"investigation": ref})
            self._plan(ref, SURPRISE)
