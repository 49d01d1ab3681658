"""Storing alerts: each joins its incident's Investigation, or founds one.

Replicas do not talk to each other. A new Investigation is named for its day and the next free number, so two that
found the same incident choose the same name, and the API server turns the second away, which then joins the first.
Within a replica, a namespace has one writer, which stores together all that has arrived meanwhile.
"""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from inquest.controller.alerts import Alert
from inquest.controller.api import Api, ApiError, Gone
from inquest.controller.incidents import LATE, OLD, SAME_ONSET, Ledger, investigation_of
from inquest.controller.stored import Json, Ref, Stored
from inquest.controller.targets import Target
from inquest.evidence.names import Names
from inquest.resource.base import moment
from inquest.resource.investigation import ORIGIN, Triggers
from inquest.resource.spec import Spec
from inquest.settings.controller import ControllerSettings
from inquest.sources.kubeclient import CONFLICTS

DNS_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
REFRESH = 0.001  # of the retention: how stale `lastFiring` may get, so that a flood of resends writes nothing


@dataclass
class Batch:
    alerts: list[Alert] = field(default_factory=list)
    withheld: int = 0
    stored: "asyncio.Task[set[int]] | None" = None


class Intake:
    def __init__(self, settings: ControllerSettings, api: Api) -> None:
        self._settings, self._api = settings.webhook, api
        self._refresh = settings.operator.retention * REFRESH
        self._gathering: dict[str, Batch] = {}
        self._writers: dict[str, asyncio.Task[set[int]]] = {}
        self._latest: dict[str, Ref] = {}

    async def store(self, namespace: str, alerts: list[Alert], withheld: int = 0) -> int:
        """Store the alerts, and return how many were left out for being the end of something never seen."""
        batch = self._gathering.setdefault(namespace, Batch())
        batch.alerts += alerts
        batch.withheld = max(batch.withheld, withheld)
        if batch.stored is None:
            batch.stored = asyncio.create_task(self._write(namespace, self._writers.get(namespace)))
            self._writers[namespace] = batch.stored
        unmatched = await asyncio.shield(batch.stored)
        return sum(id(alert) in unmatched for alert in alerts)

    async def _write(self, namespace: str, earlier: "asyncio.Task[set[int]] | None") -> set[int]:
        if earlier:
            await asyncio.wait([earlier])
        batch = self._gathering.pop(namespace)
        try:
            return {id(alert) for alert in await self._place(namespace, batch)}
        finally:
            if self._writers[namespace] is batch.stored:
                del self._writers[namespace]

    async def _place(self, namespace: str, batch: Batch) -> list[Alert]:
        alerts = sorted(batch.alerts, key=lambda alert: alert.start)
        if latest := self._latest.pop(namespace, None):  # in a storm this saves the list
            try:
                stored = await self._api.get(latest)
                alone = (triggers := stored.triggers) and not (triggers.follows or triggers.follow_ups)
                if alone and not self._share([stored], alerts)[1]:
                    alerts = await self._join([stored], alerts, batch.withheld)
            except Gone:
                pass
        if not alerts:
            return []
        conflicts = 0
        existing = await self._existing(namespace)
        alerts = await self._join(existing, alerts, batch.withheld)
        names = {stored.ref.name for stored in existing}
        while founder := next((alert for alert in alerts if alert.firing), None):
            prefix = f"alert-{founder.start:%Y%m%d}-"
            numbers = [int(match[1]) for name in names if (match := re.fullmatch(rf"{prefix}(\d+)", name))]
            names.add(name := f"{prefix}{max(numbers, default=0) + 1}")
            try:
                alerts = await self._found(namespace, name, founder, alerts, batch.withheld)
            except ApiError as error:
                if error.code != 409 or (conflicts := conflicts + 1) > CONFLICTS:
                    raise
                alerts = await self._join([await self._api.get(Ref(namespace, name))], alerts, batch.withheld)
        return alerts

    async def _existing(self, namespace: str) -> list[Stored]:
        return [stored async for stored in self._api.list(namespace, labels=f"{ORIGIN}=alert")]

    def _ledger(self, stored: Stored) -> Ledger | None:
        if "deletionTimestamp" in stored.metadata or not (triggers := stored.triggers):
            return None
        return Ledger(triggers, self._settings, stored.explained)

    def _share(self, among: list[Stored], alerts: list[Alert]) -> tuple[dict[Ref, list[Alert]], list[Alert]]:
        """Which alerts belong to which Investigation, and those that belong to none."""
        newest_first = sorted(among, key=lambda each: (each.metadata["creationTimestamp"], each.ref), reverse=True)
        ledgers = [(stored.ref, ledger) for stored in newest_first if (ledger := self._ledger(stored))]
        shares: dict[Ref, list[Alert]] = {}
        rest = []
        for alert in alerts:
            homes = (home for test in (Ledger.knows, Ledger.takes) for home in ledgers if test(home[1], alert))
            if home := next(homes, None):
                home[1].add(alert)
                shares.setdefault(home[0], []).append(alert)
            else:
                rest.append(alert)
        return shares, rest

    async def _join(self, among: list[Stored], alerts: list[Alert], withheld: int) -> list[Alert]:
        def adding(alerts: list[Alert], stored: Stored) -> Json:
            if not (ledger := self._ledger(stored)) or not (before := stored.triggers):
                raise ApiError(409, f"{stored.ref} is being deleted.")
            for alert in alerts:
                ledger.add(alert)
            if not stored.finished and (spec := Spec.model_validate(stored.body.get("spec", {}))).started_at:
                subjects = {rule.concerns for rule in before.alerts if rule.state == "Asked"} | {spec.service or ""}
                created = datetime.fromisoformat(stored.metadata["creationTimestamp"])
                ledger.ask(
                    subjects if spec.service or spec.subject else None, min(spec.started_at + SAME_ONSET, created)
                )
            stale = time.time() - before.last_firing.timestamp() > self._refresh
            after = ledger.written(moment(time.time()) if stale and any(a.firing for a in alerts) else None, withheld)
            return stored.status if after == before else stored.status | {"triggers": after.wire()}

        shares, rest = self._share(among, alerts)
        for stored in among:
            if stored.ref in shares:
                try:
                    await self._api.update(stored, partial(adding, shares[stored.ref]))
                    self._latest[stored.ref.namespace] = stored.ref
                except Gone:  # as when a follow-up is merged into an earlier Investigation
                    rest += await self._join(await self._existing(stored.ref.namespace), shares[stored.ref], withheld)
        return rest

    async def _found(self, namespace: str, name: str, founder: Alert, alerts: list[Alert], cut: int) -> list[Alert]:
        """Create the Investigation of the founder's incident, and return the alerts of other incidents."""
        now = moment(time.time())
        ledger = Ledger(triggers := Triggers(last_firing=now), self._settings)
        triggers.backlog = ledger.age(founder) > OLD
        ledger.add(founder)
        firing, rest = [founder], []
        for alert in alerts:
            if alert is founder:
                continue
            if ledger.knows(alert) or ledger.takes(alert) or (alert.firing and ledger.age(alert) > LATE):
                ledger.add(alert)
                firing += [alert] if alert.firing else []
            else:
                rest.append(alert)
        # A backlog is investigated at the time of its newest alerts, when the older ones were firing too.
        newest, join = max(alert.start for alert in firing), timedelta(seconds=self._settings.join)
        began = min(alert.start for alert in firing if newest - alert.start <= join)
        listed = {rule.concerns for rule in ledger.written().alerts if rule.state == "Waiting"}
        target = target if (target := _majority(firing)) and target.about in listed else None
        ledger.ask({target.about} if target else None, newest)
        service = await self._service(namespace, target) if target else None
        investigation = investigation_of(name, ledger.written(withheld=cut), service, min(began, now))
        self._latest[namespace] = (await self._api.create(namespace, investigation.wire())).ref
        return rest

    async def _service(self, namespace: str, target: Target) -> str | None:
        if target.pod and DNS_NAME.fullmatch(target.pod):
            try:
                pod = await self._api.request("GET", f"/api/v1/namespaces/{namespace}/pods/{target.pod}")
                return Names(namespace, [pod]).owner("Pod", target.pod)[1]
            except ApiError:
                pass  # the pod is gone, and its name is all there is to go by
        return target.service


def _majority(alerts: list[Alert]) -> Target | None:
    """The service that most alerts are about. Without a majority, the whole namespace is investigated."""
    targets = [alert.target for alert in alerts if alert.target.service and alert.target.namespace]
    votes = Counter(target.service for target in targets).most_common(1)
    if not votes or votes[0][1] * 2 <= len(targets):
        return None
    return next(target for target in targets if target.service == votes[0][0])
