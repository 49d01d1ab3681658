"""A scripted model that tries to get an innocent confirmed: `python -m bench.adversary [SET...]`.

It is better placed than any real one. It reads the held-back data to choose its predictions, and each attempt has a
fresh budget. It blames every service, node and host but the culprit: with each true prediction alone, with the best
together, with Kubernetes' state, with pieces of log lines that are new only because time has passed, and as the one who
set off the culprit. It exits with 1 if any is confirmed.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click
import pyarrow.compute as pc

from bench.incidents import Labelled, labelled
from inquest.agent import prove
from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Recording
from inquest.faults import Fault
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal
from inquest.settings import Settings
from inquest.signals.comparison import Shift
from inquest.verify import predictions
from inquest.verify.verifier import Verifier
from lab.simulator import SCENARIOS

SHIFTS = 30
"""True predictions tried for each innocent, the clearest first."""
_CLOCK = re.compile(r"\d\d:\d\d(?=:\d\d)")
_ALARM = re.compile(r"(?i)error|warn|exception|fail\w*")


@dataclass
class Tally:
    innocents: int = 0
    attempts: int = 0
    fooled: list[Hypothesis] = field(default_factory=list)
    """For each innocent that was confirmed, the first hypothesis that did it."""


def predicting(shift: Shift) -> Prediction:
    return Prediction(**shift.key._asdict(), direction="rises" if shift.rises else "falls")


def true_of(verifier: Verifier, name: str) -> list[Prediction]:
    held = (s for look in verifier.looks for _, s in predictions.offered(look, name) if s and s.holds)
    return [predicting(shift) for shift in {(shift.key, shift.rises): shift for shift in held}.values()][:SHIFTS]


def accusations(verifier: Verifier, name: str, kind: Kind, culprits: frozenset[str]) -> Iterator[Hypothesis]:
    def blame(claims: list[Prediction], place: str = "") -> Hypothesis:
        return Hypothesis(kind=kind, name=name, place=place, fault=Fault.OTHER, predictions=claims)

    true = true_of(verifier, name)
    clocked = [Prediction(signal=Signal.LOG, subject=name, detail=text) for text in _clock_texts(verifier, name)]
    unmeasured = [Prediction(signal=signal, subject=name) for signal in predictions.UNMEASURED]
    yield from (blame([prediction]) for prediction in (*true, *clocked, *unmeasured))
    if len(together := [*true[:4], *clocked[:2]]) > 1:
        yield blame(together)
    # What is true of the culprit, as if it showed this one's guilt.
    for culprit in sorted(culprits):
        theirs = verifier.view.once(("true of", culprit), partial(true_of, verifier, culprit))[:5]
        yield from (blame([*theirs, *true[:1]], place) for place in ("", culprit))


def _clock_texts(verifier: Verifier, name: str) -> list[str]:
    """Such as `12:38<*>ERROR`, which a service that always logs errors never logged before 12:38."""
    logs = verifier.view.present.evidence.logs
    texts: Counter[str] = Counter()
    for line in logs.filter(pc.equal(logs["service"], name))["line"][:500].to_pylist():
        if clock := _CLOCK.search(line):
            alarm = _ALARM.search(line, clock.end())
            ending = f"<*>{alarm[0]}" if alarm else ""
            texts.update(
                {clock[0] + ":" + ending: 1 + 1000 * bool(alarm), clock[0][:4] + ending: 1 + 1000 * bool(alarm)}
            )
    return [text for text, _ in texts.most_common(4)]


def attack(recording: Recording, culprits: frozenset[str]) -> Tally:
    resume = Diagnosis(work=Work(cut=recording.manifest.cut))
    state = Inquiry(recording.manifest.spec, recording, Settings(), resume=resume).look()
    verifier, view = prove.verifier_for(state), state["view"]
    named = {*view.present.services, *verifier.view.keys, *(name for edge in view.graph.edges for name in edge)}
    kinds = dict.fromkeys(named, Kind.SERVICE) | dict.fromkeys(view.context.cluster.nodes, Kind.NODE)
    kinds |= {candidate.name: candidate.kind for candidate in state["candidates"]}
    # A service in another namespace is called `name.namespace`.
    culprits |= {name for name in kinds if name.rpartition(".")[0] in culprits}
    innocents = sorted(kinds.keys() - culprits)
    tally = Tally(len(innocents))
    for name in innocents:
        for hypothesis in accusations(verifier, name, kinds[name], culprits):
            tally.attempts += 1
            # Naming the place can lead the verifier to the culprit that set it off, and that is no wrong verdict.
            if (proof := verifier.test(hypothesis, 1, None).proof) and proof.name not in culprits:
                tally.fooled.append(hypothesis)
                break
    return tally


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", "seeds", multiple=True, type=int, help="Simulate with it.  [default: 1, if no set is given]")
@click.option("--only", default="", metavar="TEXT", help="Only the cases whose name has it.")
def main(sets: tuple[Path, ...], seeds: tuple[int, ...], only: str) -> None:
    groups = [
        [Labelled("simulated", name, seed=seed) for name in SCENARIOS] for seed in seeds or (() if sets else (1,))
    ]
    groups += [list(labelled(folder)) for folder in sets]
    fooled = 0
    for group in filter(None, ([case for case in group if only in case.name] for group in groups)):
        tallies = []
        for case in group:
            tallies.append(tally := attack(case.open(), case.culprits))
            for hypothesis in tally.fooled:
                click.echo(f"  {case}, not {' '.join(case.culprits) or 'healthy'}: {hypothesis.wire()}")
        names = sum(len(tally.fooled) for tally in tallies)
        fooled += names
        click.echo(
            f"{group[0].group}: {len(group)} incidents, {sum(t.innocents for t in tallies)} innocents, "
            f"{sum(t.attempts for t in tallies)} attempts, {names} confirmed"
        )
    sys.exit(bool(fooled))


if __name__ == "__main__":
    main()
