"""What the verifier buys: wrong answers and false alarms with it, and with the first hypothesis taken at its word.

Both come from one run. Without the verifier the answer is the rules' first hypothesis, from the data before the cut,
and the search widens only while there is none. Recordings with nothing to hold back are left out.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench import public
from inquest.agent import rules
from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Recording
from inquest.settings import Settings
from lab import simulator


def _public(folder: Path) -> Iterator[tuple[Recording, set[str]]]:
    for case in public.cases(folder):
        if (case.folder / "metrics.parquet").exists():
            yield case.open(), {case.culprit} if case.culprit else set()


def _simulated(seed: int) -> Iterator[tuple[Recording, set[str]]]:
    for case in simulator.cases(seed, two_faults=0):
        recording, truth = case.simulate()
        yield recording, set(truth.culprits)


def _outcome(named: set[str], culprits: set[str]) -> str:
    if not named:
        return "silent"
    return "false alarm" if not culprits else "right" if named <= culprits else "wrong"


def compare(cases: Iterator[tuple[Recording, set[str]]]) -> dict[str, Counter[str]]:
    tallies: dict[str, Counter[str]] = {"with": Counter(), "without": Counter()}
    for recording, culprits in cases:
        inquiry = Inquiry(recording.manifest.spec, recording, Settings())
        tallies["with"][_outcome({cause.name for cause in inquiry.finish().causes}, culprits)] += 1
        for name, faint in (("without", True), ("without, and no widening", False)):
            first = rules.propose(inquiry.state["candidates"], faint=faint)[:1]
            tallies.setdefault(name, Counter())[_outcome({hypothesis.name for hypothesis in first}, culprits)] += 1
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="labelled sets of recordings")
    parser.add_argument("--seed", type=int, help="also the simulator's cases of this seed")
    arguments = parser.parse_args()
    groups = {}
    if folders := public.sets(arguments.folders):
        groups["Public"] = (case for folder in folders for case in _public(folder))
    if arguments.seed is not None:
        groups["Simulated"] = _simulated(arguments.seed)
    print("| Cases | Verifier | Right | Wrong | False alarms | No answer |\n| --- | --- | --- | --- | --- | --- |")
    for name, cases in groups.items():
        for verifier, tally in compare(cases).items():
            counts = " | ".join(str(tally[key]) for key in ("right", "wrong", "false alarm", "silent"))
            print(f"| {name}, {tally.total()} | {verifier} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
