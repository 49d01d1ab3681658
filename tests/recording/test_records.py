import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.evidence.records import MAX_RECORD, records
from inquest.evidence.tables import conform
from tests.recording.stacktraces import TRACES

ORDINARY = ["listening on 8080", "2027-01-01 07:20:05,000 INFO served", '10.0.0.1 - - [x] "GET / HTTP/1.1" 200 1']


def logs(lines, pods=None, step=100):
    times = [index * step for index in range(len(lines))]
    return conform("logs", pa.table({"time": times, "pod": pods or ["a"] * len(lines), "line": lines}))


def seen(table):
    return [(row["line"], row["exception"], row["level"]) for row in table.to_pylist()]


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize("around", ORDINARY)
def test_a_trace_is_one_record_with_its_root_cause(name, around):
    _, trace, _ = seen(records(logs([around, *TRACES[name][0].split("\n"), around])))
    assert trace == TRACES[name]


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_in_a_json_field_has_the_same_root_cause(name):
    line = json.dumps({"level": "error", "message": "failed", "error": {"stack": TRACES[name][0]}})
    assert seen(records(logs([line]))) == [(line, TRACES[name][1], "error")]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from([t for t, *_ in TRACES.values()] + ORDINARY)), max_size=8
    ),
    st.randoms(),
)
def test_pods_that_write_at_once_keep_their_own_records(written, random):
    # Ruby prints a cause just as it prints a new trace, so nothing tells two of its traces in a row apart.
    written = [each for pod, text in written for each in [(pod, text), (pod, "done")][: 1 + (".rb:" in text)]]
    queues = {pod: [line for at, text in written if at == pod for line in text.split("\n")] for pod in "ab"}
    pods = [pod for pod, lines in queues.items() for _ in lines]
    random.shuffle(pods)
    table = logs([queues[pod].pop(0) for pod in pods], pods)
    found = records(pa.Table.from_batches(table.to_batches(7), table.schema))
    by_pod = sorted(((row["pod"], row["line"]) for row in found.to_pylist()), key=lambda each: each[0])
    assert by_pod == sorted(written, key=lambda each: each[0])
    assert records(found) == found


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([line for text, *_ in TRACES.values() for line in text.split("\n")] + ORDINARY)))
def test_any_lines_lose_no_text_and_are_joined_once(lines):
    found = records(logs(lines))
    assert " ".join(found["line"].to_pylist()).split() == " ".join(lines).split()
    assert records(found) == found


def test_lines_without_a_frame_or_far_apart_in_time_are_not_joined():
    banner = ["Settings:", "  port: 80", "", "  workers: 2"]
    assert records(logs(banner))["line"].to_pylist() == banner
    assert len(records(logs(TRACES["Java, uncaught"][0].split("\n"), step=5_000_000))) == 2


def test_a_huge_trace_is_cut_but_keeps_its_root_cause():
    lines = ["a.OuterException: x", *["\tat a.B.c(B.java:1)"] * 5000, "Caused by: a.RootException: y", "\t... 3 more"]
    ((line, exception, _),) = seen(records(logs(lines)))
    assert (len(line), exception) == (MAX_RECORD, "a.RootException: y")


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("2027-01-01 07:20:04,120 INFO [web] retrying after ERROR 5", "info"),
        ("[2027-01-01 07:20:04 +0000] [1] [CRITICAL] WORKER TIMEOUT", "fatal"),
        ("[2027-01-01 07:20:04,120: WARNING/MainProcess] consumer: Connection lost", "warning"),
        ("ERROR:root:no", "error"),
        ("2027/01/01 07:20:04 [error] 7#7: *1 connect() failed", "error"),
        ("[Fri Jan 01 07:20:04.1 2027] [proxy:error] [pid 9] AH00959", "error"),
        ("2027-01-01 07:20:04.120 UTC [41] FATAL:  sorry, too many clients already", "fatal"),
        ("2027-01-01 07:20:04.120 UTC [41] LOG:  checkpoint starting", "info"),
        ("1:M 01 Jan 2027 07:20:04.120 # Out Of Memory", "warning"),
        ("E0101 07:20:04.120000       1 reflector.go:1] failed", "error"),
        ("2027-01-01T07:20:04.120Z\tdebug\tcart/main.go:1\tadded", "debug"),
        ('time=2027-01-01T07:20:04Z level=warn msg="slow"', "warning"),
        ('{"message":"upstream said ERROR twice","severity":"Info"}', "info"),
        ('{"level":50,"msg":"no"}', "error"),
        ('10.0.0.1 - - [01/Jan/2027:07:20:04 +0000] "GET /ERROR/info HTTP/1.1" 200 1', None),
        ("there was no error", None),
    ],
)
def test_level(line, level):
    assert records(logs([line]))["level"].to_pylist() == [level]
