"""Both ends testify, siblings are compared, and silence is passed on."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from inquest.attribution import shares
from inquest.attribution.waiting import behind
from inquest.signals.graph import CallGraph
from inquest.symptom import HarmKind, harms
from tests.agent.sketch import CLIENTS, ONSET, START, Trouble, causes, diagnose, inquire, record

LOST = "server closed the connection unexpectedly"


def with_database(troubles, *tables):
    return diagnose(troubles, *tables, database=True)


def test_when_one_client_of_a_database_fails_it_is_the_client():
    assert causes(with_database({"billing": Trouble(query_error=LOST)})) == {("billing", "Errors")}


def test_when_all_of_them_fail_it_is_the_database():
    diagnosis = with_database(
        {name: Trouble(query_error=LOST, fails=0.0, pod=number) for number, name in enumerate(CLIENTS)}
    )
    assert [cause.name for cause in diagnosis.causes] == ["db"]


def test_an_error_that_only_a_server_gives_is_the_servers():
    diagnosis = with_database({"billing": Trouble(query_error="cannot execute INSERT in a read-only transaction")})
    assert causes(diagnosis) == {("db", "DatabaseReadOnly")}
    assert "read-only transaction" in diagnosis.causes[0].account


def test_a_clients_own_pool_is_not_the_databases_fault():
    diagnosis = with_database({"billing": Trouble(query_time=0.3, query_error="QueuePool limit of size 5 reached")})
    assert causes(diagnosis) == {("billing", "PoolExhausted")}


def test_a_pool_that_a_lock_has_filled_is_the_locks_fault():
    troubles = {
        "billing": Trouble(query_error="QueuePool limit of size 5 reached"),
        "db": Trouble(gauges={"db_lock_waits": 9}),
    }
    assert causes(with_database(troubles)) == {("db", "LockContention")}


def test_one_statement_that_became_slow_is_quoted():
    diagnosis = with_database({"stock": Trouble(query_time=0.2)})
    assert causes(diagnosis) == {("db", "SlowQuery")}
    assert CLIENTS["stock"] in diagnosis.causes[0].account


def test_many_more_statements_are_the_callers_doing():
    assert causes(with_database({"stock": Trouble(queries=40)})) == {("stock", "ExcessQueries")}


def test_a_caller_that_gives_up_on_a_callee_that_is_as_fast_as_ever_is_at_fault():
    assert causes(diagnose({"orders": Trouble(timeout=0.004)})) == {("orders", "TimeoutTooShort")}


def test_a_caller_that_gives_up_on_a_callee_that_became_slow_is_not():
    troubles = {"orders": Trouble(timeout=0.2, start=0), "stock": Trouble(slow=0.4)}
    assert causes(diagnose(troubles)) == {("stock", "Latency")}


def test_a_service_that_hangs_passes_the_blame_to_the_lock_that_it_waits_for():
    troubles = {"stock": Trouble(hangs=True), "db": Trouble(gauges={"db_lock_waits": 9})}
    assert causes(with_database(troubles)) == {("db", "LockContention")}


def test_a_service_that_hangs_is_not_confirmed_while_it_may_be_waiting():
    diagnosis = with_database({"stock": Trouble(hangs=True)}, ["spans", "logs"])
    assert (diagnosis.causes, diagnosis.suspects[0].name) == ([], "stock")
    assert "may be waiting for db" in diagnosis.suspects[0].account


def test_a_service_that_hangs_and_calls_nothing_is_confirmed():
    assert causes(diagnose({"stock": Trouble(hangs=True)})) == {("stock", "Unreachable")}


def test_without_spans_a_services_own_time_is_not_told_from_that_of_its_calls():
    diagnosis = diagnose({"orders": Trouble(slow=0.4)}, ["metrics", "calls"])
    assert (diagnosis.causes, diagnosis.suspects[0].name) == ([], "orders")


def test_a_pool_that_is_used_up_is_not_put_down_to_a_database_that_is_a_little_slower():
    troubles = {
        "billing": Trouble(query_time=0.45, query_error="QueuePool limit of size 5 reached"),
        "stock": Trouble(query_time=0.025),
    }
    assert ("billing", "PoolExhausted") in causes(with_database(troubles))


@pytest.mark.parametrize(("query_time", "found"), [(0.02, set()), (0.45, {"db"})])
def test_a_database_explains_a_backlog_only_if_it_is_slow_enough_to_hold_the_consumer_back(query_time, found):
    troubles = {"stock": Trouble(query_time=query_time), "db": Trouble(gauges={"queue_length": lambda t: t - ONSET})}
    view = inquire(record(troubles, database=True, symptom="the queue is growing")).look()["view"]
    [backlog] = [harm for harm in harms(view) if harm.kind is HarmKind.BACKLOG]
    assert {share.name for share in shares(view, backlog) if share.fraction > 0.5} & {"db"} == found


def test_a_service_that_fails_on_what_a_lagging_replica_tells_it_is_not_at_fault():
    troubles = {
        "stock": Trouble(fails=0.8, slow=0.3, exception="LookupError: item not found"),
        "db": Trouble(gauges={"replica_lag": lambda time: max(time - ONSET, 0)}, start=0),
    }
    assert causes(with_database(troubles)) == {("db", "ReplicaLag")}


def test_a_caller_that_fails_on_answers_which_its_callee_never_gave_is_not_at_fault():
    diagnosis = diagnose({"billing": Trouble(bypassed=True)})
    assert [cause.name for cause in diagnosis.causes] == ["billing"]
    assert "DecodeError" in diagnosis.causes[0].account


def test_two_services_that_fail_alike_on_one_callees_answers_are_not_at_fault():
    recording = record({}, database=True)
    rows = recording.evidence.spans.to_pylist()
    for row in rows:
        late = row["time"].timestamp() >= START + ONSET and row["kind"] == "server" and row["service"] != "search"
        if late:
            row.update(error=True, exception="KeyError" if row["service"] in CLIENTS else None)
    spans = pa.Table.from_pylist(rows, recording.evidence.spans.schema)
    failed = pc.is_in(spans["span_id"], spans.filter(spans["error"])["parent_id"])
    spans = spans.set_column(spans.column_names.index("error"), "error", pc.or_kleene(spans["error"], failed))
    recording.evidence = replace(recording.evidence, spans=spans)
    assert [cause.name for cause in inquire(recording).finish().causes] == ["db"]


def test_lookups_that_fail_in_one_service_only_do_not_convict_the_clusters_dns():
    lost = Trouble(
        unreachable="dial tcp: lookup {} on 10.96.0.10:53: read udp 10.1.0.4:4321->10.96.0.10:53: i/o timeout"
    )
    assert diagnose({"stock": lost, "billing": lost}).causes == []


def test_a_service_that_hangs_passes_no_blame_to_a_busy_database_while_its_other_dependency_fails():
    troubles = {"stock": Trouble(fails=1.0), "db": Trouble(gauges={"db_lock_waits": 9})}
    view = inquire(record(troubles, database=True)).look()["view"]
    view.graph = CallGraph({("orders", "db"), ("orders", "stock")})
    place = behind(view, "orders", seconds=1.0)
    assert (place.name, place.doubt) == ("db", "orders could also be waiting for stock")
