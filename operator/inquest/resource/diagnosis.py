"""The part of the status that the agent writes.

`kubectl describe` sorts fields by name, so the names are chosen to read in order: the answer, the causes, and
last of all the bookkeeping under `work`.
"""

from enum import StrEnum

from pydantic import Field

from inquest.resource.base import Line, Model, Name, Query, Time
from inquest.resource.hypothesis import Hypothesis, Kind
from inquest.resource.recovery import Watch

MAX_CAUSES = 5
MAX_SUSPECTS = 8
MAX_GAPS = 16
MAX_TIMELINE = 12
MAX_PENDING = 16
MAX_QUERIES = 20
MAX_TESTED = 64


class Phase(StrEnum):
    PENDING = "Pending"
    INVESTIGATING = "Investigating"
    VERIFYING = "Verifying"
    CONFIRMED = "Confirmed"
    INCONCLUSIVE = "Inconclusive"
    FAILED = "Failed"

    @property
    def finished(self) -> bool:
        return self in (Phase.CONFIRMED, Phase.INCONCLUSIVE, Phase.FAILED)


class Reason(StrEnum):
    VERIFIED = "Verified"
    NO_ANOMALY = "NoAnomaly"
    NO_IMPACT = "NoImpact"
    NOT_REPRODUCED = "NotReproduced"
    NOT_PROVEN = "NotProven"
    NO_FRESH_DATA = "NoFreshData"
    MISSING_DATA = "MissingData"
    AWAITING_DATA = "AwaitingData"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    INVALID_INPUT = "InvalidInput"
    INTERNAL_ERROR = "InternalError"


class Check(Model):
    """One prediction, tested on held-back data."""

    claim: Line
    """What was predicted."""
    observed: Line
    """What the held-back data showed, and what was usual before the onset."""
    passed: bool
    """Whether the prediction held."""
    query: Query = ""
    """A query or command that shows the same."""
    threshold: Line = ""
    """The threshold for passing."""
    url: Query | None = None
    """The same in a browser. Absent unless the back end's public address is set."""
    window: Line = ""
    """The time that was tested, as an ISO 8601 interval."""


class Cause(Model):
    """A verified cause."""

    account: Line
    """What broke, in one sentence."""
    chain: Line = ""
    """The path from the cause to the symptom."""
    checks: list[Check] = Field([], max_length=8)
    """The proof."""
    evidence: list[Line] = Field([], max_length=8)
    """The evidence from before the cut."""
    fault: Name
    """What is wrong, from the documented vocabulary or one of your runbooks."""
    kind: Kind
    """The kind of culprit. A workload and its Service count as one Service."""
    name: Name
    """The culprit."""
    next_steps: list[Line] = Field([], max_length=8)
    """What to try next. Inquest runs none of these."""
    path: list[Name] = Field([], max_length=16)
    """The services on the chain, from the culprit to the symptom. Absent without a call graph."""
    proposed_by: Name = "rules"
    """The model or outside agent that proposed it. If absent, the rules did."""
    recovered: bool = False
    """True if the fault has since ended."""
    runbook: Name | None = None
    """The runbook that the next steps come from."""
    seen_before: Line = ""
    """When the same cause was last confirmed in this namespace, and what ended it. Absent if it never was."""
    share: int | None = Field(None, ge=0, le=100)
    """Its share of the symptom's harm, in per cent. Absent where none could be measured."""
    trigger: Line = ""
    """The change or the client that triggered it, with the time and the author. Absent if none is known."""


class Suspect(Model):
    """Something that was considered and is not a verified cause."""

    account: Line = ""
    """Why it was suspected, and why it was ruled out or is unproven."""
    checks: list[Check] = Field([], max_length=8)
    """The checks that were run on it."""
    fault: Name
    """What seemed wrong with it."""
    kind: Kind
    """The kind of suspect."""
    name: Name
    """Its name."""
    next_steps: list[Line] = Field([], max_length=8)
    """What to try if you believe it. Only the best suspect of an inconclusive run has them."""


class Moment(Model):
    """An entry of the timeline."""

    at: Time
    """When."""
    what: Line
    """What happened."""


class ModelUse(Model):
    """What a language model did in this run."""

    name: Name
    """The model, as `provider:model`."""
    calls: int = 0
    """Requests made to it."""
    input_tokens: int = 0
    """Tokens sent."""
    output_tokens: int = 0
    """Tokens received."""
    queries: list[Query] = Field([], max_length=MAX_QUERIES)
    """The queries that it ran."""
    stopped: Line | None = None
    """Why it stopped early or could not be used. Absent if it finished."""


class Test(Model):
    """A hypothesis that was sent to the verifier. It keeps its number, however often it is tested."""

    claim: Name
    """A digest of what it claims."""
    number: int
    """Its position in the order of tests. Later tests are stricter."""
    seen: Time | None = None
    """When Kubernetes' state first showed it. Absent if it is based only on telemetry."""


class Work(Model):
    """The progress of the investigation, so that any replica can resume it."""

    cut: Time | None = None
    """Suspects are chosen on data before this time, and tested on data after it."""
    onset: Time | None = None
    """When the harm began. Absent if none was found."""
    presumed_onset: Time | None = None
    """The time that is used as the onset if none was found."""
    cycle: int = 0
    """How many times the search has been widened."""
    tests: int = 0
    """Hypotheses tested so far. Each makes the next test stricter."""
    tested: list[Test] = Field([], max_length=MAX_TESTED)
    """Those hypotheses."""
    wait_until: Time | None = None
    """When to stop waiting for fresh data."""
    waited: bool = False
    """Whether the run has had to wait for fresh data."""
    resume_at: Time | None = None
    """When to look for fresh data again. Absent unless the run is waiting."""
    pending: list[Hypothesis] = Field([], max_length=MAX_PENDING)
    """A model's hypotheses that wait for fresh data."""
    rounds: int = 0
    """How often the language model has been asked."""
    model: ModelUse | None = None
    """What the language model did. Absent if none was called."""
    watch: Watch | None = None
    """What the operator measures to see the incident end. Absent if it is not followed."""


class Diagnosis(Model):
    answer: Line = ""
    """The verdict in a few words."""
    causes: list[Cause] = Field([], max_length=MAX_CAUSES)
    """Verified causes only; several when independent faults overlap."""
    gaps: list[Line] = Field([], max_length=MAX_GAPS)
    """What could not be read. A gap is never taken as evidence."""
    harm: Line = ""
    """The impact, its size and its start. Absent if no harm was measured."""
    phase: Phase | None = None
    """Pending, Investigating or Verifying; then Confirmed, Inconclusive, or Failed if Inquest could not do its job."""
    reason: Reason | None = None
    """Why the Investigation is in this phase."""
    summary: Line = ""
    """The diagnosis in a sentence or two."""
    suspects: list[Suspect] = Field([], max_length=MAX_SUSPECTS)
    """What was ruled out or is unproven, best first."""
    timeline: list[Moment] = Field([], max_length=MAX_TIMELINE)
    """The onset and the changes near it."""
    work: Work = Field(default_factory=Work)
    """The run's internal state."""
