"""One investigation, as the shells see it."""

import time

import langsmith

from inquest.agent import looking, proving
from inquest.agent.case import Case, OnStep
from inquest.agent.graph import graph
from inquest.analysis.brief import Brief, ModelHypothesiser
from inquest.evidence.source import Source
from inquest.resource.diagnosis import Diagnosis, Reason
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec
from inquest.runbooks import Library
from inquest.settings import Settings

__all__ = ["Inquiry", "OnStep"]

_MAX_STEPS = 50
"""Four cycles and a model's rounds take about thirty steps. LangGraph's own limit is in the thousands."""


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
        diagnosis = Diagnosis(work=resume.work.model_copy(deep=True)) if resume else Diagnosis()
        self.case = Case(spec, source, settings, diagnosis, Library(settings.runbooks), model, on_step)

    @property
    def diagnosis(self) -> Diagnosis:
        return self.case.diagnosis

    def advance(self) -> Diagnosis:
        """Work until the diagnosis is finished, or must wait for fresh data until `work.resume_at`. Never sleeps."""
        # LangGraph would send every step to LangSmith if the environment said so.
        with langsmith.tracing_context(enabled=False):
            graph().invoke({"case": self.case}, {"recursion_limit": _MAX_STEPS})
        return self.diagnosis

    def finish(self) -> Diagnosis:
        """Advance and sleep in turn until the diagnosis is finished."""
        while resume_at := self.advance().work.resume_at:
            time.sleep(max(resume_at.timestamp() - self.case.source.now(), 0))
        return self.diagnosis

    def brief(self) -> Brief:
        """Place the cut and gather, for an outside investigator."""
        if self.case.gathered is None:
            for step in (looking.detect, looking.triage, looking.gather):
                step(self.case)
        return proving.brief(self.case)

    def verify(self, hypothesis: Hypothesis) -> bool | None:
        """Pass or fail, or None while fresh data is lacking. It spends from `diagnosis.work.tests`."""
        case = self.case
        if case.gathered is None:
            self.brief()
        stale = case.verifier is not None and case.source.now() - case.verifier.held.read_at >= case.settings.proof.poll
        verifier = proving.look(case, again=stale)
        outcome = proving.trial(case, verifier, hypothesis).outcome
        if outcome.reason is Reason.AWAITING_DATA and (case.source.live or not verifier.held.looks):
            return None if case.source.now() < verifier.held.limit or not case.source.live else False
        return outcome.reason is Reason.VERIFIED
