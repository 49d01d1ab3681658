import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.signals.graph import CallGraph
from inquest.signals.logs import is_error, templates
from inquest.signals.metrics import Metrics
from tests.agent.sketch import table

quick = settings(max_examples=60, derandomize=True, deadline=None)


def template(*lines):
    indices, names = templates(pa.chunked_array([lines], pa.string()))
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
