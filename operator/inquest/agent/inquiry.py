"""One investigation, as the shells see it."""

from collections.abc import Callable

from inquest.analysis.brief import Brief, ModelHypothesiser
from inquest.evidence.source import Source
from inquest.resource.diagnosis import Diagnosis, Phase, Reason
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec
from inquest.settings import Settings

OnStep = Callable[[str, str, Diagnosis], None]
"""Told each step's name (an Event's reason), a sentence about it, and the diagnosis so far. Raise to stop the run."""


class Inquiry:
    def __init__(
        self,
        spec: Spec,
        source: Source,
        settings: Settings,
        *,
        resume: Diagnosis | None = None,
        model: ModelHypothesiser | None = None,
        on_step: OnStep | None = None,
    ) -> None:
        """Without `spec.started_at`, the source's present is taken. `resume` carries the cut and the budget spent."""
        self.diagnosis = resume or Diagnosis()

    def advance(self) -> Diagnosis:
        """Work until the diagnosis is finished, or must wait for fresh data until `work.resume_at`. Never sleeps."""
        return Diagnosis(phase=Phase.INCONCLUSIVE, reason=Reason.MISSING_DATA)

    def finish(self) -> Diagnosis:
        """Advance and sleep in turn until the diagnosis is finished."""
        return self.advance()

    def brief(self) -> Brief:
        """Place the cut and gather, for an outside investigator."""
        raise NotImplementedError

    def verify(self, hypothesis: Hypothesis) -> bool | None:
        """Pass or fail, or None while fresh data is lacking. It spends from `diagnosis.work.tests`."""
        raise NotImplementedError
