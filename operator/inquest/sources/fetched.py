"""The range queries that one run has sent. Its later reads are mostly parts of its first."""

import numpy as np

from inquest.sources.promapi import Answer, Grid, Series
from inquest.thresholds import SEEN


class Fetched:
    def __init__(self) -> None:
        self._answers: dict[tuple[str, int], tuple[Grid, float, Answer]] = {}

    def __bool__(self) -> bool:
        return bool(self._answers)

    def keep(self, query: str, grid: Grid, answer: Answer, asked: float) -> None:
        """The longest whole answer to each query stays."""
        old = self._answers.get((query, grid.step))
        if not answer.warnings and (old is None or old[0].size <= grid.size):
            self._answers[query, grid.step] = grid, asked, answer

    def get(self, query: str, grid: Grid) -> Answer | None:
        """None for times that were not read, or were so recent that samples may have arrived since."""
        if not (found := self._answers.get((query, grid.step))):
            return None
        had, asked, answer = found
        settled = min(had.time(had.size - 1), asked - SEEN)
        return part_of(answer, had, grid) if had.first <= grid.first and grid.time(grid.size - 1) <= settled else None


def part_of(answer: Answer, whole: Grid, part: Grid) -> Answer:
    start = (part.first - whole.first) // whole.step
    cut = (Series(labels, values[start : start + part.size]) for labels, values in answer.series)
    return Answer([series for series in cut if not np.isnan(series.values).all()], answer.warnings)
