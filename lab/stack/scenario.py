"""What a scenario of the stack is, and how a verdict is graded against its answer."""

import json
import re
import runpy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lab.live.api import Object
from lab.stack.shop import PARTS, Shop

Grade = Literal["right", "right place", "inconclusive", "WRONG", "failed"]
Inject = Callable[[Shop], object]


@dataclass(frozen=True)
class Answer:
    """Written down before the scenario's first run."""

    culprit: str | None
    """None if nothing may be confirmed."""
    fault: str | None = None
    culprits: Sequence[str] = ()
    """Other culprits that pass. `Namespace` stands for the shop's own."""
    faults: Sequence[str] = ()
    """Other names of the fault that pass."""
    why: str = ""
    """A pattern that the cause must contain, for someone on call to act on it."""

    def grade(self, status: Object) -> Grade:
        if not (causes := status.get("causes")):
            if status.get("phase") != "Inconclusive":
                return "failed"
            return "inconclusive" if self.culprit else "right"
        names = [self.culprit, *self.culprits] if self.culprit else []
        blamed = ["Namespace" if cause.get("kind") == "Namespace" else cause["name"] for cause in causes]
        if not all(any(re.match(rf"{re.escape(name)}($|[.:])", each) for name in names) for each in blamed):
            return "WRONG"
        told = json.dumps([causes[0].get("account"), causes[0].get("evidence")])  # Not the stock advice.
        named = causes[0]["fault"] in (self.fault, *self.faults)
        return "right" if named and re.search(self.why, told) else "right place"


@dataclass(frozen=True)
class Scenario:
    name: str
    inject: Inject
    answer: Answer
    alert: str = "HighErrorRate"
    """The rule in `config/alerts.yaml` that pages. The others are silenced."""
    service: str = "web"
    symptom: str = "5xx rate is high"
    """With `service`, what a person reports where no rule fires."""
    evidence: Sequence[str] = ()
    """Queries that must find something in the recording."""
    parts: Sequence[str] = ()
    containers: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """For a workload, the fields in which its container differs from the start."""
    before: Inject | None = None
    """Runs once the shop is open, before the healthy minutes."""
    linked: bool = False
    """PostgreSQL runs in another namespace, which Inquest's `links` names."""


def scenario(
    culprit: str | None,
    fault: str | None = None,
    *,
    culprits: Sequence[str] = (),
    faults: Sequence[str] = (),
    why: str = "",
    **options: Any,
) -> Callable[[Inject], Scenario]:
    """Makes a scenario of the function that breaks the shop. `options` are further fields of `Scenario`."""
    if unknown := set(options.get("parts", ())) - PARTS.keys():
        raise ValueError(f"The stack has no part {', '.join(sorted(unknown))}. It has {', '.join(PARTS)}.")
    re.compile(why)
    answer = Answer(culprit, fault, culprits, faults, why)
    return lambda inject: Scenario(inject.__name__.replace("_", "-"), inject, answer, **options)


def load(more: Iterable[Path] = ()) -> dict[str, Scenario]:
    """The scenarios under `scenarios/`, and those of further files."""
    scenarios: dict[str, Scenario] = {}
    for file in [*sorted(Path(__file__).with_name("scenarios").glob("*.py")), *more]:
        for found in runpy.run_path(str(file)).values():
            if isinstance(found, Scenario) and scenarios.setdefault(found.name, found) is not found:
                raise ValueError(f"{file}: there is already a scenario named {found.name}.")
    return scenarios
