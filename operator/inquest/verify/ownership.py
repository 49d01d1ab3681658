"""How much of a harm in the held-back data a place owns."""

from dataclasses import replace

from inquest import thresholds as th
from inquest.attribution import shares
from inquest.attribution.origins import Share
from inquest.signals.comparison import Comparison
from inquest.symptom import Harm, of_requests


def share_of(view: Comparison, harm: Harm, name: str, whole: Comparison | None = None) -> Share | None:
    return next((share for share in shares(view, harm, whole) if share.name == name), None)


def under_way_at_cut(view: Comparison, harm: Harm) -> bool:
    """Harm that begins later is not the symptom that was noticed."""
    first = view.during(view.window.halves[0]).shift(harm.key, rises=harm.shift.rises)
    return first is None or first.change >= th.QUIET * harm.shift.change


def lower_bound(view: Comparison, harm: Harm, name: str, weak: bool) -> float:
    """The place's least share: in the whole window, and in each half in which the harm shows."""
    halves = map(view.during, view.window.halves)
    shifts = [
        (half, half.shift(harm.key, rises=harm.shift.rises, slight=harm.slight)) for half in halves if harm.measure
    ]
    parts = [
        (half, replace(harm, shift=s))
        for half, s in shifts
        if s and s.holds and s.change >= th.FITS * harm.shift.change
    ]
    found = [share_of(view, harm, name)]
    found += [share_of(half, each, name, view) for half, each in parts if shares(half, each, view)]
    return min((share.fraction if weak else share.certain) if share else 0.0 for share in found)


def suffers(view: Comparison, share: Share) -> bool:
    origin = share.main
    measured = [
        *of_requests(view, share.name),
        *(of_requests(view, origin.service, peer=origin.peer) if origin.peer else ()),
    ]
    routes = [h for key in view.keys.get(share.name, ()) if key.route for h in of_requests(view, share.name, key.route)]
    return any(harm.shift.holds for harm in (*measured, *routes))


def hurts_by_itself(view: Comparison, name: str) -> bool:
    """The weaker test: the place has harm of its own, which no dependency explains."""
    own = [harm for harm in of_requests(view, name) if harm.shift.holds]
    return any((share := share_of(view, harm, name)) and share.certain > th.MAJORITY for harm in own)
