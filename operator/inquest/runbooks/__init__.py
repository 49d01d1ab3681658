"""Runbooks: Markdown pages, Inquest's and the user's, retrieved by relevance. They supply next steps and limit nothing.

Ranking is BM25 over the words of a page, plus a bonus for a page that declares the fault. A user's page that fits
comes before a built-in one, since it knows the system.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from pathlib import Path

from inquest.catalog.mechanisms import Mechanism, Term, vocabulary
from inquest.errors import SettingsError
from inquest.runbooks.page import Runbook, read

BUILT_IN = Path(__file__).parent / "pages"
K1, B = 1.2, 0.75
"""BM25's usual constants."""

_STOP_WORD = re.compile("a|an|and|are|as|at|be|by|for|from|has|in|is|it|its|no|not|of|on|or|so|that|the|to|was|with")


class Library:
    def __init__(self, folders: Iterable[Path | str] = (), queries: Collection[str] | None = None) -> None:
        """A user's page replaces the built-in one of the same name.

        `queries` names the user's own metrics. Without it any metric is accepted, since a recording may hold any.
        """
        own = {page.name: page for folder in folders for page in _read_folder(Path(folder))}
        self.own = tuple(own.values())
        """The user's pages."""
        defined = (page.defines for page in self.own if page.defines)
        self.mechanisms: tuple[Mechanism, ...] = tuple(sorted(defined, key=lambda each: not each.services))
        """The faults that the user's pages define, those for named services first."""
        faults = {name.lower() for name in (*vocabulary(), *(each.fault for each in self.mechanisms))}
        for page in self.own:
            page.check(faults, queries)
        self._pages = {page.name: page for page in (*_built_in(), *self.own) if page.text}
        self._words = {
            name: _counted(f"{name} {page.title} {' '.join(page.services)} {page.text}")
            for name, page in self._pages.items()
        }
        self._holding = Counter(word for words in self._words.values() for word in words)
        self._length = sum(words.total() for words in self._words.values()) / max(len(self._pages), 1)

    def get(self, name: str) -> Runbook | None:
        return self._pages.get(name)

    def search(self, text: str, fault: str = "", runbook: str = "", limit: int = 3) -> list[Runbook]:
        """The pages that fit best. Name the culprit in `text`, so that a page about that service is found.

        `runbook` is the page of the fault's mechanism, if that is not the fault's usual one.
        """
        term = vocabulary().get(fault, Term("", "unknown"))
        runbook = runbook or term.runbook
        words = set(_words(f"{text} {fault} {term.meaning}"))
        names = {*re.findall(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", text.lower()), *text.lower().split()}
        scores = {name: self._score(counts, words) for name, counts in self._words.items()}

        def rank(page: Runbook) -> int:
            if page.name == runbook and (page.built_in or page.defines):
                return 1 if page.built_in else 4
            if page.built_in:
                return 0
            if page.faults:
                return 2 + bool(page.services) if fault.lower() in page.faults or page.name == runbook else 0
            return 2 if page.services or page.name == runbook or scores[page.name] > scores.get(runbook, 0.0) else 0

        fitting = [page for page in self._pages.values() if not page.services or names.intersection(page.services)]
        ranks = {page.name: (rank(page) if fault else 0, scores[page.name]) for page in fitting}
        found = [page for page in fitting if ranks[page.name][0 if fault else 1]]
        return sorted(found, key=lambda page: ranks[page.name], reverse=True)[:limit]

    def _score(self, counts: Counter[str], words: set[str]) -> float:
        damping = K1 * (1 - B + B * counts.total() / self._length)
        return sum(
            math.log(1 + (len(self._pages) - self._holding[word] + 0.5) / (self._holding[word] + 0.5))
            * (counts[word] * (K1 + 1) / (counts[word] + damping))
            for word in sorted(words & counts.keys())
        )


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in words if not _STOP_WORD.fullmatch(word)]


@lru_cache(128)
def _counted(text: str) -> Counter[str]:
    return Counter(_words(text))


@cache
def _built_in() -> list[Runbook]:
    return [read(path, path.stem, built_in=True) for path in sorted(BUILT_IN.glob("*.md"))]


def _read_folder(folder: Path) -> list[Runbook]:
    if not folder.is_dir():
        raise SettingsError(f"The runbook folder {folder} does not exist.")
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    # A mounted ConfigMap holds each file a second time, under a folder whose name starts with two dots.
    return [
        read(folder / path, path.with_suffix("").as_posix())
        for path in paths
        if path.suffix.lower() in (".md", ".markdown") and not any(part.startswith(".") for part in path.parts)
    ]
