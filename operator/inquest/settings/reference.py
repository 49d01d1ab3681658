"""The tables in `docs/settings.md`, made from the models: `python -m inquest.settings.reference docs/settings.md`."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from inquest.settings import Settings
from inquest.settings.base import DURATION, format_duration
from inquest.settings.loading import as_section, bare, dotted, leaves

MARK = "<!-- The rest is generated: python -m inquest.settings.reference docs/settings.md -->"


def refreshed(page: str) -> str:
    """The page with current tables after its mark. Settings that several sections share are listed once."""
    sections_of: dict[str, list[str]] = defaultdict(list)
    for (first, *rest), field in leaves(Settings):
        for row in _rows(dotted(tuple(rest or [first])), field):
            sections_of[row].append(f"`{dotted((first,))}`" if rest else "At the top level")
    tables: dict[str, list[str]] = defaultdict(list)
    for row, sections in sections_of.items():
        tables[", ".join(sections)].append(row)
    head = "| Key | Default | Meaning |\n| --- | --- | --- |\n"
    parts = [f"### {title}\n\n{head}" + "\n".join(rows) for title, rows in tables.items()]
    return "\n\n".join([page.partition(MARK)[0] + MARK, *parts]) + "\n"


def _rows(key: str, field: FieldInfo) -> Iterator[str]:
    kind = bare(field.annotation)
    item = bare(get_args(kind)[-1]) if get_origin(kind) in (list, dict) else kind
    choices = ", ".join(f"`{choice}`" for choice in get_args(item)) if get_origin(item) is Literal else ""
    meaning = " ".join((field.description or "").split()) + (f" Choices: {choices}." if choices else "")
    yield "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{key}`", _default(field), meaning)) + " |"
    section: type[BaseModel] | None = as_section(item)
    for keys, inner in leaves(section) if section else ():
        yield from _rows(f"{key}{'[]' if get_origin(kind) is list else '.NAME'}.{dotted(keys)}", inner)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value: Any = field.get_default(call_default_factory=True)
    if value is None or value in ("", [], {}):
        return ""
    if DURATION in field.metadata:
        return f"`{format_duration(value)}`"
    return f"`{value if isinstance(value, str) else json.dumps(value, default=str)}`"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(refreshed(file.read_text("utf-8")), "utf-8")
