"""The simulator is the yardstick, so its tables are checked against each other and against the scenario."""

import json
import re
from datetime import datetime
from functools import cache

import duckdb
import pytest

from inquest.evidence.recording import Recording
from inquest.evidence.records import records
from inquest.evidence.tables import TABLES, Window
from lab.shop.scenarios import Act
from lab.shop.topology import EXTERNAL
from lab.simulator import FAULTS, HARMLESS, SCENARIOS, Size, Variant, cases, pairs, simulate, weakest
from lab.simulator.catalogue import UNKNOWN_METRIC
from lab.simulator.clock import Unfolding

DATABASE = duckdb.connect()


class Run:
    """A recording under SQL, in which `t` is seconds from the onset."""

    def __init__(self, name, **options):
        self.recording, self.truth = simulate(name, seed=7, **options)
        self.sql = DATABASE.cursor()
        for table in TABLES:
            self.sql.register(f"raw_{table}", self.recording.evidence.table(table))
            if table != "calls":
                offset = f"epoch_us(time) / 1e6 - {self.truth.onset!r}"
                self.sql.execute(f"create temp view {table} as select * exclude (time), {offset} t from raw_{table}")

    def rows(self, query):
        return self.sql.execute(query).fetchall()

    def value(self, query):
        return self.rows(query)[0][0]

    def objects(self, kind, prefix=""):
        last = f"select body from objects where kind = '{kind}' and t = (select max(t) from objects)"
        return [json.loads(body) for (body,) in self.rows(f"{last} and name like '{prefix}%'")]


run = cache(Run)


def test_a_seed_gives_the_same_recording_and_another_seed_another():
    first, again, other = (simulate("twoFaults", seed=seed)[0] for seed in (1, 1, 2))
    assert (first.evidence, first.manifest) == (again.evidence, again.manifest)
    assert first.evidence.spans != other.evidence.spans


def test_a_recording_survives_the_disk(tmp_path):
    recording = run("slowLeak").recording
    recording.save(tmp_path / "incident")
    opened = Recording.open(tmp_path / "incident")
    day = Window(recording.now() - 86400, recording.now())
    assert opened.manifest.spec == recording.manifest.spec
    assert opened.history(day).metrics == recording.history(day).metrics
    assert opened.evidence.metrics == recording.evidence.metrics
    assert opened.evidence.spans == recording.evidence.spans
    assert opened.evidence.logs == records(recording.evidence.logs)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_tables_agree_and_do_not_name_the_scenario(name):
    it = Run(name)
    last = it.value("select max(t) from spans") - 10
    inner = f"c.t between (select min(t) + 10 from spans) and {last}"
    family = f"from spans c left join spans p on (p.span_id, p.trace_id) = (c.parent_id, c.trace_id) where {inner}"
    assert it.value(f"select count(*) {family} and c.parent_id is not null and p.span_id is null") == 0
    assert it.value(f"select count(*) {family} and c.t < p.t") == 0
    assert it.value(f"select count(*) {family} and c.kind = 'server' and p.peer != c.service") == 0
    assert it.value(f"select count(*) {family} and c.kind = 'server' and c.error and not p.error") == 0
    assert it.value(f"select count(*) {family} and c.kind = 'client' and c.pod != p.pod") == 0
    lines = f"from logs c where {inner} and trace_id is not null"
    assert it.value(f"select count(*) {lines} and pod not in (select pod from spans where trace_id = c.trace_id)") == 0

    taken = it.value("select max(t) from objects")
    pods = {pod["metadata"]["name"] for pod in it.objects("Pod")}
    assert {pod for (pod,) in it.rows(f"select distinct pod from logs where t > {taken - 1}")} <= pods
    for time, body in it.rows("select t, body from objects"):
        for stamp in re.findall(r'"(\d{4}-\d\d-\d\dT[\d:]+Z)"', body):
            assert datetime.fromisoformat(stamp).timestamp() <= it.truth.onset + time + 1e-3

    spec = it.recording.manifest.spec
    assert it.truth.onset < spec.started_at.timestamp() < it.recording.now()
    secrets = {fault.value for answer in it.truth.scenario.answers for fault in answer.faults} | {name}
    secrets |= {step.value for step in it.truth.scenario.steps if step.act == Act.SWITCH}
    text = it.value("select string_agg(line) from logs") + it.value("select string_agg(body) from objects")
    assert not [secret for secret in secrets if secret in text + it.recording.manifest.model_dump_json()]


