"""Reading Alertmanager's and Grafana's messages, and finding what an alert is about.

Labels mean different things from rule to rule. The scraper's own labels (`job`, `service`, `pod`, `namespace`) often
name an exporter, so labels that can only mean the subject are tried first.
"""

import hashlib
import json
import re
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, AwareDatetime, Field, ValidationError

from inquest.evidence.redaction import redact
from inquest.resource.base import Model
from inquest.settings.controller import WebhookSettings

MAX_ALERTS = 20_000  # in one message: several times the largest group that a big cluster's outage makes
MAX_TEXT = 4096  # characters of a label or annotation that are looked at; far fewer are kept

HEARTBEATS = ("Watchdog", "InfoInhibitor")
NAMESPACE_LABELS = (
    *("inquest_namespace", "destination_workload_namespace", "exported_namespace", "k8s_namespace_name"),
    *("namespace", "kubernetes_namespace"),
)
SUBJECT_LABELS = (
    *("inquest_service", "deployment", "statefulset", "daemonset", "cronjob", "job_name", "workload"),
    *("horizontalpodautoscaler", "destination_workload", "exported_service", "service_name", "k8s_deployment_name"),
)
POD_LABELS = ("exported_pod", "k8s_pod_name", "pod", "pod_name", "kubernetes_pod_name")
SCRAPE_LABELS = ("job", "service", "pod")
NAMESPACED_LABELS = ("persistentvolumeclaim", "resourcequota", "poddisruptionbudget")
EXPORTER = re.compile(
    r"kube-state-metrics|kubelet|cadvisor|node-exporter|blackbox|pushgateway|(otel|opentelemetry)-collector"
)
# What a Deployment, a CronJob, a DaemonSet or Job, and a StatefulSet add to their name. Random parts have no vowels.
POD_SUFFIX = re.compile(r"-(?:[b-df-hj-np-tv-z\d]{6,10}-[a-z\d]{5}|[b-df-hj-np-tv-z\d]{5}|\d+)$")


class Target(NamedTuple):
    namespace: str | None = None
    service: str | None = None
    pod: str | None = None
    """Set if `service` is a guess from this pod's name."""
    node: str | None = None

    @property
    def about(self) -> str:
        return self.service or self.node or ""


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
        def first(*names: str, own: bool = False) -> str | None:
            values = (self.labels.get(name, "")[:MAX_TEXT] for name in names)
            return next((v for v in values if v and v != "unknown" and not (own and EXPORTER.search(v))), None)

        namespace, job = first(*NAMESPACE_LABELS), self.labels.get("job", "")[:MAX_TEXT]
        # Jobs such as kubernetes-pods scrape everything, and so name nothing either.
        exported = job.startswith("kubernetes") or any(EXPORTER.search(first(name) or "") for name in SCRAPE_LABELS)
        service = first(*SUBJECT_LABELS) or (None if exported else first("service"))
        if service:
            return Target(namespace, _clean(service))
        if "node-exporter" not in job and (pod := first(*POD_LABELS, own=True)):
            return Target(namespace, _clean(POD_SUFFIX.sub("", pod)), pod)
        if service := first("service", "app", "app_kubernetes_io_name", own=True):
            return Target(namespace, _clean(service))
        if first(*NAMESPACED_LABELS):
            return Target(namespace)
        # An alert about a node carries the exporter's namespace, which has nothing to do with it.
        if (exported or not namespace) and (node := first("node", "nodename", "k8s_node_name")):
            return Target(node=_clean(node))
        if "node-exporter" in job or job == "node":
            return Target(node=_clean(re.sub(r":\d+$", "", first("instance") or "")) or None)
        if exported:
            return Target(namespace)
        return Target(namespace, _clean(job.rpartition("/")[2]) or None)

    def skipped(self, settings: WebhookSettings) -> str | None:
        """Why the settings pass over it, if they do."""

        def matches(label: str, pattern: re.Pattern[str]) -> bool:
            return pattern.fullmatch(self.labels.get(label, "")[:MAX_TEXT]) is not None

        if self.labels.get("alertname") in HEARTBEATS:
            return "Heartbeat"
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
