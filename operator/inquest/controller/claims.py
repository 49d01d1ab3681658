"""When an Investigation needs a run, and the status that gives that run to one replica."""

import time

from inquest.controller.stored import Json, Stored
from inquest.resource.base import moment
from inquest.resource.diagnosis import Phase
from inquest.resource.investigation import Claim, Workflow
from inquest.resource.recovery import MAX_EARLIER, EarlierVerdict, Outcome
from inquest.settings.controller import OperatorSettings


class NotOurs(Exception):
    """The run has been finished or taken by another replica, or this one has let go of it."""


def claimable_at(stored: Stored) -> float | None:
    """When a replica may start or take over a run, or None if no run is wanted."""
    workflow = stored.workflow
    if stored.finished:
        return 0.0 if stored.rerun not in (None, workflow.rerun) or unexplained(stored) else None
    return workflow.claim.until.timestamp() if workflow.claim else 0.0


def unexplained(stored: Stored) -> bool:
    """Whether the symptom has outlasted its cause, and may be investigated once more."""
    return stored.recovery.outcome is Outcome.PERSISTS and len(stored.status.get("earlier", [])) < MAX_EARLIER


def pending(stored: Stored) -> Json:
    """The status of a run that waits for a free worker."""
    if "phase" in stored.status:
        return stored.status
    return stored.showing({"phase": Phase.PENDING, "answer": "Waiting for a worker."}, Workflow(), time.time())


def take(stored: Stored, holder: str, limits: OperatorSettings) -> Json:
    """The status with the run claimed by `holder`. An open run keeps its progress and its deadline."""
    now, at = time.time(), claimable_at(stored)
    if at is None or at > now:
        raise NotOurs
    workflow, diagnosis = stored.workflow, stored.diagnosis
    if stored.finished or workflow.deadline is None:
        diagnosis = {"phase": Phase.INVESTIGATING} | (_second_start(stored, now) if unexplained(stored) else {})
        workflow = Workflow(
            deadline=moment(now + limits.deadline + 1), rerun=stored.rerun, notifications=workflow.notifications
        )
    workflow.takeovers += workflow.claim is not None
    workflow.claim = renewed(holder, limits)
    return stored.showing(diagnosis, workflow, now)


def renewed(holder: str, limits: OperatorSettings) -> Claim:
    return Claim(replica=holder, until=moment(time.time() + limits.claim + 1))


def _second_start(stored: Stored, now: float) -> Json:
    """A run for a symptom that outlasted its cause keeps the onset, and is proven only on data from now on."""
    status = stored.status
    verdict = EarlierVerdict(
        answer=status["answer"], outcome=stored.recovery.message, summary=status["summary"], until=moment(now)
    ).wire()
    work = {key: value for key, value in status["work"].items() if key in ("onset", "presumedOnset")}
    return {"earlier": [*status.get("earlier", []), verdict], "work": work | {"cut": verdict["until"]}}
