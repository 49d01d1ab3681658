"""More mishaps of everyday operation: a setting, a grant, a port, a resolver, a limit and a Job."""

import json
import time

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop

SLOW = {"alert": "HighLatency", "symptom": "latency is high"}
SESSIONS = "for i = 1, 150000 do redis.call('SET', 'session:' .. i .. ':cart', 1) end"


@scenario(
    "postgres",
    "Latency",
    faults=["Unreachable", "BadConfigChange", "ReplicaLag", "Other"],
    why=r"(?i)synchronous[_ ](standby|replica)|SyncRep|\bcommits?\b.{0,40}(hang|wait|block|stall)",
    evidence=[log("postgres", "synchronous_standby_names"), log("web", "host='orders'.*Read timed out")],
)
def standby_missing(shop: Shop) -> None:
    """PostgreSQL is told to wait for a standby that does not exist. Reads work, and commits hang orders' threads."""
    shop.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby_b'")
    shop.sql("SELECT pg_reload_conf()")


@scenario(
    "postgres",
    "Errors",
    culprits=["catalog"],
    faults=["PermissionDenied", "Other"],
    why=r"permission denied for table|InsufficientPrivilege",
    evidence=[log("catalog", "permission denied for table products"), state("Deployment", "web", "HTTP_TIMEOUT")],
)
def grant_revoked(shop: Shop) -> None:
    """web's timeout is raised, to no harm, and 25 s later catalog's database role loses its grants."""
    shop.kubectl("set", "env", "deployment/web", "HTTP_TIMEOUT=6")
    time.sleep(25)
    shop.sql("REVOKE shop FROM catalog")


@scenario(
    "catalog",
    "WrongTargetPort",
    why=r"(?i)target ?port|\b9464\b",
    evidence=[state("Service", "catalog", '"targetPort": ?9464'), log("orders", "JSONDecodeError")],
)
def metrics_port_served(shop: Shop) -> None:
    """catalog's Service is pointed at its metrics port. Callers get a 200 that is not JSON, and catalog goes quiet."""
    patch = [{"op": "replace", "path": "/spec/ports/0/targetPort", "value": 9464}]
    shop.kubectl("patch", "service/catalog", "--type=json", f"--patch={json.dumps(patch)}")


@scenario(
    "web",
    "BadReplica",
    faults=["DnsFailure", "WrongDnsPolicy"],
    why=r"\bweb-[a-z0-9]{6,10}-[a-z0-9]{5}\b",  # Which pod to delete.
    evidence=[log("web", "Failed to resolve 'orders'"), log("web", "Failed to resolve 'catalog'")],
)
def one_resolver_broken(shop: Shop) -> None:
    """One of web's two pods is pointed at a local DNS cache that does not run. It stays ready."""
    shop.run("web", "sh", "-c", "echo 'nameserver 127.0.0.1' >/etc/resolv.conf")


@scenario(
    "worker",
    "OutOfMemory",
    faults=["BadRollout", "CrashLoop"],
    why=r"OOM|38 ?Mi|(?i:out of memory|memory limit)",
    alert="QueueGrowing",
    service="worker",
    symptom="the celery queue is growing",
    evidence=[state("Pod", "worker", "OOMKilled"), rise("redis", "queue_length")],
)
def memory_limit_typo(shop: Shop) -> None:
    """The worker's memory limit loses a digit. With no probe to stop the rollout, the good pod is replaced."""
    shop.kubectl("set", "resources", "deployment/worker", "--limits=memory=38Mi")


@scenario(
    "catalog",
    "WrongAddress",
    faults=["BadRollout", "BadConfigChange", "WrongDatabaseAddress"],
    why=r"CACHE_URL|localhost:6379",
    evidence=[log("catalog", "cache unavailable.*localhost:6379"), span("catalog", "statement LIKE '%GROUP BY%'")],
    **SLOW,
)
def cache_on_localhost(shop: Shop) -> None:
    """catalog gets a developer's cache address. No request fails, but PostgreSQL computes each list of bestsellers."""
    shop.kubectl("set", "env", "deployment/catalog", "CACHE_URL=redis://localhost:6379/0")


@scenario(
    "sweeper",
    "CpuSaturation",
    culprits=["redis"],
    faults=["Latency", "SlowQuery", "CpuThrottled"],
    why=r"sweeper|\bKEYS\b|\bEVAL\b",
    containers={"redis": {"resources": {"limits": {"cpu": "250m", "memory": "256Mi"}, "requests": {"cpu": "10m"}}}},
    before=lambda shop: shop.redis("EVAL", SESSIONS, "0"),
    evidence=[state("Job", "sweeper"), span("catalog", "db_system = 'redis' AND duration > 0.3")],
    **SLOW,
)
def job_blocks_redis(shop: Shop) -> None:
    """A Job looks for guests' sessions with KEYS in a script. Redis serves no one else during each batch."""
    sweep = "for i = 1, 40 do redis.call('KEYS', 'session:guest-' .. i .. ':*') end return 'batch swept'"
    shop.job("sweeper", "redis-cli", "-h", "redis", "-r", "-1", "-i", "1", "EVAL", sweep, "0")


@scenario(
    None,
    symptom="latency is high",
    evidence=[log("postgres", "duration: .* statement: "), log("postgres", "disconnection: session time")],
)
def harmless_audit_log(shop: Shop) -> None:
    """PostgreSQL begins to log each statement's duration, and each connection. It is as fast as before."""
    for setting in ("log_min_duration_statement = 0", "log_connections = on", "log_disconnections = on"):
        shop.sql(f"ALTER SYSTEM SET {setting}")
    shop.sql("SELECT pg_reload_conf()")
