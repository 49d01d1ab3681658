"""One broken shop, investigated from the command line with each set of sources."""

import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab.demo.topology import ADD_TO_CART, BROWSE
from tests.e2e.stage import incident

BACK_ENDS = "Prometheus", "Jaeger", "Loki"
QUIET = {"inventory": "SelectorMatchesNoPods"}


@incident
def by_hand(stage):
    shop = stage.shop(ADD_TO_CART, BROWSE)
    stage.open(shop)
    shop.break_selector("inventory")
    with socket.socket() as refusing, tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        refusing.bind(("127.0.0.1", 0))
        down = "http://{}:{}".format(*refusing.getsockname())
        runs = {name: threads.submit(stage.investigate, **{f"{name.upper()}__URL": down}) for name in BACK_ENDS}
        runs["alone"] = threads.submit(stage.investigate, **{f"{name.upper()}__URL": None for name in BACK_ENDS})
        recording = Path(folder, "incident")
        recorded = {"live": stage.investigate("--record", recording), "replay": stage.replay(recording)}
        return recorded | {name: run.result() for name, run in runs.items()}


def test_a_live_run_and_the_replay_of_its_recording_agree(by_hand):
    live, replay = by_hand["live"], by_hand["replay"]
    assert live.causes == replay.causes == QUIET
    assert live.status["work"]["cut"] == replay.status["work"]["cut"]
    assert live.cause["path"] == replay.cause["path"]
    assert live.suspects.keys() == replay.suspects.keys()


def test_kubernetes_alone_is_enough(by_hand):
    assert by_hand["alone"].causes == QUIET
    assert by_hand["alone"].cause["path"] == ["inventory", "cart", "frontend"]


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_run_goes_on_when_a_back_end_is_down_and_names_the_gap(by_hand, back_end):
    assert by_hand[back_end].causes == QUIET
    assert back_end in by_hand[back_end].gaps
