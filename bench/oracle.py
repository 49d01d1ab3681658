"""What a proposer can add at best: `python -m bench.oracle SET...`.

On each incident that the rules leave unconfirmed, the oracle is told the culprit. It picks its predictions from the
time before the cut, and has as many tries as a model. It goes twice: on a whole budget, as an outside agent on a
recording does, and on what the rules have left, as the built-in model does. It skips recordings with no time series.
"""

from collections import Counter
from functools import partial
from pathlib import Path

import click

from bench.adversary import predicting
from bench.incidents import Labelled, labelled
from bench.model import tested
from inquest.agent.inquiry import Inquiry
from inquest.agent.prove import MAX_ROUNDS
from inquest.faults import Fault
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.hypothesis import Hypothesis, Prediction, Signal
from inquest.settings import Settings
from inquest.verify import predictions, weaker
from inquest.verify.outcome import Outcome


def consult(inquiry: Inquiry, culprit: str) -> Outcome:
    """Its clearest harms before the cut, one at a time, or its share if it shows none."""
    moved = (shift for _, shift in predictions.offered(inquiry.look()["view"], culprit) if shift and shift.size >= 1)
    harmful = [prediction for prediction in map(predicting, moved) if weaker.harm_kind(prediction)]
    outcomes = []
    for prediction in harmful[:MAX_ROUNDS] or [Prediction(signal=Signal.SHARE, subject=culprit)]:
        claim = Hypothesis(name=culprit, fault=Fault.OTHER, predictions=[prediction], proposed_by="oracle")
        outcomes.append(inquiry.test(claim))
        if outcomes[-1].proof:
            return outcomes[-1]
    return outcomes[0]


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--verbose", "-v", is_flag=True, help="Say how each incident ended.")
def main(sets: tuple[Path, ...], verbose: bool) -> None:
    for folder in sets:
        tally: Counter[str] = Counter()
        for case in (case for case in labelled(folder) if case.culprit):
            assert case.culprit
            recording = case.open()
            if not len(recording.evidence.metrics) + len(recording.evidence.spans):
                continue
            steps: dict[str, Diagnosis] = {}
            inquiry = Inquiry(recording.manifest.spec, recording, Settings(), on_step=partial(_keep, steps))
            if inquiry.finish().causes:
                continue
            inquiry.state["work"] = steps["Widened"].work  # A model is asked before the rules' faint guesses.
            left = consult(inquiry, case.culprit)
            tested(inquiry, [])
            whole = consult(inquiry, case.culprit)
            tally.update(["unconfirmed", f"whole budget: {_end(whole, case)}", f"after the rules: {_end(left, case)}"])
            if verbose:
                click.echo(f"  {case} {case.culprit}: {_end(whole, case)}, {_end(left, case)}. {whole.why}")
        click.echo(f"{folder.name}: the rules leave {tally.pop('unconfirmed', 0)} unconfirmed")
        for end, count in sorted(tally.items()):
            click.echo(f"  {count:3} {end}")


def _keep(steps: dict[str, Diagnosis], step: str, _: str, diagnosis: Diagnosis) -> None:
    steps[step] = diagnosis


def _end(outcome: Outcome, case: Labelled) -> str:
    if outcome.proof:
        return "confirmed" if outcome.proof.name in case.culprits else "another confirmed"
    return f"failed {outcome.rule and outcome.rule.name}"


if __name__ == "__main__":
    main()
