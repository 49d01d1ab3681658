"""Whose fault a failed lookup of a name is: the caller's, or the cluster's DNS."""

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.attribution.origins import Place
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key

CLUSTER_DNS = "kube-dns"
"""The Service of the cluster's DNS has this name whichever server is behind it."""


def failed_lookups(view: Comparison, caller: str, callee: str) -> Place | None:
    """DNS is at fault if it fails for several names that exist, or does not answer. Any other name is just wrong."""
    failing = [c for c in view.present.complaints if c.error is ClientError.LOOKUP]
    failing = [c for c in failing if view.changed(Key(Signal.COMPLAINT, c.caller, peer=c.target))]
    if not any((c.caller, c.target) == (caller, callee) for c in failing) or witnesses.is_down(view, callee):
        return None
    askers, hosts = {c.caller for c in failing}, {c.target for c in failing}
    existing = hosts & (view.context.cluster.services or view.past.services)
    unanswered = {complaint.target for complaint in failing if not complaint.no_such_host}
    if len(existing | unanswered) > 1:
        if len(askers) > 1:
            return Place(CLUSTER_DNS)
        # Other services may not have had to look up a name yet. The caller's other pods have.
        failures = view.series(Key(Signal.FAILURES, caller))
        odd = witnesses.odd_one(failures.parties(), failures[failures.value > 0].parties())
        if witnesses.changes(view, caller) or (odd and odd[1] >= th.FEW):
            return Place(caller)
        return Place(CLUSTER_DNS, doubt=f"only the lookups of {caller} fail")
    return None if callee in existing | unanswered else Place(caller)
