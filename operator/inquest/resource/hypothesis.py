"""What rules, models and outside agents all hand to the verifier."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from inquest.faults import Fault
from inquest.resource.base import Line, Model, Name, Query


class Kind(StrEnum):
    SERVICE = "Service"
    NODE = "Node"
    NAMESPACE = "Namespace"
    EXTERNAL = "External"


class Signal(StrEnum):
    """What a prediction measures. `detail` narrows it."""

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
    """How often an operation goes on to a child span; `detail` is `operation > child operation`."""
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
    promql: Query | None = None
    """The query that gives the metric `detail`, where it is not one that Inquest reads anyway."""


class Hypothesis(Model):
    """A culprit, its fault, and predictions that put them to the test."""

    kind: Kind = Kind.SERVICE
    """What sort of thing is blamed."""
    name: Name
    """Its name."""
    fault: Fault
    """What is wrong with it."""
    statement: Line = ""
    """The claim in one sentence."""
    evidence: list[Line] = Field([], max_length=8)
    """What was seen before the cut."""
    predictions: list[Prediction] = Field([], max_length=6)
    """What the held-back data must show."""
    proposed_by: Name = "rules"
    """`rules`, or the model or outside agent that proposed it."""
