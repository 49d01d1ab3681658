"""Which alerts belong together, and the ledger that accounts for them.

An incident is a namespace and a stretch of time. The alerts' own times count, so a resend, a retry and another replica
all come to the same answer. Joining loses no diagnosis: an alert that the run was not asked about is `Waiting`, and is
followed up unless the verdict explains it.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from inquest.controller.alerts import Alert
from inquest.evidence.redaction import redact
from inquest.resource.investigation import (
    FIRST_ALERTS,
    MAX_FINGERPRINTS,
    MAX_RULES,
    ORIGIN,
    UNLISTED_SAMPLE,
    AlertRule,
    Investigation,
    Triggers,
)
from inquest.resource.spec import Spec
from inquest.settings.controller import WebhookSettings

OTHERS = "(others)"
SPREAD = 6  # times `join`: for how long an incident takes new kinds of alert, so that a noisy namespace's does end
LATE = 2  # times `join`: alerts that arrive in one message, all this long after they began, are a backlog
OLD = 24  # times `join`: alerts this old are a backlog even if they arrive one by one
SAME_ONSET = timedelta(minutes=1)  # rules are evaluated about this often, so alerts of one onset start this far apart
LABEL = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
SEVERITIES = (
    ("none", "debug"),
    ("info", "low", "notice", "p5", "p4"),
    ("", "warning", "warn", "medium", "minor", "ticket", "p3"),
    ("error", "high", "major", "p2"),
    ("critical", "page", "fatal", "emergency", "disaster", "p1", "p0"),
)
_RANKS = {name: rank for rank, names in enumerate(SEVERITIES) for name in names}


def severity(labels: Mapping[str, str]) -> int:
    """Higher is worse. A word that is not known counts as a warning."""
    return _RANKS.get(labels.get("severity", "").lower(), _RANKS[""])


def fingerprints(rule: AlertRule) -> dict[str, bool]:
    """For each of the rule's alerts, whether it is firing."""
    return dict.fromkeys(rule.firing.split(), True) | dict.fromkeys(rule.resolved.split(), False)


def investigation_of(name: str, triggers: Triggers, service: str | None, started_at: datetime) -> Investigation:
    """The Investigation of the ledger's `Asked` alerts. It carries the labels of the most severe."""
    asked = sorted((rule for rule in triggers.alerts if rule.state == "Asked"), key=lambda rule: -severity(rule.labels))
    symptoms = [
        f"{rule.alert}{rule.concerns and f' on {rule.concerns}'}{rule.description and f': {rule.description}'}"
        for rule in asked[:3]
    ]
    spec = Spec(service=service, symptom="; ".join(symptoms), started_at=started_at)
    if len({rule.concerns for rule in asked}) == 1 and asked[0].alert != OTHERS:
        spec.alert, spec.subject, spec.expression = asked[0].alert, asked[0].subject, asked[0].expression
    return Investigation(
        metadata={
            "name": name,
            "labels": asked[0].labels | {ORIGIN: "alert"},
            "annotations": {FIRST_ALERTS: triggers.model_dump_json(by_alias=True, exclude_defaults=True)},
        },
        spec=spec,
    )


