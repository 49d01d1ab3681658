"""What an investigator can do, written once and served as tool calls, as JSON, over MCP and in a shell.

A docstring here is sent to the model with every request, so each word costs. No action takes a namespace, an address
or an end time: the workbench holds a source that has one namespace and ends at the cut.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from inquest.evidence.merging import Read, merged
from inquest.evidence.redaction import redact
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.faults import Fault
from inquest.llm.measurement import require_plain
from inquest.llm.sql import ActionError, Database
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal

ROWS = 50
"""One for each service of a large system."""
RESULT_CHARACTERS = 4_000
DAY_MINUTES = 24 * 60
MAX_TABLE_BYTES = 256 * 2**20
"""How large a table may grow by fetching."""


class Workbench:
    """The evidence that one investigator has gathered, and the means to get more."""

    def __init__(self, source: Source, evidence: Evidence, onset: float | None, runbooks: list[Path]) -> None:
        self.source, self.evidence, self.runbook_folders, self._onset = source, evidence, runbooks, onset
        self.promql: dict[str, str] = {}
        """The queries behind the metrics that it added."""
        self.characters = RESULT_CHARACTERS
        """How long a result may be."""
        self.loads = 0
        """How often rows have been added."""

    @cached_property
    def database(self) -> Database:
        return Database(self.evidence, self._onset)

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
        notes += ["This is a sample, so counts do not hold."] * any(covered.sampled for covered in found.coverage)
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
    """Run one DuckDB SELECT over the tables."""

    action = "sql"
    query: str

    def _run(self, bench: Workbench) -> str:
        return str(bench.database.query(self.query, rows=ROWS, characters=bench.characters))


class Fetch(Look):
    """Load more rows into a table: further back, or of other services."""

    action = "fetch"
    table: Literal["metrics", "spans", "logs"]
    minutes: int = Field(ge=1, le=DAY_MINUTES)
    services: list[str] = Field([], max_length=8)

    def _run(self, bench: Workbench) -> str:
        window = bench.last(self.minutes)
        return bench.add(self.table, window, bench.source.read(window, [self.table], self.services or None))


class PromQl(Look):
    """Load any PromQL query into the metrics table, as the metric `name`."""

    action = "promql"
    name: str = Field(min_length=1, max_length=100)
    query: str = Field(max_length=4096)
    minutes: int = Field(30, ge=1, le=DAY_MINUTES)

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
    search: str = Field(max_length=1024)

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

    signal: Signal
    detail: str = ""
    direction: Literal["rises", "falls"] = "rises"
    subject: str | None = Field(None, description="If not the culprit.")
    promql: str | None = Field(None, description="For a metric that is not in the table.")


class Submit(Action):
    """Give the root cause. statement is one plain sentence on what broke; name is the culprit, spelled exactly."""

    action = "submit"
    statement: str = Field("", json_schema_extra={"maxLength": 160})
    kind: Kind = Kind.SERVICE
    name: str = Field(min_length=1)
    fault: Fault
    predictions: list[Forecast] = Field(min_length=1, max_length=6)
    evidence: list[str] | None = Field(None, max_length=8)

    def hypothesis(self, author: str, promql: dict[str, str]) -> Hypothesis:
        """As the verifier takes it. It may end up in a status, so all of its text is redacted."""
        predictions = []
        for forecast in self.predictions:
            query = forecast.promql or (promql.get(forecast.detail) if forecast.signal is Signal.METRIC else None)
            if query:
                require_plain(forecast.detail, query)
            predictions.append(
                Prediction(
                    signal=forecast.signal,
                    subject=storable(forecast.subject or self.name),
                    detail=storable(forecast.detail),
                    direction=forecast.direction,
                    promql=storable(query) if query else None,
                )
            )
        return Hypothesis(
            kind=self.kind,
            name=storable(self.name),
            fault=self.fault,
            statement=storable(self.statement),
            evidence=[storable(line) for line in self.evidence or ()],
            predictions=predictions,
            proposed_by=author,
        )


class Abstain(Action):
    """Give up, only if you have no suspect at all."""

    action = "abstain"


LOOKS: tuple[type[Look], ...] = (Sql, Fetch, PromQl, ReadRunbook)


def storable(text: str) -> str:
    """A stranger's text, fit for a status: valid Unicode with no secrets."""
    return redact(text.encode(errors="replace").decode().strip())
