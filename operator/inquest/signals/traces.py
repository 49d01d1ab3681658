"""Spans as arrays: who called whom, where failures start, and where time is spent.

A *call* is a span that waits for another service. It is *answered* if that service's span is there, and then its own
time is transit. Every other span is the service's own work. A *request* is the span with which work enters a service.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.resource.hypothesis import Signal
from inquest.signals.requests import REJECTED, request_series
from inquest.signals.series import (
    Floats,
    Ints,
    Key,
    Mask,
    Series,
    encode,
    find,
    flags,
    groups,
    identify,
    in_order,
    parties,
    seconds,
)


def distinct(table: pa.Table) -> pa.Table:
    """Without the spans that an exporter sent twice. A copy has no children, and would look like a failed call."""
    [span] = identify(table["span_id"])
    if np.bincount(span[span >= 0]).max(initial=0) <= 1:
        return table
    keys = np.stack([span, *identify(table["trace_id"]), encode(table["service"])[0], encode(table["kind"])[0]])
    keys[0, span < 0] = -1 - np.arange(np.count_nonzero(span < 0))
    order = np.lexsort(keys)
    return table.take(np.sort(order[np.diff(keys[:, order], prepend=-len(span) - 2).any(axis=0)]))


def _either(first: Ints, second: Ints) -> Ints:
    return np.where(first >= 0, first, second)


def _mask(column: pa.ChunkedArray) -> Mask:
    mask: Mask = column.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


class Traces:
    def __init__(self, table: pa.Table, trace: Ints, resolve: Callable[[str], str]) -> None:
        """`table` has a time and a service in every row, and `trace` numbers its trace identifiers."""
        self.table, self.trace = table, trace
        self.time = seconds(table["time"])
        self.duration: Floats = np.nan_to_num(table["duration"].fill_null(0.0).to_numpy(), posinf=0.0)
        self.error = _mask(table["error"])
        self.sampled = _mask(table["found_by"].is_null())
        """False in a trace that was searched for by its route, which stands for that route and not for the traffic."""
        self.rejected = _mask(pc.is_in(table["code"], REJECTED))
        self.refused = self.rejected | _mask(pc.starts_with(table["code"], "4"))
        """Answered with any of the codes that blame the request."""
        self.service, self.names = encode(table["service"])
        self.instrumented = frozenset(self.names)
        self.operation, self.operations = encode(_operations(table))
        self.pod, self.pods = parties(table["pod"])
        kind, kinds = encode(table["kind"])

        def is_kind(*wanted: str) -> Mask:
            return np.array([name.lower() in wanted for name in kinds], bool)[kind]

        span, parent_span = identify(table["span_id"], table["parent_id"])
        width = max(span.max(initial=0), parent_span.max(initial=0)) + 2
        # In Zipkin's model a server span shares the identifier of its client span, and its children mean the server.
        known = (trace * width + span) * 2 + is_kind("client")
        twin = np.where(is_kind("server") & (span >= 0), find(known, known + 1), -1)
        wanted = (trace * width + parent_span) * 2
        parent = np.where(parent_span < 0, -1, _either(find(known, wanted), find(known, wanted + 1)))
        parent, outgoing, serves = _either(twin, parent), is_kind("client", "producer"), is_kind("server", "consumer")
        self.orphan: Mask = (parent < 0) & (parent_span >= 0) & ~serves
        """Its parent never ended, or was not sent."""
        self.parent = parent = self._adopted(parent, self.orphan & outgoing, serves)
        child = np.flatnonzero(parent >= 0)
        above = parent[child]
        children = np.bincount(above, minlength=len(span))
        crosses = self.service[child] != self.service[above]
        self.remote = remote = np.full(len(span), -1)
        """For an answered call, the callee's span."""
        remote[above[crosses]] = child[crosses]

        self.answered: Mask = (remote >= 0) & (outgoing | (is_kind("") & (children == 1)))
        self.consumes = is_kind("consumer")
        # Nobody waits for a consumer, so a message that was sent is a call to the broker that nothing answers.
        self.queued: Mask = is_kind("producer") | (self.answered & self.consumes[remote])
        self.unanswered: Mask = (outgoing | (is_kind("") & _mask(pc.not_equal(table["peer"], "")))) & (children == 0)
        entry = (parent < 0) | (self.service != self.service[parent])
        self.request: Mask = entry & ~outgoing & ~is_kind("internal") & ~self.unanswered
        self.callee = self._callees(table["peer"], resolve)
        """For a call, the index of its peer in `names`; otherwise -1."""
        self.unanswered &= self.callee >= 0
        self.awaited, self.own_time = self._waiting(child, above, crosses, (children == 0) & (self.callee < 0))
        """For each span, the seconds for which its parent waited for it alone; and those that no child accounts for."""
        self._starts_error = self.error & (np.bincount(above, self.error[child], len(span)) == 0)
        # A caller that counts an answer as a failure, or gives up waiting for it, reports the callee's trouble.
        self._starts_error[remote[self.answered & self._starts_error & ~self.queued]] = True

        pairs = np.concatenate([self.service[above[crosses]], self.service[self.unanswered]]) * len(self.names)
        pairs += np.concatenate([self.service[child[crosses]], self.callee[self.unanswered]])
        self.edges = {
            (self.names[pair // len(self.names)], self.names[pair % len(self.names)]) for pair in np.unique(pairs)
        }

    def number(self, service: str) -> int:
        """The service's index in `names`, or one that no span has."""
        return self.names.index(service) if service in self.names else -2

    def _adopted(self, parent: Ints, orphans: Mask, requests: Mask) -> Ints:
        """A library may never end its span when a call inside it fails. The call belongs to the request around it."""
        if not orphans.any():
            return parent
        rows = np.flatnonzero((orphans | requests) & (self.trace >= 0))
        stay = self.trace * len(self.names) + self.service
        rows = rows[in_order(stay[rows], self.time[rows])]
        latest = rows[np.maximum.accumulate(np.where(requests[rows], np.arange(len(rows)), 0))]
        inside = (stay[latest] == stay[rows]) & (self.time[rows] <= self.time[latest] + self.duration[latest])
        found = orphans[rows] & requests[latest] & inside
        parent[rows[found]] = latest[found]
        return parent

    def _waiting(self, child: Ints, above: Ints, crosses: Mask, alone: Mask) -> tuple[Floats, Floats]:
        count, start, length = len(self.time), self.time[child], self.duration[child]
        # Two hosts' clocks differ, so only a local child is cut at its parent's end by the time of day.
        room = self.duration[above] - np.where(crosses, 0, start - self.time[above])
        length = np.where(self.consumes[child], 0, np.clip(room, 0, length))
        first, last, waited = np.full(count, np.inf), np.full(count, -np.inf), length > 0
        np.minimum.at(first, above[waited], start[waited])
        np.maximum.at(last, above[waited], (start + length)[waited])
        # Children may run one after another or side by side; the smaller of their sum and their extent fits both.
        total = np.bincount(above, length, count)
        waiting = np.minimum(np.minimum(total, np.maximum(last - first, 0)), self.duration)
        awaited = np.zeros(count)
        # A span that calls nothing, and runs beside one that does, is mostly a wrapper that waits for it.
        wraps = alone[child] & ~crosses
        wrapped = np.bincount(above, length * wraps, count)
        calls = np.minimum(total - wrapped, waiting)
        parts = (calls / np.maximum(total - wrapped, 1e-12), (waiting - calls) / np.maximum(wrapped, 1e-12))
        awaited[child] = length * np.where(wraps, parts[1][above], parts[0][above])
        return awaited, self.duration - waiting

    def _callees(self, peers: pa.ChunkedArray, resolve: Callable[[str], str]) -> Ints:
        """A call with no server side goes where other calls to that address went, or else where its address says."""
        peer, addresses = encode(peers)
        callee = np.where(self.answered, self.service[self.remote], -1)
        anonymous = np.array([not address for address in addresses], bool)[peer]
        route = np.where(anonymous, len(addresses) + self.service * len(self.operations) + self.operation, peer)
        direct = self.answered & ~self.queued
        seen = {key: np.unique(callee[rows]) for key, rows in groups(self.time, route, where=direct)}
        for key, rows in groups(self.time, route, where=self.unanswered):
            if len(seen.get(key, ())) == 1:
                callee[rows] = seen[key][0]
            elif key[0] < len(addresses):
                if (name := resolve(addresses[key[0]])) not in self.names:
                    self.names.append(name)
                callee[rows] = self.names.index(name)
        return np.where(callee == self.service, -1, callee)

    def series(self) -> Iterator[tuple[Key, Series]]:
        own = ~self.answered & ~self.unanswered
        failed, transit = self._starts_error, self.answered & ~self.queued
        for (service, operation), rows in groups(self.time, self.service, self.operation, where=own):
            name, detail = self.names[service], self.operations[operation]
            yield Key(Signal.OWN_TIME, name, detail), (times := self._of(rows, self.own_time, by_pod=True))
            yield Key(Signal.ERRORS, name, detail), times.with_values(flags(failed[rows]))
        for (service,), rows in groups(
            self.time, self.service, where=own & self.sampled & (self.request | self._starts_error)
        ):
            yield Key(Signal.ERRORS, self.names[service]), self._of(rows, failed, by_pod=True)
        for (service,), rows in groups(self.time, self.service, where=own & self.sampled & self.request):
            yield Key(Signal.OWN_TIME, self.names[service]), self._of(rows, self.own_time, by_pod=True)
        for (callee,), rows in groups(self.time, self.callee + 1, where=transit):
            yield Key(Signal.TRANSIT_TIME, self.names[callee - 1]), self._of(rows, self.own_time)
        for (caller, callee), rows in groups(self.time, self.service, self.callee + 1, where=transit):
            key = Key(Signal.TRANSIT_TIME, self.names[caller], peer=self.names[callee - 1])
            yield key, self._of(rows, self.own_time)
        lost, calls = self.unanswered & self.error, (self.callee >= 0) & ~(self.answered & self.queued)
        for (callee,), rows in groups(self.time, self.callee + 1, where=calls):
            name = self.names[callee - 1]
            yield Key(Signal.UNANSWERED, name), self._of(rows, lost)
            if name not in self.instrumented:
                served = rows[~self.error[rows]]
                yield Key(Signal.OWN_TIME, name), self._of(served, self.duration)
                for (operation,), some in groups(self.time[served], self.operation[served]):
                    yield Key(Signal.OWN_TIME, name, self.operations[operation]), self._of(served[some], self.duration)
        for (caller, callee), rows in groups(self.time, self.service, self.callee + 1, where=calls & self.sampled):
            yield from self._requests(rows, self.names[caller], peer=self.names[callee - 1])
        for (service,), rows in groups(self.time, self.service, where=self.request & self.sampled):
            yield from self._requests(rows, self.names[service])
        for (service, route), rows in groups(self.time, self.service, self.operation, where=self.request):
            yield from self._requests(rows, self.names[service], route=self.operations[route])

    def _requests(self, rows: Ints, name: str, route: str = "", peer: str = "") -> Iterator[tuple[Key, Series]]:
        durations = self._of(rows, self.duration, by_pod=True)
        return request_series(
            Key(Signal.DURATION, name, "", route, peer), durations, self.error[rows], self.rejected[rows]
        )

    def _of(self, rows: Ints, value: Floats | Mask, *, by_pod: bool = False) -> Series:
        who, names = (self.pod, self.pods) if by_pod else (self.service, self.names)
        taken: Any = value[rows]
        return Series(self.time[rows], flags(taken) if taken.dtype == bool else taken, who[rows], names)


def _operations(table: pa.Table) -> pa.ChunkedArray:
    """What a span does: its statement, or its name, with the route where the name lacks it."""
    operation = table["operation"]
    if table["route"].null_count < len(table):
        bare = pc.and_(table["route"].is_valid(), pc.invert(pc.match_substring(operation, "/"))).fill_null(False)
        whole = pc.match_substring(table["route"], " ")
        named = pc.if_else(whole, table["route"], pc.binary_join_element_wise(operation, table["route"], " "))
        operation = pc.if_else(bare, named, operation)
    return pc.coalesce(table["statement"], operation) if table["statement"].null_count < len(table) else operation
