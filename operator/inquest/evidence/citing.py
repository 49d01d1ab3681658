"""Commands that show a check's data in a recording. Names and log text are quoted for SQL, then for the shell."""

import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

from inquest.evidence.tables import Table, Window

_SPANS = (
    # Traces that a search for failures found would raise the share of errors, so `found_by` keeps them apart.
    "select service, kind, operation, found_by, count(*) as spans, count(*) filter (error) as errors, "
    "round(avg(duration), 4) as mean_s, round(median(duration), 4) as median_s, "
    "round(max(duration), 4) as max_s from spans "
    "where (service = {name} or peer = {name} or span_id in (select parent_id from spans where service = {name})) "
    "and {during} group by all order by errors desc, spans desc"
)


def query_command(
    folder: Path,
    table: Table,
    subject: str,
    detail: str,
    window: Window,
    peer: str | None = None,
    route: str | None = None,
) -> str:
    sql = _sql(table, subject, detail, window, peer, route)
    # SQL is full of single quotes, so double quotes read best wherever a shell would leave their content alone.
    quoted = shlex.quote(sql) if re.search(r'["$`\\!]', sql) else f'"{sql}"'
    path = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return f"inquest query {shlex.quote(path)} --held-back {quoted}"


def _sql(table: Table, subject: str, detail: str, window: Window, peer: str | None, route: str | None) -> str:
    name, during = _literal(subject), f"time > {_time(window.start)} and time <= {_time(window.end)}"
    match table:
        case "metrics":
            metric = f" and metric = {_literal(detail)}" if detail else ""
            about = f"coalesce(service, node) = {name}{metric}"
            for column, value in (("peer", peer), ("route", route)):
                about += f" and {column} = {_literal(value)}" if value else f" and {column} is null"
            return f"select time, metric, pod, value from metrics where {about} and {during} order by all"
        case "spans":
            return _SPANS.format(name=name, during=during)
        case "logs":
            about = f"service = {name}{_containing(detail)}"
            return f"select time, pod, line from logs where {about} and {during} order by time"
        case "calls":
            return f"select caller, callee from calls where {name} in (caller, callee)"
        case "objects":
            return f"select time, kind, name, body from objects where starts_with(name, {name}) order by all"


def _containing(template: str) -> str:
    if not template:
        return ""
    if "<*>" not in template:
        return f" and contains(line, {_literal(template)})"
    pattern = re.sub(r"[%_^]", r"^\g<0>", template).replace("<*>", "%")
    return f" and line like {_literal(f'%{pattern}%')}" + (" escape '^'" if "^" in pattern else "")


def _literal(text: str) -> str:
    """A control character is written as `chr(n)`, so that the command is one line that any terminal can show."""
    escaped = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: f"' || chr({ord(found[0])}) || '", text.replace("'", "''"))
    return f"'{escaped}'"


def _time(seconds: float) -> str:
    return f"'{datetime.fromtimestamp(seconds, UTC).isoformat().replace('+00:00', 'Z')}'"
