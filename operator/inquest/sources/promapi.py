"""Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics serve too."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from inquest.evidence.redaction import redact
from inquest.evidence.tables import Window
from inquest.sources.http import Client

Values = NDArray[np.float64]


class Grid(NamedTuple):
    """Sample times at multiples of the step, so that reads which overlap agree."""

    first: int
    step: int
    size: int

    @classmethod
    def over(cls, window: Window, step: int) -> "Grid":
        first, last = math.floor(window.start / step) + 1, math.floor(window.end / step)
        return cls(first * step, step, max(last - first + 1, 0))

    def time(self, index: int) -> int:
        return self.first + index * self.step


class Series(NamedTuple):
    labels: dict[str, str]
    values: Values
    """One for each time of the grid; NaN where there is none."""


class Answer(NamedTuple):
    series: list[Series]
    warnings: list[str]


class _Session:
    """What PrometheusConnect needs of a session. It goes through the shared client, and keeps the warnings."""

    verify = cert = None
    status_code = 200

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answer: Any = {}

    def mount(self, *_: object) -> None:
        """The client retries by itself."""

    def request(self, url: str, params: Mapping[str, Any], **_: object) -> "_Session":
        self._answer = self._client.json(url.removeprefix(self._client.url), params)
        return self

    def json(self) -> Any:
        return self._answer

    @property
    def warnings(self) -> list[str]:
        """Those that say that data is missing, as Thanos's do. PromQL's own remarks on a query do not."""
        notes = [redact(str(note))[:300] for note in self._answer.get("warnings") or []]
        notes += ["some storage nodes did not answer"] if self._answer.get("isPartial") else []
        return [note for note in notes if not note.startswith(("PromQL info", "PromQL warning"))]


class PromApi:
    def __init__(self, client: Client) -> None:
        from prometheus_api_client import PrometheusConnect

        self.client, self._connect = client, PrometheusConnect

    def range(self, query: str, grid: Grid) -> Answer:
        session = _Session(self.client)
        start, end = (datetime.fromtimestamp(grid.time(index), UTC) for index in (0, grid.size - 1))
        # Without `nocache`, VictoriaMetrics serves older answers for times at which samples have since arrived.
        result = self._connect(self.client.url, session=session).custom_query_range(
            query, start, end, str(grid.step), {"nocache": 1}
        )
        return Answer(parse_matrix(result, grid), session.warnings)

    def instant(self, query: str, at: float) -> list[Any]:
        connection = self._connect(self.client.url, session=_Session(self.client))
        return list(connection.custom_query(query, {"time": f"{at:.3f}"}))

    def labels(self, selector: str, window: Window) -> set[str]:
        return self._index("/api/v1/labels", selector, window)

    def values(self, label: str, selector: str, window: Window) -> set[str]:
        return self._index(f"/api/v1/label/{label}/values", selector, window)

    def _index(self, path: str, selector: str, window: Window) -> set[str]:
        answer = self.client.json(path, {"match[]": selector, "start": int(window.start), "end": math.ceil(window.end)})
        if answer["status"] != "success":
            raise ValueError("not a success")
        return set(map(str, answer.get("data") or []))


def parse_matrix(result: list[Any], grid: Grid) -> list[Series]:
    parsed = []
    for series in result:
        values = np.full(grid.size, np.nan)
        if samples := series.get("values"):
            times, texts = zip(*samples, strict=True)
            places = np.rint((np.array(times, float) - grid.first) / grid.step)
            numbers = pa.array(texts, pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
            usable = (places >= 0) & (places < grid.size) & np.isfinite(numbers)
            values[places[usable].astype(int)] = numbers[usable]
        parsed.append(Series({str(name): str(value) for name, value in series["metric"].items()}, values))
    return parsed
