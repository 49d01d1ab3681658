"""The one interface through which the agent and the verifier get evidence, from a cluster or a recording."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from inquest.evidence.tables import TELEMETRY, Evidence, Table, Window


class Citation(NamedTuple):
    query: str
    """PromQL, LogQL or a command, ready to paste."""
    url: str | None = None


class Source(Protocol):
    """One namespace's evidence, scoped and redacted. A back end that fails gives a gap, not an exception."""

    @property
    def namespace(self) -> str: ...

    @property
    def live(self) -> bool:
        """Whether waiting brings new data."""

    def now(self) -> float:
        """The clock, or the end of a recording."""

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        """Telemetry of the window, and known call edges.

        Metrics are aggregates, and always cover every service. Spans and logs are needed only for the services
        in `focus`, most wanted first; a source may return more. So are metrics by route, where there are very many.
        """

    def history(self, window: Window) -> Evidence:
        """Up to a day at a coarse step, to find when a symptom began.

        It has each whole service's requests, error and rejected ratios, mean latency, queue lengths and memory, and
        the administrator's own queries.
        """

    def state(self, not_before: float | None = None) -> Evidence:
        """One snapshot of the Kubernetes objects: the first on hand, or the latest if taken at `not_before` or later.

        Empty if there is no such snapshot yet.
        """

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        """Any PromQL query, confined to the namespace and the window, as rows of the metric `name`."""

    def cite(
        self,
        table: Table,
        subject: str,
        detail: str,
        window: Window,
        *,
        peer: str | None = None,
        route: str | None = None,
    ) -> Citation:
        """How a person can see the subject's metric `detail`, its spans, or its lines that contain `detail`.

        `peer` or `route` narrows a metric to that edge or route.
        """


class Past:
    """A source that ends at the cut. It is all that an investigator is given."""

    def __init__(self, source: Source, cut: float) -> None:
        self._source, self._cut = source, cut
        self.namespace, self.live = source.namespace, False

    def now(self) -> float:
        return self._cut

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        window = self._clamp(window)
        return self._source.read(window, tables, focus).during(window, undated=True)

    def history(self, window: Window) -> Evidence:
        window = self._clamp(window)
        return self._source.history(window).during(window)

    def state(self, not_before: float | None = None) -> Evidence:
        """Always the first snapshot: the second read is the verifier's."""
        return self._source.state()

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        window = self._clamp(window)
        return self._source.metric(name, promql, window).during(window)

    def cite(
        self,
        table: Table,
        subject: str,
        detail: str,
        window: Window,
        *,
        peer: str | None = None,
        route: str | None = None,
    ) -> Citation:
        return self._source.cite(table, subject, detail, self._clamp(window), peer=peer, route=route)

    def _clamp(self, window: Window) -> Window:
        return Window(min(window.start, self._cut), min(window.end, self._cut))
