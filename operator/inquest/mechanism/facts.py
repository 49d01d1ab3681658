"""What the attribution and a place's own series can show about a mechanism. The catalog refers to these by name.

A fact gives the changes that show it, which may be none, or None if it does not hold.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from inquest import thresholds as th
from inquest.attribution import answers, unfinished, witnesses
from inquest.attribution.lookups import CLUSTER_DNS
from inquest.attribution.origins import Origin, Part, Share
from inquest.kube.complaints import client_error
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison, Measure, Shift
from inquest.signals.errors import new_errors
from inquest.signals.series import Key, Mask, Series
from inquest.symptom import Harm, HarmKind, alert

_STATEMENT = re.compile(r"(?is)\s*(select|insert|update|delete|with|merge|call)\s.*\s")
_GIVEN_UP = re.compile(r"(?i)time(?:d )?out|deadline|cancel")
"""Wider than a client's network errors: a database also cancels a statement that takes too long."""

Shown = list[Shift] | None


@dataclass(frozen=True)
class Site:
    """A place, with its share of each kind of harm that it owns."""

    view: Comparison
    name: str
    owned: Mapping[HarmKind, tuple[Harm, Share]]
    """The strongest kind first."""

    @property
    def harm(self) -> Harm:
        return next(iter(self.owned.values()))[0]

    @property
    def share(self) -> Share:
        return next(iter(self.owned.values()))[1]

    @property
    def origin(self) -> Origin:
        return self.share.main

    def mostly(self, *parts: Part) -> bool:
        return any(share.of(*parts) > th.MAJORITY for _, share in self.owned.values())

    def changed(self, signal: Signal, detail: str = "") -> list[Shift]:
        return list(filter(None, [self.view.changed(Key(signal, self.name, detail))]))


FACTS: dict[str, Callable[[Site], Shown]] = {}


def fact(check: Callable[[Site], Shown]) -> Callable[[Site], Shown]:
    FACTS[check.__name__] = check
    return check


def _when(holds: object, shifts: list[Shift] | None = None) -> Shown:
    return (shifts or []) if holds else None


def _requests(site: Site, measure: Measure) -> list[Shift]:
    """The place's own measure of its requests, or else its caller's."""
    origin = site.origin
    found = (site.view.requests(measure, *key) for key in ((site.name,), (origin.service, "", origin.peer)))
    return [shift for shift in found if shift and shift.holds][:1]


@fact
def slow(site: Site) -> Shown:
    """Callers give up on a service that is slow enough, and that is still its slowness."""
    own = site.changed(Signal.OWN_TIME, site.origin.operation) or site.changed(Signal.OWN_TIME)
    shifts = own or _requests(site, "latency")
    return _when(HarmKind.WAITING in site.owned or (shifts and site.harm.measure), shifts)


@fact
def failing(site: Site) -> Shown:
    if not {HarmKind.FAILURES, HarmKind.REJECTIONS} & site.owned.keys():
        return None
    own = site.view.requests("failures", site.name)
    # It is slow, and the failures are its callers' timeouts.
    if slow(site) is not None and own and not own.holds:
        return None
    return site.changed(Signal.ERRORS) or _requests(site, "failures") or _requests(site, "rejections")


@fact
def silent(site: Site) -> Shown:
    """A peer that sends no spans may well have answered, with an error. Only its callers' words tell."""
    origin, view = site.origin, site.view
    shifts = site.changed(Signal.UNANSWERED) or site.changed(Signal.COMPLAINT)
    words = [e for caller in view.graph.callers(site.name) for e in new_errors(view, caller) if e.peer == site.name]
    heard = [c for c in view.present.complaints if c.target == site.name]
    answered = sum(e.count for e in words if e.code) + sum(c.count for c in heard if c.answered)
    lost = sum(e.count for e in words if not e.code and e.key is None and client_error(e.whole))
    lost += sum(c.count for c in heard if not c.answered)
    own = view.requests("failures", site.name)
    failed = view.shift(Key(Signal.UNANSWERED, site.name))
    if (
        failed
        and failed.observed < th.MAJORITY
        and site.changed(Signal.OWN_TIME)
        and site.harm.kind is HarmKind.WAITING
    ):
        return None  # It answers most calls, and slowly.
    unanswered = origin.peer == site.name and site.mostly(Part.UNANSWERED) and not (own and own.holds)
    return _when(unanswered or (origin.part is not Part.OWN and not own and lost > answered), shifts)


@fact
def gives_up(site: Site) -> Shown:
    return _when(site.mostly(Part.GAVE_UP), _requests(site, "failures"))


@fact
def lookups_fail(site: Site) -> Shown:
    failed = site.view.changed(Key(Signal.COMPLAINT, site.origin.peer, ClientError.LOOKUP))
    hosts = {c.target for c in site.view.present.complaints if c.error is ClientError.LOOKUP}
    several = site.name == CLUSTER_DNS or (
        len(hosts & site.view.past.services) > 1 and site.name == site.origin.service
    )
    return _when(failed and several, [failed] if failed else [])


