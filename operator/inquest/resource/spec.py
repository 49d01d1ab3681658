"""The question that an Investigation asks."""

from pydantic import Field

from inquest.resource.base import Model, Time


class Spec(Model):
    """What to investigate. Every field is optional, and none can change after creation."""

    service: str | None = Field(None, max_length=253)
    """The service where the symptom shows; it may or may not be the cause. If absent, the whole namespace."""
    symptom: str | None = Field(None, max_length=4096)
    """What was noticed, in free text."""
    started_at: Time | None = None
    """When the symptom was noticed; the onset is looked for before it. If absent, the time of creation."""
