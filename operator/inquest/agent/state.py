"""What flows through the graph. Each step reads the results of earlier ones and returns its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

from inquest.agent.gather import Gathered
from inquest.agent.ranking import Candidate
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence
from inquest.kube import Cluster
from inquest.llm.brief import ModelHypothesiser
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec
from inquest.runbooks import Library
from inquest.settings import Settings
from inquest.signals.comparison import Comparison
from inquest.symptom import Harm
from inquest.symptom.onset import Timing
from inquest.verify.outcome import Outcome
from inquest.verify.verifier import Verifier

OnStep = Callable[[str, str, Diagnosis], None]
"""Told each step's name (an Event's reason), a sentence about it, and the diagnosis so far. Raise to stop the run."""


@dataclass(frozen=True)
class Run:
    """What one investigation is given."""

    spec: Spec
    source: Source
    """Only the search for the onset and the verifier read this. Everything else is given its past."""
    settings: Settings
    library: Library
    model: ModelHypothesiser | None
    on_step: OnStep | None


@dataclass(frozen=True)
class Question:
    state: Evidence
    cluster: Cluster
    subject: str | None


@dataclass(frozen=True)
class Trial:
    hypothesis: Hypothesis
    outcome: Outcome


class State(TypedDict, total=False):
    run: Run
    work: Work
    """All that another replica needs to go on. The rest can be worked out from it again."""
    question: Question
    timing: Timing
    gathered: Gathered
    view: Comparison
    """The incident before the cut, against the baseline."""
    harms: list[Harm]
    candidates: list[Candidate]
    hypotheses: list[Hypothesis]
    verifier: Verifier | None
    trials: list[Trial]
    diagnosis: Diagnosis
