"""A series with its usual range. Coordinates are in per cent, so a chart fits any width and text keeps its size."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inquest.evidence.tables import Window
from inquest.signals import wording
from inquest.signals.meaning import meaning_of
from inquest.signals.series import Floats, Key

FEW = 20  # Samples that a chart has room to mark one by one.
_BARS = "▁▂▃▄▅▆▇█"
_TICKS = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)


class Band(NamedTuple):
    """A value between `low` and `high` is no change that matters."""

    low: float
    usual: float
    high: float


@dataclass(frozen=True)
class Chart:
    key: Key
    title: str
    time: Floats
    value: Floats
    band: Band
    observed: float
    """What it had become by the cut."""
    window: Window

    @property
    def change(self) -> str:
        return f"{self.amount(self.band.usual)} → {self.amount(self.observed)}"

    def amount(self, value: float) -> str:
        return wording.amount(self.key, value)

    @cached_property
    def scale(self) -> tuple[float, float]:
        """From zero, so that a change looks as large as it is, to a round number."""
        top = float(max(self.value.max(), min(self.band.high, 2 * self.band.usual))) or 1.0
        unit = wording.MIB if meaning_of(self.key).unit == "bytes" else 1
        power = unit * 10 ** math.floor(math.log10(abs(top) / unit))
        top = next(step * power for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * power >= top * 0.9999)
        return min(float(self.value.min()), 0.0), top

    def x(self, time: float) -> float:
        return round(100 * min(max((time - self.window.start) / (self.window.seconds or 1), 0), 1), 2)

    def y(self, value: float) -> float:
        bottom, top = self.scale
        return round(100 * min(max((top - value) / (top - bottom), 0), 1), 2)

    def line(self) -> str:
        """An SVG path that breaks where samples are missing. A lone sample is a dot."""
        pauses, points = np.diff(self.time), self._points()
        breaks = [0, *(np.flatnonzero(pauses > 3.5 * np.median(pauses)) + 1 if len(pauses) else ()), len(points)]
        return "".join("M" + "L".join(points[start:end]) + "h0" for start, end in pairwise(breaks))

    def dots(self) -> str:
        """Where samples are few, each is marked, so that the line between them does not pass for data."""
        return "".join(f"M{point}h0" for point in self._points()) if len(self.time) <= FEW else ""

    def _points(self) -> list[str]:
        return [f"{self.x(time)} {self.y(value)}" for time, value in zip(self.time, self.value, strict=True)]

    def ticks(self) -> list[tuple[float, str]]:
        step = next(
            (step for step in _TICKS if self.window.seconds / step <= (6.5 if step >= 60 else 4)),
            self.window.seconds / 4,
        )
        times = np.arange(math.ceil(self.window.start / step) * step, self.window.end, step)
        shape = "%H:%M:%S" if step < 60 else "%H:%M"
        return [(self.x(t), datetime.fromtimestamp(t, UTC).strftime(shape)) for t in times if 6 < self.x(t) < 94]

    def sparkline(self, cut: float, width: int = 24) -> str:
        """The series in block characters, with a bar at the cut."""
        edges = np.linspace(self.window.start, self.window.end, width + 1)
        middles = (edges[:-1] + edges[1:]) / 2
        bars = [_BARS[round((100 - self.y(v)) * 7 / 100)] for v in np.interp(middles, self.time, self.value)]
        bars.insert(int(middles.searchsorted(cut)), "┊")
        return "".join(bars)
