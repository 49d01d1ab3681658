import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from inquest.catalog.signals import exporters
from inquest.evidence.redaction import redact
from inquest.evidence.tables import Window
from inquest.settings import load
from inquest.sources.feeds import conventions
from lab.servers.tools import ROOT, tool
from tests.sources.support import counter, gauge, levels

PAGES = "sources", "security", "install"
SOURCES, SECURITY, INSTALL = ((ROOT / "docs" / f"{page}.md").read_text() for page in PAGES)


def examples(page, containing=""):
    return [text for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if containing in text]


def settings(text, folder):
    (folder / "inquest.yaml").write_text(text)
    return load(folder / "inquest.yaml")


@pytest.mark.parametrize("text", examples(SOURCES), ids=lambda text: text[:12])
def test_each_example_is_valid_and_sets_something(text, tmp_path):
    assert settings(text, tmp_path).model_dump(exclude_defaults=True).keys() == yaml.safe_load(text).keys()


def test_the_example_of_ones_own_metrics_reads_them(connect, prometheus, name, end, tmp_path):
    own = {"namespace": name, "app": "cart"}
    totals = {"acme_requests_total": 2, "acme_request_millis_count": 2, "acme_request_millis_sum": 500}
    prometheus.write([counter(metric, own | {"outcome": "error"}, rate, end) for metric, rate in totals.items()])
    prometheus.write([gauge("acme_queue_depth", own, 7, end)])
    given = settings(*examples(SOURCES, "acme"), tmp_path).prometheus.model_dump() | {"url": prometheus.url}
    evidence = connect(prometheus=given).source(name).read(Window(end - 60, end), ["metrics"])
    assert levels(evidence) == {"requests": 2, "error_ratio": 1, "latency_mean": 0.25, "queue_depth": 7}


def test_every_convention_is_listed():
    listed = {name for row in re.findall(r"^\| (.*?) \|", SOURCES, re.MULTILINE) for name in row.split(", ")}
    assert {each.name for each in (*conventions(), *exporters())} <= listed


def test_the_examples_of_redaction_are_true():
    pairs = re.findall(r"^\| `(.*)` \| `(.*redacted.*)` \|$", SECURITY, re.MULTILINE)
    assert len(pairs) == 4
    assert [(before, redact(before)) for before, _ in pairs] == pairs


def test_the_chart_takes_the_values_for_kube_prometheus_stack(tmp_path):
    command = [tool("helm"), "template", "inquest", ROOT / "charts/inquest", "-n", "inquest", "-f", "-"]
    (values,) = examples(INSTALL, "Inquest's values")
    rendered = subprocess.run(command, input=values, capture_output=True, text=True, check=True).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered) if each}
    assert objects["ServiceMonitor"]["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    (text,) = objects["ConfigMap"]["data"].values()
    assert settings(text, tmp_path).prometheus.url == "http://prometheus-operated.monitoring:9090"
    service = objects["Service"]
    assert f"//{service['metadata']['name']}.inquest.svc:{service['spec']['ports'][0]['port']}/alerts" in INSTALL


@pytest.mark.skipif(not shutil.which("amtool"), reason="amtool is not on PATH")
def test_alertmanager_sends_an_alert_to_inquest_and_to_the_default_receiver(tmp_path: Path):
    config = yaml.safe_load(*examples(INSTALL, "alertmanagerSpec"))["alertmanager"]["config"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = [
        "amtool",
        "config",
        "routes",
        "test",
        f"--config.file={tmp_path}/config.yaml",
        "alertname=KubePodCrashLooping",
    ]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "inquest,null"
