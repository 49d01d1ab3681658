"""Which PromQL may stand in a prediction.

Any query may be used to look. But a query can also relabel the culprit's errors as a bystander's, rise with the clock,
or blow noise up by subtracting its mean, and a prediction about such a series would pass. So a prediction's query must
be a plain measurement: series, their rates and quantiles, aggregates, and ratios of series with the same labels.
Nor may it take a name such as `error_ratio`, which triage would read as a proof of failures.
"""

import promql_parser as promql

from inquest.catalog.signals import signal
from inquest.llm.sql import ActionError

FUNCTIONS = frozenset(
    {"rate", "irate", "increase", "histogram_quantile", "histogram_avg", "histogram_count", "histogram_sum"}
    | {f"{name}_over_time" for name in ("avg", "min", "max", "sum", "last", "quantile")}
)
AGGREGATES = frozenset({"sum", "avg", "min", "max"})


def require_plain(name: str, query: str) -> None:
    if signal(name):
        raise ActionError(f"The name {name} has a fixed meaning. Give the PromQL query another.")
    try:
        tree = promql.parse(query)
    except ValueError as error:
        raise ActionError(f"The prediction's PromQL cannot be parsed: {error}") from None
    promql.walk(tree, _check)


def _check(node: promql.Expr) -> None:
    match node:
        case promql.Call() if node.func.name not in FUNCTIONS:
            used = node.func.name
        case promql.AggregateExpr() if str(node.op) not in AGGREGATES:
            used = str(node.op)
        case promql.BinaryExpr() if str(node.op) != "/":
            used = str(node.op)
        case promql.BinaryExpr() if node.modifier and node.modifier.matching:
            used = "on or ignoring"
        case promql.VectorSelector() if node.offset or node.at:
            used = "offset or @"
        case promql.MatrixSelector() if node.vector_selector.offset or node.vector_selector.at:
            used = "offset or @"
        case promql.SubqueryExpr():
            used = "a subquery"
        case _:
            return
    raise ActionError(
        f"A prediction's PromQL cannot use {used}. Use series, rate, histogram_quantile, sum, avg, min, max and /."
    )
