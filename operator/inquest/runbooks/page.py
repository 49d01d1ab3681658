"""One runbook, and how it is read from its file."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from inquest.catalog.mechanisms import vocabulary
from inquest.errors import SettingsError
from inquest.runbooks.defined import Defined, define, line_of
from inquest.runbooks.steps import HEADING, PageError, Step, read_steps

MAX_BYTES = 1 << 20
"""Far beyond any page that a person would read during an incident, and the most that a ConfigMap holds."""

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)


@dataclass(frozen=True)
class Runbook:
    name: str
    path: Path
    title: str
    text: str
    items: tuple[Step, ...]
    faults: Mapping[str, int] = field(default_factory=dict)
    """The faults that it is for, in lower case, each with the line that says so."""
    services: tuple[str, ...] = ()
    """The services that it is confined to; empty for all."""
    defines: Defined | None = None
    built_in: bool = False

    def steps(self, values: Mapping[str, str], holding: Collection[str] = ()) -> list[str]:
        """Those that apply, with the placeholders filled. `holding` has the conditions and faults that hold."""
        return [text for step in self.items if (text := step.filled(values, holding))]

    def check(self, faults: Collection[str], queries: Collection[str] | None) -> None:
        """Refuse names that mean nothing. Another page may define a fault, so this waits until all are read."""
        with _reading(self.path):
            for fault, line in self.faults.items():
                if fault not in faults:
                    raise PageError(line, f"{fault!r} is not a fault that Inquest knows (see docs/faults.md)")
            for step in self.items:
                step.check(faults)
            if self.defines and queries is not None:
                self.defines.check(queries)


def read(path: Path, name: str, *, built_in: bool = False) -> Runbook:
    with _reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        text = path.read_text(encoding="utf-8-sig")
        front = _FRONT_MATTER.match(text)
        # The empty lines make YAML count lines as the file does.
        root = yaml.compose("\n" * text.count("\n", 0, front.start(1)) + front[1], yaml.SafeLoader) if front else None
        pairs = root.value if isinstance(root, yaml.MappingNode) else []
        keys = {key.value.lower(): value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
        start = front.end() if front and keys else 0
        if not keys and (misplaced := re.search(r"(?im)^defines:\s*\n\s+fault:", text)):
            raise PageError(
                text.count("\n", 0, misplaced.start()) + 1, "put defines at the top, between two lines of ---"
            )
        services, faults = tuple(_names(keys.get("services"))), _names(keys.get("faults"))
        defined = define(keys["defines"], name, services) if "defines" in keys else None
    if defined:
        faults[defined.fault.lower()] = line_of(keys["defines"])
    faults = faults or {fault.lower(): 0 for fault, entry in vocabulary().items() if entry.runbook == name}
    body, given = text[start:].strip(), keys.get("title")
    heading = HEADING.search(body)
    title = (isinstance(given, yaml.ScalarNode) and given.value) or (heading[2] if heading else name)
    steps = read_steps(text[start:], text.count("\n", 0, start) + 1)
    return Runbook(name, path, title.strip(), body, steps, faults, services, defined, built_in)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
            began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            cause = f"line {mark.line + 1}: {error.problem}{began}"
        raise SettingsError(f"The runbook {path} cannot be read: {cause}.") from error


def _names(node: yaml.Node | None) -> dict[str, int]:
    """A YAML list, or names with commas between them, each with its line."""
    names: dict[str, int] = {}
    for item in node.value if isinstance(node, yaml.SequenceNode) else filter(None, [node]):
        if not isinstance(item, yaml.ScalarNode):
            raise PageError(line_of(item), "expected a name, or a list of names")
        if not item.tag.endswith(":null"):
            names |= {name: line_of(item) for part in item.value.split(",") if (name := part.strip().lower())}
    return names
