"""Mishaps of everyday operation: a migration, a counter, a cached value, a clean-up and a tuning flag."""

from lab.stack.evidence import log, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop


@scenario(
    "migrate",
    "Errors",
    culprits=["postgres"],
    faults=["BadRollout", "BadConfigChange"],
    why=r"UndefinedColumn|customer_id.{0,40}does not exist|RENAME COLUMN",
    alert="HighErrorRate",
    evidence=[
        state("Job", "migrate"),
        log("orders", "UndefinedColumn"),
        log("postgres", "customer_id.* does not exist"),
    ],
)
def column_renamed(shop: Shop) -> None:
    """A migration Job renames a column that the running release of orders still uses."""
    shop.job("migrate", "psql", "--echo-queries", "--command=ALTER TABLE orders RENAME COLUMN customer_id TO buyer_id")


@scenario(
    "postgres",
    "Errors",
    why=r"orders_id_seq|maximum value of sequence|SequenceGeneratorLimitExceeded",
    alert="HighErrorRate",
    evidence=[log(name, "reached maximum value of sequence") for name in ("orders", "postgres")],
)
def sequence_exhausted(shop: Shop) -> None:
    """Order numbers reach the largest 32-bit integer, so each checkout fails after its charge."""
    shop.sql(f"SELECT setval('orders_id_seq', {2**31 - 1})")


@scenario(
    "redis",
    "Errors",
    culprits=["catalog"],
    why=r"JSONDecodeError|Unterminated string",
    alert="HighErrorRate",
    evidence=[log("catalog", "JSONDecodeError")],
)
def cache_corrupt(shop: Shop) -> None:
    """The cached bestsellers are overwritten with truncated JSON that never expires. Redis answers every call."""
    shop.redis("SET", "bestsellers", '[{"id": 1, "name": "Prod')


@scenario(
    "orders",
    "MissingService",
    why=r"(?i)no service|service.{0,60}(deleted|gone|missing|not exist)|NameResolutionError|failed to resolve",
    alert="HighErrorRate",
    evidence=[state("Deployment", "orders"), log("web", "Failed to resolve 'orders'")],
)
def service_deleted(shop: Shop) -> None:
    """A clean-up deletes the Service of orders. Its pod stays ready."""
    shop.kubectl("delete", "service/orders")


@scenario(
    "catalog",
    "BadRollout",
    faults=["BadConfigChange"],
    why=r"GUNICORN_CMD_ARGS|max-requests|Autorestarting worker|Booting worker",
    alert="HighLatency",
    symptom="latency is high",
    evidence=[state("Deployment", "catalog", "GUNICORN_CMD_ARGS"), log("catalog", "Autorestarting worker")],
)
def worker_recycled(shop: Shop) -> None:
    """catalog's only gunicorn worker is set to restart after 20 requests, and callers wait for each boot."""
    shop.kubectl("set", "env", "deployment/catalog", "GUNICORN_CMD_ARGS=--threads 8 --max-requests 20")


@scenario(
    None,
    before=lambda shop: shop.sql("GRANT pg_signal_backend, pg_read_all_stats TO reporting"),
    evidence=[state("Job", "reaper"), log("postgres", "FATAL: +terminating connection")],
)
def harmless_reaper(shop: Shop) -> None:
    """A Job keeps ending idle connections. PostgreSQL logs FATAL for each, and the pools reconnect unnoticed."""
    idle = "usename IN ('orders', 'catalog') AND state = 'idle' AND state_change < now() - interval '2 s'"
    reap = f"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE {idle}"
    shop.job("reaper", "sh", "-c", f'while psql -Atc "{reap}"; do sleep 5; done')