@fact
def unknown_host(site: Site) -> Shown:
    """A mesh has no record of a call that never left, so the host may be known only from the commonest new error."""
    logged = (error.peer for error in new_errors(site.view, site.name)[:1] if site.harm.kind is HarmKind.FAILURES)
    host = site.origin.peer or next(logged, None) or ""
    failed = site.view.changed(Key(Signal.COMPLAINT, host, ClientError.LOOKUP))
    return _when(failed and site.origin.service == site.name, [failed] if failed else [])


@fact
def more_calls(site: Site) -> Shown:
    origin = site.origin
    rate = site.view.changed(Key(Signal.METRIC, origin.service, "requests", peer=origin.peer))
    return _when(origin.service == site.name and site.mostly(Part.MORE_CALLS), [rate] if rate else [])


@fact
def covered_for(site: Site) -> Shown:
    return _when(site.share.place.through)


@fact
def misleads(site: Site) -> Shown:
    caller = site.share.place.through
    wrong = answers.misled_by(site.view, caller) if caller and site.origin.part is Part.OWN else None
    return _when(wrong and wrong.name == site.name)


@fact
def statement(site: Site) -> Shown:
    """The harm is in a statement; or in added calls, of which some are statements."""
    origins = (
        [o for o in site.share.origins if o[:3] == site.origin[:3]] if site.mostly(Part.MORE_CALLS) else [site.origin]
    )
    return _when(any(_STATEMENT.match(origin.operation) for origin in origins))


@fact
def only_waits(site: Site) -> Shown:
    """Calls to it fail, if at all, for taking too long. One that it refuses may be slower too, and that is not why."""
    callers = site.view.graph.callers(site.name)
    words = [error for caller in callers for error in new_errors(site.view, caller) if error.peer == site.name]
    late = sum(error.count for error in words if _GIVEN_UP.search(error.whole))
    return _when(HarmKind.FAILURES not in site.owned or late >= th.MAJORITY * sum(error.count for error in words))


@fact
def calls_fail(site: Site) -> Shown:
    shift = site.view.requests("failures", site.origin.service, peer=site.origin.peer) if site.origin.peer else None
    return _when(shift and shift.holds, [shift] if shift else [])


@fact
def one_operation(site: Site) -> Shown:
    largest = site.share.origins[site.origin][0]
    return _when(site.origin.peer == site.name and largest > th.MAJORITY * site.share.fraction)


@fact
def in_transit(site: Site) -> Shown:
    all_calls = site.mostly(Part.CALL) and site.origin.service == site.name and not site.share.doubt
    on_edges = site.mostly(Part.TRANSIT) or all_calls
    if site.share.place.through and site.name not in (site.origin.service, site.origin.peer):
        return None  # The time is lost in the queue of a service that waits for it.
    if _may_queue(site):
        return None
    on_links = any(place.on_its_links for _, place in site.share.origins.values())
    return _when(
        on_links or (on_edges and _lost_time(site)), site.changed(Signal.TRANSIT_TIME) or _requests(site, "latency")
    )


def _may_queue(site: Site) -> bool:
    """Time on the way in is also how a wait for a worker looks. A slow network would delay its own calls too."""
    view, name, origin = site.view, site.name, site.origin
    lost = witnesses.transit(view, origin.service, name) if origin.peer == name else None
    outgoing = [witnesses.transit(view, name, callee) for callee in view.graph.callees(name)]
    one_way = lost and not any(delay and delay >= th.FITS * lost for delay in outgoing)
    return bool(one_way and (witnesses.was_changed(view, name) or view.busier(name) or _more_in_progress(site)))


def _more_in_progress(site: Site) -> list[Shift]:
    return [shift for shift in site.changed(Signal.METRIC, "in_flight") if shift.change >= th.MIN_BASELINE]


def _lost_time(site: Site) -> bool:
    shift = site.view.requests("latency", site.origin.service, peer=site.origin.peer)
    return HarmKind.WAITING in site.owned or bool(shift and shift.holds)


@fact
def queueing(site: Site) -> Shown:
    """The requests in progress stay at one level, far above the usual, and others wait outside."""
    view, key = site.view, Key(Signal.DURATION, site.name)
    calling = any(
        o.part is not Part.OWN and o.service == site.name and part > th.MINOR
        for o, (part, _) in site.share.origins.items()
    )
    if slow(site) is None or calling:
        return None
    if (counted := _more_in_progress(site)) and site.mostly(Part.TRANSIT, Part.UNANSWERED):
        return counted
    if view.present.sampled("spans", site.name):
        return None
    before, now = (_in_progress(series) for series in (view.past.get(key), view.series(key)))
    if len(before) < th.FEW or len(now) < th.FEW:
        return None
    ceiling = now.max()
    full = ceiling >= th.FACTOR * np.quantile(before, th.ALWAYS) and (now >= ceiling - 1).mean() > th.MAJORITY
    waiting = site.changed(Signal.TRANSIT_TIME) or [
        shift
        for name in view.graph.callers(site.name) or view.present.services
        if (shift := view.changed(Key(Signal.METRIC, name, "in_flight")))
    ]
    return _when(full and ceiling > th.FACTOR and waiting, waiting[:1])


