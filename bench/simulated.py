"""Scores Inquest and the baselines on simulated incidents: `python -m bench.simulated 1 2 3`.

It exits with 1 if a figure is below its floor. docs/accuracy.md defines the figures.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import click

from bench import baselines
from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Recording
from inquest.resource.diagnosis import Diagnosis, Phase, Reason
from inquest.settings import Settings
from lab.simulator import FAULTS, HARMLESS, LATENESS, SCENARIOS, Case, Truth, Variant, cases
from lab.simulator.clock import Unfolding

Agent = Callable[[Recording], tuple[Diagnosis, float]]
"""Gives the diagnosis, and the Unix time up to which it needed data."""

RIGHT_FLOOR = 0.97
QUICK_RIGHT_FLOOR = 0.92
"""About two misses in the quick set."""
BOTH_FLOOR = 0.9
QUICK = {
    "incidents": sum(len(fault.answers) == 1 for fault in FAULTS.values()),
    "healthy": len(HARMLESS),
    "two_faults": 5,
}
"""Every scenario once."""


def replayed(recording: Recording) -> tuple[Diagnosis, float]:
    """As `inquest replay` does it. The data that it needed ends with the last window of its proof."""
    diagnosis = Inquiry(recording.manifest.spec, recording, Settings()).finish()
    windows = [check.window for cause in diagnosis.causes for check in cause.checks if check.window]
    ends = [datetime.fromisoformat(window.split("/")[-1]).timestamp() for window in windows]
    return diagnosis, max([_alerted(recording), *ends])


def as_live(recording: Recording) -> tuple[Diagnosis, float]:
    """As the operator does it: from the first snapshot on, with only the data so far, waiting when it asks to."""
    source = Unfolding(recording, recording.evidence.objects["time"][0].value / 1e6)
    inquiry = Inquiry(recording.manifest.spec, source, Settings())
    while resume_at := (diagnosis := inquiry.advance()).work.resume_at:
        if diagnosis.phase and diagnosis.phase.finished:
            break
        source.clock = max(resume_at.timestamp(), source.clock + 1)
    return diagnosis, source.clock


def _alerted(recording: Recording) -> float:
    return (recording.manifest.spec.started_at or recording.manifest.end).timestamp()


@dataclass(frozen=True)
class Result:
    case: Case
    truth: Truth
    diagnosis: Diagnosis
    to_verdict: float = 0.0
    """Seconds from the fault to the verdict: the data that was needed, and the time that the agent computed."""
    after_alert: float = 0.0
    """The part of that which came after the alert."""
    computed: float = 0.0
    guesses: dict[str, list[str]] = field(default_factory=dict)
    """Each baseline's ranking."""

    @property
    def causes(self) -> list[tuple[str, str]]:
        return [(cause.name, cause.fault) for cause in self.diagnosis.causes]

    @property
    def overlooked(self) -> bool:
        """Whether the status fails to name what the scenario says that it must."""
        wanted = self.truth.scenario.mentions
        said = self.diagnosis.model_dump_json(include={"answer", "summary", "causes", "suspects"})
        return wanted is not None and (wanted not in said or self.diagnosis.reason == Reason.NO_ANOMALY)

    @property
    def right(self) -> bool:
        return self.diagnosis.phase != Phase.FAILED and self.truth.scenario.right(self.causes) and not self.overlooked

    @property
    def wrong(self) -> bool:
        return self.truth.scenario.wrong(self.causes)

    def __str__(self) -> str:
        wanted = ", ".join(f"{answer.name} {answer.faults[0]}" for answer in self.truth.scenario.answers)
        named = ", ".join(f"{name} {fault}" for name, fault in self.causes)
        suspects = ", ".join(f"{suspect.name} {suspect.fault}" for suspect in self.diagnosis.suspects[:2])
        got = named or f"{self.diagnosis.phase} {self.diagnosis.reason} (suspects: {suspects or 'none'})"
        label = "WRONG" if self.wrong else "miss "
        wanted = (wanted or "nothing") + f", with {self.truth.scenario.mentions} named" * self.overlooked
        verdict = f"{label} {self.case.id} at {self.case.intensity:.2f}: wanted {wanted}; got {got}"
        return f"{verdict}\n      {self.diagnosis.summary}"


