"""`inquest query`: the investigator's ways of looking, from a shell."""

import json
import math
from typing import TYPE_CHECKING

import click

from inquest.cli import options
from inquest.cli.target import TARGETS, target
from inquest.cli.terminal import inert, note

if TYPE_CHECKING:
    from inquest.mcp.incident import Incident

CHARACTERS_A_ROW = 100_000
"""A shell has no context to protect. This only keeps the output finite."""


@click.command(epilog=TARGETS)
@target
@click.argument("sql", required=False)
@click.option(
    "--rows", type=click.IntRange(1, 100_000), default=200, show_default=True, help="The maximum number of rows."
)
@click.option("--minutes", type=int, metavar="N", help="First load this many minutes before the cut.")
@click.option("--of", "services", multiple=True, metavar="SERVICE", help="Load only this service's spans and logs.")
@click.option("--promql", multiple=True, metavar="NAME=QUERY", help="First load this query as the metric NAME.")
@click.option("--runbook", metavar="WORDS", help="Print the runbook with this name, or the best match.")
@click.option("--signals", "subject", metavar="SUBJECT", help="List what can be predicted about a service or node.")
@click.option("--held-back", is_flag=True, help="Show all of a recording. After that, `verify` refuses it.")
@options.output("text", "json")
def command(
    incident: "Incident",
    sql: str | None,
    rows: int,
    minutes: int | None,
    services: tuple[str, ...],
    promql: tuple[str, ...],
    runbook: str | None,
    subject: str | None,
    held_back: bool,
    output: str,
) -> None:
    """Run one DuckDB SELECT over the tables metrics, spans, logs, calls and objects, as they were before the cut.

    Without SQL, print the briefing: the harm and its shares, what changed, and the tables with their views.
    """
    from inquest.evidence.tables import TELEMETRY
    from inquest.llm.actions import Fetch, PromQl, ReadRunbook

    if sql is None and (held_back or minutes or promql):
        raise click.UsageError("--held-back, --minutes and --promql need SQL to run.")
    if services and not minutes:
        raise click.UsageError("--of needs --minutes.")
    if runbook:
        _print(ReadRunbook.parse({"search": runbook}).run(incident.bench))
    if subject:
        _print("\n".join(incident.bench.signals(subject)[:rows]))
    if sql is None:
        return None if runbook or subject else _print(incident.briefing())
    bench = incident.reveal() if held_back else incident.bench
    loads = [Fetch.parse({"table": table, "minutes": minutes, "services": services}) for table in TELEMETRY if minutes]
    for name, _, query in (text.partition("=") for text in promql):
        loads.append(PromQl.parse({"name": name, "query": query} | ({"minutes": minutes} if minutes else {})))
    for load in loads:
        for line in load.run(bench).splitlines():
            note(line)
    found = bench.database.query(sql, rows=rows, characters=min(rows * CHARACTERS_A_ROW, 50_000_000))
    if output == "text":
        return _print(str(found))
    for row in found.rows:
        finite = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row)
        click.echo(json.dumps(dict(zip(found.columns, finite, strict=True))))
    if found.more:
        note(f"Showing only the first {len(found.rows)} rows. Raise --rows for more.")
    return None


def _print(text: str) -> None:
    click.echo("\n".join("\t".join(map(inert, line.split("\t"))) for line in text.split("\n")))
