"""An Investigation as the API server holds it.

It stays JSON, and only the part that a writer needs is parsed. So the webhook, a run and a notifier can each change
their own part of the status and leave the rest alone, even what a newer replica wrote.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from inquest.evidence.redaction import redact
from inquest.resource.base import moment
from inquest.resource.brief import brief
from inquest.resource.diagnosis import Phase
from inquest.resource.investigation import FIRST_ALERTS, ORIGIN, RERUN, Condition, Status, Triggers, Workflow
from inquest.resource.recovery import Outcome, Recovery
from inquest.resource.spec import Spec

Json = dict[str, Any]


class Ref(NamedTuple):
    namespace: str
    name: str
    uid: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Stored:
    body: Json

    @property
    def metadata(self) -> Json:
        return dict(self.body["metadata"])

    @property
    def ref(self) -> Ref:
        return Ref(self.metadata["namespace"], self.metadata["name"], self.metadata["uid"])

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.metadata.get("labels", {}))

    @property
    def status(self) -> Json:
        return dict(self.body.get("status", {}))

    @property
    def diagnosis(self) -> Json:
        """The part of the status that the agent writes."""
        added = ("brief", "conditions", "earlier", "recovery", "triggers", "workflow")
        return {key: value for key, value in self.status.items() if key not in added}

    @property
    def spec(self) -> Spec:
        """The question for the agent. After a verdict whose cause went away, it is about that later time."""
        asked = {"startedAt": self.metadata["creationTimestamp"], **self.body.get("spec", {})}
        if earlier := self.status.get("earlier"):
            asked["startedAt"] = earlier[-1]["until"]
        spec = Spec.model_validate(asked)
        return spec.model_copy(update={"symptom": spec.symptom and redact(spec.symptom)})

    @property
    def recovery(self) -> Recovery:
        return Recovery.model_validate(self.status.get("recovery", {}))

    @property
    def finished(self) -> bool:
        return Phase(self.status.get("phase", Phase.PENDING)).finished

    @property
    def explained(self) -> set[str]:
        """The confirmed causes that still last, and the services between them and the symptom."""
        if self.recovery.outcome is not Outcome.FOLLOWING and self.recovery.outcome is not Outcome.EXPIRED:
            return set()
        lasting = [cause for cause in self.status.get("causes", []) if not cause.get("recovered")]
        return {name for cause in lasting for name in (cause["name"], *cause.get("path", []))}

    @property
    def workflow(self) -> Workflow:
        return Workflow.model_validate(self.status.get("workflow", {}))

    @property
    def rerun(self) -> str | None:
        """The annotation's value, clipped as its echo will be."""
        return Workflow(rerun=self.metadata.get("annotations", {}).get(RERUN) or None).rerun

    @property
    def triggers(self) -> Triggers | None:
        """The ledger of alerts. Until the status is first written, it is the one that came with the create."""
        if "triggers" in self.status:
            return Triggers.model_validate(self.status["triggers"])
        if self.labels.get(ORIGIN) != "alert":
            return None
        try:
            return Triggers.model_validate_json(self.metadata.get("annotations", {}).get(FIRST_ALERTS, ""))
        except (ValidationError, OverflowError):  # anyone who can create an Investigation can write this annotation
            return None

    def showing(self, diagnosis: Json, workflow: Workflow, now: float, recovery: Recovery | None = None) -> Json:
        """The status with this diagnosis and bookkeeping, and the brief and conditions that follow from them."""
        phase = Phase(diagnosis["phase"])
        holds = {
            "Ready": str(phase.finished),
            "Confirmed": str(phase is Phase.CONFIRMED) if phase.finished else "Unknown",
        }
        details: dict[str, Json] = {}
        if recovery:
            holds["Recovered"] = "Unknown" if recovery.outcome is Outcome.EXPIRED else str(recovery.outcome.recovered)
            details["Recovered"] = {"reason": recovery.outcome, "message": recovery.message}
        since = {(old["type"], old["status"]): old["lastTransitionTime"] for old in self.status.get("conditions", [])}
        conditions = [
            Condition.model_validate(
                {
                    "type": name,
                    "status": status,
                    "reason": diagnosis.get("reason", phase),
                    "lastTransitionTime": since.get((name, status), moment(now)),
                    "observedGeneration": self.metadata["generation"],
                }
                | details.get(name, {})
            ).wire()
            for name, status in holds.items()
        ]
        ledger = {"triggers": triggers.wire()} if (triggers := self.triggers) else {}
        shown = {"earlier": earlier} if (earlier := self.status.get("earlier")) else {}
        shown |= diagnosis | ledger | ({"recovery": recovery.wire()} if recovery else {})
        lead = Status(brief=[f"{label}: {text}" for label, text in brief(shown)]).wire()
        return shown | lead | {"conditions": conditions, "workflow": workflow.wire()}
