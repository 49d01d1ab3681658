"""The shop's users, and what they feel: the ground truth that a fault did bite."""

import http.client
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

import prometheus_client

from lab.live.api import Object

RATE = 5.0
"""Visits a second. About 4% end in a 404 and 0.5% in a 500."""
EDGE_PORT = 9600
EDGE = prometheus_client.CollectorRegistry()
"""What a CDN in front of the site would count, for the alerts about nginx."""
_SECONDS = prometheus_client.Summary("edge_seconds", "Time to answer.", ["site"], registry=EDGE)
_FAILURES = prometheus_client.Counter("edge_failures", "Answers of 500 or more, and none.", ["site"], registry=EDGE)
NO_ANSWER = 0


class Visit(NamedTuple):
    ended: float
    status: int
    seconds: float


class Users:
    def __init__(self, site: str, address: str, parts: Collection[str]) -> None:
        self.address, self._parts = address, parts
        self._seconds, self._failures = _SECONDS.labels(site), _FAILURES.labels(site)
        self._visits: list[Visit] = []
        self._gone = threading.Event()

    def arrive(self) -> None:
        self.repeat(self._visit, RATE)

    def leave(self) -> None:
        self._gone.set()

    def repeat(self, action: Callable[[], object], rate: float) -> None:
        """An open loop: users keep arriving, however slow the shop is."""

        def loop() -> None:
            while not self._gone.wait(random.expovariate(rate)):
                threading.Thread(target=action, daemon=True).start()

        threading.Thread(target=loop, daemon=True).start()

    def request(self, path: str, body: Object | None = None) -> int:
        connection = http.client.HTTPConnection(self.address, timeout=20)
        try:
            text = json.dumps(body) if body else None
            connection.request("POST" if body else "GET", path, text, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            reply.read()
            return reply.status
        except (OSError, http.client.HTTPException):
            return NO_ANSWER
        finally:
            connection.close()

    def checkout(self, **more: object) -> int:
        order = {"customer": random.randrange(100_000), "product": random.randint(1, 200)}
        return self.request("/checkout", order | more)

    def felt(self, seconds: float) -> Object:
        """The last seconds' answers by status, and their times."""
        since = time.time() - seconds
        recent = [visit for visit in self._visits if visit.ended > since]
        times = sorted(visit.seconds for visit in recent) or [0.0]
        statuses = Counter(str(visit.status) for visit in recent)
        quantiles = {f"p{share}_ms": round(times[len(times) * share // 100] * 1000) for share in (50, 95)}
        return {"statuses": dict(sorted(statuses.items())), **quantiles}

    def _visit(self) -> None:
        pages = {
            "/products": 25,
            f"/products/{random.randint(1, 206)}": 24,
            f"/search?q=brand-{random.randrange(12)}": 12,
            f"/account/orders?customer={random.randrange(100_000)}": 20,
            "/checkout": 16,
            "/favicon.ico": 2,
            "/wp-login.php": 1,
            f"/stock/{random.randint(1, 200)}": 20 * ("inventory" in self._parts),
            f"/delivery?items={random.randint(1, 5)}": 20 * ("shipping" in self._parts),
        }
        [path], began = random.choices(list(pages), list(pages.values())), time.time()
        status = self.checkout() if path == "/checkout" else self.request(path)
        self._visits.append(visit := Visit(time.time(), status, time.time() - began))
        self._seconds.observe(visit.seconds)
        self._failures.inc(status == NO_ANSWER or status >= 500)
