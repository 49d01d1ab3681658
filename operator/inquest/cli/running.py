"""Running one investigation from a shell, on a live source or a recording."""

from inquest import investigator
from inquest.agent.inquiry import Inquiry, OnStep
from inquest.evidence.recording import Recording
from inquest.evidence.source import Source
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.investigation import Investigation, Status
from inquest.resource.spec import Spec
from inquest.settings import Settings


def inquiry(
    spec: Spec, source: Source, settings: Settings, *, resume: Diagnosis | None = None, on_step: OnStep | None = None
) -> Inquiry:
    return Inquiry(spec, source, settings, resume=resume, model=investigator.create(settings), on_step=on_step)


def replaying(recording: Recording, settings: Settings) -> Inquiry:
    """A replay keeps the live run's cut, so that it holds back the same data."""
    manifest = recording.manifest
    return inquiry(manifest.spec, recording, settings, resume=Diagnosis(work=Work(cut=manifest.cut)))


def resource(name: str, namespace: str | None, spec: Spec, diagnosis: Diagnosis) -> Investigation:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return Investigation(metadata=metadata, spec=spec, status=Status.model_validate(dict(diagnosis)))
