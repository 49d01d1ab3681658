"""Plays many incidents side by side on one site, so that they share the wait for a baseline.

An incident is a function that runs in a thread of its own and gets its own namespace. It sets up a shop, calls `open`,
which returns when the common baseline is over, breaks something, and asks. Its tests receive what it returns.
"""

import json
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import pytest

from lab.demo.container import stamp
from lab.demo.shop import Shop
from lab.servers import wait_for
from lab.servers.process import http

BASELINE = 40
NOTICED = 25
"""Seconds from the faults to the questions. Until then no investigation loads the machine."""
PATIENCE = 420

INCIDENTS = {}


def incident(play):
    INCIDENTS[play.__name__] = play
    return pytest.fixture(name=play.__name__)(lambda played: played[play.__name__].result())


@dataclass
class Verdict:
    status: dict
    text: str
    """All that a user is shown, and what a failed assertion prints."""

    def __repr__(self):
        return f"<{self.status.get('phase')}: {self.status.get('summary')}>"

    @property
    def end(self):
        return self.status["phase"], self.status["reason"]

    @property
    def causes(self):
        return {cause["name"]: cause["fault"] for cause in self.status.get("causes", [])}

    @property
    def suspects(self):
        return {suspect["name"]: suspect for suspect in self.status.get("suspects", [])}

    @property
    def cause(self):
        [only] = self.status.get("causes", [])
        return only

    @property
    def gaps(self):
        return "\n".join(self.status.get("gaps", []))


class Clock:
    """Counts from the end of the baseline, which begins when the shoppers of the last incident have come in."""

    def __init__(self, incidents):
        self._all_here = threading.Barrier(incidents, action=self._set)

    def _set(self):
        self.zero = time.time() + BASELINE

    def meet(self):
        """Waits for all the other incidents. The last meeting sets the clock."""
        self._all_here.wait(PATIENCE)

    def sleep_until(self, seconds):
        time.sleep(max(self.zero + seconds - time.time(), 0))


class Stage:
    def __init__(self, site, clock, name):
        self.site, self.cluster, self.clock = site, site.cluster, clock
        self.namespace = site.cluster.namespace(name.replace("_", "-"))
        self._meetings = 2

    def play(self, incident):
        try:
            return incident(self)
        finally:
            while self._meetings:  # One that fails early must not hold up the others.
                self._meet()

    def shop(self, *pages, **options):
        return Shop(self.site, self.namespace, pages, **options)

    def open(self, *shops):
        for shop in shops:
            shop.open()
        for shop in shops:
            shop.wait_until_open()
        self._meet()  # While a hundred processes start, the requests of a shop that is already open really are slow.
        for shop in shops:
            shop.let_shoppers_in()
        for shop in shops:
            shop.wait_for_shoppers()
        self._meet()
        self.at(0)

    def at(self, seconds):
        self.clock.sleep_until(seconds)

    def submit(self, name="frontend-errors", namespace=None, **spec):
        self.at(NOTICED)
        body = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation", "metadata": {"name": name}, "spec": spec}
        self.cluster.apply(body, namespace=namespace or self.namespace)

    def ask(self):
        self.submit(service="frontend")
        return self.verdict()

    def alert(self, starts_at=None, **labels):
        """Posts one firing alert as Alertmanager would."""
        self.at(NOTICED)
        labels["namespace"] = self.namespace
        alert = {"status": "firing", "labels": labels, "annotations": {}, "startsAt": starts_at or stamp()}
        alert |= {"endsAt": "0001-01-01T00:00:00Z", "fingerprint": "5ef77f1f8a3ecfa0"}
        body = {"version": "4", "groupKey": self.namespace, "status": "firing", "alerts": [alert]}
        operator = self.site.operator
        http.post(operator.webhook, json=body, headers={"Authorization": f"Bearer {operator.token}"}).raise_for_status()

    def verdict(self, namespace=None):
        """Waits for the end of the namespace's only Investigation."""
        namespace = namespace or self.namespace

        def finished():
            items = self.cluster.get(f"/apis/inquest.dev/v1alpha1/namespaces/{namespace}/investigations")["items"]
            ends = "Confirmed", "Inconclusive", "Failed"
            return all(each.get("status", {}).get("phase") in ends for each in items) and items

        [investigation] = wait_for(finished, f"a verdict in {namespace}", timeout=PATIENCE, every=2)
        return Verdict(investigation["status"], self.cluster.kubectl("describe", "investigations", "-n", namespace))

    def inquest(self, *arguments, **settings):
        """Runs the command line with the operator's settings. A setting of None is left out."""
        env = self.site.operator.environment() | {f"INQUEST_{name}": value for name, value in settings.items()}
        env = {name: value for name, value in env.items() if value is not None}
        command = ["nice", "-n", "19", sys.executable, "-m", "inquest", *map(str, arguments)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode in (0, 3), done.stdout + done.stderr
        return done

    def investigate(self, *options, **settings):
        self.at(NOTICED)
        question = "-n", self.namespace, "--service", "frontend", "--started-at", stamp(self.clock.zero + NOTICED)
        done = self.inquest("investigate", *question, "-o", "json", *options, **settings)
        return Verdict(json.loads(done.stdout)["status"], done.stderr + done.stdout)

    def replay(self, folder):
        done = self.inquest("replay", "-o", "json", folder)
        return Verdict(json.loads(done.stdout)["status"], done.stderr + done.stdout)

    def _meet(self):
        self._meetings -= 1
        self.clock.meet()
