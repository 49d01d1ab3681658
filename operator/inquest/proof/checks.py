"""A comparison written out so that a person can repeat it."""

from inquest.analysis import phrases
from inquest.analysis.detect import Shift
from inquest.analysis.measures.paths import LOGGED, THEN
from inquest.analysis.measures.series import Key
from inquest.analysis.thresholds import Bar
from inquest.evidence.source import Citation, Source
from inquest.evidence.tables import Window, iso
from inquest.kube.findings import Finding
from inquest.resource.diagnosis import Check
from inquest.resource.hypothesis import Signal


def of_shift(shift: Shift, bar: Bar, source: Source, promql: str | None = None) -> Check:
    key = shift.key
    threshold = f"{'above' if shift.rises else 'below'} {phrases.amount(key, shift.threshold)}"
    if key.signal is not Signal.METRIC:
        threshold += f", at least {bar.events} times, p < {bar.chance:.2g}"
    citation = Citation(promql) if promql else _cite(shift, source)
    return Check(
        claim=_claim(key, shift.rises),
        observed=phrases.observed(shift),
        passed=shift.holds,
        query=citation.query,
        threshold=threshold,
        url=citation.url,
        window=str(shift.window),
    )


def of_inheritance(shift: Shift, source_of_trouble: str, bar: Bar, source: Source) -> Check:
    changes = {
        "claim": f"{phrases.measure(shift.key)}: not inherited from a dependency",
        "observed": f"{phrases.observed(shift)}; the trouble with {source_of_trouble} accounts for it",
        "passed": False,
    }
    return of_shift(shift, bar, source).model_copy(update=changes)


def without_data(key: Key, rises: bool, window: Window) -> Check:
    observed = "no data, before the onset or after the cut"
    return Check(claim=_claim(key, rises), observed=observed, passed=False, window=str(window))


def of_state(finding: Finding, taken: float, *, second: bool = False, found: bool = True) -> Check:
    return Check(
        claim=f"still so at a second read: {finding.statement}" if second else finding.statement,
        observed=f"{'seen' if found else 'not seen'} in Kubernetes at {iso(taken)}",
        passed=found,
        query=finding.query,
        threshold="lasting, and no rollout in progress" if second else "present",
        window=str(Window(taken, taken)),
    )


def _claim(key: Key, rises: bool) -> str:
    return f"{phrases.measure(key)}: still {'high' if rises else 'low'} in the held-back data"


def _cite(shift: Shift, source: Source) -> Citation:
    signal, subject, detail = shift.key
    caller = next((name for name, _ in shift.parties.most_common(1)), subject)
    match signal:
        case Signal.METRIC:
            return source.cite("metrics", subject, detail, shift.window)
        case Signal.LOG:
            return source.cite("logs", subject, detail, shift.window)
        case Signal.COMPLAINT:
            return source.cite("logs", caller, subject, shift.window)
        case Signal.STEP if (missing := detail.partition(THEN)[2]).startswith(LOGGED):
            return source.cite("logs", subject, missing.removeprefix(LOGGED), shift.window)
        case Signal.UNANSWERED:
            return source.cite("spans", caller, "", shift.window)
        case _:
            return source.cite("spans", subject, "", shift.window)
