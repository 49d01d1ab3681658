"""What an investigator can do, written once and served as tool calls, as JSON, over MCP and in a shell.

A description here is sent to the model with every request, so each word costs. No action takes a namespace, an address
or an end time: the workbench holds a source that has one namespace and ends at the cut.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from inquest.evidence.merging import Read, merged
from inquest.evidence.redaction import redact
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.llm import citations
from inquest.llm.measurement import require_plain
from inquest.llm.sql import ActionError, Database
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal

ROWS = 50
"""One for each service of a large system."""
RESULT_CHARACTERS = 4_000
QUOTE_CHARACTERS = 300
DAY_MINUTES = 24 * 60
MAX_TABLE_BYTES = 256 * 2**20
"""How large a table may grow by fetching."""


class Workbench:
    """The evidence that one investigator has gathered, and the means to get more."""

    def __init__(
        self,
        source: Source,
        evidence: Evidence,
        onset: float | None,
        runbooks: list[Path],
        signals: Callable[[str], list[str]],
    ) -> None:
        self.source, self.evidence, self.runbook_folders, self.onset = source, evidence, runbooks, onset
        self.signals = signals
        self.promql: dict[str, str] = {}
        """The queries behind the metrics that it added."""
        self.characters = RESULT_CHARACTERS
        """How long a result may be."""
        self.loads = 0
        """How often rows have been added."""

    @cached_property
    def database(self) -> Database:
        return Database(self.evidence, self.onset)

    def last(self, minutes: int) -> Window:
        return Window(self.source.now() - 60 * minutes, self.source.now())

    def add(self, table: Literal["metrics", "spans", "logs"], window: Window, found: Evidence) -> str:
        """Take in new rows. A row that is already there is kept once, so that counts stay true."""
        old, new = self.evidence.table(table), found.table(table)
        rows, _ = merged(table, [Read.of(read, table, window) for read in (self.evidence, found)])
        if rows.nbytes > max(MAX_TABLE_BYTES, old.nbytes):
            raise ActionError(f"That would make {table} too large. Ask for fewer minutes or services.")
        self.evidence = replace(self.evidence, **{table: rows})
        self.loads += 1
        self.close()
        notes = [f"Gap: {gap.message}" for gap in found.gaps]
        notes += ["This is a sample, so counts are not exact."] * any(covered.sampled for covered in found.coverage)
        return "\n".join([f"Read {len(new)} rows, and {table} now has {len(rows)}.", *notes])

    def close(self) -> None:
        if database := self.__dict__.pop("database", None):
            database.close()


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: ClassVar[str]

    @classmethod
    def parse(cls, arguments: object) -> Any:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or cls.action}: {e['msg']}" for e in error.errors()[:3])
            raise ActionError("; ".join(problems)) from None


class Look(Action):
    """An action that reads."""

    def run(self, bench: Workbench) -> str:
        text = redact(self._run(bench))
        limit = 2 * bench.characters
        return text if len(text) <= limit else f"{text[:limit]}…[cut]"

    def _run(self, bench: Workbench) -> str:
        raise NotImplementedError


class Sql(Look):
    """Run one DuckDB SELECT over the tables and views."""

    action = "sql"
    query: str = Field(description="The SELECT.")

    def _run(self, bench: Workbench) -> str:
        return str(bench.database.query(self.query, rows=ROWS, characters=bench.characters))


class Signals(Look):
    """List what can be predicted about a subject, with its value before and since the onset. Changes come first."""

    action = "signals"
    subject: str = Field(max_length=253, description="A service, node or host.")
    search: str = Field("", max_length=200, description="Only the lines with this text.")

    def _run(self, bench: Workbench) -> str:
        lines = [line for line in bench.signals(self.subject) if self.search.lower() in line.lower()]
        ends = accumulate(len(line) + 1 for line in lines[:ROWS])
        kept = [line for line, end in zip(lines, ends, strict=False) if end <= bench.characters]
        more = [f"[{len(lines) - len(kept)} more: narrow them with search]"] * (len(kept) < len(lines))
        return "\n".join([*kept, *more]) or "No signal matches."


class Fetch(Look):
    """Load more rows into a table: further back, or of other services."""

    action = "fetch"
    table: Literal["metrics", "spans", "logs"] = Field(description="The table to add to.")
    minutes: int = Field(ge=1, le=DAY_MINUTES, description="How far back.")
    services: list[str] = Field([], max_length=8, description="Whose spans or logs. Default: all.")

    def _run(self, bench: Workbench) -> str:
        window = bench.last(self.minutes)
        return bench.add(self.table, window, bench.source.read(window, [self.table], self.services or None))


class PromQl(Look):
    """Load any PromQL query into the metrics table, as the metric `name`."""

    action = "promql"
    name: str = Field(min_length=1, max_length=100, description="A new metric name.")
    query: str = Field(max_length=4096, description="The PromQL.")
    minutes: int = Field(30, ge=1, le=DAY_MINUTES, description="How far back. Default: 30.")

    def _run(self, bench: Workbench) -> str:
        taken = pc.any(pc.equal(bench.evidence.metrics["metric"], self.name)).as_py()
        if taken and bench.promql.get(self.name) != self.query:
            raise ActionError(f"The metrics table already has {self.name}. Query it, or choose another name.")
        window = bench.last(self.minutes)
        result = bench.add("metrics", window, bench.source.metric(self.name, self.query, window))
        bench.promql[self.name] = self.query
        return result


class ReadRunbook(Look):
    """Read the runbook with this name, or the one that best matches these words."""

    action = "runbook"
    search: str = Field(max_length=1024, description="A name, or words.")

    def _run(self, bench: Workbench) -> str:
        from inquest.runbooks import Library

        library = Library(bench.runbook_folders)
        found = library.search(self.search)
        best = library.get(self.search) or next(iter(found), None)
        if best is None:
            return "No runbook matches."
        others = ", ".join(runbook.name for runbook in found if runbook.name != best.name)
        return f"Runbook {best.name} (other matches: {others or 'none'})\n{best.text}"


class Forecast(BaseModel):
    model_config = ConfigDict(extra="forbid")

    signal: Signal = Field(description="What is measured.")
    detail: str = Field("", description="As `signals` prints it.")
    direction: Literal["rises", "falls"] = Field("rises", description="Against the baseline. Default: rises.")
    subject: str | None = Field(None, description="Where it is measured. Default: the place.")
    route: str | None = Field(None, description="Only this route.")
    peer: str | None = Field(None, description="Only the subject's calls to this peer.")
    promql: str | None = Field(None, description="For a metric that is not in the table.")


class Submit(Action):
    """Give the root cause. statement is one plain sentence on what broke; name is the culprit, spelled exactly."""

    action = "submit"
    statement: str = Field("", json_schema_extra={"maxLength": 160}, description="What broke and why, in a sentence.")
    kind: Kind = Field(Kind.SERVICE, description="What the culprit is. Default: Service.")
    name: str = Field(min_length=1, description="The culprit.")
    place: str | None = Field(None, description="Where the harm starts, if the culprit only triggered it.")
    caller: str | None = Field(None, description="The calling service, if only its calls are affected.")
    fault: str = Field(min_length=1, max_length=63, description="A short name, such as Errors or SlowQuery.")
    predictions: list[Forecast] = Field(min_length=1, max_length=6, description="What later data will show.")
    evidence: list[str] | None = Field(
        None, max_length=8, description="Exact quotes from log lines, spans, metric names or objects. Each is checked."
    )

    def cited(self, bench: Workbench) -> dict[str, str]:
        """For each quote, where it was found, or the empty text."""
        about = {self.name, self.place or self.name}
        quotes = (storable(quote)[:QUOTE_CHARACTERS] for quote in self.evidence or ())
        return {quote: citations.found(quote, bench.evidence, bench.onset, about) for quote in quotes}

    def hypothesis(self, author: str, bench: Workbench) -> Hypothesis:
        """As the verifier takes it. It may end up in a status, so all of its text is redacted."""
        predictions = []
        for forecast in self.predictions:
            query = forecast.promql or (bench.promql.get(forecast.detail) if forecast.signal is Signal.METRIC else None)
            if query:
                require_plain(forecast.detail, query)
            predictions.append(
                Prediction(
                    signal=forecast.signal,
                    subject=storable(forecast.subject or self.place or self.name),
                    detail=storable(forecast.detail),
                    direction=forecast.direction,
                    route=storable(forecast.route or ""),
                    peer=storable(forecast.peer or ""),
                    promql=storable(query) if query else None,
                )
            )
        return Hypothesis(
            kind=self.kind,
            name=storable(self.name),
            place=storable(self.place or ""),
            caller=storable(self.caller or ""),
            fault=storable(self.fault),
            statement=storable(self.statement),
            evidence=list(filter(None, self.cited(bench).values())),
            predictions=predictions,
            proposed_by=author,
        )


class Abstain(Action):
    """Give up, only if you have no suspect at all."""

    action = "abstain"


LOOKS: tuple[type[Look], ...] = (Sql, Signals, Fetch, PromQl, ReadRunbook)


def storable(text: str) -> str:
    """A stranger's text, fit for a status: valid Unicode with no secrets."""
    return redact(text.encode(errors="replace").decode().strip())
