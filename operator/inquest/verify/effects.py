"""Whether the measured harm is the effect of a finding in Kubernetes' state."""

from inquest import thresholds as th
from inquest.attribution import shares
from inquest.attribution.origins import Part, Share
from inquest.attribution.waiting import SYMPTOMS
from inquest.kube.findings import Finding
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison
from inquest.symptom import Harm, harms


def through(view: Comparison, harm: Harm, finding: Finding) -> Share | None:
    """The share of the harm that goes through the finding's victims, if it is most of it."""
    touched = [share for share in shares(view, harm) if _touches(share, finding)]
    total = sum(share.certain if finding.fault in SYMPTOMS else share.fraction for share in touched)
    origins = {origin: part for share in touched for origin, part in share.origins.items()}
    return Share(touched[0].name, touched[0].kind, origins) if total > th.MAJORITY else None


def owner_elsewhere(view: Comparison, finding: Finding) -> str:
    """Says so if the measured harm starts at something that the finding does not touch."""
    found = [(harm, shares(view, harm)) for harm in harms(view) if harm.measure]
    touched = [share for _, each in found for share in each if _touches(share, finding)]
    if finding.fault in SYMPTOMS and (doubtful := [s for s in touched if s.fraction > th.MAJORITY >= s.certain]):
        return doubtful[0].doubt
    owners = [
        each[0]
        for harm, each in found
        if each and each[0].certain > th.MAJORITY and not _passes_on(view, harm, each[0], finding)
    ]
    if owners and not any(share.fraction >= th.MINOR for share in touched):
        return f"{wording.percent(owners[0].fraction)} of the harm starts at {owners[0].name}"
    return ""


def covers(view: Comparison, finding: Finding, share: Share) -> bool:
    """The place or what it calls is down; or only one caller fails to reach it, and that caller is set up wrongly."""
    if finding.outage and finding.victims & {share.name, *view.graph.callees(share.name)}:
        return True
    callers = {origin.service for origin in share.origins}
    return finding.fault not in SYMPTOMS and share.name != finding.name and callers == {finding.name}


def _touches(share: Share, finding: Finding) -> bool:
    ends = {share.name, *(() if share.main.part is Part.OWN or share.place.through else share.main[1:3])}
    return bool(ends & finding.victims) and (
        share.name in finding.victims or (finding.fault not in SYMPTOMS and share.main.service == finding.name)
    )


def _passes_on(view: Comparison, harm: Harm, share: Share, finding: Finding) -> bool:
    """A caller's log names only the next hop, which may be passing on the outage of what it depends on."""
    logged = harm.key.signal is Signal.COMPLAINT
    return logged and finding.outage and bool(finding.victims & {*view.graph.below(share.name)})
