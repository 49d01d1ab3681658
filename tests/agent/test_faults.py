"""Each fault that telemetry shows is found, placed and named."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from inquest.agent.inquiry import Inquiry
from inquest.evidence.tables import Window
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.settings import Settings
from lab.simulator import SCENARIOS, simulate
from lab.simulator.clock import Unfolding
from tests.agent.sketch import SERVICES, Trouble, causes, diagnose, inquire, record

REFUSED = "dial tcp {}:8080: connect: connection refused"
NO_HOST = "dial tcp: lookup {} on 10.96.0.10:53: no such host"
EXPIRED = 'Get "https://{}:8443/": x509: certificate has expired'


@pytest.mark.parametrize(
    ("trouble", "fault"),
    [
        (Trouble(fails=0.3), "Errors"),
        (Trouble(slow=0.4), "Latency"),
        (Trouble(transit=0.4), "NetworkDelay"),
        (Trouble(slow=0.2, gauges={"cpu": 0.9}), "CpuSaturation"),
        (Trouble(slow=0.2, gauges={"memory": 9e8}), "MemoryLeak"),
        (Trouble(slow=0.5, logs="INFO Pause Full (Allocation Failure) 480ms"), "GcPauses"),
        (Trouble(unreachable=REFUSED), "Unreachable"),
        (Trouble(unreachable=EXPIRED), "CertificateInvalid"),
        (Trouble(strays=True), "BehaviourChange"),
    ],
)
def test_a_fault_two_calls_below_the_symptom(trouble, fault):
    diagnosis = diagnose({"stock": trouble})
    assert causes(diagnosis) == {("stock", fault)}
    assert diagnosis.causes[0].path == ["stock", "orders", "web"]
    assert diagnosis.causes[0].next_steps


def test_lookups_that_fail_for_unrelated_hosts_point_at_dns():
    diagnosis = diagnose({name: Trouble(unreachable=NO_HOST) for name in ("search", "stock", "billing")})
    assert causes(diagnosis) == {("kube-dns", "DnsFailure")}


def test_two_independent_faults_are_both_reported():
    diagnosis = diagnose({"billing": Trouble(fails=0.5), "search": Trouble(slow=0.6)})
    assert causes(diagnosis) == {("billing", "Errors"), ("search", "Latency")}


@pytest.mark.parametrize("tables", [["metrics", "calls"], ["spans"], ["metrics"]])
def test_one_signal_is_enough(tables):
    assert causes(diagnose({"stock": Trouble(slow=0.4)}, tables)) == {("stock", "Latency")}


def test_without_spans_more_traffic_for_each_request_means_a_slow_network():
    diagnosis = diagnose({"stock": Trouble(slow=0.4, gauges={"network_tx": 8e3})}, ["metrics", "calls"])
    assert causes(diagnosis) == {("stock", "NetworkDelay")}


def test_without_a_call_graph_the_status_says_so():
    diagnosis = diagnose({"stock": Trouble(slow=0.2, gauges={"cpu": 0.9})}, ["metrics"])
    assert "no call graph" in diagnosis.causes[0].chain


@pytest.mark.parametrize("damage", ["lost", "sent twice", "no parents", "no kinds"])
def test_damaged_spans_do_not_blame_the_callers_too(damage):
    recording = record({"stock": Trouble(fails=1.0)})
    spans = recording.evidence.spans
    some = pa.array([number % 7 == 0 for number in range(len(spans))])
    column = {"no parents": "parent_id", "no kinds": "kind"}.get(damage)
    if column:
        spans = spans.set_column(spans.column_names.index(column), column, pa.nulls(len(spans), pa.string()))
    else:
        spans = spans.filter(pc.invert(some)) if damage == "lost" else pa.concat_tables([spans, spans.filter(some)])
    recording.evidence = replace(recording.evidence, spans=spans)
    assert {name for name, _ in causes(inquire(recording).finish())} == {"stock"}


@pytest.mark.parametrize("gauges", [{"cpu": 0.13}, {"memory": 2.2e8}])
def test_a_step_in_cpu_or_memory_that_nobody_feels_is_no_cause(gauges):
    assert not diagnose({"stock": Trouble(gauges=gauges)}).causes


@pytest.mark.parametrize("asked_about", ["web", "stock", None])
def test_with_no_call_graph_the_callers_of_a_slow_service_are_not_blamed(asked_about):
    assert causes(diagnose({"stock": Trouble(slow=0.3)}, ["metrics"], service=asked_about)) == {("stock", "Latency")}


def test_the_onset_is_found_when_none_is_given():
    diagnosis = diagnose({"stock": Trouble(fails=1.0, start=200, end=380)}, service=None, noticed=None)
    assert causes(diagnosis) == {("stock", "Errors")}
    assert diagnosis.causes[0].recovered
    assert abs(diagnosis.work.onset.timestamp() % 1000 - 200) <= 10


def test_an_earlier_incident_in_the_baseline_is_neither_blamed_nor_usual():
    diagnosis = diagnose({"search": Trouble(slow=2.0, start=40, end=120), "stock": Trouble(slow=0.4)})
    assert causes(diagnosis) == {("stock", "Latency")}


def test_a_delay_that_is_many_deviations_but_tiny_does_not_matter():
    assert diagnose({"stock": Trouble(slow=0.006)}).reason == "NoAnomaly"


@pytest.mark.parametrize("seed", range(5))
def test_whichever_service_fails_is_the_one_named(seed):
    culprit = SERVICES[seed]
    assert causes(diagnose({culprit: Trouble(fails=0.15 + seed / 6)}, seed=seed)) == {(culprit, "Errors")}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_of_the_simulator(name):
    recording, truth = simulate(name, seed=7)
    assert truth.scenario.right(causes(inquire(recording).finish()))


class LateSpans(Unfolding):
    def read(self, window, *tables, **focus):
        evidence = super().read(window, *tables, **focus)
        return replace(evidence, spans=evidence.during(Window(0, self.clock - 7)).spans)


@pytest.mark.parametrize("seed", [1, 3, 8, 11])
def test_a_bad_replica_is_named_though_logs_prove_the_place_before_its_spans_arrive(seed):
    recording, truth = simulate("badReplica", seed=seed)
    cut = moment(truth.onset + 30)
    source = LateSpans(recording, cut.timestamp() + 11)
    inquiry = Inquiry(recording.manifest.spec, source, Settings(), resume=Diagnosis(work=Work(cut=cut)))
    while resume_at := inquiry.advance().work.resume_at:
        source.clock = resume_at.timestamp()
    assert causes(inquiry.diagnosis) == {("product-catalog", "BadReplica")}
