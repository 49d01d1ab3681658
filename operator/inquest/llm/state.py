"""Small files in the user's state folder, for what must outlast a command: tokens spent, and tests used."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StateFile:
    path: Path

    def read(self) -> str:
        return self.path.read_text() if self.path.exists() else ""

    def write(self, text: str) -> None:
        draft = self.path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self.path)


@contextmanager
def state_file(name: str) -> Iterator[StateFile]:
    """The file, locked against every other thread and process until the block ends."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "inquest"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield StateFile(folder / f"{name}.json")
