"""What is kept of a long run: the last minutes whole, and an even sample of the spans and log lines before them."""

from dataclasses import dataclass

import numpy as np

from inquest.evidence.tables import Coverage, Table, Window
from lab.simulator.world import NEVER, Floats, Ints, Mask

WHOLE = 600.0
"""Seconds before a late alert from which nothing is left out."""
TRACES = 3000
"""About how many traces are kept of all the time before that, as a search with a limit would return."""
_LOTS = 1_000_003


@dataclass(frozen=True)
class Sample:
    until: float = -NEVER
    share: float = 1.0

    def keeps(self, time: Floats, trace: Ints) -> Mask:
        """A trace is kept or left out whole. A row that has none is drawn by its time."""
        lot = np.where(trace != 0, trace, time.view(np.int64)) % _LOTS
        recent = time > self.until
        return recent | (lot < self.share * _LOTS) | np.isin(trace, trace[recent & (trace != 0)])

    def coverage(self, table: Table, source: str, window: Window, epoch: float) -> list[Coverage]:
        if self.share >= 1:
            return [Coverage(table, source, window)]
        return [
            Coverage(table, source, Window(window.start, epoch + self.until), sampled=True),
            Coverage(table, source, Window(epoch + self.until, window.end)),
        ]
