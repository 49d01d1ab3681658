"""Each fault that telemetry shows is found, placed and named."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from inquest.attribution import witnesses
from inquest.evidence.tables import Evidence, Window
from lab.simulator import LATENESS, SCENARIOS, simulate
from tests.agent.sketch import END, ONSET, SERVICES, START, Trouble, causes, diagnose, inquire, record, table

REFUSED = "dial tcp {}:8080: connect: connection refused"
NO_HOST = "dial tcp: lookup {} on 10.96.0.10:53: no such host"
NO_ANSWER = "dial tcp: lookup {} on 10.96.0.10:53: read udp 10.1.0.4:4321->10.96.0.10:53: i/o timeout"
EXPIRED = 'Get "https://{}:8443/": x509: certificate has expired'


@pytest.mark.parametrize(
    ("trouble", "fault"),
    [
        (Trouble(fails=0.3), "Errors"),
        (Trouble(slow=0.4), "Latency"),
        (Trouble(transit=0.4), "NetworkDelay"),
        (Trouble(slow=0.2, gauges={"cpu": 0.9}), "CpuSaturation"),
        (Trouble(slow=0.2, gauges={"memory": lambda time: 1e6 * (time - 200)}), "MemoryLeak"),
        (Trouble(slow=0.5, logs="INFO Pause Full (Allocation Failure) 480ms"), "GcPauses"),
        (Trouble(unreachable=REFUSED), "Unreachable"),
        (Trouble(unreachable=EXPIRED), "CertificateInvalid"),
        (Trouble(strays=True), "BehaviourChange"),
        (Trouble(fails=1.0, pod=1), "BadReplica"),
        (Trouble(fails=1.0, exception="OSError: [Errno 24] Too many open files"), "FileDescriptorsExhausted"),
    ],
)
def test_a_fault_two_calls_below_the_symptom(trouble, fault):
    diagnosis = diagnose({"stock": trouble})
    assert causes(diagnosis) == {("stock", fault)}
    assert diagnosis.causes[0].path == ["stock", "orders", "web"]
    assert diagnosis.causes[0].next_steps


def test_lookups_that_get_no_answer_for_unrelated_hosts_point_at_dns():
    diagnosis = diagnose({name: Trouble(unreachable=NO_ANSWER) for name in ("search", "stock", "billing")})
    assert causes(diagnosis) == {("kube-dns", "DnsFailure")}


def test_two_independent_faults_are_both_reported():
    diagnosis = diagnose({"billing": Trouble(fails=0.5), "search": Trouble(slow=0.6)})
    assert causes(diagnosis) == {("billing", "Errors"), ("search", "Latency")}


@pytest.mark.parametrize("tables", [["metrics", "calls"], ["spans"]])
def test_one_signal_is_enough(tables):
    assert causes(diagnose({"stock": Trouble(slow=0.4)}, tables)) == {("stock", "Latency")}


def test_names_that_do_not_exist_are_wrong_and_dns_is_not_blamed():
    retired = Trouble(unreachable=NO_HOST.replace("{}", "{}.retired.example"))
    diagnosis = diagnose({"stock": retired, "billing": retired}, ["metrics", "logs", "calls"])
    assert "kube-dns" not in {each.name for each in (*diagnosis.causes, *diagnosis.suspects)}
    assert causes(diagnosis) == {("orders", "WrongAddress")}


@pytest.mark.parametrize("tables", [["metrics", "spans", "logs"], ["metrics"]], ids=["spans", "mesh"])
def test_a_slow_network_is_named_and_not_the_cpu_that_rose_beside_it(tables):
    diagnosis = diagnose({"stock": Trouble(transit=2.0, gauges={"cpu": 0.4})}, tables, mesh=True)
    assert causes(diagnosis) == {("stock", "NetworkDelay")}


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


def test_a_failed_call_whose_parent_span_never_ended_is_still_the_origin():
    refused = Trouble(query_error="the journal cannot be written")
    recording = record({"stock": refused, "billing": refused}, database=True)
    spans = recording.evidence.spans
    lost = pc.if_else(pc.and_(spans["error"], spans["statement"].is_valid()), "never-sent", spans["parent_id"])
    spans = spans.set_column(spans.column_names.index("parent_id"), "parent_id", lost)
    recording.evidence = replace(recording.evidence, spans=spans)
    assert causes(inquire(recording).finish()) == {("db", "Errors")}


@pytest.mark.parametrize(("symptom", "found"), [("5xx rate is high", set()), ("latency is high", {"search"})])
def test_a_delay_is_no_answer_about_failures_that_stay_unexplained(symptom, found):
    troubles = {"search": Trouble(slow=0.4), "stock": Trouble(fails=0.3), "billing": Trouble(fails=0.4)}
    troubles["orders"] = Trouble(fails=0.22)
    assert {name for name, _ in causes(diagnose(troubles, symptom=symptom))} == found


@pytest.mark.parametrize("gauges", [{"cpu": 0.4}, {"memory": 3.5e8}])
def test_a_step_in_cpu_or_memory_that_nobody_feels_is_no_cause(gauges):
    alone = diagnose({"stock": Trouble(gauges=gauges)})
    assert (alone.reason, alone.suspects[0].name) == ("NoImpact", "stock")
    beside = diagnose({"stock": Trouble(gauges=gauges), "billing": Trouble(fails=0.5)})
    assert causes(beside) == {("billing", "Errors")}


@pytest.mark.parametrize(
    ("memory", "found"), [(3.5e8, set()), (lambda time: 2e6 * (time - 250), {("stock", "MemoryLeak")})]
)
def test_an_alert_about_memory_confirms_a_climb_and_not_a_step(memory, found):
    diagnosis = diagnose({"stock": Trouble(gauges={"memory": memory})}, service="stock", symptom="memory use is high")
    assert causes(diagnosis) == found


def test_a_metric_of_unknown_meaning_that_jumps_is_named():
    diagnosis = diagnose({"web": Trouble(gauges={"outbox": lambda time: 10 if time < ONSET else 550_000}, start=0)})
    assert diagnosis.reason == "NoImpact"
    assert "outbox rose from 10 to 550,000" in diagnosis.summary


@pytest.mark.parametrize("asked_about", ["web", "stock", None])
def test_with_no_call_graph_the_slow_service_comes_first_and_its_callers_are_not_confirmed(asked_about):
    diagnosis = diagnose({"stock": Trouble(slow=0.3)}, ["metrics"], service=asked_about)
    assert {name for name, _ in causes(diagnosis)} <= {"stock"}
    assert [*diagnosis.causes, *diagnosis.suspects][0].name == "stock"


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


@pytest.mark.parametrize(
    ("name", "lateness"), [("paymentFailure", "20m"), ("imageSlowLoad", "3h"), ("quietService", "3h")]
)
def test_an_alert_that_comes_late_gets_the_same_verdict(name, lateness):
    recording, truth = simulate(name, seed=7, late=LATENESS[lateness])
    assert truth.scenario.right(causes(inquire(recording).finish()))


def test_rejected_requests_that_come_on_top_of_the_usual_ones_are_no_harm_while_the_rate_catches_up():
    gauges = {
        "requests": lambda time: 2.0 if time < ONSET + 35 else 3.6,
        "rejected_ratio": lambda time: 0.44 * (time >= ONSET),
    }
    diagnosis = diagnose({"web": Trouble(gauges=gauges, start=0)}, ["metrics"])
    assert diagnosis.reason in ("NoImpact", "NoAnomaly")


def test_young_collections_do_not_rename_a_shortage_of_cpu():
    trouble = Trouble(slow=0.2, gauges={"cpu": 0.9}, logs="INFO [gc] Pause Young (Normal) 3ms")
    assert causes(diagnose({"stock": trouble})) == {("stock", "CpuSaturation")}


def test_a_leak_that_restarts_have_wiped_before_is_still_a_leak():
    leak = Trouble(slow=0.2, gauges={"memory_of_limit": lambda time: time % 100 / 100})
    recording = record({"stock": leak})
    earlier = record({"stock": replace(leak, slow=0.0, start=0)}).evidence.metrics
    earlier = earlier.filter(pc.equal(earlier["metric"], "memory_of_limit"))
    rest = recording.evidence.metrics.filter(pc.not_equal(recording.evidence.metrics["metric"], "memory_of_limit"))
    recording.evidence = replace(recording.evidence, metrics=pa.concat_tables([rest, earlier]).sort_by("time"))
    assert causes(inquire(recording).finish()) == {("stock", "MemoryLeak")}


def test_a_statement_that_the_database_refuses_is_not_called_slow():
    refused = Trouble(query_error="nextval: reached maximum value of sequence", query_time=0.2)
    troubles = {"billing": refused, "stock": replace(refused, pod=0, query_time=0.0)}
    assert causes(diagnose(troubles, database=True)) == {("db", "Errors")}


def test_a_dependency_that_is_a_little_slower_does_not_own_a_long_wait_outside_its_caller():
    troubles = {"stock": Trouble(transit=1.0, slow=0.12, query_time=0.02), "billing": Trouble(query_time=0.02)}
    diagnosis = diagnose(troubles, database=True)
    assert [*diagnosis.causes, *diagnosis.suspects][0].name == "stock"
    assert "db" not in {name for name, _ in causes(diagnosis)}


def test_a_line_that_is_collected_after_the_call_that_follows_it_is_no_skipped_step():
    recording = record({})
    logs = recording.evidence.logs
    time = logs["time"].cast(pa.int64())
    lag = pc.if_else(pc.greater(time, (START + ONSET) * 10**6), 50_000, 0)
    late = pc.add(time, lag).cast(logs["time"].type)
    recording.evidence = replace(
        recording.evidence, logs=logs.set_column(logs.column_names.index("time"), "time", late)
    )
    assert inquire(recording).finish().reason == "NoAnomaly"


def test_the_cut_lies_inside_the_harm_that_was_asked_about_and_not_in_an_older_one():
    troubles = {"search": Trouble(slow=0.3, start=120), "billing": Trouble(fails=0.5)}
    diagnosis = diagnose(troubles, symptom="the error rate is high")
    assert diagnosis.work.cut.timestamp() > START + ONSET
    assert ("billing", "Errors") in causes(diagnosis)


def test_a_service_that_has_always_failed_is_not_called_healthy():
    diagnosis = diagnose({"stock": Trouble(fails=0.6, start=0)})
    assert (diagnosis.reason, diagnosis.causes) == ("NotProven", [])
    assert "of web's requests fail" in diagnosis.summary


def test_a_step_in_memory_does_not_rename_a_shortage_of_cpu():
    gauges = {name: lambda time: 0.9 if time >= ONSET else 0.1 for name in ("cpu", "cpu_of_limit", "memory_of_limit")}
    recording = record({"stock": Trouble(slow=0.2)})
    limits = record({"stock": Trouble(gauges=gauges, start=0)}).evidence.metrics
    rest = recording.evidence.metrics
    metrics = [
        rest.filter(pc.not_equal(rest["metric"], "cpu")),
        limits.filter(pc.is_in(limits["metric"], pa.array(gauges))),
    ]
    recording.evidence = replace(recording.evidence, metrics=pa.concat_tables(metrics).sort_by("time"))
    assert causes(inquire(recording).finish()) == {("stock", "CpuSaturation")}


def test_a_wait_outside_a_service_that_gets_far_more_requests_is_not_called_a_slow_network():
    diagnosis = diagnose({"stock": Trouble(transit=0.4, gauges={"requests": 8.0})})
    assert causes(diagnosis) == {("stock", "Latency")}


def test_an_earlier_slowdown_does_not_date_failures_that_only_spans_show():
    troubles = {"search": Trouble(slow=0.05, start=ONSET - 150), "stock": Trouble(fails=1.0, start=ONSET + 20)}
    recording = record(troubles, symptom="5xx rate is high", noticed=ONSET + 80)
    metrics = recording.evidence.metrics
    recording.evidence = replace(recording.evidence, metrics=metrics.filter(pc.field("metric") != "error_ratio"))
    diagnosis = inquire(recording).finish()
    assert ("stock", "Errors") in causes(diagnosis)
    assert abs(diagnosis.work.onset.timestamp() - START - ONSET - 20) <= 20


def test_spans_alone_show_that_a_name_does_not_exist():
    recording = record({"stock": Trouble(unreachable=NO_HOST)}, ["spans"])
    spans, gone = recording.evidence.spans, "stock.retired.example"
    failed = pc.and_(pc.equal(spans["peer"], "stock"), spans["error"]).fill_null(False)
    for column, value in {"message": NO_HOST.format(gone), "peer": gone}.items():
        spans = spans.set_column(spans.column_names.index(column), column, pc.if_else(failed, value, spans[column]))
    recording.evidence = replace(recording.evidence, spans=spans)
    assert {name for name, _ in causes(inquire(recording).finish())} == {"orders"}


def test_a_cache_whose_hits_have_stopped_has_no_more_misses():
    def cache(commands):
        before = {"cache_miss_ratio": 0.05, "cache_commands": 10}
        after = {"cache_miss_ratio": 0.6, "cache_commands": commands}
        gauges = {name: lambda time, name=name: (after if time > ONSET else before)[name] for name in before}
        troubles = {"db": Trouble(gauges=gauges, start=0), "stock": Trouble(hangs=True)}
        return witnesses.holds_up(inquire(record(troubles, database=True)).look()["view"], "db")

    assert (cache(12), cache(2)) == (True, False)


def test_a_young_service_among_old_ones_keeps_its_short_baseline():
    recording = record({"stock": Trouble(fails=1.0)})
    young = recording.evidence.during(Window(START + ONSET - 32, START + END))
    old = [{"time": time, "service": "mail", "metric": "requests", "value": 1.0} for time in range(10, END, 10)]
    spans = [{"time": time, "service": "mail", "duration": 0.01, "kind": "server"} for time in range(10, END, 10)]
    recording.evidence = young + Evidence(table("metrics", old), table("spans", spans))
    assert causes(inquire(recording).finish()) == {("stock", "Errors")}
