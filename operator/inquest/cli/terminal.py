"""What every command needs to speak to a terminal: exit codes, one-line errors, and text that cannot steer it."""

import sys
from enum import IntEnum

import click

from inquest.errors import InquestError
from inquest.report.text import inert

__all__ = ["Exit", "complain", "explain", "inert", "note"]


class Exit(IntEnum):
    """Exit codes. 2 is a mistake on the command line."""

    OK = 0
    FAILED = 1
    INCONCLUSIVE = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def explain(error: Exception) -> str:
    """One line for any error. In Python's development mode, one that Inquest did not foresee keeps its traceback."""
    if isinstance(error, InquestError):
        return str(error)
    if sys.flags.dev_mode:
        raise error
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(str(part) for part in (error.filename, error.strerror) if part)
    from inquest.evidence.redaction import redact

    first_line = redact(str(error)).partition("\n")[0][:300]
    return f"internal error, {type(error).__name__}: {first_line} (PYTHONDEVMODE=1 shows where)"


def complain(message: str) -> None:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {inert(message)}", err=True)


def note(message: str) -> None:
    """Progress and asides go to stderr, so that stdout holds only the result."""
    click.secho(inert(message), dim=True, err=True)
