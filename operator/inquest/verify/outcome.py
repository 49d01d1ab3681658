"""What the verifier answers."""

from dataclasses import dataclass, field
from enum import StrEnum

from inquest.kube.findings import Finding
from inquest.mechanism import Explanation, Trigger
from inquest.mechanism.facts import Site
from inquest.resource.diagnosis import Check
from inquest.resource.hypothesis import Kind


class Rule(StrEnum):
    """The rule of proof that a hypothesis failed. It is all that a proposer learns."""

    MEASURABLE = "a prediction cannot be measured"
    FRESH = "there is too little held-back data"
    BUDGET = "too many hypotheses have been tested"
    PREDICTION = "a prediction did not hold, or held before the onset too"
    LASTING = "the held-back data shows no harm"
    STRICT = "the harm is too small to be statistically significant"
    SHARE = "less than half of the harm starts there"
    STEADY = "in a part of the held-back time, less than half of the harm surely starts there"
    AMBIGUOUS = "the evidence fits another place as well"
    LINK = "nothing ties the culprit to the place"
    TIMELY = "it did not begin with the symptom"
    REACH = "the affected service does not depend on it"


@dataclass(frozen=True)
class Proof:
    """A verified cause. Everything in it was measured, and nothing is the proposer's word."""

    name: str
    kind: Kind
    fault: str
    finding: Finding | None = None
    site: Site | None = None
    """None if it rests on Kubernetes' state alone."""
    explanation: Explanation | None = None
    trigger: Trigger | None = None
    weak: bool = False
    """No share could be measured, so the weaker test was used."""
    recovered: bool = False


@dataclass(frozen=True)
class Outcome:
    proof: Proof | None = None
    rule: Rule | None = None
    why: str = ""
    """For the status. It may hold held-back values, so no proposer sees it."""
    checks: list[Check] = field(default_factory=list)
    open: bool = False
    """More data could still prove it, or give a proven place a more specific name."""
    due: float | None = None
    """When the next read of the state can decide it."""
