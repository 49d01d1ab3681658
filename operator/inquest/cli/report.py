"""`inquest report`."""

import re
import sys
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.terminal import note


@click.command()
@click.argument("target", shell_complete=click.Path().shell_complete)
@click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="Where to write.  [default: stdout]")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["html", "markdown"]),
    help="The format.  [default: html, or by --file's ending]",
)
@click.option(
    "--recording",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A recording with the Investigation's telemetry.",
)
@options.namespace
@options.cluster
@options.config
def command(
    target: str,
    file: Path | None,
    output: str | None,
    recording: Path | None,
    namespace: str | None,
    context: str | None,
    config: Path | None,
) -> None:
    """Write a finished investigation as one self-contained HTML page, or as Markdown for a post-mortem.

    TARGET is a recording's folder, a file with an Investigation in YAML or JSON (- for stdin), or the name of one in
    the cluster. On a terminal, HTML is written to inquest-NAME.html.
    """
    from inquest.cli.reporting import subject
    from inquest.report import render
    from inquest.settings import load

    investigation, exhibits = subject(target, load(config), recording, namespace, context)
    as_markdown = output == "markdown" or (not output and file is not None and file.suffix in (".md", ".markdown"))
    page = (render.markdown if as_markdown else render.html)(investigation, exhibits).encode()
    if file is None and not as_markdown and sys.stdout.isatty():
        file = Path("inquest-" + re.sub(r"[^\w.-]", "-", str(investigation.metadata.get("name", "report"))) + ".html")
    if file is None:
        click.echo(page, nl=False)
    else:
        file.write_bytes(page)
        note(f"Wrote {file}.")
