"""Metrics as one series for each service or node, so that a rollout's new pods continue the old ones' line."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.analysis.measures.series import Floats, Key, Series, encode, groups, seconds
from inquest.analysis.thresholds import gauge
from inquest.evidence.tables import rows_where
from inquest.resource.hypothesis import Signal


class Metrics:
    def __init__(self, table: pa.Table) -> None:
        table = rows_where(table, pc.and_(table["peer"].is_null(), table["route"].is_null()))
        table = rows_where(table, pc.and_(pc.is_finite(table["value"]), table["time"].is_valid()).fill_null(False))
        time, value = seconds(table["time"]), table["value"].to_numpy()
        subject, subjects = encode(pc.coalesce(table["service"], table["node"]))
        metric, metrics = encode(table["metric"])
        member, _ = encode(pc.binary_join_element_wise(table["pod"], table["labels"], "", null_handling="replace"))
        # Exporters write a latency of zero where there was no request to time.
        timed = np.array([gauge(name).family in ("latency", "waiting") for name in metrics], bool)
        usable = ~timed[metric] | (value > 0)

        self.series: dict[Key, Series] = {}
        steps = []
        for (who, what), rows in groups(time, subject, metric, where=usable):
            if not subjects[who]:
                continue
            own = time[rows[member[rows] == member[rows[0]]]]
            step = float(np.sort(own[1:] - own[:-1])[len(own) // 2 - 1]) if len(own) > 1 else 0.0
            series = Series(time[rows], value[rows])
            if len(own) < len(rows):
                series = _merge(series, step, np.add if metrics[what] == "requests" else np.maximum)
            self.series[Key(Signal.METRIC, subjects[who], metrics[what])] = series
            steps.append(step)
        self.step = float(np.median([step for step in steps if step] or [0.0]))
        """The usual seconds between samples; 0 if no series has two."""
        self.nodes = frozenset(pc.unique(table["node"].filter(table["service"].is_null())).drop_null().to_pylist())

    def ticks(self, metric: str) -> Floats:
        """The times at which the best-covered service reported the metric."""
        return max((s.time for key, s in self.series.items() if key.detail == metric), key=len, default=np.empty(0))


def _merge(series: Series, step: float, combine: np.ufunc) -> Series:
    """One sample for each step from the samples of several pods, which are scraped moments apart."""
    slot = np.round((series.time - series.time[0]) / (step or 1.0))
    starts = np.flatnonzero(np.diff(slot, prepend=-1))
    return Series(np.maximum.reduceat(series.time, starts), combine.reduceat(series.value, starts))
