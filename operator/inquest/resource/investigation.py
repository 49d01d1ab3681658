"""The whole resource: the spec, and a status that adds the controller's bookkeeping to the diagnosis.

`kubectl describe` sorts fields by name, so the additions are called `triggers` and `workflow`, which come after
the diagnosis. `brief` comes right after the answer, and `conditions` cannot move: tools look for that name.
"""

from typing import Any, Literal

from pydantic import Field

from inquest.resource.base import Line, Model, Name, Time
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.recovery import MAX_EARLIER, EarlierVerdict, Recovery
from inquest.resource.spec import Spec, Subject

GROUP, VERSION, PLURAL, KIND = "inquest.dev", "v1alpha1", "investigations", "Investigation"

RERUN = f"{GROUP}/rerun"
"""The annotation that asks for another run whenever its value changes."""
ORIGIN = f"{GROUP}/origin"
"""The label, with the value `alert`, of an Investigation that the webhook made. Only those expire."""
FIRST_ALERTS = f"{GROUP}/alerts"
"""The annotation that carries the first alerts, because a create drops the status."""

MAX_RULES = 24
MAX_FINGERPRINTS = 4000  # 68 kB, well inside the 256 kB that annotations may take
UNLISTED_SAMPLE = 1000  # hashes: enough to estimate any number of alerts to about 3%


class Condition(Model):
    """A fact that `kubectl wait` can wait for."""

    type: Literal["Ready", "Confirmed", "Recovered"]
    """Ready: the run has ended, in whichever phase. Confirmed: it has verified a cause. Recovered: the symptom of
    that cause has ended; absent unless the incident is or was followed."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: Name
    """The reason of the status, or else its phase. For Recovered, the outcome."""
    message: Line = ""
    """For Recovered: when it ended, after how long, with how much harm and after which change."""
    last_transition_time: Time
    """When `status` last changed."""
    observed_generation: int
    """The generation of the Investigation that this is about."""


class AlertRule(Model):
    """The alerts of one rule about one subject."""

    alert: Name
    """The name of the rule. `(others)` gathers what comes after the list is full."""
    concerns: Name = ""
    """The service or node. Absent if the alerts name none."""
    description: Line = ""
    """The first alert's summary, redacted."""
    expression: str | None = Field(None, max_length=4096)
    """The rule's PromQL. Absent if the first alert did not carry it."""
    firing: str = Field("", max_length=17 * MAX_FINGERPRINTS)
    """The fingerprints of the alerts that are firing, separated by spaces."""
    is_service: bool = False
    """True if `concerns` is a service of this namespace."""
    labels: dict[str, str] = Field({})
    """The labels in webhook.copy_labels, from the most severe of the alerts."""
    resolved: str = Field("", max_length=17 * MAX_FINGERPRINTS)
    """The fingerprints of the alerts that have ended."""
    since: Time
    """When the first of them started."""
    started: Time | None = None
    """When one of them last started."""
    state: Literal["Asked", "Waiting", "Explained", "Investigated"] | None = None
    """Asked: the run is about them. Waiting: they get a follow-up unless the verdict explains them. Explained: a
    confirmed cause reaches their service. Investigated: a run was about them. Absent if none was seen firing."""
    subject: Subject | None = None
    """The object that the first alert is about. Absent if its labels name none."""
    until: Time
    """When one of them last started or ended."""


class Triggers(Model):
    """The alerts that belong to this incident."""

    alerts: list[AlertRule] = Field([], max_length=MAX_RULES)
    """The alerts, by rule and subject."""
    backlog: bool = False
    """True if the first alert arrived long after it began. Other old alerts then join it."""
    count: int = 0
    """How many distinct alerts are listed."""
    follow_ups: int = 0
    """How many follow-ups were started for alerts that the verdict did not explain."""
    follows: Name | None = None
    """The incident's first Investigation. Absent unless this one is a follow-up."""
    last_firing: Time
    """When a firing alert last arrived. Expiry counts from here."""
    provisional: bool = False
    """True while a follow-up runs. If it finds nothing new, it is merged into an earlier Investigation."""
    unlisted: int = 0
    """How many distinct alerts the list had no room for. Above 1,000 it is an estimate."""
    unlisted_sample: str = Field("", max_length=9 * UNLISTED_SAMPLE)
    """Hashes of some unlisted alerts, to recognise resends."""
    withheld: int = 0
    """The most alerts that the sender said it had cut from one message."""


class Claim(Model):
    """A replica's claim on a run."""

    replica: Name
    """Who is working on it."""
    until: Time
    """When another replica may take over, unless the claim is renewed."""


class Delivery(Model):
    """The delivery of the verdict to one notification route."""

    route: Name
    """The route's name in the operator's settings."""
    state: Literal["Pending", "Sent", "Abandoned"]
    """The state of the delivery."""
    verdict: Name
    """A digest of the verdict. A rerun that finds the same is not announced again."""
    about: Name | None = None
    """The outcome that is announced. Absent if it is the verdict itself."""
    attempts: int = 0
    """How often it has been tried."""
    retry_at: Time | None = None
    """When it may be tried next. If absent, at once."""
    error: Line | None = None
    """Why the last attempt failed."""


class Workflow(Model):
    """The operator's internal state."""

    claim: Claim | None = None
    """Who holds the run. Absent when nobody does."""
    deadline: Time | None = None
    """When the run is ended, whatever it has found. Absent until a replica starts it."""
    finished_at: Time | None = None
    """When the run ended."""
    notifications: list[Delivery] = Field([], max_length=64)
    """The notifications for the verdict."""
    rerun: Name | None = None
    """The value of the annotation inquest.dev/rerun that this run answers."""
    takeovers: int = 0
    """How often another replica had to take this run over."""


class Status(Diagnosis):
    """What Inquest found."""

    brief: list[Line] = Field([], max_length=24)
    """What to read first: the harm, and each cause's reason, trigger and first step. Other fields hold the same."""
    conditions: list[Condition] = Field(
        [], max_length=3, json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Ready, Confirmed and Recovered, for `kubectl wait`."""
    earlier: list[EarlierVerdict] = Field([], max_length=MAX_EARLIER)
    """Verdicts whose causes went away while the symptom stayed, oldest first."""
    recovery: Recovery | None = None
    """How the incident ended. Absent unless it is or was followed."""
    triggers: Triggers | None = None
    """The alerts of this incident. Absent if a person created the Investigation."""
    workflow: Workflow = Field(default_factory=Workflow)
    """The operator's internal state."""


class Investigation(Model):
    """A request to find and prove the root cause of a symptom in this namespace."""

    metadata: dict[str, Any]
    spec: Spec = Field(default_factory=Spec)
    status: Status = Field(default_factory=Status)

    def wire(self) -> dict[str, Any]:
        return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, **super().wire()}
