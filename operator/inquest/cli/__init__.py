"""The command line: a thin shell around the agent.

A command lives in `inquest.cli.<name>:command` and is imported only when it runs, because Arrow, LangGraph and the
Kubernetes client take seconds to load and `inquest --help` needs none of them.
"""

import io
import logging
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from inquest.cli.terminal import Exit, complain, explain

COMMANDS = {
    "demo": "Investigate a bundled incident, with no cluster.",
    "investigate": "Investigate a namespace once, with nothing installed in it.",
    "show": "Print an Investigation in the cluster, or follow it.",
    "replay": "Investigate recordings.",
    "report": "Write an investigation up as HTML or Markdown.",
    "doctor": "Check each source and permission.",
    "operator": "Run the controller and the alert webhook.",
    "query": "Run SQL over an incident's evidence.",
    "verify": "Test your own hypothesis on held-back data.",
    "mcp": "Serve the evidence and the verifier to another agent.",
    "completion": "Print the script that completes commands in your shell.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"inquest.cli.{cmd_name}").command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with kubectl, options may stand before the command: `inquest -n shop investigate`."""
        at = next((i for i, word in enumerate(args) if word in COMMANDS and not _takes_value(args[:i])), 0)
        return super().parse_args(ctx, [*args[at : at + 1], *args[:at], *args[at + 1 :]])

    def invoke(self, ctx: click.Context) -> Any:
        usual = sys.unraisablehook

        def unraisable(event: "sys.UnraisableHookArgs") -> None:
            """Python drops a Ctrl-C that lands in a finalizer, and the command would go on."""
            if event.exc_type is KeyboardInterrupt:
                os._exit(Exit.INTERRUPTED)
            usual(event)

        sys.unraisablehook = unraisable
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(Exit.PIPE_CLOSED)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            complain(explain(error))
            ctx.exit(Exit.FAILED)
        finally:
            sys.unraisablehook = usual


def _takes_value(before: list[str]) -> bool:
    return bool(before) and before[-1] in ("-n", "--namespace", "--context", "--kubeconfig", "--config")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="inquest", message="inquest %(version)s")
def inquest() -> None:
    """Find the root cause of an incident in Kubernetes, and prove it on data not yet seen.

    Start with `inquest demo`.
    """


def main() -> None:
    # Arrow's own allocator keeps a heap for each thread that has used it. Arrow reads this when it is first imported.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrices are multiplied, and numpy's idle threads spin.
    as_plugin = Path(sys.argv[0]).stem == "kubectl-inquest"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A log line may hold what the terminal's encoding lacks.
    if not sys.flags.dev_mode:
        logging.lastResort = logging.NullHandler()  # What libraries would warn of, the diagnosis lists as gaps.
    try:
        inquest(prog_name="kubectl inquest" if as_plugin else "inquest")
    except SystemExit as end:
        if end.code in (Exit.INTERRUPTED, Exit.PIPE_CLOSED):
            os._exit(end.code)  # An ordinary exit would wait for slow back ends, and write to the pipe again.
        raise
