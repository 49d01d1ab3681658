"""What is timed on recordings: simulated ones of the quiet service in three sizes, and a public set."""

import json
import sys
from functools import cache
from pathlib import Path

from bench.speed.timing import INQUEST, Cost, Target, diagnosed, run, say, typical

SQL = "select service, count(*), quantile_cont(duration, 0.99) from spans group by all"
WORKER = sys.executable, "-m", "bench.speed.worker"


def help_text() -> Target:
    cost = typical(lambda: run(INQUEST, "--help")[0], 9)
    return Target("`inquest --help`", "0.3 s", str(cost._replace(mebibytes=0)), cost.wall <= 0.3)


def against_baro(cases: Path) -> Target:
    """The target is judged on whole runs. The time for a case is given too, since BARO's imports are slow."""
    folders = sorted(path.parent for path in cases.resolve().glob("*/recording.json"))
    for job in ("baro", "replay"):  # Neither pays for a cold disk cache.
        run(*WORKER, job, *folders[:1])
    ours, _ = run(INQUEST, "replay", "-o", "json", *folders)
    theirs, printed = run(*WORKER, "baro", *folders)
    each, theirs_each = (
        Cost(*json.loads(text.splitlines()[-1])) for text in (run(*WORKER, "replay", *folders)[1], printed)
    )
    result = f"{ours} against {theirs}. Without start-up, a case takes {each} against {theirs_each}"
    measure = f"`replay` of {cases.resolve().name} ({len(folders)} cases), against BARO on the metrics alone"
    return Target(measure, "no slower; the aim is half", result, ours.wall <= theirs.wall)


class Simulated:
    def __init__(self, folder: Path, repeats: int) -> None:
        self._folder, self._repeats = folder, repeats
        self.replay = cache(self._replay)

    def large(self) -> Target:
        cost = self.replay("LARGE")
        measure = "200 services, 2,000 pods, a million spans and a million log lines, replayed"
        return Target(measure, "10 s and 1 GiB", str(cost), cost.wall <= 10 and cost.mebibytes <= 1024)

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
