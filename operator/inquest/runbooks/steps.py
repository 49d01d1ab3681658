"""A runbook's steps: where they are in a page, when each applies, and how its placeholders are filled."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass

PARTIES = ("culprit", "place", "caller")
FIELDS = ("name", "namespace", "workload", "rollout", "target", "pod", "container", "node", "service", "more_replicas")
PLACEHOLDERS = frozenset(f"{party}.{field}" for party in PARTIES for field in FIELDS)
CONDITIONS = frozenset(
    {"change", "rollout", "other_culprit", "bystander", "external", "quoted", "one_pod", "stopped", "flood"}
    | {"postgres", "mysql", "redis"}
)
"""docs/runbooks.md says what each means, and `agent.next_steps` finds which of them hold."""

HEADING = re.compile(r"^(#{1,6})[ \t]+(.+)$", re.M)
_STEPS_HEADING = re.compile(r"(?i)step|mitigat|remed|resol|fix|action|what to do|recover")
_ITEM = re.compile(r" {0,3}(?:[-*+•]|\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?(.*)")
_IF = re.compile(r"(?i)\{if ([^{}]*)\} ?")
_PLACEHOLDER = re.compile(rf"\{{(name|namespace|(?:{'|'.join(PARTIES)})\.\w+)\}}")


class PageError(ValueError):
    """A mistake on one line of a page."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@dataclass(frozen=True)
class Step:
    line: int
    text: str
    needs: tuple[tuple[str, ...], ...] = ()
    """Every group must have a term that holds. A term is a name in lower case, or `not` and a name."""

    def filled(self, values: Mapping[str, str], holding: Collection[str]) -> str | None:
        """None if it does not apply, or names something that this incident does not have."""
        true = {*values, *(name.lower() for name in holding)}
        applies = all(
            any((term.removeprefix("not ") in true) != term.startswith("not ") for term in terms)
            for terms in self.needs
        )
        if not (applies and values.keys() >= set(_PLACEHOLDER.findall(self.text))):
            return None
        return _PLACEHOLDER.sub(lambda found: shlex.quote(values[found[1]]), self.text)

    def check(self, faults: Collection[str]) -> None:
        """`faults` are the known ones, in lower case."""
        for name in _PLACEHOLDER.findall(self.text):
            if "." in name and name not in PLACEHOLDERS:
                raise PageError(self.line, f"{{{name}}} is not a placeholder; after the dot, use {', '.join(FIELDS)}")
        for name in (term.removeprefix("not ") for terms in self.needs for term in terms):
            if name not in CONDITIONS | PLACEHOLDERS and name not in faults:
                known = ", ".join(sorted(CONDITIONS))
                raise PageError(self.line, f"{name!r} is not a fault, a placeholder or a condition ({known})")


def read_steps(text: str, first_line: int = 1) -> tuple[Step, ...]:
    """The list items under the headings about what to do, or else all of them."""
    items: list[tuple[bool, int, list[str]]] = []
    fenced, inside, depth = False, False, 0
    for number, line in enumerate(text.split("\n"), first_line):
        if line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced
        elif not fenced and (heading := HEADING.match(line)):
            if not depth or len(heading[1]) <= depth:
                depth = len(heading[1]) if len(heading[1]) > 1 and _STEPS_HEADING.search(heading[2]) else 0
            inside = False
        elif not fenced and (item := _ITEM.match(line)):
            items.append((bool(depth), number, [item[1]]))
            inside = True
        elif inside and (fenced or line[:1].isspace()):
            items[-1][2].append(line)
        elif line.strip():
            inside = False
    return tuple(_step(number, lines) for _, number, lines in [item for item in items if item[0]] or items)


def _step(number: int, lines: list[str]) -> Step:
    text = " ".join(" ".join(lines).replace("`", "").split())
    if not (condition := _IF.match(text)):
        return Step(number, text)
    groups = condition[1].lower().split(",")
    return Step(number, text[condition.end() :], tuple(tuple(map(str.strip, g.split(" or "))) for g in groups))
