"""Where the cut and the tests of an incident in a cluster are kept."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from urllib.parse import quote

from inquest.errors import InquestError
from inquest.mcp.account import KEPT, Note, Notebook
from inquest.resource.base import moment
from inquest.resource.diagnosis import Work
from inquest.resource.investigation import GROUP, PLURAL, VERSION, Investigation
from inquest.sources.http import Client, Refusal

SAME_INCIDENT = timedelta(minutes=30)
"""Commands about one namespace whose times lie this close are about one incident. Otherwise `--started-at 10m` would
move the cut, and renew the budget, each time that it is typed."""
ATTEMPTS = 5

T = TypeVar("T")


def collection(namespace: str) -> str:
    return f"/apis/{GROUP}/{VERSION}/namespaces/{quote(namespace, safe='')}/{PLURAL}"


def start_on_record(namespace: Notebook, asked: datetime | None) -> datetime:
    """The time of the known incident near the one asked for, which is put on record if there is none."""
    time = moment((asked or datetime.now(UTC)).timestamp())

    def choose(note: Note) -> datetime:
        if known := [start for start in note.starts if abs(start - time) <= SAME_INCIDENT]:
            return known[0]
        note.starts = [*note.starts, time]
        return time

    return namespace.edit(choose)


class StatusAccount:
    """The cut and the tests of an Investigation, which the operator spends from too."""

    def __init__(self, api: Client, namespace: str, name: str) -> None:
        self._api, self._name = api, name
        self._path = f"{collection(namespace)}/{quote(name, safe='')}"

    def read(self) -> Investigation:
        return Investigation.model_validate(self._api.json(self._path))

    def update(self, change: Callable[[Work], T]) -> T:
        for _ in range(ATTEMPTS):
            investigation = self.read()
            status, work = investigation.status, investigation.status.work.model_copy()
            if work.cut is None and not (status.phase and status.phase.finished):
                raise InquestError(f"Investigation {self._name} has no cut yet. Wait for the operator to start on it.")
            result = change(work)
            if work.tests == status.work.tests:
                return result
            patch = {
                "metadata": {"resourceVersion": investigation.metadata["resourceVersion"]},
                "status": {"work": Work.model_validate(work.model_dump(include=KEPT)).wire()},
            }
            try:
                self._api.write("PATCH", f"{self._path}/status", patch)
            except Refusal as refusal:
                if refusal.status != 409:
                    raise
            else:
                return result
        raise InquestError(f"Investigation {self._name} kept changing. Try again when it has finished.")
