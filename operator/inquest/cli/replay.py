"""`inquest replay`: investigate recordings. One that is broken does not stop the rest."""

import os
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.running import replaying, resource
from inquest.cli.show import FORMATS, exit_code, show
from inquest.cli.terminal import Exit, complain
from inquest.errors import RecordingError
from inquest.evidence.recording import Recording
from inquest.resource.diagnosis import Diagnosis, Phase, Reason
from inquest.resource.investigation import Investigation
from inquest.resource.spec import Spec
from inquest.settings import Settings, load


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@options.output(*FORMATS)
@options.config
def command(folders: tuple[Path, ...], output: str, config: Path | None) -> None:
    """Investigate recordings, without waiting. JSON gives one Investigation a line, named after its folder.

    One recording exits with 0 if confirmed, 3 if inconclusive and 1 if failed. Several exit with 0 unless one failed.
    """
    settings = load(config)
    codes = []
    for folder in folders:
        investigation = replay(folder, settings)
        codes.append(exit_code(investigation))
        if codes[-1] is Exit.FAILED:
            complain(investigation.status.summary)
        if codes[-1] is not Exit.FAILED or output in ("json", "yaml"):
            show(investigation, output)
    raise SystemExit(codes[0] if len(codes) == 1 else Exit.FAILED if Exit.FAILED in codes else Exit.OK)


def replay(folder: Path, settings: Settings) -> Investigation:
    name = Path(os.path.abspath(folder)).name  # noqa: PTH100 - a link keeps its own name
    try:
        recording = Recording.open(folder)
    except RecordingError as error:
        return resource(
            name, None, Spec(), Diagnosis(phase=Phase.FAILED, reason=Reason.INVALID_INPUT, summary=str(error))
        )
    return resource(name, recording.namespace, recording.manifest.spec, replaying(recording, settings).finish())