class Ledger:
    def __init__(self, triggers: Triggers, settings: WebhookSettings, explained: Collection[str] = ()) -> None:
        """`explained` names the services between a confirmed cause and its symptom."""
        self._triggers, self._settings, self._explained = triggers, settings, explained
        self._join = timedelta(seconds=settings.join)
        self._rules = {(rule.alert, rule.concerns): rule for rule in triggers.alerts}
        self._listed = {key: (rule, on) for rule in triggers.alerts for key, on in fingerprints(rule).items()}
        self._unlisted = set(triggers.unlisted_sample.split())

    def knows(self, alert: Alert) -> bool:
        """Whether it is a resend or a flap: its rule has fired for its subject, and not long before."""
        rule = self._rule(alert)
        return rule is not None and -self._join <= alert.start - rule.since <= rule.until - rule.since + 2 * self._join

    def takes(self, alert: Alert) -> bool:
        """Whether it began together with the others, the verdict already explains it, or all are part of a backlog."""
        if self._triggers.backlog and alert.firing and self.age(alert) > OLD:
            return True
        starts = [rule.since for rule in self._rules.values()]
        if not starts or abs(alert.start - min(starts)) > SPREAD * self._join:
            return False
        if any(abs(alert.start - start) <= self._join for start in starts):
            return True
        return alert.target.about in self._explained and any(firing for _, firing in self._listed.values())

    def age(self, alert: Alert) -> float:
        """In multiples of `join`."""
        return (datetime.now(UTC) - alert.start) / self._join

    def add(self, alert: Alert) -> None:
        labels = self._labels(alert)
        if not (rule := self._rule(alert)):
            question = alert.question
            rule = self._new_rule(
                AlertRule(
                    alert=alert.rule,
                    concerns=alert.target.about,
                    description=alert.description,
                    expression=question["expression"],
                    is_service=bool(alert.target.service and alert.target.namespace),
                    since=alert.start,
                    subject=question["subject"],
                    until=alert.start,
                )
            )
        listed = self._listed.get(alert.key)
        if alert.firing and not (listed and listed[1] and alert.starts_at is None):
            worse = not rule.labels or severity(labels) > severity(rule.labels)
            if listed:  # a ledger that version 0.1 wrote has neither `started` nor `labels`
                is_news = alert.start > (rule.started or rule.until)
            else:
                is_news = not rule.started or alert.start > rule.started or severity(labels) > severity(rule.labels)
            if is_news or (not listed and rule.alert == OTHERS and len(self._listed) < MAX_FINGERPRINTS):
                rule.state, rule.started = "Waiting", max(alert.start, rule.started or alert.start)
                rule.labels = labels if worse else rule.labels
        ended = None if alert.firing else alert.ends_at
        rule.since = min(rule.since, alert.start)
        rule.until = max(rule.until, alert.start, (ended or alert.start).replace(microsecond=0))
        self._list(alert.key, rule, alert.firing)

    def ask(self, subjects: Collection[str] | None, until: datetime) -> None:
        """Mark the alerts that a run is asked about: those on the subjects, or with None on any, begun by `until`."""
        for rule in self._rules.values():
            in_time = rule.state == "Waiting" and rule.started and rule.started <= until
            if in_time and (subjects is None or rule.concerns in subjects):
                rule.state = "Asked"

    def absorb(self, rules: Iterable[AlertRule]) -> None:
        """Take over another ledger's alerts, with what is known of them."""
        for other in rules:
            rule = self._rules.get((other.alert, other.concerns)) or self._new_rule(other.model_copy())
            if rule.state != "Waiting" or (rule.started or rule.since) <= (other.started or other.since):
                rule.state = other.state
            rule.started = max(filter(None, (rule.started, other.started)), default=None)
            rule.since, rule.until = min(rule.since, other.since), max(rule.until, other.until)
            for key, firing in fingerprints(other).items():
                self._list(key, rule, firing)

    def hand_over(self, rules: Sequence[AlertRule]) -> None:
        """Drop the waiting rules that another ledger now lists. One that has changed since it was copied stays."""
        for other in rules:
            if self._rules.get(key := (other.alert, other.concerns)) == other.model_copy(update={"state": "Waiting"}):
                del self._rules[key]
                for fingerprint in fingerprints(other):
                    del self._listed[fingerprint]

    def written(self, last_firing: datetime | None = None, withheld: int = 0) -> Triggers:
        keys: dict[tuple[int, bool], list[str]] = {}
        for key, (rule, firing) in sorted(self._listed.items(), key=lambda item: item[0]):
            keys.setdefault((id(rule), firing), []).append(key)
        for rule in self._rules.values():
            rule.firing, rule.resolved = (" ".join(keys.get((id(rule), firing), [])) for firing in (True, False))
        triggers = self._triggers
        triggers.alerts, triggers.count = list(self._rules.values()), len(self._listed)
        triggers.last_firing = last_firing or triggers.last_firing
        triggers.withheld = max(triggers.withheld, withheld)
        if sample := sorted(self._unlisted)[:UNLISTED_SAMPLE]:
            # Hashes are spread evenly, so the size of the largest of the k smallest tells how many there are.
            estimate = round((UNLISTED_SAMPLE - 1) * 2**32 / (int(sample[-1], 16) + 1))
            triggers.unlisted = len(sample) if len(sample) < UNLISTED_SAMPLE else max(estimate, len(sample))
            triggers.unlisted_sample = " ".join(sample)
        return triggers

    def _rule(self, alert: Alert) -> AlertRule | None:
        listed = self._listed.get(alert.key)
        return listed[0] if listed else self._rules.get((alert.rule, alert.target.about))

    def _new_rule(self, rule: AlertRule) -> AlertRule:
        if len(self._rules) >= MAX_RULES - 1:
            rule = AlertRule(alert=OTHERS, since=rule.since, until=rule.until)
        return self._rules.setdefault((rule.alert, rule.concerns), rule)

    def _list(self, key: str, rule: AlertRule, firing: bool) -> None:
        if key in self._listed or len(self._listed) < MAX_FINGERPRINTS:
            self._listed[key] = rule, firing
        else:
            self._unlisted.add(hashlib.sha256(key.encode()).hexdigest()[:8])

    def _labels(self, alert: Alert) -> dict[str, str]:
        copied = {key: alert.labels.get(key, "") for key in self._settings.copy_labels}
        return {key: v for key, v in copied.items() if LABEL.fullmatch(key) and LABEL.fullmatch(v) and redact(v) == v}
