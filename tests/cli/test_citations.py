"""Each kind of query that a check offers for a recording is run by the real command, and shows what the check says."""

import json
import re
import shlex
from pathlib import Path
from statistics import mean

import pytest
from click.testing import CliRunner

from inquest.cli import inquest
from inquest.evidence.recording import Recording
from inquest.evidence.tables import Window
from tests.agent.sketch import CALLS, Trouble, inquire, record


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def check(tmp_path):
    def diagnose(trouble, *tables):
        record({"stock": trouble}, *tables).save(folder := tmp_path / "my case")
        (cause,) = inquire(Recording.open(folder)).finish().causes

        def check(claim):
            """The value that the check observed, how much data that rests on, and the rows of its query."""
            found = next(each for each in cause.checks if claim in each.claim)
            value, count = re.match(r"([\d.]+).* over (\d+) ", found.observed).groups()
            return float(value), int(count), run(found.query)

        return check

    return diagnose


def run(query):
    program, *arguments = shlex.split(query)
    result = CliRunner().invoke(inquest, [*arguments, "-o", "json", "--rows", "1000"], catch_exceptions=False)
    assert (program, result.exit_code) == ("inquest", 0), result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def served(rows, service):
    (row,) = [row for row in rows if (row["service"], row["kind"]) == (service, "server")]
    return row


def test_failed_spans_and_a_log_template(check):
    cited = check(Trouble(fails=0.3, logs="WARN retry 3 of ledger at 10.0.0.7:5432 timed out"))
    percent, requests, rows = cited("failures that start in stock")
    stock = served(rows, "stock")
    assert (stock["spans"], round(100 * stock["errors"] / stock["spans"])) == (requests, percent)
    _, lines, rows = cited("log lines like")
    assert len(rows) == lines > 0


def test_a_template_with_a_wildcard(check):
    _, lines, rows = check(Trouble(unreachable="dial tcp {}:8080: connect: connection refused"))("<*>")
    assert len(rows) == lines > 0


def test_a_mean_duration_and_a_gauge(check):
    cited = check(Trouble(slow=0.2, gauges={"cpu": 0.9}))
    milliseconds, _, rows = cited("the mean duration of web's requests")
    assert 1000 * served(rows, "web")["mean_s"] == pytest.approx(milliseconds, abs=1)
    cores, samples, rows = cited("stock's CPU use")
    assert [row["value"] for row in rows] == [cores] * samples


def test_a_share_from_metrics(check):
    percent, samples, rows = check(Trouble(fails=0.3), ("metrics", "logs", "calls"))("stock's share of failed")
    assert (len(rows), 100 * mean(row["value"] for row in rows)) == (samples, pytest.approx(percent, abs=1))


def test_calls(tmp_path):
    record({}, ("metrics", "calls")).save(tmp_path / "case")
    rows = run(Recording.open(tmp_path / "case").cite("calls", "orders", "", Window(0, 1)).query)
    expected = {("web", "orders"), *(("orders", callee) for callee in CALLS["orders"])}
    assert {(row["caller"], row["callee"]) for row in rows} == expected


def test_objects():
    rows = run(
        Recording.open(Path(__file__).parents[1] / "recording/format-1")
        .cite("objects", "inventory", "", Window(0, 1))
        .query
    )
    assert {("Service", "inventory"), ("Deployment", "inventory")} <= {(row["kind"], row["name"]) for row in rows}
