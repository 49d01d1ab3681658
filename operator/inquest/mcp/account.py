"""What an incident's outside investigators have in common from one command to the next: the cut, and the tests spent.

An Investigation keeps both in its status, where they are shared with the operator. Any other incident keeps them in
the user's state folder. That holds a cooperating agent to the rules; it cannot stop one that reads the files itself.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from pydantic import Field

from inquest.llm.state import state_file
from inquest.resource.base import Model, Time
from inquest.resource.diagnosis import Work

T = TypeVar("T")

KEPT = {"cut", "onset", "presumed_onset", "tests", "tested"}
"""The fields of `Work` that fix what is held back, what it is compared with, and the budget."""


class Account(Protocol):
    def update(self, change: Callable[[Work], T]) -> T:
        """Let `change` alter the work, with no other update in between. Its result is given only once that is saved."""


class Note(Model):
    """What the state folder knows of one incident."""

    work: Work = Work()
    horizon: float | None = None
    """Where the visible data ends, kept so that a query need not run the agent to find it."""
    onset: float | None = None
    forfeited: bool = False
    """The held-back data has been shown."""
    starts: list[Time] = Field([])
    """Of a namespace: when its incidents were noticed."""


class Notebook:
    """One incident's note."""

    def __init__(self, *identity: object) -> None:
        self._name = "incident-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:24]

    def edit(self, change: Callable[[Note], T]) -> T:
        with state_file(self._name) as file:
            before = file.read() or Note().model_dump_json()
            note = Note.model_validate_json(before)
            result = change(note)
            if (after := note.model_dump_json()) != before:
                file.write(after)
            return result

    def read(self) -> Note:
        return self.edit(lambda note: note)

    def update(self, change: Callable[[Work], T]) -> T:
        return self.edit(lambda note: change(note.work))


def fingerprint(folder: Path) -> list[str]:
    """By content, so that a copy of a recording is the same incident."""
    digests = []
    for path in sorted([folder / "recording.json", *folder.glob("*.parquet")]):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
