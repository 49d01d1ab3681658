import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.catalog.mechanisms import vocabulary
from inquest.faults import Fault
from lab.cases.case import load
from tests.kube.broken import CASES
from tests.kube.world import World

FROM_TELEMETRY = {"errors", "latency", "cpu", "unreachable", "certificates", "changes", "unknown"}


def broken(name):
    world = World()
    CASES[name][0](world)
    return world


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_named_and_explained(name):
    _, fault, culprit, words, harmful = CASES[name]
    world = broken(name)
    first = world.findings()[0]
    assert (first.name, first.fault) == (culprit, fault)
    assert words in first.statement
    assert shlex.split(first.query)[0] == "kubectl"
    assert world.harmful() == ([(culprit, fault)] if harmful else [])


def test_every_fault_of_state_has_a_case():
    untested = {fault for fault in Fault if fault.family not in FROM_TELEMETRY} - {case[1] for case in CASES.values()}
    untested -= {fault for case in load().values() if len(case.faults) == 1 for fault in case.faults}
    of_load = {Fault.TRAFFIC_SURGE, Fault.RETRY_STORM, Fault.WORKERS_BUSY}
    assert untested == {Fault.MEMORY_LEAK, Fault.NETWORK_DELAY, Fault.PACKET_LOSS, *of_load}


def test_the_manual_lists_every_fault():
    manual = (Path(__file__).parents[2] / "docs/faults.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| (.+) \| \[([\w-]+)\]", manual, re.M)
    assert sorted(listed) == sorted((fault, *term) for fault, term in vocabulary().items()), "Run `make docs`."


def fields(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != "metadata" and not (key == "name" and "kind" in value):  # The API server insists on these.
                yield value, key
            yield from fields(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(CASES)), st.randoms(use_true_random=True))
def test_any_field_may_be_absent_or_null(name, random):
    world = broken(name)
    for holder, key in [field for obj in world.objects.values() for field in fields(obj)]:
        if random.random() < 0.06:
            holder.pop(key, None)
            if random.random() < 0.5 and key not in ("name", "kind"):
                holder[key] = None
    cluster = world.cluster()
    assert all(0 < finding.weight <= 1 and finding.statement for finding in cluster.findings(world.telemetry()))
    assert all(change.statement for change in cluster.changes())
