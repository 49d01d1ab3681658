"""Whether a cause was confirmed in the same namespace before, and what ended it then."""

from datetime import datetime

from inquest.controller.api import Api
from inquest.controller.stored import Ref, Stored
from inquest.resource.diagnosis import Cause, Diagnosis


async def with_precedents(api: Api, ref: Ref, verdict: Diagnosis) -> list[Cause]:
    """Another Investigation of the same incident is no precedent: it must have been over before this one began."""
    onset, lasts = verdict.work.onset, not all(cause.recovered for cause in verdict.causes)
    earlier: dict[tuple[str, str, str], list[tuple[datetime, str]]] = {}
    async for other in api.list(ref.namespace):
        recovery, finished = other.recovery, other.workflow.finished_at
        if other.ref == ref or not finished or recovery.work.next_look:
            continue
        if (recovery.ended_at and lasts) or (onset and (recovery.ended_at or finished) < onset):
            for cause in other.status.get("causes", []):
                earlier.setdefault((cause["kind"], cause["name"], cause["fault"]), []).append(_told(other, finished))

    def precedent(cause: Cause) -> str:
        found = sorted(earlier.get((cause.kind, cause.name, cause.fault), []))
        times = f"{len(found)} times, last " if len(found) > 1 else ""
        return f"{cause.name} ({cause.fault}) was confirmed {times}{found[-1][1]}" if found else ""

    return [Cause.model_validate(cause.wire() | {"seenBefore": precedent(cause)}) for cause in verdict.causes]


def _told(other: Stored, finished: datetime) -> tuple[datetime, str]:
    recovery = other.recovery
    ending = f"It ended after this: {recovery.change}." if recovery.change else "What ended it is not known."
    return finished, f"on {finished:%Y-%m-%d at %H:%M} UTC, by Investigation {other.ref.name}. {ending}"
