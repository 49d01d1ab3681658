"""Recordings: an incident kept as it was read, and served again as a source.

A replay must know what the live run knew, and no more. So the coarse history and an investigator's own queries are
kept apart from the metrics, a gap comes back only for the time in which it was met, and a read that the live run made
gets the rows that it got then.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence import folder as disk
from inquest.evidence import journal
from inquest.evidence.batches import give_back
from inquest.evidence.citing import query_command
from inquest.evidence.folder import DatedGap, Manifest, Seen
from inquest.evidence.merging import Read, merged
from inquest.evidence.records import records
from inquest.evidence.redaction import redact, redact_evidence
from inquest.evidence.source import Citation, Source
from inquest.evidence.tables import SCHEMAS, TABLES, TELEMETRY, TIME, Coverage, Evidence, Gap, Table, Window
from inquest.resource.spec import Spec

__all__ = ["Manifest", "Recorder", "Recording"]

TICK = 1e-6  # The tables' resolution. A window is open at its start, so one that holds a row starts a tick earlier.


class Recording:
    """A recording as a source."""

    live = False

    def __init__(
        self, manifest: Manifest, evidence: Evidence, folder: Path = Path(), asides: Mapping[str, pa.Table] = {}
    ) -> None:
        """`asides` holds the rows of `history` and `queries`, and the journal's files."""
        coverage = manifest.coverage if manifest.coverage is not None else evidence.coverage or _own_coverage(evidence)
        self.manifest, self.folder, self.namespace, self._asides = manifest, folder, manifest.namespace, asides
        self._gaps = list(dict.fromkeys((*manifest.gaps, *evidence.gaps)))
        self.evidence = replace(evidence, coverage=tuple(coverage), gaps=_met(self._gaps))
        self._journal = journal.Journal(manifest, self.evidence, asides)

    @classmethod
    def open(cls, folder: Path) -> "Recording":
        """Read and redact a recording. Nothing in a folder proves who wrote it, so all count as foreign."""
        manifest, tables = disk.read(folder)
        if "objects" in tables:
            times = tables["objects"]["time"].fill_null(pa.scalar(manifest.end, TIME))
            tables["objects"] = tables["objects"].set_column(0, "time", times)
        asides = disk.read_places(folder)
        for name in tables.keys() - set(TABLES):
            asides[name] = redact_evidence(Evidence(**{disk.FILES[name]: tables.pop(name)})).table(disk.FILES[name])
        explained = {"calls", *tables, *(gap.table for gap in manifest.gaps)}
        absent = [Gap(name, f"The recording has no {name}.", unset=True) for name in TABLES if name not in explained]
        symptom = manifest.spec.symptom and redact(manifest.spec.symptom)
        manifest = manifest.model_copy(
            update={
                "spec": manifest.spec.model_copy(update={"symptom": symptom}),
                "gaps": [replace(gap, message=redact(gap.message)) for gap in manifest.gaps],
                # A file that was taken out must not read as silence.
                "coverage": manifest.coverage and [each for each in manifest.coverage if each.table in tables],
            }
        )
        evidence = redact_evidence(Evidence(**tables, gaps=tuple(absent)))
        recording = cls(manifest, evidence, folder, asides)
        if not recording._journal.has("logs"):  # Else these are the rows that the live run saw.
            recording = cls(manifest, replace(evidence, logs=records(evidence.logs)), folder, asides)
        give_back(len(evidence.spans) + len(evidence.logs))
        return recording

    def save(self, folder: Path) -> None:
        """Write the recording into a folder that holds none yet."""
        covered = {each.table for each in self.evidence.coverage}
        tables = {str(name): rows for name in TABLES if len(rows := self.evidence.table(name)) or name in covered}
        manifest = self.manifest.model_copy(update={"coverage": list(self.evidence.coverage), "gaps": self._gaps})
        disk.write(folder, manifest, {**tables, **self._asides})

    def now(self) -> float:
        return self.manifest.end.timestamp()

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        repeated = {name: seen for name in dict.fromkeys(tables) if (seen := self._journal.read(name, window, focus))}
        rest = self._only({*tables, "calls"} - repeated.keys(), window).during(window, undated=True)
        return sum(repeated.values(), rest)

    def history(self, window: Window) -> Evidence:
        if self.manifest.history and "history" in self._asides:
            return _aside(self._asides["history"], self.manifest.history, window)
        return self._only({"metrics"}, window).during(window)

    def state(self, not_before: float | None = None) -> Evidence:
        objects = self.evidence.objects
        if not len(objects):
            return self._only({"objects"}, None)
        first, last = pc.min_max(objects["time"]).values()
        taken = first if not_before is None else last
        if not_before is not None and taken.value / 1e6 < not_before:
            return Evidence()
        state = self._only({"objects"}, _instant(taken.value / 1e6))
        return replace(state, objects=objects.filter(pc.equal(objects["time"], taken)))

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        if (seen := self.manifest.queries.get(redact(promql))) and "queries" in self._asides:
            return _aside(_renamed(_named(self._asides["queries"], redact(promql)), name), seen, window)
        if len(rows := _named(self.evidence.metrics, name)):
            return replace(self._only({"metrics"}, window), metrics=rows).during(window)
        return Evidence(gaps=(Gap("metrics", f"The recording has no metric {name}, and cannot run PromQL."),))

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
        return Citation(query_command(self.folder, table, subject, detail, window, peer, route))

    def _only(self, tables: Collection[Table], window: Window | None) -> Evidence:
        return Evidence(
            **{name: self.evidence.table(name) for name in tables},
            coverage=tuple(covered for covered in self.evidence.coverage if covered.table in tables),
            gaps=_met((gap for gap in self._gaps if gap.table in tables), window),
        )


