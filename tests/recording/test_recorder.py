"""The recorder, against a scripted source whose every answer is known."""

import json
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inquest.evidence.citing import query_command
from inquest.evidence.recording import Recorder, Recording
from inquest.evidence.tables import TELEMETRY, Coverage, Evidence, Gap, Window, conform
from inquest.resource.spec import Spec

T = 1_772_366_400


def at(seconds):
    return datetime.fromtimestamp(T + seconds, UTC)


def window(start, end):
    return Window(T + start, T + end)


def table(name, rows):
    return conform(name, pa.Table.from_pylist(rows)) if rows else Evidence().table(name)


class Scripted:
    """Each second has a span, and the same line twice. Metrics are sampled backwards from the window's end."""

    namespace, live = "shop", True

    def __init__(self):
        self.clock, self.step, self.failing = T + 100.0, 10, False

    def now(self):
        return self.clock

    def read(self, window, tables=TELEMETRY, focus=None):
        seconds = range(int(window.start - T) + 1, int(window.end - T) + 1)
        services = tuple(focus or ("a", "b"))
        events = [{"time": at(second), "service": name} for second in seconds for name in services]
        evidence = self._series("cpu", window, self.step) + Evidence(
            spans=table("spans", [each | {"span_id": f"{each['service']}{each['time']}"} for each in events]),
            calls=table("calls", [{"caller": "a", "callee": "b"}]),
            coverage=(Coverage("spans", "jaeger", window, focus and services),),
        )
        if self.failing:
            return evidence + Evidence(gaps=(Gap("logs", "Loki timed out."),))
        lines = table("logs", [each | {"line": "again"} for each in events * 2])
        return evidence + Evidence(logs=lines, coverage=(Coverage("logs", "loki", window, focus and services),))

    def history(self, window):
        return self._series("memory", window, 300)

    def metric(self, name, promql, window):
        return self._series(name, window, len(promql))

    def state(self, not_before=None):
        row = {"time": at(self.clock - T), "kind": "Pod", "name": "a-1", "body": json.dumps({"at": self.clock})}
        gaps = (Gap("objects", "Nodes are forbidden.", "Node"),) if self.failing else ()
        return Evidence(objects=table("objects", [row]), gaps=gaps)

    def _series(self, name, window, step):
        seconds = sorted(range(int(window.end - T), int(window.start - T), -step))
        rows = [{"time": at(second), "service": "a", "metric": name, "value": second} for second in seconds]
        return Evidence(table("metrics", rows), coverage=(Coverage("metrics", "prometheus", window, step=step),))


@pytest.fixture
def source():
    return Scripted()


@pytest.fixture
def recorder(source):
    return Recorder(source)


@pytest.fixture
def replay(recorder, tmp_path):
    def replay(cut=None):
        recorder.recording(Spec(), cut).save(tmp_path)
        return Recording.open(tmp_path)

    return replay


def events(evidence):
    return {name: sorted(map(repr, evidence.table(name).to_pylist())) for name in ("spans", "logs", "calls")}


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30), st.sampled_from([None, ["a"]])), min_size=1, max_size=4)
)
def test_each_read_replays_with_the_same_events_however_reads_overlap(asked):
    recorder = Recorder(Scripted())
    windows = [window(start, start + length) for start, length, _ in asked]
    live = [recorder.read(each, focus=focus) for each, (*_, focus) in zip(windows, asked, strict=True)]
    recording = recorder.recording(Spec(), None)
    for each, (*_, focus), seen in zip(windows, asked, live, strict=True):
        again = recording.read(each)
        if focus:
            again = replace(again, **{n: again.table(n).filter(pa.compute.field("service") == "a") for n in TELEMETRY})
        assert events(again) == events(seen)


