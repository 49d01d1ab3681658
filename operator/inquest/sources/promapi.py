"""Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics serve too."""

import copy
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from inquest.evidence.tables import Window
from inquest.settings.sources import Backend

Values = NDArray[np.float64]
_QUERY = "inquest_query"  # The label that says which query of a batch a series answers.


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


class PromApi:
    def __init__(self, backend: Backend) -> None:
        from inquest.sources.promclient import PromClient  # It loads `requests`, which only live runs need.

        self.client = PromClient.to("Prometheus", backend)
        self._note: Callable[[list[str]], None] = lambda _: None

    def noting(self, warnings: list[str]) -> Self:
        """The same API. It adds to `warnings` when an instant query or a list of labels may be partial."""
        api = copy.copy(self)
        api._note = warnings.extend
        return api

    def ranges(self, queries: Sequence[str], grid: Grid, limit: int, fix: str) -> list[Answer]:
        """Several range queries in one request. Past `limit` series, an answer is cut and advises the `fix`."""
        if not grid.size:
            return [Answer([], []) for _ in queries]
        start, end = (datetime.fromtimestamp(grid.time(index), UTC) for index in (0, grid.size - 1))
        batch = _batch([f"topk({limit + 1}, {query})" for query in queries])
        # Without `nocache`, VictoriaMetrics serves older answers for times at which samples have since arrived.
        result, warnings = self.client.ask(
            lambda api: api.custom_query_range(batch, start, end, str(grid.step), {"nocache": 1})
        )
        cut = [f"Only {limit} series of a query were read. {fix}."]
        return [
            Answer(parse_matrix(series[:limit], grid), warnings + (cut if len(series) > limit else []))
            for series in _split(result, len(queries))
        ]

    def instant(self, query: str, at: float) -> list[Any]:
        return list(self._ask(lambda api: api.custom_query(query, {"time": f"{at:.3f}"})))

    def instants(self, queries: Sequence[str], at: float) -> list[list[Any]]:
        """Several instant queries in one request."""
        return _split(self.instant(_batch(queries), at), len(queries))

    def labels(self, selector: str, window: Window) -> set[str]:
        return set(map(str, self._ask(lambda api: api.get_label_names(_matching(selector, window))) or []))

    def values(self, label: str, selector: str, window: Window) -> set[str]:
        return set(map(str, self._ask(lambda api: api.get_label_values(label, _matching(selector, window))) or []))

    def _ask(self, request: Callable[[Any], Any]) -> Any:
        result, warnings = self.client.ask(request)
        self._note(warnings)
        return result


def parse_matrix(result: list[Any], grid: Grid) -> list[Series]:
    samples = [series.get("values") or [] for series in result]
    flat = list(chain.from_iterable(chain.from_iterable(samples)))
    rows = np.repeat(np.arange(len(result)), list(map(len, samples)))
    places = np.rint((np.array(flat[::2], float) - grid.first) / grid.step)
    numbers = pa.array(flat[1::2], pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    usable = (places >= 0) & (places < grid.size) & np.isfinite(numbers)
    values = np.full((len(result), grid.size), np.nan)
    values[rows[usable], places[usable].astype(int)] = numbers[usable]
    labels = ({str(name): str(value) for name, value in series["metric"].items()} for series in result)
    return list(map(Series, labels, values))


def _batch(queries: Sequence[str]) -> str:
    if len(queries) == 1:
        return queries[0]
    return " or ".join(f'label_replace({query}, "{_QUERY}", "{n}", "", "")' for n, query in enumerate(queries))


def _split(result: list[Any], count: int) -> list[list[Any]]:
    if count == 1:
        return [result]
    parts: list[list[Any]] = [[] for _ in range(count)]
    for series in result:
        parts[int(series["metric"].pop(_QUERY))].append(series)
    return parts


def _matching(selector: str, window: Window) -> dict[str, Any]:
    return {"match[]": selector, "start": int(window.start), "end": math.ceil(window.end)}