def investigate(case: Case, agent: Agent = as_live, *, compare: bool = False, save: Path | None = None) -> Result:
    """Simulate a case and investigate it. With `save`, the recording of a miss is kept in a folder named after it."""
    recording, truth = case.simulate()
    began = time.perf_counter()
    diagnosis, needed = agent(recording)
    computed = time.perf_counter() - began
    guesses = {}
    if compare and case.group == "incident":
        guesses = {name: baseline(recording, truth.onset) for name, baseline in baselines.installed().items()}
        guesses["the alert's service"] = [recording.manifest.spec.service or ""]
    verdict = needed + computed
    result = Result(case, truth, diagnosis, verdict - truth.onset, verdict - _alerted(recording), computed, guesses)
    if save and not result.right and not (save / case.id).exists():
        recording.save(save / case.id)
    return result


def record(case: Case, folder: Path) -> None:
    """Save the case under its variant's name, and add its answer to the `labels.jsonl` beside it."""
    recording, truth = case.simulate()
    recording.save(folder / case.variant / case.id)
    label = {
        "case": case.id,
        "scenario": case.scenario,
        "culprits": sorted(truth.culprits),
        "faults": {answer.name: answer.faults for answer in truth.scenario.answers},
        "mentions": truth.scenario.mentions,
        "onset": truth.onset,
        "intensity": case.intensity,
        "lateness": case.lateness,
    }
    with (folder / case.variant / "labels.jsonl").open("a") as labels:
        labels.write(json.dumps(label) + "\n")


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @classmethod
    def among(cls, results: Sequence[Result], holds: Callable[[Result], object]) -> "Share":
        return cls(sum(bool(holds(result)) for result in results), len(results))

    def below(self, floor: float) -> bool:
        return self.count < floor * self.of

    def __str__(self) -> str:
        return f"{self.count / self.of:.1%} ({self.count} of {self.of})" if self.of else "no cases"


class Score:
    def __init__(self, results: Iterable[Result]) -> None:
        self.results = list(results)
        self.incidents, healthy, pairs = (
            [result for result in self.results if result.case.group == group]
            for group in ("incident", "healthy", "pair")
        )
        # With neither spans nor edges some faults cannot be placed, so only wrong answers count there.
        placeable = [each for each in self.incidents if each.case.variant != Variant.NO_TRACES]
        self.right = Share.among(placeable, lambda result: result.right)
        self.overlooked = Share.among(
            [each for each in self.results if each.truth.scenario.mentions], lambda result: result.overlooked
        )
        self.weak_right = Share.among([each for each in self.incidents if each.case.weak], lambda result: result.right)
        self.wrong = Share.among([each for each in self.incidents + pairs if each.causes], lambda result: result.wrong)
        self.inconclusive = Share.among(self.incidents, lambda result: result.diagnosis.phase == Phase.INCONCLUSIVE)
        self.false_alarms = Share.among(healthy, lambda result: result.causes)
        self.both = Share.among(
            [each for each in pairs if each.case.variant != Variant.NO_TRACES], lambda result: result.right
        )
        self.victims = Share.among(pairs, lambda result: result.truth.victims & {name for name, _ in result.causes})
        self.failed = Share.among(self.results, lambda result: result.diagnosis.phase == Phase.FAILED)

    def rows(self) -> dict[str, object]:
        rows: dict[str, object] = {
            "Top-1, service and fault": self.right,
            **{f"Top-1, {variant}": self._right_of("variant", variant) for variant in Variant},
            **{f"Top-1, alert {lateness}": self._right_of("lateness", lateness) for lateness in LATENESS},
            "Top-1, weak faults": self.weak_right,
            "Wrong when confirmed": self.wrong,
            "Inconclusive": self.inconclusive,
            "False alarms": self.false_alarms,
            "Two faults, both named": self.both,
            "Two faults, a victim blamed": self.victims,
            "Unknown metric not named": self.overlooked,
            "Failed": self.failed,
        }
        # Some faults are hours old before any alert fires, so only the median means anything.
        if confirmed := [result for result in self.incidents if result.right]:
            rows["Fault to verdict, median"] = f"{median(result.to_verdict for result in confirmed):.0f} s"
            rows["Alert to verdict, median"] = f"{median(result.after_alert for result in confirmed):.0f} s"
            rows["Computing, median"] = f"{median(result.computed for result in confirmed):.2f} s"
        for name in self.incidents[0].guesses if self.incidents else ():
            rows[f"Top-1, service only: {name}"] = Share.among(
                self.incidents, lambda result, name=name: result.truth.culprits & set(result.guesses[name][:1])
            )
        return rows

    def _right_of(self, trait: str, value: str) -> Share:
        return Share.among(
            [each for each in self.incidents if getattr(each.case, trait) == value], lambda result: result.right
        )

    def shortfalls(self, *, quick: bool = False) -> list[str]:
        """The quick set has too few pairs to hold them to a share."""
        right_floor = QUICK_RIGHT_FLOOR if quick else RIGHT_FLOOR
        faults = {
            f"top-1 is below {right_floor:.0%}": self.right.below(right_floor),
            f"both faults are named in under {BOTH_FLOOR:.0%} of pairs": not quick and self.both.below(BOTH_FLOOR),
            "a confirmed cause is wrong": self.wrong.count,
            "there is a false alarm": self.false_alarms.count,
            "an unknown metric is not named": self.overlooked.count,
            "a run failed": self.failed.count,
        }
        return [fault for fault, found in faults.items() if found]


