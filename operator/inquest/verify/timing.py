"""Whether a harm in the held-back data began with the symptom. One that began earlier or later is another incident."""

from inquest import thresholds as th
from inquest.attribution import shares
from inquest.evidence.tables import Window
from inquest.resource.hypothesis import Signal
from inquest.signals import Signals
from inquest.signals.comparison import Comparison, Shift
from inquest.symptom import Harm, harms


def untimely(look: Comparison, own: Shift, cut: float) -> str:
    """A place's own harm must be absent at the baseline's end, and there between the onset and the cut."""
    past = look.past
    seconds = th.MIN_BASELINE * max(th.BLOCK, past.metrics.step if own.key.signal is Signal.METRIC else 0)
    lately = Comparison(look.context, past, past, Window(past.window.end - seconds, past.window.end))
    before = lately.shift(own.key, rises=own.rises)
    if before and before.size >= 1 and before.change >= th.FITS * own.change:
        return "its own harm was there before the onset"
    # So little time lies before the cut that half of the least change that matters will do.
    since = _since_onset(look, cut).shift(own.key, rises=own.rises)
    return "" if since and since.size >= th.MAJORITY else "nothing shows that its own harm began with the symptom"


def undetected(look: Comparison, harm: Harm, cut: float) -> float:
    """The factor by which the harm fell short of detection before the cut. The held-back data must make up for it."""
    before = _since_onset(look, cut)
    key = harm.key
    shifts = [before.shift(key, rises=harm.shift.rises, slight=harm.slight)]
    shifts += before.measured(harm.measure, key.subject, key.route, key.peer) if harm.measure else ()
    return th.DETECTION / min(max([1.0, *(shift.evidence for shift in shifts if shift)]), th.DETECTION)


def late(look: Comparison, name: str, owned: list[Harm], cut: float) -> bool:
    """Whether all that the place owns showed only after the cut, while harm that starts elsewhere showed before it."""

    def showed(harm: Harm) -> bool:
        shift = _since_onset(look, cut).shift(harm.key, rises=harm.shift.rises, slight=harm.slight)
        return bool(shift and shift.holds)

    sides = (look, _since_onset(look, cut))
    others = [h for side in sides for h in harms(side) if any(top.name != name for top in shares(side, h)[:1])]
    return not any(map(showed, owned)) and any(map(showed, others))


def _since_onset(look: Comparison, cut: float) -> Comparison:
    context, window = look.context, Window(look.context.onset, cut)

    def compare() -> Comparison:
        seen = Signals(context.telemetry.during(window), window, context.cluster, look.past)
        return Comparison(context, look.past, seen, window)

    return look.once("since the onset", compare)
