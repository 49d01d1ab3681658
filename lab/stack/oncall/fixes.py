"""The operator follows an incident from its alert, while the person on call applies the first step of its advice."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from inquest.resource.diagnosis import Phase
from inquest.settings.controller import OperatorSettings
from lab.live import steps, trial
from lab.live.api import Api, Object
from lab.servers import wait_for
from lab.servers.tools import output
from lab.stack import scenario
from lab.stack.oncall.site import Site, expect
from lab.stack.shop import Shop
from lab.stack.trial import verdict

LIMITS = OperatorSettings()
ENDS_WITHIN = 120.0
"""Seconds from a fix to the first normal sample: a rollout, and the window of a rate."""
OUTCOME_WITHIN = ENDS_WITHIN + LIMITS.calm + 3 * LIMITS.follow_interval
MISCOUNT = 0.3
"""By how much the total harm may differ from what the users felt. It is worked out from rates."""


@dataclass
class Incident:
    site: Site
    shop: Shop
    injected: float
    fixed: float = 0.0

    def status(self) -> Object:
        found = trial.investigations(self.site.api, self.shop.namespace)
        expect(len(found) == 1, f"The incident has {len(found)} Investigations.")
        return dict(found[0].get("status", {}))

    def until(self, holds: Callable[[Object], object], what: str, timeout: float = OUTCOME_WITHIN) -> Object:
        return wait_for(lambda: status if holds(status := self.status()) else None, what, timeout=timeout, every=2)

    def fix(self) -> None:
        step = self.status()["causes"][0]["nextSteps"][0]
        commands, self.fixed = steps.commands(step), time.time()
        expect(commands and all(steps.effect(each) == "changes" for each in commands), f"This is no fix: {step}")
        for command in commands:
            self.site.api.kubectl(*command)

    def recovers(self, change: str) -> str:
        status = self.until(lambda status: "outcome" in status.get("recovery", {}), "the recovery")
        condition = next(each for each in status["conditions"] if each["type"] == "Recovered")
        recovery, message = status["recovery"], condition["message"]
        expect((condition["status"], condition["reason"]) == ("True", "Recovered"), f"{condition['reason']}: {message}")
        expect(re.search(change, message), f"It does not name the fix: {message}")
        late = datetime.fromisoformat(recovery["endedAt"]).timestamp() - self.fixed
        expect(0 <= late <= ENDS_WITHIN, f"It dates the end {late:.0f} s after the fix: {message}")
        statuses = self.shop.users.felt(time.time() - self.injected)["statuses"]
        felt = sum(count for code, count in statuses.items() if not 200 <= int(code) < 500)
        counted = re.search(r"([\d,]+) failed requests", message)
        harm = int(counted[1].replace(",", "")) if counted else 0
        expect(abs(harm - felt) <= MISCOUNT * felt, f"Users had {felt} failures: {message}")
        return f"{message} The fix was {late:.0f} s before that end, and users had {felt} failures."

    def announced(self, *events: str) -> str:
        """Waits until nothing is owed any more, and for one more look."""
        self.until(lambda status: "Pending" not in str(status["workflow"]), "the notifications")
        time.sleep(LIMITS.follow_interval)
        told = self.site.told(self.shop)
        expect(told == list(events), said := f"Notified: {', '.join(told)}.")
        return said


@contextmanager
def confirmed(site: Site, name: str, check: str) -> Iterator[Incident]:
    """The scenario's incident, once the operator has confirmed it. Its Investigations are saved at the end."""
    fault = scenario.load()[name]
    with site.shop() as (shop, silence):
        try:
            incident = Incident(site, shop, site.break_shop(shop, fault, silence))
            trial.await_verdict(site.api, shop.namespace)
            expect(fault.answer.grade(incident.status()) == "right", f"The verdict is {verdict(incident.status())}.")
            yield incident
        finally:
            found = trial.investigations(site.api, shop.namespace)
            (site.out / f"{check}.json").write_text(json.dumps(found, indent=1))


def fix(site: Site) -> list[str]:
    """A bad release is rolled back, and `Recovered` names the rollback."""
    with confirmed(site, "rollout-exception", "fix") as incident:
        incident.fix()
        recovered = incident.recovers(r"Deployment orders rolled out .*1\.5\.0 became .*1\.4\.0")
        return [recovered, incident.announced("Verdict", "Recovered")]


def second_fault(site: Site) -> list[str]:
    """A bad release is rolled back while a corrupt cache entry goes on failing requests, and that is diagnosed."""
    second = scenario.load()["cache-corrupt"]
    with confirmed(site, "rollout-exception", "second-fault") as incident:
        first = incident.status()["answer"]
        second.inject(incident.shop)
        incident.fix()
        incident.until(lambda status: "earlier" in status, "a new run")
        status = incident.until(lambda status: Phase(status["phase"]).finished, "its verdict", trial.VERDICT_WITHIN)
        expect(second.answer.grade(status) == "right", f"The second verdict is {verdict(status)}.")
        expect([each["answer"] for each in status["earlier"]] == [first], "The first verdict is not kept in view.")
        announced = incident.announced("Verdict", "SymptomPersists", "Verdict")
        return [status["earlier"][0]["outcome"], status["answer"], announced]


def operator_killed(site: Site) -> list[str]:
    """The operator is killed just before a fix, and again after it has told of the recovery."""
    with confirmed(site, "redis-down", "operator-killed") as incident:
        before = incident.until(lambda status: "message" in status.get("recovery", {}), "the first look")
        with _killed(site.api):
            incident.fix()
        recovered = incident.recovers(r"Deployment redis was scaled .*to 1\b")
        incident.until(lambda status: "Pending" not in str(status["workflow"]), "the notifications")
        with _killed(site.api):
            pass
        expect(incident.status()["causes"] == before["causes"], "The verdict has changed.")
        return [recovered, incident.announced("Verdict", "Recovered")]


@contextmanager
def _killed(api: Api) -> Iterator[None]:
    """SIGKILL for the operator's container. At the end, the kubelet has started it again and it is ready."""

    def container() -> Object:
        return dict(api.items("v1", "Pod", "inquest")[0]["status"]["containerStatuses"][0])

    old = container()
    output("ctr", "-n=k8s.io", "tasks", "kill", "--signal=SIGKILL", old["containerID"].rpartition("/")[2])
    yield
    wait_for(lambda: (new := container())["restartCount"] > old["restartCount"] and new["ready"], "a restart", every=2)
