"""`inquest doctor`: what Inquest can and cannot see, and the setting or permission that mends each gap."""

import json
from contextlib import closing
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.terminal import Exit, inert


@click.command()
@options.namespace
@options.output("text", "json")
@options.cluster
@options.config
def command(namespace: str | None, output: str, context: str | None, config: Path | None) -> None:
    """Check each source and permission, and say which conventions and services were found.

    Exits with 1 if a check fails.
    """
    from inquest.settings import load
    from inquest.sources.doctor import examine
    from inquest.sources.live import Backends

    with closing(Backends(load(config), context=context)) as backends:
        checks = examine(backends, namespace or backends.default_namespace)
    width = max(len(check.subject) for check in checks)
    for check in checks:
        if output == "json":
            click.echo(json.dumps(check._asdict()))
            continue
        word, colour = ("FAIL", "red") if not check.ok else ("gap ", "yellow") if check.fix else ("ok  ", "green")
        mark = click.style(word, fg=colour, bold=not check.ok)
        click.echo(f"{mark}  {inert(check.subject):{width}}  {inert(check.message)}")
        if check.fix:
            click.echo(f"{'':{width + 8}}{click.style('fix:', bold=True)} {inert(check.fix)}")
    raise SystemExit(Exit.OK if all(check.ok for check in checks) else Exit.FAILED)
