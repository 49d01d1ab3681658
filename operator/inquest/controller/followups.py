"""After a verdict: every alert is either explained by a confirmed cause, or gets investigated.

The alerts that are still waiting move together to one follow-up Investigation. If that finds nothing new, its alerts
move back and it is deleted unannounced, so one cause leaves one Investigation and one notification. Each move first
adds and then removes, and may be repeated, so a replica that dies halfway loses no alert.
"""

import hashlib
import time
from datetime import timedelta

from inquest.controller import notifications
from inquest.controller.api import Api, ApiError, Gone
from inquest.controller.events import Events
from inquest.controller.incidents import SAME_ONSET, Ledger, investigation_of, severity
from inquest.controller.stored import Json, Ref, Stored
from inquest.resource.base import moment
from inquest.resource.investigation import ORIGIN, AlertRule, Triggers
from inquest.resource.spec import Spec
from inquest.settings.controller import ControllerSettings

NOTHING_WRONG = ("NoAnomaly", "NoImpact", "NotReproduced")
LINGER = 2  # times `join`: how long an alert may outlast its symptom, since its rule averages over minutes


def next_review(stored: Stored, join: float) -> float | None:
    if not stored.finished or not (triggers := stored.triggers):
        return None
    if triggers.provisional or any(rule.state in ("Asked", "Waiting") for rule in triggers.alerts):
        return 0.0
    return _overdue_at(stored, join) if any(map(_explained_and_firing, triggers.alerts)) else None


def _overdue_at(stored: Stored, join: float) -> float | None:
    """When a symptom that has ended no longer explains an alert."""
    ended = stored.recovery.ended_at
    return ended.timestamp() + LINGER * join if ended else None


def _explained_and_firing(rule: AlertRule) -> bool:
    return rule.state == "Explained" and bool(rule.firing)


