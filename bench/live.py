"""Scores the live lab's results: `python -m bench.live FOLDER...`, after `python -m lab --out FOLDER`."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from lab.live.trial import Result
from lab.shop.scenarios import FAULTS, SCENARIOS


def report(results: Sequence[Result]) -> str:
    faults = [result for result in results if result.scenario in FAULTS]
    harmless = [result for result in results if result.scenario not in FAULTS]
    outcomes = Counter(result.outcome for result in faults)
    confirmed = [result for result in faults if result.outcome == "right" and result.intensity == 1]
    figures = {
        "Right service and fault": _share(outcomes["right"], len(faults)),
        "Right service, whatever the fault": _share(sum(map(_names_the_culprits, faults)), len(faults)),
        "Wrong when confirmed": _share(outcomes["wrong"], sum(bool(result.causes) for result in faults)),
        "Inconclusive or incomplete": _share(outcomes["missed"], len(faults)),
        "False alarms": _share(sum(bool(result.causes) for result in harmless), len(harmless)),
        "Median from alert to Confirmed": _median([(result.alerted, result.finished) for result in confirmed]),
        "Median from fault to Confirmed": _median([(result.injected, result.finished) for result in confirmed]),
        "Shops replaced for an alert before the fault": sum(result.disturbed for result in results),
    }
    runs = defaultdict(list)
    for result in results:
        runs[result.scenario].append(result)
    lines = ["| Figure | Live |", "| --- | --- |", *(f"| {name} | {value} |" for name, value in figures.items())]
    lines += ["", "| Scenario | Right | Alert to verdict | Other verdicts |", "| --- | --- | --- | --- |"]
    for name in SCENARIOS:
        others = [_said(result) for result in runs[name] if result.outcome != "right"]
        took = _median([(result.alerted, result.finished) for result in runs[name]])
        lines.append(
            f"| {name} | {len(runs[name]) - len(others)} of {len(runs[name])} | {took} | {'; '.join(others)} |"
        )
    return "\n".join(lines)


def _names_the_culprits(result: Result) -> bool:
    return {name for name, _ in result.causes} == {answer.name for answer in SCENARIOS[result.scenario].answers}


def _said(result: Result) -> str:
    return ", ".join(map(" ".join, result.causes)) or f"{result.phase} {result.reason}".strip()


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none run"


def _median(spans: Sequence[tuple[float | None, float | None]]) -> str:
    seconds = [end - start for start, end in spans if start and end]
    return f"{median(seconds):.0f} s" if seconds else "-"


if __name__ == "__main__":
    files = [Path(folder) / "labels.jsonl" for folder in sys.argv[1:]]
    if not files or not all(file.exists() for file in files):
        sys.exit("Name one or more folders that `python -m lab --out FOLDER` wrote.")
    print(report([Result(**json.loads(line)) for file in files for line in file.read_text().splitlines()]))
