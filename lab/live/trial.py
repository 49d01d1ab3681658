"""One scenario from start to end: open a shop, let it run, break it, and wait for what Inquest says unasked."""

import json
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from inquest.resource.diagnosis import Phase
from lab.live import monitoring, steps
from lab.live.api import Api, Object
from lab.live.shop import Shop
from lab.servers import wait_for
from lab.shop.scenarios import SCENARIOS
from lab.shop.topology import ENTRY

PAGE_AFTER = 30.0
"""Seconds from harmless trouble to the alert about it: about what the rules take for a fault."""
MAX_DISTURBED = 2
ALERT_WITHIN = 240.0
VERDICT_WITHIN = 330.0
"""The verifier may wait for four minutes."""


@dataclass(frozen=True)
class Result:
    """A line of `labels.jsonl`. Times are Unix seconds."""

    case: str
    scenario: str
    culprit: str | None
    fault: str | None
    intensity: float
    injected: float
    disturbed: int = 0
    """Shops given up before this one, as an alert fired before anything had been done to them."""
    alerted: float | None = None
    finished: float | None = None
    phase: str = "NoAlert"
    reason: str = ""
    causes: list[list[str]] = field(default_factory=list)
    """The name and fault of every cause that any Investigation in the namespace confirmed."""
    steps: list[Object] = field(default_factory=list)
    """What came of each command in the next steps."""

    @property
    def outcome(self) -> str:
        scenario, causes = SCENARIOS[self.scenario], [(name, fault) for name, fault in self.causes]
        if scenario.wrong(causes):
            return "wrong"
        return "right" if scenario.right(causes) and self.phase in (Phase.CONFIRMED, Phase.INCONCLUSIVE) else "missed"


@dataclass(frozen=True)
class Trials:
    api: Api
    out: Path
    baseline: float
    intensity: float
    record: Collection[str]
    """The outcomes after which to record the incident."""
    environment: dict[str, str] | None
    """In which `inquest` on this machine reaches the sources."""

    def run(self, number: int, name: str) -> Result:
        for disturbed in range(MAX_DISTURBED + 1):
            with closing(Shop(self.api, f"shop-{number}{'x' * disturbed}")) as shop:
                shop.open(SCENARIOS[name])
                time.sleep(self.baseline)
                self.api.wait_until_ready("inquest", "inquest")
                if not investigations(self.api, shop.namespace):
                    return self._try(shop, f"{name}-{number}", name, disturbed)
        raise RuntimeError("alerts keep firing before the fault. Is the machine too busy for so many shops?")

    def _try(self, shop: Shop, case: str, name: str, disturbed: int) -> Result:
        scenario = SCENARIOS[name]
        if scenario.heals_after:
            # The alert outlasts the fault by its 30 s window, and is held back until the fault has gone.
            monitoring.silence(self.api, shop.namespace, scenario.heals_after + 12)
        injected = time.time()
        for step in scenario.steps:
            shop.do(step, self.intensity)
        if scenario.heals_after:
            time.sleep(scenario.heals_after)
            for step in scenario.steps:
                shop.heal(step)
        if not scenario.answers:
            time.sleep(PAGE_AFTER)
            monitoring.page(self.api, shop.namespace, ENTRY)

        found, finished = await_verdict(self.api, shop.namespace)
        answer = scenario.answers[0] if scenario.answers else None
        culprit, fault = (answer.name, answer.faults[0]) if answer else (None, None)
        result = Result(case, name, culprit, fault, self.intensity, injected, disturbed, **_verdict(found, finished))
        if found and result.outcome in self.record:
            self._record(found[0], self.out / case)
        result = replace(result, steps=steps.check(self.api, found, [shop.namespace]))
        (self.out / case).mkdir(exist_ok=True)
        (self.out / case / "investigations.json").write_text(json.dumps(found, indent=1))
        with (self.out / "labels.jsonl").open("a") as labels:
            labels.write(json.dumps(asdict(result)) + "\n")
        return result

    def _record(self, investigation: Object, folder: Path) -> None:
        environment = (self.environment or {}) | {"INQUEST_PROOF__WAIT": "30s"}
        done = investigate(investigation["metadata"]["namespace"], investigation["spec"], folder, environment)
        if not folder.exists():
            print(f"{folder.name} was not recorded: {done.stderr.strip()[-300:]}", file=sys.stderr)


def investigations(api: Api, namespace: str) -> list[Object]:
    listed = api.items("inquest.dev/v1alpha1", "Investigation", namespace)
    return sorted(listed, key=lambda each: each["metadata"]["creationTimestamp"])


def await_verdict(api: Api, namespace: str) -> tuple[list[Object], float | None]:
    """The namespace's Investigations, and when the last of them ended, if it did."""
    found = partial(investigations, api, namespace)

    def ended() -> bool:
        return all(Phase(each.get("status", {}).get("phase", Phase.PENDING)).finished for each in found())

    finished = None
    with suppress(TimeoutError):
        wait_for(found, "an alert", timeout=ALERT_WITHIN, every=2)
        wait_for(ended, "a verdict", timeout=VERDICT_WITHIN, every=1)
        finished = time.time()
    return found(), finished


def investigate(
    namespace: str, spec: Object, folder: Path, environment: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    """Asks the same question from this machine, as the operator keeps no recording. Prints the Investigation."""
    flags = {"service": "--service", "symptom": "--symptom", "startedAt": "--started-at"}
    question = [f"{flag}={spec[key]}" for key, flag in flags.items() if key in spec]
    where = [f"--namespace={namespace}", f"--record={folder}", "--output=json"]
    command = ["nice", sys.executable, "-m", "inquest", "investigate", *where, *question]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def _verdict(found: list[Object], finished: float | None) -> Object:
    if not found:
        return {}
    statuses = [each.get("status", {}) for each in found]
    noticed = found[0]["spec"].get("startedAt", found[0]["metadata"]["creationTimestamp"])
    return {
        "alerted": datetime.fromisoformat(noticed).timestamp(),
        "finished": finished,
        "phase": statuses[0].get("phase", Phase.PENDING),
        "reason": statuses[0].get("reason", ""),
        "causes": [[cause["name"], cause["fault"]] for status in statuses for cause in status.get("causes", [])],
    }
