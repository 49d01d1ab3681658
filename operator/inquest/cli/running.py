"""Running one investigation from a shell, on a live source or a recording."""

import gc
import os
from pathlib import Path

from inquest import llm
from inquest.agent.inquiry import Inquiry, OnStep
from inquest.cli.terminal import explain
from inquest.errors import RecordingError
from inquest.evidence.recording import Recording
from inquest.evidence.source import Source
from inquest.resource.diagnosis import Diagnosis, Phase, Reason, Work
from inquest.resource.investigation import Investigation, Status
from inquest.resource.spec import Spec
from inquest.settings import Settings


def inquiry(
    spec: Spec, source: Source, settings: Settings, *, resume: Diagnosis | None = None, on_step: OnStep | None = None
) -> Inquiry:
    return Inquiry(spec, source, settings, resume=resume, model=llm.create(settings), on_step=on_step)


def replaying(recording: Recording, settings: Settings) -> Inquiry:
    """A replay keeps the live run's cut, so that it holds back the same data."""
    manifest = recording.manifest
    return inquiry(manifest.spec, recording, settings, resume=Diagnosis(work=Work(cut=manifest.cut)))


def replay(folder: Path, settings: Settings) -> Investigation:
    """The folder's Investigation, which is Failed if anything goes wrong."""
    name = name_of(folder)
    gc.collect()  # The recording before this one, which may be large.
    try:
        recording = Recording.open(folder)
        return resource(name, recording.namespace, recording.manifest.spec, replaying(recording, settings).finish())
    except RecordingError as error:
        reason, summary = Reason.INVALID_INPUT, str(error)
    except Exception as error:
        reason, summary = Reason.INTERNAL_ERROR, f"{folder}: {explain(error)}"
    return resource(name, None, Spec(), Diagnosis(phase=Phase.FAILED, reason=reason, summary=summary))


def name_of(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name  # noqa: PTH100 - unlike resolve(), it leaves a link its own name


def resource(name: str, namespace: str | None, spec: Spec, diagnosis: Diagnosis) -> Investigation:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return Investigation(metadata=metadata, spec=spec, status=Status.model_validate(dict(diagnosis)))
