"""What every command needs to speak to a terminal: exit codes, one-line errors, and text that cannot steer it."""

import re
import sys
from enum import IntEnum

import click

from inquest.errors import InquestError

# Escape sequences in a log line could redraw the verdict, and bidirectional overrides could reorder a command.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class Exit(IntEnum):
    """Exit codes. 2 is a mistake on the command line."""

    OK = 0
    FAILED = 1
    INCONCLUSIVE = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def inert(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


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
