"""The scorer and the baselines, given answers whose worth is known."""

import importlib.util

import pytest

from bench import baselines
from bench.simulated import Score, as_live, investigate
from inquest.resource.diagnosis import Cause, Diagnosis, Phase
from lab.simulator import Case, cases, simulate

PAIR = "paymentFailure+imageSlowLoad"
PAYMENT, IMAGES = ("payment", "Errors"), ("image-provider", "Latency")


def answered(group, scenario, *causes, phase=None, save=None):
    diagnosis = Diagnosis(
        phase=phase or (Phase.CONFIRMED if causes else Phase.INCONCLUSIVE),
        causes=[Cause(account="", kind="Service", name=name, fault=fault) for name, fault in causes],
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
    assert [path.parent.name for path in tmp_path.glob("*/recording.json")] == ["1-0-paymentFailure"]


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


def numbered(name):
    return next(case for case in cases(int(name.partition("-")[0])) if case.id == name)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("8-120-badConfig", id="a stray failure before a change does not clear the change"),
        pytest.param("14-084-imageSlowLoad", id="stray failures do not rename a delay"),
        pytest.param("5-072-healed", id="a faint episode is cut inside"),
        pytest.param("104-018-paymentUnreachable+adFailure", id="stray failures do not rename refused calls"),
        pytest.param("104-007-harmlessRollout", id="a stray failure and a burst minutes later are no fault"),
        pytest.param("410-028-harmlessRollout", id="nor are one stall and a straggler in a long window"),
        pytest.param("505-047-healed", id="lesser trouble before a fault does not draw the cut ahead of it"),
        pytest.param("25-132-emailMemoryLeak", id="a restart does not rename the leak that led to it"),
        pytest.param("202-016-emailMemoryLeak+badImage", id="nor does it beside another fault"),
    ],
)
def test_noise_beside_a_fault_leaves_the_verdict_right(name):
    assert investigate(numbered(name)).right


@pytest.mark.parametrize("name", ["201-045-badConfig", "201-093-badReplica"])
def test_a_fault_one_scrape_old_is_cut_after_its_onset(name):
    assert investigate(numbered(name), as_live).right


@pytest.mark.parametrize("name", ["301-010-quietService", "201-095-badConfig", "401-091-lowCpuLimit"])
def test_lesser_trouble_just_before_a_young_fault_does_not_draw_the_cut_ahead_of_it(name):
    assert investigate(numbered(name), as_live).right


@pytest.mark.parametrize("name", ["419-012-healthy", "420-035-quietService", "414-059-imageSlowLoad"])
def test_a_blip_minutes_before_the_alert_is_not_taken_for_its_symptom(name):
    assert investigate(numbered(name), as_live).right


def test_two_stray_failures_do_not_name_a_service_that_was_proven_slow():
    assert investigate(numbered("502-009-imageSlowLoad"), as_live).causes == [("image-provider", "Latency")]


def test_a_leak_about_to_reach_its_limit_is_proven_on_samples_from_before_the_restart():
    assert investigate(numbered("401-032-emailMemoryLeak"), as_live).right


def test_an_overloaded_service_is_not_blamed_before_a_slow_rate_shows_the_flood():
    assert not investigate(numbered("301-121-flood"), as_live).wrong


def test_a_lowered_cpu_limit_names_the_fault_before_the_rates_do():
    assert investigate(numbered("302-016-lowCpuLimit"), as_live).right


def test_a_few_complaints_among_many_requests_confirm_nobody():
    assert not investigate(numbered("12-009-adHighCpu+emailMemoryLeak")).wrong
