"""The real operator around a scripted agent, for the states that a real one cannot be held in.

The symptom is the script. Each call of the agent is noted in the file `calls`.
"""

import os
import time
from pathlib import Path

from kubernetes import client, config

from inquest.controller.serving import operate
from inquest.resource.base import moment
from inquest.resource.diagnosis import Cause, Diagnosis, Phase, Reason, Suspect
from inquest.settings import load

SUMMARY = "Service inventory selects no pods, so cart's calls to it are refused."
PROVEN = "Confirmed: inventory (SelectorMatchesNoPods, recovered)"
CRASH = "cannot reach postgres://shop:hunter2secret@db/shop"
LOUD = "<!channel> <https://example.com|click> *now* & `x`"


class Agent:
    def __init__(self, namespace, spec, resume, on_step):
        self.namespace, self.spec, self.on_step = namespace, spec, on_step
        self.script = spec.symptom or ""
        self.diagnosis = resume or Diagnosis()
        self.note("resume" if resume else "start")

    def note(self, what):
        with Path("calls").open("a") as calls:
            print(self.namespace, self.spec.service, what, file=calls)

    def advance(self):
        diagnosis = self.diagnosis
        diagnosis.phase = Phase.VERIFYING
        diagnosis.work.cut = diagnosis.work.cut or moment(time.time())
        diagnosis.work.onset = self.spec.started_at
        diagnosis.suspects = [Suspect(kind="Service", name="cart", fault="Errors")]
        culprit = self.spec.service if "own cause" in self.script else "inventory"
        path = [culprit] if "own cause" in self.script else ["inventory", "cart", "frontend"]
        cause = Cause(kind="Service", name=culprit, fault="SelectorMatchesNoPods", account=SUMMARY, path=path)
        if "proven" in self.script:
            diagnosis.causes, diagnosis.answer, diagnosis.summary = [cause], PROVEN, SUMMARY
        self.on_step("Detected", f"Seen: {self.script}", diagnosis)
        self.note("cut")
        gate = Path(os.environ["GATES"]) / f"{self.namespace}.{self.spec.service}"
        if "die" in self.script:
            os._exit(1)
        if "raise" in self.script:
            raise RuntimeError(CRASH)
        if "overflow" in self.script:
            diagnosis.gaps = ["a gap"] * 1000
        if "wait" in self.script and not gate.exists():
            diagnosis.reason, diagnosis.work.resume_at = Reason.AWAITING_DATA, moment(time.time() + 1)
            return diagnosis
        while "hang" in self.script and not gate.exists():
            time.sleep(0.05)
        try:
            while "work" in self.script and not gate.exists():
                time.sleep(0.05)
                self.on_step("Gathered", "Read some more.", diagnosis)
        except Exception:
            self.note("stopped")
            raise
        diagnosis.work.resume_at = None
        if "healthy" in self.script:
            diagnosis.phase, diagnosis.reason, diagnosis.summary = Phase.INCONCLUSIVE, Reason.NO_ANOMALY, "All is well."
        else:
            diagnosis.phase, diagnosis.reason = Phase.CONFIRMED, Reason.VERIFIED
            diagnosis.summary = LOUD if "loud" in self.script else SUMMARY
            diagnosis.answer = f"Confirmed: {diagnosis.summary}"
            diagnosis.causes = [cause]
        self.note("end")
        return diagnosis


if __name__ == "__main__":
    config.load_kube_config(client_configuration=(cluster := client.Configuration()))
    operate(load(), cluster, "default", Agent, look=None)  # its verdicts name nothing to follow
