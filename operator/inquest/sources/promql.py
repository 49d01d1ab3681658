"""Confines a stranger's PromQL to one namespace and to the past.

The query is parsed, and written anew from its tree with further matchers on each selector. Nothing of the original
text is sent, and whatever this module does not know how to write is refused. The parser's own printer is not used,
because it does not escape strings.
"""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import promql_parser as promql

from inquest.errors import SourceError
from inquest.sources.scope import quote

MAX_LENGTH = 2000  # The parser recurses, so a query's depth must be bounded. Dashboards' longest are shorter.
MAX_NODES = 100
MAX_REACH = timedelta(days=8)  # For a range or an offset: enough to compare with last week.
MAX_SUBQUERY_STEPS = 11_000  # What Prometheus allows a range query.
_OPERATORS = {"MatchOp.Equal": "=", "MatchOp.NotEqual": "!=", "MatchOp.Re": "=~", "MatchOp.NotRe": "!~"}
_SIDES = {"VectorMatchCardinality.ManyToOne": "group_left", "VectorMatchCardinality.OneToMany": "group_right"}


class Confined(NamedTuple):
    query: str
    reach: float
    """How many seconds before its own time a sample may draw on, by ranges and offsets."""
    vector: bool


def namespaces(query: str) -> set[str]:
    """The namespaces that the query asks for by name."""
    writer = _Writer(lambda _: [])
    writer.write(_parse(query), 0)
    return writer.namespaces


def confine(query: str, matchers: Callable[[str | None], list[str]]) -> Confined:
    """The query with `matchers(metric)` added to each selector."""
    writer = _Writer(matchers)
    confined = writer.write(_parse(query), 0)
    try:
        promql.parse(f"abs({query}\n)")
    except ValueError:
        return Confined(confined, writer.reach, vector=False)
    return Confined(confined, writer.reach, vector=True)


def _parse(query: str) -> promql.Expr:
    if len(query) > MAX_LENGTH:
        raise SourceError(f"The query is too long: the limit is {MAX_LENGTH} characters.")
    try:
        return promql.parse(query)
    except ValueError as error:
        raise SourceError(f"The query is not PromQL: {str(error)[:200]}.") from error


class _Writer:
    def __init__(self, matchers: Callable[[str | None], list[str]]) -> None:
        self._matchers, self._nodes = matchers, 0
        self.reach = 0.0
        self.namespaces: set[str] = set()

    def write(self, node: Any, back: float) -> str:
        """`back` is how far the subqueries around the node already reach."""
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise SourceError(f"The query is too long: the limit is {MAX_NODES} terms.")
        match node:
            case promql.NumberLiteral():
                return repr(node.val)
            case promql.StringLiteral():
                return quote(node.val)
            case promql.ParenExpr():
                return f"({self.write(node.expr, back)})"
            case promql.UnaryExpr():
                return f"-{self.write(node.expr, back)}"
            case promql.BinaryExpr():
                return f"{self.write(node.lhs, back)} {node.op}{_matching(node.modifier)} {self.write(node.rhs, back)}"
            case promql.AggregateExpr():
                word = "without" if node.modifier and "Without" in str(node.modifier.type) else "by"
                grouping = f" {word} {_labels(node.modifier.labels)} " if node.modifier else ""
                return f"{node.op}{grouping}({self._all([node.param, node.expr], back)})"
            case promql.Call() if node.func.name != "info":  # It joins series that no selector names.
                return f"{node.func.name}({self._all(node.args, back)})"
            case promql.VectorSelector():
                return self._selector(node) + self._offset(node, timedelta(), back)
            case promql.MatrixSelector():
                inner = node.vector_selector
                return f"{self._selector(inner)}[{_duration(node.range)}]{self._offset(inner, node.range, back)}"
            case promql.SubqueryExpr() if node.range:
                if node.step and node.range / node.step > MAX_SUBQUERY_STEPS:
                    raise SourceError(f"A subquery has over {MAX_SUBQUERY_STEPS} steps.")
                offset = self._offset(node, node.range, back)
                inside = self.write(node.expr, back + (node.range + (node.offset or timedelta())).total_seconds())
                return f"{inside}[{_duration(node.range)}:{_duration(node.step) if node.step else ''}]{offset}"
        raise SourceError("The query has a part that cannot be confined to the namespace.")

    def _all(self, nodes: Iterable[Any], back: float) -> str:
        return ", ".join(self.write(node, back) for node in nodes if node is not None)

    def _selector(self, node: promql.VectorSelector) -> str:
        if node.matchers.or_matchers:
            raise SourceError("The query has `or` inside a selector, which is not PromQL.")
        given = node.matchers.matchers
        self.namespaces |= {each.value for each in given if "namespace" in each.name}
        own = [f"{_name(each.name)}{_OPERATORS[str(each.op)]}{quote(each.value)}" for each in given]
        named = [each.value for each in given if each.name == "__name__" and _OPERATORS[str(each.op)] == "="]
        every = dict.fromkeys([*own, *self._matchers(node.name or next(iter(named), None))])
        return f"{_name(node.name) if node.name else ''}{{{','.join(every)}}}"

    def _offset(self, node: Any, span: timedelta, back: float) -> str:
        offset = node.offset or timedelta()
        if node.at or offset < timedelta():
            raise SourceError("`@` and negative offsets could reach past the window, so they are not allowed.")
        self.reach = max(self.reach, back + (span + offset).total_seconds())
        if self.reach > MAX_REACH.total_seconds():
            raise SourceError(f"Ranges and offsets are limited to {MAX_REACH.days} days.")
        return f" offset {_duration(offset)}" if offset else ""


def _matching(modifier: Any) -> str:
    if not modifier:
        return ""
    if modifier.fill_values.lhs is not None or modifier.fill_values.rhs is not None:
        raise SourceError("The query has a fill modifier, which cannot be confined.")
    text = " bool" if modifier.return_bool else ""
    if matching := modifier.matching:
        text += f" {'on' if 'Include' in str(matching.type) else 'ignoring'} {_labels(matching.labels)}"
    if side := _SIDES.get(str(modifier.card)):
        text += f" {side} {_labels(modifier.group_labels or [])}"
    return text


def _labels(names: Iterable[str]) -> str:
    return f"({', '.join(map(_name, names))})"


def _name(name: str) -> str:
    return name if re.fullmatch(r"[a-zA-Z_:][a-zA-Z0-9_:]*", name) else quote(name)


def _duration(span: timedelta) -> str:
    return promql.display_duration(span)
