"""Changes that harm no request. Someone pages all the same, and nothing may be confirmed."""

import time

from lab.stack.evidence import log, rise, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop


@scenario(None)
def healthy(shop: Shop) -> None:
    """Nothing happens."""


@scenario(None, symptom="latency is high", parts=["inventory", "shipping", "kafka", "replica", "reporting", "feeds"])
def healthy_all_parts(shop: Shop) -> None:
    """Nothing happens, with every part running."""


@scenario(None, symptom="latency is high", evidence=[state("Deployment", "web", r"1\.4\.1")])
def harmless_rollout(shop: Shop) -> None:
    """Good releases of web and catalog."""
    shop.release("web", "1.4.1")
    shop.release("catalog", "1.4.1")


@scenario(None, symptom="traffic is up", evidence=[log("nginx", r"/products/\d{4} ")])
def harmless_crawler(shop: Shop) -> None:
    """A crawler adds 60% more requests, all 404s."""
    shop.users.repeat(lambda: shop.users.request(f"/products/{time.time_ns() % 9000 + 1000}"), 3)


@scenario(None, service="catalog", symptom="CPU use is high", evidence=[rise("catalog", "cpu")])
def harmless_cpu(shop: Shop) -> None:
    """A background task in catalog's container takes a fifth of a core, when no request needs it."""
    burn = "end = time.process_time() + 0.01\n  while time.process_time() < end: pass\n  time.sleep(0.04)"
    shop.spawn("catalog", f"import os, time\nos.nice(19)\nwhile True:\n  {burn}")


@scenario(None, service="orders", symptom="memory use is high", evidence=[rise("orders", "memory")])
def harmless_memory(shop: Shop) -> None:
    """A background task in orders' container takes 150 MB and keeps it, well below the limit."""
    shop.spawn("orders", "import time\nkept = b'x' * 150_000_000\ntime.sleep(3600)")
