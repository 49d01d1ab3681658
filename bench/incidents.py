"""Labelled incidents for the model's benchmarks: folders with a `labels.jsonl`, and the simulator's scenarios."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inquest.evidence.recording import Recording
from lab.simulator import SCENARIOS, simulate


@dataclass(frozen=True)
class Labelled:
    group: str
    """The set's folder, or `simulated`."""
    name: str
    folder: Path | None = None
    culprit: str | None = None
    seed: int = 1
    others: tuple[str, ...] = ()
    """Further names that the label accepts."""

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def culprits(self) -> frozenset[str]:
        if self.folder:
            return frozenset(filter(None, [self.culprit, *self.others]))
        return frozenset(answer.name for answer in SCENARIOS[self.name].answers)

    def open(self) -> Recording:
        return Recording.open(self.folder) if self.folder else simulate(self.name, seed=self.seed)[0]


def labelled(folder: Path, limit: int | None = None) -> Iterator[Labelled]:
    """The first cases of a set, by name."""
    labels = sorted(map(json.loads, (folder / "labels.jsonl").read_text().splitlines()), key=lambda row: row["case"])
    for label in labels[:limit]:
        if (case := folder / label["case"]).exists():
            yield Labelled(
                folder.resolve().name, case.name, case, label.get("culprit"), others=(*label.get("culprits", ()),)
            )
