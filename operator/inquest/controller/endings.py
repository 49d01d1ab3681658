"""The verdict of a run that an error or the deadline ends early. A cause that is proven by then stays confirmed."""

from pydantic import ValidationError

from inquest.controller.stored import Json
from inquest.errors import InquestError
from inquest.evidence.redaction import redact
from inquest.resource.diagnosis import MAX_GAPS, Diagnosis, Phase, Reason
from inquest.resource.spec import Spec


def after_error(progress: Json, error: Exception) -> Diagnosis:
    reason, cause = Reason.INTERNAL_ERROR, f"{type(error).__name__}: {error}"
    if isinstance(error, ValidationError) and error.title == Spec.__name__:
        problem = error.errors()[0]
        reason, cause = Reason.INVALID_INPUT, f"spec.{problem['loc'][0]}: {problem['msg']}"
    elif isinstance(error, InquestError):
        cause = str(error)
    if progress.get("causes"):
        return _confirmed(progress, f"The run ended early. {redact(cause)}")
    return Diagnosis(phase=Phase.FAILED, reason=reason, answer=f"Failed: {reason}", summary=redact(cause))


def at_deadline(progress: Json, deadline: float) -> Diagnosis:
    """Without a cause, only a run that was waiting for data has done its job."""
    if progress.get("causes"):
        return _confirmed(progress, "The run reached operator.deadline before every suspect was tested.")
    known = Diagnosis.model_validate(progress)
    waiting, known.work.resume_at = known.work.resume_at, None
    known.phase, known.reason = Phase.INCONCLUSIVE if waiting else Phase.FAILED, Reason.DEADLINE_EXCEEDED
    known.answer = f"{known.phase}: {known.reason}"
    why = "fresh data did not come in time" if waiting else "a back end may hang, or the operator was down"
    known.summary = f"Nothing was proven within operator.deadline ({deadline:g} s): {why}."
    return known


def _confirmed(progress: Json, gap: str) -> Diagnosis:
    """The agent wrote the answer and the summary together with the causes."""
    gaps = [gap, *progress.get("gaps", [])][:MAX_GAPS]
    verdict = Diagnosis.model_validate(progress | {"phase": Phase.CONFIRMED, "reason": Reason.VERIFIED, "gaps": gaps})
    verdict.work.resume_at = None
    return verdict
