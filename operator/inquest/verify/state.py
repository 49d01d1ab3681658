"""Kubernetes' state is read now, so a finding must be dated against the incident, and be able to reach the symptom."""

from inquest import thresholds as th
from inquest.attribution.waiting import SYMPTOMS, behind
from inquest.evidence.tables import iso
from inquest.kube.findings import Finding
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key
from inquest.symptom import calls_known, harms, scope
from inquest.verify.outcome import Rule


def objection(view: Comparison, finding: Finding, cut: float) -> tuple[Rule, str] | None:
    """Why the finding cannot be the cause, however long it lasts."""
    if why := _untimely(view, finding, cut):
        return Rule.TIMELY, why
    if why := _unrelated(view, finding):
        return Rule.REACH, why
    if finding.fault in SYMPTOMS and (place := behind(view, finding.name)):
        return Rule.AMBIGUOUS, f"its dependency {place.name} is unhealthy"
    earlier = view.context.findings[: view.context.findings.index(finding)] if finding in view.context.findings else ()
    for other in earlier:
        covers = other.name != finding.name and finding.name in other.victims and other.weight >= th.HARMFUL
        if covers and not _untimely(view, other, cut):
            return Rule.AMBIGUOUS, f"{other.name} causes that"
    return None


def _untimely(view: Comparison, finding: Finding, cut: float) -> str:
    context = view.context
    now, before = _felt(view, finding)
    if finding.since is None:
        current = (context.cluster.taken or cut) <= cut + th.LOOKBACK or now
        return "" if current else "it is true now, but may not have been during the incident"
    if finding.since > cut + th.RECENT:
        return f"that began at {iso(finding.since)}, after the incident"
    if finding.since >= context.onset - (th.TAKES_EFFECT if context.onset_seen else th.LOOKBACK) or (
        now and not before
    ):
        return ""
    # Old state is the cause where it is the symptom itself, or where the symptom is as old.
    needed = finding.outage and not context.onset_seen and finding.victims & {*view.graph.below(context.subject or "")}
    asked = needed or (context.subject in finding.victims and (finding.never_worked or not context.onset_seen))
    unmeasured = context.subject is None and not view.past.metrics.series and not view.past.traced
    if asked or (not context.onset_seen and (unmeasured or now)):
        return ""
    return f"it began at {iso(finding.since)}, long before the onset"


def _felt(view: Comparison, finding: Finding) -> tuple[bool, bool]:
    """Whether callers fail to reach its victims: in the window, and in the baseline."""
    keys = [Key(signal, name) for signal in (Signal.UNANSWERED, Signal.COMPLAINT) for name in finding.victims]
    before = any(view.past.get(key).value.any() for key in keys)
    return any(view.series(key).value.any() for key in keys) or (before and not view.context.onset_seen), before


def _unrelated(view: Comparison, finding: Finding) -> str:
    subject = view.context.subject
    if subject is None or subject in (finding.name, *finding.victims):
        return ""
    if not finding.outage and finding.victims:
        return "it still serves its callers"
    # Where its calls are not known, only a measured harm that began with the finding ties the two.
    guessed = not calls_known(view, subject) and view.context.onset_seen and harms(view)
    return (
        ""
        if finding.victims & {*(scope(view) if guessed else view.graph.below(subject))}
        else f"{subject} is not known to depend on it"
    )
