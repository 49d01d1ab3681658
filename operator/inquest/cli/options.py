"""Options that several commands share. Those that kubectl has too are spelled and understood as there."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from inquest.resource.spec import Spec

Command = TypeVar("Command", bound=Callable[..., Any])


def _use_kubeconfig(_context: click.Context, _option: click.Parameter, file: str | None) -> None:
    if file:
        os.environ["KUBECONFIG"] = file


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    from inquest.settings.base import parse_duration

    if text is None:
        return None
    if (ago := parse_duration(text.removesuffix("ago"))) is not None and not text.isdigit():
        return datetime.now(UTC) - timedelta(seconds=ago)
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a time like 2027-01-01T02:00:00Z nor an age like 10m") from None
    if time.tzinfo is None:
        raise click.BadParameter(f"{text!r} has no time zone: add Z for UTC, or an offset like +05:30")
    return time


config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Settings in YAML. INQUEST_* variables override them.  [default: $INQUEST_CONFIG]",
)
"""Gives `config: Path | None`, for `inquest.settings.load`."""

namespace = click.option("-n", "--namespace", metavar="NAME", help="The namespace.  [default: the context's]")


def cluster(command: Command) -> Command:
    """Gives `context: str | None`. `--kubeconfig` takes effect through the variable that every client reads."""
    command = click.option("--context", metavar="NAME", help="The kubeconfig context.")(command)
    return click.option(
        "--kubeconfig",
        type=click.Path(exists=True, dir_okay=False),
        callback=_use_kubeconfig,
        expose_value=False,
        help="The kubeconfig file.  [default: $KUBECONFIG, or ~/.kube/config]",
    )(command)


def output(*formats: str) -> Callable[[Command], Command]:
    """Gives `output: str`. The first format is the default."""
    return click.option(
        "-o", "--output", type=click.Choice(formats), default=formats[0], show_default=True, help="The output format."
    )


verdict_output = output("text", "wide", "json", "yaml")


def question(command: Command) -> Command:
    """Gives `service`, `symptom` and `started_at`, for `spec`."""
    for option in (
        click.option(
            "--started-at",
            metavar="TIME",
            callback=_time,
            help="When it was noticed: 2027-01-01T02:00:00Z, or an age like 10m.  [default: now]",
        ),
        click.option("--symptom", metavar="TEXT", help="What was noticed."),
        click.option("--service", metavar="NAME", help="Where the symptom shows.  [default: the whole namespace]"),
    ):
        command = option(command)
    return command


def spec(service: str | None, symptom: str | None, started_at: datetime | None) -> "Spec":
    from pydantic import ValidationError

    from inquest.resource.spec import Spec

    try:
        return Spec(service=service, symptom=symptom, started_at=started_at)
    except ValidationError as error:
        first = error.errors()[0]
        raise click.BadParameter(first["msg"], param_hint=f"--{first['loc'][0]}") from None