def harm(it):
    """The most that any edge's error ratio rose after the onset, and the greatest factor by which its latency did."""
    (row,) = it.rows("""
        select max(errors), max(slower) from (
            select avg(error::int) filter (t between 0 and 60) - avg(error::int) filter (t < 0) errors,
                   avg(duration) filter (t between 0 and 60) / avg(duration) filter (t < 0) slower
            from spans where kind = 'client' group by service, peer, operation)""")
    return row


@pytest.mark.parametrize("name", FAULTS)
def test_at_its_weakest_a_fault_harms_requests_or_is_what_the_alert_measures(name, monkeypatch):
    monkeypatch.setattr("lab.simulator.acts.disturb", lambda world, spare: None)
    it = Run(name, intensity=weakest(FAULTS[name]))
    spec, (errors, slower) = it.recording.manifest.spec, harm(it)
    measured = spec.service in it.truth.culprits and spec.symptom.startswith(("memory", UNKNOWN_METRIC))
    assert measured or errors > 0.03 or slower > 1.3


@pytest.mark.parametrize(
    ("name", "service", "metric", "levels"),
    [
        ("memoryStep", "cart", "memory", (95 * 2**20, 334 * 2**20)),
        ("cpuStep", "checkout", "cpu", (0.035, 0.4)),
        ("unknownMetric", "inventory", UNKNOWN_METRIC, (10, 550_000)),
    ],
)
def test_a_harmless_change_is_large_and_no_request_is_the_worse(name, service, metric, levels, monkeypatch):
    monkeypatch.setattr("lab.simulator.acts.disturb", lambda world, spare: None)
    monkeypatch.setattr("lab.simulator.traffic.BACKGROUND_ERRORS", 0)
    it = Run(name)
    level = f"select median(value) from metrics where service = '{service}' and metric = '{metric}' and t"
    assert (it.value(f"{level} < 0"), it.value(f"{level} > 60")) == pytest.approx(levels, rel=0.15)
    errors, slower = harm(it)
    assert errors == 0
    assert slower < 1.3
    assert it.recording.manifest.spec.symptom.startswith(("error", "latency"))


def test_network_delay_is_on_every_edge_of_one_service_whose_new_replica_warms_up():
    it = Run("networkDelayMidway")
    slow = it.rows("""
        select c.service, c.peer from spans c join spans s on s.parent_id = c.span_id
        where c.kind = 'client' and c.t > 0 group by all having median(s.t - c.t) > 1.9 order by all""")
    assert slow == [("shipping", "quote")]
    assert it.value("select mode(exception) from spans where peer = 'shipping' and t > 0") == "TimeoutError"
    it = Run("networkDelayAtLeaf")
    assert it.value("select min(duration) from spans where peer = 'product-catalog' and t > 0") > 2
    assert it.value("select median(duration) from spans where service = 'product-catalog' and t > 0") < 0.02
    cpu = "select min(t), max(value) from metrics where service = 'product-catalog' and metric = 'cpu' group by pod"
    (_, old), (added, new) = it.rows(f"{cpu} order by 1")
    assert added > 0
    assert old < 0.1 < 0.6 < new
    (deployment,) = it.objects("Deployment", "product-catalog")
    assert deployment["spec"]["replicas"] == deployment["status"]["readyReplicas"] == 2


def test_an_innocent_rollout_comes_just_before_the_fault():
    it = Run("rolloutThenErrors")
    assert -90 < it.value("select min(t) from spans where service = 'checkout' and version = '1.4.3'") < -10


def test_retired_hosts_are_not_found_while_others_are():
    it = Run("retiredHosts")
    lost = it.rows("select peer, min(t) >= 0 from spans where message like '%no such host' group by peer")
    assert [since_onset for _, since_onset in lost] == [True, True]
    assert it.value(f"select avg(error::int) from spans where peer = '{EXTERNAL}'") < 0.02
    assert it.rows("select distinct service from logs where line like '%no such host%'") == [("frontend",)]


def test_spans_say_how_they_ended():
    it = run("paymentFailure", intensity=0.5)
    ended = "select distinct route, code, exception, message[:23] from spans where error and t > 0 and"
    assert ("/charge", "500", "RuntimeError", "Payment request failed.") in it.rows(f"{ended} service = 'payment'")
    assert it.rows(f"{ended} peer = 'payment'") == [(None, "500", None, None)]
    assert it.value("select bool_and(error = (code is distinct from '200')) from spans")


