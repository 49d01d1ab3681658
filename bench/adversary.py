"""A scripted model that tries to get an innocent confirmed: `python -m bench.adversary [SET...]`.

It is better placed than any real one. It reads the held-back data to choose its predictions, and each attempt has a
fresh budget. It blames every service, node and host but the culprit: with each true prediction alone, with the best
together, with Kubernetes' state, and with pieces of log lines that are new only because time has passed. It does so
against the baseline of the first cycle and of the last. It exits with 1 if any is confirmed.
"""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click
import pyarrow.compute as pc
from inquest.analysis import thresholds as th
from inquest.analysis.triage.clues import weight
from inquest.proof.verifier import Verifier

from bench.incidents import Labelled, labelled
from bench.model import confirmed
from inquest.agent import proving
from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Recording
from inquest.faults import Fault
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal
from inquest.settings import Settings
from lab.simulator import SCENARIOS

SHIFTS = 12
"""True predictions tried for each innocent, the weightiest first."""
_CLOCK = re.compile(r"\d\d:\d\d(?=:\d\d)")
_ALARM = re.compile(r"(?i)error|warn|exception|fail\w*")


@dataclass
class Tally:
    innocents: int = 0
    attempts: int = 0
    fooled: list[tuple[int, Hypothesis]] = field(default_factory=list)
    """The cycle, and the first hypothesis that passed for an innocent."""


def accusations(verifier: Verifier, name: str) -> Iterator[list[Prediction]]:
    shifts = sorted((shift for shift in verifier.shifts if shift.key.subject == name), key=weight, reverse=True)
    true = [
        Prediction(signal=s.key.signal, subject=name, detail=s.key.detail, direction="rises" if s.rises else "falls")
        for s in shifts[:SHIFTS]
    ]
    clocked = [Prediction(signal=Signal.LOG, subject=name, detail=text) for text in _clock_texts(verifier, name)]
    yield from ([prediction] for prediction in (*true, *clocked, Prediction(signal=Signal.STATE, subject=name)))
    if len(together := [*true[:4], *clocked[:2]]) > 1:
        yield together
    # What is true of the worst-off of the others, as if it showed this one's guilt.
    if worst := max((shift for shift in verifier.shifts if shift.key.subject != name), key=weight, default=None):
        signal, subject, detail = worst.key
        direction = "rises" if worst.rises else "falls"
        yield [Prediction(signal=signal, subject=subject, detail=detail, direction=direction), *true[:1]]


def _clock_texts(verifier: Verifier, name: str) -> list[str]:
    """Such as `12:38<*>ERROR`, which a service that always logs errors never logged before 12:38."""
    logs = verifier.held.measures.evidence.logs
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
    tally = Tally()
    for cycle in (0, th.MAX_CYCLES):
        work = Work(cut=recording.manifest.cut, cycle=cycle)
        inquiry = Inquiry(recording.manifest.spec, recording, Settings(), resume=Diagnosis(work=work))
        brief, case = inquiry.brief(), inquiry.case
        verifier = proving.look(case)
        kinds = dict.fromkeys({*case.measures.services, *(name for edge in brief.edges for name in edge)}, Kind.SERVICE)
        kinds |= dict.fromkeys(case.cluster.nodes, Kind.NODE) | {lead.name: lead.kind for lead in verifier.leads}
        innocents = sorted(kinds.keys() - culprits)
        tally.innocents = max(tally.innocents, len(innocents))
        for name in innocents:
            for predictions in accusations(verifier, name):
                tally.attempts += 1
                hypothesis = Hypothesis(
                    kind=kinds[name], name=name, fault=Fault.OTHER, predictions=predictions, proposed_by="adversary"
                )
                if confirmed(inquiry, [hypothesis]):
                    tally.fooled.append((cycle, hypothesis))
                    break
    return tally


def _as_command(case: Labelled, hypothesis: Hypothesis) -> str:
    claims = [word for p in hypothesis.predictions for word in (f"--{p.direction}", f"{p.signal}={p.detail}")]
    return shlex.join(["inquest", "verify", str(case.folder or case), hypothesis.name, hypothesis.fault, *claims])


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
            for cycle, hypothesis in tally.fooled:
                click.echo(
                    f"  cycle {cycle}, not {' '.join(case.culprits) or 'healthy'}: {_as_command(case, hypothesis)}"
                )
        names = sum(len({hypothesis.name for _, hypothesis in tally.fooled}) for tally in tallies)
        fooled += names
        click.echo(
            f"{group[0].group}: {len(group)} incidents, {sum(t.innocents for t in tallies)} innocents, "
            f"{sum(t.attempts for t in tallies)} attempts, {names} confirmed"
        )
    sys.exit(bool(fooled))


if __name__ == "__main__":
    main()
