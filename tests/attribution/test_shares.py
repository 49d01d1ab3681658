"""Harm is conserved, and a verdict does not depend on names, dates or the unit of time."""

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inquest.attribution import shares
from inquest.evidence.recording import Recording
from inquest.evidence.tables import TELEMETRY, Evidence
from tests.agent.sketch import SERVICES, Trouble, causes, inquire, record

quick = settings(max_examples=6, derandomize=True, deadline=None)
troubles = st.dictionaries(
    st.sampled_from(SERVICES),
    st.builds(
        Trouble, fails=st.sampled_from([0, 0.4]), slow=st.sampled_from([0, 0.2]), transit=st.sampled_from([0, 0.1])
    ),
    min_size=1,
    max_size=2,
)


def split(kind, *arguments, **options):
    state = inquire(record(*arguments, **options)).look()
    harm = next(harm for harm in state["harms"] if harm.kind == kind)
    return {share.name: share.fraction for share in shares(state["view"], harm)}


@pytest.mark.parametrize(("tables", "mesh"), [(["spans"], False), (["metrics"], True), (["metrics", "calls"], False)])
def test_each_added_second_has_one_owner(tables, mesh):
    found = split("waiting", {"stock": Trouble(slow=0.3), "search": Trouble(slow=0.1)}, tables, mesh=mesh)
    assert found == pytest.approx({"stock": 0.75, "search": 0.25}, abs=0.02)


@pytest.mark.parametrize(("tables", "mesh"), [(["spans"], False), (["metrics"], True)])
def test_each_failure_has_one_origin(tables, mesh):
    found = split(
        "failures", {"search": Trouble(fails=1.0, pod=0), "billing": Trouble(fails=1.0, pod=1)}, tables, mesh=mesh
    )
    assert found == pytest.approx({"search": 0.5, "billing": 0.5}, abs=0.02)


def test_a_few_milliseconds_do_not_explain_a_second():
    found = split("waiting", {"orders": Trouble(slow=0.4), "stock": Trouble(slow=0.007)}, ["metrics", "calls"])
    assert found["orders"] > 0.95


@quick
@given(troubles, st.sampled_from([["spans"], ["metrics", "calls"]]))
def test_shares_never_add_up_to_more_than_the_harm(troubles, tables):
    state = inquire(record(troubles, tables)).look()
    for harm in state["harms"]:
        found = shares(state["view"], harm)
        assert all(0 <= share.certain <= share.fraction for share in found)
        assert sum(share.fraction for share in found) <= 1 + 1e-9


def changed(recording, change, **manifest):
    tables = {name: recording.evidence.table(name) for name in (*TELEMETRY, "calls")}
    for name, table in tables.items():
        tables[name] = pa.table({column: change(table, column) for column in table.column_names}, schema=table.schema)
    return Recording(recording.manifest.model_copy(update=manifest), Evidence(**tables))


@quick
@given(troubles)
def test_renaming_services_and_shifting_time_change_no_verdict(troubles):
    recording, later = record(troubles), timedelta(days=400, seconds=7)
    names = dict(zip(SERVICES, ["zulu", "mike", "alpha", "kilo", "echo"], strict=True))

    def change(table, column):
        if column in ("service", "peer", "caller", "callee"):
            return pa.array([names.get(name) for name in table[column].to_pylist()], pa.string())
        return pc.add(table[column], pa.scalar(later)) if column == "time" else table[column]

    manifest = recording.manifest
    spec = manifest.spec.model_copy(update={"service": names["web"], "started_at": manifest.spec.started_at + later})
    other = changed(recording, change, spec=spec, start=manifest.start + later, end=manifest.end + later)
    assert causes(inquire(other).finish()) == {
        (names[name], fault) for name, fault in causes(inquire(recording).finish())
    }


@quick
@given(troubles, st.sampled_from([1e-3, 30.0]))
def test_scaling_every_duration_changes_no_verdict(troubles, factor):
    recording = record(troubles, ["metrics"], mesh=True)

    def change(table, column):
        if column != "value":
            return table[column]
        return pc.if_else(pc.equal(table["metric"], "latency_mean"), pc.multiply(table[column], factor), table[column])

    assert causes(inquire(changed(recording, change)).finish()) == causes(inquire(recording).finish())


def test_a_sample_that_does_not_show_the_harm_does_not_place_it():
    recording, healthy = record({"stock": Trouble(slow=0.4)}), record({"search": Trouble(slow=0.002)})
    recording.evidence = replace(recording.evidence, spans=healthy.evidence.spans)
    assert {name for name, _ in causes(inquire(recording).finish())} <= {"stock"}
