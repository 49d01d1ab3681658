"""The whole resource: the spec, and a status that adds the controller's bookkeeping to the diagnosis."""

from typing import Any

from pydantic import Field

from inquest.resource.base import Model
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.spec import Spec

GROUP, VERSION, PLURAL, KIND = "inquest.dev", "v1alpha1", "investigations", "Investigation"


class Status(Diagnosis):
    """What Inquest found."""


class Investigation(Model):
    """A request to find and prove the root cause of a symptom in this namespace."""

    metadata: dict[str, Any]
    spec: Spec = Field(default_factory=Spec)
    status: Status = Field(default_factory=Status)

    def wire(self) -> dict[str, Any]:
        return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, **super().wire()}
