"""The evidence that a person would use to find a fault, as queries of its recording."""

from collections.abc import Iterable
from datetime import UTC, datetime

import duckdb

from inquest.evidence.tables import TABLES, Evidence

_AFTER = "time > getvariable('injected')"


def log(service: str, pattern: str) -> str:
    """The service logged a match after the fault."""
    return f"FROM logs WHERE {_AFTER} AND {_of(service)} AND regexp_matches(line, {_text(pattern)})"


def span(service: str, condition: str) -> str:
    """The service has three or more such spans after the fault. They are looked for only where there are traces."""
    return f"FROM spans SELECT 1 WHERE {_AFTER} AND {_of(service)} AND {condition} HAVING count(*) >= 3"


def rise(service: str, metric: str) -> str:
    """A metric of the service, whose name matches, rose by half over its usual value."""
    usual = f"coalesce(median(value) FILTER (NOT {_AFTER}), 0)"
    return (
        f"FROM metrics SELECT 1 WHERE {_of(service)} AND regexp_matches(metric, {_text(metric)}) "
        f"GROUP BY metric, pod, peer, route, labels HAVING max(value) FILTER ({_AFTER}) > 1.5 * {usual}"
    )


def state(kind: str, name: str, pattern: str = "") -> str:
    """An object whose name begins so, and whose JSON matches."""
    named = f"kind = {_text(kind)} AND starts_with(name, {_text(name)})"
    return f"FROM objects WHERE {named} AND regexp_matches(body, {_text(pattern)})"


def missing(evidence: Evidence, queries: Iterable[str], injected: float, *, traces: bool) -> list[str]:
    """The queries that find nothing in the recording."""
    with duckdb.connect() as database:
        for table in TABLES:
            database.register(table, evidence.table(table))
        database.execute(f"SET VARIABLE injected = TIMESTAMPTZ '{datetime.fromtimestamp(injected, UTC)}'")
        asked = [query for query in queries if traces or not query.startswith("FROM spans")]
        return [query for query in asked if not database.execute(f"SELECT EXISTS ({query})").fetchall()[0][0]]


def _of(service: str) -> str:
    """A service of a linked namespace has that as a suffix."""
    return f"split_part(service, '.', 1) = {_text(service)}"


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
