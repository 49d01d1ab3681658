"""`inquest demo`: the bundled recording, investigated by the rules whatever the settings say, so with no network."""

import shlex
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.terminal import note

EXAMPLE = Path(__file__).parent.parent / "example"


@click.command()
@options.verdict_output
def command(output: str) -> None:
    """Investigate a bundled recording of a broken shop, with no cluster and no network."""
    from inquest.cli.printing import exit_code, show
    from inquest.cli.running import replay
    from inquest.settings import Settings

    investigation = replay(EXAMPLE, Settings())
    show(investigation, output)
    if output in ("text", "wide"):
        note(f"See it as a page:    inquest report {shlex.quote(str(EXAMPLE))} --file report.html")
        note("Try your cluster:    inquest doctor -n NAMESPACE, then inquest investigate -n NAMESPACE")
    raise SystemExit(exit_code(investigation))
