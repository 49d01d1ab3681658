"""What rules, models and outside agents all hand to the verifier."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from inquest.resource.base import Line, Model, Name, Query


class Kind(StrEnum):
    SERVICE = "Service"
    NODE = "Node"
    NAMESPACE = "Namespace"
    EXTERNAL = "External"


class Signal(StrEnum):
    """What a prediction measures. `detail` narrows it."""

    SHARE = "share"
    """The subject's share of the symptom's harm."""
    FAILURES = "failures"
    """The share of requests that fail, by spans or an access log, wherever the failure starts."""
    REJECTIONS = "rejections"
    """The share of requests that are answered 401, 403, 404 or 429, by spans or an access log."""
    DURATION = "duration"
    """How long requests take, by spans or an access log."""
    METRIC = "metric"
    """A series of the metrics table; `detail` is its name."""
    ERRORS = "errors"
    """The share of requests whose failure starts in the subject's own spans; `detail` may name an operation."""
    OWN_TIME = "ownTime"
    """Time in the subject's spans without that of their children; `detail` may name an operation."""
    TRANSIT_TIME = "transitTime"
    """The gap between callers' spans and the subject's server spans."""
    UNANSWERED = "unanswered"
    """The share of calls to the subject that fail with no server side."""
    STEP = "step"
    """How often a request goes on from one span or log line to the usual next; `detail` is `first > next`."""
    LOG = "log"
    """How often the subject logs a line that contains `detail`, in which `<*>` stands for any text."""
    COMPLAINT = "complaint"
    """How often callers log that they cannot reach the subject; `detail` may name the client's error."""
    STATE = "state"
    """The subject's Kubernetes state shows the fault that `detail` names."""


class Prediction(Model):
    """A claim about the held-back window that could turn out false."""

    signal: Signal
    """What is measured."""
    subject: Name
    """The service, node or host that it is measured on."""
    detail: Line = ""
    """The metric, operation or log text. If absent, all of the subject's requests."""
    direction: Literal["rises", "falls"] = "rises"
    """How it differs from the time before the onset."""
    route: Line = ""
    """The route that it is limited to. If absent, all of them."""
    peer: Name = ""
    """With a peer, it is about the subject's calls to that peer. If absent, about the requests that it serves."""
    promql: Query | None = None
    """The query that gives the metric `detail`, where it is not one that Inquest reads anyway."""


class Hypothesis(Model):
    """A culprit, its fault, and predictions that test them."""

    kind: Kind = Kind.SERVICE
    """The kind of culprit."""
    name: Name
    """Its name."""
    place: Name = ""
    """Where the harm starts, if the culprit only triggered it. If absent, at the culprit."""
    caller: Name = ""
    """The calling service, if only its calls are affected. If absent, any."""
    fault: Name
    """What is wrong with it."""
    statement: Line = ""
    """The claim in one sentence."""
    evidence: list[Line] = Field([], max_length=8)
    """What was seen before the cut."""
    predictions: list[Prediction] = Field([], max_length=6)
    """What the held-back data must show."""
    proposed_by: Name = "rules"
    """`rules`, or the model or outside agent that proposed it."""
