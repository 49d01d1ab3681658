"""A team's own fault, from the `defines` key of a runbook's front matter."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from inquest.catalog.mechanisms import Mechanism, Sign
from inquest.catalog.signals import signal
from inquest.runbooks.steps import PageError

KEYS = ("fault", "says", "log", "in", "metric", "above", "below")
MAX_LENGTH = 1000
_POSITION = re.compile("")


@dataclass(frozen=True)
class Defined(Mechanism):
    """Its pattern is run by RE2, which takes linear time whatever the pattern is."""

    metric_line: int = 0

    def search(self, text: str) -> re.Match[str] | None:
        starts = (pc.find_substring_regex(text, pattern, ignore_case=True).as_py() for pattern in self.text)
        start = next((start for start in starts if start >= 0), None)
        # RE2 counts bytes, and Python characters.
        return None if start is None else _POSITION.match(text, len(text.encode()[:start].decode(errors="ignore")))

    def check(self, queries: Collection[str]) -> None:
        """`queries` are the names in the setting `prometheus.queries`."""
        for sign in self.signals:
            if not signal(sign.metric) and sign.metric not in queries:
                problem = (
                    f"Inquest reads no metric {sign.metric!r}; see docs/sources.md, or add it to prometheus.queries"
                )
                raise PageError(self.metric_line, problem)


def define(node: yaml.Node, runbook: str, services: tuple[str, ...]) -> Defined:
    values, lines = _fields(node)

    def require(holds: object, key: str, problem: str) -> None:
        if not holds:
            raise PageError(lines.get(key, line_of(node)), problem)

    def bound(key: str) -> float | None:
        try:
            number = float(values.get(key, 0))
        except ValueError:
            number = math.nan
        require(math.isfinite(number), key, f"{key} must be a plain number, such as 0.9")
        return number if key in values else None

    fault, log, metric = (values.get(key, "") for key in ("fault", "log", "metric"))
    named = re.fullmatch("[A-Z][A-Za-z0-9]{0,62}", fault)
    require(named, "fault", "fault must be one word that starts with a capital, such as LedgerClosed")
    require(log or metric, "fault", f"{fault} needs a log pattern or a metric that shows it")
    require(values.get("in", "culprit") in ("culprit", "callers"), "in", "in must be culprit or callers")
    require(log or "in" not in values, "in", "in needs a log pattern")
    plain = re.fullmatch(r"[\w:.]*", metric)
    require(plain, "metric", "metric must be a name; give PromQL a name in the setting prometheus.queries")
    require(not {"above", "below"} <= values.keys(), "below", "give above or below, and not both")
    for key in values.keys() & {"above", "below"}:
        require(metric, key, f"{key} needs a metric")
    if log:
        _check_pattern(log, lines["log"])
    return Defined(
        fault,
        values.get("says", f"shows the signs of {fault}").rstrip("."),
        runbook,
        side="callee" if values.get("in") == "callers" else "self",
        text=(log,) if log else (),
        signals=(Sign(metric, bound("above"), bound("below")),) if metric else (),
        services=services,
        metric_line=lines.get("metric", 0),
    )


def line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _fields(node: yaml.Node) -> tuple[dict[str, str], dict[str, int]]:
    """Each key's value as it was typed, and its line."""
    if not isinstance(node, yaml.MappingNode):
        raise PageError(line_of(node), f"defines must have keys indented below it: {', '.join(KEYS)}")
    values, lines = {}, {}
    for name, value in node.value:
        key, line = name.value.lower() if isinstance(name, yaml.ScalarNode) else "", line_of(name)
        if key not in KEYS:
            raise PageError(line, f"{key!r} is not a key of defines ({', '.join(KEYS)})")
        if key in values:
            raise PageError(line, f"{key} is given twice")
        if not isinstance(value, yaml.ScalarNode) or not 0 < len(value.value.strip()) <= MAX_LENGTH:
            raise PageError(line, f"{key} must be one value of 1 to {MAX_LENGTH} characters; put it in single quotes")
        values[key], lines[key] = value.value.strip(), line
    return values, lines


def _check_pattern(pattern: str, line: int) -> None:
    try:
        pc.match_substring_regex("", pattern)
        matches_nothing_said = pc.find_substring_regex("", pattern, ignore_case=True).as_py() == 0
    except pa.ArrowInvalid as error:
        raise PageError(line, f"log is not an RE2 pattern: {error}") from error
    if matches_nothing_said:
        raise PageError(line, "log matches an empty line, so it would match every error")
