"""`inquest operator`."""

from pathlib import Path

import click

from inquest.cli import options
from inquest.settings import load


@click.command()
@options.cluster
@options.config
def command(context: str | None, config: Path | None) -> None:
    """Run the controller and the alert webhook, in a pod or against a kubeconfig, until stopped.

    The cluster needs only the CRD: kubectl apply -f crds/
    """
    settings = load(config)
    # The Kubernetes client reads KUBECONFIG as it is imported, which must be after --kubeconfig has set it.
    from inquest.controller.run import run

    run(settings, context=context)
