"""`inquest replay`: investigate recordings. One that is broken does not stop the rest."""

import gc
from functools import partial
from pathlib import Path

import click

from inquest.cli import options
from inquest.cli.terminal import Exit


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@options.verdict_output
@options.config
def command(folders: tuple[Path, ...], output: str, config: Path | None) -> None:
    """Investigate recordings, without waiting. JSON gives one Investigation a line, named after its folder.

    One recording exits with 0 if confirmed, 3 if inconclusive and 1 if failed. Several exit with 0 unless one failed.
    """
    gc.disable()  # Loading the libraries makes many objects and no garbage. Searching them takes a fifth of the time.
    from inquest.cli.printing import exit_code, show
    from inquest.cli.processes import in_parallel
    from inquest.cli.running import replay
    from inquest.controller.memory import share_one_heap
    from inquest.settings import load

    share_one_heap()
    gc.freeze()
    gc.set_threshold(50_000)  # A run makes many small objects and few cycles.
    gc.enable()
    settings = load(config)
    codes = []
    # A model's server gets one run at a time.
    for investigation in (map if settings.model.name else in_parallel)(partial(replay, settings=settings), folders):
        show(investigation, output)
        codes.append(exit_code(investigation))
    raise SystemExit(codes[0] if len(codes) == 1 else Exit.FAILED if Exit.FAILED in codes else Exit.OK)
