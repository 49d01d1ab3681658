"""The command: `python -m lab.cases [CASE...]`."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import httpx

from lab.cases import play, snapshots
from lab.cases.case import Case, load
from lab.live import node

CASES = load()
HEALTHY = 45
"""Seconds for which the objects run before a case's script breaks them."""


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE]...")
@click.option("--at", multiple=True, default=(2, 20), type=click.IntRange(1), help="Minutes after the break.")
@click.option("--ask/--no-ask", default=True, help="Ask the operator, and check its answers.")
@click.option("--snapshots", "folder", type=click.Path(file_okay=False, path_type=Path), help="Save recordings here.")
@click.option("--out", default="out/cases", type=click.Path(file_okay=False, path_type=Path), help="For the answers.")
def main(names: tuple[str, ...], at: tuple[int, ...], ask: bool, folder: Path | None, out: Path) -> None:
    """Play each CASE (by default all) side by side on a real node. Exits with 1 unless every answer is right."""
    if not node.inside():
        if not node.possible():
            raise click.UsageError("The lab's node needs root on Linux.")
        node.prepare(["shop"])
        sys.exit(node.enter([sys.executable, "-m", "lab.cases", *sys.argv[1:]]))

    cases, passed = [CASES[name] for name in names or CASES], []
    out.mkdir(parents=True, exist_ok=True)
    with node.boot() as kubeconfig, ThreadPoolExecutor(6) as pool:
        os.environ["KUBECONFIG"] = str(kubeconfig)
        list(pool.map(play.set_up, cases))
        time.sleep(HEALTHY)
        list(pool.map(lambda case: play.run(case, case.then), cases))
        broken = time.monotonic()
        for minutes in sorted(at):
            time.sleep(max(broken + 60 * minutes - time.monotonic(), 0))
            click.echo(f"{time.monotonic() - broken:.0f} s after the break")
            if folder:
                snapshots.save(cases, folder, minutes)
            if ask:
                with play.operator(out / f"inquest.{minutes}.log") as webhook:
                    asked = [pool.submit(_check, case, webhook, out / f"{case.name}.{minutes}.json") for case in cases]
                    passed += [answer.result() for answer in asked]
    click.echo(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    sys.exit(not all(passed))


def _check(case: Case, webhook: httpx.Client, file: Path) -> bool:
    began = time.monotonic()
    investigation = play.ask(case, webhook)
    file.write_text(json.dumps(investigation, indent=1))
    misses = case.misses(status := investigation["status"])
    took = f"{time.monotonic() - began:3.0f} s"
    click.echo(f"{'missed' if misses else 'right':6} {case.name:28} {took} {status.get('answer')} {', '.join(misses)}")
    return not misses


if __name__ == "__main__":
    main()
