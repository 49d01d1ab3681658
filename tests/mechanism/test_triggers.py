"""A change is the trigger only if it came before the harm, and its new pods tie it to that harm."""

import pytest

from inquest.catalog.mechanisms import mechanisms
from inquest.mechanism.facts import FACTS
from tests.agent.sketch import ONSET, SERVICES, Trouble, causes, diagnose
from tests.kube.world import World


def rolled_out(service, at):
    world = World()
    for name in set(SERVICES) - {"web"}:
        world.app(name)
    world.roll(service, age=-at, image=f"registry.test/{service}:2")
    return {"world": world, "rollouts": {service: at}}


def test_a_rollout_whose_pods_fail_from_the_start_names_the_fault():
    diagnosis = diagnose({"stock": Trouble(fails=0.6, exception="KeyError: 'price'")}, **rolled_out("stock", ONSET))
    [cause] = diagnosis.causes
    assert (cause.name, cause.fault) == ("stock", "BadRollout")
    assert "stock:2" in cause.trigger and "KeyError: 'price'" in cause.account
    assert "rollout undo" in cause.next_steps[0]


@pytest.mark.parametrize(("service", "why"), [("stock", "served"), ("orders", "starts at stock")])
def test_an_innocent_rollout_just_before_a_fault_is_listed_and_cleared(service, why):
    diagnosis = diagnose({"stock": Trouble(fails=0.6)}, **rolled_out(service, ONSET - 40))
    assert causes(diagnosis) == {("stock", "Errors")}
    assert not diagnosis.causes[0].trigger
    [entry] = [each.what for each in diagnosis.timeline if "rolled out" in each.what]
    assert "Not the trigger" in entry and why in entry


def test_a_rollout_that_harms_nobody_has_no_impact():
    diagnosis = diagnose({}, **rolled_out("stock", ONSET))
    assert diagnosis.reason == "NoImpact" and "stock:2" in diagnosis.summary


def test_every_fact_in_the_catalog_exists_and_every_fact_is_used():
    assert {name for mechanism in mechanisms() for name in (*mechanism.facts, *mechanism.when)} == FACTS.keys()
