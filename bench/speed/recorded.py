"""What is timed on recordings: simulated ones of the quiet service in three sizes, and a public set."""

import json
import math
import sys
from datetime import datetime
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from bench.speed.timing import INQUEST, Cost, Target, diagnosed, run, say, typical

SQL = "select service, count(*), quantile_cont(duration, 0.99) from spans group by all"
WORKER = sys.executable, "-m", "bench.speed.worker"


def help_text() -> Target:
    cost = typical(lambda: run(INQUEST, "--help")[0], 9)
    return Target("`inquest --help`", "0.3 s", str(cost._replace(mebibytes=0)), cost.wall <= 0.3)


def against_baro(cases: Path, python: Path) -> Target:
    """Inquest pays for its start-up, and BARO does not. `python` has BARO installed."""
    folders = _recordings(cases)
    run(INQUEST, "query", folders[0], "select 1")  # Neither pays for a cold disk cache.
    ours, _ = run(INQUEST, "replay", "-o", "json", *folders)
    wall, cpu = json.loads(run(python, *WORKER[1:], "baro", *folders)[1].splitlines()[-1])
    theirs = Cost(wall * len(folders), cpu * len(folders))
    result = f"{ours.wall / theirs.wall:.1f} times: {ours} against {theirs}"
    measure = f"`replay` of {cases.resolve().name} ({len(folders)} cases), against BARO already loaded"
    return Target(measure, "0.5 times", result, ours.wall <= 0.5 * theirs.wall)


def redaction() -> Target:
    cost = Cost(*json.loads(run(*WORKER, "redact")[1]))
    return Target("Redacting a million log lines that each hold a secret", "4 s", str(cost), cost.wall <= 4)


def _recordings(cases: Path) -> list[Path]:
    if not (folders := sorted(path.parent for path in cases.resolve().glob("*/recording.json"))):
        raise RuntimeError(f"{cases} holds no recordings.")
    return folders


def _took(investigation: dict[str, Any]) -> float:
    created = datetime.fromisoformat(investigation["metadata"]["creationTimestamp"])
    finished = investigation.get("status", {}).get("workflow", {}).get("finishedAt")
    return (datetime.fromisoformat(finished) - created).total_seconds() if finished else math.inf


class Stack:
    """What `python -m lab.stack --out FOLDER` left."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def faults(self) -> Target:
        seconds = self._seconds(faulty=True)
        middle, most = median(seconds), seconds[math.ceil(0.9 * len(seconds)) - 1]
        result = f"median {middle:.0f} s; 90% within {most:.0f} s ({len(seconds)} runs)"
        measure = "Request to verdict on the real-software lab"
        return Target(measure, "median 2 s; 90% within 10 s", result, middle <= 2 and most <= 10)

    def harmless(self) -> Target:
        seconds = self._seconds(faulty=False)
        result = f"{seconds[0]:.0f} to {seconds[-1]:.0f} s ({len(seconds)} runs)"
        return Target("The same, when nothing is wrong", "5 s", result, seconds[-1] <= 5)

    def replays(self) -> Target:
        folders = _recordings(self._folder / "runs")
        cost = Cost(*json.loads(run(*WORKER, "replay", *folders)[1]))
        measure = f"Replaying one of those runs, once the libraries are loaded (mean of {len(folders)})"
        return Target(measure, "1 s", str(cost), cost.wall <= 1)

    def _seconds(self, *, faulty: bool) -> list[float]:
        """From each run's first Investigation's creation to its verdict, by the times in the resource. In order."""
        seconds = []
        for label in map(json.loads, (self._folder / "labels.jsonl").read_text().splitlines()):
            if bool(label["culprit"]) == faulty and "grade" in label:
                found = json.loads((self._folder / "runs" / f"{label['case']}.json").read_text())
                seconds.append(
                    _took(min(found, key=lambda each: each["metadata"]["creationTimestamp"])) if found else math.inf
                )
        if not seconds:
            raise RuntimeError(f"{self._folder} has no live runs {'with' if faulty else 'without'} a fault.")
        return sorted(seconds)


class Simulated:
    def __init__(self, folder: Path, repeats: int) -> None:
        self._folder, self._repeats = folder, repeats
        self.replay = cache(self._replay)

    def large(self) -> Target:
        cost = self.replay("LARGE")
        measure = "200 services, 2,000 pods, a million spans and a million log lines, replayed"
        return Target(measure, "4 s and 600 MiB", str(cost), cost.wall <= 4 and cost.mebibytes <= 600)

    def tenfold(self) -> Target:
        usual, large = self.replay("USUAL"), self.replay("TENFOLD")
        time, memory = large.wall / usual.wall, large.mebibytes / usual.mebibytes
        alone = [json.loads(run(*WORKER, "replay", self._recording(size))[1])[0] for size in ("USUAL", "TENFOLD")]
        result = (
            f"{time:.1f} times the time ({alone[1] / alone[0]:.1f} without start-up), {memory:.1f} times the memory"
        )
        return Target("Ten times the usual incident", "at most 10 times each", result, max(time, memory) <= 10)

    def query(self, size: str) -> Cost:
        return typical(lambda: run(INQUEST, "query", self._recording(size), SQL)[0], self._times(size))

    def mcp(self, size: str) -> Cost:
        command = *WORKER, "mcp", INQUEST, self._recording(size), SQL
        return typical(lambda: Cost(*json.loads(run(*command)[1])), self._times(size))

    def report(self, size: str) -> Cost:
        return typical(lambda: run(INQUEST, "report", self._recording(size))[0], self._times(size))

    def _replay(self, size: str) -> Cost:
        return typical(lambda: diagnosed("replay", self._recording(size)), self._times(size))

    def _times(self, size: str) -> int:
        return self._repeats if size == "USUAL" else 1

    def _recording(self, size: str) -> Path:
        folder = self._folder / size.lower()
        if not (folder / "recording.json").exists():
            say(f"Simulated {run(*WORKER, 'simulate', size, folder)[1].strip()}.")
        return folder
