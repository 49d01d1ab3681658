"""The way that a request takes through one service's code, as told by its spans and its log lines.

A fault that sets no error flag still changes that way: after one event, the usual next one never comes. A *step* is
such a pair. Its series has a sample for each request that reached the first event: 1 if the second came later, else 0.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inquest.resource.hypothesis import Signal
from inquest.signals.logs import Logs
from inquest.signals.series import EMPTY, Floats, Ints, Key, Series, encode, first_of_runs, groups, in_order
from inquest.signals.traces import Traces

THEN = " > "
LOGGED = "logs "
USUAL = 0.1
"""A step is watched if it directly follows its first event in this share of requests."""
EDGE = 1.0
"""Seconds at the end of the data in which a request may be only partly recorded."""


class _Events(NamedTuple):
    """Spans and lines together, by request and then by time. A request is one trace's stay in one service."""

    time: Floats
    service: Ints
    event: Ints
    request: Ints
    names: list[str]
    """Of the events."""
    called: Ints
    """For each name, one more than the number of the service that it calls, or 0."""


def _usable(traces: Traces, logs: Logs, whole_logs: Collection[str]) -> tuple[Ints, Ints]:
    """The spans and the lines of requests that were recorded whole."""
    whole = np.array([name in whole_logs for name in logs.names], bool)[logs.service]
    lines = np.flatnonzero(whole & (logs.trace >= 0))
    end = min((times.max() for times in (traces.time, logs.time[lines]) if len(times)), default=0.0) - EDGE

    # Spans are a sample of the requests, and a request that failed openly is the business of other signals.
    count = int(max(traces.trace.max(initial=0), logs.trace.max(initial=0))) + 2
    usable = np.bincount(traces.trace + 1, minlength=count) > 0 if len(traces.time) else np.ones(count, bool)
    usable[traces.trace[traces.error | traces.refused | traces.orphan | (traces.time + traces.duration > end)] + 1] = (
        False
    )
    usable[logs.trace[lines[logs.time[lines] > end]] + 1] = False
    usable[0] = False
    return np.flatnonzero(usable[traces.trace + 1]), lines[usable[logs.trace[lines] + 1]]


def _events(traces: Traces, logs: Logs, whole_logs: Collection[str], number: Mapping[str, int]) -> _Events:
    spans, lines = _usable(traces, logs, whole_logs)
    width, callees = len(number) + 1, ["", *number]
    kinds, event = np.unique(traces.operation[spans] * width + traces.callee[spans] + 1, return_inverse=True)
    labels = [f"{traces.operations[k // width]} to {callees[k % width]}".removesuffix(" to ") for k in kinds]
    renumber, names = encode(pa.array([*labels, *(LOGGED + text for text in logs.templates)], pa.string()))
    called = np.zeros(len(names), np.int64)
    called[renumber[: len(kinds)]] = kinds % width

    writers = np.array([number[name] for name in logs.names], np.int64)[logs.service[lines]]
    request = np.concatenate([traces.trace[spans] * width + traces.service[spans], logs.trace[lines] * width + writers])
    time = np.concatenate([traces.time[spans], logs.time[lines]])
    event = renumber[np.concatenate([event, logs.template[lines] + len(kinds)])]
    order = in_order(request, time)
    for column in (time, event, request):  # In place: with millions of rows, copies would set the run's peak memory.
        column[:] = column[order]
    return _Events(time, request % width, event, request, names, called)


def _occurrences(values: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct values, and where each stands first and last."""
    order = in_order(values)
    values = values[order]
    starts = first_of_runs(values)
    return values[starts], order[starts], order[np.roll(starts, -1)]


def steps(
    traces: Traces, logs: Logs, whole_logs: Collection[str], watched: Collection[Key] | None
) -> Iterator[tuple[Key, Series]]:
    """The usual steps, or the `watched` ones. Lines count only for services in `whole_logs`."""
    services = list(dict.fromkeys([*traces.names, *logs.names]))
    number, callees = {name: index for index, name in enumerate(services)}, ["", *services]
    time, service, event, request, names, called = _events(traces, logs, whole_logs, number)

    visits, first, last = _occurrences(request * len(names) + event)
    is_first = np.zeros(len(time), bool)
    is_first[first] = True
    reached = dict(groups(time, service, event, where=is_first))

    if watched is None:
        at = np.flatnonzero((request[:-1] == request[1:]) & (event[:-1] != event[1:]))
        at = at[_occurrences((request[at] * len(names) + event[at]) * len(names) + event[at + 1])[1]]
        pairs = [
            key
            for key, rows in groups(time[at], service[at], event[at], event[at + 1])
            if len(rows) >= max(3, USUAL * len(reached[key[:2]]))
        ]
    else:
        index = {name: position for position, name in enumerate(names)}
        parts = [(key.subject, *key.detail.partition(THEN)[::2]) for key in watched]
        pairs = [(number[s], index[a], index.get(b, -1)) for s, a, b in parts if s in number and a in index]
        keys = [key for key, (s, a, _) in zip(watched, parts, strict=True) if s in number and a in index]

    starts: dict[tuple[int, ...], Series] = {}  # Several steps may share their first event.
    for position, (who, before, after) in enumerate(pairs):
        if (rows := reached.get((who, before))) is None:
            continue
        stays = request[rows]
        if (who, before) not in starts:
            whom = np.full(len(rows), called[before], np.min_scalar_type(-len(callees)))
            starts[who, before] = Series(time[rows], EMPTY.value, whom, callees, stays // len(callees))
        wanted = stays * len(names) + after
        found = np.minimum(visits.searchsorted(wanted), len(visits) - 1)
        # A line has the time at which it was collected, so under load it may trail a span that began after it.
        unordered = names[before].startswith(LOGGED) != names[after].startswith(LOGGED)
        followed = (visits[found] == wanted) & ((last[found] > rows) | unordered) & (after >= 0)
        key = (
            Key(Signal.STEP, services[who], names[before] + THEN + names[after]) if watched is None else keys[position]
        )
        yield key, starts[who, before].with_values(followed.astype(float))
