"""The rules' order of suspects: by their share of the harm, and where harm is slight, by what changed in them.

Nothing here can confirm or veto anything. The verifier does not import it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from inquest import thresholds as th
from inquest.attribution import shares
from inquest.attribution.origins import Share
from inquest.kube.findings import Finding
from inquest.resource.hypothesis import Kind, Signal
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.logs import is_error
from inquest.signals.meaning import meaning_of
from inquest.symptom import Harm, HarmKind, alert, harms, is_felt, of_requests, scope
from inquest.verify import state


@dataclass(frozen=True)
class Candidate:
    name: str
    kind: Kind
    score: float
    view: Comparison
    owned: tuple[tuple[Harm, Share], ...] = ()
    """Its shares of the harms that hold, the largest first."""
    shift: Shift | None = None
    """The most telling change in it."""
    finding: Finding | None = None
    cleared: str = ""
    """Why it is ruled out."""


def rank(view: Comparison, cut: float) -> list[Candidate]:
    found = {name: Candidate(name, Kind.SERVICE, 0.0, view) for name in view.keys}
    owned: dict[str, list[tuple[float, Harm, Share]]] = {}
    held = harms(view)
    for harm in [*held, *_faint(view, held)]:
        for share in shares(view, harm):
            owned.setdefault(share.name, []).append((_weight(view, harm, held) * share.fraction, harm, share))
    reach = {*scope(view), *owned}
    for name in {**found, **owned}:
        mine = sorted(owned.get(name, ()), key=lambda each: -each[0])
        change, shift = max(
            ((_telling(s), s) for s in view.shifts(name)), key=lambda each: each[0], default=(0.0, None)
        )
        kind = mine[0][2].kind if mine else Kind.NODE if name in view.present.metrics.nodes else Kind.SERVICE
        related = name in reach or kind is Kind.NODE
        real = tuple((harm, share) for _, harm, share in mine if harm in held and share.fraction >= th.MINOR)
        score = (mine[0][0] if mine else 0.0) + change
        cleared = "" if related else f"{view.context.subject} is not known to depend on it"
        found[name] = Candidate(name, kind, score, view, real, shift if change else None, cleared=cleared)
    for candidate in reversed(list(_of_state(view, cut))):
        other = found.get(candidate.name)
        if not other or other.finding or candidate.score > other.score or not (other.owned or other.shift):
            found[candidate.name] = replace(candidate, owned=other.owned if other else ())
    return ordered([candidate for candidate in found.values() if candidate.score > 0])


def ordered(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (bool(candidate.cleared), -candidate.score, candidate.name))


def merged(before: Sequence[Candidate], after: Sequence[Candidate]) -> list[Candidate]:
    """Both sides of the cut. Suspicion needs no blindfold: only proof does."""
    found = {candidate.name: replace(candidate, score=candidate.score / 2) for candidate in before}
    for candidate in after:
        other = found.get(candidate.name)
        told = other if other and other.owned and not candidate.owned and not candidate.finding else candidate
        found[candidate.name] = replace(told, score=candidate.score + (other.score if other else 0.0))
    return ordered(list(found.values()))


def _faint(view: Comparison, held: list[Harm]) -> Iterator[Harm]:
    """Slight harm may still point somewhere: the subject's, and any plain rise below it."""
    subject, known = view.context.subject, {harm.key for harm in held}
    plain_here = any(harm.measure and subject in (harm.key.subject, None) for harm in held)
    for name in [] if plain_here else scope(view):
        keys = [key for key in view.keys.get(name, ()) if key.detail.startswith("client_latency")]
        waits = [Harm(HarmKind.WAITING, shift) for key in keys if (shift := view.shift(key)) and not view.past.traced]
        for harm in (*of_requests(view, name), *sorted(waits, key=lambda harm: -harm.shift.change)[:1]):
            plain = harm.shift.size >= 1 and (harm in waits or is_felt(view, harm))
            if (
                harm.key not in known
                and harm.kind is not HarmKind.REJECTIONS
                and (plain or (name == subject and harm.shift.change > 0))
            ):
                yield harm


def _weight(view: Comparison, harm: Harm, held: list[Harm]) -> float:
    """From 0 to 2: how much a harm matters to the question."""
    subject, shift = view.context.subject, harm.shift
    if harm.measure is None:
        return _sure(shift) * min(shift.size / th.FACTOR, 1)
    size, own = shift.size * harm.weight, view.requests(harm.measure, subject) if subject else None
    if harm.key.subject == subject or (subject is None and harm in held):
        weight = size / (size + th.QUIET) * max(_sure(view.shift(harm.key, slight=True) or shift), th.FITS)
    else:  # A dependency's harm matters as far as the subject feels it.
        felt = 1.0 if own is None or harm in held else min(own.size / th.QUIET, 1)
        if own and harm.key.detail.startswith("client_latency"):  # A few slow calls hardly move its percentiles.
            felt = min(shift.change / own.usual, 1)
        weight = size / (size + 1) * max(_sure(shift), th.FITS) * felt * th.MAJORITY
    asked = alert.measures(view.context.spec)
    return 2 * weight * (th.MAJORITY if asked and harm.measure not in asked else 1)


def _sure(shift: Shift) -> float:
    return min(math.log(max(shift.evidence, 1), th.proof(1)), 1)


def _telling(shift: Shift) -> float:
    """From 0 to about 1: how strongly a change points at the service itself, and not at what it waits for."""
    key, info = shift.key, meaning_of(shift.key)
    strength = 1 - 1 / (1 + math.log1p(shift.size))
    if key.signal is Signal.STEP:
        return shift.usual * (shift.change / shift.usual) ** 2 * _sure(shift)
    if key.signal is Signal.LOG:
        stopped = not shift.rises and not shift.observed and bool(key.detail)
        return _sure(shift) * (strength if shift.rises and is_error(key.detail) else th.FITS * stopped)
    if not shift.rises:
        return th.MINOR * (key.detail == "requests" or info.unit == "flag") * strength
    if info.role == "saturation":
        return strength + th.MAJORITY * (info.unit == "ratio" and shift.observed >= th.SATURATED)
    if key.signal in (Signal.ERRORS, Signal.OWN_TIME, Signal.TRANSIT_TIME, Signal.UNANSWERED, Signal.COMPLAINT):
        return th.MAJORITY * strength * _sure(shift)
    return strength * (th.MAJORITY if info.of_container or info.role in ("backlog", "state") else th.MINOR)


def _of_state(view: Comparison, cut: float) -> Iterator[Candidate]:
    """A mechanism that is seen outranks any inference from telemetry. An oddity only outranks log lines."""
    measured = bool(view.past.metrics.series or view.past.traced)
    for position, finding in enumerate(view.context.findings):
        objection, order = state.objection(view, finding, cut), 1 / (1 + position)
        if finding.weight >= th.HARMFUL:
            score = order if objection else th.FEW + order
        else:
            score = finding.weight * th.QUIET + (
                0 if measured or finding.weight < th.HARMFUL - th.MINOR else th.FACTOR + order
            )
        yield Candidate(
            finding.name, finding.kind, score, view, finding=finding, cleared=objection[1] if objection else ""
        )
