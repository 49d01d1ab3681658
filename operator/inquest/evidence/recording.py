"""Recordings: an incident saved as a folder of Parquet files, and served again as a source."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field

from inquest.evidence.source import Citation
from inquest.evidence.tables import TABLES, TELEMETRY, Coverage, Evidence, Gap, Table, Window, conform, iso
from inquest.resource.base import Model, Time
from inquest.resource.spec import Spec


class Manifest(Model):
    """The content of `recording.json`."""

    format: Literal[1]
    namespace: str
    start: Time
    end: Time
    spec: Spec = Field(default_factory=Spec)
    cut: Time | None = None
    coverage: list[Coverage] | None = None
    gaps: list[Gap] = Field([])


class Recording:
    """A recording as a source."""

    live = False

    def __init__(self, manifest: Manifest, evidence: Evidence, folder: Path = Path()) -> None:
        self.manifest, self.folder, self.namespace = manifest, folder, manifest.namespace
        coverage = manifest.coverage if manifest.coverage is not None else _own_coverage(evidence)
        self.evidence = replace(evidence, coverage=tuple(coverage), gaps=(*manifest.gaps, *evidence.gaps))

    @classmethod
    def open(cls, folder: Path) -> "Recording":
        manifest = Manifest.model_validate_json((folder / "recording.json").read_bytes())
        paths = {name: folder / f"{name}.parquet" for name in TABLES}
        tables = {name: conform(name, pq.ParquetFile(path).read()) for name, path in paths.items() if path.exists()}
        gaps = [Gap(n, f"The recording has no {n}.", unset=True) for n in TABLES if n not in tables and n != "calls"]
        return cls(manifest, Evidence(**tables, gaps=tuple(gaps)), folder)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in TABLES:
            if len(table := self.evidence.table(name)):
                pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
        (folder / "recording.json").write_text(self.manifest.model_dump_json(by_alias=True, exclude_defaults=True))

    def now(self) -> float:
        return self.manifest.end.timestamp()

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        return self._only({*tables, "calls"}).during(window, undated=True)

    def history(self, window: Window) -> Evidence:
        return self._only({"metrics"}).during(window)

    def state(self, not_before: float | None = None) -> Evidence:
        state = self._only({"objects"})
        if not len(state.objects):
            return state
        first, last = pc.min_max(state.objects["time"]).values()
        if not_before is not None and last.value / 1e6 < not_before:
            return Evidence()
        taken = first if not_before is None else last
        return replace(state, objects=state.objects.filter(pc.equal(state.objects["time"], taken)))

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        held = self._only({"metrics"}).during(window)
        return replace(held, metrics=held.metrics.filter(pc.equal(held.metrics["metric"], name)))

    def cite(self, table: Table, subject: str, detail: str, window: Window) -> Citation:
        sql = f"from {table} where service = '{subject}' and time > '{iso(window.start)}'"
        return Citation(shlex.join(["inquest", "query", str(self.folder), sql]))

    def _only(self, tables: Collection[Table]) -> Evidence:
        return Evidence(
            **{name: self.evidence.table(name) for name in tables},
            coverage=tuple(covered for covered in self.evidence.coverage if covered.table in tables),
            gaps=tuple(gap for gap in self.evidence.gaps if gap.table in tables),
        )


def _own_coverage(evidence: Evidence) -> list[Coverage]:
    """Where a recording does not say, a table covers the time between its own first and last rows."""
    coverage = []
    for name in (*TELEMETRY, "objects"):
        first, last = pc.min_max(evidence.table(name)["time"].cast(pa.int64())).values()
        if first.is_valid:
            coverage.append(Coverage(name, "recording", Window(first.as_py() / 1e6 - 1e-6, last.as_py() / 1e6)))
    return coverage
