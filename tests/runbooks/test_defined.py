"""A team's own fault, from the manual's example."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from inquest.cli import inquest
from inquest.errors import SettingsError
from inquest.runbooks import Library
from inquest.runbooks.doctor import loaded
from tests.agent.sketch import Trouble, record
from tests.kube.world import World

MANUAL = (Path(__file__).parents[2] / "docs/runbooks.md").read_text()
EXAMPLE = re.search(r"(?s)## A fault of your own.*?```markdown\n(.*?)```", MANUAL)[1]
LOG = re.search("log: .*", EXAMPLE)[0]
CLOSED = Trouble(fails=0.6, logs="ERROR period 2027-01 is closed")


def saved(folder, page):
    (folder / "runbooks").mkdir()
    (folder / "runbooks/ledger.md").write_text(page)
    return folder / "runbooks"


def replay(folder, page, trouble, monkeypatch):
    monkeypatch.setattr("tests.agent.sketch.CALLS", {"web": ["orders"], "orders": ["ledger"]})
    monkeypatch.setattr("tests.agent.sketch.SERVICES", ["web", "orders", "ledger"])
    recording, world = record({"ledger": trouble}), World()
    world.app("ledger")
    manifest = recording.manifest.model_copy(update={"namespace": "shop"})
    type(recording)(manifest, replace(recording.evidence, objects=world.state().objects)).save(folder / "incident")
    env = {"INQUEST_RUNBOOKS": json.dumps([str(saved(folder, page))])}
    result = CliRunner().invoke(inquest, ["replay", "-o", "json", str(folder / "incident")], env=env)
    [cause] = json.loads(result.stdout)["status"]["causes"]
    return cause


def test_the_manuals_example_is_named_proved_and_advised_on(tmp_path, monkeypatch):
    cause = replay(tmp_path, EXAMPLE, CLOSED, monkeypatch)
    assert (cause["name"], cause["fault"], cause["runbook"]) == ("ledger", "PeriodClosed", "ledger")
    assert "refuses postings" in cause["account"] and "period 2027-01 is closed" in cause["account"]
    assert cause["nextSteps"] == [
        "Open the next period: kubectl -n shop exec deployment/ledger -- ledgerctl open-period",
        "Tell the finance team that postings from orders were refused.",
    ]


def test_it_is_not_named_for_another_service(tmp_path, monkeypatch):
    cause = replay(tmp_path, EXAMPLE.replace("[ledger]", "[orders]"), CLOSED, monkeypatch)
    assert (cause["name"], cause["fault"], cause["runbook"]) == ("ledger", "Errors", "errors")
    assert "kubectl -n shop logs deployment/ledger -c " in cause["nextSteps"][0]


@pytest.mark.parametrize(("bound", "fault"), [("5e8", "PeriodClosed"), ("5e9", "Errors")])
def test_a_metric_shows_it_past_its_bound(tmp_path, monkeypatch, bound, fault):
    page = EXAMPLE.replace(LOG, f"metric: network_tx\n  above: {bound}")
    assert replay(tmp_path, page, Trouble(fails=0.6, gauges={"network_tx": 1e9}), monkeypatch)["fault"] == fault


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("PeriodClosed", "period closed", "line 4: fault must be one word"),
        ("says:", "say:", "line 5: 'say' is not a key"),
        (LOG, "", "line 4: PeriodClosed needs a log pattern or a metric"),
        (LOG, "log: '(?<=a)b'", "line 6: log is not an RE2 pattern"),
        (LOG, "log: 'a|'", "line 6: log matches an empty line"),
        (LOG, "log: [a-z]", "line 6: log must be one value"),
        (LOG, r'log: "\d+"', "line 6: found unknown escape"),
        (LOG, "metric: sum(up)", "line 6: metric must be a name"),
        (LOG, "metric: cpus", "line 6: Inquest reads no metric 'cpus'"),
        (LOG, "metric: cpu\n  above: 90%", "line 7: above must be a plain number"),
        ("culprit.target", "culprit.targets", "line 12: {culprit.targets} is not a placeholder"),
        ("Tell the", "{if rolout} Tell the", "line 13: 'rolout' is not a fault"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, old, new, problem):
    with pytest.raises(SettingsError, match=rf"ledger\.md cannot be read: {re.escape(problem)}"):
        Library([saved(tmp_path, EXAMPLE.replace(old, new))], queries=())


def test_a_pattern_that_would_backtrack_for_ever_gets_an_answer(tmp_path):
    [fault] = Library([saved(tmp_path, EXAMPLE.replace(LOG, "log: '(a+)+$'"))]).mechanisms
    assert not fault.matches("a" * 8000 + "!")
    assert fault.search("éé A").start() == 3


def test_what_was_loaded_is_listed(tmp_path):
    [line] = loaded(Library([saved(tmp_path, EXAMPLE)]))
    assert "ledger.md: defines PeriodClosed, by the log pattern 'period" in line and "only for ledger" in line
