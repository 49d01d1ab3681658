"""Confines a stranger's PromQL to one namespace and to the past.

The query is parsed, each selector gains matchers, and the tree is printed again. The printer does not quote every
name that it should, so its output is parsed once more, and is sent only if it says exactly the same.
"""

from collections.abc import Callable
from datetime import timedelta

import promql_parser as promql
from promql_parser import Matcher, Matchers

from inquest.errors import SourceError
from inquest.sources.scope import quote

MAX_LENGTH = 2000  # The parser recurses, so a query's depth must be bounded. Dashboards' longest are shorter.
MAX_SELECTORS = 20
MAX_REACH = timedelta(days=8)  # For a range or an offset: enough to compare with last week.
MAX_SUBQUERY_STEPS = 11_000  # What Prometheus allows a range query.


def selectors(query: str) -> list[promql.VectorSelector]:
    found: list[promql.VectorSelector] = []

    def visit(node: promql.Expr) -> None:
        selector = node.vector_selector if isinstance(node, promql.MatrixSelector) else node
        if isinstance(selector, promql.VectorSelector):
            found.append(selector)

    promql.walk(_parse(query), visit)
    if len(found) > MAX_SELECTORS:
        raise SourceError(f"The query has over {MAX_SELECTORS} selectors.")
    return found


def confine(query: str, matchers: Callable[[str | None], list[Matcher]]) -> str:
    """The query with `matchers(metric)` added to each selector."""
    confined = _print(query, matchers)
    try:
        faithful = _print(confined, matchers) == confined
    except SourceError:
        faithful = False
    if not faithful:
        raise SourceError("The query cannot be confined. Use only plain label names, and a shorter query.")
    return confined


def reach(query: str) -> float:
    """How many seconds before its own time a sample of the query may draw on, at most, beyond a plain selector's."""
    spans: list[timedelta] = []

    def visit(node: promql.Expr) -> None:
        spans.append(getattr(node, "range", None) or timedelta())
        spans.append(getattr(getattr(node, "vector_selector", node), "offset", None) or timedelta())

    promql.walk(_parse(query), visit)
    nested = any(":" in part.partition("]")[0] for part in query.split("[")[1:])
    return (sum(spans, timedelta()) if nested else max(spans[::2]) + max(spans[1::2])).total_seconds()


def is_vector(query: str) -> bool:
    try:
        promql.parse(f"topk(1, {query})")
    except ValueError:
        return False
    return True


def _parse(query: str) -> promql.Expr:
    if len(query) > 4 * MAX_LENGTH or query.count("(") + query.count("-") + query.count("+") > MAX_LENGTH // 10:
        raise SourceError("The query is too long.")
    try:
        return promql.parse(query)
    except ValueError as error:
        raise SourceError(f"The query is not PromQL: {str(error)[:200]}.") from error


def _print(query: str, matchers: Callable[[str | None], list[Matcher]]) -> str:
    def restrict(selector: promql.VectorSelector) -> promql.VectorSelector:
        _check_time(selector)
        if selector.matchers.or_matchers:
            raise SourceError("The query has `or` inside a selector, which is not PromQL.")
        every = {(m.name, str(m.op), m.value): m for m in (*selector.matchers.matchers, *matchers(selector.name))}
        selector.matchers = Matchers([Matcher(m.op, m.name, quote(m.value)[1:-1]) for m in every.values()])
        return selector

    def visit(node: promql.Expr) -> promql.Expr | None:
        if isinstance(node, promql.VectorSelector):
            return restrict(node)
        if isinstance(node, promql.MatrixSelector):
            _check_time(node)
            node.vector_selector = restrict(node.vector_selector)
        elif isinstance(node, promql.StringLiteral):
            node.val = quote(node.val)[1:-1]
        elif isinstance(node, promql.SubqueryExpr):
            _check_time(node)
            if node.range and node.step and node.range / node.step > MAX_SUBQUERY_STEPS:
                raise SourceError(f"A subquery has over {MAX_SUBQUERY_STEPS} steps.")
        elif isinstance(node, promql.Call) and node.func.name == "info":
            raise SourceError("info() joins series that no selector names, so it cannot be confined.")
        return node

    return str(promql.transform(_parse(query), post_visit=visit))


def _check_time(node: promql.Expr) -> None:
    offset = getattr(node, "offset", None) or timedelta()
    if getattr(node, "at", None) or offset < timedelta():
        raise SourceError("`@` and negative offsets could reach past the window, so they are not allowed.")
    if max(offset, getattr(node, "range", None) or timedelta()) > MAX_REACH:
        raise SourceError(f"Ranges and offsets are limited to {MAX_REACH.days} days.")
