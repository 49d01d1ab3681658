"""`inquest show`: an Investigation in the cluster, as the command line prints its own."""

from contextlib import closing
from pathlib import Path

import click

from inquest.cli import options


@click.command()
@click.argument("name", required=False)
@click.option("-f", "--follow", is_flag=True, help="If it is still running, wait for its end.")
@options.namespace
@options.verdict_output
@options.cluster
@options.config
def command(
    name: str | None, follow: bool, namespace: str | None, output: str, context: str | None, config: Path | None
) -> None:
    """Print the Investigation NAME, or else the namespace's newest.

    Exits with 0 if confirmed, 3 if inconclusive or still running, and 1 if failed.
    """
    from inquest.cli.installed import Installed
    from inquest.cli.printing import exit_code, show
    from inquest.settings import load
    from inquest.sources.kubernetes import Kubernetes

    with closing(Kubernetes(load(config).kubernetes, context)) as kubernetes:
        installed = Installed(kubernetes, namespace)
        investigation = installed.get(name.rpartition("/")[2]) if name else installed.newest()
        if follow:
            investigation = installed.follow(investigation)
    show(investigation, output)
    raise SystemExit(exit_code(investigation))
