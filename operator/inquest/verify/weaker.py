"""The weaker test, for a harm whose shares cannot be measured or are in doubt.

The hypothesis must predict harm to the place's own requests. That harm must reach the proof's bar, begin with the
symptom, be able to reach it and be large enough to matter to it. Nothing that the place depends on, and no other place,
may show trouble that explains it as well. CPU, memory, log lines and a proposer's own PromQL are never harm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from inquest import thresholds as th
from inquest.attribution import shares, witnesses
from inquest.attribution.origins import Origin, Part, Place, Share
from inquest.attribution.waiting import behind
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal
from inquest.signals import wording
from inquest.signals.comparison import MEASURES, Comparison, Shift
from inquest.signals.errors import new_errors
from inquest.signals.meaning import meaning_of
from inquest.symptom import Harm, HarmKind, calls_known, harms, of_requests, scope
from inquest.verify import timing
from inquest.verify.outcome import Rule
from inquest.verify.ownership import share_of
from inquest.verify.predictions import key_of

_KINDS = {
    **dict.fromkeys((Signal.FAILURES, Signal.ERRORS, Signal.UNANSWERED), HarmKind.FAILURES),
    **dict.fromkeys((Signal.DURATION, Signal.OWN_TIME, Signal.TRANSIT_TIME), HarmKind.WAITING),
    Signal.STEP: HarmKind.SKIPPED_STEP,
}
_METRICS = dict.fromkeys(MEASURES["failures"][1], HarmKind.FAILURES) | dict.fromkeys(
    MEASURES["latency"][1], HarmKind.WAITING
)

Objection = tuple[Rule, str]


@dataclass(frozen=True)
class Support:
    """A harm of the symptom, and the place's own harm that explains it."""

    harm: Harm
    share: Share
    own: Shift


def test(look: Comparison, hypothesis: Hypothesis, bar: float, cut: float) -> Support | Objection | None:
    """None if the test does not apply: no harm of the place is predicted, or the shares leave no room for it."""
    name, objections = hypothesis.place or hypothesis.name, []
    for own in _predicted(look, hypothesis, name):
        for harm in (harm for harm in harms(look) if harm.kind is own.kind):
            if (share := _room(look, harm, own)) is None:
                continue
            if objection := _objection(look, harm, own, bar, cut):
                objections.append(objection)
            else:
                return Support(harm, share, own.shift)
    return next(iter(objections), None)


def harm_kind(prediction: Prediction) -> HarmKind | None:
    """The harm to its subject's own requests that it predicts. A series with a peer is a fact about an edge."""
    kind = _METRICS.get(prediction.detail) if prediction.signal is Signal.METRIC else _KINDS.get(prediction.signal)
    worse = "falls" if kind is HarmKind.SKIPPED_STEP else "rises"
    return kind if prediction.direction == worse and not prediction.peer and not prediction.promql else None


def _predicted(look: Comparison, hypothesis: Hypothesis, name: str) -> Iterator[Harm]:
    for prediction in hypothesis.predictions:
        if prediction.subject == name and (kind := harm_kind(prediction)):
            shift = look.changed(key_of(prediction), rises=prediction.direction == "rises")
            if shift and (shift.rises or shift.usual >= th.ALWAYS):
                yield Harm(kind, shift)


def _room(look: Comparison, harm: Harm, own: Harm) -> Share | None:
    """The place's share, if the harm may be mostly its own and its own harm is of a size that fits."""
    name, found = own.key.subject, shares(look, harm)
    mine = share_of(look, harm, name)
    others = [share for share in found if share is not mine]
    if sum(share.certain for share in others) >= th.MAJORITY or (mine and mine.place.among_many):
        return None
    if harm.kind is HarmKind.SKIPPED_STEP:
        # Where requests stop right after a call, the share is split, and the caller's harm cannot decide it.
        return mine if mine and mine.fraction >= th.ALWAYS and harm.key.subject == name else None
    if own.shift.change < th.FITS * harm.shift.change:
        return None
    if mine and mine.fraction >= th.FITS and all(share.fraction < mine.fraction for share in others):
        return mine
    if sum(share.fraction for share in found) < th.MINOR:
        return Share(name, Kind.SERVICE, {Origin(Part.OWN, name): (1.0, Place(name))})
    return None


