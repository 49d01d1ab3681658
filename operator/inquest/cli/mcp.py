"""`inquest mcp`: one incident's evidence and verifier, for another agent."""

from typing import TYPE_CHECKING

import click

from inquest.cli.target import TARGETS, target

if TYPE_CHECKING:
    from inquest.mcp.incident import Incident


@click.command(epilog=TARGETS)
@target
def command(incident: "Incident") -> None:
    """Serve one incident over MCP, on standard input and output.

    The agent sees only the time before the cut, and learns only whether a hypothesis passes.
    """
    from inquest.mcp.server import serve

    serve(incident)
