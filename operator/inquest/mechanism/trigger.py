"""Who set it off? A change, a Job or a client that came before the harm, and that evidence ties to it."""

import re
from dataclasses import replace

import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.attribution.reconfigured import logged_change
from inquest.faults import Fault
from inquest.kube.findings import Change, ChangeKind, Finding
from inquest.kube.snapshot import command_of, containers
from inquest.mechanism import Explanation, Trigger, demand
from inquest.mechanism.facts import Site
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison
from inquest.signals.series import Key
from inquest.symptom import HarmKind

_TABLE = re.compile(r'(?i)\b(?:table(?: only)?|from|update|into|on)\s+"?([a-z_][\w.]*)')


def find(site: Site, explanation: Explanation) -> Trigger | None:
    shared = explanation.mechanism.shared
    other = (_job(site) or demand.greedy_client(site, explanation)) if shared else None
    found = other or _change(site, explanation) or demand.added_load(site, explanation) or _reconfigured(site)
    # With no sign of what a Job does to the place, it is only named.
    job = _job(site) if explanation.general and not found else None
    return replace(job, culprit=site.name) if job else found


def told(change: Change) -> str:
    return f"{change.statement} at {wording.clock(change.time)}" + (f", by {change.by}" if change.by else "")


def before_finding(view: Comparison, finding: Finding) -> Change | None:
    """The change to the same workload with which a finding in Kubernetes' state began."""
    since = finding.since or view.context.onset
    near = [c for c in view.context.changes if since - th.TAKES_EFFECT <= c.time <= since + th.BLOCK]
    near = [change for change in near if change.fault or change.kind is ChangeKind.CONFIG]
    return next((change for change in reversed(near) if finding.name in change.services), None)


def _change(site: Site, explanation: Explanation) -> Trigger | None:
    """A scale-up is a response, and has no fault's name."""
    for change in witnesses.changes(site.view, site.name):
        if (change.fault or change.kind in (ChangeKind.JOB, ChangeKind.CONFIG)) and not cleared(site, change):
            names = explanation.mechanism.from_change or change.fault is Fault.CPU_THROTTLED
            return Trigger(told(change), site.name, change.fault if names else None, change)
    return None


def _reconfigured(site: Site) -> Trigger | None:
    if not (found := logged_change(site.view, site.name)):
        return None
    return Trigger(f'At {wording.clock(found[0])} {site.name} logged a change of settings: "{found[1]}"', site.name)


def cleared(site: Site, change: Change) -> str:
    """Why a change to the place is not what set it off. Empty if it may be."""
    view, signal = site.view, Signal.DURATION if site.harm.kind is HarmKind.WAITING else Signal.FAILURES
    if change.kind is not ChangeKind.ROLLOUT:
        return ""
    shifts = (view.changed(key) for key in view.keys.get(site.name, ()) if key.signal is signal and not key.peer)
    worst = sorted(filter(None, shifts), key=lambda shift: -shift.size)
    counts = (witnesses.well_served(view, change, shift.key) for shift in worst)
    served = next((count for count in counts if count is not None), None)
    if served is not None:
        return f"its new pods served {served} requests normally before the harm began" if served else ""
    late = view.context.onset_seen and view.context.onset - change.time > th.MAJORITY * th.TAKES_EFFECT
    return "the harm began long after it" if late else ""


def _job(site: Site) -> Trigger | None:
    """A Job that started just before, still runs, and uses the place: by its address, or by naming its tables."""
    view = site.view
    running = {name for hosted in view.context.cluster.nodes.values() for name in hosted}
    jobs = [(c, name) for name in sorted(running) for c in witnesses.changes(view, name) if c.kind is ChangeKind.JOB]
    linked = [(change, name, link) for change, name in jobs if (link := _uses(view, name, site.name))]
    if len(linked) != 1:
        return None
    [(change, name, link)] = linked
    age = view.series(Key(Signal.METRIC, site.name, "db_longest_transaction"))
    if len(age) and age.time[-1] - age.value[-1] < change.time - th.REPORTING:
        return None  # The transaction that holds things up is older than the Job.
    oldest = view.changed(Key(Signal.METRIC, site.name, "db_longest_transaction"))
    return Trigger(f"{told(change)}, and {link}", name, None, change, [oldest] if oldest else [])


def _uses(view: Comparison, job: str, place: str) -> str:
    spans = view.past.traces.table
    statements = pc.unique(spans.filter(pc.equal(spans["peer"], place))["statement"].drop_null()).to_pylist()
    tables = {table.lower() for statement in statements for table in _TABLE.findall(statement)}
    located = view.context.cluster.locate(job)
    said = [command_of(container) for container in (containers(located[1].spec) if located else ())]
    for logs in (side.evidence.logs for side in (view.context.lead_in, view.present)):
        said += logs.filter(pc.equal(logs["service"], job))["line"][:200].to_pylist()
    for line in said:
        if named := tables & {table.lower() for table in _TABLE.findall(line)}:
            return f"works on table {min(named)}"
    return f"is a client of {place}" if place in view.graph.callees(job) else ""