class Shifting(Scripted):
    """Every read takes another sample, marks other traces, and finds other values."""

    reads = 0

    def read(self, window, tables=TELEMETRY, focus=None):
        self.reads += 1
        self.step, self.failing = 5 * (1 + self.reads % 2), self.reads % 3 == 0
        whole = super().read(window, tables, focus)
        spans = [
            row | {"found_by": "slow" if (index + self.reads) % 3 == 0 else None}
            for index, row in enumerate(whole.spans.to_pylist()[self.reads % 2 :: 2][::-1])
        ]
        metrics = [row | {"value": row["value"] + self.reads / 7} for row in whole.metrics.to_pylist()]
        return replace(
            whole, spans=table("spans", spans), metrics=table("metrics", metrics), logs=whole.logs[self.reads :]
        )


def same(one, other):
    return one == replace(other, coverage=one.coverage) and set(one.coverage) == set(other.coverage)


@settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.integers(1, 30), st.sampled_from([None, ["a"], ["b", "a"]])),
        min_size=2,
        max_size=5,
        unique_by=lambda each: each[:2],
    )
)
def test_a_read_replays_exactly_though_other_reads_saw_its_time_differently(tmp_path_factory, asked):
    recorder, folder = Recorder(Shifting()), tmp_path_factory.mktemp("recording")
    reads = [(window(start, start + length), TELEMETRY, focus) for start, length, focus in asked]
    live = [recorder.read(*read) for read in reads]
    recorder.recording(Spec(), None).save(folder)
    recording = Recording.open(folder)
    assert all(same(seen, recording.read(*read)) for read, seen in zip(reads, live, strict=True))
    spans = recording.evidence.spans
    assert len(spans["span_id"].unique()) == len(spans)
    sampled = {row["span_id"] for seen in live for row in seen.spans.to_pylist() if not row["found_by"]}
    assert {row["span_id"] for row in spans.to_pylist() if not row["found_by"]} == sampled


def test_a_replay_whose_clock_is_past_the_last_poll_gets_that_poll_alone(tmp_path):
    recorder = Recorder(Shifting())
    *_, last = (recorder.read(window(50, end), focus=["a"]) for end in range(55, 95))
    recorder.recording(Spec(), None).save(tmp_path)
    assert same(last, Recording.open(tmp_path).read(window(50, 100), focus=["a"]))
    (tmp_path / "spans.parquet").unlink()
    without = Recording.open(tmp_path).read(window(50, 100), ["spans"], ["a"])
    assert (len(without.spans), without.coverage, [gap.unset for gap in without.gaps]) == (0, (), [True])


def test_a_read_that_reached_to_the_present_is_repeated_though_later_ones_went_further(source, recorder, replay):
    first = recorder.read(window(60, 100))
    source.clock += 30
    recorder.read(window(90, 130))
    assert events(replay().read(window(60, 130))) == events(first)


def test_coverage_claims_only_what_was_read(recorder, replay):
    for start, end, focus in ((0, 10, None), (5, 20, None), (40, 50, None), (20, 40, ["a"])):
        recorder.read(window(start, end), focus=focus)
    assert {(each.window, each.services) for each in replay().evidence.coverage if each.table == "logs"} == {
        (window(0, 20), None),
        (window(40, 50), None),
        (window(20, 40), ("a",)),
    }


def test_a_series_keeps_one_grid_at_a_time_and_the_finest(source, recorder, replay):
    recorder.read(window(60, 95))
    recorder.read(window(60, 100))
    source.step = 30
    recorder.read(window(0, 100))
    read = replay().read(window(-10, 100), ["metrics"])
    assert read.metrics["value"].to_pylist() == [10, 40, 65, 70, 80, 90, 100]
    assert {(each.window, each.step) for each in read.coverage} == {(window(0, 60), 30), (window(60, 100), 10)}


def test_a_gap_returns_only_for_its_own_time_and_not_once_it_was_mended(source, recorder, replay):
    for start, end, source.failing in ((0, 20, False), (20, 30, True), (20, 40, False), (40, 60, True)):
        recorder.read(window(start, end))
    recording = replay()
    assert recording.read(window(0, 40)).gaps == ()
    assert recording.read(window(0, 60)).gaps == (Gap("logs", "Loki timed out."),)


