"""How live results are judged."""

from bench.live import report
from lab.live.trial import Result
from lab.servers import ROOT
from lab.shop.scenarios import SCENARIOS


def result(scenario, *causes, phase="Confirmed", finished=130.0):
    return Result("case", scenario, None, None, 1.0, 100.0, 0, 120.0, finished, phase, "", [*map(str.split, causes)])


def test_a_harmless_run_is_right_only_if_inquest_finished_it():
    assert result("trafficFalls", phase="Inconclusive").outcome == "right"
    assert result("trafficFalls", phase="NoAlert").outcome == "missed"
    assert result("trafficFalls", phase="Failed").outcome == "missed"


def test_the_report_counts_each_outcome_and_times_only_right_verdicts():
    table = report(
        [
            result("adFailure", "ad Errors"),
            result("adHighCpu", "ad Latency", finished=500),
            result("flood", phase="Inconclusive", finished=500),
            result("twoFaults", "payment Errors", finished=500),
            result("trafficFalls", "cart Unreachable"),
        ]
    )
    assert "| Right service and fault | 1 of 4 (25%) |" in table
    assert "| Right service, whatever the fault | 2 of 4 (50%) |" in table
    assert "| Wrong when confirmed | 1 of 3 (33%) |" in table
    assert "| Inconclusive or incomplete | 2 of 4 (50%) |" in table
    assert "| False alarms | 1 of 1 (100%) |" in table
    assert "| Median from alert to Confirmed | 10 s |" in table


def test_the_docs_give_every_scenario_its_answer():
    lines = (ROOT / "docs" / "lab.md").read_text().splitlines()
    for name, scenario in SCENARIOS.items():
        answer = "; ".join(f"{each.name}: {' or '.join(each.faults)}" for each in scenario.answers) or "none"
        assert any(line.startswith(f"| `{name}` |") and line.endswith(f"| {answer} |") for line in lines), name
