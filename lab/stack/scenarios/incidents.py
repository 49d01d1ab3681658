"""Incidents as post-mortems tell them: two limits, a snapshot, a label, a quota, a dormant edit and slow logins."""

import json
import time

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import PAYMENTS, Shop

PLAIN_PAYMENTS = json.dumps({"data": {"PAYMENTS_URL": f"http://{PAYMENTS}:443"}})


@scenario(
    "nginx",
    "RateLimited",
    faults=["BadConfigChange", "BadRollout"],
    why=r"(?i)limit_req|limiting requests|rate.?limit",
    alert="SiteFailing",
    service="nginx",
    evidence=[state("ConfigMap", "nginx"), log("nginx", "limiting requests")],
)
def limit_per_address(shop: Shop) -> None:
    """nginx gets a rate limit for each client address, but all users come from the CDN's one address."""
    config = json.loads(shop.kubectl("get", "configmap/nginx", "--output=json"))["data"]["nginx.conf"]
    config = config.replace("http {", "http {\n  limit_req_zone $binary_remote_addr zone=visitors:1m rate=2r/s;")
    config = config.replace("location / {", "location / { limit_req zone=visitors burst=3 nodelay;")
    shop.kubectl("patch", "configmap/nginx", f"--patch={json.dumps({'data': {'nginx.conf': config}})}")
    shop.kubectl("rollout", "restart", "deployment/nginx")


@scenario(
    "redis",
    "Errors",
    faults=["DatabaseReadOnly", "Other"],
    why=r"MISCONF|RDB snapshot|dump\.rdb|Background saving error|(?i:bgsave)",
    evidence=[log("redis", "Background saving error"), log("orders", "MISCONF")],
)
def snapshot_fails(shop: Shop) -> None:
    """A folder takes the place of Redis's snapshot file. Redis cannot save, so it refuses writes and serves reads."""
    shop.run("redis", "sh", "-c", "rm -f /tmp/dump.rdb && mkdir /tmp/dump.rdb")
    shop.redis("BGSAVE")


@scenario(
    "web-preview",
    "SelectorTooWide",
    culprits=["web"],
    faults=["BadReplica", "WrongAddress", "MissingService", "BadRollout"],
    why=r"web-preview",  # Which workload to remove. The two usual pods of web are well.
    evidence=[state("Deployment", "web-preview")],
)
def preview_takes_traffic(shop: Shop) -> None:
    """A preview copy of web keeps web's label, so it gets a third of the users. Its staging backends do not exist."""
    template = json.loads(shop.kubectl("get", "deployment/web", "--output=json"))["spec"]["template"]
    labels = template["metadata"]["labels"] = {"app": "web", "track": "preview"}
    template["spec"]["containers"][0]["env"] += [
        {"name": f"{name.upper()}_URL", "value": f"http://{name}-staging:8000"} for name in ("catalog", "orders")
    ]
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    preview = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web-preview"}, "spec": spec}
    shop.api.create(shop.namespace, preview)


@scenario(
    "catalog",
    "PodQuotaExceeded",
    culprits=["Namespace"],
    faults=["QuotaExceeded"],
    why=r"pod-budget|(?i:exceeded quota|resource ?quota)",
    before=lambda shop: shop.kubectl("create", "quota", "pod-budget", "--hard=pods=6"),
    evidence=[state("Deployment", "catalog"), log("web", "host='catalog'")],
)
def quota_blocks_replacement(shop: Shop) -> None:
    """A quota below the number of running pods does no harm, until catalog's pod is deleted and cannot be replaced."""
    shop.kubectl("delete", "pod", "--selector=app=catalog", "--wait=false")


@scenario(
    "orders",
    "BadConfigChange",
    culprits=["shop"],  # The ConfigMap.
    faults=["WrongProtocol", "WrongAddress"],  # Not BadRollout: the old image would fail in the same way.
    why=r"PAYMENTS_URL|http://api\.payments\.example|ConfigMap\W{1,4}shop\b",
    before=lambda shop: shop.kubectl("patch", "configmap/shop", f"--patch={PLAIN_PAYMENTS}"),
    evidence=[state("Deployment", "orders", r"1\.4\.1"), log("orders", "ConnectionError")],
)
def dormant_config_edit(shop: Shop) -> None:
    """An earlier edit made the outside API's address plain HTTP. A good release of orders is the first to read it."""
    shop.release("orders", "1.4.1")


@scenario(
    "postgres",
    "Latency",
    faults=["BadConfigChange", "Other"],
    why=(
        r"(?i)pre_auth_delay|\bslow\w*\b.{0,30}\b(connect|log.?in|authenticat)"
        r"|\b(connect|log.?in|authenticat)\w*.{0,60}\b(slow|takes?\b|took\b|delay|4(\.\d+)? ?s)"
    ),
    alert="SiteSlow",
    service="nginx",
    symptom="latency is high",
    evidence=[
        state("Deployment", "catalog", r"1\.4\.1"),
        log("postgres", "pre_auth_delay"),
        span("catalog", "duration > 3.9"),
    ],
)
def slow_logins(shop: Shop) -> None:
    """A good release of catalog, and 40 s later each login to PostgreSQL takes 4 s. Only the unpooled search waits."""
    shop.release("catalog", "1.4.1")
    time.sleep(40)
    shop.sql("ALTER SYSTEM SET pre_auth_delay = 4")
    shop.sql("SELECT pg_reload_conf()")


@scenario(
    "worker",
    "QueueBacklog",
    faults=["RateLimited", "BadConfigChange"],
    why=r"(?i)rate.?limit|\b2/m\b",
    alert="QueueGrowing",
    service="worker",
    symptom="the celery queue is growing",
    evidence=[rise("redis", "queue_length"), log("worker", "New rate limit")],
)
def task_throttled(shop: Shop) -> None:
    """Celery's remote control limits receipts to two a minute, where two a second was meant. No task fails."""
    control = "celery.Celery(broker=os.environ['BROKER_URL']).control"
    shop.run("worker", "python3", "-c", f"import celery, os; {control}.rate_limit('tasks.send_receipt', '2/m')")


@scenario(None, evidence=[state("Job", "schema-update")])
def harmless_migration(shop: Shop) -> None:
    """A careful migration Job adds a nullable column to orders, and builds an index without blocking writes."""
    statements = [
        "SET lock_timeout = '2s'",
        "ALTER TABLE orders ADD COLUMN IF NOT EXISTS gift_message text",
        "CREATE INDEX CONCURRENTLY IF NOT EXISTS products_brand_idx ON products (brand)",
    ]
    shop.job("schema-update", "psql", "--echo-queries", *(f"--command={each}" for each in statements))
