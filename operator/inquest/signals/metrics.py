"""Metrics as one series for each service or node, so that a rollout's new pods continue the old ones' line."""

import json
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import rows_where
from inquest.resource.hypothesis import Signal
from inquest.signals.meaning import meaning
from inquest.signals.series import Key, Series, encode, first_of_runs, groups, seconds

_MERGE = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Metrics:
    def __init__(self, table: pa.Table, like: "Metrics | None" = None) -> None:
        """With `like`, leave out the CPU and memory of pods that were added beside those there: they warm up."""
        table = rows_where(table, pc.and_(pc.is_finite(table["value"]), table["time"].is_valid()).fill_null(False))
        self._table = table
        time, value = seconds(table["time"]), table["value"].to_numpy()
        subject, subjects = encode(pc.coalesce(table["service"], table["node"]))
        (metric, metrics), (route, routes), (peer, peers) = (encode(table[c]) for c in ("metric", "route", "peer"))
        pod, pods = encode(table["pod"])
        self.pods = frozenset(pods)
        labels, distinct = encode(table["labels"])
        member = pod * len(distinct) + labels
        established = np.array([like is None or name in like.pods for name in pods], bool)[pod]
        # Exporters write a latency of zero where there was no request to time.
        timed = np.array([meaning(name).role == "latency" for name in metrics], bool)

        self.series: dict[Key, Series] = {}
        self.steps: dict[Key, float] = {}
        """The seconds between each series' samples; 0 if it has only one."""
        for (who, what, on, to), rows in groups(time, subject, metric, route, peer, where=~timed[metric] | (value > 0)):
            if not subjects[who]:
                continue
            key, info = Key(Signal.METRIC, subjects[who], metrics[what], routes[on], peers[to]), meaning(metrics[what])
            if like and info.of_container and len(old := rows[established[rows]]) and time[old[-1]] == time[rows[-1]]:
                rows = old
            own = time[rows[member[rows] == member[rows[0]]]]
            step = float(np.sort(own[1:] - own[:-1])[len(own) // 2 - 1]) if len(own) > 1 else 0.0
            series = Series(time[rows], value[rows])
            self.series[key] = _merge(series, step, _MERGE[info.merge]) if len(own) < len(rows) else series
            self.steps[key] = step
        self.step = float(np.median([step for step in self.steps.values() if step] or [0.0]))
        """The usual seconds between samples; 0 if no series has two."""
        self.nodes = frozenset(pc.unique(table["node"].filter(table["service"].is_null())).drop_null().to_pylist())

    @cached_property
    def ticks(self) -> Series:
        """The request rate of the service that reported it most often."""
        rates = (series for key, series in self.series.items() if key.detail == "requests")
        return max(rates, key=len, default=Series(np.empty(0), np.empty(0)))

    def by_label(self, key: Key) -> dict[str, float]:
        """The metric's highest value for each value of its labels, such as a queue's name or a database's user."""
        table = self._table
        wanted = pc.and_(pc.equal(table["service"], key.subject), pc.equal(table["metric"], key.detail))
        rows = table.filter(pc.and_(wanted, table["labels"].is_valid()))
        highest: dict[str, float] = {}
        for labels, value in zip(rows["labels"].to_pylist(), rows["value"].to_pylist(), strict=True):
            for label in map(str, json.loads(labels).values()):
                highest[label] = max(highest.get(label, value), value)
        return highest


def _merge(series: Series, step: float, combine: np.ufunc) -> Series:
    """One sample for each step from the samples of several pods, which are scraped moments apart."""
    slot = np.round((series.time - series.time[0]) / (step or 1.0))
    starts = np.flatnonzero(first_of_runs(slot))
    return Series(np.maximum.reduceat(series.time, starts), combine.reduceat(series.value, starts))
