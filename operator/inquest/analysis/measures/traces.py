"""What spans say about each service by itself: where failures start, and where time is spent.

A *call* is a span that waits for another service. Its time beyond the callee's server span is transit; if it has no
server span, all of it, and its failure, belong to the peer. Every other span is the service's own work.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.analysis.measures.series import Floats, Ints, Key, Mask, Series, encode, find, groups, identify, seconds
from inquest.resource.hypothesis import Signal

OUTGOING = "outgoing"
"""The detail of the transit time of a service's own calls, as opposed to calls to it."""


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


class Traces:
    def __init__(self, table: pa.Table, trace: Ints, resolve: Callable[[str], str]) -> None:
        """`table` has a time and a service in every row, and `trace` numbers its trace identifiers."""
        self.trace = trace
        self.time = seconds(table["time"])
        self.duration: Floats = np.nan_to_num(table["duration"].fill_null(0.0).to_numpy(), posinf=0.0)
        self.error: Mask = table["error"].fill_null(False).to_numpy(zero_copy_only=False)
        self.service, self.names = encode(table["service"])
        self.instrumented = frozenset(self.names)
        self.operation, self.operations = encode(table["operation"])
        self.pod, self.pods = encode(table["pod"])
        kind, kinds = encode(pc.utf8_lower(table["kind"]))

        def is_kind(*wanted: str) -> Mask:
            return np.array([name in wanted for name in kinds], bool)[kind]

        span, parent_span = identify(table["span_id"], table["parent_id"])
        width = max(span.max(initial=0), parent_span.max(initial=0)) + 2
        # In Zipkin's model a server span shares the identifier of its client span, and its children mean the server.
        client = is_kind("client")
        known = (trace * width + span) * 2 + client
        twin = np.where(is_kind("server") & (span >= 0), find(known, known + 1), -1)
        wanted = (trace * width + parent_span) * 2
        parent = np.where(parent_span < 0, -1, _either(find(known, wanted), find(known, wanted + 1)))
        parent = _either(twin, parent)
        child = np.flatnonzero(parent >= 0)
        above = parent[child]
        children = np.bincount(above, minlength=len(span))
        crosses = self.service[child] != self.service[above]
        remote = np.full(len(span), -1)
        remote[above[crosses]] = child[crosses]

        self.answered: Mask = (remote >= 0) & (is_kind("client", "producer") | (is_kind("") & (children == 1)))
        addressed = pc.not_equal(table["peer"], "").fill_null(False).to_numpy(zero_copy_only=False)
        self.unanswered: Mask = (is_kind("client", "producer") | (is_kind("") & addressed)) & (children == 0)
        self.entry: Mask = (parent < 0) | (self.service != self.service[parent])
        """The span with which a request enters its service."""
        self.linked = bool(crosses.any())
        """Whether any span is known to be another service's child. If none is, a failure cannot be traced."""
        self.callee = self._callees(table["peer"], remote, resolve)
        """For a call, the index of its peer in `names`; otherwise -1."""
        self.unanswered &= self.callee >= 0
        self._queued = is_kind("producer") | is_kind("consumer")[remote]

        first, last = np.full(len(span), np.inf), np.full(len(span), -np.inf)
        np.minimum.at(first, above, self.time[child])
        np.maximum.at(last, above, self.time[child] + self.duration[child])
        # Children may run one after another or side by side; the smaller of their sum and their extent fits both.
        waiting = np.minimum(np.bincount(above, self.duration[child], len(span)), np.maximum(last - first, 0))
        self.own_time: Floats = np.maximum(self.duration - waiting, 0)
        self._starts_error = self.error & (np.bincount(above, self.error[child], len(span)) == 0)
        # A caller that counts an answer as a failure, or gives up waiting for it, reports the callee's trouble.
        self._starts_error[remote[self.answered & self._starts_error & ~self._queued]] = True

        pairs = np.concatenate([self.service[above[crosses]], self.service[self.unanswered]]) * len(self.names)
        pairs += np.concatenate([self.service[child[crosses]], self.callee[self.unanswered]])
        self.edges = {
            (self.names[pair // len(self.names)], self.names[pair % len(self.names)]) for pair in np.unique(pairs)
        }

    def _callees(self, peers: pa.ChunkedArray, remote: Ints, resolve: Callable[[str], str]) -> Ints:
        """A call with no server side goes where other calls to that address went, or else where its address says."""
        peer, addresses = encode(peers)
        callee = np.where(self.answered, self.service[remote], -1)
        anonymous = np.array([not address for address in addresses], bool)[peer]
        route = np.where(anonymous, len(addresses) + self.service * len(self.operations) + self.operation, peer)
        seen = {key: np.unique(callee[rows]) for key, rows in groups(self.time, route, where=self.answered)}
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
        failed, transit = self._starts_error.astype(float), self.answered & ~self._queued
        for (service, operation), rows in groups(self.time, self.service, self.operation, where=own):
            name, detail = self.names[service], self.operations[operation]
            yield Key(Signal.OWN_TIME, name, detail), self._of(rows, self.own_time, by_pod=True)
            yield Key(Signal.ERRORS, name, detail), self._of(rows, failed, by_pod=True)
        for (service,), rows in groups(self.time, self.service, where=own & (self.entry | self._starts_error)):
            yield Key(Signal.ERRORS, self.names[service]), self._of(rows, failed, by_pod=True)
        for (service,), rows in groups(self.time, self.service, where=own & self.entry):
            yield Key(Signal.OWN_TIME, self.names[service]), self._of(rows, self.own_time, by_pod=True)
        for (callee,), rows in groups(self.time, self.callee + 1, where=transit):
            yield Key(Signal.TRANSIT_TIME, self.names[callee - 1]), self._of(rows, self.own_time)
        for (caller,), rows in groups(self.time, self.service, where=transit):
            yield Key(Signal.TRANSIT_TIME, self.names[caller], OUTGOING), self._of(rows, self.own_time)
        lost = (self.unanswered & self.error).astype(float)
        for (callee,), rows in groups(self.time, self.callee + 1, where=self.callee >= 0):
            name = self.names[callee - 1]
            yield Key(Signal.UNANSWERED, name), self._of(rows, lost)
            if name not in self.instrumented:
                yield Key(Signal.OWN_TIME, name), self._of(rows[~self.error[rows]], self.duration)

    def _of(self, rows: Ints, value: Floats, *, by_pod: bool = False) -> Series:
        who, names = (self.pod, self.pods) if by_pod else (self.service, self.names)
        return Series(self.time[rows], value[rows], who[rows], names)
