"""Whose fault a failed lookup of a name is: the caller's, or the cluster's DNS."""

from typing import NamedTuple

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.attribution.origins import Place
from inquest.kube.complaints import NO_SUCH_HOST, client_error
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.errors import new_errors
from inquest.signals.series import Key

CLUSTER_DNS = "kube-dns"
"""The Service of the cluster's DNS has this name whichever server is behind it."""


class Lookup(NamedTuple):
    caller: str
    host: str
    no_such_host: bool


def failed_lookups(view: Comparison, caller: str, callee: str) -> Place | None:
    """DNS is at fault if it fails for several names that exist, or does not answer. Any other name is just wrong."""
    failing = view.once("failed lookups", lambda: _failing(view))
    if not any(lookup[:2] == (caller, callee) for lookup in failing) or witnesses.is_down(view, callee):
        return None
    askers, hosts = {lookup.caller for lookup in failing}, {lookup.host for lookup in failing}
    existing = hosts & (view.context.cluster.services or view.past.services)
    unanswered = {lookup.host for lookup in failing if not lookup.no_such_host}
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


def _failing(view: Comparison) -> list[Lookup]:
    """The lookups that newly fail, by the logs, or by spans where a sampled log has too few lines to tell."""
    logged = [c for c in view.present.complaints if c.error is ClientError.LOOKUP]
    found = {
        (c.caller, c.target): c.no_such_host
        for c in logged
        if view.changed(Key(Signal.COMPLAINT, c.caller, peer=c.target))
    }
    callers = {key.subject for key in view.present.measured if key.signal is Signal.FAILURES and view.changed(key)}
    for error in (error for caller in sorted(callers) for error in new_errors(view, caller) if error.peer):
        if error.key is None and error.count >= th.FEW and client_error(error.whole) is ClientError.LOOKUP:
            found.setdefault((error.service, error.peer or ""), bool(NO_SUCH_HOST.search(error.whole)))
    return [Lookup(*edge, unknown) for edge, unknown in found.items()]
