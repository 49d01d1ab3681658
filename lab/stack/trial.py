"""One scenario from start to end: open a shop, let it run, break it, wait for the alert, and check what follows."""

import fcntl
import json
import secrets
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from inquest.evidence.recording import Recording
from inquest.evidence.tables import iso
from lab.live import monitoring, steps, trial
from lab.live.api import Api, Object
from lab.servers import wait_for
from lab.servers.tools import output
from lab.stack import evidence
from lab.stack.scenario import Scenario
from lab.stack.shop import Shop

PAGE_AFTER = 90.0
"""Seconds from harmless trouble to the page about it: about what the rules take for a fault."""
ALERT_WITHIN = 165.0
_HOUR = 3600.0


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    tag: str = field(default_factory=lambda: secrets.token_hex(3))
    """The namespace's name must not give the answer away."""

    @property
    def namespace(self) -> str:
        return f"shop-{self.tag}"

    @property
    def data_namespace(self) -> str:
        return f"data-{self.tag}" if self.scenario.linked else self.namespace

    @property
    def links(self) -> dict[str, list[str]]:
        return {self.namespace: [self.data_namespace]} if self.scenario.linked else {}


@dataclass(frozen=True)
class Trials:
    api: Api
    environment: dict[str, str]
    """In which `inquest` on this machine reaches the sources."""
    out: Path
    baseline: float
    traces: bool
    live: bool
    """The operator is installed, and its verdict is graded."""
    full: bool
    """A full recording is saved."""

    def play(self, run: Run) -> Object:
        """Gives the scenario's line of `labels.jsonl`. Times are Unix seconds."""
        scenario = run.scenario
        label: Object = {"case": scenario.name, **asdict(scenario.answer), "traces": self.traces}
        shop = Shop(self.api, run.namespace, run.data_namespace, scenario.parts, scenario.containers, self.traces)
        environment = self.environment | {"INQUEST_LINKS": json.dumps(run.links)}
        with closing(shop), ThreadPoolExecutor() as beside:
            label |= self._break(shop, scenario)
            full = beside.submit(self._record_all, label, environment) if self.full else None
            own = beside.submit(self._record_run, label, environment) if self.live else None
            found, finished = trial.await_verdict(self.api, run.namespace) if self.live else ([], None)
            label |= own.result() if own else {}
            read = Recording.open(full.result() if full else self.out / "runs" / scenario.name).evidence
            label["missing"] = evidence.missing(read, scenario.evidence, label["injected"], traces=self.traces)
            label["gaps"] = [gap.message for gap in read.gaps if not gap.unset]
            if self.live:
                status = _together(found)
                label |= {"grade": scenario.answer.grade(status), "verdict": verdict(status), "finished": finished}
                label["told"] = status.get("summary", "")
                label["steps"] = steps.check(self.api, found, shop.namespaces, scenario.alert)
                (self.out / "runs" / f"{scenario.name}.json").write_text(json.dumps(found, indent=1))
        self._note(label)
        return label

    def _break(self, shop: Shop, scenario: Scenario) -> Object:
        """Ends at the page."""
        api, namespace = self.api, shop.namespace
        firing = partial(monitoring.firing, api, namespace)
        monitoring.silence(api, namespace, _HOUR, but=f"{scenario.alert}|{monitoring.BY_HAND}")
        quiet = monitoring.silence(api, namespace, _HOUR)
        shop.open()
        opened = time.time()
        if scenario.before:
            scenario.before(shop)
        time.sleep(self.baseline)
        if scenario.answer.culprit:
            wait_for(lambda: not firing(scenario.alert), f"{scenario.alert} to end before the fault", every=5)
        else:
            monitoring.silence(api, namespace, _HOUR, but=monitoring.BY_HAND)
        monitoring.end_silence(api, quiet)
        before, injected = shop.users.felt(min(self.baseline, 120)), time.time()
        scenario.inject(shop)

        alerts = []
        if scenario.answer.culprit:
            with suppress(TimeoutError):
                alerts = wait_for(partial(firing, scenario.alert), "the alert", timeout=ALERT_WITHIN, every=3)
        else:
            time.sleep(PAGE_AFTER)
        if not alerts:
            monitoring.page(api, namespace, scenario.service, scenario.symptom)
            alerts = firing(monitoring.BY_HAND)
        return {
            "namespace": namespace,
            "opened": opened,
            "injected": injected,
            "spec": _spec(alerts[0]),
            "alerts": sorted({each["labels"]["alertname"] for each in firing()} - {monitoring.BY_HAND}),
            "bit": alerts[0]["labels"]["alertname"] == scenario.alert,
            "before": before,
            "during": shop.users.felt(60),
        }

    def _record_all(self, label: Object, environment: dict[str, str]) -> Path:
        folder, unfinished = self.out / label["case"], self.out / f".{label['namespace']}"
        arguments = (label["namespace"], json.dumps(label["spec"]), str(label["opened"]), unfinished)
        patient = {f"INQUEST_{source}__TIMEOUT": "60s" for source in ("PROMETHEUS", "JAEGER", "KUBERNETES")}
        output(sys.executable, "-m", "lab.stack.record", *arguments, env=environment | patient)
        shutil.rmtree(folder, ignore_errors=True)
        unfinished.rename(folder)
        self._note(label | {"missing": []})  # It can be replayed from now on, whatever becomes of the live run.
        return folder

    def _record_run(self, label: Object, environment: dict[str, str]) -> Object:
        """What `inquest investigate` says while it records, and what the replay of that recording says."""
        shutil.rmtree(folder := self.out / "runs" / label["case"], ignore_errors=True)
        live = trial.investigate(label["namespace"], label["spec"], folder, environment)
        replay = ["nice", sys.executable, "-m", "inquest", "replay", "--output=json", str(folder)]
        return {"recorded": _said(live), "replayed": _said(subprocess.run(replay, capture_output=True, text=True))}

    def _note(self, label: Object) -> None:
        """Replaces the case's earlier line, as its recording has been replaced."""
        with (self.out / "labels.jsonl").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            kept = [line for line in file if json.loads(line)["case"] != label["case"]]
            file.truncate(0)
            file.writelines([*kept, json.dumps(label) + "\n"])


