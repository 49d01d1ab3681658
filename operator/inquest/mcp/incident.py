"""One incident as an outsider meets it: everything before the cut to look at, and a verifier to convince."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from inquest.evidence.recording import Recording
from inquest.evidence.source import Past, Source
from inquest.evidence.tables import Evidence, Window
from inquest.llm import prompt
from inquest.llm.actions import LOOKS, Fetch, Look, PromQl, Submit, Workbench
from inquest.llm.brief import Brief
from inquest.llm.sql import ActionError
from inquest.mcp.account import KEPT, Account, Note, Notebook
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.spec import Spec
from inquest.settings import Settings

if TYPE_CHECKING:
    from inquest.agent.inquiry import Inquiry

AUTHOR = "outside"
BRIEFING_CHARACTERS = 9_000
"""An outside agent's context is its own to manage, so it gets more than Inquest's model does."""


class Verdict(NamedTuple):
    word: Literal["pass", "fail", "no fresh data"]
    notes: list[str]
    """The rule that failed, or how the pass is qualified. Never a held-back value."""

    def __str__(self) -> str:
        return "\n".join([self.word, *self.notes])


def cluster_looks(settings: Settings) -> list[type[Look]]:
    return [look for look in LOOKS if look is not PromQl or settings.prometheus.url]


class Incident:
    def __init__(
        self, spec: Spec, source: Source, settings: Settings, notebook: Notebook, account: Account | None = None
    ) -> None:
        self._spec, self._source, self._settings = spec, source, settings
        self._notebook, self._account = notebook, account or notebook
        self._looked: Inquiry | None = None

    @property
    def looks(self) -> list[type[Look]]:
        """Those that work here. A recording is loaded whole, and knows only the PromQL that was recorded."""
        if not isinstance(self._source, Recording):
            return cluster_looks(self._settings)
        return [look for look in LOOKS if look is not Fetch and (look is not PromQl or self._source.manifest.queries)]

    def _inquiry(self, work: Work) -> "Inquiry":
        """What lies before the cut is measured once, but others may have spent from the budget since."""
        from inquest.agent.inquiry import Inquiry

        if self._looked is None:
            resume = Diagnosis(work=Work.model_validate(work.model_dump(include=KEPT)))
            self._looked = Inquiry(self._spec, self._source, self._settings, resume=resume)
        state = self._looked.look()
        state["work"] = state["work"].model_copy(update={"tests": work.tests, "tested": work.tested})
        return self._looked

    @staticmethod
    def _keep(work: Work, inquiry: "Inquiry") -> None:
        for name in KEPT:
            setattr(work, name, getattr(inquiry.diagnosis.work, name))

    @cached_property
    def _brief(self) -> Brief:
        def place(work: Work) -> Brief:
            inquiry = self._inquiry(work)
            self._keep(work, inquiry)
            return inquiry.brief()

        def remember(note: Note) -> None:
            note.horizon, note.onset = brief.source.now(), brief.incident.start

        brief = self._account.update(place)
        self._notebook.edit(remember)
        return brief

    def _bench(self, source: Source, evidence: Evidence, onset: float | None) -> Workbench:
        return Workbench(source, evidence, onset, self._settings.runbooks, lambda name: self._brief.signals(name))

    @cached_property
    def bench(self) -> Workbench:
        """Of a cluster, what the agent gathers. Of a recording, all that lies before the cut."""
        if not isinstance(self._source, Recording):
            return self._bench(self._brief.source, self._brief.evidence, self._brief.incident.start)
        note = self._notebook.read()
        cut = self._brief.source.now() if note.horizon is None else note.horizon
        onset = self._brief.incident.start if note.horizon is None else note.onset
        past = Past(self._source, cut)
        return self._bench(past, past.read(Window(0, cut)) + past.state(), onset)

    def briefing(self) -> str:
        brief = replace(self._brief, evidence=self.bench.evidence)
        incident = prompt.describe(brief, characters=BRIEFING_CHARACTERS, leads=self._settings.model.leads)
        return f"{incident}\n\n{prompt.TASK}"

    def verify(self, claim: Submit) -> Verdict:
        from inquest.verify.outcome import Outcome, Rule

        if self._notebook.read().forfeited:
            raise ActionError("This incident's held-back data has been shown, so it can no longer prove anything.")
        hypothesis = claim.hypothesis(AUTHOR, self.bench)

        def test(work: Work) -> Outcome:
            inquiry = self._inquiry(work)
            outcome = inquiry.test(hypothesis)
            self._keep(work, inquiry)
            return outcome

        outcome = self._account.update(test)
        if outcome.rule is Rule.MEASURABLE:
            raise ActionError(f"{outcome.why} No test was used.")
        notes = [f'Not found before the cut: "{quote}"' for quote, at in claim.cited(self.bench).items() if not at]
        if proof := outcome.proof:
            notes += ["The share could not be measured reliably, so the weaker test was used."] * proof.weak
            notes += [f"The harm starts there, and {proof.name} triggered it."] * (proof.name != hypothesis.name)
            return Verdict("pass", notes)
        if outcome.open or outcome.rule is Rule.FRESH:
            return Verdict("no fresh data", notes)
        return Verdict("fail", [f"The rule that failed: {outcome.rule}.", *notes])

    def reveal(self) -> Workbench:
        """All of a recording, for a person who checks a finished proof. Nothing can be verified afterwards."""
        if not isinstance(self._source, Recording):
            raise ActionError("--held-back is for recordings. On a cluster, each check cites its back end's own query.")
        self._notebook.edit(lambda note: setattr(note, "forfeited", True))
        everything: Evidence = self._source.evidence
        return self._bench(self._source, everything, self._notebook.read().onset)

    def close(self) -> None:
        if "bench" in vars(self):
            self.bench.close()
