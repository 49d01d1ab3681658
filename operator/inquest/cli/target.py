"""The argument and options with which `query`, `verify` and `mcp` name an incident."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from inquest.cli import options

TARGETS = "TARGET is a recording's folder, investigation/NAME or namespace/NAME."


def naming(command: Callable[..., None]) -> Callable[..., None]:
    """The options that go with a target."""
    return options.namespace(options.question(options.cluster(options.config(command))))


def target(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the open `Incident` as the first argument."""

    @click.argument("target")
    @naming
    @wraps(command)
    def opened(
        target: str,
        namespace: str | None,
        service: str | None,
        symptom: str | None,
        started_at: datetime | None,
        context: str | None,
        config: Path | None,
        **rest: Any,
    ) -> None:
        from inquest.mcp.targets import open_incident
        from inquest.settings import load

        settings, spec = load(config), options.spec(service, symptom, started_at)
        with open_incident(target, settings, spec, namespace=namespace, context=context) as incident:
            command(incident, **rest)

    return opened
