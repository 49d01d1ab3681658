"""The stack's command: `python -m lab.stack [SCENARIO...]`."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

import click
import httpx

from lab.live import node
from lab.stack import platform, scenario
from lab.stack.trial import Run, Trials, problems

APART = 30.0
"""Seconds between the starts of the first shops."""


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, metavar="[SCENARIO]...")
@click.option("--list", "only_list", is_flag=True, help="Describe the scenarios, and play none.")
@click.option(
    "--more", multiple=True, type=click.Path(True, dir_okay=False, path_type=Path), help="A file of scenarios."
)
@click.option("--shops", default=4, type=click.IntRange(1, 16), help="Shops side by side.")
@click.option("--baseline", default=180, type=click.IntRange(30), help="Seconds of health before the fault.")
@click.option("--traces/--no-traces", default=True, help="Without traces there is no Jaeger and no span metrics.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="By default, a new folder in out/.")
@click.option("--record", is_flag=True, help="Also save a full recording of each incident.")
@click.option("--record-only", is_flag=True, help="Save full recordings, and do not install or ask Inquest.")
def main(
    names: tuple[str, ...],
    only_list: bool,
    more: tuple[Path, ...],
    shops: int,
    baseline: int,
    traces: bool,
    out: Path | None,
    record: bool,
    record_only: bool,
) -> None:
    """Break an ordinary stack in each SCENARIO's way (by default all), and grade what Inquest says after the alert.

    Exits with 1 unless every grade is `right` and every other check passes.
    """
    try:
        known = scenario.load(more)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if unknown := set(names) - known.keys():
        raise click.UsageError(f"There is no scenario {', '.join(sorted(unknown))}. --list names them.")
    runs = [Run(known[name]) for name in dict.fromkeys(names or known)]
    if only_list:
        click.echo("\n".join(f"{run.scenario.name:26}{run.scenario.inject.__doc__}" for run in runs))
        return
    if not node.inside():
        if not node.possible():
            raise click.UsageError("The lab's node needs root on Linux.")
        click.echo("Installing the software")
        platform.prepare({part for run in runs for part in run.scenario.parts}, traces=traces, operator=not record_only)
        sys.exit(node.enter([sys.executable, "-m", "lab.stack", *sys.argv[1:]]))

    out = (out or Path("out") / time.strftime("stack-%Y%m%d-%H%M%S")).resolve()
    (out if record_only else out / "runs").mkdir(parents=True, exist_ok=True)
    links = {namespace: linked for run in runs for namespace, linked in run.links.items()}
    click.echo("Starting the cluster")
    settings = None if record_only else {"links": links}
    with platform.running(settings, traces=traces, shops=shops) as (api, environment):
        click.echo(f"Running {len(runs)} scenarios, {shops} at a time, into {out}")
        trials = Trials(api, environment, out, baseline, traces, live=not record_only, full=record or record_only)
        with ThreadPool(shops) as pool:
            passed = sum(pool.imap_unordered(partial(_play, trials), _apart(runs, shops)))
        if not record_only:
            (out / "inquest.log").write_text(api.logs("inquest"))
    click.echo(f"{passed} passed, {len(runs) - passed} failed")
    sys.exit(passed < len(runs))


def _apart(runs: list[Run], shops: int) -> Iterator[Run]:
    """Shops that start together also page together, and their investigations would slow every shop."""
    for number, run in enumerate(runs):
        time.sleep(APART * (0 < number < shops))
        yield run


def _play(trials: Trials, run: Run) -> bool:
    try:
        label = trials.play(run)
    except (RuntimeError, TimeoutError, subprocess.TimeoutExpired, httpx.HTTPError) as error:
        click.echo(f"The lab could not run {run.scenario.name}: {error}", err=True)
        return False
    notes = [f"Users saw {label['before']}", f"and then {label['during']}", *label["gaps"], *problems(label)]
    head = f"{label.get('grade', 'recorded'):13}{label['case']:26}{label.get('verdict', '')}"
    click.echo(f"\n{'':13}".join([head, *notes]))
    return label.get("grade", "right") == "right" and not problems(label)


if __name__ == "__main__":
    main()
