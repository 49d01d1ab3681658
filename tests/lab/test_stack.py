"""How the stack's scenarios are loaded, and how their verdicts and recordings are judged."""

import json
import re
import shutil

import pytest
import yaml
from click.testing import CliRunner

from bench import stack as bench
from inquest.evidence.recording import Recording
from inquest.faults import Fault
from lab.servers import ROOT
from lab.simulator import simulate
from lab.stack import evidence, scenario
from lab.stack.__main__ import main
from lab.stack.scenario import Answer
from lab.stack.trial import problems

SCENARIOS = scenario.load()
LOCK = Answer("backfill", "LockContention", culprits=["postgres"], faults=["Latency"], why=r"\block")


def confirmed(*causes):
    return {
        "phase": "Confirmed",
        "causes": [dict(zip(("name", "fault", "account"), each, strict=True)) for each in causes],
    }


@pytest.mark.parametrize(
    ("status", "grade"),
    [
        (confirmed(("backfill", "LockContention", "It holds a lock.")), "right"),
        (confirmed(("postgres.data", "Latency", "It waits for a lock.")), "right"),
        (confirmed(("postgres", "Errors", "It waits for a lock.")), "right place"),
        (confirmed(("postgres", "Latency", "It is slow.")), "right place"),
        (confirmed(("postgres-replica", "Latency", "It waits for a lock.")), "WRONG"),
        (confirmed(("backfill", "LockContention", "It holds a lock."), ("orders", "Errors", "")), "WRONG"),
        ({"phase": "Inconclusive"}, "inconclusive"),
        ({"phase": "Verifying"}, "failed"),
        ({}, "failed"),
    ],
)
def test_a_fault_is_right_only_with_its_culprit_its_name_and_its_reason(status, grade):
    assert LOCK.grade(status) == grade


def test_stock_advice_does_not_count_as_the_reason():
    status = confirmed(("postgres", "Latency", "It is slow."))
    status["causes"][0]["nextSteps"] = ["Look for a lock."]
    assert LOCK.grade(status) == "right place"


def test_a_harmless_run_is_right_only_if_it_ends_with_nothing_confirmed():
    statuses = [{"phase": "Inconclusive"}, confirmed(("web", "Errors", "")), {"phase": "Failed"}]
    assert [Answer(None).grade(status) for status in statuses] == ["right", "WRONG", "failed"]


def test_every_fault_has_a_reason_evidence_and_a_rule_that_pages():
    [group] = yaml.safe_load((ROOT / "lab/stack/config/alerts.yaml").read_text())["groups"]
    for each in SCENARIOS.values():
        assert each.alert in {rule["alert"] for rule in group["rules"]}, each.name
        assert not each.answer.culprit or (each.answer.why and each.evidence), each.name


def test_the_list_describes_every_scenario():
    listed = dict(re.findall(r"^(\S+) +(.+)$", CliRunner().invoke(main, ["--list"]).output, re.MULTILINE))
    for name, each in SCENARIOS.items():
        assert listed[name] == each.inject.__doc__.splitlines()[0], name


def test_the_docs_example_of_a_further_scenario_loads(tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "lab.md").read_text(), re.DOTALL)
    (file := tmp_path / "more.py").write_text(example)
    [added] = scenario.load([file]).keys() - SCENARIOS.keys()
    assert added in CliRunner().invoke(main, ["--list", f"--more={file}"]).output
    twice = CliRunner().invoke(main, ["--list", f"--more={file}", f"--more={file}"])
    assert twice.exit_code == 2
    assert f"already a scenario named {added}" in twice.output


def test_an_unknown_scenario_is_refused_before_anything_starts():
    done = CliRunner().invoke(main, ["table-lok"])
    assert done.exit_code == 2
    assert "There is no scenario table-lok" in done.output


def test_a_run_fails_if_its_fault_did_not_bite_or_its_replay_differs():
    label = {"culprit": "web", "bit": True, "missing": [], "recorded": "Confirmed web", "replayed": "Confirmed web"}
    assert not problems(label)
    for change in ({"bit": False}, {"missing": ["FROM logs"]}, {"replayed": "Inconclusive"}):
        assert len(problems(label | change)) == 1


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with one recording in which payment fails, and a time just before it began to."""
    recording, _ = simulate("paymentFailure", seed=1)
    recording.save((folder := tmp_path_factory.mktemp("recorded")) / "case")
    spans = recording.evidence.spans.to_pylist()
    return folder, min(span["time"] for span in spans if span["service"] == "payment" and span["error"]).timestamp() - 1


def test_evidence_is_found_only_where_it_is(recorded):
    folder, injected = recorded
    read = Recording.open(folder / "case").evidence
    there = [
        evidence.log("payment", "Invalid token"),
        evidence.span("payment", "error"),
        evidence.rise("payment", "error_ratio"),
        evidence.state("Deployment", "payment"),
    ]
    absent = [
        evidence.log("cart", "Invalid token|it's"),
        evidence.span("quote", "error"),
        evidence.rise("payment", "^memory$"),
        evidence.state("Job", "payment"),
    ]
    assert evidence.missing(read, there + absent, injected, traces=True) == absent
    assert evidence.missing(read, there, injected + 86_400, traces=True) == there[:3]
    assert evidence.missing(read, absent[1:2], injected, traces=False) == []


def test_the_bench_replays_a_folder_and_grades_it_by_its_labels(recorded, tmp_path):
    labels = []
    for case, culprit in {"true": "payment", "false": "cart"}.items():
        shutil.copytree(recorded[0] / "case", tmp_path / case)
        labels.append(
            {"case": case, "culprit": culprit, "fault": Fault.ERRORS, "culprits": [], "faults": [], "why": ""}
        )
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    assert CliRunner().invoke(bench.main, [str(tmp_path), "true"]).exit_code == 0
    both = CliRunner().invoke(bench.main, [str(tmp_path)])
    assert both.exit_code == 1
    assert "| Wrong culprit confirmed | 1 of 2 |" in both.output
