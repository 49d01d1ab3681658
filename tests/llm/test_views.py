"""The SQL views, on a trace whose times are known."""

from contextlib import closing

import pytest

from inquest.evidence.tables import Evidence
from inquest.llm import views
from inquest.llm.sql import Database
from tests.llm.incidents import rows

EVIDENCE = rows(
    "spans",
    [100.0, 100.1, 100.2, 100.7],
    trace_id="t",
    span_id=["a", "b", "c", "d"],
    parent_id=[None, "a", "b", "a"],
    service=["web", "web", "cart", "web"],
    kind=["server", "client", "server", "client"],
    operation=["GET /", "call", "get", "select"],
    peer=[None, "cart", None, "db"],
    duration=[1.0, 0.5, 0.2, 0.1],
    exception=[None, None, "KeyError", None],
) + rows("logs", [100.0, 101.0], service="cart", line=["took 5 ms", "took 71 ms"], exception=[None, "OSError: full"])


def test_each_view_gives_what_the_trace_shows():
    expected = {
        "select service, round(own, 3) from own_time order by 1": [["cart", 0.2], ["web", 0.4]],
        "select caller, callee, round(transit, 3) from transit_time order by 2": [
            ["web", "cart", 0.3],
            ["web", "db", None],
        ],
        "select operation, spans, shape from request_shapes where service = 'web'": [
            ["GET /", 3, "GET /, call, select"]
        ],
        "select template from log_templates order by time limit 1": [["took <*> ms"]],
        "select exception from exceptions order by 1": [["KeyError"], ["OSError: full"]],
    }
    with closing(Database(EVIDENCE)) as database:
        assert {query: database.query(query, rows=9, characters=999).rows for query in expected} == expected


@pytest.mark.parametrize("evidence", [EVIDENCE, Evidence()], ids=["rows", "empty"])
def test_the_briefing_names_columns_that_exist(evidence):
    selects = (
        f"(select count(*) from (select {', '.join(text[1:].partition(')')[0].split())} from {name}))"
        for name, (_, text) in views.DESCRIBED.items()
    )
    with closing(Database(evidence)) as database:
        [counts] = database.query(f"select {', '.join(selects)}", rows=1, characters=999).rows
    assert counts == [2 if len(evidence.spans) else 0] * len(views.DESCRIBED)
