"""Who adds the load that fills a service's workers."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.agent.sketch import END, ONSET, Trouble, causes, inquire, record, table


def overloaded(requests):
    """Calls to stock wait outside it, and orders gives up on them."""
    stock = Trouble(transit=1.0, gauges={"requests": requests, "in_flight": 8})
    return with_usual(record({"stock": stock, "orders": Trouble(timeout=0.5, start=0)}), "in_flight", 0)


def with_usual(recording, metric, value):
    rows = [{"time": time, "service": "stock", "metric": metric, "value": value} for time in range(10, ONSET, 10)]
    metrics = pa.concat_tables([table("metrics", rows), recording.evidence.metrics])
    recording.evidence = replace(recording.evidence, metrics=metrics)
    return recording


@pytest.mark.parametrize(("requests", "cause"), [(7.0, ("orders", "RetryStorm")), (2.0, ("stock", "WorkersBusy"))])
def test_a_caller_is_blamed_only_if_its_failing_calls_multiply(requests, cause):
    assert causes(inquire(overloaded(requests)).finish()) == {cause}


@pytest.mark.parametrize(("client", "culprit"), [("exporter", "exporter"), ("search", "stock")])
def test_a_client_whose_requests_hold_the_workers_is_blamed_unless_it_serves_requests_itself(client, culprit):
    recording = overloaded(2.0)
    spans = []
    for time in range(ONSET, END - 3):
        call = {"time": time, "duration": 2.0, "trace_id": f"x{time}", "operation": "GET /all", "error": False}
        spans.append(call | {"span_id": f"c{time}", "service": client, "kind": "client", "peer": "stock"})
        spans.append(call | {"span_id": f"v{time}", "parent_id": f"c{time}", "service": "stock", "kind": "server"})
    both = pa.concat_tables([recording.evidence.spans, table("spans", spans)])
    recording.evidence = replace(recording.evidence, spans=both.take(pc.sort_indices(both["time"])))
    [cause] = inquire(recording).finish().causes
    assert (cause.name, cause.fault) == (culprit, "WorkersBusy")
    assert "GET /all began" in cause.account
