"""Prints the tables of docs/speed.md. Exits with 1 if a row fails or misses its target."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx

from bench.speed import recorded
from bench.speed.live import Live
from bench.speed.timing import Cost, Target, say
from lab.demo.site import Site

TARGETS = (
    "baro",
    "faults",
    "harmless",
    "replays",
    "apply",
    "crowd",
    "large",
    "tenfold",
    "redaction",
    "throughput",
    "idle",
    "help",
)
NEEDS = {"baro": "cases", "faults": "stack", "harmless": "stack", "replays": "stack"}
INTERFACES = {
    "resource": "`kubectl apply`, to the verdict",
    "webhook": "An alert, to the verdict",
    "investigate": "`inquest investigate`",
    "replay": "`inquest replay`",
    "query": "`inquest query`",
    "mcp": "`inquest mcp`: start, briefing and one query",
    "report": "`inquest report`",
}
SIZES = {"small": "USUAL", "large": "LARGE"}


class Results:
    def __init__(self, rows: list[str], sizes: list[str]) -> None:
        self.rows, self.sizes, self.failed = rows, sizes, False
        self._targets: dict[str, Target] = {}
        self._costs: dict[tuple[str, str], str] = {}

    def target(self, row: str, measure: Callable[[], Target]) -> None:
        if row in self.rows:
            try:
                self._targets[row] = measure()
            except (RuntimeError, httpx.HTTPError) as error:
                self._targets[row] = Target(row, "", "failed", False)
                say(str(error))
            self.failed |= not self._targets[row].met
            say(f"{row}: {self._targets[row].result}")

    def interface(self, row: str, measure: Callable[[str], Cost]) -> None:
        for size in self.sizes if row in self.rows else ():
            try:
                self._costs[row, size] = str(measure(SIZES[size]))
            except (RuntimeError, httpx.HTTPError) as error:
                self._costs[row, size], self.failed = "failed", True
                say(str(error))
            say(f"{row}, {size}: {self._costs[row, size]}")

    def __str__(self) -> str:
        targets = [[*each[:3], "yes" if each.met else "**no**"] for row in TARGETS if (each := self._targets.get(row))]
        costs = [
            [title, *(self._costs.get((row, size), "not run") for size in self.sizes)]
            for row, title in INTERFACES.items()
            if row in self.rows
        ]
        tables = (["Measure", "Target", "Result", "Met"], targets), (["Interface", *map(str.title, self.sizes)], costs)
        return "\n\n".join(
            "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *body))
            for head, body in tables
            if body
        )


def main() -> int:
    everything = [*TARGETS, *INTERFACES]
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(everything)}")
    parser.add_argument("--size", choices=list(SIZES), help="time the interfaces on this incident only")
    parser.add_argument("--cases", type=Path, help="the folder of nezha-trainticket's recordings, for the row baro")
    parser.add_argument(
        "--baro-python", type=Path, default=sys.executable, metavar="FILE", help="a Python with the baselines extra"
    )
    parser.add_argument("--stack", type=Path, metavar="DIR", help="what `python -m lab.stack --out DIR` left")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the simulated recordings here, and use them again"
    )
    parser.add_argument("--repeats", type=int, default=5, help="runs on the small incident, whose median counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(everything):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    for row in NEEDS.keys() & set(arguments.rows):
        if not getattr(arguments, NEEDS[row]):
            parser.error(f"the row {row} needs --{NEEDS[row]}")
    results = Results(arguments.rows or everything, [arguments.size] if arguments.size else list(SIZES))
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    conditions = f"Measured on {machine}, with a load average of {os.getloadavg()[0]:.1f} at the start."

    with ExitStack() as stack:
        stack.callback(lambda: print(f"{results}\n\n{conditions}"))  # Also if the servers fail to start.
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        simulated = recorded.Simulated(folder.resolve(), arguments.repeats)
        results.target("help", recorded.help_text)
        if arguments.cases:
            results.target("baro", partial(recorded.against_baro, arguments.cases, arguments.baro_python))
        for row in ("faults", "harmless", "replays") if arguments.stack else ():
            results.target(row, getattr(recorded.Stack(arguments.stack), row))
        results.target("redaction", recorded.redaction)
        for row in ("large", "tenfold"):
            results.target(row, getattr(simulated, row))
        for row in ("replay", "query", "mcp", "report"):
            results.interface(row, getattr(simulated, row))

        targets, interfaces = ("idle", "apply", "crowd", "throughput"), ("resource", "webhook", "investigate")
        if {*targets, *interfaces} & set(results.rows):
            crowded = "crowd" in results.rows or ("large" in results.sizes and set(interfaces) & set(results.rows))
            say("Starting the servers and the shop.")
            live = Live(stack.enter_context(Site()), ["USUAL", "LARGE"] if crowded else ["USUAL"], arguments.repeats)
            for row in targets:
                results.target(row, getattr(live, row))
            for row in interfaces:
                results.interface(row, getattr(live, row))

    return int(results.failed)


if __name__ == "__main__":
    sys.exit(main())
