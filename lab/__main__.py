"""The live lab's command: `python -m lab [SCENARIO...]`."""

import sys
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

import click
import httpx

from lab.live import node, platforms, steps
from lab.live.trial import Trials
from lab.shop.scenarios import SCENARIOS

RECORDED = {"misses": ("wrong", "missed"), "all": ("wrong", "missed", "right")}


@click.command(context_settings={"show_default": True})
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)), metavar="[SCENARIO]...")
@click.option("--repeat", default=1, type=click.IntRange(1), help="Runs of each scenario.")
@click.option("--shops", default=5, type=click.IntRange(1, 9), help="Shops side by side. kind has room for five.")
@click.option("--baseline", default=100, type=click.IntRange(30), help="Seconds of health before the fault.")
@click.option("--intensity", default=1.0, type=click.FloatRange(0, 1, min_open=True), help="Of the switches.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="By default, a new folder in out/.")
@click.option("--record", type=click.Choice(list(RECORDED)), help="Also save recordings of these incidents.")
@click.option("--kind", is_flag=True, help="Run on kind, not on a node of the lab's own.")
def main(
    scenarios: tuple[str, ...],
    repeat: int,
    shops: int,
    baseline: int,
    intensity: float,
    out: Path | None,
    record: str | None,
    kind: bool,
) -> None:
    """Install Inquest in a real cluster, break a shop in each SCENARIO's way (by default all), and check the verdicts.

    Exits with 1 unless every verdict is right and its next steps work.
    """
    out = (out or Path("out") / time.strftime("live-%Y%m%d-%H%M%S")).resolve()
    if (out / "labels.jsonl").exists():
        raise click.UsageError(f"{out} already holds results.")
    if kind and record:
        raise click.UsageError("--record does not work with --kind, whose Services this machine cannot reach.")
    if not kind and not node.inside():
        if not node.possible():
            raise click.UsageError("The lab's node needs root on Linux. With Docker, use --kind.")
        click.echo("Building the images")
        node.prepare()
        sys.exit(node.enter([sys.executable, "-m", "lab", *sys.argv[1:]]))

    out.mkdir(parents=True, exist_ok=True)
    names = [*(scenarios or SCENARIOS)] * repeat
    click.echo("Starting the cluster")
    with (platforms.on_kind if kind else platforms.on_node)() as (api, environment):
        click.echo(f"Running {len(names)} scenarios, {shops} at a time, into {out}")
        trials = Trials(api, out, baseline, intensity, RECORDED[record] if record else (), environment)
        with ThreadPool(shops) as pool:
            right = sum(pool.imap_unordered(lambda numbered: _try(trials, *numbered), enumerate(names, 1)))
        (out / "inquest.log").write_text(api.logs("inquest"))
    click.echo(f"{right} passed, {len(names) - right} failed")
    sys.exit(right < len(names))


def _try(trials: Trials, number: int, name: str) -> bool:
    try:
        result = trials.run(number, name)
    except (RuntimeError, TimeoutError, httpx.HTTPError) as error:
        click.echo(f"The lab could not run {name}: {error}", err=True)
        return False
    said = ", ".join(map(" ".join, result.causes)) or result.reason
    took = f", {result.finished - result.alerted:.0f} s after the alert" if result.finished and result.alerted else ""
    click.echo(f"{result.outcome:6} {result.case:30} {result.phase} {said}{took}")
    for problem in (problems := steps.problems(result.steps)):
        click.echo(f"{'':6} {problem}")
    return result.outcome == "right" and not problems


if __name__ == "__main__":
    main()
