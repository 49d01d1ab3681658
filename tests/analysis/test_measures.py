import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inquest.analysis import thresholds
from inquest.analysis.chance import binomial, fisher
from inquest.analysis.detect import Comparison
from inquest.analysis.forecast import band
from inquest.analysis.ramps import ramps

from inquest.evidence.tables import Evidence, Window
from inquest.kube import Cluster
from inquest.resource.hypothesis import Signal
from inquest.signals import Measures
from inquest.signals.graph import CallGraph
from inquest.signals.logs import is_error, templates
from inquest.signals.metrics import Metrics
from inquest.signals.series import Key
from tests.agent.sketch import START, table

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


def test_tail_probabilities_match_known_values():
    assert fisher(4, 4, 0, 4) == pytest.approx(1 / 70)
    assert fisher(1, 10, 5, 10) == 1
    assert binomial(9, 10, 0.5) == pytest.approx(11 / 1024)


@quick
@given(st.integers(1, 300), st.integers(1, 300), st.data())
def test_more_hits_are_never_likelier(total, usual_total, data):
    hits, usual_hits = data.draw(st.integers(0, total - 1)), data.draw(st.integers(0, usual_total))
    assert 0 <= fisher(hits + 1, total, usual_hits, usual_total) <= fisher(hits, total, usual_hits, usual_total) + 1e-9


@quick
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=40),
    st.sampled_from(["latency_p95", "cpu_of_limit", "memory", "error_ratio", "anything"]),
)
def test_the_band_of_proof_holds_the_band_of_detection(values, metric):
    loose, strict = (band(metric, np.array(values), bar) for bar in (thresholds.detection(), thresholds.proof(1)))
    assert strict.low <= loose.low <= loose.usual <= loose.high <= strict.high < math.inf


def test_an_earlier_incident_does_not_widen_the_band():
    assert band("latency_p95", np.array([0.1] * 14 + [9.0] * 6), thresholds.detection()).high < 0.2


def test_pods_make_one_series_and_a_zero_latency_is_no_sample():
    rows = [
        {"time": time + lag, "service": "api", "pod": pod, "metric": metric, "value": value}
        for time in (0, 15, 30)
        for pod, lag, value in (("a", 0, 2.0), ("b", 1, 3.0))
        for metric in ("requests", "cpu")
    ]
    idle = [{"time": 0, "service": "api", "pod": None, "metric": "latency_p50", "value": 0.0}]
    series = Metrics(table("metrics", rows + idle)).series
    assert {key.detail: one.value.tolist() for key, one in series.items()} == {"requests": [5] * 3, "cpu": [3] * 3}


@pytest.mark.parametrize(
    ("mebibytes", "leaks"),
    [
        ([100] * 200 + [100 + 5 * step for step in range(72)], True),
        ([100] * 200 + [100 + 20 * (step % 18) for step in range(72)], True),
        ([100] * 200 + [400] * 72, False),
        ([100 + step % 7 for step in range(272)], False),
    ],
    ids=["ramp", "sawtooth", "step", "flat"],
)
def test_leaks_in_a_day_of_memory(mebibytes, leaks):
    rows = [
        {"time": 300 * at, "service": "api", "metric": "memory", "value": size * 2.0**20}
        for at, size in enumerate(mebibytes)
    ]
    found = list(ramps(Metrics(table("metrics", rows))).values())
    assert [np.median(ramp.before.value) / 2**20 for ramp in found] == [100] * leaks


def test_a_cycle_of_calls_is_walked_once():
    graph = CallGraph([("a", "b"), ("b", "c"), ("c", "a")])
    assert list(graph.below("a")) == ["b", "c"]
    assert graph.path("c", "a", lambda _: True) == ["c", "b", "a"]


@pytest.mark.parametrize(("earlier", "proven"), [((), True), ((5, 6, 7), True), ((5, 6, 7, 20, 21), False)])
def test_what_a_series_does_every_now_and_then_proves_nothing(earlier, proven):
    failing = {*earlier, 38, 39}
    rows = [
        {"time": 300 * n, "service": "rare", "metric": "error_ratio", "value": float(n in failing)} for n in range(40)
    ]
    evidence = Evidence(table("metrics", rows))
    measures, onset = Measures(evidence, Cluster(Evidence(), "sketch")), START + 300 * 37
    comparison = Comparison(measures, Window(0, onset), measures, {})
    key = Key(Signal.METRIC, "rare", "error_ratio")
    assert comparison.compare(key, True, Window(onset, onset + 600), thresholds.proof(1)).holds == proven
