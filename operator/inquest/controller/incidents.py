"""Which alerts belong together, and the ledger that accounts for them.

An incident is a namespace and a stretch of time. Only the alerts' own times count, never when they arrive, so a
resend, a retry and another replica all come to the same answer. Splitting an incident costs a spare run, but merging
two loses a diagnosis, so the windows are short.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from inquest.controller.alerts import Alert
from inquest.resource.investigation import MAX_FINGERPRINTS, MAX_RULES, AlertRule, Triggers

OTHERS = "(others)"
SPREAD = 6  # times `join`: for how long an incident takes new kinds of alert, so that a noisy namespace's does end


class Ledger:
    def __init__(self, triggers: Triggers, join: float, explained: Collection[str] = ()) -> None:
        """`explained` names the services between a confirmed cause and its symptom."""
        self._triggers, self._join, self._explained = triggers, timedelta(seconds=join), explained
        self._rules = {(rule.alert, rule.concerns): rule for rule in triggers.alerts}
        self._listed = {
            key: (rule, firing)
            for rule in triggers.alerts
            for firing, keys in ((True, rule.firing), (False, rule.resolved))
            for key in keys.split()
        }

    def knows(self, alert: Alert) -> bool:
        """Whether it is a resend or a flap: its rule has fired for its subject, and not long before."""
        rule = self._rule(alert)
        return rule is not None and -self._join <= alert.start - rule.since <= rule.until - rule.since + 2 * self._join

    def takes(self, alert: Alert) -> bool:
        """Whether it is a sibling: it began together with the others, or the verdict already explains it."""
        starts = [rule.since for rule in self._rules.values()]
        if not starts or abs(alert.start - min(starts)) > SPREAD * self._join:
            return False
        if any(abs(alert.start - start) <= self._join for start in starts):
            return True
        return alert.target.about in self._explained and any(firing for _, firing in self._listed.values())

    def add(self, alert: Alert) -> None:
        rule = self._rule(alert)
        if rule is None:
            name, about = (alert.rule, alert.target.about) if len(self._rules) < MAX_RULES - 1 else (OTHERS, "")
            description = "" if name == OTHERS else alert.description
            new = AlertRule(alert=name, concerns=about, description=description, since=alert.start, until=alert.start)
            rule = self._rules.setdefault((name, about), new)
        ended = None if alert.firing else alert.ends_at
        rule.since = min(rule.since, alert.start)
        rule.until = max(rule.until, alert.start, (ended or alert.start).replace(microsecond=0))
        if alert.key in self._listed or len(self._listed) < MAX_FINGERPRINTS:
            self._listed[alert.key] = rule, alert.firing
        else:
            self._triggers.unlisted += 1

    def written(self, last_firing: datetime | None = None, withheld: int = 0) -> Triggers:
        keys: dict[tuple[int, bool], list[str]] = {}
        for key, (rule, firing) in sorted(self._listed.items(), key=lambda item: item[0]):
            keys.setdefault((id(rule), firing), []).append(key)
        for rule in self._rules.values():
            rule.firing, rule.resolved = (" ".join(keys.get((id(rule), firing), [])) for firing in (True, False))
        self._triggers.alerts, self._triggers.count = list(self._rules.values()), len(self._listed)
        self._triggers.last_firing = last_firing or self._triggers.last_firing
        self._triggers.withheld = max(self._triggers.withheld, withheld)
        return self._triggers

    def _rule(self, alert: Alert) -> AlertRule | None:
        listed = self._listed.get(alert.key)
        return listed[0] if listed else self._rules.get((alert.rule, alert.target.about))
