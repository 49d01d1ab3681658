"""Mechanisms: ways in which things break, each with the evidence that shows it. The entries are in mechanisms.yaml."""

import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from inquest.catalog.files import load
from inquest.faults import Fault


@dataclass(frozen=True)
class Sign:
    """A metric that shows a mechanism. With no bound, by a clear change from its baseline."""

    metric: str
    above: float | None = None
    below: float | None = None
    times: float = 0.0
    """The least factor by which a count must have risen, from 1 at least."""
    unless_falls: str = ""
    """A share also rises when its total falls, and then shows nothing. This is the metric of that total."""

    @property
    def falls(self) -> bool:
        return self.below is not None

    def met(self, observed: float, usual: float, *, changed: bool) -> bool:
        """A bound that was crossed before the onset too shows nothing."""
        if self.above is not None:
            return observed > self.above >= usual
        return (
            observed < self.below <= usual
            if self.below is not None
            else changed and observed >= self.times * max(usual, 1)
        )


@dataclass(frozen=True)
class Mechanism:
    fault: str
    """Its name in the status. Several mechanisms may share one."""
    says: str
    """What the place does, as the rest of a sentence that starts with its name."""
    runbook: str = ""
    """The page with its next steps. By default, that of the fault's first entry, or of its family in faults.py."""
    meaning: str = ""
    """For the manual, on the first entry of a name that faults.py lacks. By default, made from `says`."""
    side: Literal["self", "caller", "callee"] = "self"
    """Whose fault an error that matches `text` is: of whoever reports it, or of the callee that it got it from.
    `caller` is for an error on a call that is still the reporter's own."""
    kind: str = ""
    """What sort of callee gives such errors: db, cache or queue."""
    text: tuple[str, ...] = ()
    """Regular expressions, any of which a new error or warning must match, whatever its case."""
    signals: tuple[Sign, ...] = ()
    facts: tuple[str, ...] = ()
    """Things that the attribution can show, all of which must hold. See `mechanism.facts`."""
    when: tuple[str, ...] = ()
    """Facts that must hold besides, whichever evidence shows it."""
    holds_up_callers: bool = False
    """Its signals explain why callers hang or work harder, though their calls show no trouble."""
    misleads_callers: bool = False
    """Its signals explain why callers fail in their own code, though their calls succeed."""
    fills_when_waiting: bool = False
    """It is also what happens to a sound service when a dependency is slow."""
    from_change: bool = False
    """It is how new code or settings behave, so a rollout or an edit that is tied to it gives the fault its name."""
    shared: bool = False
    """A Job or another client can cause it."""
    services: tuple[str, ...] = ()
    """The only services that can have it; empty for all."""

    def covers(self, service: str) -> bool:
        """`db` covers `db.data` too, as a service of a linked namespace is called."""
        return not self.services or bool({service, service.partition(".")[0]} & {*self.services})

    def matches(self, text: str) -> bool:
        return self.search(text) is not None

    def search(self, text: str) -> re.Match[str] | None:
        return _search(self._pattern, text) if self.text else None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(f"(?:{pattern})" for pattern in self.text), re.IGNORECASE)


@lru_cache(1024)
def _search(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """The same stack traces are searched again for each window and each place."""
    return pattern.search(text)


@cache
def mechanisms() -> tuple[Mechanism, ...]:
    """The built-in ones, the most specific first."""
    return tuple(_mechanism(**entry) for entry in load("mechanisms")["mechanisms"])


class Term(NamedTuple):
    meaning: str
    runbook: str


@cache
def vocabulary() -> dict[str, Term]:
    """Every built-in fault's name: those that code refers to, and those that only the catalog has."""
    terms = {fault.value: Term(fault.meaning, fault.family) for fault in Fault}
    for each in mechanisms():
        terms.setdefault(each.fault, Term(each.meaning or f"The culprit {each.says}.", each.runbook or "unknown"))
    return terms


def _mechanism(**entry: Any) -> Mechanism:
    signals = tuple(Sign(**sign) if isinstance(sign, dict) else Sign(sign) for sign in entry.pop("signals", ()))
    fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in entry.items()}
    return Mechanism(signals=signals, **fields)
