"""One incident as an outsider meets it: everything before the cut to look at, and a verifier that says pass or fail."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from inquest.evidence.recording import Recording
from inquest.evidence.source import Past, Source
from inquest.evidence.tables import Evidence, Window
from inquest.llm import prompt
from inquest.llm.actions import Submit, Workbench
from inquest.llm.brief import Brief
from inquest.llm.sql import ActionError
from inquest.mcp.account import Account, Note, Notebook
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.spec import Spec
from inquest.settings import Settings

if TYPE_CHECKING:
    from inquest.agent.inquiry import Inquiry

Verdict = Literal["pass", "fail", "no fresh data"]

AUTHOR = "outside"
BRIEFING_CHARACTERS = 12_000
"""An outside agent's context is its own to manage, so it gets twice what Inquest's model does."""


class Incident:
    def __init__(
        self, spec: Spec, source: Source, settings: Settings, notebook: Notebook, account: Account | None = None
    ) -> None:
        self._spec, self._source, self._settings = spec, source, settings
        self._notebook, self._account = notebook, account or notebook

    def _inquiry(self, work: Work) -> "Inquiry":
        from inquest.agent.inquiry import Inquiry

        resume = Diagnosis(work=Work(cut=work.cut, tests=work.tests))
        return Inquiry(self._spec, self._source, self._settings, resume=resume)

    @cached_property
    def _brief(self) -> Brief:
        def place(work: Work) -> Brief:
            inquiry = self._inquiry(work)
            brief = inquiry.brief()
            work.cut = inquiry.diagnosis.work.cut
            return brief

        def remember(note: Note) -> None:
            note.horizon, note.onset = brief.source.now(), brief.incident.start

        brief = self._account.update(place)
        self._notebook.edit(remember)
        return brief

    @cached_property
    def bench(self) -> Workbench:
        """Of a cluster, what the agent gathers. Of a recording, all that lies before the cut."""
        runbooks = self._settings.runbooks
        if not isinstance(self._source, Recording):
            return Workbench(self._brief.source, self._brief.evidence, self._brief.incident.start, runbooks)
        note = self._notebook.read()
        cut = self._brief.source.now() if note.horizon is None else note.horizon
        onset = self._brief.incident.start if note.horizon is None else note.onset
        past = Past(self._source, cut)
        return Workbench(past, past.read(Window(0, cut)) + past.state(), onset, runbooks)

    def briefing(self) -> str:
        brief = replace(self._brief, evidence=self.bench.evidence)
        incident = prompt.describe(brief, characters=BRIEFING_CHARACTERS, leads=self._settings.model.leads)
        return f"{prompt.TASK}\n\n{incident}"

    def verify(self, claim: Submit) -> Verdict:
        if self._notebook.read().forfeited:
            raise ActionError("This incident's held-back data has been shown, so it can no longer prove anything.")
        hypothesis = claim.hypothesis(AUTHOR, self.bench.promql if "bench" in vars(self) else {})

        def test(work: Work) -> bool | None:
            inquiry = self._inquiry(work)
            passed = inquiry.verify(hypothesis)
            work.cut, work.tests = inquiry.diagnosis.work.cut, inquiry.diagnosis.work.tests
            return passed

        passed = self._account.update(test)
        return "no fresh data" if passed is None else "pass" if passed else "fail"

    def reveal(self) -> Workbench:
        """All of a recording, for a person who checks a finished proof. Nothing can be verified afterwards."""
        if not isinstance(self._source, Recording):
            raise ActionError("--held-back is for recordings. On a cluster, each check cites its back end's own query.")
        self._notebook.edit(lambda note: setattr(note, "forfeited", True))
        everything: Evidence = self._source.evidence
        return Workbench(self._source, everything, self._notebook.read().onset, self._settings.runbooks)

    def close(self) -> None:
        if "bench" in vars(self):
            self.bench.close()
