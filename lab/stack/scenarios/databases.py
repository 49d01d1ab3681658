"""PostgreSQL, and its clients' pools."""

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop


@scenario(
    "backfill",
    "LockContention",
    culprits=["postgres"],
    faults=["Latency"],
    why=r"backfill|\block",
    evidence=[
        state("Job", "backfill"),
        log("postgres", "still waiting for .*Lock"),
        rise("postgres", "db_exclusive_locks"),
    ],
)
def table_lock(shop: Shop) -> None:
    """A migration Job holds a lock on the orders table."""
    statements = ["BEGIN", "ALTER TABLE orders ADD COLUMN channel text", "SELECT pg_sleep(900)", "COMMIT"]
    # With this setting PostgreSQL notices when the Job is deleted, as it would between two batches of a real one.
    options = "options=-cclient_connection_check_interval=2s"
    shop.job("backfill", "psql", "--echo-queries", options, *(f"--command={each}" for each in statements))


@scenario(
    "postgres",
    "SlowQuery",
    faults=["Latency", "CpuSaturation"],
    why=r"FROM orders",
    alert="HighLatency",
    symptom="latency is high",
    evidence=[span("orders", "statement LIKE '%FROM orders%' AND duration > 0.02"), rise("postgres", "cpu")],
)
def dropped_index(shop: Shop) -> None:
    """Someone drops the index behind the order history."""
    shop.sql("DROP INDEX orders_customer_idx")


@scenario(
    "reporting",
    "ConnectionsExhausted",
    culprits=["postgres"],
    why=r"connection slots|too many clients",
    parts=["reporting"],
    evidence=[log("postgres", "connection slots|too many clients"), log("reporting", "report failed")],
)
def max_connections(shop: Shop) -> None:
    """An internal tool leaks connections until PostgreSQL has none left."""
    shop.sql("UPDATE reports SET query = 'SELECT count(*) FROM sales_2027'")


@scenario(
    "orders",
    "PoolExhausted",
    faults=["Errors", "Latency", "ConnectionsExhausted"],
    why=r"QueuePool",
    evidence=[log("orders", "QueuePool limit"), span("orders", "message LIKE '%QueuePool%'")],
)
def pool_exhausted(shop: Shop) -> None:
    """A coupon campaign hits a path in orders that leaks from SQLAlchemy's pool. PostgreSQL is well."""
    for _ in range(10):
        shop.users.checkout(coupon="NEWYEAR")


@scenario(
    "inventory",
    "PoolExhausted",
    faults=["ConnectionsExhausted"],
    why=r"Hikari|Connection is not available",
    parts=["inventory"],
    evidence=[log("inventory", "Connection is not available"), rise("inventory", "pool_timeouts")],
)
def hikari_exhausted(shop: Shop) -> None:
    """Reservations leak from HikariCP's pool in inventory. PostgreSQL is well."""
    for _ in range(5):
        shop.users.request("/stock/1?view=reserve")


@scenario(
    "postgres", "DatabaseReadOnly", why=r"read-only", linked=True, evidence=[log("orders", "read-only transaction")]
)
def db_linked_read_only(shop: Shop) -> None:
    """PostgreSQL, in a linked namespace, turns read-only as after a bad failover."""
    shop.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    shop.sql("SELECT pg_reload_conf()")


@scenario(
    "catalog",
    "CredentialsRejected",
    culprits=["postgres"],
    why=r"password authentication failed",
    evidence=[log(name, "password authentication failed") for name in ("catalog", "postgres")],
)
def db_login_rejected(shop: Shop) -> None:
    """catalog's password is changed in PostgreSQL and not in its Secret. Pooled connections live on."""
    shop.sql("ALTER ROLE catalog PASSWORD 'lab-rotated-pw'")


@scenario(
    "postgres-replica",
    "ReplicaLag",
    why=r"(?i)\blag|behind",
    parts=["replica"],
    evidence=[rise("postgres-replica", "lag"), log("orders", r"order \d+ not found")],
)
def replica_lag(shop: Shop) -> None:
    """The replica stops applying changes, so orders cannot read what it has just written."""
    shop.sql("SELECT pg_wal_replay_pause()", "postgres-replica")


@scenario(
    "analytics",
    "CpuSaturation",
    culprits=["postgres"],
    faults=["CpuThrottled"],
    why=r"analytics",
    alert="HighLatency",
    symptom="latency is high",
    containers={"postgres": {"resources": {"limits": {"cpu": "250m"}, "requests": {"cpu": "10m"}}}},
    evidence=[state("Job", "analytics"), rise("postgres", "cpu")],
)
def job_hogs_database(shop: Shop) -> None:
    """An analytics Job takes all of PostgreSQL's CPU."""
    query = "SELECT count(DISTINCT md5(id::text)) FROM orders"
    shop.job("analytics", "sh", "-c", f"for i in 1 2 3 4 5 6; do while psql -Atc '{query}'; do :; done & done; wait")
