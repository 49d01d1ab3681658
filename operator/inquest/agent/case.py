"""What one investigation knows so far. The graph's steps fill it in turn."""

from collections.abc import Callable
from dataclasses import dataclass, field

from inquest.analysis.brief import ModelHypothesiser
from inquest.analysis.detect import Shift
from inquest.analysis.measures import Measures
from inquest.analysis.measures.series import Key
from inquest.analysis.ramps import Ramp
from inquest.analysis.thresholds import Bar, detection
from inquest.analysis.triage.clues import Lead, Scene
from inquest.evidence.source import Past, Source
from inquest.evidence.tables import Evidence, Window
from inquest.kube import Cluster
from inquest.proof.cut import Cut
from inquest.proof.verifier import Outcome, Verifier
from inquest.resource.diagnosis import Diagnosis, Reason
from inquest.resource.hypothesis import Hypothesis
from inquest.resource.spec import Spec
from inquest.runbooks import Library, Runbook
from inquest.settings import Settings

OnStep = Callable[[str, str, Diagnosis], None]
"""Told each step's name (an Event's reason), a sentence about it, and the diagnosis so far. Raise to stop the run."""


@dataclass
class Trial:
    """A hypothesis before the verifier. It keeps its number while it waits for data."""

    hypothesis: Hypothesis
    number: int
    outcome: Outcome

    @property
    def waiting(self) -> bool:
        return self.outcome.reason is Reason.AWAITING_DATA

    @property
    def passed(self) -> bool:
        return self.outcome.reason is Reason.VERIFIED


@dataclass
class Case:
    spec: Spec
    source: Source
    """Only the cut's placement and the verifier are given this. Everything else reads `past`."""
    settings: Settings
    diagnosis: Diagnosis
    library: Library
    model: ModelHypothesiser | None
    on_step: OnStep | None

    state: Evidence = field(init=False)
    cluster: Cluster = field(init=False)
    symptom: str | None = field(init=False)
    cut: Cut = field(init=False)
    past: Past = field(init=False)
    metrics: Evidence = field(init=False)
    ramps: dict[Key, Ramp] = field(init=False)

    baseline: Window = field(init=False)
    onset_seen: bool = False
    focus: list[str] | None = None
    gathered: tuple[Window, list[str] | None] | None = None
    """What the spans and logs in `measures` were asked for."""
    measures: Measures = field(init=False)
    scene: Scene = field(init=False)
    shifts: list[Shift] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    first_leads: list[Lead] = field(default_factory=list)
    """Those of the first cycle, before fainter signs were let in."""
    runbooks: dict[str, list[Runbook]] = field(default_factory=dict)

    proposed: list[Hypothesis] = field(default_factory=list)
    rounds: int = 0
    """How often the model has been asked."""
    trials: list[Trial] = field(default_factory=list)
    verifier: Verifier | None = None
    first_verifier: Verifier | None = None

    @property
    def confirmed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.passed]

    @property
    def bar(self) -> Bar:
        """This cycle's bar for detection."""
        return detection(self.diagnosis.work.cycle)

    def tell(self, step: str, message: str) -> None:
        if self.on_step:
            self.on_step(step, message, self.diagnosis)
