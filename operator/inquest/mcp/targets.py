"""From what the user names, a folder or something in a cluster, to the incident."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from inquest.errors import InquestError
from inquest.evidence.recording import Recording
from inquest.mcp.account import Notebook, fingerprint
from inquest.mcp.incident import Incident
from inquest.resource.investigation import GROUP
from inquest.resource.spec import Spec
from inquest.settings import Settings

INVESTIGATION = ("inv", "investigation", "investigations", f"investigation.{GROUP}")
NAMESPACE = ("ns", "namespace", "namespaces")


@contextmanager
def open_incident(
    target: str, settings: Settings, spec: Spec, *, namespace: str | None = None, context: str | None = None
) -> Iterator[Incident]:
    kind, _, name = target.partition("/")
    kind = kind.lower()
    recorded = Path(target).exists() or not name or kind not in (*INVESTIGATION, *NAMESPACE)
    if spec != Spec() and (recorded or kind in INVESTIGATION):
        raise InquestError(
            "--service, --symptom and --started-at are for namespace/NAME. Other targets already have them."
        )
    if recorded:
        with closing(_recorded(Path(target), settings)) as incident:
            yield incident
        return

    from inquest.mcp.cluster import StatusAccount, start_on_record
    from inquest.sources.live import Backends

    with closing(Backends(settings, context=context)) as backends:
        if backends.kubernetes is None:
            raise InquestError(backends.no_kubernetes)
        api, account = backends.kubernetes.api, None
        namespace = name if kind in NAMESPACE else namespace or backends.default_namespace
        if kind in INVESTIGATION:
            account = StatusAccount(api, namespace, name)
            investigation = account.read()
            spec, metadata = investigation.spec, investigation.metadata
            started_at = spec.started_at or datetime.fromisoformat(metadata["creationTimestamp"])
            notebook = Notebook(metadata["uid"])
        else:
            started_at = start_on_record(Notebook(api.url, namespace), spec.started_at)
            notebook = Notebook(api.url, namespace, started_at.timestamp())
        spec, source = (
            spec.model_copy(update={"started_at": started_at}),
            backends.source(namespace, started_at.timestamp()),
        )
        with closing(Incident(spec, source, settings, notebook, account)) as incident:
            yield incident


def _recorded(folder: Path, settings: Settings) -> Incident:
    if not folder.exists():
        raise InquestError(f"{folder} is not a folder. Name a recording, investigation/NAME or namespace/NAME.")
    recording = Recording.open(folder)
    notebook = Notebook(fingerprint(folder))
    notebook.update(lambda work: setattr(work, "cut", work.cut or recording.manifest.cut))
    return Incident(recording.manifest.spec, recording, settings, notebook)
