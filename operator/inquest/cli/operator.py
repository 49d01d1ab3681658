"""`inquest operator`."""

from pathlib import Path

import click

from inquest.cli import options


@click.command()
@options.cluster
@options.config
def command(context: str | None, config: Path | None) -> None:
    """Run the controller and the alert webhook, in a pod or against a kubeconfig, until stopped.

    The cluster needs only the CRD: kubectl apply -f crds/
    """
    from inquest.controller.run import run
    from inquest.settings import load

    run(load(config), context=context)
