"""Overlapping reads made into one body of evidence, in which nothing is counted twice and nothing is claimed unseen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from inquest.evidence.folder import DatedGap, Seen
from inquest.evidence.tables import SCHEMAS, Coverage, Evidence, Gap, Table, Window

# The nth copy of a row in one read is the nth copy in another: a line that was logged twice at once stays twice.
# A span that one read searched for and another had in its sample belongs to the sample.
_EVENTS = """
    select arg_min(place, (searched, place))
    from (select *, row_number() over (partition by read, {key} order by place) as nth from rows)
    group by {key}, nth order by min(time), min(place)
"""
# Two reads of a series may sample it at different times. Mixed, they would pass for twice the data.
_SAMPLES = """
    with named as (select *, dense_rank() over (order by {key}) as series from rows),
    extents as (select series, read, min(time) as first, max(time) as last from named group by all)
    select place from named anti join extents
    on extents.series = named.series and extents.read < named.read and time between first and last
    order by series, time
"""
KEYS: dict[Table, str] = {
    "metrics": "metric, service, pod, node, namespace, labels, peer, route",
    "spans": "trace_id, span_id, kind, time",
    "logs": "time, service, pod, line",
}


@dataclass(frozen=True)
class Read:
    """One table's part of one answer."""

    table: Table
    window: Window
    rows: pa.Table
    coverage: tuple[Coverage, ...]
    gaps: tuple[Gap, ...]
    focus: frozenset[str] | None = None

    @classmethod
    def of(cls, evidence: Evidence, table: Table, window: Window, focus: frozenset[str] | None = None) -> "Read":
        coverage = tuple(covered for covered in evidence.coverage if covered.table == table)
        gaps = tuple(gap for gap in evidence.gaps if gap.table == table)
        return cls(table, window, evidence.table(table), coverage, gaps, focus)

    def includes(self, other: "Read") -> bool:
        """Whether this read asked for all that the other did."""
        as_wide = self.focus is None or (other.focus is not None and other.focus <= self.focus)
        return as_wide and self.window.overlap(other.window) == other.window


def merged(table: Table, reads: Sequence[Read]) -> tuple[pa.Table, Seen]:
    """The reads of one table, in the order in which they were made, as one."""
    coverage = _joined([covered for read in reads for covered in read.coverage])
    return _rows(table, reads), Seen(coverage=_finest(coverage) if table == "metrics" else coverage, gaps=_gaps(reads))


def _rows(table: Table, reads: Sequence[Read]) -> pa.Table:
    import duckdb  # Replaying needs none of it.

    if table == "metrics":  # The finest read wins, and of those the latest, which has the samples that came late.
        reads = sorted(reads, key=lambda read: -max((each.step for each in read.coverage), default=0))[::-1]
    rows = pa.concat_tables([SCHEMAS[table].empty_table(), *(read.rows for read in reads)])
    if table == "calls":
        return rows.group_by(rows.column_names, use_threads=False).aggregate([])
    if table == "objects" or not len(rows):
        return rows
    numbered = rows.append_column("place", pa.array(np.arange(len(rows)))).append_column(
        "read", pa.array(np.repeat(np.arange(len(reads)), [len(read.rows) for read in reads]))
    )
    searched = rows["found_by"].is_valid() if table == "spans" else pa.repeat(False, len(rows))
    numbered = numbered.append_column("searched", searched)
    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.register("rows", numbered)
        query = (_SAMPLES if table == "metrics" else _EVENTS).format(key=KEYS[table])
        return rows.take(database.sql(query).to_arrow_table().column(0))


def _gaps(reads: Sequence[Read]) -> list[DatedGap | Gap]:
    """A gap stands for its read's window, unless a later read asked for all the same and did not have it."""
    gaps: list[DatedGap | Gap] = []
    for number, read in enumerate(reads):
        if any(later.includes(read) and not later.gaps for later in reads[number + 1 :]):
            continue
        gaps += [gap if gap.unset else DatedGap(**asdict(gap), window=read.window) for gap in read.gaps]
    return list(dict.fromkeys(gaps))


def _joined(coverage: list[Coverage]) -> list[Coverage]:
    """Stretches that were read in the same way become one where they touch."""

    def way(covered: Coverage) -> str:
        return repr(replace(covered, window=Window(0, 0)))

    joined = []
    for _, (first, *rest) in groupby(sorted(coverage, key=lambda covered: (way(covered), covered.window)), way):
        joined.append(first)
        for covered in rest:
            start, end = joined[-1].window
            if covered.window.start <= end:
                joined[-1] = replace(covered, window=Window(start, max(end, covered.window.end)))
            else:
                joined.append(covered)
    return joined


def _finest(coverage: list[Coverage]) -> list[Coverage]:
    """Coarse stretches without the times for which finer samples of the same source took their place."""
    kept = []
    for covered in coverage:
        windows = [covered.window]
        for finer in coverage:
            if finer.step < covered.step and (finer.source, finer.metrics) == (covered.source, covered.metrics):
                outside = Window(-np.inf, finer.window.start), Window(finer.window.end, np.inf)
                windows = [part for window in windows for side in outside if (part := window.overlap(side)).seconds]
        kept += [replace(covered, window=window) for window in windows]
    return kept