@click.command(help=__doc__)
@click.argument("seeds", nargs=-1, type=click.IntRange(0))
@click.option("--quick", is_flag=True, help="Every scenario once and no baselines, for CI.")
@click.option("--replay", is_flag=True, help="Give the data whole, not as it would arrive in a cluster.")
@click.option(
    "--scenario", "scenarios", multiple=True, type=click.Choice(list(SCENARIOS)), metavar="NAME", help="Run only these."
)
@click.option("--only", default="", metavar="TEXT", help="Run only the cases whose name contains this.")
@click.option("--late", multiple=True, type=click.Choice(list(LATENESS)), help="Play each case with these alerts.")
@click.option(
    "--variant",
    "variants",
    multiple=True,
    type=click.Choice([each.value for each in Variant]),
    help="Play each case with this telemetry.",
)
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="Keep the misses' recordings here.")
@click.option(
    "--record",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save every case here, with labels, and score none.",
)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Processes to use.")
def main(
    *,
    seeds: tuple[int, ...],
    quick: bool,
    replay: bool,
    scenarios: tuple[str, ...],
    only: str,
    late: tuple[str, ...],
    variants: tuple[str, ...],
    save: Path | None,
    folder: Path | None,
    jobs: int,
) -> None:
    played = (
        replace(case, lateness=lateness, variant=Variant(variant))
        for seed in seeds or (1,)
        for case in cases(seed, **QUICK if quick else {})
        for lateness in late or (case.lateness,)
        for variant in variants or (case.variant,)
    )
    chosen = [
        case for case in dict.fromkeys(played) if only in case.id and (not scenarios or case.scenario in scenarios)
    ]
    if not chosen:
        raise click.UsageError("No case fits these options. Names look like 1-016-lowCpuLimit-20m-mesh.")
    if folder:
        if folder.exists() and any(folder.iterdir()):
            raise click.UsageError(f"{folder} is not empty.")
        for case in chosen:
            record(case, folder)
        return
    run = partial(investigate, agent=replayed if replay else as_live, compare=not quick, save=save)
    results = []
    with ProcessPoolExecutor(min(jobs, len(chosen)), get_context("spawn")) as pool:
        for result in pool.map(run, chosen):
            results.append(result)
            if not result.right:
                click.echo(result)
    score = Score(results)
    click.echo("\n| Simulated | Result |\n| --- | --- |")
    for name, value in score.rows().items():
        click.echo(f"| {name} | {value} |")
    if score.incidents and not quick and "BARO" not in score.incidents[0].guesses:
        click.echo(f"\nFor NSigma and BARO: {baselines.INSTALL}")
    if shortfalls := score.shortfalls(quick=quick):
        sys.exit(f"\nBelow the floor: {'; '.join(shortfalls)}.")


if __name__ == "__main__":
    main()
