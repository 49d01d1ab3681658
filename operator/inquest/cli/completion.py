"""Shell completion, for `inquest` itself and for `kubectl inquest`."""

import sys

import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

from inquest.cli import inquest

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}
_VARIABLE = "_INQUEST_COMPLETE"
_OFFER_FILES, _NO_FILES = ":0", ":4"  # Cobra's directives, which end an answer to kubectl.


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def command(shell: str) -> None:
    """Print the script that completes commands in your shell.

    \b
    bash, zsh:  source <(inquest completion bash)
    fish:       inquest completion fish | source
    """
    click.echo(_SHELLS[shell](inquest, {}, "inquest", _VARIABLE).source())


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-inquest` with the words typed so far, the unfinished one last."""
    *words, unfinished = sys.argv[1:] or [""]
    items = ShellComplete(inquest, {}, "inquest", _VARIABLE).get_completions(words, unfinished)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_OFFER_FILES if any(item.type != "plain" for item in items) else _NO_FILES)
