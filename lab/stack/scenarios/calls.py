"""Trouble between services, and with the outside API."""

import json
import time

from lab.stack.evidence import log, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import PAYMENTS, Shop

TO_PAYMENTS = f"peer = '{PAYMENTS}'"


@scenario(
    PAYMENTS,
    "Errors",
    faults=["RateLimited"],
    why=r"429",
    evidence=[log("orders", "429 Client Error"), span("orders", f"{TO_PAYMENTS} AND code = '429'")],
)
def payments_429(shop: Shop) -> None:
    """The outside API rate-limits 80% of charges."""
    shop.payments("429")


@scenario(
    PAYMENTS,
    "Unreachable",
    faults=["Latency"],
    why=r"(?i)time(d )?out|no answer|not answer|hang",
    evidence=[log("orders", "Read timed out"), span("orders", f"{TO_PAYMENTS} AND duration > 3.9")],
)
def payments_hangs(shop: Shop) -> None:
    """The outside API accepts charges and does not answer."""
    shop.payments("hang")


@scenario(
    PAYMENTS,
    "CertificateInvalid",
    why=r"(?i)certificate",
    evidence=[log("orders", "certificate has expired"), span("orders", f"{TO_PAYMENTS} AND exception LIKE '%SSL%'")],
)
def certificate_expired(shop: Shop) -> None:
    """The outside API's certificate expires."""
    shop.payments("expired")


@scenario(
    PAYMENTS,
    "Errors",
    why=r"503",
    evidence=[state("Deployment", "orders", r"1\.4\.1"), span("orders", f"{TO_PAYMENTS} AND code = '503'")],
)
def innocent_rollout(shop: Shop) -> None:
    """A good release of orders, and 25 s later the outside API that it calls begins to fail."""
    shop.release("orders", "1.4.1")
    time.sleep(25)
    shop.payments("503")


@scenario(
    "catalog",
    "CredentialsRejected",
    culprits=["web"],
    why=r"401|invalid API key",
    alert="ManyUnauthorized",
    symptom="many requests are refused",
    evidence=[log("catalog", "invalid API key"), span("web", "peer = 'catalog' AND code = '401'")],
)
def key_rotated(shop: Shop) -> None:
    """The internal API key is rotated and only catalog is restarted, so it refuses its callers."""
    shop.kubectl("patch", "secret/shop", f"--patch={json.dumps({'stringData': {'api-key': 'lab-key-2'}})}")
    shop.kubectl("rollout", "restart", "deployment/catalog")


@scenario(
    "nginx",
    "BadConfigChange",
    faults=["WrongAddress", "BadRollout"],
    why=r"ConfigMap|8080",
    alert="SiteFailing",
    service="nginx",
    evidence=[state("ConfigMap", "nginx"), log("nginx", "upstream.*:8080")],
)
def nginx_upstream(shop: Shop) -> None:
    """nginx's ConfigMap gets the wrong upstream port, and nginx is restarted."""
    config = json.loads(shop.kubectl("get", "configmap/nginx", "--output=json"))["data"]["nginx.conf"]
    edited = {"data": {"nginx.conf": config.replace("web:8000", "web:8080")}}
    shop.kubectl("patch", "configmap/nginx", f"--patch={json.dumps(edited)}")
    shop.kubectl("rollout", "restart", "deployment/nginx")


@scenario(
    "feeds",
    "WorkersBusy",
    culprits=["catalog"],
    faults=["TrafficSurge"],
    why=r"feed",
    alert="HighLatency",
    symptom="latency is high",
    parts=["feeds"],
    evidence=[log("catalog", "GET /feed"), span("feeds", "peer = 'catalog' AND duration > 2.3")],
)
def greedy_client(shop: Shop) -> None:
    """An internal client asks for twelve feeds at a time, and takes all of catalog's threads."""
    shop.run("feeds", "sh", "-c", "kill -USR1 1")
