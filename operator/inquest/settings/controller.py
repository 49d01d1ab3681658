"""How the operator runs, which alerts it takes, and whom it tells."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from inquest.settings.base import Seconds, Section

MAX_ROUTES = 32

NAMESPACE = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"

Namespace = Annotated[str, Field(pattern=NAMESPACE)]
Period = Annotated[Seconds, Field(gt=0)]


def secret(value: SecretStr | None, file: Path | None) -> str:
    """A secret given directly or as a file. The file is read each time, so that a rotation needs no restart."""
    return (file.read_text("utf-8-sig") if file else value.get_secret_value() if value else "").strip()


class OperatorSettings(Section):
    namespaces: list[Namespace] = Field([])
    """The namespaces to serve. If empty, all."""
    workers: int = Field(4, ge=1)
    """How many Investigations one replica works on at once. One that waits for data holds no worker."""
    deadline: Period = 600.0
    """The longest that a run may take, from when a replica first starts it."""
    claim: Period = 15.0
    """How long a replica may stay silent before another takes over its runs."""
    follow: Annotated[Seconds, Field(ge=0)] = 6 * 3600.0
    """How long a confirmed incident is followed, to see whether its fix works. With 0, none is."""
    follow_interval: Period = 60.0
    """The time between checks of a followed incident. A check costs each source one query."""
    calm: Period = 120.0
    """How long a symptom, or a cause, must be absent before it counts as gone."""
    retention: Period = 7 * 86400.0
    """How long a finished Investigation made from alerts stays after its last firing resend."""
    resync: Period = 30.0
    """How often the watch is checked against a list. Liveness fails if it lags for five of these."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe lines to log."""


class WebhookSettings(Section):
    host: str | None = None
    """The address to listen on. If unset, all."""
    port: int = Field(8080, ge=0, le=65535)
    """The port of `/alerts`, `/healthz`, `/readyz` and `/metrics`."""
    token: SecretStr | None = None
    """The bearer token that senders must present. Without one, every alert is refused."""
    token_file: Path | None = None
    """A file that holds the token instead."""
    home: Namespace | None = None
    """The namespace for alerts about a node or with no namespace. If unset, the operator's own."""
    match: dict[str, re.Pattern[str]] = Field({})
    """Take only alerts whose labels match all of these regular expressions in full."""
    ignore: dict[str, re.Pattern[str]] = Field({})
    """Skip alerts with a label that matches any of these in full. Watchdog and InfoInhibitor are always skipped."""
    copy_labels: list[str] = Field(["alertname", "severity", "team"])
    """Alert labels to put on the Investigation, for selectors and notification routes."""
    join: Period = 300.0
    """Alerts of a namespace that start this close together are one incident. One that fires again within twice
    this time is flapping."""


class Route(Section):
    """Where verdicts go, and which."""

    url: SecretStr | None = None
    """The address to post to."""
    url_file: Path | None = None
    """A file that holds the address instead."""
    format: Literal["slack", "webhook"] | None = None
    """A Slack message, or plain JSON. If unset, Slack for `hooks.slack.com` and plain JSON elsewhere."""
    token: SecretStr | None = None
    """A bearer token to send."""
    namespaces: list[Namespace] = Field([])
    """Only Investigations in these namespaces. If empty, all."""
    labels: dict[str, str] = Field({})
    """Only Investigations that have all of these labels."""
    phases: list[Literal["Confirmed", "Inconclusive", "Failed"]] = Field(["Confirmed"])
    """Only Investigations that end in these phases."""

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("set exactly one of url and url_file")
        if self.url is not None and urlsplit(secret(self.url, None)).scheme not in ("http", "https"):
            raise ValueError("url must start with http:// or https://")
        return self


class ControllerSettings(Section):
    operator: OperatorSettings = Field(default_factory=OperatorSettings)
    """How the operator runs."""
    webhook: WebhookSettings = Field(default_factory=WebhookSettings)
    """How alerts become Investigations."""
    notify: dict[Annotated[str, Field(max_length=63)], Route] = Field({}, max_length=MAX_ROUTES)
    """Notification routes by name. A verdict goes to every route that it matches."""
