"""The one interface behind which rules and language models hypothesise."""

from dataclasses import dataclass
from typing import Protocol

from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.resource.diagnosis import ModelUse
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec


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
    failed: tuple[Hypothesis, ...] = ()
    """Hypotheses that the verifier has turned down. It does not say why."""


class Hypothesiser(Protocol):
    def propose(self, brief: Brief) -> list[Hypothesis]:
        """Hypotheses, best first."""


class ModelHypothesiser(Hypothesiser, Protocol):
    """A hypothesiser that costs tokens. It serves one run, and its failures end in `use.stopped`, never in a raise."""

    use: ModelUse
