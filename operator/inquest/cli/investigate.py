"""`inquest investigate`: one run, here or by the Inquest that is installed in the cluster."""

import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inquest.cli import options
from inquest.cli.terminal import Exit, note
from inquest.errors import RecordingError

if TYPE_CHECKING:
    from inquest.evidence.recording import Recording

REMIND = 15.0  # Seconds after which a step that says nothing new is shown again, as a sign of life.


@click.command()
@options.namespace
@options.question
@click.option("--record", type=click.Path(path_type=Path), metavar="DIR", help="Save all that is read, as a recording.")
@click.option("--in-cluster", is_flag=True, help="Ask the installed Inquest, which has its own settings.")
@options.verdict_output
@options.cluster
@options.config
def command(
    namespace: str | None,
    service: str | None,
    symptom: str | None,
    started_at: datetime | None,
    record: Path | None,
    in_cluster: bool,
    output: str,
    context: str | None,
    config: Path | None,
) -> None:
    """Investigate a namespace once, with your own credentials. Only --in-cluster writes to the cluster.

    If no back end has an address, those in the cluster are found and reached through the API server.

    Exits with 0 if confirmed, 3 if inconclusive and 1 if failed.
    """
    from inquest.cli import connecting
    from inquest.cli.installed import Installed
    from inquest.cli.printing import exit_code, show
    from inquest.cli.running import inquiry, resource
    from inquest.evidence.folder import prepare
    from inquest.evidence.recording import Recorder
    from inquest.resource.base import moment
    from inquest.resource.diagnosis import Diagnosis, Phase, Reason
    from inquest.settings import load
    from inquest.sources.kubernetes import Kubernetes
    from inquest.sources.live import Backends

    settings = load(config)
    spec = options.spec(service, symptom, started_at or moment(time.time()))
    if in_cluster:
        if record:
            raise click.UsageError("--record cannot be used with --in-cluster")
        with closing(Kubernetes(settings.kubernetes, context)) as kubernetes:
            installed = Installed(kubernetes, namespace)
            investigation = installed.create(spec)
            note(f"Created the Investigation {investigation.metadata['name']}. It goes on if you stop this command.")
            investigation = installed.follow(investigation)
        show(investigation, output)
        raise SystemExit(exit_code(investigation))
    if record:
        prepare(record)
    settings = connecting.prepared(settings, context, namespace)
    with closing(Backends(settings, context=context)) as backends:
        namespace = namespace or backends.default_namespace
        source = backends.source(namespace, started_at.timestamp() if started_at else None)
        if service and spec.started_at and (unknown := connecting.unknown_service(source, service, spec.started_at)):
            refused = Diagnosis(phase=Phase.FAILED, reason=Reason.INVALID_INPUT, summary=unknown)
            show(resource(service, namespace, spec, refused), output)
            raise SystemExit(Exit.FAILED)
        recorder = Recorder(source)
        run = inquiry(spec, recorder if record else source, settings, on_step=_Progress())
        try:
            investigation = resource(service or namespace, namespace, spec, run.finish())
            show(investigation, output)
        finally:
            if record:
                _keep(recorder.recording(spec, run.diagnosis.work.cut), record)
    raise SystemExit(exit_code(investigation))


class _Progress:
    def __init__(self) -> None:
        self._began = self._shown = time.monotonic()
        self._last = ""

    def __call__(self, _step: str, message: str, _so_far: object) -> None:
        now = time.monotonic()
        if message != self._last or now - self._shown >= REMIND:
            self._last, self._shown = message, now
            note(f"{now - self._began:5.1f}s  {message}")


def _keep(recording: "Recording", folder: Path) -> None:
    """The folder was checked before the run. If it fails all the same, the evidence is not thrown away."""
    try:
        recording.save(folder)
    except RecordingError as error:
        recording.save(spare := Path(tempfile.mkdtemp(prefix="inquest-recording-")))
        raise RecordingError(f"{error}. The recording is in {spare} instead.") from None
    note(f"Saved the recording in {folder}.")