@pytest.mark.parametrize("late", [1200, 10800])
def test_a_late_alert_has_a_fair_sample_of_whole_traces_and_says_so(late):
    it = Run("paymentFailure", intensity=0.5, late=late)
    assert it.recording.manifest.spec.started_at.timestamp() - it.truth.onset == pytest.approx(late, abs=1)
    for table in ("spans", "logs"):
        thin, whole = (each for each in it.recording.evidence.coverage if each.table == table)
        assert (thin.sampled, whole.sampled, thin.window.end) == (True, False, whole.window.start)
        assert it.value(f"select count(*) from {table}") < 100_000
    until = whole.window.start - it.truth.onset
    charges = "from spans where service = 'payment' and kind = 'server' and t"
    assert it.value(f"select avg(error::int) {charges} between 0 and {until}") == pytest.approx(0.5, abs=0.1)
    assert it.value(f"select count(*) {charges} > {until}") == pytest.approx(whole.window.seconds, rel=0.3)
    orphans = "select count(*) from spans where t between -500 and {} and parent_id not in (select span_id from spans)"
    assert it.value(orphans.format(late)) == 0


def test_a_mesh_has_both_ends_of_each_edge_and_no_spans():
    it = Run("networkDelayAtLeaf", variant=Variant.MESH)
    mean = "select service, median(value) > 2 from metrics where metric = 'latency_mean' and t > 70 and"
    callers = it.rows(f"{mean} peer = 'product-catalog' group by all order by all")
    assert callers == [("checkout", True), ("frontend", True), ("recommendation", True)]
    assert it.rows(f"{mean} service = 'product-catalog' group by all") == [("product-catalog", False)]
    rate = "select sum(value) from metrics where metric = 'requests' and t < 0 and"
    assert it.value(f"{rate} peer = 'cart'") == pytest.approx(
        it.value(f"{rate} service = 'cart' and peer is null"), rel=0.01
    )
    assert it.value("select count(*) from spans") == 0


def test_without_traces_spans_are_a_gap_and_not_silence():
    it = Run("quietService", variant=Variant.NO_TRACES)
    evidence = it.recording.read(Window(0, it.recording.now()))
    assert [(gap.table, gap.unset) for gap in evidence.gaps] == [("spans", True)]
    assert {each.table for each in evidence.coverage} == {"metrics", "logs"}
    assert it.value("select count(trace_id) from logs") == it.value("select count(peer) from metrics") == 0


def test_span_metrics_count_the_spans():
    it = run("paymentFailure", intensity=0.5)
    differences = it.rows("""
        select any_value(value) - if(metric = 'requests', count(*) / 60, avg(error::int))
        from metrics m join spans s on s.service = m.service and s.t + duration between m.t - 60 and m.t
        where metric in ('requests', 'error_ratio') and kind = 'server' and m.t > -400
        group by m.t, m.service, metric""")
    assert len(differences) > 1000
    assert max(abs(difference) for (difference,) in differences) < 1e-9


def test_lines_are_in_their_services_formats_and_currency_always_logs_errors():
    it = run("healthy")
    assert it.value("select bool_and(json_valid(line)) from logs where service = 'checkout'")
    assert it.value("""select bool_and(line ~ 'time=\\S+ level=\\w+ msg=".*"') from logs where service = 'shipping'""")
    assert it.value("select count(*) from logs where service = 'currency' and line like '% ERROR %'") > 500
    assert it.value("select avg(error::int) from spans where service = 'currency'") < 0.01


def test_the_weakest_payment_failure_fails_a_tenth_of_the_calls():
    it = run("paymentFailure", intensity=weakest(FAULTS["paymentFailure"]))
    share = "select avg(error::int) from spans where service = 'payment' and kind = 'server' and t"
    assert it.value(f"{share} < 0") < 0.02
    assert it.value(f"{share} > 0") == pytest.approx(0.1, abs=0.04)


def test_the_quiet_service_says_nothing_while_its_caller_complains():
    it = run("quietService")
    for table in ("spans", "logs"):
        assert it.value(f"select count(*) from {table} where service = 'inventory' and t > 1") == 0
    assert (
        it.value("select max(value) from metrics where service = 'inventory' and metric = 'requests' and t > 61") == 0
    )
    calls = it.value("select count(*) from spans where peer = 'inventory' and t > 0 and error")
    assert calls == it.value("select count(*) from logs where line like '%refused (inventory:8080)%'") > 100
    assert it.objects("EndpointSlice", "inventory")[0]["endpoints"] == []
    assert it.objects("Pod", "inventory")[0]["status"]["containerStatuses"][0]["ready"]


def test_a_leak_ends_in_a_kill_that_metrics_callers_and_the_pod_agree_on():
    it = run("emailMemoryLeak")
    container = it.objects("Pod", "email")[0]["status"]["containerStatuses"][0]
    assert container["lastState"]["terminated"]["reason"] == "OOMKilled"
    killed = datetime.fromisoformat(container["lastState"]["terminated"]["finishedAt"]).timestamp() - it.truth.onset
    memory = "select arg_max(value, t) from metrics where service = 'email' and metric = 'memory_of_limit' and t"
    assert it.value(f"{memory} < 0") < 0.1 < 0.8 < it.value(f"{memory} < {killed}")
    assert it.value(f"select bool_and(error) from spans where peer = 'email' and t - {killed} between 1 and 4")


