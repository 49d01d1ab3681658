"""The weaker test, on metrics alone: cart is slow, and nothing measures its calls to its store."""

import numpy as np
import pyarrow as pa
import pytest

from bench.adversary import attack
from bench.oracle import consult
from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence, conform
from inquest.resource.base import moment
from inquest.resource.hypothesis import Hypothesis, Prediction
from inquest.resource.spec import Spec
from inquest.settings import Settings
from inquest.verify.outcome import Rule
from lab.simulator import Variant, simulate
from tests.llm.incidents import incident, rows

ONSET = 1_800_000_000
TICKS = ONSET + np.arange(-1200, 300, 15)


def series(service, metric, usual, later=None, since=0):
    values = np.where(ONSET + since < TICKS, later or usual, usual) * (1 + 0.02 * np.sin(TICKS))
    return rows("metrics", list(TICKS), service=service, metric=metric, value=list(values))


def shop(*more, cart=0.55, since=0):
    calls = pa.table({"caller": ["frontend", "frontend", "cart"], "callee": ["cart", "search", "store"]})
    seen = [
        *(series(name, "requests", 20) for name in ("frontend", "cart", "search")),
        series("frontend", "latency_mean", 0.05, 0.6),
        series("cart", "latency_mean", 0.02, cart, since),
        series("search", "latency_mean", 0.02),
        *more,
    ]
    spec = Spec(service="frontend", started_at=moment(ONSET + 90))
    manifest = Manifest(format=1, namespace="shop", start=moment(TICKS[0]), end=moment(TICKS[-1]), spec=spec)
    return Inquiry(spec, Recording(manifest, sum(seen, Evidence(calls=conform("calls", calls)))), Settings())


def blame(name, metric="latency_mean"):
    return Hypothesis(name=name, fault="Slow", predictions=[Prediction(signal="metric", subject=name, detail=metric)])


def test_predicted_harm_of_its_own_proves_a_place_whose_share_is_in_doubt():
    inquiry = shop(series("store", "cpu", 0.1), series("cart", "cpu", 0.1, 0.4))
    assert inquiry.test(blame("cart", "cpu")).rule is Rule.AMBIGUOUS
    assert not inquiry.test(blame("frontend")).proof
    proof = inquiry.test(blame("cart")).proof
    assert (proof.name, proof.fault != "Slow", proof.weak) == ("cart", True, True)


@pytest.mark.parametrize(
    "trouble",
    [series("store", "cpu", 0.1, 0.9), series("cart", "client_latency_p90", 0.01, 0.5)],
    ids=["its store is strained", "its calls wait"],
)
def test_trouble_upstream_leaves_it_unproven(trouble):
    assert not shop(trouble).test(blame("cart")).proof


def test_harm_that_is_too_small_or_began_at_another_time_proves_nothing():
    for inquiry in (shop(cart=0.06), shop(since=-300), shop(since=120)):
        assert not inquiry.test(blame("cart")).proof


def test_harm_that_begins_after_the_cut_is_no_second_cause():
    def failing(since):
        return [series(name, "error_ratio", 0.001, 0.4, since) for name in ("frontend", "search")]

    claim = blame("search", "error_ratio")
    assert shop(*failing(0)).test(claim).proof
    assert shop(*failing(120)).test(claim).rule is Rule.TIMELY


@pytest.mark.parametrize("scenario", ["memoryStep", "cpuStep"])
def test_a_resource_that_steps_up_and_hurts_no_request_proves_nothing(scenario):
    recording, _ = incident(scenario)
    inquiry = Inquiry(recording.manifest.spec, recording, Settings())
    assert not consult(inquiry, inquiry.look()["candidates"][0].name).proof


@pytest.mark.parametrize("scenario", ["networkDelayMidway", "networkDelayAtLeaf", "externalFailure", "flood"])
def test_without_traces_the_callers_of_a_hidden_culprit_are_not_confirmed(scenario):
    recording, truth = simulate(scenario, seed=1, variant=Variant.NO_TRACES)
    assert attack(recording, truth.culprits).fooled == []


def test_a_service_that_became_slow_together_with_others_is_not_proven_by_its_own_delay():
    others = [series(name, "latency_mean", 0.02, 0.5) + series(name, "requests", 20) for name in ("mail", "ads")]
    assert not shop(*others).test(blame("cart")).proof
