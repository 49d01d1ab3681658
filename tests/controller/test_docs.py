"""The examples in the operator's pages are run, and their tables are held against the code."""

import json
import os
import re
import subprocess

from inquest.controller import alerts, targets
from inquest.resource.diagnosis import Reason
from inquest.resource.investigation import Status
from inquest.settings import load
from lab.servers import ROOT, Operator
from lab.servers.process import http, wait_for
from lab.servers.tools import tool
from tests.controller.support import Receiver, Scripted, alert, post


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


def first_column(name):
    return set(re.findall(r"^\| `([\w.]+)` \|", page(name), re.MULTILINE))


def loaded(name, folder):
    (example,) = blocks(name, "yaml")
    (file := folder / "settings.yaml").write_text(example)
    return load(file)


def within(part, whole):
    if isinstance(part, dict):
        return all(within(value, whole[key]) for key, value in part.items())
    return all(map(within, part, whole)) if isinstance(part, list) else part == whole


def test_the_settings_examples_load(tmp_path):
    assert loaded("notifications", tmp_path).notify["payments"].namespaces == ["payments"]
    webhook = loaded("alerts", tmp_path).webhook
    skipped = [alerts.Alert(labels=labels).skipped(webhook) for labels in ({}, {"cluster": "x"}, {"severity": "info"})]
    assert skipped == [None, "Filtered", "Filtered"]


def test_the_tables_are_complete():
    assert {*Status.model_json_schema()["properties"], *Reason} <= first_column("resource")
    for labels in (targets.NAMESPACE_LABELS, targets.SERVICE_LABELS, targets.POD_LABELS):
        assert ", ".join(f"`{label}`" for label in labels) in page("alerts")


def test_the_commands_work(control_plane, new_space):
    shop = new_space(control_plane.namespace("shop"))
    with Receiver() as receiver, Scripted(control_plane, notify__all__url=receiver.url) as operator:
        env = {"KUBECONFIG": str(control_plane.kubeconfig), "INQUEST": operator.url, "TOKEN": operator.token}
        env |= {"PATH": f"{tool('kubectl').parent}:{os.environ['PATH']}", "HOME": str(operator.folder)}

        def shell(name):
            script = "".join(blocks(name, "sh"))
            return subprocess.run(["sh", "-ec", script], env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

        control_plane.kubectl("apply", "-f-", input=blocks("resource", "yaml")[0])
        wait_for(lambda: receiver.taken, "the notification")
        assert within(json.loads(blocks("notifications", "json")[0]), receiver.taken[0][2])
        assert "SelectorMatchesNoPods" in shell("resource")
        assert (operator.calls("shop", "start"), shop.all()) == (["frontend", "frontend"], [])
        assert re.search(r"^alert-\d{8}-1 ", shell("alerts"), re.MULTILINE)

        served = set(re.findall(r"^# TYPE (inquest_\w+)", http.get(f"{operator.url}/metrics").text, re.MULTILINE))
        assert {name for name in served if not name.endswith("_created")} == first_column("operating")


def test_the_real_operator_needs_only_the_crd(control_plane, space):
    operator = Operator(control_plane)
    del operator.env["INQUEST_WEBHOOK__TOKEN"]
    with operator:
        space.create("frontend")
        status = space.ended("frontend")
        assert (status["phase"], status["reason"]) == ("Inconclusive", "MissingData")
        assert post(operator, alert(namespace=space.name)).status_code == 401
        assert operator.stop(grace=60) == 0
        assert all(json.loads(line)["level"] != "error" for line in operator.output().splitlines())
