"""When a symptom began, and where the cut goes, on exact series."""

import numpy as np
import pytest

from inquest import thresholds
from inquest.evidence.tables import Window
from inquest.resource.hypothesis import Signal
from inquest.signals.series import Key, Series
from inquest.symptom.episodes import find
from inquest.symptom.onset import place_cut

LATENCY = Key(Signal.METRIC, "web", "latency_mean")
CALM, SLOW = 0.1, 1.0


def episode(*runs):
    """Samples are 10 s apart, and the symptom is noticed at the last."""
    value = np.concatenate([np.full(count, level) for level, count in runs])
    time = 10.0 * np.arange(1, len(value) + 1)
    found = find(LATENCY, Series(time, value), 0.0, Window(time[-1] - thresholds.RECENT, time[-1]))
    return found and (found.onset, found.ended)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        pytest.param([(CALM, 30), (SLOW, 10)], (300, None), id="a step"),
        pytest.param([(CALM, 30), (SLOW, 10), (CALM, 4)], (300, 400), id="one that has ended"),
        pytest.param([(CALM, 30), (SLOW, 100)], (300, None), id="one that fills most of the window"),
        pytest.param([(CALM, 30), (SLOW, 2), (CALM, 3), (SLOW, 2)], (300, None), id="bursts"),
        pytest.param([(CALM, 30), (0.25, 6), (5.0, 10)], (360, None), id="lesser trouble before it"),
        pytest.param([(CALM, 30), (SLOW, 20), (CALM, 30), (SLOW, 8)], (800, None), id="an earlier incident"),
        pytest.param([(CALM, 30), (SLOW, 10), (CALM, 30)], None, id="one that ended long before the notice"),
        pytest.param([(CALM, 30), (0.15, 10)], None, id="too small to matter"),
        pytest.param([(CALM, 2), (SLOW, 30)], None, id="no calm time to compare with"),
    ],
)
def test_the_episode(runs, expected):
    assert episode(*runs) == expected


def test_a_coarse_series_whose_last_sample_is_minutes_old_still_shows_its_episode():
    time, value = 300.0 * np.arange(1, 41), np.repeat([CALM, SLOW], [30, 10])
    noticed = time[-1] + 250
    found = find(LATENCY, Series(time, value), 0.0, Window(noticed - thresholds.RECENT, noticed))
    assert found.onset == 9000


def test_noise_before_an_episode_does_not_move_the_time_when_it_was_under_way():
    value = np.concatenate([np.full(30, CALM), np.tile([0.5, CALM], 4), np.full(8, 2 * SLOW)])
    time = 10.0 * np.arange(1, len(value) + 1)
    found = find(LATENCY, Series(time, value), 0.0, Window(time[-1] - thresholds.RECENT, time[-1]))
    assert found.onset < 380 < found.under_way


@pytest.mark.parametrize(
    ("shown", "until", "cut"),
    [
        pytest.param(10, 200, 80, id="most of the episode is held back"),
        pytest.param(10, 25, 20, id="a young one is seen first"),
        pytest.param(60, 100, 76, id="some time after the first sample that shows it is seen"),
        pytest.param(10, 10_000, 9_700, id="an old one is tested on its end"),
    ],
)
def test_the_cut(shown, until, cut):
    assert place_cut(0, shown, until, 300) == cut
