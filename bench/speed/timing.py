"""Timing a command as its user sees it, start-up included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from lab.servers import ROOT

INQUEST = Path(sys.executable).with_name("inquest")
CULPRIT = "inventory"


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float = 0.0

    def __str__(self) -> str:
        memory = f", {self.mebibytes:,.0f} MiB" if self.mebibytes else ""
        return f"{self.wall:.2f} s ({self.cpu:.2f} s CPU{memory})"


class Target(NamedTuple):
    measure: str
    target: str
    result: str
    met: bool


def typical(measure: Callable[[], Cost], times: int) -> Cost:
    """The median of each part."""
    return Cost(*map(median, zip(*(measure() for _ in range(times)), strict=True)))


def run(*command: str | Path, env: Mapping[str, str] = {}) -> tuple[Cost, str]:
    """Bytecode is cached, as after an installation.

    A child's peak memory starts at its parent's, so the benchmark keeps all large data in other processes.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("INQUEST_", "PYTHONDONT"))}
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryFile("w+") as errors:
        environment = {**inherited, "XDG_STATE_HOME": state, **env}
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment, cwd=ROOT
        ) as child:
            assert child.stdout
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        wall = time.perf_counter() - began
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command[:3]} exited with {child.returncode}: {errors.read()[-800:]}{output[:800]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024), output


def diagnosed(*arguments: str | Path, env: Mapping[str, str] = {}) -> Cost:
    cost, output = run(INQUEST, *arguments, "-o", "json", env=env)
    require_right(json.loads(output))
    return cost


def require_right(investigation: Mapping[str, Any]) -> None:
    status = investigation["status"]
    if [cause["name"] for cause in status.get("causes", [])] != [CULPRIT]:
        raise RuntimeError(f"A wrong answer has no speed: {status['phase']}, {status.get('summary')}")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
