"""`inquest mcp`: incidents' evidence and the verifier, for another agent."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.target import TARGETS, naming


@click.command(epilog=TARGETS)
@click.argument("target", required=False)
@naming
def command(
    target: str | None,
    namespace: str | None,
    service: str | None,
    symptom: str | None,
    started_at: datetime | None,
    context: str | None,
    config: Path | None,
) -> None:
    """Serve one incident over MCP, on standard input and output. With no TARGET, serve a cluster's Investigations.

    The agent sees no held-back data, and learns only which rule of proof a hypothesis failed.
    """
    from inquest.mcp.investigations import ClusterTools
    from inquest.mcp.server import IncidentTools, serve
    from inquest.mcp.targets import open_incident
    from inquest.settings import load

    settings, spec = load(config), options.spec(service, symptom, started_at)
    if target:
        with open_incident(target, settings, spec, namespace=namespace, context=context) as incident:
            return serve(IncidentTools(incident))
    if service or symptom or started_at:
        raise click.UsageError("--service, --symptom and --started-at need the target namespace/NAME.")
    with closing(ClusterTools(settings, namespace, context)) as tools:
        return serve(tools)