def _in_progress(requests: Series) -> np.ndarray:
    """How many were in progress as each one began."""
    return np.arange(1, len(requests) + 1) - np.searchsorted(np.sort(requests.time + requests.value), requests.time)


@fact
def memory_runs_short(site: Site) -> Shown:
    shifts = [*site.changed(Signal.METRIC, "memory"), *site.changed(Signal.METRIC, "memory_of_limit")]
    relevant = slow(site) is not None or HarmKind.ALERT in site.owned or silent(site) is not None
    short = any(alert.runs_short(site.view, shift) for shift in shifts) or alert.refills(site.view, site.name)
    if _short_of_cpu(site):  # Such work takes memory too, which is no leak unless it climbs to the limit.
        full = any("memory" in shift.key.detail for shift in witnesses.at_limit(site.view, site.name))
        short = full and any(alert.keeps_climbing(site.view, shift) for shift in shifts)
    return _when(relevant and short, shifts)


@fact
def logs_pauses(site: Site) -> Shown:
    """Collections of the young generation are brief, and come more often whenever a service works harder."""
    pause = re.compile(r"(?i)(?!.*(?:young|minor|scavenge)).*(?:(?:\b|_)gc(?:\b|_)|garbage|pause full)")
    shifts = [shift for shift in site.view.shifts(site.name) if shift.rises and pause.match(shift.key.detail)]
    return _when(shifts, shifts[:1])


def _short_of_cpu(site: Site) -> list[Shift]:
    relevant = slow(site) is not None or HarmKind.ALERT in site.owned
    return [shift for shift in witnesses.at_limit(site.view, site.name) if relevant and "cpu" in shift.key.detail]


@fact
def cpu_limit_too_low(site: Site) -> Shown:
    """At its limit, though it uses no more than it did."""
    used = site.view.metric(site.name, "cpu")
    return _when(_short_of_cpu(site) and used and used.size < th.FITS, _short_of_cpu(site))


@fact
def cpu_fits(site: Site) -> Shown:
    """At its limit, or the added CPU time of a request is a fair part of its added time."""
    used, delay, rate = site.changed(Signal.METRIC, "cpu"), slow(site), site.view.rate(site.name)
    if _short_of_cpu(site):
        return [*used, *_short_of_cpu(site)]
    if not (used and delay and rate and rate[0] and rate[1]) or site.mostly(Part.TRANSIT):
        return None
    added = used[0].observed / rate[1] - used[0].usual / rate[0]
    return _when(added >= th.FITS * delay[0].change, used)


def bad_requests(site: Site) -> tuple[Series, Mask]:
    """The place's requests, and which of them show its harm."""
    view, failed = site.view, site.harm.kind is not HarmKind.WAITING
    key = Key(Signal.FAILURES if failed else Signal.DURATION, site.name)
    series, shift = view.series(key), view.shift(key)
    limit = th.MAJORITY if failed else shift.usual + max(shift.least, shift.change) if shift else np.inf
    return series, series.value > limit


def odd_pod(site: Site) -> tuple[str, float] | None:
    """By its requests, or else by its commonest new error."""
    series, bad = bad_requests(site)
    served, hits = series.parties(), series[bad].parties()
    logged = [error.key for error in new_errors(site.view, site.name) if error.key and error.key.signal is Signal.LOG]
    if not served.keys() - {""} and logged and site.harm.kind is HarmKind.FAILURES:
        served, hits = (site.view.series(key).parties() for key in (Key(Signal.LOG, site.name), logged[0]))
    return witnesses.odd_one(served, hits)


@fact
def one_pod(site: Site) -> Shown:
    odd = odd_pod(site)
    return _when(odd and odd[1] >= th.FEW, failing(site) or slow(site))


@fact
def backlog(site: Site) -> Shown:
    owned = site.owned.get(HarmKind.BACKLOG)
    return _when(owned, [owned[0].shift] if owned else [])


@fact
def behind_queue(site: Site) -> Shown:
    return backlog(site) if site.mostly(Part.QUEUE) and site.origin.service == site.name else None


@fact
def not_consuming(site: Site) -> Shown:
    working = site.view.requests("latency", site.name)
    stopped = site.origin.peer and (unfinished.has_stopped(site.view, site.origin.peer, site.name) or not working)
    return _when(behind_queue(site) is not None and stopped)


@fact
def throws(site: Site) -> Shown:
    return _when(new_errors(site.view, site.name))


@fact
def skips_steps(site: Site) -> Shown:
    falls = [shift for shift in site.view.shifts(site.name) if shift.key.signal is Signal.STEP]
    return _when(HarmKind.SKIPPED_STEP in site.owned, sorted(falls, key=lambda shift: -shift.evidence)[:1])


@fact
def anything(site: Site) -> Shown:
    return [site.harm.shift]
