"""A place that owns one harm may still be the victim of what owns another. A second cause must stand by itself."""

from inquest import thresholds as th
from inquest.attribution import shares
from inquest.attribution.origins import Part, Share
from inquest.attribution.waiting import behind
from inquest.signals.comparison import Comparison
from inquest.symptom import Harm, HarmKind, alert, harms
from inquest.verify import state
from inquest.verify.effects import covers


def rival(view: Comparison, name: str, share: Share, cut: float) -> str:
    """Why another may account for the place's harm. Empty if none does."""
    for finding in view.context.findings:
        if finding.weight >= th.HARMFUL and covers(view, finding, share) and not state.objection(view, finding, cut):
            return f"it follows from this: {finding.statement}"
    owners = [
        (harm, each[0]) for harm in harms(view) if (each := shares(view, harm)) and each[0].fraction > th.MAJORITY
    ]
    mine = [(harm, owner) for harm, owner in owners if owner.name == name]
    others = [(harm, owner) for harm, owner in owners if owner.name != name and harm.shift.evidence >= th.proof(1)]
    beside = sorted({owner.name for _, owner in others} - {*view.graph.above(name)})
    if beside and all(harm.kind is HarmKind.SKIPPED_STEP for harm, _ in mine):
        return f"{beside[0]} changed too, and a skipped step does not show which came first"
    if unexplained := _asked_and_unexplained(view, [harm for harm, _ in mine]):
        return f"it does not explain what was asked about: {unexplained}"
    if any(_fails_by_itself(harm, owner) for harm, owner in mine):
        return ""
    traced = bool(share.main.operation)
    own = share.main.part is Part.OWN and share.main.service == name
    if own and (troubled := behind(view, name, seconds=th.FITS * _delay(view, name))):
        return f"its dependency {troubled.name} is also unhealthy"
    only_slow = all(harm.kind is HarmKind.WAITING for harm, _ in mine)
    for harm, other in others:
        failing = harm.kind is HarmKind.FAILURES and other.certain > th.MAJORITY
        if only_slow and failing and other.name == share.place.through:
            return f"its harm shows only in {other.name}, which is failing"
        if traced and (other.certain <= th.MAJORITY or other.place.through == name):
            continue
        if (
            other.name in view.graph.below(name)
            and name not in view.graph.below(other.name)
            and not _loaded(view, other)
        ):
            return f"its dependency {other.name} is also unhealthy"
        related = other.name in view.graph.above(name) or {*view.graph.callers(name)} & {
            *view.graph.callers(other.name)
        }
        if related and _loaded(view, share) and not _loaded(view, other):
            return f"it gets more calls while {other.name} is unhealthy"
    return ""


def _asked_and_unexplained(view: Comparison, owned: list[Harm]) -> Harm | None:
    """The kind of harm that the question names, if it is plainly there and nobody surely owns it."""
    asked = alert.measures(view.context.spec)
    if any(harm.measure in asked for harm in owned):
        return None
    named = [h for h in harms(view) if h.measure in asked and h.shift.evidence >= th.proof(1) and not h.slight]
    explained = any(share.certain > th.MAJORITY for harm in named for share in shares(view, harm))
    return named[0] if named and not explained else None


def _fails_by_itself(harm: Harm, share: Share) -> bool:
    """Spans show that the failures start in its own code, or that it gives up on calls that take their usual time."""
    own = share.main.part in (Part.OWN, Part.GAVE_UP) and share.main.service == share.name
    return harm.kind is HarmKind.FAILURES and own and bool(share.main.operation)


def _delay(view: Comparison, name: str) -> float:
    shift = view.requests("latency", name)
    return shift.change if shift else 0.0


def _loaded(view: Comparison, share: Share) -> bool:
    """Whether it may only be slower under more calls."""
    origin = share.main
    return view.busier(origin.service, peer=origin.peer) if origin.peer == share.name else view.busier(share.name)
