"""Measures the language model of your settings: `INQUEST_MODEL__NAME=provider:model python -m bench.model SET...`.

Each run is appended to a file, and runs that are already there are skipped, so a measurement can be resumed. The file
holds the model's hypotheses, not verdicts: the report verifies them anew. It exits with 1 if one is confirmed wrongly.
docs/accuracy.md defines the figures.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median

import click

from bench.incidents import Labelled, labelled
from inquest import llm
from inquest.agent.briefing import reason
from inquest.agent.inquiry import Inquiry
from inquest.llm.brief import Refusal
from inquest.resource.base import Model
from inquest.resource.diagnosis import ModelUse
from inquest.resource.hypothesis import Hypothesis
from inquest.settings import Settings, load
from inquest.verify.outcome import Outcome
from lab.simulator import SCENARIOS


class Run(Model):
    variant: str
    case: str
    turn: int
    """Which pass, from 0."""
    hypotheses: list[Hypothesis]
    use: ModelUse
    seconds: float


def inquire(case: Labelled, settings: Settings) -> Inquiry:
    recording = case.open()
    return Inquiry(recording.manifest.spec, recording, settings)


def tested(inquiry: Inquiry, hypotheses: Iterable[Hypothesis]) -> list[Outcome]:
    """On a budget of their own."""
    state = inquiry.look()
    state["work"] = state["work"].model_copy(update={"tests": 0, "tested": []})
    return [inquiry.test(hypothesis) for hypothesis in hypotheses]


def confirmed(inquiry: Inquiry, hypotheses: Iterable[Hypothesis]) -> set[str]:
    return {outcome.proof.name for outcome in tested(inquiry, hypotheses) if outcome.proof}


def variant(settings: Settings) -> str:
    model = settings.model
    shown = [name for name in ("runbooks", "leads") if getattr(model, name)]
    return f"{model.name}, {model.mode}, with {' and '.join(shown) or 'neither runbooks nor leads'}"


def measure(inquiry: Inquiry, case: Labelled, settings: Settings, turn: int, rounds: int) -> Run:
    """The model alone: it proposes, hears which rule it failed, and proposes again."""
    model, brief = llm.create(settings), inquiry.brief()
    assert model
    hypotheses: list[Hypothesis] = []
    seconds = 0.0
    for _ in range(rounds):
        failed = tuple(map(Refusal, hypotheses, map(reason, tested(inquiry, hypotheses))))
        began = time.perf_counter()
        proposed = model.propose(replace(brief, failed=failed))
        seconds += time.perf_counter() - began
        hypotheses += proposed
        if not proposed or confirmed(inquiry, hypotheses):
            break
    return Run(
        variant=variant(settings), case=str(case), turn=turn, hypotheses=hypotheses, use=model.use, seconds=seconds
    )


def report(runs: Sequence[Run], cases: Sequence[Labelled], settings: Settings) -> int:
    """Prints each variant's figures, and returns how many runs confirmed an innocent."""
    judged: dict[str, list[tuple[Run, frozenset[str], set[str]]]] = defaultdict(list)
    for case in cases:
        if own := [run for run in runs if run.case == str(case)]:
            inquiry = inquire(case, settings)
            for run in own:
                judged[run.variant].append((run, case.culprits, confirmed(inquiry, run.hypotheses)))
    wrongly = 0
    for name, rows in judged.items():
        named = [(run, run.hypotheses[0].name in culprits) for run, culprits, _ in rows if run.hypotheses]
        wrong = [run.case for run, culprits, passed in rows if passed - culprits]
        wrongly += len(wrong)
        repeated = {run.case for run, _, _ in rows if run.turn}
        turns = sorted({run.turn for run, _, _ in rows})
        by_pass = [sum(ok for run, ok in named if run.turn == turn and run.case in repeated) for turn in turns]
        answers = {
            case: {run.hypotheses[0].name if run.hypotheses else None for run, _, _ in rows if run.case == case}
            for case in repeated
        }
        uses = [run.use for run, _, _ in rows]
        sent, received = median(u.input_tokens for u in uses), median(u.output_tokens for u in uses)
        figures = {
            "runs (incidents)": f"{len(rows)} ({len({run.case for run, _, _ in rows})})",
            "without the verifier: right": sum(ok for _, ok in named),
            "without the verifier: wrong": sum(not ok for _, ok in named),
            "no answer": len(rows) - len(named),
            "confirmed rightly": sum(bool(passed) and passed <= culprits for _, culprits, passed in rows),
            "confirmed wrongly": " ".join([str(len(wrong)), *wrong]),
            f"right in each pass, of {len(repeated)} repeated": ", ".join(map(str, by_pass)),
            "same answer in every pass": sum(len(names) == 1 for names in answers.values()),
            "median calls, queries": f"{median(u.calls for u in uses):g}, {median(len(u.queries) for u in uses):g}",
            "median tokens in, out": f"{sent:g}, {received:g}",
            "median seconds, first pass": f"{median(run.seconds for run, _, _ in rows if not run.turn):.0f}",
        }
        click.echo("\n".join([name, *(f"  {label:36}{value}" for label, value in figures.items())]))
    return wrongly


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--simulated", multiple=True, type=click.Choice(list(SCENARIOS)), metavar="SCENARIO", help="Add one.")
@click.option("--cases", "limit", type=int, help="Only the first so many of each set.")
@click.option("--passes", default=3, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="How often the model may propose in one run.")
@click.option("--mode", "modes", multiple=True, type=click.Choice(["oneshot", "loop"]), default=["oneshot", "loop"])
@click.option("--runbooks", type=click.Choice(["with", "without", "both"]), default="both", show_default=True)
@click.option("--leads", is_flag=True, help="Show the model what the rules suspect, as the operator does.")
@click.option("--out", type=click.Path(path_type=Path), default="out/model.jsonl", show_default=True)
def main(
    sets: tuple[Path, ...],
    simulated: tuple[str, ...],
    limit: int | None,
    passes: int,
    rounds: int,
    modes: tuple[str, ...],
    runbooks: str,
    leads: bool,
    out: Path,
) -> None:
    settings = load()
    cases = [*(Labelled("simulated", name) for name in simulated), *(c for s in sets for c in labelled(s, limit))]
    cases = cases or [Labelled("simulated", name) for name in SCENARIOS]
    runs = list(map(Run.model_validate_json, out.read_text().splitlines())) if out.exists() else []
    if passes and not settings.model.name:
        raise click.UsageError("Set INQUEST_MODEL__NAME, or give --passes 0 to report on earlier runs.")
    out.parent.mkdir(parents=True, exist_ok=True)
    done = {(run.variant, run.case, run.turn) for run in runs}
    books = {"with": [True], "without": [False], "both": [True, False]}[runbooks]
    for mode, book, case in product(modes, books, cases):
        model = settings.model.model_copy(update={"mode": mode, "runbooks": book, "leads": leads})
        varied = settings.model_copy(update={"model": model})
        turns = [turn for turn in range(passes) if (variant(varied), str(case), turn) not in done]
        inquiry = inquire(case, varied) if turns else None
        # Passes follow each other, so that a server's prompt cache can serve them.
        for turn in turns:
            assert inquiry
            run = measure(inquiry, case, varied, turn, rounds)
            if not run.use.input_tokens:
                raise click.ClickException(f"The model was not reached. {run.use.stopped}")
            runs.append(run)
            with out.open("a") as file:
                file.write(run.model_dump_json(exclude_defaults=True) + "\n")
            said = ", ".join(hypothesis.name for hypothesis in run.hypotheses) or run.use.stopped or "abstained"
            click.echo(f"{mode} {case} pass {turn + 1}: {said} ({run.seconds:.0f} s)", err=True)
    sys.exit(bool(report(runs, cases, settings)))


if __name__ == "__main__":
    main()