class FollowUps:
    def __init__(self, settings: ControllerSettings, api: Api, events: Events) -> None:
        self._settings, self._api, self._events = settings, api, events

    async def review(self, stored: Stored) -> None:
        if _triggers(stored).provisional and (earlier := await self._same_as(stored)):
            await self._merge(stored, earlier)
            return
        stored = await self._api.update(stored, self._settled)
        if stored.finished and (waiting := [rule for rule in _triggers(stored).alerts if rule.state == "Waiting"]):
            await self._follow_up(stored, waiting)

    def _settled(self, stored: Stored) -> Json:
        if not stored.finished:  # a rerun has begun
            return stored.status
        triggers = _triggers(stored)
        triggers.provisional = False
        if (overdue := _overdue_at(stored, self._settings.webhook.join)) and overdue <= time.time():
            for rule in filter(_explained_and_firing, triggers.alerts):
                rule.state, rule.started = "Waiting", moment(time.time())  # The follow-up is about the present.
        return self._announcing(stored, triggers, self._settle(stored, triggers))

    def _settle(self, stored: Stored, triggers: Triggers) -> list[AlertRule]:
        """Mark the alerts that the verdict answers, and return them."""
        finished = stored.workflow.finished_at or moment(time.time())
        # An alert may lag its cause. One that begins much later may have another, so the cause is checked again.
        lag = timedelta(seconds=self._settings.webhook.join)
        noticed = Spec.model_validate(stored.body.get("spec", {})).started_at or finished
        answered = []
        for rule in triggers.alerts:
            if rule.state not in ("Asked", "Waiting"):
                continue
            started = rule.started or rule.since
            if rule.concerns in stored.explained and started <= finished + lag:
                rule.state = "Explained"
            elif rule.state == "Asked" and (triggers.follows or started <= noticed + SAME_ONSET):
                rule.state = "Investigated"
            else:
                rule.state = "Waiting"
                continue
            answered.append(rule)
        return answered

    def _announcing(self, stored: Stored, triggers: Triggers, answered: list[AlertRule]) -> Json:
        """The status with this ledger. Routes that choose the answered alerts by label are now owed the verdict."""
        workflow, routes = stored.workflow, {name: r for name, r in self._settings.notify.items() if r.labels}
        labels = [rule.labels for rule in answered]
        workflow.notifications = notifications.owed(routes, stored, stored.status, labels)
        return stored.status | {"triggers": triggers.wire(), "workflow": workflow.wire()}

    async def _follow_up(self, stored: Stored, waiting: list[AlertRule]) -> None:
        before, ref, now = _triggers(stored), stored.ref, moment(time.time())
        first, number = before.follows or ref.name, before.follow_ups + 1
        name = _next_name(stored)
        ledger = Ledger(Triggers(last_firing=now, follows=first, provisional=True), self._settings.webhook)
        ledger.absorb(rule.model_copy(update={"state": "Asked"}) for rule in waiting)
        subjects = {rule.concerns if rule.is_service else None for rule in waiting}
        latest = max(rule.started or rule.since for rule in waiting)
        new = investigation_of(name, ledger.written(), subjects.pop() if len(subjects) == 1 else None, min(latest, now))
        try:
            await self._api.create(ref.namespace, new.wire())
            self._events.say(ref, "FollowedUp", f"The verdict does not explain every alert. {name} investigates those.")
        except ApiError as error:
            if error.code != 409:
                raise
            try:
                theirs = _triggers(await self._api.get(Ref(ref.namespace, name))).alerts
            except Gone:
                return  # it has been merged back meanwhile, so the ledger must be read again
            waiting = [rule for rule in theirs if rule.state == "Asked"]

        def handed_over(stored: Stored) -> Json:
            triggers = _triggers(stored)
            if triggers.follow_ups >= number:
                return stored.status
            triggers.follow_ups, ledger = number, Ledger(triggers, self._settings.webhook)
            ledger.hand_over(waiting)
            return stored.status | {"triggers": ledger.written().wire()}

        await self._api.update(stored, handed_over)

    async def _same_as(self, stored: Stored) -> Stored | None:
        """The Investigation of this incident to which the follow-up adds nothing."""
        first = _triggers(stored).follows
        async for other in self._api.list(stored.ref.namespace, labels=f"{ORIGIN}=alert"):
            if other.ref == stored.ref or "deletionTimestamp" in other.metadata or not (triggers := other.triggers):
                continue
            settled = other.finished and not triggers.provisional
            if settled and first in (other.ref.name, triggers.follows) and _repeats(stored, other):
                return other
        return None

    async def _merge(self, stored: Stored, earlier: Stored) -> None:
        triggers = _triggers(stored)
        settled = self._settle(stored, triggers)
        answered = settled if stored.status.get("causes") else []

        def absorbing(earlier: Stored) -> Json:
            before = _triggers(earlier)
            if stored.ref.name == _next_name(earlier):
                before.follow_ups += 1  # It is back before its alerts were handed over, which would now lose them.
            ledger = Ledger(before, self._settings.webhook)
            ledger.absorb(triggers.alerts)
            return self._announcing(earlier, ledger.written(max(before.last_firing, triggers.last_firing)), answered)

        try:
            await self._api.update(earlier, absorbing)
        except Gone as error:
            raise ApiError(409, f"{earlier.ref} was deleted meanwhile.") from error
        await self._api.delete(stored)
        outcome = "the same cause" if stored.status.get("causes") else f"nothing new ({stored.status.get('reason')})"
        self._events.say(earlier.ref, "Merged", f"{stored.ref.name} found {outcome}, so its alerts are listed here.")


def _next_name(stored: Stored) -> str:
    """Every replica gives the next follow-up the same name, so only one of them can create it."""
    triggers = _triggers(stored)
    digest = hashlib.sha256(f"{stored.ref.uid} {triggers.follow_ups + 1}".encode()).hexdigest()
    return f"{(triggers.follows or stored.ref.name)[:240]}-{digest[:5]}"


def _repeats(follow_up: Stored, earlier: Stored) -> bool:
    status = follow_up.status
    if causes := status.get("causes"):
        known = {_identity(cause) for cause in earlier.status.get("causes", [])}
        return all(_identity(c) in known and (c.get("recovered") or c["name"] in earlier.explained) for c in causes)
    told = {(delivery.route, delivery.verdict) for delivery in earlier.workflow.notifications}
    if any((delivery.route, delivery.verdict) not in told for delivery in follow_up.workflow.notifications):
        return False
    if severity(follow_up.labels) > severity(earlier.labels):
        return False
    return status.get("reason") in NOTHING_WRONG or _finding(follow_up) == _finding(earlier)


def _finding(stored: Stored) -> object:
    return stored.status.get("reason"), [_identity(suspect) for suspect in stored.status.get("suspects", [])[:1]]


def _identity(blamed: Json) -> tuple[str, str, str]:
    return blamed["kind"], blamed["name"], blamed["fault"]


def _triggers(stored: Stored) -> Triggers:
    triggers = stored.triggers
    assert triggers
    return triggers
