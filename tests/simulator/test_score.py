"""The scorer and the baselines, given answers whose worth is known."""

import importlib.util
import json

import pytest
from click.testing import CliRunner

from bench import baselines
from bench.simulated import Score, investigate, main
from inquest.evidence.recording import Recording
from inquest.resource.diagnosis import Cause, Diagnosis, Phase, Reason
from lab.simulator import Case, simulate
from lab.simulator.catalogue import UNKNOWN_METRIC

PAIR = "paymentFailure+imageSlowLoad"
PAYMENT, IMAGES = ("payment", "Errors"), ("image-provider", "Latency")


def answered(group, scenario, *causes, phase=None, save=None, **status):
    diagnosis = Diagnosis(
        phase=phase or (Phase.CONFIRMED if causes else Phase.INCONCLUSIVE),
        causes=[Cause(account="", kind="Service", name=name, fault=fault) for name, fault in causes],
        **status,
    )
    case = Case(f"1-{len(causes)}-{scenario}", group, scenario, 1, 1.0, False, 15)
    return investigate(case, lambda recording: (diagnosis, recording.now()), save=save)


def test_each_kind_of_mistake_is_counted_where_it_belongs():
    score = Score(
        [
            answered("incident", "paymentFailure", PAYMENT),
            answered("incident", "paymentFailure", ("payment", "Latency")),
            answered("incident", "paymentFailure"),
            answered("healthy", "healthy", PAYMENT),
            answered("healthy", "healthy", phase=Phase.FAILED),
            answered("pair", PAIR, PAYMENT, IMAGES),
            answered("pair", PAIR, PAYMENT),
            answered("pair", PAIR, PAYMENT, IMAGES, ("checkout", "Errors")),
        ]
    )
    shares = (score.right, score.wrong, score.inconclusive, score.false_alarms, score.both, score.victims, score.failed)
    assert [(share.count, share.of) for share in shares] == [(1, 3), (2, 5), (1, 3), (1, 2), (1, 3), (1, 3), (1, 8)]
    assert len(score.shortfalls()) == 5


def test_right_answers_meet_the_floors_and_only_misses_are_saved(tmp_path):
    right = [answered("incident", "paymentFailure", PAYMENT, save=tmp_path), answered("healthy", "blip", save=tmp_path)]
    assert Score(right).shortfalls() == []
    answered("incident", "paymentFailure", save=tmp_path)
    assert [path.parent.name for path in tmp_path.glob("*/recording.json")] == ["1-0-paymentFailure-prompt-traces"]


def test_error_lines_are_counted_in_every_format():
    recording, truth = simulate("wrongTargetPort", seed=1)
    ranked = baselines.error_lines(recording, truth.onset)
    assert ranked[0] == "currency"
    assert {"checkout", "frontend", "frontend-proxy"} < set(ranked[:5])
    recording, truth = simulate("scaledToZero", seed=1)
    assert "shipping" in baselines.error_lines(recording, truth.onset)[:6]


@pytest.mark.skipif(not importlib.util.find_spec("RCAEval"), reason="needs the baselines extra")
@pytest.mark.parametrize("name", ["NSigma", "BARO"])
def test_the_statistical_baselines_find_a_plain_leak(name):
    recording, truth = simulate("emailMemoryLeak", seed=1)
    assert baselines.installed()[name](recording, truth.onset)[0] == "email"


def test_an_unknown_metric_must_be_named_and_a_miss_shows_what_was_said():
    named = f"{UNKNOWN_METRIC} rose."
    assert answered("healthy", "unknownMetric", summary=named).right
    assert not answered("healthy", "unknownMetric", summary=named, reason=Reason.NO_ANOMALY).right
    miss = answered("healthy", "unknownMetric", summary="All is well.")
    assert "All is well." in str(miss)
    assert Score([miss]).shortfalls() == ["an unknown metric is not named"]


def test_chosen_cases_are_recorded_with_their_labels(tmp_path):
    options = ["--quick", "--scenario", "retiredHosts", "--late", "20m", "--variant", "mesh", "--record", str(tmp_path)]
    assert CliRunner().invoke(main, options).exit_code == 0
    label = json.loads((tmp_path / "mesh/labels.jsonl").read_text())
    assert (label["culprits"], label["faults"]) == (["frontend"], {"frontend": ["WrongAddress"]})
    recording = Recording.open(tmp_path / "mesh" / label["case"])
    assert recording.manifest.spec.started_at.timestamp() - label["onset"] == pytest.approx(1200, abs=1)
    assert "not empty" in CliRunner().invoke(main, options).output