def test_history_and_own_queries_replay_but_stay_out_of_the_metrics(recorder, replay):
    metrics = recorder.read(window(0, 100)).metrics
    history = recorder.history(window(-3000, 100))
    queued, other = (recorder.metric("queued", promql, window(0, 100)) for promql in ("sum(queue)", "max(a_queue)"))
    recording = replay()
    assert recording.read(window(-3000, 100)).metrics == metrics
    assert recording.history(window(-3000, 100)) == history
    assert recording.metric("queued", "sum(queue)", window(0, 100)) == queued
    assert recording.metric("queued", "max(a_queue)", window(0, 100)) == other != queued
    assert "cannot run PromQL" in recording.metric("new", "up", window(0, 100)).gaps[0].message


def test_both_snapshots_the_cut_and_the_clock_replay(source, recorder, replay):
    first = recorder.state()
    source.clock, source.failing = T + 120.5, True
    second = recorder.state(T + 115)
    recording = replay(at(90))
    assert (recording.state(), recording.state(T + 115)) == (first, second)
    assert first.gaps != second.gaps
    assert not len(recording.state(T + 121).objects)
    assert (recording.manifest.cut, recording.manifest.spec.started_at, recording.now()) == (at(90), at(100), T + 120.5)


def test_a_source_that_answered_with_nothing_is_not_a_missing_source(source, recorder, replay):
    source.read = lambda window, *_: Evidence(coverage=(Coverage("logs", "loki", window),))
    live = recorder.read(window(0, 10), ["logs"])
    assert replay().read(window(0, 10), ["logs"]) == live


def cited(folder, *arguments, **tables):
    """The rows of a citation, once a real shell has split it."""
    shell = "inquest() { printf '%s\\0' \"$@\"; }; " + query_command(folder, *arguments, window(0, 10))
    words = subprocess.run(["bash", "-c", shell], capture_output=True, text=True, check=True).stdout.split("\0")
    assert words[:3] == ["query", str(folder), "--held-back"]
    database = duckdb.connect()
    for name, rows in tables.items():
        database.register(name, table(name, rows))
    return database.sql(words[3]).to_arrow_table().to_pylist()


@pytest.mark.parametrize("text", ["plain", 'it\'s "$HOME" `id` \\n !!', "100% a_b ^ {.*}", "two\nlines\x1b[2J"])
def test_a_citation_keeps_names_and_lines_as_text(text):
    logs = [
        {"time": at(second), "service": service, "line": line}
        for second in (0, 10, 11)
        for service in (text, "other")
        for line in (f"<{text} 7 end>", "1000 axb ^ {.*} 7 end")
    ]
    for detail in (text, f"{text} <*> end"):
        rows = cited(Path("my 'case'"), "logs", text, detail, logs=logs)
        assert [(row["time"], row["line"]) for row in rows] == [(at(10), f"<{text} 7 end>")]


def test_a_citation_of_spans_shows_calls_to_the_subject_too():
    span = {"time": at(5), "duration": 0.5, "error": False, "peer": None, "parent_id": None}
    spans = [
        span | {"service": "cart", "operation": "answered", "span_id": "1"},
        span | {"service": "stock", "operation": "serve", "span_id": "2", "parent_id": "1"},
        span | {"service": "cart", "operation": "refused", "span_id": "3", "peer": "stock", "error": True},
        span | {"service": "cart", "operation": "unrelated", "span_id": "4"},
    ]
    rows = cited(Path("case"), "spans", "stock", "", spans=spans)
    assert {(row["operation"], row["spans"], row["errors"], row["median_s"]) for row in rows} == {
        ("answered", 1, 0, 0.5),
        ("serve", 1, 0, 0.5),
        ("refused", 1, 1, 0.5),
    }


def test_a_citation_of_a_metric_works_for_nodes_too():
    sample = {"time": at(5), "metric": "cpu", "node": "n1"}
    metrics = [sample | {"service": "cart", "value": 1}, sample | {"service": None, "value": 2}]
    for subject, value in (("cart", 1), ("n1", 2)):
        assert [row["value"] for row in cited(Path("c"), "metrics", subject, "cpu", metrics=metrics)] == [value]
