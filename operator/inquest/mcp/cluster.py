"""Where the cut and the tests of an incident in a cluster are kept."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from inquest.errors import InquestError
from inquest.mcp.account import KEPT, Note, Notebook
from inquest.resource.base import moment
from inquest.resource.diagnosis import Work
from inquest.resource.investigation import Investigation
from inquest.sources.client import Refusal
from inquest.sources.kubeclient import KubeClient, investigations
from inquest.sources.objects import Object

SAME_INCIDENT = timedelta(minutes=30)
"""Commands about one namespace whose times lie this close are about one incident. Otherwise `--started-at 10m` would
move the cut, and renew the budget, each time that it is typed."""

T = TypeVar("T")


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

    def __init__(self, api: KubeClient, namespace: str, name: str) -> None:
        self._api, self._name = api, name
        self._path = investigations(namespace, name)

    def read(self) -> Investigation:
        return Investigation.model_validate(self._api.json(self._path))

    def update(self, change: Callable[[Work], T]) -> T:
        results: list[T] = []

        def spend(body: Object) -> Object | None:
            status = Investigation.model_validate(body).status
            work = status.work.model_copy()
            if work.cut is None and not (status.phase and status.phase.finished):
                raise InquestError(f"Investigation {self._name} has no cut yet. Wait for the operator to start on it.")
            results.append(change(work))
            if work.tests == status.work.tests:
                return None
            return {"status": {"work": Work.model_validate(work.model_dump(include=KEPT)).wire()}}

        try:
            self._api.update(self._path, spend, subresource="status", method="PATCH")
        except Refusal as refusal:
            if refusal.status != 409:
                raise
            raise InquestError(f"Investigation {self._name} kept changing. Try again when it has finished.") from None
        return results[-1]
