"""The checks' command: `python -m lab.stack.oncall [CHECK...]`."""

import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

import click

from lab.live import node
from lab.stack import platform
from lab.stack.oncall import fixes, newcomer
from lab.stack.oncall.site import RECEIVER, Site, Unmet, receive
from lab.stack.shop import PARTS

CHECKS: dict[str, Callable[[Site], list[str]]] = {
    "second-fault": fixes.second_fault,
    "operator-killed": fixes.operator_killed,
    "fix": fixes.fix,
    "doctor": newcomer.doctor,
    "first-minute": newcomer.first_minute,
}
"""The longest first. Each raises if it fails, and else gives what it saw."""


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, metavar="[CHECK]...", type=click.Choice(list(CHECKS)))
@click.option("--list", "only_list", is_flag=True, help="Describe the checks, and run none.")
@click.option("--shops", default=4, type=click.IntRange(1, len(CHECKS)), help="Shops side by side.")
@click.option("--baseline", default=120, type=click.IntRange(30), help="Seconds of health before a check begins.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="By default, a new folder in out/.")
def main(names: tuple[str, ...], only_list: bool, shops: int, baseline: int, out: Path | None) -> None:
    """Run each CHECK (by default all) on a shop of its own, with Inquest's default settings.

    Exits with 1 unless all pass.
    """
    names = tuple(dict.fromkeys(names or CHECKS))
    if only_list:
        click.echo("\n".join(f"{name:17}{CHECKS[name].__doc__}" for name in names))
        return
    out = (out or Path("out") / time.strftime("oncall-%Y%m%d-%H%M%S")).resolve()
    followed = any(CHECKS[name].__module__ == fixes.__name__ for name in names)
    if not node.inside():
        if not node.possible():
            raise click.UsageError("The lab's node needs root on Linux.")
        click.echo("Installing the software")
        out.mkdir(parents=True, exist_ok=True)
        platform.prepare(PARTS if "doctor" in names else (), traces=True, operator=followed)
        if "first-minute" in names:
            newcomer.install(out)
        sys.exit(node.enter([sys.executable, "-m", "lab.stack.oncall", *sys.argv[1:], f"--out={out}"]))

    click.echo("Starting the cluster")
    settings = {"notify": {"lab": {"url": "http://{}:{}".format(*RECEIVER)}}} if followed else None
    with platform.running(settings, traces=True, shops=shops) as (api, environment):
        click.echo(f"Running {len(names)} checks, {shops} at a time, into {out}")
        with ThreadPool(shops) as pool:
            passed = sum(pool.imap_unordered(partial(_run, Site(api, environment, out, baseline, receive())), names))
        (out / "inquest.log").write_text(api.logs("inquest"))
    click.echo(f"{passed} passed, {len(names) - passed} failed")
    sys.exit(passed < len(names))


def _run(site: Site, name: str) -> bool:
    try:
        passed, notes = True, CHECKS[name](site)
    except (Unmet, TimeoutError) as error:
        passed, notes = False, [str(error)]
    except Exception:  # The other checks go on.
        passed, notes = False, traceback.format_exc().splitlines()
    click.echo(f"\n{'':8}".join([f"{'passed' if passed else 'FAILED':8}{name}", *notes]))
    return passed


if __name__ == "__main__":
    main()
