"""Real faults in a running shop, each diagnosed by the operator."""

import json
import time
from datetime import datetime

from lab.demo.shop import Shop, container, deployment
from lab.demo.topology import ADD_TO_CART, BROWSE, PAGES, PAY
from lab.servers.process import http
from lab.shop.switches import SWITCHES, Switch
from lab.shop.topology import EXTERNAL
from tests.e2e.stage import incident

CONFIRMED = "Confirmed", "Verified"
PAYMENT_FAILS = SWITCHES["paymentFailure"]


@incident
def quiet(stage):
    shop = stage.shop(*PAGES)
    stage.open(shop)
    shop.break_selector("inventory")
    return stage.ask()


def test_the_quiet_service_is_named_and_not_its_loud_caller_nor_the_one_that_always_complains(quiet):
    assert quiet.end == CONFIRMED
    assert quiet.causes == {"inventory": "SelectorMatchesNoPods"}
    assert quiet.cause["path"] == ["inventory", "cart", "frontend"]
    assert not quiet.cause.get("recovered")


def test_the_status_says_why_the_loud_ones_were_ruled_out(quiet):
    assert "inventory" in quiet.suspects["cart"]["account"]
    assert quiet.suspects["currency"]["account"]


def test_the_proof_lies_after_the_cut_and_can_be_repeated(quiet):
    cut = datetime.fromisoformat(quiet.status["work"]["cut"])
    assert quiet.cause["checks"]
    for check in quiet.cause["checks"]:
        assert check["passed"] and check["query"] and check["threshold"]
        assert datetime.fromisoformat(check["window"].split("/")[0]) >= cut


def test_nothing_is_missing_when_every_source_is_up(quiet):
    assert not [gap for gap in quiet.gaps.splitlines() if "Loki" not in gap]


@incident
def deep_crash(stage):
    shop = stage.shop(ADD_TO_CART)
    stage.open(shop)
    shop.crash("stock-db")
    return stage.ask()


def test_a_crash_three_calls_deep_is_named_and_none_of_its_callers(deep_crash):
    assert deep_crash.causes == {"stock-db": "CrashLoop"}
    assert deep_crash.cause["path"] == ["stock-db", "inventory", "cart", "frontend"]
    assert "JSONDecodeError" in json.dumps(deep_crash.cause)


@incident
def two_faults(stage):
    shop = stage.shop(BROWSE, PAY)
    stage.open(shop)
    shop.switch(PAYMENT_FAILS)
    shop.switch(Switch("catalog", delay=1.0))
    return stage.ask()


def test_two_faults_at_once_are_both_reported(two_faults):
    assert two_faults.causes == {"payment": "Errors", "catalog": "Latency"}


@incident
def many_warnings(stage):
    shop = stage.shop(PAY)
    for name in ("reports", "search-index"):
        shop.workloads[name] = deployment(name, container(name, "-c", "import signal; signal.pause()"))
    stage.open(shop)
    shop.switch(PAYMENT_FAILS)
    for number in range(250):
        shop.pod("reports").warn("Unhealthy", f"Readiness probe failed: timed out after {1000 + number}ms")
        shop.pod("search-index").warn("FailedMount", f"MountVolume.SetUp failed for volume cache-{number}")
    return stage.ask()


def test_five_hundred_warnings_on_unrelated_pods_do_not_distract(many_warnings):
    assert many_warnings.causes == {"payment": "Errors"}


@incident
def external_host(stage):
    gateway = stage.site.add_gateway("api.cards.example")
    shop = stage.shop(BROWSE, PAY, hosts={EXTERNAL: "api.cards.example"})
    sidecar = container("log-shipper", "-c", "import signal; signal.pause()")
    shop.workloads["checkout"]["spec"]["template"]["spec"]["containers"].append(sidecar)
    stage.open(shop)
    http.post(f"{gateway.url}/control", json={"switch": {"service": EXTERNAL, "errors": 1, "status": 503}})
    shop.workloads["catalog"]["spec"]["template"]["spec"]["containers"][0]["image"] = "shop.example/catalog:1.1"
    shop.apply(shop.workloads["catalog"])
    shop.pod("checkout").containers["log-shipper"].kill("OOMKilled")
    return stage.ask()


def test_a_failing_external_host_is_named_and_neither_a_rollout_nor_a_sidecars_oom_kill(external_host):
    assert external_host.causes == {"api.cards.example": "Errors"}
    assert external_host.cause["kind"] == "External"


@incident
def two_suspects(stage):
    shop = stage.shop(BROWSE, PAY)
    stage.open(shop)
    shop.switch(PAYMENT_FAILS)
    shop.switch(Switch("catalog", errors=1, message="cannot decode product {id}"))
    time.sleep(9)
    shop.switch(Switch("catalog"))
    return stage.ask()


def test_of_two_plausible_suspects_the_status_shows_the_check_that_one_failed(two_suspects):
    assert two_suspects.causes == {"payment": "Errors"}
    fallen = two_suspects.suspects["catalog"]
    assert fallen["account"]
    assert any(not check["passed"] and check["observed"] for check in fallen["checks"])


@incident
def shared_database(stage):
    database = stage.shop()
    database.add("stock-db")
    hosts = {"stock-db": f"stock-db.{stage.namespace}"}
    tenants = [Shop(stage.site, f"tenant-{number}", [ADD_TO_CART], hosts=hosts) for number in range(12)]
    stage.open(database, *tenants)
    database.crash("stock-db")
    for tenant in tenants:
        stage.submit(namespace=tenant.namespace, service="frontend")
    return {tenant.namespace: stage.verdict(tenant.namespace) for tenant in tenants}


def test_twelve_namespaces_each_name_their_shared_database_and_none_blames_a_caller(shared_database):
    named = [list(verdict.causes) for verdict in shared_database.values()]
    assert named == [["stock-db.shared-database"]] * 12


def test_the_databases_own_log_is_not_quoted_in_other_namespaces(shared_database):
    assert not [name for name, verdict in shared_database.items() if "JSONDecodeError" in verdict.text]
