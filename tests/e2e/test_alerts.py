"""From an alert to a diagnosis."""

import json
import time
from datetime import datetime, timedelta, timezone

import pytest

from lab.demo.shop import container, deployment
from lab.demo.topology import ADD_TO_CART, PAY
from lab.servers import Alertmanager
from tests.e2e.past import backfill
from tests.e2e.stage import incident

ERROR_RATE = """
sum by (namespace, service) (
  label_replace(label_replace(
    rate(traces_span_metrics_calls_total{
      k8s_namespace_name="real-alert", service_name="frontend", status_code="STATUS_CODE_ERROR"}[10s]),
    "namespace", "$1", "k8s_namespace_name", "(.*)"), "service", "$1", "service_name", "(.*)")
) > 0.5
"""


@incident
def real_alert(stage):
    if not Alertmanager.find():
        pytest.skip("alertmanager is not on PATH")
    operator = stage.site.operator
    with Alertmanager(operator.webhook, operator.token) as alertmanager:
        stage.site.alert(alertmanager, {"alert": "HighErrorRate", "expr": ERROR_RATE, "for": "15s"})
        shop = stage.shop(ADD_TO_CART)
        stage.open(shop)
        shop.break_selector("inventory")
        return stage.verdict()


def test_a_prometheus_rule_fires_through_alertmanager_and_becomes_a_diagnosis(real_alert):
    assert real_alert.causes == {"inventory": "SelectorMatchesNoPods"}
    assert real_alert.cause["path"][-1] == "frontend"
    assert "HighErrorRate" in real_alert.text


@incident
def never_starts(stage):
    shop = stage.shop()
    program = "print('ledger 2.4 starting'); print('FATAL: schema is at version', 40 + 1); raise SystemExit(78)"
    shop.workloads["ledger"] = deployment("ledger", container("ledger", "-c", program))
    stage.open(shop)
    exporter = {"job": "kube-state-metrics", "service": "kube-state-metrics"}
    stage.alert(alertname="KubePodCrashLooping", pod=shop.pod("ledger").name, container="ledger", **exporter)
    return stage.verdict()


def test_a_pod_that_crashes_at_start_up_is_diagnosed_with_its_exit_code_and_last_lines(never_starts):
    assert never_starts.causes == {"ledger": "CrashLoop"}
    assert "code 78" in json.dumps(never_starts.cause)
    assert "FATAL: schema is at version 41" in json.dumps(never_starts.cause)


@incident
def hours_ago(stage):
    began = time.time() - 3 * 3600
    backfill(stage.site, stage.namespace, ["frontend", "checkout", "payment"], began, began + 600)
    shop = stage.shop(PAY)
    stage.open(shop)
    shop.break_selector("checkout")
    india = timezone(timedelta(hours=5, minutes=30))
    stage.alert(datetime.fromtimestamp(began + 120, india).isoformat(), alertname="HighErrorRate", service="frontend")
    return {"verdict": stage.verdict(), "began": began}


def test_an_old_alert_is_answered_from_the_telemetry_of_its_time_and_not_from_todays_fault(hours_ago):
    verdict = hours_ago["verdict"]
    assert verdict.causes == {"payment": "Errors"}
    assert verdict.cause["recovered"]
    assert datetime.fromisoformat(verdict.status["work"]["onset"]).timestamp() == pytest.approx(
        hours_ago["began"], abs=60
    )
