"""The journal of a recording: which rows each read of the live run got.

Two reads of one time differ. They take other samples, spans arrive late, and a longer window has a coarser step. The
tables hold all reads merged, which is more than the live run saw at any moment. So a replay that repeats a read is
given that read's own rows, by their places in the table. A row that the merge left out stands in a file of variants.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.folder import READS, VARIANTS, LoggedRead, Manifest
from inquest.evidence.merging import KEYS, Read
from inquest.evidence.redaction import redact
from inquest.evidence.tables import TELEMETRY, Evidence, Table, Window

KEPT = 45  # The first reads and as many of the last. Those between are polls that a later one repeated.


def focus_of(table: Table, focus: Collection[str] | None) -> frozenset[str] | None:
    """Metrics are read for every service, whatever the focus."""
    return frozenset(focus) if focus is not None and table in ("spans", "logs") else None


def written(reads: Sequence[Read], merged: Evidence) -> tuple[list[LoggedRead], dict[str, pa.Table]]:
    """The manifest's entries and the files beside it. `merged` has its rows in the order in which they are saved."""
    reads = [read for read in reads if read.table in TELEMETRY]
    reads = [*reads[:KEPT], *reads[KEPT:][-KEPT:]]
    entries, files, places = [], {}, [pa.array([], pa.int32())]
    for table in TELEMETRY:
        own, pool = [read for read in reads if read.table == table], merged.table(table)
        keys, known = [_keys(table, read.rows) for read in own], _keys(table, pool)
        if own and table in VARIANTS:
            every = pa.concat_arrays(keys)
            missing = every.filter(pc.invert(pc.is_in(every, known))).unique()
            if len(missing):
                variants = pa.concat_tables([read.rows for read in own]).take(pc.index_in(missing, every))
                order = pc.sort_indices(variants["time"])
                files[VARIANTS[table]], known = variants.take(order), pa.concat_arrays([known, missing.take(order)])
        places.append(pc.index_in(pa.concat_arrays([known[:0], *keys]), known))
        entries += [
            LoggedRead(
                table=table,
                window=read.window,
                focus=None if read.focus is None else sorted(read.focus),
                rows=len(read.rows),
                among=len(known),
                coverage=list(read.coverage),
                gaps=list(read.gaps),
            )
            for read in own
        ]
    return entries, files | ({READS: pa.table({"row": pa.concat_arrays(places)})} if entries else {})


class Journal:
    def __init__(self, manifest: Manifest, evidence: Evidence, files: Mapping[str, pa.Table]) -> None:
        """The entries of a table that was edited or taken out are not used: their places no longer hold."""
        entries, self._noticed = manifest.reads, (manifest.spec.started_at or manifest.end).timestamp()
        self._pools = {name: evidence.table(name) for name in TELEMETRY}
        self._pools |= {
            t: pa.concat_tables([self._pools[t], files[name]]) for t, name in VARIANTS.items() if name in files
        }
        self._reads: list[tuple[LoggedRead, np.ndarray]] = []
        if READS not in files or len(files[READS]) != sum(entry.rows for entry in entries):
            return
        places, start = files[READS]["row"].fill_null(-1).to_numpy(), 0
        covered = {each.table for each in evidence.coverage}
        for entry in entries:
            own = places[start : (start := start + entry.rows)]
            intact = entry.table in self._pools and entry.among == len(self._pools[entry.table])
            inside = len(np.unique(own[(own >= 0) & (own < entry.among)])) == len(own)
            if intact and inside and (entry.table in covered or not entry.coverage):
                self._reads.append((entry, own))

    def has(self, table: Table) -> bool:
        return any(entry.table == table for entry, _ in self._reads)

    def read(self, table: Table, window: Window, focus: Collection[str] | None) -> Evidence | None:
        """The latest answer to this read. One that reaches to the present gets what the present was in the live run."""
        reads = [each for each in self._reads if each[0].table == table]
        last = max((entry.window.end for entry, _ in reads), default=0)
        for entry, places in reversed(reads):
            # A read that ended before the incident was noticed did not reach to the live run's present.
            to_now = window.end >= last and entry.window.end >= min(self._noticed, last)
            same = entry.window.start == window.start and (to_now or entry.window.end == window.end)
            if same and focus_of(table, entry.focus) == focus_of(table, focus):
                gaps = tuple(replace(gap, message=redact(gap.message)) for gap in entry.gaps)
                rows = {str(table): self._pools[table].take(places)}
                return Evidence(**rows, coverage=tuple(entry.coverage or ()), gaps=gaps)
        return None


def _keys(table: Table, rows: pa.Table) -> pa.Array:
    """Each row as text, with its number among the rows that equal it."""
    names = rows.column_names if table in VARIANTS else KEYS[table].split(", ")
    texts = [rows[name].cast(pa.int64()) if name == "time" else rows[name] for name in names]
    texts = [column.cast(pa.large_string()).fill_null("\0").combine_chunks() for column in texts]
    joined = pc.binary_join_element_wise(*texts, pa.scalar("\x1f", pa.large_string()))
    nth = pc.subtract(pc.rank(joined, tiebreaker="first"), pc.rank(joined, tiebreaker="min"))
    return pc.binary_join_element_wise(joined, nth.cast(pa.large_string()), pa.scalar("\x1f", pa.large_string()))
