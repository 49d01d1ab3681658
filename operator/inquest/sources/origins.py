"""Which feed answers for each series of a run, so that nothing is counted twice and each value can be cited."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from inquest.evidence.routes import ID
from inquest.sources.feeds import AnyFeed, RequestFeed, SignalFeed
from inquest.sources.scope import Scope, escape, one_of, quote
from inquest.sources.series import Labels, Row

MAX_LISTED = 10  # Paths that a citation lists before it uses a pattern for their ids.


class Subject(NamedTuple):
    name: str
    """A service or a node."""
    metric: str
    peer: str | None = None
    route: str | None = None


class Origins:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._feeds: dict[Subject, AnyFeed] = {}
        self._labels: defaultdict[Subject, set[frozenset[tuple[str, str]]]] = defaultdict(set)

    def claim(self, feed: AnyFeed, rows: Iterable[Row]) -> list[Row]:
        """The rows for which no other feed answers. A service's routes go with the service."""
        kept, key = [], feed.key
        # Pods are cited by the pattern of their names, which also fits those that come later.
        by_pattern = isinstance(feed, SignalFeed) and feed.by_pod and feed.exporter.about == "pod"
        with self._lock:
            for row in rows:
                subject = Subject(row.service or row.node or "", row.metric, row.peer)
                if (owner := self._feeds.setdefault(subject, feed)) is feed or owner.key == key:
                    kept.append(row)
                    if not by_pattern:
                        self._labels[subject._replace(route=row.route)].update(
                            frozenset(labels.items()) for labels in row.origins
                        )
        return kept

    def owners(self) -> dict[Subject, AnyFeed]:
        with self._lock:
            return dict(self._feeds)

    def matchers(self, scope: Scope, feed: AnyFeed, subject: Subject, service: str) -> list[str]:
        """What narrows the feed to the subject. `service` is its name inside the scope."""
        with self._lock:
            origins: list[Labels] = [dict(labels) for labels in self._labels.get(subject, ())]
        if feed.by_pod and service in scope.names.nodes:
            matchers = [f"{feed.label}={quote(service)}"]
        elif feed.by_pod and (isinstance(feed, RequestFeed) or not origins):
            matchers = [f"{feed.label}=~{quote(scope.pods(service))}"]
        else:
            matchers = [one_of(feed.label, {labels[feed.label] for labels in origins} or {service})]
        if isinstance(feed, SignalFeed):
            details = [label for label in feed.hints if label in ("addr", "target", "instance") and feed.by_pod]
        else:
            details = list(feed.peers if subject.peer else feed.routes if subject.route else ())
        for label in details if origins else ():
            values = {labels.get(label, "") for labels in origins}
            if subject.route and ID in subject.route and len(values) > MAX_LISTED:
                pattern = "[^/]*[0-9@][^/]*".join(map(escape, subject.route.split(ID)))
                matchers.append(f"{label}=~{quote(f'([A-Z]+ )?{pattern}')}")
            else:
                matchers.append(one_of(label, values))
        return matchers
