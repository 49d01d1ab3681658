"""Read-only SQL over evidence, bounded in time, memory and rows.

Queries run in a child process (see `engine`), because only a process can be stopped in the middle of a function and
can run out of memory without taking the operator with it. The child gets the tables and no credentials.
"""

import json
import os
import pickle
import select
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from inquest.errors import InquestError
from inquest.evidence.tables import TABLES, Evidence
from inquest.llm import views

QUERY_SECONDS = 10.0
"""An honest query over a million rows takes under a second."""
START_SECONDS = 60.0
QUERY_CHARACTERS = 20_000


class ActionError(InquestError):
    """An action was refused or failed. The message tells its sender what to change."""


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    more: bool
    """Rows were left out."""

    def __str__(self) -> str:
        lines = ["\t".join(map(_text, row)) for row in (self.columns, *self.rows)]
        if self.more:
            lines.append(f"[cut after {len(self.rows)} rows: aggregate or filter to see the rest]")
        return "\n".join(lines if self.rows else [*lines, "[no rows]"])


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.0f}"
    return "NULL" if value is None else str(value).replace("\t", "\\t").replace("\n", "\\n")


class Database:
    """The five tables, their views, and `onset()`. The child starts with the first query, and again if it is lost."""

    def __init__(self, evidence: Evidence, onset: float | None = None) -> None:
        self._evidence, self._onset = evidence, onset
        self._tables = {str(name): evidence.table(name) for name in TABLES}
        self._child: subprocess.Popen[bytes] | None = None

    def query(self, query: str, *, rows: int, characters: int, seconds: float = QUERY_SECONDS) -> Rows:
        if len(query) > QUERY_CHARACTERS:
            raise ActionError(f"The query is longer than {QUERY_CHARACTERS} characters.")
        for name, build in views.MEASURED.items():
            if name in query.lower() and name not in self._tables:
                self._tables |= build(self._evidence)
                self.close()
        if self._child is None:
            self._child = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("engine.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            )
            self._ask((self._tables, self._onset, views.QUERIES), START_SECONDS)
        answer = self._ask((query.encode(errors="replace").decode(), rows, characters), seconds)
        if "error" in answer:
            raise ActionError(answer["error"])
        return Rows(**answer)

    def _ask(self, request: object, seconds: float) -> dict[str, Any]:
        assert self._child
        requests, answers = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        with suppress(BrokenPipeError):
            pickle.dump(request, requests, protocol=5)
            requests.flush()
        waiting = select.poll()
        waiting.register(answers, select.POLLIN)
        answered = waiting.poll(seconds * 1000)
        if answered and (line := answers.readline()).endswith(b"\n"):
            return cast(dict[str, Any], json.loads(line))
        self.close()
        raise ActionError(
            "The query's process ended, probably because it ran out of memory."
            if answered
            else f"The query was stopped after {seconds:g} s."
        )

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            child.communicate()
