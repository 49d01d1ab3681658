"""Reading Alertmanager's and Grafana's messages."""

import hashlib
import json
import re
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qs

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, ValidationError

from inquest.controller.targets import Target, find_target
from inquest.evidence.redaction import redact
from inquest.resource.base import Model
from inquest.resource.spec import Subject
from inquest.settings.controller import WebhookSettings

MAX_ALERTS = 20_000  # in one message: several times the largest group that a big cluster's outage makes
MAX_TEXT = 4096  # characters of a label or annotation that are looked at; far fewer are kept

HEARTBEATS = ("Watchdog", "InfoInhibitor")
NO_DATA = ("DatasourceNoData", "DatasourceError")
"""Grafana's alerts about its own queries, which carry the labels of the rule that could not be evaluated."""


def _known(time: datetime | None) -> datetime | None:
    """Go writes a time that was never set as the year 1, and some senders write "never" as the year 9999."""
    return time.astimezone(UTC) if time and 1970 < time.year < 9999 else None


SetTime = Annotated[AwareDatetime | None, AfterValidator(_known)]


class Alert(Model):
    status: Literal["firing", "resolved"] = "firing"
    labels: dict[str, str]
    annotations: dict[str, str] | None = None
    starts_at: SetTime = None
    ends_at: SetTime = None
    fingerprint: str = ""
    generator_url: Annotated[str, BeforeValidator(lambda url: url or "")] = Field("", alias="generatorURL")

    @property
    def firing(self) -> bool:
        return self.status == "firing"

    @cached_property
    def start(self) -> datetime:
        return (self.starts_at or datetime.now(UTC)).replace(microsecond=0)

    @cached_property
    def key(self) -> str:
        """The sender's fingerprint, or else one of our own from the labels."""
        if re.fullmatch(r"[\w-]{1,16}", self.fingerprint, re.ASCII):
            return self.fingerprint
        return hashlib.sha256(ascii(sorted(self.labels.items())).encode()).hexdigest()[:16]

    @cached_property
    def rule(self) -> str:
        return _clean(self.labels.get("alertname", "")[:MAX_TEXT] or "(unnamed)", 120)

    @property
    def description(self) -> str:
        notes = self.annotations or {}
        text = notes.get("summary") or notes.get("description") or notes.get("message") or ""
        return _clean(text[:MAX_TEXT], 300)

    @cached_property
    def target(self) -> Target:
        return find_target(lambda name: _clean(self.labels.get(name, "")[:MAX_TEXT]))

    @property
    def question(self) -> dict[str, Any]:
        """The fields of an Investigation's spec that say what this alert asks."""
        kind, name = self.target.subject or ("", "")
        queries = parse_qs(self.generator_url[: 4 * MAX_TEXT].partition("?")[2]).get("g0.expr", [""])
        expression = _clean(queries[0], MAX_TEXT + 1)
        return {
            "subject": Subject(kind=kind, name=name) if kind else None,
            "alert": self.rule,
            "expression": expression if 0 < len(expression) <= MAX_TEXT else None,
        }

    def skipped(self, settings: WebhookSettings) -> str | None:
        """Why the settings pass over it, if they do."""

        def matches(label: str, pattern: re.Pattern[str]) -> bool:
            return pattern.fullmatch(self.labels.get(label, "")[:MAX_TEXT]) is not None

        if self.labels.get("alertname") in HEARTBEATS:
            return "Heartbeat"
        if self.labels.get("alertname") in NO_DATA:
            return "Filtered"
        wanted = all(matches(*pair) for pair in settings.match.items())
        return None if wanted and not any(matches(*pair) for pair in settings.ignore.items()) else "Filtered"


class _Envelope(Model):
    alerts: list[Any] = Field(max_length=MAX_ALERTS)
    truncated_alerts: int = Field(0, ge=0, lt=2**31)


class Message(NamedTuple):
    alerts: list[Alert]
    malformed: list[str]
    """What is wrong with each alert that could not be read."""
    truncated_alerts: int


def parse(body: bytes) -> Message:
    """Read each alert on its own, so that a bad one loses no other. Raises ValueError if the body is no message."""
    try:
        envelope = _Envelope.model_validate(json.loads(body.decode("utf-8-sig", "replace")))
    except ValidationError as error:
        raise ValueError(_problem(error, "body")) from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Invalid JSON: {error}") from error
    alerts, malformed = [], []
    for number, alert in enumerate(envelope.alerts):
        try:
            # Encoding replaces a lone surrogate, which no later step could store.
            alerts.append(Alert.model_validate_json(json.dumps(alert, ensure_ascii=False).encode(errors="replace")))
        except ValidationError as error:
            malformed.append(_problem(error, "alerts", number))
    return Message(alerts, malformed, envelope.truncated_alerts)


def _problem(error: ValidationError, *within: str | int) -> str:
    problem = error.errors(include_input=False)[0]
    return _clean(".".join(map(str, (*within, *problem["loc"])))[:MAX_TEXT], 200) + f": {problem['msg']}"


@lru_cache(1024)  # the alerts of a storm repeat a few names
def _clean(text: str, limit: int = 253) -> str:
    """Redacted, on one line, and without the characters that steer a terminal."""
    text = " ".join(redact(text).split())[:limit]
    return text if text.isprintable() else "".join(filter(str.isprintable, text))
