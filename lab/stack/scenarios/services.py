"""Trouble inside one service: its release, its settings, its threads, its heap and its files."""

import socket
import time
from contextlib import suppress

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop

SLOW = {"alert": "HighLatency", "symptom": "latency is high"}


@scenario(
    "orders",
    "BadRollout",
    why=r"1\.5\.0",
    evidence=[
        state("Deployment", "orders", r"1\.5\.0"),
        log("orders", "AttributeError"),
        span("orders", "route = 'GET /orders' AND exception LIKE '%AttributeError'"),
    ],
)
def rollout_exception(shop: Shop) -> None:
    """orders 1.5.0 throws on one route."""
    shop.release("orders", "1.5.0")


@scenario(
    "catalog",
    "BadRollout",
    faults=["ExcessQueries"],
    why=r"1\.5\.0",
    evidence=[state("Deployment", "catalog", r"1\.5\.0"), span("catalog", "statement LIKE '%FROM reviews%'")],
    **SLOW,
)
def rollout_n_plus_one(shop: Shop) -> None:
    """catalog 1.5.0 makes 60 queries for a list."""
    shop.release("catalog", "1.5.0")


@scenario(
    "orders",
    "CrashLoop",
    faults=["BadRollout"],
    why=r"TAX_SERVICE_URL",
    alert="RolloutStuck",
    service="orders",
    symptom="the rollout is stuck",
    evidence=[state("Deployment", "orders", r"1\.6\.0"), state("Pod", "orders", "TAX_SERVICE_URL")],
)
def rollout_stuck(shop: Shop) -> None:
    """orders 1.6.0 cannot boot. The old pod keeps serving."""
    shop.release("orders", "1.6.0")


@scenario(
    "web",
    "WorkersBusy",
    faults=["Latency", "TrafficSurge"],
    why=r"/upload|thread|worker",
    alert="SiteSlow",
    service="nginx",
    symptom="latency is high",
    evidence=[log("web", "POST /upload"), span("web", "route = 'POST /upload' AND duration > 5")],
)
def gunicorn_busy(shop: Shop) -> None:
    """Slow mobile uploads hold all of web's threads."""

    def upload() -> None:
        with suppress(OSError), socket.create_connection((shop.users.address, 80), timeout=20) as connection:
            connection.sendall(b"POST /upload HTTP/1.1\r\nHost: shop\r\nContent-Length: 14000\r\n\r\n")
            for _ in range(14):
                time.sleep(1)
                connection.sendall(b"x" * 1000)
            connection.recv(1000)

    shop.users.repeat(upload, 1.3)


@scenario(
    "web",
    "TimeoutTooShort",
    faults=["BadRollout", "BadConfigChange"],
    why=r"HTTP_TIMEOUT|(?i:time(d )?out)",
    evidence=[state("Deployment", "web", "HTTP_TIMEOUT"), log("web", r"read timeout=0\.08")],
)
def timeout_too_short(shop: Shop) -> None:
    """web's timeout is set to 80 ms, less than most checkouts have always taken."""
    shop.kubectl("set", "env", "deployment/web", "HTTP_TIMEOUT=0.08")


@scenario(
    "web",
    "RetryStorm",
    culprits=["catalog"],
    why=r"(?i)retr(y|ie)",
    containers={
        "web": {"env": {"HTTP_TIMEOUT": "1", "HTTP_RETRIES": "6", "GUNICORN_CMD_ARGS": "--threads 32"}},
        "catalog": {
            "env": {"PRICING_SECONDS": "0.25", "GUNICORN_CMD_ARGS": "--threads 3"},
            "readinessProbe": {"tcpSocket": {"port": 8000}},
        },
    },
    evidence=[log("web", "timed out, retrying"), rise("catalog", "request")],
)
def retry_storm(shop: Shop) -> None:
    """catalog stalls for 12 s, and web's retries keep it overloaded from then on."""
    shop.sql("BEGIN; LOCK products; SELECT pg_sleep(12); COMMIT")


@scenario(
    "inventory",
    "GcPauses",
    faults=["MemoryLeak"],
    why=r"(?i)garbage|\bgc\b|heap",
    parts=["inventory"],
    evidence=[rise("inventory", "gc")],
    **SLOW,
)
def gc_thrash(shop: Shop) -> None:
    """A cache fills inventory's heap, so each request needs full collections."""
    shop.users.request("/stock/1?view=forecast")


@scenario(
    "shipping",
    "FileDescriptorsExhausted",
    why=r"(?i)EMFILE|open files|descriptor",
    parts=["shipping"],
    evidence=[log("shipping", "EMFILE")],
)
def file_descriptors(shop: Shop) -> None:
    """Quotes for parcels abroad each leave a file open in shipping."""
    shop.users.repeat(lambda: shop.users.request("/delivery?items=1&country=NO"), 0.3)
    for _ in range(225):
        shop.users.request("/delivery?items=1&country=NO")
