"""What the checks share: the cluster, a shop that breaks, and a receiver of the operator's notifications."""

import json
import secrets
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab.live import monitoring, node
from lab.live.api import Api, Object
from lab.servers import wait_for
from lab.stack.scenario import Scenario
from lab.stack.shop import Shop
from lab.stack.trial import ALERT_WITHIN

RECEIVER = (node.ADDRESS, 9700)
_HOUR = 3600.0


class Unmet(Exception):
    """Inquest did not do what a check expects."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unmet(otherwise)


def receive() -> list[Object]:
    """Listens on `RECEIVER`. Every post is added to the list."""
    posts: list[Object] = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    threading.Thread(target=ThreadingHTTPServer(RECEIVER, Receiver).serve_forever, daemon=True).start()
    return posts


@dataclass(frozen=True)
class Site:
    api: Api
    environment: dict[str, str]
    """In which `inquest` on this machine has the sources' addresses."""
    out: Path
    baseline: float
    posts: list[Object]

    @contextmanager
    def shop(self, parts: Collection[str] = ()) -> Iterator[tuple[Shop, str]]:
        """A shop that has been healthy for the baseline, and the silence that keeps its alerts from the operator."""
        namespace = f"shop-{secrets.token_hex(3)}"
        silence = monitoring.silence(self.api, namespace, _HOUR)
        with closing(Shop(self.api, namespace, namespace, parts)) as shop:
            shop.open()
            time.sleep(self.baseline)
            yield shop, silence

    def break_shop(self, shop: Shop, scenario: Scenario, end_silence: str | None = None) -> float:
        """Returns once the scenario's alert fires, with the time of the fault."""
        firing = partial(monitoring.firing, self.api, shop.namespace, scenario.alert)
        wait_for(lambda: not firing(), f"{scenario.alert} to end before the fault", every=5)
        if end_silence:
            monitoring.silence(self.api, shop.namespace, _HOUR, but=scenario.alert)
            monitoring.end_silence(self.api, end_silence)
        injected = time.time()
        scenario.inject(shop)
        wait_for(firing, "the alert", timeout=ALERT_WITHIN, every=3)
        return injected

    def told(self, shop: Shop) -> list[str]:
        """What the notifications about the shop were about, in order."""
        return [post["event"] for post in self.posts if post["metadata"]["namespace"] == shop.namespace]
