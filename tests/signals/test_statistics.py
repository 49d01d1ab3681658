"""The test of evidence: sensitive to a plain change, and within its budget where there is none."""

import numpy as np
import pytest

from inquest import thresholds
from inquest.signals.statistics import blocks, evidence, stride, usual_mean

CALM = np.zeros(30)


def test_one_bad_block_is_detected_and_two_are_proof():
    one, two = (evidence(CALM, np.full(count, 50.0), 1.0, independent=30) for count in (1, 2))
    assert thresholds.DETECTION < one < thresholds.proof(1) < two


def test_what_a_series_does_every_now_and_then_proves_nothing():
    restless = np.array([50.0, 0, 0, 0, 0] * 6)
    assert evidence(restless, np.full(2, 50.0), 1.0, independent=30) < thresholds.proof(1)


def test_a_change_that_is_too_small_to_matter_is_no_evidence():
    assert evidence(CALM, np.full(30, 0.9), 1.0, independent=30) < 1


@pytest.mark.parametrize("sigma", [0.3, 1.0, 2.0])
def test_luck_stays_within_the_budget_though_one_looks_after_every_block(sigma):
    rng, passed, runs = np.random.default_rng(0), 0, 500
    for _ in range(runs):
        before, after = np.split(rng.lognormal(0, sigma, 60), 2)
        usual = np.median(before)
        passed += evidence(before - usual, after - usual, usual, independent=30) >= thresholds.proof(1)
    assert passed / runs <= 1 / thresholds.proof(1)


def test_only_whole_blocks_count_and_empty_ones_only_for_rates():
    time, value = np.array([1.0, 2.0, 25.0, 31.0]), np.array([1.0, 0.0, 1.0, 1.0])
    assert blocks(time, value, 0, 35, 10).mean.tolist() == [0.5, 1.0]
    assert blocks(time, value, 0, 35, 10, rate=True).mean.tolist() == [12, 0, 6]


def test_samples_whose_windows_overlap_are_one_observation():
    assert [stride(lookback, 15) for lookback in (0, 34, 60)] == [1, 2, 3]


def test_an_earlier_incident_is_not_usual():
    assert usual_mean(np.array([1.0] * 30 + [90.0] * 30 + [1.0] * 40)) == 1
