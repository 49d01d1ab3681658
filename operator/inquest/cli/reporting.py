"""From what the user names to a finished Investigation, with whatever telemetry is still to be had.

A stored verdict is reported as it stands. Only its charts are measured again, and no model is called for them.
"""

import json
import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import yaml
from pydantic import ValidationError

from inquest.agent.inquiry import Inquiry
from inquest.cli.running import name_of, replaying, resource
from inquest.errors import InquestError, SourceError
from inquest.evidence.folder import MANIFEST, first_problem
from inquest.evidence.recording import Recording
from inquest.evidence.source import Source
from inquest.report.exhibits import Exhibits, gather
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.investigation import KIND, Investigation
from inquest.settings import Settings

MAX_FILE = 4 << 20  # The API server stores no object over 1.5 MiB, and indented it is larger.

_NO_TELEMETRY = "This report has no charts or log patterns: give it the run's recording with --recording."


def subject(
    target: str, settings: Settings, recording: Path | None, namespace: str | None, context: str | None
) -> tuple[Investigation, Exhibits]:
    path = Path(target)
    if path.is_dir() or path.name == MANIFEST:
        if recording:
            raise InquestError("--recording needs an Investigation as the target, not another recording.")
        return _replayed(path if path.is_dir() else path.parent, settings)
    if target == "-" or path.exists() or path.suffix in (".yaml", ".yml", ".json"):
        investigation = _finished(_from_file(target), target)
        if recording:
            return investigation, _recorded(investigation, recording, settings)
        return investigation, Exhibits(gaps=[_NO_TELEMETRY] if investigation.status.work.cut else [])

    from inquest.mcp.targets import INVESTIGATION
    from inquest.sources.kubeclient import investigations
    from inquest.sources.live import Backends

    kind, _, name = target.rpartition("/")
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name) or (kind and kind.lower() not in INVESTIGATION):
        raise InquestError(f"{target}: no such folder or file")
    with closing(Backends(settings, context=context)) as backends:
        namespace = namespace or backends.default_namespace
        try:
            if not backends.kubernetes:
                raise SourceError(backends.no_kubernetes)
            investigation = _finished(backends.kubernetes.api.json(investigations(namespace, name)), target)
        except SourceError as error:
            raise InquestError(
                f"{target} is not a folder, a file or an Investigation in {namespace}: {error}"
            ) from None
        if recording:
            return investigation, _recorded(investigation, recording, settings)
        around = cut.timestamp() if (cut := investigation.status.work.cut) else None
        return investigation, _measured(investigation, backends.source(namespace, around), settings)


def _finished(document: Any, target: str) -> Investigation:
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise InquestError(f"{target}: holds no {KIND}")
    try:
        investigation = Investigation.model_validate(document)
    except ValidationError as error:
        raise InquestError(f"{target}: {first_problem(error)}") from None
    if not (phase := investigation.status.phase) or not phase.finished:
        raise InquestError(f"{target} has not finished: it is {phase or 'not yet started by an operator'}.")
    return investigation


def _recorded(investigation: Investigation, folder: Path, settings: Settings) -> Exhibits:
    recording, cut = Recording.open(folder), investigation.status.work.cut
    manifest = recording.manifest
    elsewhere = manifest.namespace != investigation.metadata.get("namespace", manifest.namespace)
    if elsewhere or (cut and not manifest.start <= cut <= manifest.end):
        raise InquestError(
            f"{folder} is a recording of another incident, in {manifest.namespace} at {manifest.end:%F %R} UTC."
        )
    return _measured(investigation, recording, settings)


def _replayed(folder: Path, settings: Settings) -> tuple[Investigation, Exhibits]:
    recording = Recording.open(folder)
    inquiry = replaying(recording, settings)
    diagnosis = inquiry.finish()
    investigation = resource(name_of(folder), recording.namespace, recording.manifest.spec, diagnosis)
    return investigation, gather(inquiry.state, diagnosis)


def _measured(investigation: Investigation, source: Source, settings: Settings) -> Exhibits:
    status, spec = investigation.status, investigation.spec
    if not status.work.cut:
        return Exhibits()
    if not spec.started_at and (created := investigation.metadata.get("creationTimestamp")):
        spec = spec.model_copy(update={"started_at": datetime.fromisoformat(str(created))})
    work = Work(cut=status.work.cut, onset=status.work.onset, presumed_onset=status.work.presumed_onset)
    return gather(Inquiry(spec, source, settings, resume=Diagnosis(work=work)).look(), status)


def _from_file(name: str) -> Any:
    with click.open_file(name, "rb") as file:
        content = file.read(MAX_FILE + 1)
    if len(content) > MAX_FILE:
        raise InquestError(f"{name}: larger than {MAX_FILE >> 20} MiB, too large for an Investigation")
    try:
        try:
            documents: list[Any] = [json.loads(content)]
        except ValueError:
            documents = [document for document in yaml.safe_load_all(content) if document is not None]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InquestError(
            f"{name}{f', line {mark.line + 1}' if mark else ''}: not one YAML or JSON document"
        ) from None
    if len(documents) == 1 and isinstance(documents[0], dict) and isinstance(documents[0].get("items"), list):
        documents = documents[0]["items"]
    if len(documents) != 1:
        raise InquestError(f"{name}: holds {len(documents)} documents, and a report is about one Investigation")
    return documents[0]
