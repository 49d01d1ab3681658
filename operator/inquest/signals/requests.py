"""Requests one by one, from spans or an access log: whether each failed or was rejected, and how long it took."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence import access
from inquest.resource.hypothesis import Signal
from inquest.signals.series import Key, Mask, Series, encode, flags, groups, seconds

REJECTED = pa.array(
    ["401", "403", "404", "429", "UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "RESOURCE_EXHAUSTED"]
)
"""Answers that are harm only where requests that used to succeed now get them."""
_FAILED = r"^(5..|499|0+|-1)$"
"""A server error, or no answer: proxies log 499, 0 or -1 where the client left or the upstream never replied."""


def request_series(key: Key, durations: Series, failed: Mask, rejected: Mask) -> Iterator[tuple[Key, Series]]:
    """The three series of a set of requests. A duration that is not known is NaN."""
    timed = ~np.isnan(durations.value)
    yield key._replace(signal=Signal.FAILURES), durations.with_values(flags(failed))
    yield key._replace(signal=Signal.REJECTIONS), durations.with_values(flags(rejected))
    if timed.any():
        yield key._replace(signal=Signal.DURATION), durations if timed.all() else durations[timed]


def access_series(logs: pa.Table, traced: Collection[str]) -> Iterator[tuple[Key, Series]]:
    """From the access logs of the services that send no spans."""
    if traced:
        logs = logs.filter(pc.invert(pc.is_in(logs["service"], pa.array(sorted(traced), pa.string()))))
    if not len(logs):
        return
    table = access.requests(logs)
    table = table.filter(pc.invert(table["outbound"].fill_null(False)))
    time, duration = seconds(table["time"]), table["duration"].fill_null(np.nan).to_numpy()
    (service, names), (route, routes), (pod, pods) = (encode(table[name]) for name in ("service", "route", "pod"))
    failed, rejected = (
        test.fill_null(False).to_numpy(zero_copy_only=False)
        for test in (pc.match_substring_regex(table["code"].fill_null("0"), _FAILED), pc.is_in(table["code"], REJECTED))
    )
    for label, rows in [*groups(time, service), *groups(time, service, route)]:
        key = Key(Signal.DURATION, names[label[0]], route=routes[label[1]] if len(label) > 1 else "")
        yield from request_series(
            key, Series(time[rows], duration[rows], pod[rows], pods), failed[rows], rejected[rows]
        )
