"""`inquest doctor`: what Inquest can and cannot see, and the setting or permission that fixes each gap."""

import json
from contextlib import closing, suppress
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.terminal import Exit, inert
from inquest.errors import InquestError


@click.command()
@options.namespace
@options.output("text", "json")
@options.cluster
@options.config
def command(namespace: str | None, output: str, context: str | None, config: Path | None) -> None:
    """Find the back ends in the cluster, check each source and permission, and print the settings to paste.

    Exits with 1 if a check fails.
    """
    from inquest.runbooks import Library
    from inquest.runbooks.doctor import loaded
    from inquest.settings import load
    from inquest.sources import locate
    from inquest.sources.doctor import DoctorCheck, examine
    from inquest.sources.kubernetes import Kubernetes
    from inquest.sources.live import Backends

    settings, found = load(config), []
    library = Library(settings.runbooks, settings.prometheus.queries)
    with suppress(InquestError), closing(Kubernetes(settings.kubernetes, context)) as kubernetes:  # Checked below.
        traces = ("jaeger", "tempo") if settings.jaeger.url or settings.tempo.url else ()
        every = locate.find(kubernetes, namespace or kubernetes.default_namespace)
        found = [each for each in every if not getattr(settings, each.section).url and each.section not in traces]
        if not locate.has_address(settings):
            settings = locate.through_proxy(settings, kubernetes, found)
    checks = [DoctorCheck(each.section.title(), True, f"Found at {each.url}.", each.problem) for each in found]
    with closing(Backends(settings, context=context)) as backends:
        checks += examine(backends, namespace or backends.default_namespace)
    checks += [DoctorCheck("Runbook", True, line) for line in loaded(library)]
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
    if output == "text" and (urls := {each.section: each.url for each in found if not each.problem}):
        lines = [f'{section}: {{url: "{url}"}}' for section, url in urls.items()]
        click.echo("\n# Settings for Inquest inside the cluster:\n" + "\n".join(lines))
        click.echo("\n# The same as Helm values:\nsettings:\n" + "\n".join(f"  {line}" for line in lines))
    raise SystemExit(Exit.OK if all(check.ok for check in checks) else Exit.FAILED)
