"""What is timed on real servers: two copies of the demo's shop, each with a Service that selects no pods.

The large one stands among a crowd of healthy services. Those run no processes: their objects, metrics and spans are
written straight into the servers.
"""

import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from bench.speed import crowd
from bench.speed.timing import CULPRIT, Cost, Target, diagnosed, require_right, say, typical
from lab.demo.shop import Shop
from lab.demo.site import Site
from lab.servers.kubernetes import Object
from lab.servers.process import http

NAMESPACES = {"USUAL": "shop", "LARGE": "mall"}
HEALTHY, UNNOTICED, HELD_BACK = 30, 15, 30
"""Seconds: of baseline, from the fault until it is noticed, and from then until the first run."""
BURST = 40  # Investigations made at once to measure throughput: ten for each worker.


class Live:
    def __init__(self, site: Site, sizes: list[str], repeats: int) -> None:
        self._site, self._repeats = site, repeats
        self.resource = cache(self._resource)
        shops = [Shop(site, NAMESPACES[size]) for size in sizes]
        for shop in shops:
            shop.open()
        if "LARGE" in sizes:
            crowd.add_objects(site, NAMESPACES["LARGE"])
        for shop in shops:
            shop.let_shoppers_in()
        site.operator.start()
        opened = time.monotonic()
        if "LARGE" in sizes:
            crowd.add_telemetry(site, NAMESPACES["LARGE"])
        time.sleep(max(HEALTHY - (time.monotonic() - opened), 0))
        self._fresh_memory = self._memory()
        for shop in shops:
            shop.break_selector(CULPRIT)
        say("The shops are broken. Waiting until there is data to hold back.")
        time.sleep(UNNOTICED)
        self._noticed = datetime.now(UTC).isoformat(timespec="seconds")
        time.sleep(HELD_BACK)

    def idle(self) -> Target:
        """Asked for first, so after no more than the one run that loads what the operator imports lazily."""
        self._resource("USUAL", times=1)
        memory = self._memory()
        result = f"{self._fresh_memory:.0f} MiB, and {memory:.0f} MiB after a run"
        return Target("The idle operator, with no model", "168 MiB", result, memory <= 168)

    def apply(self) -> Target:
        cost = self.resource("USUAL")
        return Target("`kubectl apply` to verdict, on the demo's shop", "1.5 s median", str(cost), cost.wall <= 1.5)

    def crowd(self) -> Target:
        cost = self.resource("LARGE")
        return Target("The same, among 200 services and 2,000 pods", "2 s", str(cost), cost.wall <= 2)

    def throughput(self) -> Target:
        def create() -> None:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda _: self._site.cluster.apply(self._investigation("USUAL")), range(BURST)))

        cost = self._verdicts("USUAL", create, BURST)
        rate = 60 * BURST / cost.wall
        result = f"{rate:.0f} ({cost.cpu / BURST:.2f} s CPU each)"
        return Target("Investigations of the shop that one replica finishes in a minute", "60", result, rate >= 60)

    def webhook(self, size: str) -> Cost:
        def post() -> None:
            labels = {
                "alertname": f"Errors{secrets.token_hex(4)}",
                "namespace": NAMESPACES[size],
                "service": "frontend",
            }
            alert = {"status": "firing", "labels": labels, "startsAt": self._noticed}
            body = {"version": "4", "status": "firing", "alerts": [alert]}
            headers = {"Authorization": f"Bearer {self._site.operator.token}"}
            http.post(self._site.operator.webhook, json=body, headers=headers).raise_for_status()

        return typical(lambda: self._verdicts(size, post), self._times(size))

    def investigate(self, size: str) -> Cost:
        question = "-n", NAMESPACES[size], "--service", "frontend", "--started-at", self._noticed
        return typical(lambda: diagnosed("investigate", *question, env=self._site.operator.env), self._times(size))

    def _resource(self, size: str, times: int = 0) -> Cost:
        def apply() -> None:
            self._site.cluster.kubectl("apply", "-f", "-", input=json.dumps(self._investigation(size)))

        return typical(lambda: self._verdicts(size, apply), times or self._times(size))

    def _times(self, size: str) -> int:
        return self._repeats if size == "USUAL" else 1

    def _investigation(self, size: str) -> Object:
        return {
            "apiVersion": "inquest.dev/v1alpha1",
            "kind": "Investigation",
            "metadata": {"name": f"timed-{secrets.token_hex(4)}", "namespace": NAMESPACES[size]},
            "spec": {"service": "frontend", "startedAt": self._noticed},
        }

    def _verdicts(self, size: str, ask: Callable[[], None], count: int = 1) -> Cost:
        """From asking until the last verdict is in the API server. The CPU time is the operator's."""
        with self._watching(NAMESPACES[size]) as changes:
            began, spent, finished = time.perf_counter(), self._cpu(), set()
            ask()
            for investigation in changes:
                if investigation.get("status", {}).get("phase") in ("Confirmed", "Inconclusive", "Failed"):
                    require_right(investigation)
                    finished.add(investigation["metadata"]["name"])
                    if len(finished) == count:
                        return Cost(time.perf_counter() - began, self._cpu() - spent)
        raise RuntimeError("The watch ended before the verdict.")

    @contextmanager
    def _watching(self, namespace: str) -> Iterator[Iterator[Object]]:
        """Afterwards the Investigations are deleted, so that the next alert cannot join one."""
        path, api = f"/apis/inquest.dev/v1alpha1/namespaces/{namespace}/investigations", self._site.cluster.api
        try:
            since = self._site.cluster.get(path)["metadata"]["resourceVersion"]
            with api.stream("GET", f"{path}?watch=true&resourceVersion={since}", timeout=120) as stream:
                events = map(json.loads, stream.iter_lines())
                yield (event["object"] for event in events if event["type"] in ("ADDED", "MODIFIED"))
        finally:
            api.delete(path).raise_for_status()
            time.sleep(0.3)

    def _statistics(self) -> list[str]:
        assert self._site.operator.process
        return Path(f"/proc/{self._site.operator.process.popen.pid}/stat").read_text().rpartition(")")[2].split()

    def _cpu(self) -> float:
        return sum(map(int, self._statistics()[11:13])) / os.sysconf("SC_CLK_TCK")

    def _memory(self) -> float:
        return int(self._statistics()[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20
