"""The one interface behind which rules and language models hypothesise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.resource.diagnosis import ModelUse
from inquest.resource.hypothesis import Hypothesis, Prediction
from inquest.resource.spec import Spec


class Refusal(NamedTuple):
    hypothesis: Hypothesis
    rule: str
    """The rule of proof that it failed, and never a held-back value."""


@dataclass(frozen=True)
class Brief:
    """All that an investigator starts from. None of it lies past the cut."""

    spec: Spec
    source: Source
    """Ends at the cut."""
    evidence: Evidence
    """The telemetry gathered so far, and the first snapshot of the objects."""
    baseline: Window
    incident: Window
    """From the onset to the cut."""
    edges: frozenset[tuple[str, str]]
    """Caller and callee."""
    observations: tuple[str, ...]
    """What rose, fell, appeared or stopped, and what Kubernetes shows: a line each, the most telling first."""
    leads: tuple[Hypothesis, ...]
    """What the rules make of it, best first."""
    signals: Callable[[str], list[str]]
    """What can be predicted about a subject, a line each, the clearest change first."""
    unmeasurable: Callable[[Prediction], str]
    """Why a prediction matches no series, with the near matches. Empty if it matches one."""
    harms: tuple[str, ...] = ()
    """What hurts, each with its shares and the unexplained remainder."""
    limits: tuple[str, ...] = ()
    """The baseline's length and step, and what could not be compared."""
    failed: tuple[Refusal, ...] = ()
    """Hypotheses that the verifier has turned down."""
    unexplained: tuple[str, ...] = ()
    """Places that are proven while the why is not."""
    promql: bool = True
    """Whether the source can answer PromQL."""


class Hypothesiser(Protocol):
    def propose(self, brief: Brief) -> list[Hypothesis]:
        """Hypotheses, best first."""


class ModelHypothesiser(Hypothesiser, Protocol):
    """A hypothesiser that costs tokens. It serves one run, and its failures end in `use.stopped`, never in a raise."""

    use: ModelUse
