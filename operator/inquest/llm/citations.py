"""A proposer's explanation is its own claim. What it quotes in support is shown only if it is really there."""

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import TIME, Evidence, Table

MIN_CHARACTERS = 3
"""A shorter text is found anywhere."""
_TEXTS: dict[Table, tuple[str, ...]] = {
    "logs": ("line", "exception"),
    "spans": ("operation", "statement", "exception", "message"),
    "metrics": ("metric",),
    "objects": ("body",),
}


def found(quote: str, evidence: Evidence, onset: float | None, about: set[str]) -> str:
    """Where the quote stands, and how often on each side of the onset. Empty if it stands nowhere.

    The rows of the services that the claim is `about` come first.
    """
    for table, columns in _TEXTS.items() if len(quote) >= MIN_CHARACTERS else ():
        for column in columns:
            rows = evidence.table(table)
            if not len(rows := rows.filter(pc.match_substring(rows[column], quote))):
                continue
            if table == "objects":
                return f'Cited, and found in {rows["kind"][0]} {rows["name"][0]}: "{quote}"'
            names = pc.unique(rows["service"]).to_pylist()
            name = next((name for name in names if name in about), names[0])
            times = rows.filter(pc.equal(rows["service"], name))["time"] if name else rows["time"]
            before = pc.sum(pc.less(times, pa.scalar(round((onset or 0) * 1e6), TIME)), min_count=0).as_py()
            counts = f"{len(times) - before} rows since the onset, {before} before"
            return f'Cited, and found in the {table} of {name or "a node"} ({counts}): "{quote}"'
    return ""
