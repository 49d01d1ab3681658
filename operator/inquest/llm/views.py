"""Tables derived from spans and logs, measured as the verifier measures, so that nobody writes the joins by hand."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import Evidence, Table

DESCRIBED: dict[str, tuple[tuple[Table, ...], str]] = {
    "own_time": (("spans",), "(time service pod trace_id operation duration error own) own is less the children"),
    "transit_time": (("spans",), "(time caller callee trace_id operation duration error transit) one row a call"),
    "request_shapes": (("spans",), "(time service trace_id operation spans error shape) a trace in one service"),
    "log_templates": (("logs",), "(time service pod trace_id line template)"),
    "exceptions": (("spans", "logs"), "(time service pod trace_id operation exception)"),
}
"""Each view, with the tables that it comes from, and its line in the briefing."""
QUERIES = {
    "request_shapes": """select min(time) as time, service, trace_id, arg_min(operation, time) as operation,
        count(*) as spans, coalesce(bool_or(error), false) as error,
        string_agg(distinct operation, ', ' order by operation) as shape
        from spans where trace_id is not null group by service, trace_id""",
    "exceptions": """select time, service, pod, trace_id, operation,
        concat_ws(': ', exception, message) as exception from spans where coalesce(exception, message) is not null
        union all select time, service, pod, trace_id, null, exception from logs where exception is not null""",
}
"""The views that SQL alone gives."""


def _dated(table: pa.Table) -> pa.Table:
    return table.filter(pc.and_(table["time"].is_valid(), table["service"].is_valid()))


def _times(evidence: Evidence) -> dict[str, pa.Table]:
    from inquest.signals.series import identify
    from inquest.signals.traces import Traces, distinct

    spans = distinct(_dated(evidence.spans))
    traces = Traces(spans, identify(spans["trace_id"])[0], str)
    rows = spans.select(["time", "service", "pod", "trace_id", "operation", "duration", "error"])
    rows = rows.set_column(4, "operation", pa.array(traces.operations, pa.string()).take(traces.operation))
    is_call = traces.answered | traces.unanswered
    calls = rows.filter(is_call).rename_columns({"service": "caller"})
    calls = calls.append_column("callee", pa.array(traces.names, pa.string()).take(_or_null(traces.callee[is_call])))
    return {
        "own_time": rows.append_column("own", pa.array(traces.own_time)).filter(~is_call),
        "transit_time": calls.append_column(
            "transit", pa.array(traces.own_time[is_call], mask=traces.unanswered[is_call])
        ),
    }


def _or_null(indices: np.ndarray) -> pa.Array:
    return pa.array(indices, mask=indices < 0)


def _templates(evidence: Evidence) -> dict[str, pa.Table]:
    from inquest.signals.logs import Logs

    lines = evidence.logs
    logs = Logs(lines.set_column(0, "time", lines["time"].fill_null(0)), np.empty(0, np.int64))
    templates = pa.array(logs.templates, pa.string()).take(logs.template)
    return {
        "log_templates": lines.select(["time", "service", "pod", "trace_id", "line"]).append_column(
            "template", templates
        )
    }


MEASURED: dict[str, Callable[[Evidence], dict[str, pa.Table]]] = {
    "own_time": _times,
    "transit_time": _times,
    "log_templates": _templates,
}
"""The views that take time to build, and so are built when a query first names them."""
