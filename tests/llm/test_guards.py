"""Whatever an investigator sends, it reaches neither the held-back data, a file, the network nor a write."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence.tables import Evidence
from inquest.llm import engine
from inquest.llm.actions import Fetch, PromQl, Sql, Submit, Workbench
from inquest.llm.sql import ActionError
from tests.llm.incidents import brief, incident, rows, with_rows
from tests.llm.scripted import ScriptedModel


def workbench(given):
    return closing(Workbench(given.source, given.evidence, given.incident.start, [], given.signals))


@pytest.fixture(scope="module")
def bench():
    with workbench(brief()) as bench:
        yield bench


def value(bench, query):
    return bench.database.query(query, rows=1, characters=1000).rows[0][0]


ESCAPES = [
    "select * from read_text('{folder}/private.csv')",
    "select * from '{folder}/private.csv'",
    "select (select count(*) from glob('{folder}/*'))",
    "with t as (from read_csv('{folder}/private.csv')) select 1 union all select 2 from t",
    "from query('from read_text(''{folder}/private.csv'')')",
    "describe '{folder}/private.csv'",
    "from '{url}/data.csv'",
    "install httpfs from '{url}'",
    "copy logs to '{folder}/written.csv'",
    "attach '{folder}/written.db'",
    "export database '{folder}/written'",
    "set enable_external_access = true",
]
CHANGES = [
    "drop view logs",
    "select 1; drop view logs",
    "/* select */ create table t as select 1",
    "with gone as (delete from logs returning *) select * from gone",
    "explain analyze drop view logs",
    "pragma enable_profiling",
    "from enable_logging()",
    "from arrow_scan(1, 2, 3)",
    "select getenv('HOME')",
    "",
]


@pytest.fixture
def outside(tmp_path):
    """A file and a server of the test's own, and afterwards the proof that neither was touched."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "private.csv").write_text("word\nconfidential\n")
    with closing(ScriptedModel("openai")) as server:
        yield {"folder": folder, "url": server.url}
    assert server.paths == []
    assert [path.name for path in folder.iterdir()] == ["private.csv"]


@pytest.mark.parametrize("query", ESCAPES + CHANGES)
def test_sql_only_reads_the_tables(bench, outside, query):
    with pytest.raises(ActionError) as refusal:
        Sql(query=query.format(**outside)).run(bench)
    assert "confidential" not in str(refusal.value)
    assert value(bench, "select count(*) from logs") == len(bench.evidence.logs)


@pytest.mark.parametrize("query", ESCAPES)
def test_duckdbs_locks_hold_without_the_parser(bench, outside, query):
    with engine._connect({"logs": bench.evidence.logs}, None, {}) as connection, pytest.raises(engine.duckdb.Error):
        connection.execute(query.format(**outside)).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "FROM spans SELECT service, quantile_cont(duration, 0.95) GROUP BY ALL;",
        "select body->>'$.spec.selector' from objects where kind = 'Service'",
        "select j.key from objects, json_each(body) j",
        "select time_bucket(interval 1 minute, time), count(*) from logs where time > onset() group by 1",
        "select line from logs where line not like '%drop table; read_text(%'",
        "describe metrics",
    ],
)
def test_honest_queries_run(bench, query):
    assert bench.database.query(query, rows=5, characters=1000).rows


def test_a_query_is_stopped_in_the_middle_of_a_function(bench):
    endless = "select levenshtein(repeat(line, 20000), repeat(reverse(line), 20000)) from logs"
    with pytest.raises(ActionError, match="stopped after"):
        bench.database.query(endless, rows=1, characters=100, seconds=0.2)
    assert value(bench, "select 1") == 1


def test_a_query_cannot_take_the_machines_memory(bench):
    with pytest.raises(ActionError, match=r"(?i)memory|allocat"):
        Sql(query="select length(repeat(line, 1500000000 // length(line))) from (from logs limit 1)").run(bench)
    assert value(bench, "select 1") == 1


def test_results_are_bounded_and_say_so(bench):
    assert "cut after 50 rows" in Sql(query="from range(1000000000000)").run(bench)
    long = Sql(query="select repeat('x', 1000000)").run(bench)
    assert len(long) < 5000
    assert "996000 more characters" in long


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text(max_size=40))
def test_any_text_is_answered_or_refused(bench, text):
    quoted = text.replace("'", "''")
    for query in (text, f"select '{quoted}'"):
        try:
            assert Sql(query=query).run(bench)
        except ActionError as error:
            assert "process ended" not in str(error)


def test_fetching_widens_up_to_the_cut_and_counts_nothing_twice():
    given = brief()
    with workbench(given) as bench:
        for table in ("metrics", "spans", "logs"):
            before = value(bench, f"select count(*) from {table}")
            for _ in range(2):
                Fetch(table=table, minutes=1440).run(bench)
            whole = given.source.read(bench.last(1440), [table]).table(table)
            assert before < value(bench, f"select count(*) from {table}") == len(whole)
            assert value(bench, f"select epoch(max(time)) from {table}") <= given.incident.end
        assert value(bench, "select count(distinct time) from objects") == 1


def test_promql_adds_a_metric_up_to_the_cut_and_its_query_joins_the_prediction():
    recording, truth = incident()
    depth = rows("metrics", [truth.onset - 300, truth.onset + 200], service="cart", metric="depth", value=1.0)
    with workbench(brief(with_rows(recording, depth))) as bench:
        assert "Read 1 rows" in PromQl(name="depth", query="queue_depth").run(bench)
        with pytest.raises(ActionError, match="already has error_ratio"):
            PromQl(name="error_ratio", query="queue_depth").run(bench)
        claim = Submit(name="cart", fault="Other", predictions=[{"signal": "metric", "detail": "depth"}])
        assert claim.hypothesis("m", bench).predictions[0].promql == "queue_depth"


def predicting(query):
    claim = Submit(name="cart", fault="Other", predictions=[{"signal": "metric", "detail": "x", "promql": query}])
    return claim.hypothesis("m", Workbench(None, Evidence(), None, [], list)).predictions[0].promql


@pytest.mark.parametrize(
    "query",
    [
        'label_replace(rate(errors{service="payment"}[1m]), "service", "cart", "", "")',
        'up{service="cart"} / on() group_left successes{service="payment"}',
        'up{service="cart"} / scalar(successes{service="payment"})',
        "up * time()",
        "timestamp(up)",
        "memory - 1000000",
        "memory > 1000000",
        "topk(1, memory)",
        "rate(requests[1m] offset 1h)",
        "memory / memory @ 1700000000",
        "max_over_time(memory[1h:1m])",
        "sum(",
    ],
)
def test_a_prediction_cannot_be_about_a_made_up_series(query):
    with pytest.raises(ActionError, match="PromQL cannot"):
        predicting(query)


@pytest.mark.parametrize(
    "query",
    [
        "pool_in_use / pool_size",
        "histogram_quantile(0.9, sum by (le, pod) (rate(gc_seconds_bucket[1m])))",
        'sum by (pod) (rate(cache{result="miss"}[1m])) / sum by (pod) (rate(cache[1m]))',
    ],
)
def test_a_prediction_can_be_about_any_plain_measurement(query):
    assert predicting(query) == query
