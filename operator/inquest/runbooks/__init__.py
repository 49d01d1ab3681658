"""Runbooks: Markdown pages, Inquest's and the user's, retrieved by relevance. They supply next steps and limit nothing.

Ranking is BM25 over the words of a page, plus a bonus for a page that declares the fault. A user's page that fits
comes before a built-in one, since it knows the system.
"""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import yaml

from inquest.catalog.mechanisms import Mechanism
from inquest.errors import SettingsError
from inquest.faults import Fault

BUILT_IN = Path(__file__).parent / "pages"
MAX_BYTES = 1 << 20
"""Far beyond any page that a person would read during an incident, and the most that a ConfigMap holds."""
K1, B = 1.2, 0.75
"""BM25's usual constants."""

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_HEADING = re.compile(r"^(#{1,6})[ \t]+(.+)$", re.M)
_STEPS_HEADING = re.compile(r"(?i)step|mitigat|remed|resol|fix|action|what to do|recover")
_ITEM = re.compile(r" {0,3}(?:[-*+•]|\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?(.*)")
_STOP_WORD = re.compile("a|an|and|are|as|at|be|by|for|from|has|in|is|it|its|no|not|of|on|or|so|that|the|to|was|with")


@dataclass(frozen=True)
class Runbook:
    name: str
    title: str
    text: str
    faults: tuple[Fault, ...] = ()
    """The faults that it declares itself for."""
    services: tuple[str, ...] = ()
    """The services that it is confined to; empty for all."""
    built_in: bool = False

    def steps(self, *, name: str = "NAME", namespace: str = "NAMESPACE") -> list[str]:
        """The list items under its headings about what to do, or else all of them, with the placeholders filled."""
        sections: list[tuple[bool, list[str]]] = [(False, [])]
        fenced, inside, depth = False, False, 0
        for line in self.text.splitlines():
            items = sections[-1][1]
            if line.lstrip().startswith(("```", "~~~")):
                fenced = not fenced
            elif not fenced and (heading := _HEADING.match(line)):
                if not depth or len(heading[1]) <= depth:
                    depth = len(heading[1]) if len(heading[1]) > 1 and _STEPS_HEADING.search(heading[2]) else 0
                sections.append((bool(depth), []))
                inside = False
            elif not fenced and (item := _ITEM.match(line)):
                items.append(item[1])
                inside = True
            elif inside and (fenced or line[:1].isspace()):
                items[-1] += f" {line}"
            elif line.strip():
                inside = False
        chosen = [item for wanted, items in sections if wanted for item in items]
        values = {"name": shlex.quote(name), "namespace": shlex.quote(namespace)}
        return [
            re.sub(r"\{(name|namespace)\}", lambda found: values[found[1]], " ".join(step.replace("`", "").split()))
            for step in chosen or [item for _, items in sections for item in items]
        ]

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(_words(f"{self.name} {self.title} {' '.join(self.services)} {self.text}"))


class Library:
    def __init__(self, folders: Iterable[Path | str] = ()) -> None:
        """A user's page replaces the built-in one of the same name."""
        pages = [*_built_in(), *(page for folder in folders for page in _read_folder(Path(folder)))]
        self._pages = {page.name: page for page in pages if page.text}
        self._holding = Counter(word for page in self._pages.values() for word in page.words)
        self._length = sum(page.words.total() for page in self._pages.values()) / max(len(self._pages), 1)
        self.mechanisms: tuple[Mechanism, ...] = ()

    def get(self, name: str) -> Runbook | None:
        return self._pages.get(name)

    def search(self, text: str, fault: Fault | None = None, limit: int = 3) -> list[Runbook]:
        """The pages that fit best. Name the culprit in `text`, so that a page about that service is found."""
        words = set(_words(f"{text} {fault or ''} {fault.meaning if fault else ''}"))
        names = set(re.findall(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", text.lower()))
        scores = {name: self._score(page, words) for name, page in self._pages.items()}
        usual = scores.get(fault.family, 0.0) if fault else 0.0

        def rank(page: Runbook) -> tuple[int, float]:
            if fault is None:
                return 0, scores[page.name]
            if page.built_in:
                return int(fault in page.faults), scores[page.name]
            if page.faults:
                return (2 + bool(page.services) if fault in page.faults else 0), scores[page.name]
            return (2 if page.services or scores[page.name] > usual else 0), scores[page.name]

        fitting = [page for page in self._pages.values() if not page.services or names.intersection(page.services)]
        return sorted((page for page in fitting if any(rank(page))), key=rank, reverse=True)[:limit]

    def _score(self, page: Runbook, words: set[str]) -> float:
        damping = K1 * (1 - B + B * page.words.total() / self._length)
        return sum(
            math.log(1 + (len(self._pages) - self._holding[word] + 0.5) / (self._holding[word] + 0.5))
            * (page.words[word] * (K1 + 1) / (page.words[word] + damping))
            for word in sorted(words & page.words.keys())
        )


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in words if not _STOP_WORD.fullmatch(word)]


@cache
def _built_in() -> list[Runbook]:
    return [_read(path, path.stem, built_in=True) for path in sorted(BUILT_IN.glob("*.md"))]


def _read_folder(folder: Path) -> list[Runbook]:
    if not folder.is_dir():
        raise SettingsError(f"The runbook folder {folder} does not exist.")
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    # A mounted ConfigMap holds each file a second time, under a folder whose name starts with two dots.
    return [
        _read(folder / path, path.with_suffix("").as_posix())
        for path in paths
        if path.suffix.lower() in (".md", ".markdown") and not any(part.startswith(".") for part in path.parts)
    ]


def _read(path: Path, name: str, *, built_in: bool = False) -> Runbook:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        text = path.read_text(encoding="utf-8-sig")
        front = _FRONT_MATTER.match(text)
        loaded = yaml.safe_load(front[1]) if front else None
        fields = {str(key).lower(): value for key, value in loaded.items()} if isinstance(loaded, dict) else {}
        text = (text[front.end() :] if front and fields else text).strip()
        faults = tuple(map(_fault, _names(fields.get("faults"))))
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else " ".join(str(error).split())
        raise SettingsError(f"The runbook {path} cannot be read: {cause}.") from error
    heading = _HEADING.search(text)
    title = str(fields.get("title") or (heading[2] if heading else name)).strip()
    faults = faults or tuple(fault for fault in Fault if fault.family == name)
    return Runbook(name, title, text, faults, tuple(_names(fields.get("services"))), built_in)


def _names(value: object) -> list[str]:
    """A YAML list, or names with commas between them."""
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [name for item in items if (name := str(item).strip().lower())]


def _fault(name: str) -> Fault:
    if fault := next((fault for fault in Fault if fault.lower() == name), None):
        return fault
    raise ValueError(f"{name!r} is not a fault that Inquest knows (see docs/faults.md)")