def verdict(status: Object) -> str:
    causes = ", ".join(f"{cause['name']} {cause['fault']}" for cause in status.get("causes", []))
    return f"{status.get('phase', 'NoInvestigation')} {causes or status.get('reason', '')}".strip()


def problems(label: Object) -> list[str]:
    """All that is amiss in a run, besides its grade."""
    found = [f"Not in the recording: {query}" for query in label["missing"]] + steps.problems(label.get("steps", []))
    if label["culprit"] and not label["bit"]:
        found.append("The fault did not raise its alert.")
    if label.get("recorded") != label.get("replayed"):
        found.append(f"The recorded run said {label['recorded']}, and its replay {label['replayed']}.")
    return found


def _spec(alert: Object) -> Object:
    """As the operator writes it."""
    labels, started = alert["labels"], iso(datetime.fromisoformat(alert["startsAt"]).timestamp())
    symptom = f"{labels['alertname']} on {labels['service']}: {alert['annotations']['summary']}"
    return {"service": labels["service"], "symptom": symptom, "startedAt": started}


def _together(investigations: list[Object]) -> Object:
    """The first one's status, with the causes of all."""
    statuses = [each.get("status", {}) for each in investigations]
    return (
        statuses[0] | {"causes": [cause for each in statuses for cause in each.get("causes", [])]} if statuses else {}
    )


def _said(done: subprocess.CompletedProcess[str]) -> str:
    if not done.stdout:
        raise RuntimeError(f"inquest gave no verdict: {done.stderr[-1000:]}")
    return verdict(json.loads(done.stdout)["status"])
