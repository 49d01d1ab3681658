"""A change is the trigger only if it came before the harm, and its new pods tie it to that harm."""

from dataclasses import replace

import pytest

from inquest.catalog.mechanisms import mechanisms
from inquest.evidence.tables import Evidence
from inquest.mechanism.facts import FACTS
from tests.agent.sketch import ONSET, SERVICES, START, Trouble, causes, diagnose, inquire, record, table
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


@pytest.mark.parametrize(
    ("rolled", "unseen", "found"),
    [(ONSET, 0, {"billing"}), (ONSET - 40, 0, {"db"}), (ONSET - 40, 40, set())],
    ids=["with the new pods", "after they had served", "with their first calls not in the sample"],
)
def test_calls_to_a_peer_with_no_other_witness_begin_to_fail(rolled, unseen, found):
    troubles = {"billing": Trouble(query_error="Connection reset by peer"), "stock": Trouble(queries=0, start=0)}
    options = rolled_out("billing", rolled)
    for key in [key for key in options["world"].objects if key[1].startswith("db")]:
        del options["world"].objects[key]
    recording = record(troubles, database=True, **options)
    rows = recording.evidence.spans.to_pylist()
    kept = [not (row["peer"] == "db" and 0 < START + ONSET - row["time"].timestamp() <= unseen) for row in rows]
    recording.evidence = replace(recording.evidence, spans=recording.evidence.spans.filter(kept))
    assert {name for name, _ in causes(inquire(recording).finish())} == found


@pytest.mark.parametrize(("times", "named"), [([ONSET - 5], True), ([ONSET - 200, ONSET - 5], False), ([50], False)])
def test_a_change_of_settings_that_the_place_logs_at_the_onset_is_named(times, named):
    recording = record({"stock": Trouble(slow=0.4)})
    lines = [{"time": time, "service": "stock", "line": 'LOG: parameter "fsync" changed to "on"'} for time in times]
    recording.evidence += Evidence(logs=table("logs", lines))
    [cause] = inquire(recording).finish().causes
    assert (cause.name, cause.fault, '"fsync" changed' in cause.trigger) == ("stock", "Latency", named)


def test_a_rollout_that_harms_nobody_has_no_impact():
    diagnosis = diagnose({}, **rolled_out("stock", ONSET))
    assert diagnosis.reason == "NoImpact" and "stock:2" in diagnosis.summary


def test_every_fact_in_the_catalog_exists_and_every_fact_is_used():
    assert {name for mechanism in mechanisms() for name in (*mechanism.facts, *mechanism.when)} == FACTS.keys()
