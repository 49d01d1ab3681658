"""`inquest query` and `inquest verify` on a recording."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from inquest.mcp.account import Notebook, fingerprint
from inquest.thresholds import MAX_TESTS
from inquest.verify.outcome import Rule

GUILTY = ("payment", "Errors", "--rises", "errors")
INNOCENT = ("checkout", "Errors", "--rises", "metric=error_ratio")
LATEST = (
    "select max(time) as t from (select time from metrics union select time from spans union select time from logs)"
)


@pytest.fixture
def status(shell, folder):
    return json.loads(shell("replay", "-o", "json", folder).stdout)["status"]


def latest(shell, *words):
    return datetime.fromisoformat(json.loads(shell("query", *words, LATEST, "-o", "json").stdout)["t"])


def test_a_query_sees_up_to_the_cut_that_a_replay_places(shell, folder, status):
    cut = datetime.fromisoformat(status["work"]["cut"])
    for words in ([], [], ["--minutes", "1440"]):
        assert 0 <= (cut - latest(shell, folder, *words)).total_seconds() < 2
    assert shell("query", folder, "select count(distinct time) n from objects").stdout == "n\n1\n"


def test_without_sql_it_briefs(shell, folder):
    briefing = shell("query", folder).stdout
    assert "spans(time duration" in briefing
    assert "payment" in briefing.partition("Changes since the onset")[2]
    assert "Runbook errors" in shell("query", folder, "--runbook", "errors").stdout


def test_verify_says_only_which_rule_failed(shell, folder):
    results = [shell("verify", folder, *claim) for claim in (INNOCENT, GUILTY)]
    assert [(result.stdout, result.exit_code) for result in results] == [("fail\n", 3), ("pass\n", 0)]
    assert results[0].stderr == f"The rule that failed: {Rule.SHARE}.\n"


def test_the_budget_outlasts_commands_and_copies(shell, folder, tmp_path):
    notebook = Notebook(fingerprint(folder))
    notebook.update(lambda work: setattr(work, "tests", MAX_TESTS - 1))
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert shell("verify", copy, *GUILTY).stdout == "pass\n"
    assert str(Rule.BUDGET) in shell("verify", folder, "payment", "Errors", "--rises", "failures").stderr
    assert shell("verify", folder, *GUILTY).stdout == "pass\n"


def test_a_cited_query_shows_held_back_data_and_forfeits_verify(shell, folder, status):
    program, *words = shlex.split(status["causes"][0]["checks"][0]["query"])
    shown = shell(*words)
    assert (program, shown.exit_code) == ("inquest", 0)
    assert "no rows" not in shown.stdout
    assert latest(shell, folder, "--held-back") > datetime.fromisoformat(status["work"]["cut"]) >= latest(shell, folder)
    refused = shell("verify", folder, *GUILTY)
    assert refused.exit_code == 1
    assert "held-back data has been shown" in refused.stderr


def test_output_is_bounded_and_cannot_steer_the_terminal(shell, folder):
    output = shell("query", folder, "select chr(27) || chr(10) as x from range(9)", "--rows", "2").stdout
    assert output.splitlines() == ["x", r"\x1b\n", r"\x1b\n", "[cut after 2 rows: aggregate or filter to see the rest]"]
    assert shell("query", folder, "select 'nan'::double x", "-o", "json").stdout == '{"x": null}\n'


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["query", "nowhere", "select 1"], "nowhere is not a folder"),
        (["query", "{}", "drop view logs"], "single SELECT"),
        (["query", "{}", "selec 1"], "syntax error"),
        (["query", "{}", "select 1", "--service", "cart"], "are for namespace/NAME"),
        (["verify", "{}", "payment", "Errors", "--rises", "step=charge > card"], "payment has no series step"),
        (["verify", "{}", "payment", "Errors", "--rises", "mood"], "signal: Input should be"),
        (["verify", "{}", "payment", "Errors"], "at least one prediction"),
    ],
)
def test_a_mistake_is_named_and_costs_no_test(shell, folder, words, message):
    result = shell(*(word.format(folder) for word in words))
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert Notebook(fingerprint(folder)).read().work.tests == 0


def test_later_queries_do_not_load_the_agent(shell, folder):
    shell("query", folder, "select 1")
    command = [sys.executable, "-X", "importtime", "-m", "inquest", "query", folder, "select 1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "inquest.mcp.incident" in done.stderr
    assert "inquest.agent" not in done.stderr


def test_the_documented_session_runs(shell, folder):
    page = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    commands = re.findall(r"^\$ inquest (.*)\n(pass\n|fail\n)?", page, re.M)
    assert len(commands) >= 3
    for command, verdict in commands:
        result = shell(*(folder if word == "incident" else word for word in shlex.split(command)))
        assert result.stdout == verdict if verdict else result.exit_code == 0
