"""The question that an Investigation asks."""

from pydantic import Field

from inquest.resource.base import Model, Time


class Subject(Model):
    """The Kubernetes object that an alert is about."""

    kind: str = Field(max_length=63)
    """Its kind, such as PersistentVolumeClaim, Job, Pod or Node."""
    name: str = Field(max_length=253)
    """Its name."""


class Spec(Model):
    """What to investigate. Every field is optional, and none can change after creation."""

    service: str | None = Field(None, max_length=253)
    """The service where the symptom shows; it may or may not be the cause. If absent, the whole namespace."""
    symptom: str | None = Field(None, max_length=4096)
    """What was noticed, in free text."""
    started_at: Time | None = None
    """When the symptom was noticed; the onset is looked for before it. If absent, the time of creation."""
    subject: Subject | None = None
    """The object that the question is about. It takes precedence over `service`. If absent, the service."""
    alert: str | None = Field(None, max_length=253)
    """The name of the alerting rule that fired. Absent if a person asked."""
    expression: str | None = Field(None, max_length=4096)
    """The PromQL of that rule. Absent if the alert did not carry it."""
