"""The way that a request takes through one service's code, as told by its spans and its log lines.

A fault that sets no error flag still changes that way: after one event, the usual next one never comes. A *step* is
such a pair. Its series has a sample for each request that reached the first event: 1 if the second came later, else 0.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from inquest.analysis.measures.logs import Logs
from inquest.analysis.measures.series import Key, Series, encode, groups
from inquest.analysis.measures.traces import Traces
from inquest.resource.hypothesis import Signal

THEN = " > "
LOGGED = "logs "
USUAL = 0.1
"""A step is watched if it directly follows its first event in this share of requests."""
EDGE = 1.0
"""Seconds at the end of the data in which a request may be only partly recorded."""


def steps(
    traces: Traces, logs: Logs, whole_logs: Collection[str], watched: Collection[Key] | None
) -> Iterator[tuple[Key, Series]]:
    """The usual steps, or the `watched` ones. Lines count only for services in `whole_logs`."""
    services = list(dict.fromkeys([*traces.names, *logs.names]))
    number = {name: index for index, name in enumerate(services)}
    log_service = np.array([number[name] for name in logs.names], np.int64)[logs.service]
    whole = np.array([name in whole_logs for name in logs.names], bool)[logs.service]
    lines = np.flatnonzero(whole & (logs.trace >= 0))
    ends = [times.max() for times in (traces.time, logs.time[lines]) if len(times)]
    if not ends:
        return

    # Spans are a sample of the requests, and a request that failed openly is the business of other signals.
    count = int(max(traces.trace.max(initial=0), logs.trace.max(initial=0))) + 2
    usable = np.bincount(traces.trace + 1, minlength=count) > 0 if len(traces.time) else np.ones(count, bool)
    usable[traces.trace[traces.error | (traces.time + traces.duration > min(ends) - EDGE)] + 1] = False
    usable[logs.trace[lines[logs.time[lines] > min(ends) - EDGE]] + 1] = False
    usable[0] = False
    spans, lines = np.flatnonzero(usable[traces.trace + 1]), lines[usable[logs.trace[lines] + 1]]

    width = len(services) + 1
    kinds, span_event = np.unique(traces.operation[spans] * width + traces.callee[spans] + 1, return_inverse=True)
    callees = ["", *services]
    labels = [f"{traces.operations[k // width]} to {callees[k % width]}".removesuffix(" to ") for k in kinds]
    renumber, names = encode(pa.array([*labels, *(LOGGED + text for text in logs.templates)], pa.string()))
    called = np.zeros(len(names), np.int64)
    called[renumber[: len(kinds)]] = kinds % width

    time = np.concatenate([traces.time[spans], logs.time[lines]])
    service = np.concatenate([traces.service[spans], log_service[lines]])
    event = renumber[np.concatenate([span_event, logs.template[lines] + len(kinds)])]
    request = np.concatenate([traces.trace[spans], logs.trace[lines]]) * width + service
    order = np.lexsort((time, request))
    time, service, event, request = time[order], service[order], event[order], request[order]

    visit = request * len(names) + event
    visits, first = np.unique(visit, return_index=True)
    last = len(visit) - 1 - np.unique(visit[::-1], return_index=True)[1]
    reached = {key: first[rows] for key, rows in groups(time[first], service[first], event[first])}

    if watched is None:
        at = np.flatnonzero((request[:-1] == request[1:]) & (event[:-1] != event[1:]))
        at = at[np.unique(visit[at] * len(names) + event[at + 1], return_index=True)[1]]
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

    for position, (who, before, after) in enumerate(pairs):
        if (rows := reached.get((who, before))) is None:
            continue
        wanted = request[rows] * len(names) + after
        found = np.minimum(np.searchsorted(visits, wanted), len(visits) - 1)
        followed = (visits[found] == wanted) & (last[found] > rows) & (after >= 0)
        key = (
            Key(Signal.STEP, services[who], names[before] + THEN + names[after]) if watched is None else keys[position]
        )
        yield key, Series(time[rows], followed.astype(float), np.full(len(rows), called[before]), callees)
