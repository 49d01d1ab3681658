"""Why? At the place, what is new and goes with the bad requests; and the most specific name that this supports."""

from dataclasses import dataclass, field

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.attribution.origins import Part
from inquest.catalog.mechanisms import Mechanism
from inquest.kube.findings import Change
from inquest.mechanism import facts
from inquest.mechanism.facts import FACTS, Site
from inquest.signals import wording
from inquest.signals.comparison import Shift
from inquest.signals.errors import NewError, new_errors, one_line
from inquest.symptom import HarmKind


@dataclass(frozen=True)
class Explanation:
    mechanism: Mechanism
    shifts: list[Shift]
    """The changes that show it."""
    quote: str
    """The new error that says most, with who says it. Empty if there is none."""
    contrast: str
    """What the bad requests share: a route, a statement or a pod. Empty if nothing."""
    error: NewError | None = None

    @property
    def general(self) -> bool:
        """It says where and how it hurts, and not why."""
        return self.mechanism.from_change and len(self.mechanism.facts) == 1 and not self.mechanism.runbook


@dataclass(frozen=True)
class Trigger:
    statement: str
    culprit: str
    """The place itself, or another workload."""
    fault: str | None = None
    """The name that it gives the fault, if it does."""
    change: Change | None = None
    shifts: list[Shift] = field(default_factory=list)
    """What ties it to the place."""


def explain(site: Site) -> Explanation:
    for mechanism in (each for each in site.view.context.mechanisms if each.covers(site.name)):
        error = _matching(site, mechanism)
        signals = witnesses.shown(site.view, site.name, mechanism)
        shown = _all(site, mechanism.facts) if mechanism.facts else None
        if (error or signals or shown is not None) and (needed := _all(site, mechanism.when)) is not None:
            error = error or next(iter(_own_errors(site)), None)
            shifts = list(dict.fromkeys([*signals, *(shown or ()), *needed]))
            return Explanation(mechanism, shifts, _quote(site, error, mechanism), _contrast(site), error)
    raise LookupError("The catalog has no mechanism that fits any harm.")


def _all(site: Site, names: tuple[str, ...]) -> list[Shift] | None:
    found: list[Shift] = []
    for name in names:
        if (shifts := FACTS[name](site)) is None:
            return None
        found += shifts
    return found


def _heard(site: Site) -> list[NewError]:
    """What its callers newly say about it, and the unaddressed errors of the one whose trouble was passed on to it."""
    view = site.view
    callers = dict.fromkeys([site.origin.service, *view.graph.callers(site.name)])
    errors = [error for caller in callers if caller != site.name for error in new_errors(view, caller)]
    waiting = {site.share.place.through, site.origin.service}
    return [e for e in errors if e.peer == site.name] + [e for e in errors if not e.peer and e.service in waiting]


def _own_errors(site: Site) -> list[NewError]:
    """The most telling first: where the harm starts, and words before a bare status."""
    origin, own, heard = site.origin, new_errors(site.view, site.name), _heard(site)
    if origin.service == site.name:
        errors = sorted(own, key=lambda error: (error.peer or "") != origin.peer)
    else:
        errors = [*(error for error in heard if error.peer or origin.part is Part.OWN), *own]
    # A rare failure says nothing about a delay.
    least = 1 if site.harm.kind in (HarmKind.FAILURES, HarmKind.REJECTIONS) else th.FEW
    return sorted((e for e in errors if e.count >= least), key=lambda error: error.text.startswith("status "))


def _matching(site: Site, mechanism: Mechanism) -> NewError | None:
    if not mechanism.text:
        return None
    own = new_errors(site.view, site.name)
    if mechanism.side == "callee":
        # Such an error in the place's own log is about itself only if it has no dependency to have got it from.
        itself = not site.view.graph.callees(site.name)
        groups = [_heard(site), [error for error in own if not error.peer and (itself or error.code)]]
    else:
        groups = [own, _heard(site) if site.mostly(Part.REJECTED) else []]
    # An error that is rare beside what the place and its callers say is background, whatever it sounds like.
    most = max((error.count for error in (*own, *_heard(site))), default=0)
    for errors in groups:
        found = [error for error in errors if error.count >= th.MINOR * most and mechanism.matches(error.whole)]
        if found:
            return min(found, key=lambda error: error.text.startswith("status "))
    return None


def _quote(site: Site, error: NewError | None, mechanism: Mechanism) -> str:
    if error is None:
        return ""
    text = error.text
    if not mechanism.matches(text) and (found := mechanism.search(error.whole)):
        text = one_line(error.whole[error.whole.rfind("\n", 0, found.start()) + 1 :])
    if error.code and error.code not in text:
        text += f" (status {error.code})"
    who = "It" if error.service == site.name else error.service
    return f'{who} {"logs" if error.key else "gets" if error.peer else "fails with"} "{text}"'


def _contrast(site: Site) -> str:
    origin, share = site.origin, site.share
    if (odd := facts.odd_pod(site)) and odd[1] >= th.FEW:
        return f"Nearly all the bad requests are on pod {odd[0]}"
    part = share.origins[origin][0] / share.fraction
    if not origin.operation or part <= th.ALWAYS * th.ALWAYS or share.place.through:
        return ""
    where = f'{wording.of(origin.service)} "{one_line(origin.operation)}"'
    where += f" to {origin.peer}" if origin.peer else ""
    return f"{wording.percent(part)} of it is in {'added calls of ' if origin.part is Part.MORE_CALLS else ''}{where}"