class Recorder:
    """A source that keeps all that is read through it."""

    def __init__(self, source: Source) -> None:
        self._source, self.namespace, self.live = source, source.namespace, source.live
        self._began = self._clock = source.now()
        self._asked_at: float | None = None
        self._reads: list[Read] = []
        self._history: list[Read] = []
        self._queries: dict[str, list[Read]] = defaultdict(list)
        self._snapshots: dict[bool, Read] = {}

    def now(self) -> float:
        self._clock = self._source.now()
        self._asked_at = self._asked_at or self._clock
        return self._clock

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        evidence = self._source.read(window, tables, focus)
        for table in {*tables, "calls"} - {"objects"}:
            self._reads.append(Read.of(evidence, table, window, journal.focus_of(table, focus)))
        return evidence

    def history(self, window: Window) -> Evidence:
        evidence = self._source.history(window)
        self._history.append(Read.of(evidence, "metrics", window))
        return evidence

    def state(self, not_before: float | None = None) -> Evidence:
        evidence = self._source.state(not_before)
        if len(evidence.objects):
            self._snapshots[not_before is None] = Read.of(
                evidence, "objects", _instant(evidence.objects["time"][0].value / 1e6)
            )
        elif not_before is None:
            self._snapshots.setdefault(True, Read.of(evidence, "objects", _instant(self._clock)))
        return evidence

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        evidence, key = self._source.metric(name, promql, window), redact(promql)
        self._queries[key].append(replace(Read.of(evidence, "metrics", window), rows=_renamed(evidence.metrics, key)))
        return evidence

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
        return self._source.cite(table, subject, detail, window, peer=peer, route=route)

    def recording(self, spec: Spec, cut: datetime | None) -> Recording:
        """All that was read so far, with the run's question and its cut."""
        reads = [*self._reads, *sorted({read.window: read for read in self._snapshots.values()}.values(), key=_when)]
        tables = {name: merged(name, [read for read in reads if read.table == name]) for name in TABLES}
        history = merged("metrics", self._history) if self._history else None
        queries = {promql: merged("metrics", each) for promql, each in self._queries.items()}
        asides = {"history": history[0]} if history else {}
        if queries:
            asides["queries"] = pa.concat_tables([rows for rows, _ in queries.values()])
        # A folder's reader puts rows in time order, and the journal knows them by their places.
        evidence = Evidence(**{n: rows.sort_by("time") if n in TELEMETRY else rows for n, (rows, _) in tables.items()})
        entries, files = journal.written(self._reads, evidence)
        started_at = spec.started_at or _time(self._asked_at or self._began)
        manifest = Manifest(
            format=1,
            namespace=self.namespace,
            start=_time(min([self._began, *(read.window.start for read in reads)])),
            end=_time(max([self._clock, *(read.window.end for read in reads if read.table == "objects")])),
            spec=spec.model_copy(update={"started_at": started_at, "symptom": spec.symptom and redact(spec.symptom)}),
            cut=cut,
            coverage=[covered for _, seen in tables.values() for covered in seen.coverage or ()],
            gaps=[gap for _, seen in tables.values() for gap in seen.gaps],
            history=history[1] if history else None,
            queries={promql: seen for promql, (_, seen) in queries.items()},
            reads=entries,
        )
        return Recording(manifest, evidence, asides=asides | files)


def _own_coverage(evidence: Evidence) -> list[Coverage]:
    """Where a recording does not say, a table covers the time between its own first and last rows."""
    coverage = []
    for name in (*TELEMETRY, "objects"):
        first, last = pc.min_max(evidence.table(name)["time"]).values()
        if first.is_valid:
            coverage.append(Coverage(name, "recording", Window(first.value / 1e6 - TICK, last.value / 1e6)))
    return coverage


def _met(gaps: Iterable[Gap], window: Window | None = None) -> tuple[Gap, ...]:
    """The gaps that a read of the window would meet."""
    met = (gap for gap in gaps if not (window and isinstance(gap, DatedGap)) or gap.window.overlap(window).seconds)
    return tuple(dict.fromkeys(Gap(gap.table, gap.message, gap.kind, gap.unset) for gap in met))


def _aside(rows: pa.Table, seen: Seen, window: Window) -> Evidence:
    return Evidence(rows, coverage=tuple(seen.coverage or ()), gaps=_met(seen.gaps, window)).during(window)


def _named(metrics: pa.Table, name: str) -> pa.Table:
    return metrics.filter(pc.equal(metrics["metric"], name))


def _renamed(metrics: pa.Table, name: str) -> pa.Table:
    column = SCHEMAS["metrics"].get_field_index("metric")
    return metrics.set_column(column, "metric", pa.repeat(name, len(metrics)))


def _instant(time: float) -> Window:
    return Window(time - TICK, time)


def _when(read: Read) -> Window:
    return read.window


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
