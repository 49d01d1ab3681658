"""Harm split by metrics and logs: a service's excess, less that of its callees weighted by how often it calls them.

What is left is the service's own only if all of its calls are accounted for. Where spans are to be had on the way
down, they take over.
"""

from collections import defaultdict

from inquest import thresholds as th
from inquest.attribution import spans
from inquest.attribution.origins import Origin, Part, Split
from inquest.resource.hypothesis import Signal
from inquest.signals import SERVER_ERROR
from inquest.signals.comparison import Comparison, Measure, Shift
from inquest.signals.series import Key
from inquest.symptom import calls_known


def split(view: Comparison, measure: Measure, key: Key) -> Split:
    if key.detail.startswith("client_latency"):
        return _Flow(view, measure).slow_calls(key.subject, view.graph.callees(key.subject))
    flow = _Flow(view, measure)
    return flow.traced(key) or flow.of(key)


class _Flow:
    def __init__(self, view: Comparison, measure: Measure) -> None:
        self.view, self.measure = view, measure
        self._done: dict[str, Split] = {}

    def of(self, key: Key) -> Split:
        return self._edge(key.subject, key.peer) if key.peer else self._service(key.subject)

    def traced(self, key: Key) -> Split:
        """By spans. Where a caller never passed its trace on, the callee's own spans or metrics go on from there."""
        found: Split = defaultdict(float)
        for origin, fraction in (spans.split(self.view, self.measure, key) or {}).items():
            linked = Key(Signal.TRANSIT_TIME, origin.service, peer=origin.peer) in self.view.past.series
            apart = origin.part is Part.UNANSWERED and not linked and self._shift(origin.peer)
            _add(found, self._edge(origin.service, origin.peer) if apart else {origin: 1.0}, fraction)
        return found

    def _service(self, name: str) -> Split:
        if name not in self._done:
            self._done[name] = {}  # A cycle of calls leads nowhere new.
            self._done[name] = self.traced(Key(Signal.DURATION, name)) or self._divide(name)
        return self._done[name]

    def _shift(self, service: str, peer: str = "") -> Shift | None:
        return self.view.requests(self.measure, service, peer=peer)

    def _divide(self, name: str) -> Split:
        view, total = self.view, self._shift(name)
        if total is None or total.change <= 0:
            return {}
        parts = {callee: self._excess(name, callee, total) / total.change for callee in view.graph.callees(name)}
        # A guess at what else it calls may only explain what the known calls leave.
        for other in [] if calls_known(view, name) else self._unlinked(name):
            parts.setdefault(other, min(self._excess(name, other, total) / total.change, 1 - sum(parts.values())))
        parts = {callee: part for callee, part in parts.items() if part > 0}
        explained = sum(parts.values())
        found: Split = defaultdict(float)
        for callee, part in parts.items():
            doubt = "" if callee in view.graph.callees(name) else f"nothing shows that {name} calls it"
            _add(found, self._edge(name, callee), part / max(explained, 1.0), doubt)
        if explained < 1:
            _add(found, self._rest(name, total, parts), 1 - explained)
        return found

    def _unlinked(self, name: str) -> list[str]:
        """What a service whose calls are not known may be calling: the others that suffer."""
        view = self.view
        others = sorted(view.present.services - {name, *view.graph.above(name), *self._done})
        # Harm is diluted on its way up, so a callee's is clearly larger for its size. Alike, it may be a caller.
        own = (1 + th.FITS) * shift.size if (shift := self._shift(name)) else 0.0
        hurt = {other: shift for other in others if (shift := self._shift(other)) and shift.holds and shift.size > own}
        tops = [other for other in hurt if not any(caller in hurt for caller in view.graph.callers(other))]
        return sorted(tops, key=lambda other: -hurt[other].size)[:1]

    def _excess(self, caller: str, callee: str, total: Shift) -> float:
        """What the calls to this callee add to each of the caller's requests."""
        view = self.view
        shift = self._shift(caller, callee) or self._shift(callee)
        complaints = view.changed(Key(Signal.COMPLAINT, caller, peer=callee)) if self.measure != "rejections" else None
        logged = 0.0
        if complaints and not self._shift(caller, callee):
            rate = view.rate(caller)
            counted = rate and rate[1] and self.measure == "failures" and not view.present.sampled("logs", caller)
            # Where lines cannot be counted against requests, the callees share the harm as they share the lines.
            every = (view.changed(Key(Signal.COMPLAINT, caller, peer=each)) for each in view.graph.callees(caller))
            part = complaints.change / sum(each.change for each in every if each)
            logged = complaints.change / 60 / rate[1] if rate and counted else part * total.change
        if shift is None or shift.change <= 0:
            return logged
        each = self._calls_each(caller, callee)
        if "_p" in total.key.detail:  # A percentile moves by the whole delay once enough requests meet it.
            each = max(each, min(each / th.MINOR, 1.0))
        # Many small fluctuations must not add up to an explanation.
        return max(each * shift.change * min(shift.size, 1.0), logged)

    def _calls_each(self, caller: str, callee: str) -> float:
        """Calls for each request. Unmeasured, a callee's requests come from its callers by their rates."""
        view = self.view
        own, edge, theirs = view.rate(caller), view.rate(caller, peer=callee), view.rate(callee)
        if own and own[1] and edge:
            return edge[1] / own[1]
        callers = sum(rate[1] for name in {caller, *view.graph.callers(callee)} if (rate := view.rate(name)))
        return theirs[1] / callers if own and theirs and callers else 1.0

    def _edge(self, caller: str, callee: str) -> Split:
        """The callee's, as far as its own measure agrees. The rest is a fact about the edge."""
        client, server = self._shift(caller, callee), self._shift(callee)
        logged = self.view.changed(Key(Signal.COMPLAINT, caller, peer=callee))
        if server is None:
            measured = Key(Signal.METRIC, callee, "requests") in self.view.past.series
            return {Origin(Part.UNANSWERED if measured else Part.CALL, caller, callee): 1.0}
        if client is None:
            answered = self.view.changed(Key(Signal.COMPLAINT, callee, SERVER_ERROR))
            agreed = float(not logged or server.size >= 1 or bool(answered))
        elif client.change <= 0:
            return {}
        else:
            # The callee's mean is over all of its clients, and its harm may fall on this one's calls alone.
            edge, whole = self.view.rate(caller, peer=callee), self.view.rate(callee)
            spread = max(whole[1] / edge[1], 1.0) if edge and whole and edge[1] and server.holds else 1.0
            agreed = min(max(server.change, 0.0) * spread / client.change, 1.0)
        found: Split = defaultdict(float)
        _add(found, self._service(callee) if agreed else {}, agreed)
        if agreed < 1:
            found[
                Origin(Part.TRANSIT if self.measure == "latency" and client else Part.UNANSWERED, caller, callee)
            ] += 1 - agreed
        return found

    def _rest(self, name: str, total: Shift, parts: dict[str, float]) -> Split:
        """What the callees' measured excess leaves over."""
        view, callees = self.view, self.view.graph.callees(name)
        unmeasured = [callee for callee in callees if not self._shift(name, callee)]
        explained = sum(parts.values())
        found: Split = defaultdict(float)
        if explained >= th.FITS and any(callee in parts for callee in unmeasured):
            for callee, part in parts.items():
                _add(found, self._edge(name, callee), part / explained, "how often it is called is only estimated")
            return found
        if quiet := [callee for callee in unmeasured if self._quiet(name, callee)]:
            doubt = f"{name} could also fail before it calls it"
            return {Origin(Part.UNANSWERED, name, callee, doubt=doubt): 1 / len(quiet) for callee in quiet}
        if self.measure == "latency" and (slow := self.slow_calls(name, unmeasured, total.change)):
            return slow
        if self.measure == "failures" and (slower := view.requests("latency", name)) and slower.holds:
            _add(
                found, _Flow(view, "latency").of(slower.key), 1.0, f"the failures of {name} may be timeouts, or its own"
            )
            if found and max(found, key=lambda origin: found[origin])[:2] != (Part.OWN, name):
                return found
        # A call that fails is counted by its callee, but time on the way to it by nobody.
        blind = [c for c in unmeasured if self.measure == "latency" or not self._shift(c)]
        blind = [callee for callee in blind if not view.rate(name, peer=callee)]
        doubt = f"its calls to {blind[0]} are not measured" if blind else ""
        # Metrics of HTTP calls say nothing of a database, and an address in a ConfigMap is never read.
        unseen = sorted(view.context.cluster.services - {name}) if name not in view.past.traced else []
        stores = [other for other in unseen if other not in view.graph and not view.rate(other)]
        doubt = doubt or (f"it may be calling {stores[0]}, which has no telemetry" if stores else "")
        doubt = doubt or ("" if calls_known(view, name) else "what it calls is not known")
        return {Origin(Part.OWN, name, doubt=doubt): 1.0}

    def _quiet(self, caller: str, callee: str) -> bool:
        """Whether the callee's requests have stopped, and nothing shows that the caller has stopped sending them."""
        own, theirs = self.view.rate(caller), self.view.rate(callee)
        if self.view.rate(caller, peer=callee):
            return False
        usual = self.view.past.get(Key(Signal.METRIC, callee, "requests")).value
        if theirs and len(usual) and (usual <= theirs[1]).mean() > th.HICCUP:
            return False  # It is rarely called, and was as quiet at times before.
        return bool(own and theirs and own[0] and theirs[1] < th.QUIET * theirs[0] * own[1] / own[0])

    def slow_calls(self, name: str, callees: list[str], seconds: float = 0.0) -> Split:
        """Its calls take longer by a fair part of `seconds`, by percentiles over all of them, and no callee does.

        The way to a callee is the likelier, the better the callers that wait match its callers, and the better its
        share of the calls fits between the highest percentile that stayed and the lowest that moved.
        """
        view = self.view
        delay = max((shift.change for shift in self._waits(name) if shift.size >= 1), default=0.0)
        if not callees or not delay or delay < th.QUIET * seconds:
            return {}
        rates = {callee: self._calls_each(name, callee) for callee in view.graph.callees(name)}
        fits = {}
        for callee in callees:
            fits[callee] = 1.0
            for caller in {*view.graph.callers(callee), *(c for each in callees for c in view.graph.callers(each))}:
                calls = (
                    rates if caller == name else {c: self._calls_each(caller, c) for c in view.graph.callees(caller)}
                )
                share = calls.get(callee, 0.0) / (sum(calls.values()) or 1.0)
                for shift in self._waits(caller):
                    tail = 1 - float("0." + shift.key.detail.rpartition("_p")[2])
                    moves = share / (share + tail)
                    fits[callee] *= max(moves if shift.change >= th.FITS * delay else 1 - moves, th.MINOR)
        doubt = f"nothing shows which calls of {name} are the slow ones"
        return {
            Origin(Part.TRANSIT, name, callee, doubt=doubt): fit / sum(fits.values()) for callee, fit in fits.items()
        }

    def _waits(self, service: str) -> list[Shift]:
        keys = (key for key in self.view.keys.get(service, ()) if key.detail.startswith("client_latency_p"))
        return list(filter(None, map(self.view.shift, keys)))


def _add(found: Split, more: Split, scale: float, doubt: str = "") -> None:
    for origin, fraction in more.items():
        found[origin._replace(doubt=origin.doubt or doubt)] += fraction * scale
