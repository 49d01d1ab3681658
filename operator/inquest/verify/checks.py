"""A test written out, so that a person can repeat it."""

from inquest import thresholds as th
from inquest.attribution.origins import Share
from inquest.evidence.source import Citation, Source
from inquest.evidence.tables import Window, iso
from inquest.kube.findings import Finding
from inquest.resource.diagnosis import Check
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.series import Key
from inquest.signals.steps import LOGGED, THEN
from inquest.symptom import Harm, HarmKind

_HARM = {HarmKind.FAILURES: "added failures", HarmKind.REJECTIONS: "rejections", HarmKind.WAITING: "added waiting"}


def of_shift(view: Comparison, shift: Shift, source: Source, bar: float | None, promql: str | None = None) -> Check:
    """With no `bar`, the shift only describes a place that other checks prove."""
    key = shift.key
    threshold = f"{'above' if shift.rises else 'below'} {wording.amount(key, shift.threshold)}"
    citation = Citation(promql) if promql else cite(view, key, source)
    return Check(
        claim=f"{wording.measure(key)}: still {'high' if shift.rises else 'low'} in the held-back data",
        observed=wording.observed(shift),
        passed=shift.evidence >= bar if bar else True,
        query=citation.query,
        threshold=f"{threshold}, with p < {1 / bar:.2g}" if bar else "clearly unlike the baseline",
        url=citation.url,
        window=str(shift.window),
    )


def of_share(
    view: Comparison, harm: Harm, name: str, share: Share | None, least: float | None, source: Source
) -> Check:
    """`least` is the lower bound of the share, if one was asked for."""
    key, owned = harm.key, share.fraction if share else 0.0
    what = f"the {_HARM[harm.kind]} of {wording.requests(key)}" if harm.measure else "the harm"
    if share and share.main.operation:
        key = Key(Signal.ERRORS, share.main.peer or share.main.service)
    elif share and harm.measure and (own := view.requests(harm.measure, share.name)):
        key = own.key
    citation = cite(view, key, source)
    bound = "" if least is None else f", and at least {wording.percent(least)} in each half of the window"
    return Check(
        claim=f"most of {what} starts at {name}",
        observed=f"{wording.percent(owned)} of it{bound}",
        passed=(owned if least is None else least) > th.MAJORITY,
        query=citation.query,
        threshold=f"above {wording.percent(th.MAJORITY)}" + ("" if least is None else " in each half"),
        url=citation.url,
        window=str(view.window),
    )


def of_state(finding: Finding, taken: float, *, second: bool = False, found: bool = True) -> Check:
    return Check(
        claim=f"still true at a second read: {finding.statement}" if second else finding.statement,
        observed=f"{'seen' if found else 'not seen'} in Kubernetes at {iso(taken)}",
        passed=found,
        query=finding.query,
        threshold="lasting, and no rollout in progress" if second else "present",
        window=str(Window(taken, taken)),
    )


def cite(view: Comparison, key: Key, source: Source) -> Citation:
    subject, detail, window = key.subject, key.detail, view.window
    caller = subject if key.peer else next((name for name, _ in view.series(key).parties().most_common(1)), subject)
    match key.signal:
        case Signal.METRIC:
            return source.cite("metrics", subject, detail, window, peer=key.peer or None, route=key.route or None)
        case Signal.LOG:
            return source.cite("logs", subject, view.present.logs.written(subject, detail), window)
        case Signal.COMPLAINT:
            return source.cite("logs", caller, key.peer or subject, window)
        case Signal.STEP if (missing := detail.partition(THEN)[2]).startswith(LOGGED):
            return source.cite("logs", subject, missing.removeprefix(LOGGED), window)
        case Signal.FAILURES | Signal.REJECTIONS | Signal.DURATION if subject not in view.present.traced:
            return source.cite("logs", subject, "", window)
        case _ if subject not in view.present.traced or key.signal is Signal.UNANSWERED:
            callers = [name for name in view.graph.callers(subject) if name in view.present.traced]
            return source.cite("spans", caller if caller in callers else next(iter(callers), subject), "", window)
        case _:
            return source.cite("spans", subject, "", window)
