"""Grades the stack's runs: `python -m bench.stack FOLDER [CASE...]`, after `python -m lab.stack --out FOLDER`."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from functools import partial
from pathlib import Path

import click

from inquest.cli.running import replay
from inquest.settings import load
from lab.live.api import Object
from lab.stack.scenario import Answer
from lab.stack.trial import problems, verdict


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1)
@click.option("--live", is_flag=True, help="Report the operator's verdicts, and replay nothing.")
@click.option("--spans/--no-spans", default=True, help="Replay without the spans. Span metrics stay.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Replays side by side.")
@click.option("--verbose", "-v", is_flag=True, help="Also say what was expected and what was told, for each miss.")
def main(folder: Path, cases: tuple[str, ...], live: bool, spans: bool, jobs: int, verbose: bool) -> None:
    """Replay the recordings in FOLDER, and grade them by its labels.jsonl. Exits with 1 unless all are right."""
    if not (file := folder / "labels.jsonl").exists():
        raise click.UsageError(f"{folder} has no labels.jsonl.")
    labels = {label["case"]: label for label in map(json.loads, file.read_text().splitlines())}
    labels = {case: label for case, label in labels.items() if "grade" in label or not live}
    if unknown := set(cases) - labels.keys():
        raise click.UsageError(f"{folder} has no such run of {', '.join(sorted(unknown))}.")
    if not (results := [labels[case] for case in cases or sorted(labels)]):
        raise click.UsageError(f"{folder} has no {'live runs' if live else 'recordings'}.")
    if not live:
        with ProcessPoolExecutor(jobs) as pool:
            results = list(pool.map(partial(replayed, folder, spans=spans), results))
    for result in results:
        click.echo(f"{result['grade']:13}{result['case']:26}{result['verdict']}")
        if verbose and result["grade"] != "right":
            click.echo(f"{'':13}Expected {result['culprit']} {result['fault']}, and /{result['why']}/.")
            click.echo(f"{'':13}{result['told']}")
        for problem in problems(result) if live else ():
            click.echo(f"{'':13}{problem}")
    click.echo(f"\n{report(results)}")
    raise SystemExit(any(result["grade"] != "right" for result in results))


def replayed(folder: Path, label: Object, *, spans: bool) -> Object:
    """From the full recording if there is one, or else from what one live run read."""
    recording = next((each for each in [folder / label["case"]] if each.exists()), folder / "runs" / label["case"])
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(recording, copy, ignore=None if spans else shutil.ignore_patterns("spans*"), dirs_exist_ok=True)
        status = replay(Path(copy), load(None)).wire()["status"]
    answer = Answer(**{field.name: label[field.name] for field in fields(Answer)})
    return label | {"grade": answer.grade(status), "verdict": verdict(status), "told": status.get("summary", "")}


def report(results: Sequence[Object]) -> str:
    faults = Counter(result["grade"] for result in results if result["culprit"])
    harmless = Counter(result["grade"] for result in results if not result["culprit"])
    figures = {
        "Right culprit, fault and reason": (faults["right"], faults.total()),
        "Right culprit": (faults["right"] + faults["right place"], faults.total()),
        "Wrong culprit confirmed": (faults["WRONG"], faults.total()),
        "Inconclusive": (faults["inconclusive"], faults.total()),
        "Harmless runs confirmed": (harmless["WRONG"], harmless.total()),
        "Failed": (faults["failed"] + harmless["failed"], len(results)),
    }
    rows = (f"| {name} | {part} of {whole} |" for name, (part, whole) in figures.items())
    return "\n".join(["| Figure | Runs |", "| --- | --- |", *rows])


if __name__ == "__main__":
    main()
