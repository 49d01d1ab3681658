import weakref

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence import batches
from inquest.evidence.tables import Evidence, Window, conform
from inquest.kube import Cluster
from inquest.resource.hypothesis import Signal
from inquest.signals import Signals
from inquest.signals.graph import CallGraph
from inquest.signals.logs import _shorten, is_error, masked, templates
from inquest.signals.metrics import Metrics
from inquest.signals.series import Key, in_order
from tests.agent.sketch import START, table

quick = settings(max_examples=60, derandomize=True, deadline=None)


def template(*lines):
    indices, names = templates(conform("logs", pa.table({"line": pa.array(lines, pa.string())})))
    return [names[index] for index in indices]


@pytest.mark.parametrize(
    "line",
    [
        "2027-01-01T02:00:{n}Z ERROR order {n} failed after {n}ms",
        'ts=2027-01-01T02:00:{n}Z level=error msg="order {n} failed" user={who}',
        '{{"time": "02:00:{n}", "level": "error", "msg": "order {n} failed", "user": "{who}"}}',
        "ERROR order failed [customer: {who}] id=9f{n}c",
    ],
)
def test_lines_that_differ_only_in_values_share_a_template(line):
    first, second = template(line.format(n=11, who="kim"), line.format(n=52, who="lee"))
    assert first == second
    assert "failed" in first and is_error(first)


def test_the_level_decides_before_the_words():
    assert not is_error("INFO retrying after error")
    assert is_error("java.io.IOException: broken")


@quick
@given(st.lists(st.none() | st.text(max_size=80), max_size=8), st.text(max_size=80))
def test_a_template_does_not_depend_on_the_other_lines(others, line):
    assert template(*others, line)[-1] == template(line)[0]


@quick
@given(st.lists(st.text("a1#-. /", max_size=12), min_size=1, max_size=8))
def test_a_column_is_masked_as_a_single_text_is_whatever_the_batches(lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH", 3)
        assert template(*lines) == [_shorten(masked(line)) for line in lines]


@quick
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 3)), max_size=30), st.sampled_from([1, 2**40, 2**61]))
def test_rows_are_ordered_by_key_then_time_then_place(rows, scale):
    keys, time = np.array([key * scale for key, _ in rows], np.int64), np.array([time for _, time in rows], float)
    assert in_order(keys, time).tolist() == np.lexsort((time, keys)).tolist()


def test_signals_are_freed_without_the_garbage_collector():
    rows = [{"time": START, "service": "cart", "line": "ERROR no stock"}]
    signals = Signals(Evidence(logs=table("logs", rows)), Window(START - 1, START), Cluster(Evidence(), "shop"))
    assert Key(Signal.LOG, "cart", "ERROR no stock") in signals.series
    alive = weakref.ref(signals)
    del signals
    assert alive() is None


def test_pods_make_one_series_and_a_zero_latency_is_no_sample():
    rows = [
        {"time": time + lag, "service": "api", "pod": pod, "metric": metric, "value": value}
        for time in (0, 15, 30)
        for pod, lag, value in (("a", 0, 2.0), ("b", 1, 3.0))
        for metric in ("requests", "memory")
    ]
    idle = [{"time": 0, "service": "api", "pod": None, "metric": "latency_p50", "value": 0.0}]
    series = Metrics(table("metrics", rows + idle)).series
    assert {key.detail: one.value.tolist() for key, one in series.items()} == {"requests": [5] * 3, "memory": [3] * 3}


def test_a_cycle_of_calls_is_walked_once():
    graph = CallGraph([("a", "b"), ("b", "c"), ("c", "a")])
    assert list(graph.below("a")) == ["b", "c"]
    assert graph.path("c", "a", lambda _: True) == ["c", "b", "a"]
