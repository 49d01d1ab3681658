"""An Investigation on stdout: as a note for a person, verdict first, or as the resource for a program."""

import json
import shutil
import textwrap
from collections.abc import Iterator

import click
import yaml

from inquest.cli.terminal import Exit, complain, inert
from inquest.report.text import cost, name, verdict
from inquest.resource.brief import brief
from inquest.resource.diagnosis import Cause, Check, Phase, Suspect
from inquest.resource.investigation import Investigation

WIDEST = 110  # Longer lines of prose are hard to read, however wide the terminal.
LABEL = 12  # The width of the column of labels.

_COLOURS = {Phase.CONFIRMED: "green", Phase.FAILED: "red"}
_EXITS = {Phase.CONFIRMED: Exit.OK, Phase.FAILED: Exit.FAILED}


def exit_code(investigation: Investigation) -> Exit:
    return _EXITS.get(investigation.status.phase or Phase.PENDING, Exit.INCONCLUSIVE)


def show(investigation: Investigation, output: str) -> None:
    """A failure is also an error on stderr, and for a person only that."""
    if failed := investigation.status.phase is Phase.FAILED:
        complain(investigation.status.summary)
    if output == "json":
        click.echo(json.dumps(investigation.wire()))
    elif output == "yaml":
        click.echo(yaml.safe_dump(investigation.wire(), sort_keys=False, explicit_start=True), nl=False)
    elif not failed:
        click.echo("\n".join(_lines(investigation, wide=output == "wide")) + "\n")


def _lines(investigation: Investigation, *, wide: bool) -> Iterator[str]:
    status = investigation.status
    phase = status.phase or Phase.PENDING
    headline = click.style(verdict(status), fg=_COLOURS.get(phase, "yellow"), bold=True)
    yield f"{headline}  {click.style(inert(name(investigation)), dim=True)}"
    yield from _wrapped(status.answer.removeprefix(f"{phase}: ") if status.causes else status.summary)
    for label, text in brief(status.wire()):
        label, _, culprit = label.partition(" (")
        text = f"({culprit} {text}" if culprit else text
        yield from _section(label, [inert(text)] if label == "First step" else _wrapped(text, LABEL))
    for cause in status.causes:
        yield ""
        yield from _cause(cause)
    if status.suspects:
        yield ""
        lines = [line for suspect in status.suspects for line in _suspect(suspect, wide=wide)]
        yield from _section("Not causes" if status.causes else "Suspects", lines)
        yield from _section("Next steps", _bullets(status.suspects[0].next_steps, wrap=False))
    moments = [f"{moment.at:%H:%M:%S}Z {moment.what}" for moment in status.timeline]
    yield from _section("Timeline", [line for moment in moments for line in _wrapped(moment, LABEL, hang=10)])
    yield from _section("Gaps", _bullets(status.gaps))
    if use := status.work.model:
        queries = _bullets(use.queries, wrap=False) if wide else []
        yield from _section("Model", [*_wrapped(cost(use), LABEL), *queries])


def _cause(cause: Cause) -> Iterator[str]:
    title = click.style(_title(cause) + (" (recovered)" if cause.recovered else ""), bold=True)
    yield from _section("Cause", [title + (f", {cause.share}% of the harm" if cause.share is not None else "")])
    yield from _section("Chain", _wrapped(cause.chain, LABEL))
    yield from _section("Evidence", _bullets(cause.evidence))
    yield from _section("Proof", [line for check in cause.checks for line in _check(check)])
    yield from _section("Next steps", _bullets(cause.next_steps[1:], wrap=False))


def _suspect(suspect: Suspect, *, wide: bool) -> Iterator[str]:
    yield from _wrapped(f"- {_title(suspect)}. {suspect.account}", LABEL, hang=2)
    if wide:
        yield from (f"  {line}" for check in suspect.checks for line in _check(check))


def _title(blamed: Cause | Suspect) -> str:
    return inert(f"{blamed.kind} {blamed.name}: {blamed.fault}")


def _check(check: Check) -> Iterator[str]:
    yield from _wrapped(f"{'passed' if check.passed else 'failed'}: {check.claim}", LABEL, hang=2)
    for label, text in (("observed", check.observed), ("needed", check.threshold), ("window", check.window)):
        if text:
            yield from (f"  {line}" for line in _wrapped(f"{label + ':':9} {text}", LABEL + 2, hang=10))
    yield from (f"  {click.style(inert(text), fg='cyan')}" for text in (check.query, check.url) if text)


def _section(label: str, lines: list[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield (" " * LABEL if number else click.style(label.ljust(LABEL), bold=True)) + line


def _bullets(items: list[str], *, wrap: bool = True) -> list[str]:
    """Items that may hold a command are not wrapped, so that they can be pasted."""
    return [line for item in items for line in (_wrapped(f"- {item}", LABEL, hang=2) if wrap else [f"- {inert(item)}"])]


def _wrapped(text: str, margin: int = 0, *, hang: int = 0) -> list[str]:
    width = max(min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST) - margin, 30)
    return textwrap.wrap(
        inert(text), width, subsequent_indent=" " * hang, break_long_words=False, break_on_hyphens=False
    )
