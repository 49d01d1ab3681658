"""One investigation, as the shells see it."""

import time
from typing import cast

import langsmith

from inquest.agent import briefing, prove
from inquest.agent.graph import MEASURING, graph
from inquest.agent.state import OnStep, Run, State
from inquest.evidence.source import Source
from inquest.llm.brief import Brief, ModelHypothesiser
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec
from inquest.runbooks import Library
from inquest.settings import Settings
from inquest.verify.outcome import Outcome, Rule

__all__ = ["Inquiry", "OnStep"]

_MAX_STEPS = 80
"""Two cycles and a model's rounds take about forty steps. LangGraph's own limit is in the thousands."""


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
        run = Run(spec, source, settings, Library(settings.runbooks), model, on_step)
        self.state: State = {"run": run, "work": resume.work.model_copy(deep=True) if resume else Work()}

    @property
    def diagnosis(self) -> Diagnosis:
        return (self.state.get("diagnosis") or Diagnosis()).model_copy(update={"work": self.state["work"]})

    def advance(self) -> Diagnosis:
        """Work until the diagnosis is finished, or must wait for fresh data until `work.resume_at`. Never sleeps."""
        # LangGraph would send every step to LangSmith if the environment said so.
        with langsmith.tracing_context(enabled=False):
            self.state = cast(State, graph().invoke(self.state, {"recursion_limit": _MAX_STEPS}))
        return self.diagnosis

    def finish(self) -> Diagnosis:
        """Advance and sleep in turn until the diagnosis is finished."""
        while resume_at := self.advance().work.resume_at:
            time.sleep(max(resume_at.timestamp() - self.state["run"].source.now(), 0))
        return self.diagnosis

    def look(self) -> State:
        """Place the cut and measure what lies before it, with no hypothesis tested."""
        for step in MEASURING if "candidates" not in self.state else ():
            self.state |= step(self.state)
        return self.state

    def brief(self) -> Brief:
        """What an outside investigator starts from."""
        return briefing.brief(self.look())

    def test(self, hypothesis: Hypothesis) -> Outcome:
        """Puts an outside hypothesis to the verifier. It spends from `diagnosis.work.tests`."""
        state = self.look()
        run, verifier = state["run"], state.get("verifier")
        if verifier and run.source.now() - verifier.read_at >= run.settings.proof.poll:
            state["verifier"] = None
        state["verifier"] = verifier = prove.verifier_for(state)
        state["work"], tried = prove.trial(state, state["work"], verifier, hypothesis)
        return tried.outcome

    def verify(self, hypothesis: Hypothesis) -> bool | None:
        """Pass or fail, or None while fresh data is lacking."""
        outcome = self.test(hypothesis)
        return True if outcome.proof else None if outcome.open or outcome.rule is Rule.FRESH else False
