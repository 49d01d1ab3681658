"""`inquest investigate`: one run against a cluster that has nothing of Inquest in it."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.running import inquiry, resource
from inquest.cli.show import FORMATS, exit_code, show
from inquest.cli.terminal import note
from inquest.settings import load


@click.command()
@options.namespace
@options.question
@options.output(*FORMATS)
@options.cluster
@options.config
def command(
    namespace: str | None,
    service: str | None,
    symptom: str | None,
    started_at: datetime | None,
    output: str,
    context: str | None,
    config: Path | None,
) -> None:
    """Investigate a namespace once, with your own credentials. Nothing is written to the cluster.

    Exits with 0 if confirmed, 3 if inconclusive and 1 if failed.
    """
    settings, spec = load(config), options.spec(service, symptom, started_at)
    from inquest.sources.live import Backends

    with closing(Backends(settings, context=context)) as backends:
        namespace = namespace or backends.default_namespace
        source = backends.source(namespace, started_at.timestamp() if started_at else None)
        diagnosis = inquiry(spec, source, settings, on_step=lambda _step, message, _so_far: note(message)).finish()
    investigation = resource(service or namespace, namespace, spec, diagnosis)
    show(investigation, output)
    raise SystemExit(exit_code(investigation))
