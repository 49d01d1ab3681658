"""What each metric means, and the exporters that give it. The entries are in signals.yaml."""

import re
from functools import cache
from string import Template
from typing import Any, Literal, NamedTuple

from inquest.catalog.files import load

Unit = Literal["ratio", "seconds", "bytes", "cores", "count", "per_second", "bytes_per_second", "flag"]
Role = Literal["traffic", "errors", "latency", "saturation", "backlog", "resource", "state"]
About = Literal["pod", "server", "claim", "node"]


class SignalInfo(NamedTuple):
    unit: Unit
    role: Role
    description: str
    """A noun phrase that fits "postgres's <description> rose from 3 to 97"."""
    merge: Literal["sum", "max", "min"]
    """How to join a service's pods and labels."""


class Query(NamedTuple):
    signal: str
    text: str
    labels: dict[str, str]
    """The exporter's label for each of Inquest's."""
    needs: frozenset[str]
    """Labels that must exist."""

    @property
    def metrics(self) -> list[str]:
        return re.findall(r"(\w+)\{\$in", self.text)


class Exporter(NamedTuple):
    name: str
    queries: tuple[Query, ...]
    about: About = "pod"
    essential: bool = False
    """It describes every pod, so its silence is a gap."""
    cached: bool = False
    """It may refresh its values less often than it is scraped."""


def signal(name: str) -> SignalInfo | None:
    if percentile := re.fullmatch(r"(client_)?latency_(p\d+)", name):
        whose = " as a client" if percentile[1] else ""
        return SignalInfo("seconds", "latency", f"{percentile[2]} latency{whose}", "max")
    entry = load("signals")["signals"].get(name)
    return SignalInfo(**entry) if entry else None


@cache
def exporters() -> tuple[Exporter, ...]:
    return tuple(_exporter(**entry) for entry in load("signals")["exporters"])


def _exporter(queries: dict[str, Any], terms: dict[str, str] | None = None, **fields: Any) -> Exporter:
    parsed = []
    for name, choices in queries.items():
        for choice in choices if isinstance(choices, list) else [choices]:
            entry: dict[str, Any] = {"query": choice} if isinstance(choice, str) else choice
            text, labels = Template(entry["query"]).safe_substitute(terms or {}), entry.get("labels", {})
            parsed.append(Query(name, text, labels, frozenset([*labels.values(), *entry.get("needs", [])])))
    return Exporter(queries=tuple(parsed), **fields)