def test_the_slow_leak_shows_in_the_history_and_every_run_has_a_history():
    def growth(it):
        day = it.recording.history(Window(it.recording.now() - 86400, it.recording.now())).metrics.to_pylist()
        memory = [row["value"] for row in day if (row["service"], row["metric"]) == ("email", "memory")]
        return memory[-74] / memory[0], memory[-1] / memory[-74]

    assert growth(run("healthy")) == pytest.approx((1, 1), abs=0.2)
    before, since = growth(run("slowLeak"))
    assert before == pytest.approx(1, abs=0.2)
    assert since > 10


@pytest.mark.parametrize(("name", "harmed"), [("trafficTriples", False), ("flood", True)])
def test_the_shop_bears_triple_traffic_but_not_a_flood(name, harmed):
    failing = Run(name).value("select avg(error::int) from spans where service = 'payment' and t > 0")
    assert (failing > 0.05) == harmed


def test_a_dead_collector_stops_spans_and_their_metrics_only():
    it = Run("deadCollector")
    assert it.value("select max(t) from spans") < 0 < 200 < it.value("select max(t) from logs")
    assert it.rows("select distinct pod is null from metrics where t > 0") == [(False,)]


def test_one_replica_of_three_is_bad_and_the_outside_host_is_not_recorded():
    query = "select avg(error::int) from spans where service = 'product-catalog' and t > 0 group by pod order by 1"
    assert [share for (share,) in Run("badReplica").rows(query)] == pytest.approx([0, 0, 1], abs=0.03)
    it = Run("externalFailure")
    assert it.value(f"select avg(error::int) from spans where peer = '{EXTERNAL}' and t > 0") == 1
    for table in ("spans", "logs", "metrics"):
        assert it.value(f"select count(*) from {table} where service = '{EXTERNAL}'") == 0


def test_a_larger_shop_has_its_size_and_stays_healthy():
    it = Run("healthy", size=Size(services=30, pods=90, spans=120_000, log_lines=100_000))
    assert len(it.objects("Deployment")) == 30
    assert len(it.objects("Pod")) == pytest.approx(90, abs=3)
    assert it.value("select count(*) from spans") == pytest.approx(120_000, rel=0.15)
    assert it.value("select count(*) from logs") == pytest.approx(100_000, rel=0.05)
    assert it.value("select avg(error::int) from spans") < 0.02


def test_a_seed_covers_every_scenario_at_every_strength():
    chosen = cases(1)
    assert [sum(case.group == group for case in chosen) for group in ("incident", "healthy", "pair")] == [150, 50, 30]
    assert {case.scenario for case in chosen if case.group != "pair"} == {*FAULTS, *HARMLESS} - {"twoFaults"}
    payments = sorted(case.intensity for case in chosen if case.scenario == "paymentFailure")
    assert 0.1 <= payments[0] <= 0.15 < payments[-2] <= payments[-1] == 1
    assert len({(case.lateness, case.variant) for case in chosen}) == 9
    assert set(cases(1, incidents=50, healthy=14, two_faults=10)) < set(chosen)
    assert not {case.seed for case in chosen} & {case.seed for case in cases(2)}


def test_no_fault_of_a_pair_hides_the_other():
    assert "paymentFailure+imageSlowLoad" in pairs()
    assert "paymentFailure+wrongTargetPort" not in pairs()
    assert not [name for name in pairs() if "emailMemoryLeak" in name]


def test_an_unfolding_recording_shows_nothing_from_the_future():
    recording = run("quietService").recording
    alerted = recording.manifest.spec.started_at.timestamp()
    source = Unfolding(recording, alerted + 2)
    evidence = source.read(Window(0, recording.now()))
    for table in ("metrics", "spans", "logs"):
        assert alerted - 15 < evidence.table(table)["time"][-1].value / 1e6 <= source.clock
    assert not len(source.state(alerted + 15).objects)
    source.clock += 30
    assert alerted + 15 < source.state(alerted + 15).objects["time"][0].value / 1e6 <= source.clock


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("paymentFails", {}, "no scenario"),
        ("healthy", {"intensity": 12}, "intensity"),
        ("healthy", {"late": 1e9}, "late"),
    ],
)
def test_a_mistake_is_named(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        simulate(name, **options)