def _objection(look: Comparison, harm: Harm, own: Harm, bar: float, cut: float) -> Objection | None:
    name = own.key.subject
    if own.shift.evidence < bar:
        return Rule.STRICT, "its own harm is too small to be statistically significant"
    if name not in scope(look):
        return Rule.REACH, f"{look.context.subject} is not known to depend on it"
    if why := timing.untimely(look, own.shift, cut):
        return Rule.TIMELY, why
    if why := _upstream(look, own) or _rival(look, harm, own):
        return Rule.AMBIGUOUS, why
    return None


def _upstream(look: Comparison, own: Harm) -> str:
    """Says so if a dependency, or the way to one, shows trouble that could explain the place's own harm."""
    name = own.key.subject
    if troubled := behind(look, name):
        return f"its dependency {troubled.name} is also unhealthy"
    signed = witnesses.signature(look, name)
    if (signed and signed[0].side == "callee") or any(error.peer for error in new_errors(look, name)):
        return "its new errors come from a dependency"
    for key in look.keys.get(name, ()):
        calls = key.peer or key.detail.startswith("client_latency")
        if calls and _explains(look.shift(key), own):
            return f"{wording.measure(key)} rose too"
    unknown = [] if calls_known(look, name) else sorted(look.present.services - {name, *look.graph.above(name)})
    for other in dict.fromkeys([*look.graph.below(name), *unknown]):
        if witnesses.is_down(look, other) or _hurt(look, other, own):
            return f"its dependency {other} is also unhealthy"
    return ""


def _hurt(look: Comparison, name: str, own: Harm) -> bool:
    """Its requests suffer enough to explain the place's harm. A store that measures none speaks through its strain."""
    if own.kind is HarmKind.SKIPPED_STEP:
        changed = (shift.key.signal is Signal.STEP and shift.usual >= th.ALWAYS for shift in look.shifts(name))
        if any(changed) or new_errors(look, name):
            return True
    if measured := list(of_requests(look, name)):
        return any(_explains(harm.shift, own) for harm in measured) or bool(witnesses.at_limit(look, name))
    return bool(witnesses.strained(look, name) or new_errors(look, name))


def _explains(shift: Shift | None, own: Harm) -> bool:
    """A request may make many calls, so a tenth of the place's own harm will do. Failures may explain any harm."""
    if shift is None or shift.size < 1 or (role := meaning_of(shift.key).role) not in ("errors", "latency", "log"):
        return False
    if role == meaning_of(own.key).role:
        return shift.change >= th.MINOR * own.shift.change
    return shift.holds


def _rival(look: Comparison, harm: Harm, own: Harm) -> str:
    """Says so if another place owns harm for certain, or if the place shares its trouble with its node."""
    name, above = own.key.subject, look.graph.above(own.key.subject)
    for each in harms(look):
        top = next(iter(shares(look, each)), None)
        if top and top.name != name and top.certain > th.MAJORITY:
            return f"{wording.percent(top.fraction)} of another harm starts at {top.name}"
        if top and harm.kind is each.kind is HarmKind.SKIPPED_STEP and top.name not in (name, *above):
            return f"{top.name} skips a step too"
    for node, hosted in look.context.cluster.nodes.items():
        neighbours = (other for other in sorted(hosted - {name, *above}) if _hurt(look, other, own))
        if name in hosted and (witnesses.strained(look, node) or next(neighbours, None)):
            return f"its node {node} or others on it are also unhealthy"
    return "it gets more calls than it did" if look.busier(name) else ""
